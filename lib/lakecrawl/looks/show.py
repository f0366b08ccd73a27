"""Everything that a store has on one URL."""

from typing import Any

from lakecrawl.errors import CrawlError
from lakecrawl.looks.inlinks import links_to
from lakecrawl.looks.reader import Reader, Row
from lakecrawl.parsers import sitemaps
from lakecrawl.parsers.bodies import UndecodableBody, decode_body
from lakecrawl.progress import Result
from lakecrawl.settings import Settings

LISTED = 20


def datum_of(reader: Reader, url: str) -> Row | None:
    return _with_maps(reader.first("SELECT * FROM crawldb WHERE url = :url", url=url), "metadata")


def history_of(reader: Reader, url: str) -> list[Row]:
    columns = "segment, fetched_at, outcome, http_status, reason, detail, redirect_to, duration_ms, bytes"
    return reader.rows(f"SELECT {columns} FROM crawl_fetch WHERE url = :url ORDER BY fetched_at", url=url)


def show(reader: Reader, url: str) -> Result:
    datum, history = datum_of(reader, url), history_of(reader, url)
    if not (datum or history):
        raise CrawlError(f"the crawl does not have {url}", fix="lakecrawl why URL says why")
    segments = _segments(reader, datum, history)
    stored = _latest(reader, "content", "headers, truncated", url, segments)
    parsed = _latest(reader, "parse_data", "*", url, segments)
    return Result(
        phase="show",
        url=url,
        datum=datum,
        history=history,
        headers=stored and dict(stored["headers"]),
        parse=_with_maps(parsed, "meta"),
        inlinks=links_to(reader, url, LISTED),
    )


def cached_body(reader: Reader, url: str, settings: Settings) -> bytes:
    """As a browser would save it."""
    row = _required(reader, "content", "content_encoding, body", url)
    try:
        return decode_body(row["body"], row["content_encoding"], sitemaps.body_limit(settings, is_sitemap=True))[0]
    except UndecodableBody:
        return row["body"]


def cached_text(reader: Reader, url: str) -> str:
    return _required(reader, "parse_text", "text", url)["text"]


def _required(reader: Reader, table: str, columns: str, url: str) -> Row:
    if row := _latest(reader, table, columns, url, _segments(reader, datum_of(reader, url), history_of(reader, url))):
        return row
    raise CrawlError(f"{table} has nothing for {url}", fix="lakecrawl why URL says why")


def _segments(reader: Reader, datum: Row | None, history: list[Row]) -> list[str]:
    """The segments that may have the URL's current copy, latest first. Updatedb has turned down any later ones."""
    current, waiting = datum and datum["content_segment"], [segment.segment for segment in reader.store.ledger.open()]
    fetched = [attempt["segment"] for attempt in reversed(history) if attempt["outcome"] == "success"]
    return [name for name in fetched if not current or name <= current or name in waiting]


def _latest(reader: Reader, table: str, columns: str, url: str, segments: list[str]) -> Row | None:
    """Reads the URLs of one segment, and the other columns of one row group."""
    success = "AND http_status < 300" if table == "content" else ""
    for segment in segments:
        query = f"SELECT {columns} FROM {table} WHERE segment = :segment AND url = :url {success}"
        if row := reader.first(query, segment=segment, url=url):
            return row
    return None


def _with_maps(row: Row | None, name: str) -> Any:
    return row and row | {name: dict(row[name] or ())}
