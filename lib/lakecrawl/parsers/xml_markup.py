"""Rewrite XML so that an HTML parser builds the same tree from it.

An HTML parser recovers from any fault and never reads a DTD, so no declared entity is expanded.
"""

import html
import re

_VOID = frozenset(
    ["area", "base", "br", "col", "embed", "frame", "hr", "img", "input", "link", "meta", "source", "wbr"]
)
# Each branch either always matches or stops at the next "<", which keeps the scan linear.
_TOKEN = re.compile(
    r"""<!\[CDATA\[(?P<cdata>.*?)(?:\]\]>|\Z)
    | <!--.*?(?:-->|\Z) | <\?[^>]*+>? | <!DOCTYPE[^\[>]*+(?:\[.*?(?:\]\s*+>|\Z)|>?)
    | <(?P<end>/?)(?P<name>[^\W\d][\w:.-]*+)(?P<attributes>(?:[^<>"']++|"[^<"]*+"|'[^<']*+')*+)>
    | <""",
    re.S | re.X,
)
_BARE_AMPERSAND = re.compile(r"&(?!#?\w++;)")
_HTML_PREFIX = re.compile(r"""xmlns:([\w.-]++)\s*+=\s*+["']http://www\.w3\.org/(?:1999/xhtml|2000/svg)["']""")


def from_xhtml(text: str) -> str:
    """Convert XHTML to HTML. Text in `script` and `style` stays escaped."""
    prefixes = set(_HTML_PREFIX.findall(text))

    def rewrite(token: re.Match[str]) -> str:
        if not token["name"]:
            return "<" if token[0] == "<" else html.escape(token["cdata"] or "", quote=False)
        prefix, _, name = token["name"].rpartition(":")
        if name in _VOID and (not prefix or prefix in prefixes):
            return "" if token["end"] else f"<{name}{token['attributes']}>"
        return _tag(token, name if prefix in prefixes else token["name"])

    return "<!DOCTYPE html>" + _TOKEN.sub(rewrite, text)


def from_xml(text: str) -> str:
    """Convert any XML to HTML custom elements: `link` becomes `x-link`, to which no HTML rule applies."""

    def rewrite(token: re.Match[str]) -> str:
        if token["name"]:
            return _tag(token, f"x-{token['name']}")
        return "&lt;" if token[0] == "<" else html.escape(token["cdata"] or "", quote=False)

    # HTML would read the unescaped &region=1 as ®ion=1.
    return _BARE_AMPERSAND.sub("&amp;", _TOKEN.sub(rewrite, text))


def _tag(token: re.Match[str], name: str) -> str:
    attributes = token["attributes"]
    if token["end"]:
        return f"</{name}>"
    return f"<{name}{attributes[:-1]}></{name}>" if attributes.endswith("/") else f"<{name}{attributes}>"
