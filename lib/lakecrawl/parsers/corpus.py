"""Turn a stored response into its row of `pages`, or say why it is not wanted."""

import json
import logging
import re
import warnings
from dataclasses import dataclass
from typing import Any

from turbohtml import Element

from lakecrawl.parsers import bodies, html
from lakecrawl.parsers.dates import parse_date
from lakecrawl.parsers.html import Document
from lakecrawl.parsers.languages import language_of
from lakecrawl.parsers.page import read_document
from lakecrawl.parsers.trees import build_tree
from lakecrawl.urls.policy import LinkPolicy

Row = dict[str, Any]

_ATTRIBUTE = re.compile(r"(.*?)::attr\(\s*([^)\s]+)\s*\)\s*", re.S)
_NOT_CONTENT = "script, style, template, svg, a.headerlink, a.hash-link"
# trafilatura drops these too, but takes far longer over it.
_NEVER_MAIN = "head, noscript, iframe, input, select, button, img, picture, nav, footer, aside"

logging.getLogger("trafilatura").setLevel(logging.CRITICAL)
warnings.filterwarnings("ignore", "SOCKS support in urllib3")  # from its downloader, which we do not use


@dataclass
class Stored:
    url: str
    opt_outs: str | None
    content_signal: str | None
    headers: dict[str, str]
    body: bytes | None
    # What parsing kept, for a page whose body was not stored.
    parsed: Row | None = None


def unreadable(stored: Stored, error: str) -> Row:
    return {"url": stored.url, "verdict": "error"}


def page_row(stored: Stored, policy: LinkPolicy) -> Row:
    """`verdict` is "wanted", or the reason that the page is left out."""
    settings, focus = policy.settings, policy.focus
    row = {"url": stored.url} | _opt_outs(stored)
    if _forbids(row, settings.pages.purpose):
        return row | {"verdict": "opted_out"}
    if stored.body is None:
        parsed = dict(stored.parsed or {})
        media_type = parsed.pop("media_type")
        parsed["meta"] = dict(parsed["meta"])
        document: Document | None = Document(**parsed)
    else:
        body = bodies.read_body(stored.body, stored.headers, settings.fetch.max_bytes)
        media_type = body.media_type
        document = read_document(stored.url, body, policy)
    if document is None or not focus.keeps(stored.url, media_type):
        return row | {"verdict": "other_type"}
    matched = focus.matched(document.text)
    if not focus.is_match(matched):
        return row | {"verdict": "no_keywords"}
    row |= {"verdict": "wanted", "keywords": matched, "media_type": media_type, **_common(document)}
    if stored.body is not None and media_type == bodies.HTML:
        root, _ = build_tree(body.content, body.charset, settings.parse.parser, is_xhtml=body.is_xhtml)
        row |= _from_tree(root, settings.pages.fields)
    if not row.get("main_text"):
        row["main_text"] = row["markdown"] = document.text
    row["language"] = language_of(row["main_text"], document.meta.get("lang") or stored.headers.get("content-language"))
    return row


def main_content(root: Element) -> tuple[str, str]:
    """The main text, plain and as Markdown. Takes the tree apart."""
    from trafilatura import bare_extraction  # slow to import
    from trafilatura.xml import xmltotxt

    # API references keep everything in definition lists, in which trafilatura flattens tables and code.
    for listing in root.select("dl:has(pre, table, p)"):
        for element in [listing, *listing.select(":scope > dt, :scope > dd")]:
            element.tag = "p" if element.tag == "dt" else "div"
    markup = root.remove(f"{_NOT_CONTENT}, {_NEVER_MAIN}").html
    # Asking other extractors for a second opinion costs a third more, and scores lower.
    found: Any = bare_extraction(markup, fast=True, include_comments=False, include_formatting=True)
    return (xmltotxt(found.body, False).strip(), found.text.strip()) if found else ("", "")


def select(root: Element, selector: str) -> str | None:
    """The text of every match, a line each; or an attribute, for a selector that ends in ::attr(NAME)."""
    wants = _ATTRIBUTE.fullmatch(selector)
    elements = root.select(wants[1] if wants else selector.removesuffix("::text"))
    values = [element.attr(wants[2]) if wants else html.squeeze(element.text) for element in elements]
    return "\n".join(filter(None, values)) or None


def _common(document: Document) -> Row:
    meta = document.meta
    return {
        "title": document.title,
        "author": document.author,
        "description": meta.get("description") or meta.get("og:description"),
        "text": document.text,
        "published_at": document.published_at,
        "modified_at": parse_date(meta.get("article:modified_time") or meta.get("og:updated_time")),
        "opengraph": {name[3:]: value for name, value in meta.items() if name.startswith("og:")},
        "needs_javascript": document.needs_javascript,
    }


def _from_tree(root: Element, selectors: dict[str, str]) -> Row:
    linked_data = html.json_ld(root)
    row: Row = {"fields": {name: select(root, selector) for name, selector in selectors.items()}}
    if linked_data:
        row["json_ld"] = html.storable(json.dumps(linked_data, ensure_ascii=False))
        if modified := next(filter(None, (parse_date(item.get("dateModified")) for item in linked_data)), None):
            row["modified_at"] = modified
    row["main_text"], row["markdown"] = main_content(root)
    return row


def _opt_outs(stored: Stored) -> Row:
    directives = (stored.opt_outs or "").split(",")
    return {
        "noai": "noai" in directives,
        "tdm_reserved": "tdm-reservation" in directives,
        "content_signal": signals_for(stored.url, stored.content_signal or ""),
    }


def signals_for(url: str, lines: str) -> dict[str, str]:
    """Each line of robots.txt's Content-Signal may start with a path; the longest that matches decides."""
    path = url[url.index("/", 8) :]
    signals: dict[str, str] = {}
    scoped = [(found[1] or "/", found[2]) for found in re.finditer(r"^(/\S*)?(.*)", lines, re.M)]
    for prefix, text in sorted(scoped, key=lambda entry: len(entry[0])):
        if path.startswith(prefix.rstrip("*")):
            signals.update(re.findall(r"([\w-]+)\s*=\s*(yes|no)\b", text.lower()))
    return dict(sorted(signals.items()))


def _forbids(row: Row, purpose: str | None) -> bool:
    reserved = purpose in ("ai-train", "ai-input") and (row["noai"] or row["tdm_reserved"])
    return reserved or row["content_signal"].get(purpose) == "no"
