"""Tell what kind of document a body is, whatever its Content-Type says."""

import json
import re

HTML, XML, TEXT, PDF = "text/html", "application/xml", "text/plain", "application/pdf"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
BINARY, GZIP, JSON = "application/octet-stream", "application/gzip", "application/json"
GZIP_MAGIC = b"\x1f\x8b"

_HEAD_BYTES = 2048
_PROLOG_BYTES = 16384  # licence comments and DTDs can be long
_MAGIC = {b"%PDF-": PDF, b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_MAGIC |= {GZIP_MAGIC: GZIP, b"PK\x03\x04": "application/zip"}
_ANY_MAGIC = tuple(_MAGIC)
_PROLOG = re.compile(rb"(?:\xef\xbb\xbf|[\s\0]++|<\?[^>]*+>|<!--.*?-->)*+", re.S)
_LISTING_ROOT = rb"<(?:[\w.-]++:)?(?:urlset|sitemapindex|rss|feed|RDF)[\s>/]"
_LISTING = re.compile(rb"(?:<!DOCTYPE[^\[>]*+(?:\[.*?\]\s*+)?>)?+" + _PROLOG.pattern + _LISTING_ROOT, re.S)
_LISTING_ANYWHERE = re.compile(_LISTING_ROOT)
_HTML_DOCUMENT = re.compile(rb"<!doctype\s++html|<(?:\w++:)?(?:html|head)(?:\s[^<>]*+)?>\s*+<", re.I)
_HTML_FRAGMENT = re.compile(
    rb"<(?:html|head|body|meta|title|script|style|link|div|span|table|h[1-6]|br|[abp]|frameset|iframe)[\s>/]", re.I
)
_MARKUP = re.compile(rb"</?[a-z][a-z0-9:-]*+(?:[\s/][^<>]*+)?>|<!--|&#?\w++;", re.I)
_PDF_HEADER = re.compile(rb"%PDF-\d\.\d")
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_UTF_16 = re.compile(rb"(\xff\xfe|(?:[\t-~]\0){4})|\xfe\xff|(?:\0[\t-~]){4}")
_UNKNOWN_TYPES = frozenset(["", "*/*", "unknown/unknown", "application/unknown", "application/binary"])
_UNKNOWN_TYPES |= {BINARY, "binary/octet-stream", "application/download", "application/x-download"}
_UNKNOWN_TYPES |= {"application/force-download"}
# Text of these types may quote HTML.
_TEXT_TYPES = (TEXT, "text/markdown", "text/csv", "text/x-")


def sniff(body: bytes, declared: str) -> str:
    """Choose the media type to parse as. The content outranks the header where it leaves no doubt."""
    if (head := body[:64].lstrip()).startswith(_ANY_MAGIC):
        media_type = next(media_type for magic, media_type in _MAGIC.items() if head.startswith(magic))
        return DOCX if media_type == "application/zip" and b"word/document.xml" in body else media_type
    if wide := _UTF_16.match(body):
        body = body.decode("utf-16-le" if wide[1] else "utf-16-be", "replace").encode()
    start = body[:_PROLOG_BYTES]
    start = start[prolog.end() if (prolog := _PROLOG.match(start)) else 0 :]
    if _HTML_DOCUMENT.match(start):
        return declared if declared.startswith(_TEXT_TYPES) and _has_text_after_html(body) else HTML
    if _LISTING.match(start):
        return XML
    start = start[:_HEAD_BYTES]
    # A server's warnings may come before the document.
    if _PDF_HEADER.search(start) and (declared == PDF or b"%%EOF" in body[-1024:]):
        return PDF
    if _LISTING_ANYWHERE.search(start) and (_is_xml_type(declared) or (declared == HTML and b"<?xml" in start)):
        return XML
    if _HTML_FRAGMENT.match(start) and not declared.startswith(_TEXT_TYPES):
        return HTML
    if "htm" in declared and not declared.startswith("application/vnd."):
        return _labelled_html(body, start)
    if declared in _UNKNOWN_TYPES:
        return BINARY if _CONTROL_BYTES.search(body, 0, _HEAD_BYTES) else TEXT
    return declared


def is_xhtml(body: bytes, declared: str) -> bool:
    """Tell whether an HTML body is to be read by XML's rules. Browsers never read `text/html` so."""
    return declared != HTML and (_is_xml_type(declared) or b"//www.w3.org/1999/xhtml" in body[:_HEAD_BYTES])


def _is_xml_type(declared: str) -> bool:
    return declared.endswith(("/xml", "+xml"))


def _labelled_html(body: bytes, start: bytes) -> str:
    # A tenth of compressed data is control bytes; a page may have a few strays.
    if len(_CONTROL_BYTES.findall(body, 0, _HEAD_BYTES)) > max(16, min(len(body), _HEAD_BYTES) // 25):
        return BINARY
    if start.startswith((b"{", b"[")) and _is_json(body):
        return JSON
    # A line or two without tags reads the same either way.
    would_be_damaged = b"<" in start or start.count(b"\n") > 1
    return TEXT if would_be_damaged and not _MARKUP.search(body) else HTML


def _is_json(body: bytes) -> bool:
    try:
        json.loads(body.decode("utf-8-sig", "replace"), strict=False)
    except (ValueError, RecursionError):
        return False
    return True


def _has_text_after_html(body: bytes) -> bool:
    _, end_tag, rest = body.lower().rpartition(b"</html>")
    return bool(end_tag) and rest.strip()[:1] not in (b"", b"<")
