"""Generate: pick the best due URLs, and deal their queues out to fetch lists."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.fetcher.connections import Unreachable, look_up
from lakecrawl.phases.sql import HELD_LIST, by_host, for_arrow, later, site_of, sql_time
from lakecrawl.scoring import Opic
from lakecrawl.settings import Settings
from lakecrawl.store.schemas import CRAWL_GENERATE, DATUM_NAMES
from lakecrawl.store.tables import Report

# A fetch list takes this many more URLs of a host for each that was refused without a request last time.
SKIPPED_GROWTH = 4
SAMPLED = 100_000
BEST_FIRST = "priority DESC, depth, url"
LAST = -1e300


@dataclass(frozen=True)
class Due:
    clock: datetime
    now: datetime
    # Within one `crawl`, a URL gets one visit, however short its interval or far its clock.
    run_started_at: datetime | None = None
    refresh: bool = False


def select_due(crawldb: DataFrame, hosts: DataFrame, due: Due, settings: Settings) -> DataFrame:
    clock, interval_s = sql_time(due.clock), settings.recrawl.interval_s
    lowered = f"status IN {HELD_LIST} AND base_interval_s > {interval_s} AND {later('fetched_at', str(interval_s))}"
    is_due = f"fetched_at IS NULL OR next_fetch_at <= {clock} OR ({lowered} <= {clock})"
    put_off = f"deferred_until > {clock}"
    if due.run_started_at:
        started = sql_time(due.run_started_at)
        # Looking again at a private address costs no request, and the user may have allowed it since.
        is_due = f"({is_due} OR reason = 'private_address' OR {due.refresh})"
        is_due += f" AND (fetched_at IS NULL OR fetched_at < {started} OR attempts > 0)"
        put_off = f"deferred_until > {sql_time(due.now)} AND deferred_at >= {started}"
    closed = hosts.selectExpr("inline(origins)").where(
        f"IF(asked_to_wait, deferred_until > {sql_time(due.now)}, {put_off})"
    )
    rows = crawldb.where(is_due)
    return rows.join(closed.select("origin"), F.expr("substring_index(url, '/', 3) = origin"), "left_anti")


def with_priority(rows: DataFrame, settings: Settings, scorer: Opic) -> DataFrame:
    order = settings.generate.order
    value = scorer.sort_value(F.col("score")) if order == "score" else F.expr("-depth" if order == "depth" else order)
    return rows.withColumn("priority", value.cast("double")).selectExpr(
        *DATUM_NAMES, "host", "domain", f"{site_of('host')} AS site", "priority"
    )


def shallowest(rows: DataFrame) -> DataFrame:
    """A depth limit needs shortest paths, so new URLs are fetched level by level."""
    level = rows.where("signature IS NULL").selectExpr("min(depth) AS level")
    return rows.crossJoin(F.broadcast(level)).where("signature IS NOT NULL OR depth = level").drop("level")


def within_budgets(
    rows: DataFrame, site_pages: DataFrame | None, per_site: int | None, new_pages: int | None
) -> DataFrame:
    """Pages that were fetched before, and sitemaps, cost nothing."""
    if per_site is None and new_pages is None:
        return rows
    free = "signature IS NOT NULL OR is_sitemap"
    new = rows.where(f"NOT ({free})")
    if site_pages is not None and per_site is not None:
        new = _best_per(new.join(site_pages, "site", "left"), "site", f"{per_site} - coalesce(pages, 0)", per_site)
    if new_pages is not None:
        new = best(new, new_pages)
    old = rows.where(free if new_pages != 0 else "signature IS NOT NULL")
    return old.unionByName(new.select(rows.columns))


def within_time_box(rows: DataFrame, hosts: DataFrame, settings: Settings, box_s: float) -> DataFrame:
    """No queue gets more than it can fetch in the round, nor more than generate.max_count."""
    delay = by_host(settings, lambda host: host.delay_s, settings.fetch.delay_s)
    known = rows.join(hosts.select("host", "delay_s", "skipped"), "host", "left")
    fits = f"floor({box_s} / greatest({delay}, delay_s, 1e-9)) + 1 + {SKIPPED_GROWTH} * coalesce(skipped, 0)"
    key = "domain" if settings.fetch.queue_by == "domain" else "site"
    rows = _best_per(known, key, fits, 2**31 - 1).select(rows.columns)
    if count := settings.generate.max_count:
        rows = _best_per(rows, "domain" if settings.generate.count_by == "domain" else "site", str(count), count)
    return rows


def best(rows: DataFrame, count: int) -> DataFrame:
    return rows.orderBy(F.desc("priority"), "depth", "url").limit(min(count, 2**31 - 1))


def thresholds(rows: DataFrame, total: int, counts: list[int]) -> list[float]:
    """For each count, a priority that about that many rows reach, judged from a sample."""
    fraction = min(1.0, SAMPLED / total)
    priorities = rows.select("priority").sample(fraction, seed=1).toArrow()["priority"]
    sample = sorted(priorities.drop_null().to_pylist(), reverse=True)
    places = [max(int(count * fraction), 10) for count in counts]
    return sorted({sample[place] for place in places if place < len(sample) // 2}, reverse=True)


def _best_per(rows: DataFrame, key: str, count: str, at_most: int) -> DataFrame:
    ranked = rows.selectExpr("*", f"row_number() OVER (PARTITION BY {key} ORDER BY {BEST_FIRST}) AS place")
    return ranked.where(f"place <= {at_most} AND place <= {count}").drop("place")


def deal(rows: DataFrame, queue_by: str, lists: int) -> DataFrame:
    """Give each queue to one list. Queues are dealt by size, back and forth, so that lists come out even."""
    rows = for_arrow(rows)
    if queue_by == "ip":
        ordered = rows.repartition("site").sortWithinPartitions("site", "host").withColumn("queue", F.col("site"))
        rows = ordered.mapInArrow(_queue_by_address, ordered.schema)
    else:
        rows = rows.withColumn("queue", F.col("domain" if queue_by == "domain" else "site"))
    rows = rows.selectExpr("*", "count(*) OVER (PARTITION BY queue) AS size")
    turn = f"(dense_rank() OVER (ORDER BY size DESC, queue) - 1) % {2 * lists}"
    rows = rows.selectExpr("*", f"{turn} AS turn")
    rows = rows.selectExpr("*", f"CAST(least(turn, {2 * lists - 1} - turn) AS INT) AS fetch_list")
    return rows.fillna({"priority": LAST}).select(CRAWL_GENERATE.task_schema.names)


def _queue_by_address(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    addresses: dict[str, str] = {}
    with ThreadPoolExecutor(64) as pool:
        for batch in batches:
            sites = batch["site"].to_pylist()
            new = {s: host for s, host in zip(sites, batch["host"].to_pylist(), strict=True) if s not in addresses}
            addresses |= zip(new, pool.map(_lowest_address, new.values()), strict=True)
            queues = pa.array([addresses[site] for site in sites], pa.string())
            yield batch.set_column(batch.num_columns - 1, "queue", queues)


def _lowest_address(host: str) -> str:
    try:
        return min((entry[0], entry[4][0]) for entry in look_up(host, 0))[1]
    except Unreachable:
        return host


def write_list(batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch] | Report]:
    count = 0
    for batch in batches:
        count += batch.num_rows
        yield CRAWL_GENERATE.name, batch.cast(CRAWL_GENERATE.task_schema)
    yield {"counts": {"generated": count}}
