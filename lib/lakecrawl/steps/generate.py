"""Write the next segment's fetch lists."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial

from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame

from lakecrawl.errors import CrawlError
from lakecrawl.phases import generate as phase
from lakecrawl.progress import Result
from lakecrawl.steps import rules
from lakecrawl.steps.context import Context
from lakecrawl.store import session
from lakecrawl.store.ledger import Segment, State
from lakecrawl.store.schemas import CRAWL_GENERATE, CRAWLDB
from lakecrawl.store.tables import Step

WORTH_A_THRESHOLD = 1_000_000
THRESHOLD_MARGINS = (3, 30)


def generate(
    context: Context,
    due: phase.Due,
    *,
    box_s: float,
    top_n: int | None = None,
    pages: int | None = None,
    lists: int | None = None,
    filtered: bool = True,
    key: str | None = None,
) -> Result:
    """`pages` is how many more the run wants, so that there is no use in listing more."""
    store, settings = context.store, context.settings
    if key and (made := store.ledger.get(key)):
        return _result(made)
    if filtered:
        rules.apply_if_changed(context)
    hosts = context.host_states()
    rows = phase.select_due(context.crawldb(), hosts, due, settings)
    if filtered:
        rows = rows.where("filtered IS NULL")
    if holding := _segments_in_flight(context, due):
        rows = rows.join(context.scan(CRAWL_GENERATE, *holding).select("url"), "url", "left_anti")
    rows = _ranked(context, rows)
    per_site = settings.scope.max_pages_per_host
    rows = phase.within_budgets(rows, context.pages_by_site() if per_site else None, per_site, context.new_pages_left())
    if settings.scope.max_depth is not None:
        rows = phase.shallowest(rows)
    top_n = top_n or settings.generate.top_n
    capped = partial(phase.within_time_box, hosts=hosts, settings=settings, box_s=box_s)
    rows = _best(context, rows, capped, min(top_n, pages or top_n))
    lists = lists or settings.generate.num_fetchers or session.task_slots(store.tables.spark)
    name = store.ledger.new_name(due.now)
    step = Step("generate", name, 0, {"clock": due.clock.isoformat(), "key": key, "lists": lists, "top_n": top_n})
    store.run(step, phase.deal(rows, settings.fetch.queue_by, lists), phase.write_list)
    made = store.ledger.get(name)
    if key and not made:
        store.note(empty_key=key)  # so that the round's other phases find nothing to do, and succeed
    return _result(made)


def _best(context: Context, rows: DataFrame, capped: Callable[[DataFrame], DataFrame], count: int) -> DataFrame:
    """Caps keep each host's best URLs, so a full list from those above any threshold is the true best."""
    total = context.store.tables.count(CRAWLDB)
    if total > max(WORTH_A_THRESHOLD, 2 * THRESHOLD_MARGINS[0] * count):
        unfetched = _ranked(context, context.crawldb().where("status = 'unfetched'"))
        for threshold in phase.thresholds(unfetched, total, [margin * count for margin in THRESHOLD_MARGINS]):
            chosen = phase.best(capped(rows.where(rows["priority"] >= threshold)), count).localCheckpoint()
            if chosen.count() == count:
                return chosen
    return phase.best(capped(rows), count)


def _segments_in_flight(context: Context, due: phase.Due) -> list[Segment]:
    ledger, limit = context.store.ledger, timedelta(seconds=context.settings.generate.abandon_s)
    holding = []
    for segment in ledger.open():
        if due.clock - segment.clock < limit:
            holding.append(segment)
        elif not segment.slices:  # one that has fetched anything stays open, so that its pages are not lost
            ledger.mark(segment, State.ABANDONED)
    return holding


def _ranked(context: Context, rows: DataFrame) -> DataFrame:
    try:
        ranked = phase.with_priority(rows, context.settings, context.scorer)
        _ = ranked.schema  # Spark Connect checks a plan only when asked
    except (AnalysisException, ParseException) as error:
        problem = f"generate.order is not score, depth or a SQL number: {str(error).strip().splitlines()[0][:300]}"
        raise CrawlError(problem, fix="--set generate.order=score") from None
    return ranked


def _result(segment: Segment | None) -> Result:
    if segment is None:
        return Result(phase="generate", segment=None, generated=0)
    return Result(phase="generate", segment=segment.segment, generated=segment.generated, lists=segment.lists)
