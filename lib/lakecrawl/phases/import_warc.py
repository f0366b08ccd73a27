"""Read WARC files as if they had been fetched: the best capture of each URL."""

import json
import re
from collections.abc import Iterator
from enum import StrEnum
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.datum import Datum
from lakecrawl.errors import CrawlError
from lakecrawl.fetcher.engine import Followed
from lakecrawl.fetcher.exchange import Request, Response
from lakecrawl.fetcher.outcomes import SUCCESS_STATUSES, Attempt, outcome_of
from lakecrawl.parsers import warc
from lakecrawl.parsers.dates import parse_date
from lakecrawl.parsers.discoveries import Discoveries
from lakecrawl.phases.rows import Recorder
from lakecrawl.scoring import Opic
from lakecrawl.store.schemas import LONG, REAL, TEXT, ddl
from lakecrawl.store.tables import Report
from lakecrawl.urls.hosts import host_of
from lakecrawl.urls.normalise import from_header, normalise

# `keys` are the names that a body is known by, or that a revisit refers to one by, the surest first.
# `detail` is a revisit's own HTTP head as JSON, or the text of a warning.
CAPTURES = pa.schema(
    [
        *[("url", TEXT), ("at", REAL), ("path", TEXT), ("number", LONG), ("kind", TEXT)],
        *[("whole", pa.bool_()), ("keys", pa.list_(TEXT)), ("detail", TEXT)],
    ]
)
CAPTURES_PER_BATCH = 10_000

# These describe the stored bytes, so a revisit's own do not replace them.
_BODY_HEADERS = ("content-encoding", "content-length", "content-range", "transfer-encoding")


class Kind(StrEnum):
    PAGE = "page"
    GONE = "gone"  # deleted or moved for good, which replaces an earlier page
    REDIRECT = "redirect"
    FAILURE = "failure"
    REVISIT = "revisit"
    UNCHANGED = "unchanged"  # a 304 that names no record, and so confirms the URL's last page
    WARNING = "warning"


def best_captures(paths: DataFrame) -> DataFrame:
    """Choose a capture of each URL, and give the place of its body.

    The latest whole page wins, or else the latest part of one, unless the URL was gone after that. Failures count only
    where there is nothing else. This is one chain without a join, so that the files are listed once.
    """
    keyed = paths.mapInArrow(_list_captures, ddl(list(CAPTURES))).selectExpr(
        "url",
        "at",
        "kind",
        "detail",
        "struct(whole, kind = 'page' AS is_page, path, number) AS own",
        "posexplode(keys) AS (place, key)",
    )
    original = "max(IF(kind NOT IN ('revisit', 'unchanged'), own, NULL)) OVER (PARTITION BY key)"
    resolved = keyed.selectExpr("*", f"IF(kind = 'revisit', {original}, own) AS body")
    is_page = "kind IN ('page', 'revisit') AND body IS NOT NULL"
    capture = "struct(at, -place AS surety, body, kind, detail)"
    by_url = resolved.selectExpr("*", f"{capture} AS capture", f"{is_page} AS is_page").groupBy("url")
    found = by_url.agg(
        F.expr("max(IF(is_page, struct(body.whole, capture), NULL)).capture AS page"),
        F.expr("max(IF(is_page, at, NULL)) AS page_at"),
        F.expr("max(IF(kind = 'gone', capture, NULL)) AS gone"),
        F.expr("max(IF(kind IN ('gone', 'redirect'), capture, NULL)) AS answer"),
        F.expr("max(IF(kind IN ('failure', 'warning'), capture, NULL)) AS failure"),
        F.expr("max(IF(kind = 'unchanged', at, NULL)) AS unchanged_at"),
        F.expr("max(IF(kind IN ('revisit', 'unchanged'), struct(at, own.path), NULL)) AS revisit"),
    )
    best = found.selectExpr("*", "IF(gone.at > page_at, answer, coalesce(page, answer, failure)) AS best")
    at = "IF(best = page AND page.at = page_at, greatest(page_at, unchanged_at), best.at)"
    return (
        best.selectExpr(
            "url",
            f"{at} AS at",
            "coalesce(best.body.path, revisit.path) AS path",
            "best.body.number",
            "best.body.whole",
            "best.kind",
            "best.detail",
            f"revisit.at > coalesce(greatest({at}, page_at), revisit.at - 1) AS lacks_original",
        )
        .repartition("path")
        .sortWithinPartitions("path", "number")
    )


def _list_captures(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    rows = (row for batch in batches for path in batch["path"].to_pylist() for row in captures_in(path))
    while some := list(islice(rows, CAPTURES_PER_BATCH)):
        yield pa.RecordBatch.from_pylist(some, CAPTURES)


def captures_in(path: str) -> Iterator[dict[str, Any]]:
    """A row of CAPTURES for each answer in a file, and a last one if there is a warning."""
    file = warc.WarcFile(path)
    for number, record in file:
        if capture := _capture(record):
            yield capture | {"path": path, "number": number, "keys": capture["keys"] or [f"{path} {number}"]}
    if file.warning:
        yield {"url": path, "path": path, "kind": Kind.WARNING, "keys": [path], "detail": file.warning}


def _capture(record: Any) -> dict[str, Any] | None:
    field, head = record.rec_headers.get_header, record.http_headers
    url, at = normalise(field("WARC-Target-URI", "")), parse_date(field("WARC-Date"))
    if not (url and at and (record.rec_type in ("resource", "revisit") or (record.rec_type == "response" and head))):
        return None
    status = _status(head)
    if status is None or (status == 304 and record.rec_type == "response"):
        return None
    row = {"url": url, "at": at.timestamp(), "kind": _kind(url, status, head), "whole": True}
    digest = field("WARC-Payload-Digest", "").lower()
    if record.rec_type != "revisit":
        size, whole = warc.skip_body(record)
        # A URL and a time name only a page, since a redirect or a failure may fall in the same second.
        keys = [field("WARC-Record-ID"), digest, row["kind"] == Kind.PAGE and _url_and_time(url, field("WARC-Date"))]
        kind = Kind.FAILURE if row["kind"] == Kind.PAGE and not size else row["kind"]
        return row | {"kind": kind, "whole": whole and status != 206, "keys": list(filter(None, keys))}
    if row["kind"] != Kind.PAGE and status != 304:
        return row | {"keys": []}  # of a redirect or an error, the head is all that counts
    target = normalise(field("WARC-Refers-To-Target-URI", "").strip("<>")) or url
    keys = [field("WARC-Refers-To"), _url_and_time(target, field("WARC-Refers-To-Date"))]
    # The digest of a 304 may be that of its own empty body.
    not_modified = status == 304 or field("WARC-Profile", "").endswith("server-not-modified")
    keys = list(filter(None, keys if not_modified else [digest, *keys]))
    kind = Kind.UNCHANGED if not_modified and not keys else Kind.REVISIT
    return row | {"kind": kind, "keys": keys, "detail": json.dumps(_headers(head))}


def _url_and_time(url: str, date: str | None) -> str | None:
    at = parse_date(date)
    return f"{url} {int(at.timestamp())}" if at else None


def _status(head: Any) -> int | None:
    """The HTTP status. A record without a head counts as 200, and so does a 206 that spans the whole body."""
    if not head:
        return 200
    if not re.fullmatch(r"[0-9]{1,9}", head.get_statuscode()):
        return None
    status = min(int(head.get_statuscode()), 999)
    span = status == 206 and re.fullmatch(r"bytes 0-(\d{1,18})/(\d{1,18})", head.get_header("Content-Range", ""))
    return 200 if span and int(span[1]) + 1 == int(span[2]) else status


def _kind(url: str, status: int, head: Any) -> Kind:
    if status in SUCCESS_STATUSES:
        return Kind.PAGE
    location = head.get_header("Location") if 300 <= status < 400 else None
    if location and normalise(location, url) != url:
        return Kind.GONE if status in (301, 308) else Kind.REDIRECT
    return Kind.GONE if status in (404, 410) else Kind.FAILURE


def _headers(head: Any) -> list[tuple[str, str]]:
    """warcio decodes headers as UTF-8; ours are Latin-1, byte for byte."""
    return [(name.lower(), value.encode().decode("latin-1")) for name, value in head.headers] if head else []


def read_captures(
    scorer: Opic, max_bytes: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[str, pa.RecordBatch] | Report]:
    recorder, discoveries = Recorder(), Discoveries(scorer)
    report: Report = {"counts": recorder.counts, "warnings": [], "lacking_originals": 0}
    for capture, response in _responses(_readable(batches, report), max_bytes):
        url = capture["url"]
        datum = discoveries.add(Datum(url, url, hop_path="I"))
        outcome, reason = outcome_of(response)
        attempt = Attempt(datum, outcome, capture["at"], reason, response=response)
        if outcome in ("moved", "temp_moved"):
            attempt.redirect_to = normalise(from_header(response.headers["location"]), url)
        recorder.followed(Followed(datum, host_of(url), 0.0), 0)
        recorder.attempt(attempt, store_content=True)
        recorder.links(discoveries)
        yield from recorder.batches()
    recorder.links(discoveries, everything=True)
    yield from recorder.batches(everything=True)
    yield report


def _readable(batches: Iterator[pa.RecordBatch], report: Report) -> Iterator[dict[str, Any]]:
    """Give the captures that have a record to read, and add the others to the report."""
    for row in (row for batch in batches for row in batch.to_pylist()):
        if row["lacks_original"]:
            report["lacking_originals"] += 1
            report["lacking_url"] = row["url"]
        if row["kind"] == Kind.WARNING:
            report["warnings"].append(row["detail"])
        elif row["kind"]:
            yield row


def _responses(captures: Iterator[dict[str, Any]], max_bytes: int) -> Iterator[tuple[dict[str, Any], Response]]:
    """Read each file once. The captures come sorted by the place of their body, which revisits may share."""
    for path, in_file in groupby(captures, itemgetter("path")):
        records = iter(warc.WarcFile(path))
        for number, sharing in groupby(in_file, itemgetter("number")):
            record = next((record for found, record in records if found == number), None)
            if record is None:
                raise CrawlError(f"{path} changed while it was being imported")
            body, cut = warc.read_body(record, max_bytes)
            for capture in sharing:
                response = _response(capture, record, max_bytes)
                response.body, response.truncated = body, cut or not capture["whole"]
                yield capture, response


def _response(capture: dict[str, Any], record: Any, max_bytes: int) -> Response:
    head, is_revisit = record.http_headers, capture["kind"] == Kind.REVISIT
    response = Response(Request(capture["url"], {}, max_bytes), status=_status(head))
    headers = _headers(head) if head else [("content-type", record.content_type or "")]
    if is_revisit:
        own = [(name, value) for name, value in json.loads(capture["detail"]) if name not in _BODY_HEADERS]
        response.status = 200 if own else response.status  # without a head of its own, it repeats the original's
        # Another URL's robots and Link headers say nothing of this one.
        same_url = normalise(record.rec_headers.get_header("WARC-Target-URI", "")) == capture["url"]
        kept = {name for name, _ in headers if same_url or name.startswith("content-")} - {name for name, _ in own}
        headers = [(name, value) for name, value in headers if name in kept] + own
    response.set_headers(headers)
    return response
