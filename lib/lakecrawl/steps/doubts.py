"""Weigh a segment's answers before updatedb believes them, and let the operator accept a site's change."""

from collections.abc import Collection
from datetime import datetime, timedelta

from pyspark.sql import DataFrame

from lakecrawl.datum import GONE_OUTCOMES, HELD
from lakecrawl.errors import CrawlError
from lakecrawl.phases import doubts as phase
from lakecrawl.steps.context import Context
from lakecrawl.store.ledger import Segment, utc_now
from lakecrawl.store.schemas import CRAWL_GENERATE

# An acceptance covers the rounds that follow it this soon, and no later bad night.
ACCEPTS_FOR = timedelta(hours=12)


def judge(context: Context, segment: Segment, fetches: DataFrame, parses: DataFrame) -> DataFrame | None:
    """The segment's doubtful answers, or None if it has none."""
    doubts, stored = None, f"^({'|'.join(HELD)})$"
    if context.store.tables.matching(CRAWL_GENERATE, ["status"], stored, [segment.segment], limit=1).num_rows:
        until = {site: datetime.fromisoformat(at) for site, at in (context.store.info.get("accepted") or {}).items()}
        doubts = phase.judge(
            context.crawldb(),
            fetches,
            parses,
            segment=segment.segment,
            clock=segment.clock,
            settings=context.settings,
            accepted=[site for site, moment in until.items() if segment.generated_at < moment],
        ).localCheckpoint()
    if sum(segment.outcomes.get(outcome, 0) for outcome in GONE_OUTCOMES) >= phase.SAMPLE:
        streaks = phase.streaks(fetches, segment.clock)
        doubts = streaks if doubts is None else doubts.union(streaks.join(doubts, "url", "left_anti"))
        doubts = doubts.localCheckpoint()
    return None if doubts is None or doubts.isEmpty() else doubts


def without_doubted_links(context: Context, doubts: DataFrame, parses: DataFrame) -> DataFrame:
    """Leave out the links of doubted answers, and of the new pages that those led to, such as a sign-in form."""
    links = parses.where("kind = 'link'").select("url", "via")
    sources = latest = doubts.where("NOT confirmed").select("url")
    while True:
        latest = (
            phase.found_through(latest, links, context.crawldb()).join(sources, "url", "left_anti").localCheckpoint()
        )
        if latest.isEmpty():
            break
        sources = sources.union(latest)
    context.roots = None  # a seed's redirect may have been among them
    return parses.join(sources.selectExpr("url AS via"), "via", "left_anti")


def add_controls(context: Context, segment: Segment, doubts: DataFrame) -> None:
    """Where a round cannot tell deletions from an outage, have the next one ask again, and for other pages too."""
    listed = context.scan(CRAWL_GENERATE, segment)
    hosts = phase.hosts_to_check(doubts.where("NOT confirmed"), listed).localCheckpoint()
    if not hosts.isEmpty():
        context.update_crawldb(phase.with_controls(context.crawldb(), hosts, listed, utc_now()))


def accept(context: Context, sites: Collection[str]) -> None:
    """Make these sites' pages due, and believe their next answers."""
    now = utc_now()
    for site in sites:
        if phase.due_for_acceptance(context.crawldb(), [site], now).isEmpty():
            raise CrawlError(f"the crawl holds no page of {site}", fix="lakecrawl stats lists the sites in doubt")
    context.update_crawldb(phase.due_for_acceptance(context.crawldb(), sites, now))
    until = dict.fromkeys(sites, (now + ACCEPTS_FOR).isoformat())
    context.store.note(accepted=(context.store.info.get("accepted") or {}) | until)
