"""Read the seeds in a file of any kind: text, a workbook, a sitemap or a feed, compressed or in a zip archive."""

import io
import json
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

from lakecrawl.errors import CrawlError
from lakecrawl.parsers import sitemaps
from lakecrawl.parsers.compression import READ_ERRORS, decompressed
from lakecrawl.parsers.page import decode_text
from lakecrawl.parsers.workbooks import read_sheets
from lakecrawl.urls.seed_columns import Row
from lakecrawl.urls.seed_lists import Found, Guess, read_seeds, read_table, read_url
from lakecrawl.urls.seeds import Seed

MAX_BYTES = 256 * 2**20
MAX_NESTING = 3

_is_markup = re.compile(r"\s*<(?:[?!]|\w+(?::\w+)?[\s>])").match
_is_json = re.compile(r'\s*+(?:\[\s*"|\[?\s*\{\s*")').match
_is_clutter = re.compile(r"(?:^|/)(?:[._][^/]|~\$)").search  # .DS_Store, __MACOSX, _SUCCESS, Excel's lock file
_AS_TEXT = "save it as CSV or plain text, in UTF-8"

Part = tuple[str, Iterator[Found]]


@dataclass
class _Budget:
    """Counts all that one file unpacks to."""

    left: int

    def read(self, name: str, file: IO[bytes]) -> bytes:
        data = file.read(self.left + 1)
        self.spend(name, len(data))
        return data

    def spend(self, name: str, size: int) -> None:
        self.left -= size
        if self.left < 0:
            fix = "split it, or give a text file as a URI (file:///...), which Spark reads line by line"
            raise CrawlError(f"{name} is over {MAX_BYTES // 2**20} MiB when unpacked", fix=fix)


def read_seed_file(name: str, data: bytes) -> Iterator[tuple[str, Found]]:
    """Give what is found, each with the name of the file, sheet or archive member that it is in."""
    try:
        parts = list(_parts(name, data, _Budget(MAX_BYTES), 0))
    except (*READ_ERRORS, zipfile.BadZipFile, ValueError, RuntimeError) as error:  # the last, for a zip's password
        raise CrawlError(f"cannot read {name}: {error}", fix=_AS_TEXT) from None
    for part, entries in parts:
        if len(parts) > 1:
            found = list(entries)
            entries = iter(found)
            # An export has other tables beside its pages, and a search term can look like a host.
            if 2 * sum(isinstance(entry, Seed) for entry in found) < len(found):
                entries = iter([Guess("was left out, since most of its rows hold no URL")])
        yield from ((part, entry) for entry in entries)


def _parts(name: str, data: bytes, budget: _Budget, depth: int) -> Iterator[Part]:
    if depth > MAX_NESTING:
        raise ValueError(f"it has archives nested over {MAX_NESTING} deep")
    file = io.BytesIO(data)
    archive = zipfile.ZipFile(file) if data.startswith(b"PK\x03\x04") else None
    members = archive.infolist() if archive else []
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("it is a zip archive that is not packed by deflate")  # zipfile unpacks others without a limit
    if (inner := decompressed(file)) is not file:
        yield from _parts(name, budget.read(name, inner), budget, depth + 1)
    elif (sheets := read_sheets(data)) is not None:
        budget.spend(name, sum(member.file_size for member in members))
        yield from ((f"{name} sheet {title}", read_table(rows)) for title, rows in sheets.items())
    elif archive:
        if "[Content_Types].xml" in archive.namelist():
            raise ValueError("it is an Office document, and no xlsx workbook")
        for member in members:
            if not (member.is_dir() or _is_clutter(member.filename)):
                path = f"{name}/{member.filename}"
                yield from _parts(path, budget.read(path, archive.open(member)), budget, depth + 1)
    else:
        yield name, _read_text(name, decode_text(data, None))


def _read_text(name: str, text: str) -> Iterator[Found]:
    if "\0" in text or text.startswith(("%PDF-", "{\\rtf")):
        raise CrawlError(f"{name} is not a text file", fix=_AS_TEXT)
    if _is_markup(text):
        entries = sitemaps.read_entries(text)
        if not entries:
            raise CrawlError(f"{name} is XML or HTML, but no sitemap or feed that lists URLs", fix=_AS_TEXT)
        found = [seed for number, entry in enumerate(entries, 1) for seed in read_url(entry.url, number)]
        is_closed = re.search(r"</(?:\w+:)?(?:urlset|sitemapindex|rss|feed|RDF)\s*>", text)
        return iter(found if is_closed else [*found, Guess(f"is cut off after {len(entries):,} URLs")])
    if _is_json(text):
        return _read_json(text)
    return read_seeds(io.StringIO(text, newline=None))


def _read_json(text: str) -> Iterator[Found]:
    """Read a list of URLs or of objects, or one object a line."""
    try:
        items = json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        items = [json.loads(line) for line in text.split("\n") if line.strip()]
    objects = [item if isinstance(item, dict) else {"url": item} for item in items] if type(items) is list else [items]
    names = list(dict.fromkeys(name for item in objects[:1000] for name in item))
    table = [names, *([str(item.get(name) or "") for name in names] for item in objects)]
    return read_table(Row(number, cells, starts_quoted=True) for number, cells in enumerate(table))
