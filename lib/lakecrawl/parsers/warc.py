"""Read a WARC file from start to end in bounded memory, as far as it is sound."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from warcio.archiveiterator import ArchiveIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed
from warcio.limitreader import LimitReader

from lakecrawl.errors import CrawlError
from lakecrawl.parsers.compression import READ_ERRORS, decompressed

MAX_HEADER_BYTES = 2**20
BLOCK_BYTES = 2**16

_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]+ *(?:;[^\n]*)?\r\n")
_LAST_CHUNK = re.compile(rb"(?:^|\n)0+ *(?:;[^\n]*)?\r\n")


class _Stream:
    """A stream that ends where its file is damaged, and keeps the cause. warcio would hide it."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self.position = 0
        # warcio reads a header line of any length, so headers are read with a limit.
        self.limit: int | None = None
        self.damage: str | None = None

    def tell(self) -> int:
        return self.position

    def read(self, size: int) -> bytes:
        if self.limit is not None and self.position > self.limit:
            raise ArchiveLoadFailed(f"a record has over {MAX_HEADER_BYTES // 2**20} MiB of headers")
        try:
            data = b"" if self.damage else self._file.read1(size)
        except READ_ERRORS as error:
            data, self.damage = b"", "is cut off" if isinstance(error, EOFError) else f"is damaged ({error})"
        self.position += len(data)
        return data


@dataclass
class WarcFile:
    """Iterating gives each record with its number. Afterwards `warning` says why that ended early, if it did.

    Records are found by number, since a file that is compressed as a whole has no offsets to seek to.
    """

    path: str
    warning: str | None = None

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        try:
            with open(self.path, "rb") as file:
                yield from self._records(_Stream(decompressed(file)))
        except OSError as error:
            raise CrawlError(f"{self.path} cannot be read as a WARC file: {error.strerror}") from None

    def _records(self, stream: _Stream) -> Iterator[tuple[int, Any]]:
        records, count, sound_bytes, problem = ArchiveIterator(stream, arc2warc=True), 0, 0, None
        while True:
            stream.limit = stream.position + MAX_HEADER_BYTES
            try:
                record = next(records, None)
                if record is None or not record.rec_headers.get_header("Content-Length"):
                    break
                stream.limit = None
                yield count, record
                while record.raw_stream.read(BLOCK_BYTES):
                    pass
                if record.raw_stream.limit:
                    break
                count += 1
                stream.limit = stream.position + MAX_HEADER_BYTES
                records.read_to_end()
                sound_bytes = records.offset
            except (ArchiveLoadFailed, AttributeError, ValueError) as error:  # the last two from half a header
                cause = str(error) if isinstance(error, ArchiveLoadFailed) else "a record's header is incomplete"
                cause = ascii(" ".join(cause.split())[:100])[1:-1]
                if not (count or stream.damage) and isinstance(error, ArchiveLoadFailed):
                    raise CrawlError(f"{self.path} cannot be read as a WARC file: {cause}") from None
                problem = f"is cut off or damaged ({cause})"
                break
        if problem := stream.damage or problem or ("is cut off" if stream.position > sound_bytes else None):
            self.warning = (
                f"{self.path} {problem} after {count:,} whole records ({sound_bytes:,} bytes, uncompressed); "
                "those were read"
            )


def is_chunked(record: Any) -> bool:
    return bool(record.http_headers) and "chunked" in record.http_headers.get_header("Transfer-Encoding", "").lower()


def skip_body(record: Any) -> tuple[int, bool]:
    """Read past a record's body. Return its size, and whether the file and the server gave all of it."""
    first = tail = record.raw_stream.read(BLOCK_BYTES)
    size = len(first)
    while block := record.raw_stream.read(BLOCK_BYTES):
        size, tail = size + len(block), tail[-1024:] + block
    if record.raw_stream.limit or any(name in record.rec_headers for name in ("WARC-Truncated", "WARC-Segment-Number")):
        return size, False
    if is_chunked(record):  # some writers take the framing off, and keep the header
        return size, not _CHUNK_SIZE.match(first) or bool(_LAST_CHUNK.search(tail[-1024:]))
    promised = record.http_headers.get_header("Content-Length", "") if record.http_headers else ""
    return size, not re.fullmatch(r"[0-9]{1,18}", promised) or size >= int(promised)


def read_body(record: Any, max_bytes: int) -> tuple[bytes, bool]:
    """A record's body without chunk framing, and whether it was cut at `max_bytes`."""
    # warcio holds a whole chunk in memory. Chunks of one byte take six with their framing.
    stream = LimitReader(record.raw_stream, 6 * max_bytes + BLOCK_BYTES)
    body = (ChunkedDataReader(stream) if is_chunked(record) else stream).read(max_bytes + 1)
    return body[:max_bytes], len(body) > max_bytes or not stream.limit
