"""Read robots directives from meta tags and the X-Robots-Tag header."""

import re
from collections.abc import Iterator
from functools import lru_cache

_KNOWN = frozenset(["noindex", "nofollow", "noarchive", "noai", "noimageai", "none"])
# A value is no directive: `max-image-preview: none` does not say `none`.
_WITH_VALUE = re.compile(r"(?<![\w-])(?:max[-_][\w-]++|unavailable[-_]after)\s*+[:=]?\s*+[^\s,;]*+")
_WORD = re.compile(r"([\w*-]++)\s*+([:=]?)")


def robots_directives(meta: dict[str, str], header: str, agent: str) -> list[str]:
    """List what meta robots and X-Robots-Tag say to every crawler, or to ours."""
    agent = agent.lower()
    return list(_directives(f"{meta.get('robots', '')},{meta.get(agent, '')}", header, agent))


@lru_cache(maxsize=64)  # a site's pages mostly say the same
def _directives(content: str, header: str, agent: str) -> tuple[str, ...]:
    # In a header, `name:` addresses a crawler for the rest of the line. A meta tag's name has done that already.
    lines = [*header.split("\n"), *re.split("[,;]", content)]
    found = {word for line in lines if line for word in _addressed_to(agent, line.lower())}
    if "none" in found:
        found |= {"noindex", "nofollow"}
    return tuple(sorted(found - {"none"}))


def _addressed_to(agent: str, line: str) -> Iterator[str]:
    applies = True
    for word, colon in _WORD.findall(_WITH_VALUE.sub("", line)):
        if word in _KNOWN:
            if applies:
                yield word
        elif colon and not word[0].isdigit():  # digits are the time in a date
            applies = word in (agent, "*", "robots")
