"""Bring the pages table up to date, working only on what changed."""

from collections.abc import Iterator
from functools import partial

import turbohtml
from pyspark import StorageLevel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.errors import CrawlError
from lakecrawl.parsers.corpus import select
from lakecrawl.phases import pages as phase
from lakecrawl.phases.sql import rows_of
from lakecrawl.progress import Result
from lakecrawl.settings import Settings
from lakecrawl.steps import rules, update
from lakecrawl.steps.context import Context, one
from lakecrawl.store.schemas import CONTENT, CRAWLDB, HOSTDB, PAGE_STATE, PAGES, PARSE_DATA, PARSE_TEXT

PAGES_PER_COMMIT = 200_000


def pages(context: Context) -> Result:
    store = context.store
    update.settle(context)
    rules.apply_if_changed(context)
    stamp = partial(context.stamp, CRAWLDB, HOSTDB, PAGES, PAGE_STATE)
    counts = dict.fromkeys(["added", "changed", "removed", "examined"], 0)
    if store.info.get("pages", {}).get("stamp") != stamp():
        counts = _bring_up_to_date(context)
        state = context.scan(PAGE_STATE).groupBy("verdict").agg(F.count("*"), F.min("url")).collect()
        store.note(pages={"stamp": stamp(), "verdicts": {verdict: [count, url] for verdict, count, url in state}})
    verdicts = dict(store.info["pages"]["verdicts"])
    shells, url = verdicts.pop("needs_javascript", (0, None))
    if shells:
        context.watcher.note(
            f"warning: {shells:,} pages, such as {url}, are empty without JavaScript, which is not run"
        )
    left_out = {verdict: count for verdict, (count, _) in verdicts.items() if verdict != "wanted"}
    return Result(phase="pages", pages=store.tables.count(PAGES), **counts, left_out=left_out, needs_javascript=shells)


def _bring_up_to_date(context: Context) -> dict[str, int]:
    tables = context.store.tables
    update.dedup(context, context.store.info.get("deduplicated") or "none")
    context.suit_to(CONTENT)
    live = phase.candidates(context.crawldb(), context.host_states(), context.settings).localCheckpoint()
    before = tables.count(PAGES)
    removed = _remove_the_dead(context, live)
    todo = live.join(context.scan(PAGE_STATE), ["url", "version"], "left_anti").localCheckpoint()
    written = examined = 0
    for segments, count in chunks_of_segments(todo):
        context.watcher.working(f"pages  extracting {count:,} pages")
        wrote, dropped = _update(context, todo.where(todo["segment"].isin(segments)), segments)
        written, removed, examined = written + wrote, removed + dropped, examined + count
    added = tables.count(PAGES) - before + removed
    return {"added": added, "changed": written - added, "removed": removed, "examined": examined}


def check_selectors(settings: Settings) -> None:
    for name, selector in settings.pages.fields.items():
        try:
            select(turbohtml.Element("html"), selector)
        except ValueError as error:
            raise CrawlError(f"pages.fields.{name} is not a CSS selector: {error}") from None


def _remove_the_dead(context: Context, live: DataFrame) -> int:
    tables = context.store.tables
    if not tables.count(PAGE_STATE) and not tables.count(PAGES):
        return 0
    dead = context.scan(PAGES).select("url").join(live, "url", "left_anti").localCheckpoint()
    stale = context.scan(PAGE_STATE).join(live, "url", "left_anti")
    # The state goes first: a page without one is examined again, should it come back.
    if not stale.isEmpty():
        tables.merge(PAGE_STATE, stale, "url", delete_when="true")
    if count := dead.count():
        tables.merge(PAGES, rows_of(PAGES, dead, {"url": "url"}, "NULL"), "url", delete_when="true")
    return count


def chunks_of_segments(todo: DataFrame) -> Iterator[tuple[list[str], int]]:
    segments: list[str] = []
    total = 0
    for segment, count in sorted(todo.groupBy("segment").count().collect()):
        if segments and total + count > PAGES_PER_COMMIT:
            yield segments, total
            segments, total = [], 0
        segments.append(segment)
        total += count
    if segments:
        yield segments, total


def _update(context: Context, todo: DataFrame, segments: list[str]) -> tuple[int, int]:
    tables = context.store.tables
    sources = [tables.scan(table, segments) for table in (CONTENT, PARSE_TEXT, PARSE_DATA)]
    extracted = phase.extract(todo, sources[0], sources[1], sources[2], context.rules)
    extracted = extracted.localCheckpoint(storageLevel=StorageLevel.DISK_ONLY)
    changes = phase.changes(context.scan(PAGES), extracted, todo)
    written, dropped = one(changes, "(count_if(verdict = 'wanted'), count_if(verdict != 'wanted'))")
    if written and not tables.count(PAGES):
        tables.overwrite(PAGES, changes)
    elif written or dropped:
        tables.merge(PAGES, changes, "url", delete_when="verdict != 'wanted'")
    verdicts = extracted.selectExpr("url", "IF(needs_javascript, 'needs_javascript', verdict) AS verdict")
    state = todo.join(verdicts, "url", "left").selectExpr(
        "url",
        "IF(verdict = 'error', NULL, version) AS version",  # so that it is tried again
        "coalesce(verdict, 'other_type') AS verdict",
    )
    tables.merge(PAGE_STATE, state, "url")
    return written, dropped
