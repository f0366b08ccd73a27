"""Hold the URLs that the crawldb already has to scope and filter rules that have changed."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from lakecrawl.datum import Datum
from lakecrawl.phases.sql import rows_of
from lakecrawl.store.schemas import CRAWLDB
from lakecrawl.urls.policy import LinkPolicy


def refilter(crawldb: DataFrame, policy: LinkPolicy) -> DataFrame:
    """The rows whose verdict has changed, either way."""
    known = crawldb.select("url", "seed", "depth", "hop_path", "via", "is_sitemap", "filtered")
    verdicts = known.mapInArrow(partial(_judge, policy), "url STRING, verdict STRING")
    reason = "IF(status = 'unfetched' AND fetched_at IS NULL, coalesce(verdict, 'waiting'), reason)"
    return rows_of(CRAWLDB, crawldb.join(verdicts, "url"), {"filtered": "verdict", "reason": reason})


def _judge(policy: LinkPolicy, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    schema = pa.schema([("url", pa.string()), ("verdict", pa.string())])
    for batch in batches:
        changed = []
        for row in batch.to_pylist():
            before = row.pop("filtered")
            if (verdict := policy.refusal_of_known(Datum(**row))) != before:
                changed.append({"url": row["url"], "verdict": verdict})
        yield pa.RecordBatch.from_pylist(changed, schema)
