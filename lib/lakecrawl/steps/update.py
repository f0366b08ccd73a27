"""The steps that change the crawldb after a fetch: updatedb and dedup."""

from functools import partial

from pyspark.sql import DataFrame

from lakecrawl.phases import dedup as dedup_phase
from lakecrawl.phases import hostdb
from lakecrawl.phases import updatedb as phase
from lakecrawl.phases.doubts import first_soft_404s
from lakecrawl.phases.sql import ignores
from lakecrawl.progress import Result
from lakecrawl.steps import doubts, history
from lakecrawl.steps.context import Context, one
from lakecrawl.steps.parse import parse
from lakecrawl.store.ledger import Segment, State, utc_now
from lakecrawl.store.schemas import CRAWL_FETCH, CRAWL_PARSE, CRAWLDB, HOSTDB, PARSE_DATA, PARSE_TEXT, STATUSES
from lakecrawl.store.tables import WORTH_NARROWING


def updatedb(context: Context, name: str | None = None, *, additions: bool = True) -> Result:
    early = (State.GENERATED, State.FETCHING, State.FETCHED)
    segment = context.pick(name, "apply", (State.PARSED, State.UPDATING), early)
    # Rows know only the last segment applied to them, so one that was cut short must be finished first.
    if (unfinished := context.store.ledger.oldest(State.UPDATING)) and unfinished is not segment:
        _apply(context, unfinished, additions)
    if segment is None:
        return Result(phase="updatedb", segment=None)
    _apply(context, segment, additions)
    return Result(phase="updatedb", segment=segment.segment, statuses=statuses(context))


def settle(context: Context) -> None:
    """Apply whatever has been fetched. The rest of an interrupted fetch list becomes due again."""
    for segment in context.store.ledger.open():
        if segment.slices and segment.state == State.FETCHING:
            context.store.ledger.mark(segment, State.PARSED if segment.parses_inline else State.FETCHED)
        if segment.state == State.FETCHED:
            parse(context, segment.segment)
        if segment.state in (State.PARSED, State.UPDATING):
            updatedb(context, segment.segment)


def _apply(context: Context, segment: Segment, additions: bool) -> None:
    store = context.store
    store.ledger.mark(segment, State.UPDATING)
    fetches, parses = context.scan(CRAWL_FETCH, segment), context.scan(CRAWL_PARSE, segment)
    if (doubted := doubts.judge(context, segment, fetches, parses)) is not None:
        parses = doubts.without_doubted_links(context, doubted, parses)
    change = partial(
        phase.updatedb,
        fetches=fetches,
        parses=parses,
        segment=segment.segment,
        now=utc_now(),
        recrawl=context.settings.recrawl,
        scorer=context.scorer,
        additions=additions,
        doubts=doubted,
    )
    was_counted = store.info.get("hostdb_counts") == _count_stamp(context)
    gains = store.tables.revise(CRAWLDB, fetches.select("url").union(parses.select("url")), change, ["host", "status"])
    revised = _count_stamp(context)
    if doubted is not None:
        doubts.add_controls(context, segment, doubted)
    if "soft_404" in segment.reasons:
        context.update_crawldb(first_soft_404s(context.crawldb()))
    if store.info.get("deduplicated"):
        context.update_crawldb(dedup_phase.release_orphans(context.crawldb()))
    was_counted &= _count_stamp(context) == revised
    update_hostdb(context, gains if was_counted else None)
    store.mark_end_of(segment, updated_at=utc_now())
    history.trim(context)


def update_hostdb(context: Context, gains: DataFrame | None = None) -> None:
    """`gains` are all that has happened to the crawldb since its URLs were last counted."""
    if gains is not None:
        counts = hostdb.recount_urls(context.scan(HOSTDB), gains)
    else:
        counts = hostdb.count_urls(context.crawldb())
    context.store.tables.overwrite(HOSTDB, hostdb.hostdb(counts, context.host_states()))
    if stamp := _count_stamp(context):
        context.store.note(hostdb_counts=stamp)


def _count_stamp(context: Context) -> list[int | str]:
    """Empty for a crawldb that is as quick to count afresh, or that does not tell its gains."""
    tables = context.store.tables
    return context.stamp(CRAWLDB, HOSTDB) if tables.is_local and tables.count(CRAWLDB) > WORTH_NARROWING else []


def statuses(context: Context) -> dict[str, int]:
    """As of the hostdb's last update."""
    counts = one(context.scan(HOSTDB), f"array({', '.join(f'sum({status})' for status in STATUSES)})")
    return {status: count for status, count in zip(STATUSES, counts, strict=True) if count}


def dedup(context: Context, group: str = "none") -> Result:
    context.store.note(deduplicated=group)
    verdicts = dedup_phase.dedup(
        context.crawldb(),
        group,
        context.rules.focus.unkept_extensions,
        unlike=_unlike_their_canonical(context),
        ignores_noindex=ignores(context.settings, "noindex"),
    ).localCheckpoint()
    if not verdicts.isEmpty():
        context.update_crawldb(verdicts)
        update_hostdb(context)
    return Result(phase="dedup", duplicates=statuses(context).get("duplicate", 0))


def _unlike_their_canonical(context: Context) -> DataFrame | None:
    pairs = dedup_phase.canonical_pairs(context.crawldb()).localCheckpoint(eager=False)
    segments = {name for row in pairs.select("segment", "canonical_segment").distinct().collect() for name in row}
    if not segments:
        return None
    context.suit_to(PARSE_TEXT, PARSE_DATA)
    texts = context.store.tables.scan(PARSE_TEXT, sorted(segments))
    return dedup_phase.unlike_their_canonical(pairs, texts).localCheckpoint()


def explain_spent_budgets(context: Context) -> None:
    if per_site := context.settings.scope.max_pages_per_host:
        full = context.pages_by_site().where(f"pages >= {per_site}")
        context.update_crawldb(phase.mark_over_budget(context.crawldb(), full))
    if context.new_pages_left() == 0:
        context.update_crawldb(phase.mark_over_budget(context.crawldb(), None))
