"""Build an HTML tree with either parser. Both give turbohtml nodes, so that one extractor serves."""

import html
import re
from typing import Any

import turbohtml
from turbohtml import Element, Text

from lakecrawl.parsers import xml_markup
from lakecrawl.parsers.bodies import text_codec, web_codec

MAX_DEPTH = 512  # as in browsers, deeper elements become siblings

_XLINK_HREF = "{http://www.w3.org/1999/xlink}href"
_is_name = re.compile(r"[a-z][\w:.-]*", re.I | re.ASCII).fullmatch


def build_tree(body: bytes, charset: str | None, parser: str, *, is_xhtml: bool = False) -> tuple[Element, str]:
    """The root element, and the encoding that the page was read in."""
    if is_xhtml:
        return _xhtml_tree(body, charset, parser)
    document = turbohtml.parse(
        body,
        encoding=charset if web_codec(charset) else None,
        detect_encoding=True,
        positions=False,
        allow_declarative_shadow_roots=False,
    )
    encoding = document.encoding or "utf-8"
    if parser == "html5lib":
        return _html5lib_tree(body.decode(f"whatwg-{encoding}", "replace").removeprefix("\ufeff")), encoding
    assert document.root is not None
    return document.root, encoding


def _xhtml_tree(body: bytes, charset: str | None, parser: str) -> tuple[Element, str]:
    codec = text_codec(body, charset)
    markup = xml_markup.from_xhtml(body.decode(codec, "replace").removeprefix("\ufeff"))
    root, _ = build_tree(markup.encode(), "utf-8", parser)
    for script in list(root.iter_elements("script")):
        script.set_text(re.sub(r"&#?\w++;", lambda entity: html.unescape(entity[0]), script.text))
    return root, codec.removeprefix("whatwg-")


def _html5lib_tree(text: str) -> Element:
    import html5lib  # slow to import, and seldom chosen

    source = html5lib.parse(text, namespaceHTMLElements=False)
    root = _copy(source)
    pending = [(source, root, 1)]
    while pending:
        source, target, depth = pending.pop()
        if depth >= MAX_DEPTH:
            _flatten_into(target, source)
            continue
        if source.text:
            target.append(Text(source.text))
        for child in source:
            if isinstance(child.tag, str):  # a comment's tag is a function
                target.append(copy := _copy(child))
                pending.append((child, copy, depth + 1))
            if child.tail:
                target.append(Text(child.tail))
    return root


def _flatten_into(target: Element, source: Any) -> None:
    for node in source.iter():
        if isinstance(node.tag, str):
            target.append(copy := _copy(node))
            copy.append(Text(node.text or ""))
        if node.tail and node is not source:
            target.append(Text(node.tail))


def _copy(node: Any) -> Element:
    tag = node.tag.rpartition("}")[2]
    attributes = {name: value for name, value in node.attrib.items() if _is_name(name)}
    if _XLINK_HREF in node.attrib:
        attributes["xlink:href"] = node.attrib[_XLINK_HREF]
    return Element(tag if _is_name(tag) else "span", attributes)
