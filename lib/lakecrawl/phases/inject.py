"""Inject: seeds become crawldb rows."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, Literal

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.errors import CrawlError
from lakecrawl.parsers.seed_files import read_seed_file
from lakecrawl.phases.sql import later, rows_of, sql_time
from lakecrawl.scoring import Opic
from lakecrawl.store.schemas import CRAWLDB, LONG, ddl
from lakecrawl.urls.hosts import domain_of, host_of
from lakecrawl.urls.seed_columns import name_rank
from lakecrawl.urls.seed_lists import Found, Guess, Layout, read_seeds, read_url
from lakecrawl.urls.seeds import Seed

Mode = Literal["keep", "update", "overwrite"]
Rewrite = Callable[[str], str | None]

SEED_COLUMNS = [
    *CRAWLDB.pick("url", "host", "domain", "score", "interval_s", "fixed_interval", "metadata"),
    pa.field("line", LONG),
]
# The `line` of a row that holds a warning about a whole file.
GUESS_LINE = -1
SEEDS_PER_BATCH = 10_000


def seed_row(seed: Seed, line: int, rewrite: Rewrite) -> dict[str, Any]:
    url = rewrite(seed.url) or seed.url
    host = host_of(url)
    return vars(seed) | {"url": url, "host": host, "domain": domain_of(host), "line": line}


def seeds_from_frame(frame: DataFrame, rewrite: Rewrite) -> DataFrame:
    """Read the `url` column, one with a name like it, or the only one."""
    names = {name.lower(): name for name in frame.columns}
    best = max(map(name_rank, frame.columns), default=0)
    likely = ["url"] if "url" in names else [key for key, name in names.items() if name_rank(name) == best]
    if len(likely) != 1 or (best < 1 and len(names) > 1):
        raise CrawlError(f"the seeds need a column named url; they have {', '.join(frame.columns)}")
    extras = {
        name: frame[names[name]].cast(kind) if name in names else F.lit(None).cast(kind)
        for name, kind in [("score", "double"), ("interval_s", "double"), ("metadata", "map<string,string>")]
    }
    text = F.col("`" + names[likely[0]].replace("`", "``") + "`").cast("string").alias("text")
    if frame.columns == ["value"]:  # lines, as spark.read.text gives them
        return seeds_from_lines(frame.select(text), None, rewrite)
    return frame.select(text, *(value.alias(name) for name, value in extras.items())).mapInArrow(
        partial(_read_urls, rewrite), ddl(SEED_COLUMNS)
    )


def seeds_from_lines(lines: DataFrame, layout: Layout | None, rewrite: Rewrite) -> DataFrame:
    """Read a column of lines. Without a layout, each task finds it from its own first lines."""
    return lines.mapInArrow(partial(_read_lines, layout, rewrite), ddl(SEED_COLUMNS))


def seeds_from_files(files: DataFrame, rewrite: Rewrite) -> DataFrame:
    """Read rows of Spark's binaryFile source as local files are read."""
    return files.select("path", "content").mapInArrow(partial(_read_files, rewrite), ddl(SEED_COLUMNS))


def _read_urls(rewrite: Rewrite, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _as_batches(
        _found_row(found, 0, rewrite) | {name: value for name, value in given.items() if value is not None}
        for batch in batches
        for given in batch.to_pylist()
        for found in read_url(given.pop("text") or "")
    )


def _read_lines(layout: Layout | None, rewrite: Rewrite, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    lines = (line or "" for batch in batches for line in batch.column(0).to_pylist())
    return _as_batches(_found_row(found, 0, rewrite) for found in read_seeds(lines, layout))


def _read_files(rewrite: Rewrite, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    return _as_batches(
        _found_row(found, line, rewrite, name)
        for batch in batches
        for file in batch.to_pylist()
        for line, (name, found) in enumerate(read_seed_file(file["path"], file["content"]))
    )


def _found_row(found: Found, line: int, rewrite: Rewrite, name: str | None = None) -> dict[str, Any]:
    """What is no seed gives a null url, with its message in `host`."""
    if isinstance(found, Seed):
        return seed_row(found, line, rewrite)
    return {"host": found.message(name), "line": GUESS_LINE if isinstance(found, Guess) else line}


def _as_batches(rows: Iterator[dict[str, Any]]) -> Iterator[pa.RecordBatch]:
    while some := list(islice(rows, SEEDS_PER_BATCH)):
        yield pa.RecordBatch.from_pylist(some, pa.schema(SEED_COLUMNS))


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
