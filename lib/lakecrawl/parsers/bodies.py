"""Undo a body's content encoding, and tell what kind of document it is."""

import codecs
import re
import sys
from email.message import Message
from functools import lru_cache
from typing import Any

import brotli
import turbohtml.detect  # noqa: F401 (registers the whatwg- codecs)
from zlib_ng import zlib_ng

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

HTML, XML, TEXT, PDF = "text/html", "application/xml", "text/plain", "application/pdf"
DOCX = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
BINARY = "application/octet-stream"
GZIP_MAGIC = b"\x1f\x8b"
MAX_ENCODINGS = 4

_CORRUPT: tuple[Any, ...] = (zlib_ng.error, brotli.error, zstd.ZstdError)
_MAGIC = {b"%PDF-": PDF, b"\x89PNG": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
_MAGIC |= {GZIP_MAGIC: "application/gzip", b"PK\x03\x04": "application/zip"}
_PROLOG = rb"(?:\xef\xbb\xbf)?(?:\s|<\?[^>]*>|<!--.*?-->)*+"
_LISTS_URLS = re.compile(_PROLOG + rb"(?:<!DOCTYPE[^>]*>\s*)?<(?:\w+:)?(?:urlset|sitemapindex|rss|feed|RDF)\b", re.S)
_IS_HTML = re.compile(
    _PROLOG + rb"<(?:!doctype html|html|head|body|meta|title|script|style|link|div|span|table|h[1-6]|br|[abp])[\s>/]",
    re.I | re.S,
)
_CONTROL_BYTES = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_UNKNOWN_TYPES = ("", BINARY, "binary/octet-stream", "unknown/unknown", "application/unknown", "*/*")


class UndecodableBody(ValueError):
    pass


def decode_body(body: bytes, content_encoding: str | None, max_bytes: int) -> tuple[bytes, bool]:
    """The decoded bytes, and whether they were cut at `max_bytes`. Unknown encodings are read as they are."""
    cut = False
    for name in reversed((content_encoding or "").lower().replace(" ", "").split(",")[:MAX_ENCODINGS]):
        try:
            body = _decompress(name, body, max_bytes + 1)
        except _CORRUPT as error:
            raise UndecodableBody(f"{name}: {error}") from None
        if len(body) > max_bytes:
            body, cut = body[:max_bytes], True
    return body, cut


def _decompress(name: str, body: bytes, limit: int) -> bytes:
    if name in ("gzip", "x-gzip", "deflate") and body.startswith(GZIP_MAGIC):
        return _members(body, GZIP_MAGIC, limit, gzip=True)
    if name == "deflate":
        wrapped = len(body) > 1 and body[0] & 0x0F == 8 and int.from_bytes(body[:2]) % 31 == 0
        return zlib_ng.decompressobj(15 if wrapped else -15).decompress(body, limit)
    if name == "br":
        return brotli.Decompressor().process(body, output_buffer_limit=limit)
    if name == "zstd":
        return _members(body, b"\x28\xb5\x2f\xfd", limit, gzip=False) or zstd.ZstdDecompressor().decompress(body, limit)
    return body


def _members(body: bytes, magic: bytes, limit: int, *, gzip: bool) -> bytes:
    """Streams may be concatenated, cut short, or followed by stray bytes."""
    parts = []
    while limit > 0 and body.startswith(magic):
        reader = zlib_ng.decompressobj(31) if gzip else zstd.ZstdDecompressor()
        parts.append(reader.decompress(body, limit))
        body, limit = reader.unused_data, limit - len(parts[-1])
    return b"".join(parts)


@lru_cache(maxsize=256)
def split_content_type(header: str | None) -> tuple[str, str | None]:
    """The media type in lower case, and the charset."""
    message = Message()
    message["content-type"] = re.sub(r",\s*\w+/.*", "", header or "")
    return message["content-type"].partition(";")[0].strip().lower(), message.get_content_charset()


def sniff(body: bytes, declared: str) -> str:
    """The media type to parse as. Magic bytes outrank the header, and decide where it says nothing."""
    for magic, media_type in _MAGIC.items():
        if body[:64].lstrip().startswith(magic):
            return DOCX if media_type == "application/zip" and b"word/document.xml" in body else media_type
    start = body[:2048]
    if _LISTS_URLS.match(start):
        return XML
    if declared in (HTML, "application/xhtml+xml"):
        return HTML
    if declared in (*_UNKNOWN_TYPES, PDF, XML, "text/xml") and _IS_HTML.match(start):
        return HTML
    if declared in _UNKNOWN_TYPES:
        return BINARY if _CONTROL_BYTES.search(start) else TEXT
    return declared


def web_codec(label: str | None) -> str | None:
    """The codec that browsers mean by a charset label (gb2312 is GBK), or None if they know no such label."""
    try:
        return codecs.lookup(f"whatwg-{label}").name if label else None
    except (LookupError, ValueError):
        return None
