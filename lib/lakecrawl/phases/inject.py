"""Inject: seeds become crawldb rows."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from typing import Any, Literal

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.errors import CrawlError
from lakecrawl.phases.sql import later, rows_of, sql_time
from lakecrawl.scoring import Opic
from lakecrawl.store.schemas import CRAWLDB, LONG, ddl
from lakecrawl.urls.hosts import domain_of, host_of
from lakecrawl.urls.seeds import Seed, read_seeds

Mode = Literal["keep", "update", "overwrite"]
Rewrite = Callable[[str], str | None]

SEED_COLUMNS = [
    *CRAWLDB.pick("url", "host", "domain", "score", "interval_s", "fixed_interval", "metadata"),
    pa.field("line", LONG),
]


def seed_row(seed: Seed, line: int, rewrite: Rewrite) -> dict[str, Any]:
    url = rewrite(seed.url) or seed.url
    host = host_of(url)
    return vars(seed) | {"url": url, "host": host, "domain": domain_of(host), "line": line}


def seeds_from_frame(frame: DataFrame, rewrite: Rewrite) -> DataFrame:
    """From a `url` column, or the only one. A row that is no URL gives a null url, with its text in `host`."""
    names = {name.lower(): name for name in frame.columns}
    if "url" not in names and len(frame.columns) != 1:
        raise CrawlError(f"the seeds need a column named url; they have {', '.join(frame.columns)}")
    extras = {
        name: frame[names[name]].cast(kind) if name in names else F.lit(None).cast(kind)
        for name, kind in [("score", "double"), ("interval_s", "double"), ("metadata", "map<string,string>")]
    }
    text = frame[names.get("url", frame.columns[0])].cast("string").alias("text")
    return frame.select(text, *(value.alias(name) for name, value in extras.items())).mapInArrow(
        partial(_read_lines, rewrite), ddl(SEED_COLUMNS)
    )


def _read_lines(rewrite: Rewrite, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        rows = []
        for given in batch.to_pylist():
            for seed in read_seeds([given.pop("text") or ""]):
                if isinstance(seed, Seed):
                    rows.append(
                        seed_row(seed, 0, rewrite) | {name: value for name, value in given.items() if value is not None}
                    )
                else:
                    rows.append({"host": seed.problem})
        yield pa.RecordBatch.from_pylist(rows, pa.schema(SEED_COLUMNS))


def inject(
    crawldb: DataFrame, seeds: DataFrame, *, mode: Mode, now: datetime, interval_s: float, scorer: Opic
) -> DataFrame:
    """The seeds' rows as they are to be. Of a URL listed twice, the last line counts."""
    order = "struct(line, score, interval_s, to_json(metadata))"
    given = seeds.where("url IS NOT NULL").groupBy("url").agg(F.expr(f"max_by(struct(*), {order}) AS given"))
    rows = given.join(crawldb.select("url", F.struct("*").alias("old")), "url", "left")
    rows = rows.withColumn("seed_score", scorer.injected(F.expr("coalesce(given.score, 1)")))
    fresh = {
        "host": "given.host",
        "domain": "given.domain",
        "status": "'unfetched'",
        "reason": "'waiting'",
        "score": "seed_score",
        "next_fetch_at": sql_time(now),
        "interval_s": f"coalesce(given.interval_s, {interval_s})",
        "base_interval_s": f"IF(given.interval_s IS NULL, {interval_s}, NULL)",
        "fixed_interval": "given.fixed_interval",
        "metadata": "given.metadata",
        **dict.fromkeys(["retries", "attempts", "pattern_hops"], "0"),
        **dict.fromkeys(["is_sitemap", "noindex"], "false"),
    }
    kept = {name: f"old.{name}" for name in CRAWLDB.names}
    if mode == "update":
        others = "map_filter(coalesce(old.metadata, map()), (k, v) -> NOT map_contains_key(given.metadata, k))"
        kept["metadata"] = f"map_concat({others}, given.metadata)"
        kept["score"] = "IF(given.score IS NULL, old.score, seed_score)"
        for name in ("interval_s", "base_interval_s", "fixed_interval"):
            kept[name] = f"IF(given.interval_s IS NULL, old.{name}, {fresh[name]})"
        kept["next_fetch_at"] = f"least(old.next_fetch_at, {later('old.fetched_at', 'given.interval_s')})"
    is_fresh = "true" if mode == "overwrite" else "old.url IS NULL"
    values = {name: f"IF({is_fresh}, {fresh.get(name, 'NULL')}, {kept[name]})" for name in CRAWLDB.names}
    # A URL that was first found by a link becomes a seed in every mode.
    values |= dict.fromkeys(["url", "seed", "scope_root"], "url") | dict.fromkeys(["via", "filtered"], "NULL")
    return rows_of(CRAWLDB, rows, values | {"depth": "0", "hop_path": "''", "updated_by": "old.updated_by"})
