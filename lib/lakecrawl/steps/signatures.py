"""Keep the crawldb's signatures of the kind that parse.signature names, so that a new kind changes no page."""

from lakecrawl.phases import parse as parse_phase
from lakecrawl.phases import upkeep as phase
from lakecrawl.steps import update
from lakecrawl.steps.context import Context
from lakecrawl.steps.pages import chunks_of_segments
from lakecrawl.store.schemas import CONTENT, CRAWLDB

# The store's `signatures` lists [first crawldb version, kind], oldest first. MIXED is the kind while it changes.
MIXED = "mixed"


def sign_again_if_changed(context: Context) -> None:
    store, kind = context.store, context.settings.parse.signature
    history = store.info.get("signatures", [])
    if history and history[-1][1] == kind:
        return
    if history and store.ledger.segments:
        update.settle(context)
        history = [*history, [store.tables.version(CRAWLDB) + 1, MIXED]]
        store.note(signatures=history)
        _sign_again(context)
    store.note(signatures=[*history, [store.tables.version(CRAWLDB) if history else 0, kind]])


def _sign_again(context: Context) -> None:
    tables = context.store.tables
    context.suit_to(CONTENT)
    stored = context.crawldb().where("content_segment IS NOT NULL AND NOT is_sitemap")
    stored = stored.withColumn("segment", stored["content_segment"])
    for segments, count in list(chunks_of_segments(stored)):
        context.watcher.working(f"reading {count:,} stored pages for their new signatures")
        datums = context.crawldb().withColumnRenamed("content_segment", "segment")
        datums = datums.where(datums["segment"].isin(segments) & ~datums["is_sitemap"])
        payloads = parse_phase.payloads(tables.scan(CONTENT, segments), datums, by_segment=True)
        context.update_crawldb(phase.signed_again(context.crawldb(), parse_phase.signatures(payloads, context.rules)))
