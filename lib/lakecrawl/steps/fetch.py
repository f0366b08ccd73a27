"""Fetch a segment, one slice after another."""

import math
import time
from functools import partial

from pyspark import cloudpickle
from pyspark.sql import DataFrame

from lakecrawl.errors import CrawlError
from lakecrawl.fetcher.access import access_for
from lakecrawl.fetcher.engine import Plan
from lakecrawl.fetcher.expiry import Expiry
from lakecrawl.fetcher.frontier import Allowance
from lakecrawl.phases import fetch as phase
from lakecrawl.phases.signals import Signals
from lakecrawl.phases.sql import site_of
from lakecrawl.phases.waits import WaitFiles
from lakecrawl.progress import Result
from lakecrawl.scoring import Opic
from lakecrawl.steps.context import Context, warn_of_plugins
from lakecrawl.steps.watch import Meter, watching
from lakecrawl.store import session
from lakecrawl.store.ledger import Segment, State, utc_now
from lakecrawl.store.local import LocalTables
from lakecrawl.store.schemas import CRAWL_FETCH, CRAWL_GENERATE
from lakecrawl.store.tables import Report, Step


def fetch(
    context: Context,
    name: str | None = None,
    *,
    parse: bool,
    box_s: float,
    limit: int | None = None,
    meter: Meter | None = None,
    expiry: Expiry | None = None,
) -> Result:
    """Fetch a segment. `limit` bounds its pages."""
    segment = context.pick(name, "fetch", (State.GENERATED, State.FETCHING), ())
    if segment is None:
        return Result(phase="fetch", segment=None, pages=0)
    if session.is_on(context.store.tables.spark, "spark.speculation"):
        raise CrawlError("spark.speculation is on, so two tasks could ask one host at once", fix="turn it off")
    ledger, resumed = context.store.ledger, segment.state == State.FETCHING
    if not segment.slices:
        # Without stored bodies there is nothing to parse later.
        inline = parse or not context.settings.fetch.store_content
        ledger.mark(segment, State.FETCHING, parses_inline=inline, fetch_started_at=utc_now())
    meter, waited_s = meter or Meter(), 0.0
    while (left_s := box_s - segment.fetch_s - waited_s) > 0 and (limit is None or segment.pages < limit):
        pending = _pending(context, segment)
        sizes = {row[0]: row[1] for row in pending.groupBy("fetch_list").count().collect()}
        if not sizes:
            break
        allowances = _allowances(context, segment, sizes, limit)
        plan, waits = _plan(context, segment, left_s, expiry), _waits(context, segment)
        shares_disk = context.store.tables.is_local or session.runs_here(context.store.tables.spark)
        job = phase.Slice(plan, allowances, _signals(context), waits, shares_disk, resumed)
        reports = _run_slice(context, segment, pending, job, meter, left_s)
        resumed = False
        if not any(report["left"] for report in reports):
            break
        if not any(report["requests"] or report["counts"]["outcomes"] for report in reports):
            # Every host is pausing for longer than a slice, or a budget is spent.
            wait_s = min(min(report["ready_at"] for report in reports) - time.time(), left_s)
            if wait_s <= 0:
                break
            context.watcher.working(f"waiting {wait_s:.0f} s, as the hosts asked")
            time.sleep(wait_s)
            waited_s += wait_s
        elif left_s <= job.plan.seconds:
            break
    _waits(context, segment).prune()
    if segment.parses_inline:
        ledger.mark(segment, State.PARSED, parsed_at=utc_now())
    else:
        ledger.mark(segment, State.FETCHED)
    counts = {key: getattr(segment, key) for key in ("pages", "bytes", "outcomes", "reasons", "skipped_links")}
    return Result(phase="fetch", segment=segment.segment, state=segment.state, **counts)


def _pending(context: Context, segment: Segment) -> DataFrame:
    listed = context.scan(CRAWL_GENERATE, segment)
    if not segment.slices:
        return listed
    return listed.join(context.scan(CRAWL_FETCH, segment).select("url"), "url", "left_anti")


def _allowances(context: Context, segment: Segment, sizes: dict[int, int], limit: int | None) -> dict[int, Allowance]:
    def split(total: int | None, weights: dict[int, int]) -> dict[int, float]:
        return dict.fromkeys(sizes, math.inf) if total is None else dict(phase.share(max(total, 0), weights))

    pages = split(None if limit is None else limit - segment.pages, sizes)
    new_pages = split(context.new_pages_left(), sizes)
    followed = split(segment.top_n - segment.generated, dict.fromkeys(sizes, 1))
    return {number: Allowance(pages[number], new_pages[number], followed[number]) for number in sizes}


def _plan(context: Context, segment: Segment, left_s: float, expiry: Expiry | None) -> Plan:
    settings, scorer = context.settings, context.scorer
    identity, network = access_for(settings, [seed for seed, _ in context.seed_roots()])
    # A task can order new links only by score or depth, and cannot know shortest paths or a host's count.
    in_order = settings.generate.order in ("score", "depth") and type(scorer).sort_value is Opic.sort_value
    unbounded = settings.scope.max_depth is None and settings.generate.max_count is None
    assert segment.fetch_started_at
    return Plan(
        policy=context.link_policy(),
        identity=identity,
        network=network,
        scorer=scorer,
        seconds=min(settings.fetch.slice_s, left_s),
        parse=bool(segment.parses_inline),
        follow_links=bool(segment.parses_inline) and settings.fetch.follow and in_order and unbounded,
        round_started_at=segment.fetch_started_at.timestamp(),
        more_slices=left_s > settings.fetch.slice_s,
        dumps=cloudpickle.dumps,
        expiry=expiry
        or Expiry(segment.generated_at.timestamp(), (segment.clock - segment.generated_at).total_seconds()),
    )


def _run_slice(
    context: Context, segment: Segment, pending: DataFrame, job: phase.Slice, meter: Meter, left_s: float
) -> list[Report]:
    settings = context.settings
    known = context.crawldb().selectExpr(f"{site_of('host')} AS site", "url")
    if followed := [other for other in context.store.ledger.open() if other.slices]:
        known = known.union(context.scan(CRAWL_GENERATE, *followed).where("slice > 0").select("site", "url"))
    inputs = phase.task_inputs(
        pending,
        known,
        context.host_states(),
        context.pages_by_site() if settings.scope.max_pages_per_host else None,
        lists=segment.lists,
        shared_queues=settings.fetch.queue_by != "host",
    )
    with watching(job.signals, meter, context.watcher, left_s):
        step = Step("fetch", segment.segment, segment.slices + 1, {})
        reports = [r for r in context.store.run(step, inputs, partial(phase.fetch_list, job)).reports if "counts" in r]
        meter.add(reports)
    warn_of_plugins(context, reports)
    if any(report["moved_scope"] for report in reports):
        context.roots = None
    return reports


def _waits(context: Context, segment: Segment) -> WaitFiles:
    store = context.store
    committed = {recent.segment: recent.slices for recent in [*store.ledger.segments[-100:], segment]}
    return WaitFiles(store.folder, store.info.get("id", ""), segment.segment, committed)


def _signals(context: Context) -> Signals:
    tables = context.store.tables
    return Signals(tables.scratch if isinstance(tables, LocalTables) else None)
