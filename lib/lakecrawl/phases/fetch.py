"""Fetch: give each task its list and what is known of its hosts, and run the engine over them."""

import math
import time
from array import array
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.fetcher.engine import Engine, Followed, Plan
from lakecrawl.fetcher.frontier import Allowance, Frontier
from lakecrawl.fetcher.hosts import Host
from lakecrawl.fetcher.queues import Item
from lakecrawl.phases.placing import place
from lakecrawl.phases.rows import Recorder, datums_of
from lakecrawl.phases.signals import Signals
from lakecrawl.phases.sql import for_arrow, host_of, site_of
from lakecrawl.phases.waits import WaitFiles, WaitLog
from lakecrawl.store.schemas import CRAWL_HOSTS, DATUM_NAMES, STATE_NAMES
from lakecrawl.store.tables import Report
from lakecrawl.urls import hosts as url_hosts  # `host_of` here is the SQL one

MAX_KNOWN_PER_SITE = 1_000_000
MAX_KNOWN_PER_LIST = 5_000_000
MAX_BLIND_PAUSE_S = 60.0


@dataclass(frozen=True)
class Slice:
    plan: Plan
    allowances: dict[int, Allowance]
    signals: Signals
    waits: WaitFiles
    # Whether every task sees the same `waits`, wherever it runs.
    shares_disk: bool
    # The last try may have died in mid-request, leaving no record of when.
    resumed: bool = False


def task_inputs(
    pending: DataFrame,
    known: DataFrame,
    hosts: DataFrame,
    site_pages: DataFrame | None,
    *,
    lists: int,
    shared_queues: bool,
) -> DataFrame:
    """One partition for each fetch list. A row carries a URL's datum, a site's known URLs, or a host's state."""
    sites = pending.select("site", "queue", "fetch_list").distinct()
    hashes = known.selectExpr("site", "xxhash64(url) AS hash").join(F.broadcast(sites), "site")
    sizes = hashes.groupBy("site", "fetch_list").count().where(f"count <= {MAX_KNOWN_PER_SITE}")
    sizes = sizes.selectExpr("site", "sum(count) OVER (PARTITION BY fetch_list ORDER BY count, site) AS total")
    hashes = hashes.join(F.broadcast(sizes.where(f"total <= {MAX_KNOWN_PER_LIST}")), "site", "left_semi")
    states = hosts.selectExpr(f"{site_of('host')} AS site", *STATE_NAMES)
    parts = [
        pending.select("site", "queue", "fetch_list", "priority", *DATUM_NAMES),
        hashes.groupBy("site", "queue", "fetch_list").agg(F.collect_list("hash").alias("known")),
        states.drop("queue").join(F.broadcast(sites), "site"),
    ]
    if shared_queues:
        parts.append(states.join(F.broadcast(sites.drop("site").distinct()), "queue").drop("site"))
    if site_pages is not None:
        parts.append(site_pages.join(F.broadcast(sites), "site"))
    rows = reduce(lambda left, right: left.unionByName(right, allowMissingColumns=True), parts)
    return for_arrow(place(rows, "fetch_list", lists))


def pages_by_site(crawldb: DataFrame, open_fetches: DataFrame) -> DataFrame:
    """Pages ever fetched, whether or not updatedb has seen them yet."""
    applied = crawldb.where("signature IS NOT NULL AND NOT is_sitemap").select("url")
    pages = applied.union(open_fetches.where("outcome = 'success' AND NOT is_sitemap").select("url")).distinct()
    return pages.groupBy(F.expr(site_of(host_of("url"))).alias("site")).agg(F.count("*").alias("pages"))


def share(total: int, sizes: dict[int, int]) -> dict[int, int]:
    """Split a budget among fetch lists: by what each has waiting, and evenly beyond that."""
    listed, count = sum(sizes.values()), len(sizes)
    parts = {key: min(size, total * size // listed) + max(total - listed, 0) // count for key, size in sizes.items()}
    for key in sorted(sizes, key=lambda key: (-sizes[key], key))[: total - sum(parts.values())]:
        parts[key] += 1
    return parts


def fetch_list(job: Slice, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch] | Report]:
    started, context = time.time(), TaskContext.get()
    number, frontier, waiting = _read_list(job, batches)
    if number is None:
        return
    with job.signals.locking(number) as was_tried:
        if was_tried or job.resumed or (context and context.attemptNumber()):
            _pause_for_retry(job, frontier, waiting, time.time())
        yield from _fetch(job, number, frontier, waiting, started)


def _fetch(
    job: Slice, number: int, frontier: Frontier, waiting: list[Item], started: float
) -> Iterator[tuple[str, pa.RecordBatch] | Report]:
    settings, scope_before = job.plan.policy.settings, job.plan.policy.scope.moves
    waits = WaitLog(job.waits, settings.fetch.delay_s)
    restored = waits.restore(frontier, started)
    for item in waiting:
        frontier.add(item)
    waiting.clear()
    engine, recorder = Engine(job.plan, frontier, job.signals.stop_requested), Recorder()
    for result in engine.run():
        if result is None:
            waits.record(engine.visited_hosts(), engine.now())  # an answer for robots.txt gives no result
            job.signals.post(number, {"counts": recorder.counts, "queued": frontier.waiting()})
        elif isinstance(result, Followed):
            recorder.followed(result, number)
        else:
            if result.response and "retry-after" in result.response.headers:
                host = frontier.hosts.get(url_hosts.host_of(result.datum.url))
                waits.record([host] if host else [], engine.now())
            recorder.attempt(result, store_content=settings.fetch.store_content)
            recorder.links(engine.discoveries)
        yield from recorder.batches()
    recorder.links(engine.discoveries, everything=True)
    waits.record(engine.visited_hosts(), engine.now())
    for host in (restored | {host.host: host for host in engine.visited_hosts()}).values():
        row = host.to_row(engine.now())
        recorder.add(CRAWL_HOSTS, row, sum(len(origin["robots_txt"] or "") for origin in row["origins"]))
    yield from recorder.batches(everything=True)
    left = {"left": engine.left, "ready_at": engine.ready_at, "requests": engine.requests}
    left["moved_scope"] = job.plan.policy.scope.moves > scope_before
    yield {"counts": recorder.counts, "seconds": time.time() - started, "list": number, **left}


def _pause_for_retry(job: Slice, frontier: Frontier, waiting: list[Item], now: float) -> None:
    """Pause every queue as if it had just had a response."""
    settings = job.plan.policy.settings.fetch
    for host in frontier.hosts.values():
        frontier.queue(host.queue).pause(now, host.delay_s)
    for queue in frontier.queues.values():
        queue.pause(now, settings.delay_s)
    if not job.shares_disk:
        # Any host may have sent a Retry-After that was logged on another machine.
        for name in {url_hosts.host_of(item.datum.url) for item in waiting}:
            queue = frontier.sites[url_hosts.without_www(name)].queue
            queue.pause(now, min(settings.max_wait_s, MAX_BLIND_PAUSE_S))
            frontier.hosts.setdefault(name, Host(name, queue.key)).next_request_at = queue.opens_at


def _read_list(job: Slice, batches: Iterator[pa.RecordBatch]) -> tuple[int | None, Frontier, list[Item]]:
    settings = job.plan.policy.settings
    frontier, number = Frontier(by_depth=settings.generate.order == "depth"), None
    items: list[Item] = []
    pages: dict[str, int] = {}
    for batch in filter(len, batches):
        number = batch["fetch_list"][0].as_py()
        for state in batch.filter(batch["host"].is_valid()).select(STATE_NAMES).to_pylist():
            frontier.remember(Host.from_row(state), state["queue"])
        rows = batch.filter(batch["host"].is_null())
        for name, queue_key in set(zip(rows["site"].to_pylist(), rows["queue"].to_pylist(), strict=True)):
            frontier.site(name, queue_key)
        listed = rows.filter(rows["url"].is_valid())
        items += map(Item, datums_of(listed), listed["priority"].to_pylist())
        shipped = rows.filter(pc.greater(pc.list_value_length(rows["known"]), 0))
        for name, hashes in zip(shipped["site"].to_pylist(), shipped["known"], strict=True):
            frontier.sites[name].known = array("q", np.sort(hashes.values.to_numpy()).tobytes())
        if settings.scope.max_pages_per_host:
            counted = rows.filter(rows["pages"].is_valid())
            pages |= zip(counted["site"].to_pylist(), counted["pages"].to_pylist(), strict=True)
    for name, site in frontier.sites.items():
        site.new_pages = (settings.scope.max_pages_per_host or math.inf) - pages.get(name, 0)
    if number is not None:
        frontier.allowance = replace(job.allowances[number])
    return number, frontier, sorted(items, key=lambda item: (item.datum.depth, item.datum.url))
