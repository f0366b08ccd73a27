"""Updatedb: apply one segment's fetches and links to the crawldb."""

from datetime import datetime

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.datum import NOT_THE_PAGE, PARTIAL
from lakecrawl.phases import answers
from lakecrawl.phases.sql import BY_URL, HELD_LIST, hashed, later, rows_of, site_of, sql_list, sql_time
from lakecrawl.phases.transitions import EVENT_OF, TRANSITIONS
from lakecrawl.scoring import Opic
from lakecrawl.settings.schema import DAY_S, RecrawlSettings
from lakecrawl.store.schemas import CRAWLDB, LINK_NAMES, SIGNATURE_NAMES, sql_text

SHRINK, GROW, GONE_BACKOFF = 0.8, 1.4, 1.5
# Well under a day, so that the next nightly run finds it due.
DOUBT_RECHECK_S = 6 * 3600


_STILL_BARREN = "(outcome = 'not_modified' AND reason = 'nothing_in_scope')"
_UNANSWERED = "('failed', 'gave_up', 'deferred', 'doubted')"


def updatedb(
    crawldb: DataFrame,
    fetches: DataFrame,
    parses: DataFrame,
    *,
    segment: str,
    now: datetime,
    recrawl: RecrawlSettings,
    scorer: Opic,
    additions: bool = True,
    doubts: DataFrame | None = None,
) -> DataFrame:
    """The rows that the segment touches, as they are to be. Rows that already have it applied are left out.

    `doubts` is what `doubts.judge` gave.
    """
    old = hashed(crawldb.select("url", F.struct("*").alias("old")))
    rows = answers.by_url(fetches, parses).join(old, BY_URL, "left")
    if doubts is None:
        rows = rows.selectExpr("*", "NULL AS new_doubt", "CAST(NULL AS TIMESTAMP) AS since", "false AS confirmed")
    else:
        rows = rows.join(doubts.withColumnRenamed("doubt", "new_doubt"), "url", "left")
    rows = rows.where(f"NOT (old.updated_by <=> {sql_text(segment)})")
    may_add = "link IS NOT NULL" if additions else "link IS NOT NULL AND attempt IS NOT NULL"
    rows = rows.where(f"old IS NOT NULL OR ({may_add})")
    rows = _with_event(_with_defaults(rows, now, recrawl, scorer), recrawl)
    rows = rows.withColumn("new_score", scorer.updated(F.col("score"), F.expr("coalesce(link_score, 0)")))
    values = _after_fetch(segment) | _schedule(now, recrawl) | _after_links()
    return rows_of(CRAWLDB, rows, values | {"score": "new_score", "updated_by": sql_text(segment)})


def _with_defaults(rows: DataFrame, now: datetime, recrawl: RecrawlSettings, scorer: Opic) -> DataFrame:
    """Spread the old row, or a new URL's first values, into plain columns."""
    first = {name: f"link.{name}" for name in ("host", "domain", *LINK_NAMES)}
    first |= dict.fromkeys(["interval_s", "base_interval_s"], f"{recrawl.interval_s}D")
    first |= dict.fromkeys(["fixed_interval", "noindex", "is_sitemap"], "false")
    first |= {"status": "'unfetched'", "reason": "'waiting'", "retries": "0", "attempts": "0"}
    first |= {"score": f"{scorer.initial()}D", "next_fetch_at": sql_time(now)}
    # Segments may be applied out of order, and an older answer must not replace a newer one.
    answer = ("attempt", "outcome", "why", "target", "new_doubt", "confirmed")
    return rows.selectExpr(
        "url",
        *(
            f"IF(old IS NULL, {first[name]}, old.{name}) AS {name}" if name in first else f"old.{name} AS {name}"
            for name in CRAWLDB.names[1:]
        ),
        *(f"IF(attempt.fetched_at < old.fetched_at, NULL, {name}) AS {name}" for name in answer),
        *["since", "parse", "link", "link_score", "new_lastmod", "listed", "new_root"],
    )


def _with_event(rows: DataFrame, recrawl: RecrawlSettings) -> DataFrame:
    events = ", ".join(f"'{outcome}', '{event}'" for outcome, event in EVENT_OF.items())
    rows = rows.selectExpr(
        "*",
        f"""CASE WHEN outcome = 'retry' AND confirmed THEN 'gone'
                 WHEN outcome = 'retry' AND NOT attempt.again AND retries + 1 >= {recrawl.max_retries} THEN 'gave_up'
                 WHEN outcome NOT IN ('retry', 'deferred') AND new_doubt IS NOT NULL AND NOT confirmed THEN 'doubted'
                 WHEN outcome != 'success' THEN try_element_at(map({events}), outcome)
                 WHEN {answers.UNREAD} AND status IN {HELD_LIST} AND NOT text_length <=> 0 THEN 'failed'
                 WHEN reason = 'soft_404' AND status = 'gone' AND parse.fingerprint = fingerprint THEN 'gone'
                 WHEN parse.signature = signature THEN 'unchanged'
                 WHEN outcome = 'success' THEN 'changed' END AS event""",
    )
    table = ", ".join(f"'{before} {event}', '{after}'" for (before, event), after in TRANSITIONS.items())
    return rows.selectExpr("*", f"coalesce(try_element_at(map({table}), status || ' ' || event), status) AS new_status")


def _after_fetch(segment: str) -> dict[str, str]:
    got_body, answered = "(outcome = 'success' AND event IN ('changed', 'unchanged'))", f"event NOT IN {_UNANSWERED}"
    parsed = (*SIGNATURE_NAMES, "canonical", "noindex", "opt_outs")
    values = {name: f"IF({got_body}, parse.{name}, {name})" for name in parsed}
    values["fingerprint"] = f"IF({got_body} OR (event = 'gone' AND why = 'soft_404'), parse.fingerprint, fingerprint)"
    # A validator would have the next fetch told that the copy which we could not read is current.
    values |= {
        name: f"""CASE WHEN {got_body} THEN IF({answers.UNREAD}, NULL, attempt.{name})
                       WHEN event = 'unchanged' THEN coalesce(attempt.{name}, {name}) ELSE {name} END"""
        for name in ("etag", "last_modified")
    }
    return values | {
        "status": "new_status",
        "reason": f"""CASE WHEN event IS NULL OR new_status = 'duplicate' THEN reason
                           WHEN event = 'doubted' THEN new_doubt
                           WHEN event = 'gone' OR {_STILL_BARREN} THEN coalesce(why, reason) ELSE why END""",
        "doubt": f"IF({answered}, NULL, coalesce(new_doubt, doubt))",
        "doubted_at": f"CASE WHEN {answered} THEN NULL WHEN new_doubt IS NULL THEN doubted_at ELSE since END",
        "fetched_at": "IF(event = 'deferred', fetched_at, coalesce(attempt.fetched_at, fetched_at))",
        "retries": f"""CASE WHEN {answered} THEN 0
                            WHEN event IN ('failed', 'gave_up') AND NOT attempt.again THEN retries + 1
                            ELSE retries END""",
        "attempts": "coalesce(attempt.attempts, attempts)",
        "http_status": "coalesce(attempt.http_status, http_status)",
        "redirect_to": f"IF({answered}, target, redirect_to)",
        "changed_at": "IF(event = 'changed', attempt.fetched_at, changed_at)",
        "content_segment": f"IF({got_body}, {sql_text(segment)}, content_segment)",
        "duplicate_of": "IF(new_status = 'duplicate', duplicate_of, NULL)",
        "is_sitemap": f"IF({got_body}, parse.is_sitemap, is_sitemap OR (signature IS NULL AND listed <=> true))",
    }


def _schedule(now: datetime, recrawl: RecrawlSettings) -> dict[str, str]:
    setting = f"{recrawl.interval_s}D"
    start = f"IF(base_interval_s != {setting}, {setting}, interval_s)"
    floor = f"least({recrawl.min_interval_s}, {start})"
    ceiling = f"greatest({recrawl.max_interval_s}, {start})"
    interval = f"""CASE WHEN event IS NULL OR event IN ('deferred', 'failed', 'doubted') THEN interval_s
                        WHEN fixed_interval THEN interval_s
                        WHEN new_status = 'gone' THEN least({start} * {GONE_BACKOFF}, {ceiling})
                        WHEN NOT {recrawl.adaptive} OR status NOT IN {HELD_LIST} THEN {start}
                        WHEN event = 'changed' THEN greatest({start} * {SHRINK}, {floor})
                        WHEN event = 'unchanged' THEN least({start} * {GROW}, {ceiling})
                        ELSE {start} END"""
    is_partial = f"startswith(parse.signature, '{PARTIAL}')"
    # Rules, outages and sitemaps change sooner than pages do.
    soon = "event = 'blocked' OR (event IN ('failed', 'gave_up') AND new_status != 'gone') "
    soon += f"OR is_sitemap OR parse.is_sitemap OR (event = 'changed' AND ({answers.UNREAD} OR {is_partial}))"
    # A URL whose first answer may have come on a bad night.
    notice = f"attempt.detail IN {sql_list(NOT_THE_PAGE)}"
    soon += f" OR (status = 'unfetched' AND (confirmed OR {notice}))"
    barren = "why IN ('nothing_in_scope', 'sitemap_not_sampled') OR " + _STILL_BARREN
    at_most = f"""CASE WHEN attempt.again THEN 0
                       WHEN event IN {_UNANSWERED} AND new_doubt IS NOT NULL THEN {DOUBT_RECHECK_S}
                       WHEN {barren} THEN NULL
                       WHEN {soon} THEN {DAY_S} END"""
    wait = f"least({interval}, {at_most})"
    recheck_at = later("attempt.fetched_at", str(DOUBT_RECHECK_S))
    newer = f"status IN {HELD_LIST} AND NOT new_lastmod <=> lastmod AND new_lastmod > least(lastmod, fetched_at)"
    return {
        "interval_s": interval,
        "base_interval_s": f"""IF(event NOT IN ('deferred', 'failed', 'doubted') AND base_interval_s IS NOT NULL,
                                  {setting}, base_interval_s)""",
        "next_fetch_at": f"""CASE WHEN event != 'deferred' THEN {later("attempt.fetched_at", wait)}
                                  WHEN new_doubt IS NOT NULL THEN least(next_fetch_at, {recheck_at})
                                  WHEN {newer} OR (status = 'gone' AND new_lastmod > fetched_at
                                                   AND NOT new_lastmod <=> lastmod)
                                      THEN least(next_fetch_at, {sql_time(now)})
                                  ELSE next_fetch_at END""",
    }


def _after_links() -> dict[str, str]:
    path = ("seed", "depth", "hop_path", "via", "pattern_hops", "via_links")
    return {name: f"IF(link.depth < depth AND link.via IS NOT NULL, link.{name}, {name})" for name in path} | {
        "scope_root": "coalesce(scope_root, new_root)",
        "lastmod": "coalesce(new_lastmod, lastmod)",
        "filtered": "IF(link.depth < depth AND filtered = 'max_depth', NULL, filtered)",
    }


def mark_over_budget(crawldb: DataFrame, full_sites: DataFrame | None) -> DataFrame:
    """Give a reason to the URLs that a spent budget leaves unfetched: on the given sites, or else everywhere."""
    rows = crawldb.where("reason = 'waiting'")
    if full_sites is not None:
        rows = rows.join(full_sites, F.expr(f"{site_of('host')} = site"), "left_semi")
    return rows_of(CRAWLDB, rows, {"reason": "'max_pages'" if full_sites is None else "'max_pages_per_host'"})
