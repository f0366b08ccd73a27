"""Apply changed scope and filter rules to the crawl so far, both ways."""

from pyspark.sql import DataFrame
from xxhash import xxh64_hexdigest

from lakecrawl.phases import filter as phase
from lakecrawl.phases.updatedb import updatedb
from lakecrawl.progress import Result
from lakecrawl.steps.context import Context, one
from lakecrawl.store.ledger import utc_now
from lakecrawl.store.schemas import CRAWL_FETCH, PARSE_DATA


def apply_if_changed(context: Context) -> None:
    """Links were judged when they were found, so the crawl needs another pass only when the rules change."""
    store = context.store
    if store.info.get("rules") == (digest := _digest(context)):
        return
    if store.ledger.segments:
        context.watcher.finished(Result(refilter(context), seconds=None))
    else:
        store.note(rules=digest)


def refilter(context: Context, *, dry_run: bool = False) -> Result:
    context.suit_to(PARSE_DATA)
    policy = context.link_policy()
    verdicts = phase.refilter(context.crawldb(), policy).localCheckpoint()
    links = phase.admitted_links(context.crawldb(), context.store.tables.scan(PARSE_DATA), policy).localCheckpoint()
    held_back, released = one(verdicts, "(count(filtered), count_if(filtered IS NULL))")
    added = one(links, "count(DISTINCT url)")
    if not dry_run:
        if held_back or released:
            context.update_crawldb(verdicts)
        if added:
            add_links(context, links)
        context.update_crawldb(phase.due_under_new_rules(context.crawldb(), policy, utc_now()))
        # An open segment may still bring links that the old rules judged.
        if not any(segment.slices for segment in context.store.ledger.open()):
            context.store.note(rules=_digest(context))
    return Result(phase="refilter", dry_run=dry_run, held_back=held_back, released=released, added=added)


def add_links(context: Context, links: DataFrame) -> None:
    """Rows of crawl_parse's shape become crawldb rows, where their URLs are new."""
    crawldb, no_fetches = context.crawldb(), context.store.tables.frame(CRAWL_FETCH.columns, [])
    new = links.join(crawldb, "url", "left_anti")
    settings = context.settings.recrawl
    context.update_crawldb(
        updatedb(crawldb, no_fetches, new, segment="", now=utc_now(), recrawl=settings, scorer=context.scorer)
    )


def _digest(context: Context) -> str:
    return xxh64_hexdigest(context.rules.describe_rules().encode())
