"""Parse: stored bodies become text, data and links."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.parsers.discoveries import Discoveries
from lakecrawl.parsers.page import Page, Payload, failed_page, parse_page
from lakecrawl.parsers.sandbox import map_safely
from lakecrawl.phases.rows import Recorder, datums_of, signature_of
from lakecrawl.phases.sql import for_arrow
from lakecrawl.scoring import Opic
from lakecrawl.store.schemas import CRAWLDB, DATUM_NAMES, SIGNATURE_NAMES, ddl
from lakecrawl.store.tables import Report
from lakecrawl.urls.policy import LinkPolicy

SIGNATURE_COLUMNS = CRAWLDB.pick("url", *SIGNATURE_NAMES)
_RESPONSE = ("headers", "body", "truncated")


def payloads(content: DataFrame, datums: DataFrame, *, by_segment: bool = False) -> DataFrame:
    """Join bodies with their datums, which are broadcast so that bodies never enter a shuffle."""
    bodies, key = content.where("http_status BETWEEN 200 AND 299"), ["url", *["segment"] * by_segment]
    rows = bodies.select(*key, *_RESPONSE).join(F.broadcast(datums.select(*key[1:], *DATUM_NAMES)), key)
    return for_arrow(rows)


def parse_payloads(
    policy: LinkPolicy, scorer: Opic, batches: Iterator[pa.RecordBatch], *, again: bool = False
) -> Iterator[tuple[str, pa.RecordBatch] | Report]:
    """With `again`, a page on which the parser fails gets no new rows, and is reported as `kept`."""
    recorder, discoveries, kept = Recorder(), Discoveries(scorer), []
    for payload, page in _parsed(policy, batches):
        if again and page.is_unread:
            kept.append(page.url)
            continue
        recorder.page(page)
        discoveries.add_page(payload.datum, page)
        recorder.links(discoveries)
        yield from recorder.batches()
    recorder.links(discoveries, everything=True)
    yield from recorder.batches(everything=True)
    yield {"counts": recorder.counts, "kept": kept}


def signatures(rows: DataFrame, policy: LinkPolicy) -> DataFrame:
    """Parse payloads for their `SIGNATURE_COLUMNS` alone."""
    return rows.mapInArrow(partial(_signatures, policy), ddl(SIGNATURE_COLUMNS))


def _signatures(policy: LinkPolicy, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    pages = (page for _, page in _parsed(policy, batches) if not page.is_unread)
    rows = ({"url": page.url} | signature_of(page) for page in pages)
    while some := list(islice(rows, 10_000)):
        yield pa.RecordBatch.from_pylist(some, pa.schema(SIGNATURE_COLUMNS))


def _parsed(policy: LinkPolicy, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[Payload, Page]]:
    jobs = (
        Payload(datum, dict(headers), body, truncated)
        for batch in batches
        for datum, headers, body, truncated in zip(
            datums_of(batch), *(batch[name].to_pylist() for name in _RESPONSE), strict=True
        )
    )
    work, timeout_s = partial(parse_page, policy=policy), policy.settings.parse.timeout_s
    return map_safely(work, failed_page, jobs, timeout_s=timeout_s, dumps=cloudpickle.dumps)
