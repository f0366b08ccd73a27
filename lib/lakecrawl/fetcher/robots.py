"""robots.txt, by RFC 9309."""

import re

from protego import Protego

MAX_BYTES = 512 * 1024  # section 2.5 asks for at least 500 KiB
MAX_REDIRECTS = 5  # section 2.3.1.2
MAX_AGE_S = 86_400  # section 2.4

_AGENT_LINE = re.compile(r"user[- ]?agent\s*[:\s]\s*([^#]*)", re.I)
# Section 2.2.1 allows no digits or dots in a product token, but MJ12bot and archive.org_bot have them.
_PRODUCT_TOKEN = re.compile(r"[\w-]+(?:\.[\w-]+)*", re.ASCII)
_RULE_LINE = re.compile(r"(?:di\w{3,7}w|allow)\b", re.I)  # with the usual misspellings of Disallow


def robots_text(body: bytes) -> str:
    """As ASCII. Other bytes are escaped, which is how they compare with URLs (section 2.2.2)."""
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):
        body = body.decode("utf-16", "replace").encode()
    body = re.sub(rb"\r\n?", b"\n", body.removeprefix(b"\xef\xbb\xbf"))
    return re.sub(rb"[^\t\n -~]", lambda byte: b"%%%02X" % byte[0][0], body).decode()


def _agents_named(value: str) -> set[str]:
    """The agent names that a User-agent line's value stands for."""
    if value.split()[:1] == ["*"]:
        return {"*"}
    value = value.lstrip("*")
    token = _PRODUCT_TOKEN.match(value)
    if not token:
        return set()
    without_version = re.sub(r"(?<=[a-z])-?\d+(?:\.\d+)+$", "", token[0])
    # Our name cannot hold a space, so My-Bot answers to "My Bot".
    return {token[0], without_version, "-".join(value.partition("/")[0].split())}


def lines_for(text: str, agent: str) -> list[str]:
    """The lines of the groups that name our agent, or else `*`, and those that belong to no group.

    Protego would match part of a name, and let a Crawl-delay end a group. Sections 2.2.1 and 2.2.4 allow neither.
    """
    by_agent: dict[str, list[str]] = {}
    sitemaps: list[str] = []
    # Rules go to every agent of the group; a Crawl-delay only to those named since the last one.
    group: set[str] = set()
    latest: set[str] = set()
    group_ended = latest_ended = False
    for line in map(str.strip, text.split("\n")):
        if named := _AGENT_LINE.match(line):
            name = _agents_named(named[1].lower()) & {"*", agent.lower()}
            group, latest = name if group_ended else group | name, name if latest_ended else latest | name
            group_ended = latest_ended = False
            by_agent |= {new: [] for new in name - by_agent.keys()}
        elif line.lower().startswith("site"):
            sitemaps.append(line)
        elif line.startswith(("http://", "https://")) and "sitemap" in line.lower():
            sitemaps.append(f"Sitemap: {line}")
        elif (is_rule := bool(_RULE_LINE.match(line))) or line.lower().startswith(("crawl", "content-signal")):
            for member in group if is_rule else latest:
                by_agent[member].append(line)
            group_ended, latest_ended = group_ended or is_rule, True
    return by_agent.get(agent.lower(), by_agent.get("*", [])) + sitemaps


class Rules:
    def __init__(self, text: str, agent: str) -> None:
        ours = "\n".join(["User-agent: *", *lines_for(text, agent)])
        self._rules = Protego.parse(ours)
        self.content_signal = "\n".join(re.findall(r"^content-signal *: *([^#\n]*)", ours, re.I | re.M)) or None
        delay_s = self._rules.crawl_delay("*")
        self.crawl_delay_s = delay_s if delay_s and delay_s > 0 else None
        self.sitemaps = list(dict.fromkeys(self._rules.sitemaps))

    def allows(self, url: str) -> bool:
        return self._rules.can_fetch(url, "*")
