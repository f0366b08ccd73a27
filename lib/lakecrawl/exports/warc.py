"""WARC 1.1 files with a CDXJ index."""

import io
import json
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from http.client import responses
from itertools import chain, count
from typing import IO, Any

from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter
from zlib_ng import gzip_ng

import lakecrawl
from lakecrawl.exports.files import replacing
from lakecrawl.exports.folder import Folder
from lakecrawl.urls.hosts import address_of, authority_of, host_of

FILE_BYTES = 10**9
COMPRESSIONS = ("gzip", "deflate", "br", "zstd")


class _Head(StatusAndHeaders):
    def to_ascii_bytes(self, filter_func: Any = None) -> bytes:
        """The bytes as they came. warcio would escape those outside ASCII."""
        return self.to_str(filter_func).encode("latin-1", "replace") + b"\r\n"


class _Writer(WARCWriter):
    """Each record is a gzip member. warcio would take most of an export's time to gain nothing on compressed bodies."""

    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(io.BytesIO(), gzip=False, warc_version="1.1")
        self._file = file

    def write_record(self, record: Any, params: Any = None) -> None:
        self.out = io.BytesIO()
        super().write_record(record)
        is_compressed = record.http_headers and record.http_headers.get_header("Content-Encoding") in COMPRESSIONS
        self._file.write(gzip_ng.compress(self.out.getvalue(), 0 if is_compressed else 6, mtime=0))


def write_warcs(folder: Folder, rows: Iterable[dict[str, Any]]) -> None:
    rows = iter(rows)
    # A nameless database lives in a temporary file, and sorts an index of any size.
    with closing(sqlite3.connect("")) as index:
        index.execute("CREATE TABLE lines (line TEXT)")
        for number, first in zip(count(), rows):
            name = f"lakecrawl-{number:05}.warc.gz"
            path = folder.claim(name, [name])
            with replacing(path, "wb") as file:
                writer = _Writer(file)
                about = {"software": f"lakecrawl/{lakecrawl.__version__}", "format": "WARC File Format 1.1"}
                writer.write_record(writer.create_warcinfo_record(path.name, about))
                for row in chain([first], rows):
                    offset, record = file.tell(), _response(writer, row)
                    writer.write_record(record)
                    place = {"length": str(file.tell() - offset), "offset": str(offset), "filename": path.name}
                    index.execute("INSERT INTO lines VALUES (?)", (_index_line(row, record, place),))
                    if file.tell() >= FILE_BYTES:
                        break
        with replacing(folder.claim("index.cdxj", ["index.cdxj"])) as file:
            file.writelines(line for (line,) in index.execute("SELECT line FROM lines ORDER BY line"))


def _response(writer: WARCWriter, row: dict[str, Any]) -> Any:
    body, status, headers = row["body"], row["http_status"], dict(row["headers"])
    length = str(len(body))
    # The headers must describe the stored bytes, which have no chunk framing and may have been cut.
    if "transfer-encoding" in headers:
        headers["x-crawler-transfer-encoding"] = headers.pop("transfer-encoding")
    if headers.get("content-length", length) != length:
        headers["x-crawler-content-length"] = headers["content-length"]
    headers["content-length"] = length
    lines = [(name.title(), line) for name, value in headers.items() for line in value.split("\n")]
    facts = {"WARC-Date": f"{row['fetched_at']:%Y-%m-%dT%H:%M:%S.%fZ}"}
    if row["truncated"]:
        facts["WARC-Truncated"] = "unspecified"
    head = _Head(f"{status} {responses.get(status, 'Unknown')}", lines, protocol="HTTP/1.1")
    options = {"payload": io.BytesIO(body), "length": len(body), "http_headers": head, "warc_headers_dict": facts}
    return writer.create_warc_record(row["url"], "response", **options)


def _index_line(row: dict[str, Any], record: Any, place: dict[str, str]) -> str:
    facts = {"url": row["url"], "mime": row["content_type"] or "unk", "status": str(row["http_status"])}
    facts["digest"] = record.rec_headers.get_header("WARC-Payload-Digest")
    return f"{surt(row['url'])} {row['fetched_at']:%Y%m%d%H%M%S} {json.dumps(facts | place)}\n"


def surt(url: str) -> str:
    host = host_of(url)
    name = host if address_of(host) else ",".join(reversed(host.split(".")))
    return f"{name}{authority_of(url).removeprefix(host)})/{url.split('/', 3)[3]}".lower()
