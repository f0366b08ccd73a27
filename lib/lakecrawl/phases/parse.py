"""Parse: stored bodies become text, data and links."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.parsers.discoveries import Discoveries
from lakecrawl.parsers.page import Payload, failed_page, parse_page
from lakecrawl.parsers.sandbox import map_safely
from lakecrawl.phases.rows import Recorder, datums_of
from lakecrawl.phases.sql import for_arrow
from lakecrawl.scoring import Opic
from lakecrawl.store.schemas import DATUM_NAMES
from lakecrawl.store.tables import Report
from lakecrawl.urls.policy import LinkPolicy

_RESPONSE = ("headers", "body", "truncated")


def payloads(content: DataFrame, datums: DataFrame) -> DataFrame:
    """The datums are broadcast, so that bodies never enter a shuffle."""
    bodies = content.where("http_status BETWEEN 200 AND 299")
    rows = bodies.select("url", *_RESPONSE).join(F.broadcast(datums.select(DATUM_NAMES)), "url")
    return for_arrow(rows)


def parse_payloads(
    policy: LinkPolicy, scorer: Opic, batches: Iterator[pa.RecordBatch]
) -> Iterator[tuple[str, pa.RecordBatch] | Report]:
    recorder, discoveries = Recorder(), Discoveries(scorer)
    jobs = (
        Payload(datum, dict(headers), body, truncated)
        for batch in batches
        for datum, headers, body, truncated in zip(
            datums_of(batch), *(batch[name].to_pylist() for name in _RESPONSE), strict=True
        )
    )
    work, timeout_s = partial(parse_page, policy=policy), policy.settings.parse.timeout_s
    for payload, page in map_safely(work, failed_page, jobs, timeout_s=timeout_s, dumps=cloudpickle.dumps):
        recorder.page(page)
        discoveries.add_page(payload.datum, page)
        recorder.links(discoveries)
        yield from recorder.batches()
    recorder.links(discoveries, everything=True)
    yield from recorder.batches(everything=True)
    yield {"counts": recorder.counts}
