"""Judge a round's answers, each alone and each site's together, so that a bad night replaces no good page."""

from collections.abc import Collection
from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.datum import GONE_OUTCOMES, PAGE_OUTCOMES
from lakecrawl.phases import answers
from lakecrawl.phases.sql import (
    BY_URL,
    HELD_LIST,
    hashed,
    host_of,
    ignores,
    later,
    rows_of,
    site_of,
    sql_list,
    sql_time,
)
from lakecrawl.settings import Settings
from lakecrawl.store.schemas import CRAWLDB, sql_text

# A site is in doubt when most of its stored pages fail, or at least SAMPLE and SHARE of them, or the last AT_THE_END
# of its round. Fewer than SAMPLE losses are too few to tell, so they are checked again beside control pages.
SAMPLE = 10
SHARE = 0.2
AT_THE_END = 3
CONTROLS = 3
# A page has shrunk if it is left with this share of its text, and no more than a notice has.
SHRUNK_SHARE = 0.2
NOTICE_LENGTH = 1500

# These are believed only when the operator accepts them, however long they last.
_NEVER_LAST = ("bot_challenge", "maintenance_notice")
# These say nothing of the page at all.
_NEVER_BELIEVED = ("session_lost", "cut_transfer")
# These are doubted even on one page alone.
_NOTICES = sql_list(["sign_in_page", "empty_body", *_NEVER_LAST, *_NEVER_BELIEVED])
_OLD = """status, is_sitemap, signature, fingerprint, text_length, noindex, redirect_to, attempts, doubt, doubted_at,
    updated_by"""


def judge(
    crawldb: DataFrame,
    fetches: DataFrame,
    parses: DataFrame,
    *,
    segment: str,
    clock: datetime,
    settings: Settings,
    accepted: Collection[str] = (),
) -> DataFrame:
    """The doubtful answers: `url`, `doubt` (their kind), `since`, and whether that is now `confirmed`."""
    asked = F.broadcast(fetches.select("url"))
    old = hashed(crawldb.join(asked, "url", "left_semi").selectExpr("url", f"struct({_OLD}) AS old"))
    rows = answers.by_url(fetches, parses.where("kind = 'signature'")).where("NOT attempt.again")
    rows = rows.join(old, BY_URL, "left").where("NOT old.is_sitemap <=> true")
    rows = _with_site_verdict(_with_losses(rows, settings))
    applied = f"old.updated_by = {sql_text(segment)}"  # by a try that was killed afterwards
    rows = rows.selectExpr(
        "*",
        f"""CASE WHEN {applied} THEN old.doubt
                 WHEN site_wide AND failed THEN coalesce(loss, old.doubt, why)
                 WHEN site_wide OR (held AND loss IN {_NOTICES}) THEN loss
            END AS doubt""",
    )
    rows = rows.where("doubt IS NOT NULL").selectExpr(
        "*", f"IF(old.doubt = doubt, old.doubted_at, {sql_time(clock)}) AS since"
    )
    has_lasted = f"{later('since', str(settings.recrawl.confirm_s))} <= {sql_time(clock)}"
    confirmed = f"""CASE WHEN loss IS NULL OR {applied} OR loss IN {sql_list(_NEVER_BELIEVED)} THEN false
                         WHEN {site_of("host")} IN {sql_list(["", *accepted])} THEN true
                         WHEN loss = 'robots_denied' AND old.doubt = loss THEN true
                         ELSE loss NOT IN {sql_list(_NEVER_LAST)} AND {has_lasted}
                    END"""
    return rows.selectExpr("url", "doubt", "since", f"{confirmed} AS confirmed")


def _with_losses(rows: DataFrame, settings: Settings) -> DataFrame:
    """Add `loss`: how the answer would remove or ruin a page, if it were believed."""
    rows = rows.selectExpr(
        "*",
        f"{host_of('url')} AS host",
        f"coalesce(old.status IN {HELD_LIST}, false) AS held",
        "outcome = 'success' AND NOT parse.is_sitemap AND NOT parse.signature <=> old.signature AS changed",
    )

    def merged(name: str, before: str) -> str:
        """Stored pages that differed now show the same."""
        was, group = f"IF(held AND changed, {before}, NULL)", f"OVER (PARTITION BY host, parse.{name})"
        return f"(parse.{name} IS NOT NULL AND min({was}) {group} != max({was}) {group})"

    by_text = merged("fingerprint", "coalesce(old.fingerprint, xxhash64(old.signature))")
    rows = rows.repartition("host").selectExpr("*", f"{by_text} OR {merged('signature', 'old.signature')} AS merged")
    loss = f"""CASE WHEN outcome = 'retry' THEN IF(why IN {_NOTICES}, why, NULL)
                    WHEN outcome IN {sql_list(GONE_OUTCOMES)} THEN IF(old.status = 'gone', NULL, why)
                    WHEN outcome IN ('moved', 'temp_moved') AND (held OR NOT target <=> old.redirect_to)
                        THEN IF(attempt.detail IN {_NOTICES}, attempt.detail, 'redirect')
                    WHEN outcome = 'robots_denied' THEN IF(held OR old.status LIKE 'redir%', 'robots_denied', NULL)
                    WHEN outcome = 'blocked' THEN IF(held AND why = 'private_address', why, NULL)
                    WHEN outcome != 'success' OR {answers.UNREAD} THEN NULL
                    WHEN changed AND merged THEN 'same_page'
                    WHEN NOT held THEN NULL
                    WHEN parse.noindex AND NOT (old.noindex OR {ignores(settings, "noindex")}) THEN 'noindex'
                    WHEN parse.text_length = 0 AND old.text_length > 0 THEN 'empty_body'
                    WHEN parse.text_length < least(old.text_length * {SHRUNK_SHARE}, {NOTICE_LENGTH})
                         AND old.text_length IS NOT NULL THEN 'shrunk'
               END"""
    failed = f"held AND (outcome IN ('retry', 'deferred') OR (outcome = 'success' AND {answers.UNREAD} <=> true))"
    return rows.selectExpr("*", f"{loss} AS loss", f"{failed} AS failed")


def _with_site_verdict(rows: DataFrame) -> DataFrame:
    site, bad = "OVER (PARTITION BY host)", "held AND (loss IS NOT NULL OR failed)"
    # Where stored pages have become notices, a short answer for a new URL is likely to be one too.
    is_short = f"NOT held AND changed AND parse.text_length < {NOTICE_LENGTH}"
    notices = f"max(IF(held AND loss IN ('shrunk', 'same_page', 'empty_body'), loss, NULL)) {site}"
    rows = rows.withColumn("loss", F.expr(f"coalesce(loss, IF({is_short}, {notices}, NULL))"))
    rows = rows.selectExpr(
        "*",
        f"count_if({bad}) {site} AS bad",
        f"count_if(held) {site} AS tried",
        f"max(IF(held AND NOT ({bad}), attempt.fetched_at, NULL)) {site} AS last_good_at",
    )
    at_the_end = f"count_if({bad} AND attempt.fetched_at > last_good_at AND old.attempts = 0) {site} >= {AT_THE_END}"
    return rows.selectExpr(
        "*", f"2 * bad > tried OR bad >= greatest({SAMPLE}, {SHARE} * tried) OR {at_the_end} AS site_wide"
    )


def streaks(fetches: DataFrame, clock: datetime) -> DataFrame:
    """The URLs in a long run of missing pages that ends their host's round, as confirmed doubts.

    They are gone, but those that we never held are due again soon: the site may have failed as we came to them.
    """
    site = f"OVER (PARTITION BY {host_of('url')})"
    rows = fetches.selectExpr(
        "*", f"max(IF(outcome IN {sql_list(PAGE_OUTCOMES)}, fetched_at, NULL)) {site} AS last_good_at"
    )
    rows = rows.where(f"outcome IN {sql_list(GONE_OUTCOMES)} AND NOT (fetched_at < last_good_at) <=> true")
    rows = rows.selectExpr("url", "reason AS doubt", f"count(*) {site} AS streak").where(f"streak >= {SAMPLE}")
    return rows.dropDuplicates(["url"]).selectExpr("url", "doubt", f"{sql_time(clock)} AS since", "true AS confirmed")


def found_through(sources: DataFrame, links: DataFrame, crawldb: DataFrame) -> DataFrame:
    """The `url` of each link from these sources that the crawldb does not have."""
    targets = links.join(sources.selectExpr("url AS via"), "via", "left_semi").select("url").distinct()
    return targets.join(crawldb.join(F.broadcast(targets), "url", "left_semi"), "url", "left_anti")


def hosts_to_check(doubts: DataFrame, listed: DataFrame) -> DataFrame:
    """Each `host` that lost too few stored pages to tell why, and how many it `lost`. A second check decides."""
    stored = listed.where(f"status IN {HELD_LIST} AND NOT is_sitemap").join(doubts, "url", "left")
    unclear = (
        "doubt IN ('redirect', 'soft_404', 'noindex', 'shrunk', 'robots_denied') OR doubt RLIKE '^http_4(0[014]|10)$'"
    )
    counted = stored.groupBy(F.expr(host_of("url")).alias("host")).agg(
        F.expr(f"count_if({unclear}) AS lost"), F.expr("max(attempts) > 0 AS is_second_check")
    )
    return counted.where(f"lost > 0 AND lost < {SAMPLE} AND NOT is_second_check").select("host", "lost")


def with_controls(crawldb: DataFrame, hosts: DataFrame, listed: DataFrame, now: datetime) -> DataFrame:
    """Make these hosts' doubted pages due at once, with as many other stored pages whose answers will decide."""
    rows = crawldb.where(f"status IN {HELD_LIST} AND NOT is_sitemap AND filtered IS NULL")
    rows = rows.join(F.broadcast(hosts), "host").join(listed.selectExpr("url", "true AS asked"), "url", "left")
    others = rows.where("doubt IS NULL").selectExpr(
        "*", "row_number() OVER (PARTITION BY host ORDER BY asked NULLS FIRST, depth, url) AS place"
    )
    controls = others.where(f"place <= greatest(lost, {CONTROLS})").drop("place")
    doubted = rows.where("asked AND doubt IS NOT NULL").join(controls.select("host"), "host", "left_semi")
    # A run asks for a URL again only while it has attempts.
    return rows_of(CRAWLDB, controls.unionByName(doubted), {"next_fetch_at": sql_time(now), "attempts": "1"})


def first_soft_404s(crawldb: DataFrame) -> DataFrame:
    """The stored pages that show what later proved to be their host's not-found page, marked as gone.

    A site may answer every missing path with a real page, such as its home page. That one leads to other pages.
    """
    proofs = crawldb.where("status = 'gone' AND reason = 'soft_404'").select("host", "fingerprint")
    alike = crawldb.where(f"status IN {HELD_LIST} AND hop_path RLIKE '[^R]' AND url NOT RLIKE '^[^/]*//[^/]*/$'")
    alike = alike.join(F.broadcast(proofs.distinct()), ["host", "fingerprint"], "left_semi")
    found = crawldb.where(f"status IN {HELD_LIST} OR reason = 'waiting'").select("via", "fingerprint")
    found = found.toDF("source", "shown")
    leads_on = F.expr("url = source AND NOT shown <=> fingerprint")
    values = {"status": "'gone'", "reason": "'soft_404'", "duplicate_of": "NULL"}
    return rows_of(CRAWLDB, alike.join(found, leads_on, "left_anti"), values)


def due_for_acceptance(crawldb: DataFrame, sites: Collection[str], now: datetime) -> DataFrame:
    """These sites' stored pages, made due."""
    rows = crawldb.where(f"{site_of('host')} IN {sql_list(sites)} AND (status IN {HELD_LIST} OR doubt IS NOT NULL)")
    return rows_of(CRAWLDB, rows, {"next_fetch_at": f"least(next_fetch_at, {sql_time(now)})"})
