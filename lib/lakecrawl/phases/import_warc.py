"""Read WARC files as if they had been fetched: the latest capture of each URL."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from typing import IO, Any

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from warcio.archiveiterator import ArchiveIterator
from warcio.bufferedreaders import ChunkedDataReader
from warcio.exceptions import ArchiveLoadFailed

from lakecrawl.datum import Datum
from lakecrawl.errors import CrawlError
from lakecrawl.fetcher.engine import Followed
from lakecrawl.fetcher.exchange import Request, Response
from lakecrawl.fetcher.outcomes import Attempt, outcome_of
from lakecrawl.parsers.dates import parse_date
from lakecrawl.parsers.discoveries import Discoveries
from lakecrawl.phases.rows import Recorder
from lakecrawl.scoring import Opic
from lakecrawl.store.schemas import LONG, REAL, TEXT, ddl
from lakecrawl.store.tables import Report
from lakecrawl.urls.hosts import host_of
from lakecrawl.urls.normalise import from_header, normalise

CAPTURES = pa.schema([("url", TEXT), ("at", REAL), ("path", TEXT), ("offset", LONG)])
CAPTURES_PER_BATCH = 10_000


def latest_captures(paths: DataFrame) -> DataFrame:
    captures = paths.mapInArrow(_list_captures, ddl(list(CAPTURES)))
    latest = captures.groupBy("url").agg(F.expr("max(struct(at, path, offset)) AS capture"))
    return latest.select("url", "capture.*").repartition("path").sortWithinPartitions("path", "offset")


@contextmanager
def _opened(path: str) -> Iterator[IO[bytes]]:
    try:
        with open(path, "rb") as file:
            yield file
    except (OSError, ArchiveLoadFailed, EOFError) as error:
        cause = " ".join(str(error).split())[:200]
        raise CrawlError(f"{path} cannot be read as a WARC file: {cause}") from None


def _list_captures(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    rows = []
    for path in (path for batch in batches for path in batch["path"].to_pylist()):
        with _opened(path) as file:
            records = ArchiveIterator(file, arc2warc=True)
            for record in records:
                facts, head = record.rec_headers, record.http_headers
                url, at = normalise(facts.get_header("WARC-Target-URI", "")), parse_date(facts.get_header("WARC-Date"))
                answered = record.rec_type == "response" and head and head.get_statuscode().isdecimal()
                if url and at and (record.rec_type == "resource" or (answered and head.get_statuscode() != "304")):
                    rows.append({"url": url, "at": at.timestamp(), "path": path, "offset": records.get_record_offset()})
                if len(rows) >= CAPTURES_PER_BATCH:
                    yield pa.RecordBatch.from_pylist(rows, CAPTURES)
                    rows = []
    yield pa.RecordBatch.from_pylist(rows, CAPTURES)


def read_captures(
    scorer: Opic, max_bytes: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[str, pa.RecordBatch] | Report]:
    recorder, discoveries = Recorder(), Discoveries(scorer)
    for path, captures in groupby((row for batch in batches for row in batch.to_pylist()), itemgetter("path")):
        with _opened(path) as file:
            for capture in captures:
                file.seek(capture["offset"])
                url = capture["url"]
                response = _response(url, next(ArchiveIterator(file, arc2warc=True)), max_bytes)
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
    yield {"counts": recorder.counts}


def _response(url: str, record: Any, max_bytes: int) -> Response:
    response, head, stream = Response(Request(url, {}, max_bytes), status=200), record.http_headers, record.raw_stream
    if head:
        response.status = min(int(head.get_statuscode()), 999)
        # warcio decodes headers as UTF-8; ours are Latin-1, byte for byte.
        response.set_headers((name, value.encode().decode("latin-1")) for name, value in head.headers)
        if "chunked" in response.headers.get("transfer-encoding", "").lower():
            stream = ChunkedDataReader(stream)
    else:
        response.headers["content-type"] = record.content_type or ""
    body = stream.read(max_bytes + 1)
    ended_early = len(body) <= max_bytes and not record.raw_stream.read(1) and record.raw_stream.limit > 0
    response.body = body[:max_bytes]
    response.truncated = len(body) > max_bytes or ended_early or "WARC-Truncated" in record.rec_headers
    return response
