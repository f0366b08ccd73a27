"""Read the targets of refresh directives, Link headers and simple scripts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_SCRIPT = 20_000  # anything longer is an application

# The HTML standard's "shared declarative refresh steps".
_REFRESH = re.compile(
    r"""\s*+(?=[\d.])(\d*+)[\d.]*+(?![^;,\s])\s*+[;,]?+\s*+(?:url\s*+=\s*+)?+(?:'([^']*+)|"([^"]*+)|(.*))""",
    re.I | re.S,
)
_LINK_VALUE = re.compile(r'<([^<>]*+)>((?:[^,"<\n]++|"(?:[^"\\\n]++|\\.)*+"?)*+)')
_LINK_PARAMETER = re.compile(r';\s*+([\w*-]++)\s*+=\s*+(?:"((?:[^"\\]|\\.)*+)"?|([^;]*+))')

_STRING = r"""'(?:[^'\\\n]++|\\.)*+'?|"(?:[^"\\\n]++|\\.)*+"?|`[^`]*+`?"""
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|//[^\n]*+|/\*.*?(?:\*/|\Z)", re.S)
_NAVIGATION = re.compile(
    r"""(?=[dglnopstw])(?<![\w$.])(?<!var\ )(?<!let\ )(?<!const\ )(?:(?:window|document|self|top|parent|globalThis)\.)*+
    (?: location(?:\.href|\.pathname)?\s*+= | location\.(?:replace|assign)\s*+\(
      | (?P<opens>open)\s*+\( )
    \s*+(?P<literal>'(?:[^'\\\n]++|\\.)*+' | "(?:[^"\\\n]++|\\.)*+" | `[^`$]*+`)
    (?!\s*+[-+.\[?|&%=](?!->))  # the literal is the whole value""",
    re.X,
)
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|(.))")
_ACTS = re.compile(r"confirm(?!ed)|prompt\s*+\(|submit(?:_?form)?\s*+\(|postback")
_RUNS_ON_LOAD = re.compile(
    r"""(?:setTimeout\s*+\(|onload\s*+=|["'](?:load|DOMContentLoaded)["']\s*+,|(?:\$|jQuery|\.ready)\(|(?<![\w$])[(!])
    \s*+(?:function\b|\(\s*+\w*+\s*+\)\s*+=>)""",
    re.X,
)
_MAY_NOT_RUN = re.compile(r"\b(?:if|switch|while|catch|function)\b|=>|&&|\|\||\?")


class Refresh(NamedTuple):
    reference: str  # empty if the page reloads itself
    is_instant: bool


def parse_refresh(directive: str) -> Refresh | None:
    """Parse a meta refresh or Refresh header; None if a browser would ignore it."""
    found = _REFRESH.match(directive)
    return Refresh((found[2] or found[3] or found[4] or "").strip(), not found[1].strip("0")) if found else None


def parse_link_header(header: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the reference and parameters of each link from the response itself (RFC 8288, section 3)."""
    for reference, rest in _LINK_VALUE.findall(header):
        pairs = reversed(_LINK_PARAMETER.findall(rest))  # the first of a repeated parameter counts
        parameters = {name.lower(): (quoted or bare).strip().lower() for name, quoted, bare in pairs}
        if not parameters.get("anchor"):
            yield reference, parameters


def script_targets(code: str) -> list[str]:
    """List the string literals that a script navigates to or opens."""
    if len(code) > MAX_SCRIPT or not ("location" in code or "open" in code):
        return []
    return [target for found in _NAVIGATION.finditer(_without_comments(code)) if (target := _target(found))]


def script_redirect(code: str) -> str | None:
    """Return the literal target that a script goes to whenever it is loaded."""
    code = _without_comments(code) if len(code) <= MAX_SCRIPT else ""
    found = _NAVIGATION.search(code)
    if not found or found["opens"] or acts(code):
        return None
    before = _STRING_OR_COMMENT.sub("", _RUNS_ON_LOAD.sub("", code[: found.start()]))
    return None if _MAY_NOT_RUN.search(before) else _target(found)


def acts(code: str) -> bool:
    """Tell whether a script asks for confirmation or submits a form."""
    # A word in a string, such as a URL or a headline for the site's statistics, does not count.
    return bool(_ACTS.search(code.lower()) and _ACTS.search(_STRING_OR_COMMENT.sub("", code).lower()))


def _without_comments(code: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or " ", code) if "//" in code or "/*" in code else code


def _target(navigation: re.Match[str]) -> str | None:
    text = _ESCAPE.sub(lambda found: found[3] or chr(int(found[1] or found[2], 16)), navigation["literal"][1:-1])
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").strip()
    # Only the window's `open` takes a URL for certain; a page's own may take the name of a tab.
    if navigation[0].startswith("open") and not re.search(r"[/.?]", text):
        return None
    return None if not text or text.startswith("#") or "{{" in text or "${" in text else text
