"""robots.txt, by RFC 9309."""

import math
import re

from protego import Protego

MAX_BYTES = 512 * 1024  # section 2.5 asks for at least 500 KiB
MAX_REDIRECTS = 5  # section 2.3.1.2
MAX_AGE_S = 86_400  # section 2.4

_AGENT_LINE = re.compile(r"^[ \t]*user[- ]?agent[ \t]*[: \t][ \t]*(\*(?!\S)|\*?[\w-]*).*", re.I | re.M | re.ASCII)


def robots_text(body: bytes) -> str:
    """As ASCII. Other bytes are escaped, which is how they compare with URLs (section 2.2.2)."""
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):
        body = body.decode("utf-16", "replace").encode()
    body = re.sub(rb"\r\n?", b"\n", body.removeprefix(b"\xef\xbb\xbf"))
    return re.sub(rb"[^\t\n -~]", lambda byte: b"%%%02X" % byte[0][0], body).decode()


class Rules:
    def __init__(self, text: str, agent: str) -> None:
        # Protego would give us the group of any name that ours contains; section 2.2.1 wants it whole.
        def ours_or_other(line: re.Match[str]) -> str:
            name = line[1].lower()
            return "User-agent: " + ("*" if name == "*" else "us" if name.lstrip("*") == agent.lower() else "other")

        self._rules = Protego.parse(_AGENT_LINE.sub(ours_or_other, text))
        delay_s = self._rules.crawl_delay("us")
        self.crawl_delay_s = delay_s if delay_s and not math.isnan(delay_s) and delay_s > 0 else None
        self.sitemaps = list(self._rules.sitemaps)

    def allows(self, url: str) -> bool:
        return self._rules.can_fetch(url, "us")
