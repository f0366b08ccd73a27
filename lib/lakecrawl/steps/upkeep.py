"""Keeping a long-lived crawl: rollback, clean, purge and parse --again."""

from collections.abc import Callable
from functools import partial

from lakecrawl.errors import CrawlError
from lakecrawl.phases import parse as parse_phase
from lakecrawl.phases import upkeep as phase
from lakecrawl.phases.dedup import release_orphans
from lakecrawl.phases.sql import sql_list
from lakecrawl.progress import Result
from lakecrawl.steps import rules, update
from lakecrawl.steps.context import Context
from lakecrawl.steps.pages import chunks_of_segments
from lakecrawl.store import schemas
from lakecrawl.store.ledger import Segment, State
from lakecrawl.store.schemas import CONTENT, CRAWL_PARSE, CRAWLDB, PAGE_STATE, PAGES, PARSE_DATA, PARSE_TEXT, sql_text
from lakecrawl.store.tables import Step

CHANGE_FEED_DAYS = 31


def rollback(context: Context, name: str) -> Result:
    store, tables, ledger = context.store, context.store.tables, context.store.ledger
    target = ledger.named(name)
    if target.state != State.UPDATED or not target.versions:
        removed = "clean, purge or history.max_bytes has removed its history"
        why = removed if target.state == State.UPDATED else f"it is {target.state}"
        possible = [segment.segment for segment in ledger.segments if segment.versions][-5:]
        raise CrawlError(f"cannot roll back to {name}: {why}", fix=(possible and f"try {', '.join(possible)}") or None)
    context.suit_to(CONTENT)
    changed = [table for table in schemas.WHOLE_TABLES if tables.version(table) != target.versions[table.name]]
    for table in changed:
        if not tables.has_version(table, target.versions[table.name]):
            why = f"Delta's log of {table.name} has expired, or a VACUUM has removed its files"
            raise CrawlError(f"cannot roll back to {name}: {why}", fix="try a later round")
    # Whoever writes next finishes this, should it be cut short.
    store.note(rolling_back=target.segment, run=None, rules=None, linkdb_matches_state=False)
    for table in changed:
        tables.restore(table, target.versions[table.name])
    for table in schemas.SEGMENT_TABLES:
        tables.delete(table, f"segment > {sql_text(target.segment)}")
    undone = [segment.segment for segment in ledger.segments if segment.segment > target.segment]
    ledger.segments = [segment for segment in ledger.segments if segment.segment not in undone]
    for segment in ledger.segments:
        if segment.updated_at and target.updated_at and segment.updated_at > target.updated_at:
            segment.state, segment.updated_at, segment.versions = State.PARSED.value, None, {}
    ledger.save()
    held = [kind for since, kind in store.info.get("signatures", []) if since <= target.versions[CRAWLDB.name]]
    signatures = [*store.info.get("signatures", []), *([tables.version(CRAWLDB), kind] for kind in held[-1:])]
    store.note(rolling_back=None, signatures=signatures)
    return Result(phase="rollback", to=target.segment, undone=undone)


def clean(context: Context, *, dry_run: bool, confirm: Callable[[], bool]) -> Result:
    tables, ledger = context.store.tables, context.store.ledger
    context.suit_to(CONTENT)
    stale = {
        table: phase.superseded(tables.scan(table), context.crawldb(), tables.scan(PARSE_DATA)).localCheckpoint()
        for table in (CONTENT, PARSE_TEXT, PARSE_DATA)
    }
    lost = [segment.segment for segment in ledger.segments if segment.versions][:-1]
    result = Result(phase="clean", dry_run=dry_run, superseded=stale[CONTENT].count(), no_rollback=lost)
    context.watcher.note(f"Cleaning drops {result.superseded:,} superseded bodies. {_loss(lost)}")
    if dry_run or not confirm():
        return Result(result, dry_run=True)
    latest = _forget_history(context)
    for table, keys in stale.items():
        for segments, _ in chunks_of_segments(keys):
            tables.delete_listed(table, segments, keys.where(keys["segment"].isin(segments)))
    needed = sql_list(["", *(segment.segment for segment in ledger.open())])
    for table in (CRAWL_PARSE, schemas.CRAWL_HOSTS):  # only updatedb reads these
        tables.delete(table, f"segment NOT IN {needed}")
    _shed_files(context, latest, compact=True)
    return result


def purge(context: Context, host: str, *, dry_run: bool, confirm: Callable[[], bool]) -> Result:
    tables = context.store.tables
    context.suit_to(CONTENT)
    conditions = {table: test for table in schemas.TABLES.values() if (test := phase.on_host(table, host))}
    urls, bodies = (tables.scan(table).where(conditions[table]).count() for table in (CRAWLDB, CONTENT))
    lost = [segment.segment for segment in context.store.ledger.segments if segment.versions][:-1]
    result = Result(phase="purge", dry_run=dry_run, urls=urls, bodies=bodies, no_rollback=lost)
    is_absent = not urls and all(tables.scan(table).where(test).isEmpty() for table, test in conditions.items())
    if is_absent and context.store.info.get("purging") != host:
        raise CrawlError(f"the crawl has nothing of {host}")
    context.watcher.note(f"Purging {host} drops {result.urls:,} URLs and {result.bodies:,} bodies. {_loss(lost)}")
    if dry_run or not confirm():
        return Result(result, dry_run=True)
    context.store.note(purging=host, linkdb_matches_state=False)
    latest = _forget_history(context)
    for table, test in conditions.items():
        context.watcher.advancing(f"purging {table.name}")
        tables.delete(table, test)
    context.update_crawldb(release_orphans(context.crawldb()))
    _shed_files(context, latest, compact=False)
    context.store.note(purging=None)
    context.watcher.note(f"Links can lead to {host} again: add it to scope.exclude to keep it out.")
    return result


def _loss(names: list[str]) -> str:
    if not names:
        return "No rollback is lost."
    return (
        f"Rolling back to {names[0] if len(names) == 1 else f'{names[0]} ... {names[-1]}'} will no longer be possible."
    )


def _forget_history(context: Context) -> Segment | None:
    """Done first, so that no crash leaves a promise of versions that are gone."""
    ledger = context.store.ledger
    latest = max((s for s in ledger.segments if s.updated_at), key=lambda s: s.updated_at or s.clock, default=None)
    for segment in ledger.segments:
        segment.versions = {}
    ledger.save()
    return latest


def _shed_files(context: Context, latest: Segment | None, *, compact: bool) -> None:
    tables = context.store.tables
    for table in tables.stored():
        context.watcher.advancing(f"vacuuming {table.name}")
        if compact:
            tables.compact(table)
        tables.vacuum(table, days=CHANGE_FEED_DAYS if table is PAGES else 0)
    if latest:
        context.store.mark_end_of(latest)


def parse_again(context: Context, name: str | None) -> Result:
    store, tables = context.store, context.store.tables
    update.settle(context)
    if name:
        names = [store.ledger.named(name).segment]
    else:
        names = sorted(row[0] for row in context.crawldb().select("content_segment").distinct().collect() if row[0])
    # Slices below zero tell each parsing from the last.
    number, parsed, kept = store.info.get("reparse_slice", 0) - 1, 0, 0
    store.note(reparse_slice=number, linkdb_matches_state=False)
    tables.overwrite(PAGE_STATE, tables.frame(PAGE_STATE.columns, []))
    work = partial(parse_phase.parse_payloads, context.link_policy(), context.scorer, again=True)
    context.suit_to(CONTENT)
    for segment in names:
        datums = context.crawldb().join(tables.scan(CONTENT, [segment]).select("url"), "url", "left_semi")
        staged = store.run(
            Step("reparse", segment, number, {}), parse_phase.payloads(tables.scan(CONTENT, [segment]), datums), work
        )
        parsed += sum(report["counts"]["parsed"] for report in staged.reports if "counts" in report)
        kept += sum(len(report.get("kept", ())) for report in staged.reports)
        context.watcher.advancing(f"parse  {parsed:,} pages")
    if kept:
        context.watcher.note(f"warning: the parser failed on {kept:,} pages, which keep what was read of them before")
    found = tables.scan(CRAWL_PARSE, names).where(f"slice = {number}")
    context.update_crawldb(phase.reparsed(context.crawldb(), found))
    rules.add_links(context, found.where("kind = 'link'"))
    if store.info.get("deduplicated"):
        update.dedup(context, store.info["deduplicated"])
    return Result(phase="parse", parsed=parsed, segments=names)
