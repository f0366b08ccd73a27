"""Undo a body's content encoding, and decode its text."""

import codecs
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from email.message import Message
from functools import lru_cache
from typing import Any, NamedTuple

import brotli
from turbohtml.detect import detect  # the import also registers the whatwg- codecs
from zlib_ng import zlib_ng

from lakecrawl.parsers.media_types import BINARY, DOCX, GZIP, GZIP_MAGIC, HTML, JSON, PDF, TEXT, XML, is_xhtml, sniff

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["BINARY", "DOCX", "GZIP", "GZIP_MAGIC", "HTML", "JSON", "PDF", "TEXT", "XML", "sniff"]

MAX_ENCODINGS = 4

_CORRUPT: tuple[Any, ...] = (zlib_ng.error, brotli.error, zstd.ZstdError)
_XML_ENCODING = re.compile(rb"""\s*+<\?xml\s[^>]*?encoding\s*+=\s*+["']([\w.:-]++)""")


class UndecodableBody(ValueError):
    pass


class Body(NamedTuple):
    content: bytes
    media_type: str
    charset: str | None
    is_xhtml: bool = False
    cut: bool = False


def read_body(raw: bytes, headers: Mapping[str, str], max_bytes: int, max_listing_bytes: int = 0) -> Body:
    """Decompress a response's body and find its real type. A gzipped sitemap may unpack to `max_listing_bytes`."""
    declared, charset = split_content_type(headers.get("content-type"))
    content, cut = decode_body(raw, headers.get("content-encoding"), max_bytes)
    media_type = sniff(content, declared)
    if media_type == GZIP:
        # A page that lacks its Content-Encoding is unpacked. An archive is not.
        with suppress(UndecodableBody):
            inner = sniff(decode_body(content, "gzip", 2**14)[0], declared)
            if inner in (HTML, XML, PDF) or (inner in (TEXT, JSON) and declared.startswith(("text/", JSON))):
                limit = max_bytes if inner in (HTML, PDF) else max(max_bytes, max_listing_bytes)
                content, cut_again = decode_body(content, "gzip", limit)
                media_type, cut = sniff(content, declared), cut or cut_again
    return Body(content, media_type, charset, media_type == HTML and is_xhtml(content, declared), cut)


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


def decode_text(body: bytes, charset: str | None) -> str:
    return body.decode(text_codec(body, charset), "replace").removeprefix("\ufeff")


def text_codec(body: bytes, charset: str | None) -> str:
    """Choose a codec by the BOM, the header, the XML declaration or else the bytes (RFC 7303, section 3.2)."""
    found = detect(body)
    declaration = _XML_ENCODING.match(body, 0, 1024)
    # A declaration that can be read as ASCII is not in UTF-16.
    label = declaration[1].decode() if declaration and b"16" not in declaration[1][3:6] else None
    known = next(filter(web_codec, [charset, label]), None)
    return f"whatwg-{known}" if known and not found.bom else found.codec or "utf-8"


def web_codec(label: str | None) -> str | None:
    """The codec that browsers mean by a charset label (gb2312 is GBK), or None if they know no such label."""
    try:
        return codecs.lookup(f"whatwg-{label}").name if label else None
    except (LookupError, ValueError):
        return None
