"""Judge known URLs and skipped links again, by scope and filter rules that have changed."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from lakecrawl.datum import NOT_THE_PAGE, Datum
from lakecrawl.parsers.discoveries import Found
from lakecrawl.phases.rows import link_rows
from lakecrawl.phases.sql import HELD_LIST, ignores, rows_of, sql_list, sql_time
from lakecrawl.store.schemas import CRAWL_PARSE, CRAWLDB, ddl
from lakecrawl.urls.link_rules import UNSAFE_ACTION
from lakecrawl.urls.policy import LinkPolicy

# Reasons that come from the page or the chain, which no rule about URLs can undo.
_STAY_SKIPPED = ["post_form", "invalid_url", "max_outlinks", "trap_endless_pattern", "trap_sitemap_nesting"]
_STAY_SKIPPED += ["redirect_loop", "too_many_redirects", *NOT_THE_PAGE]


def refilter(crawldb: DataFrame, policy: LinkPolicy) -> DataFrame:
    """The rows whose verdict has changed, either way."""
    known = crawldb.select("url", "seed", "depth", "hop_path", "via", "is_sitemap", "filtered")
    verdicts = known.mapInArrow(partial(_judge, policy), "url STRING, verdict STRING")
    reason = "IF(status = 'unfetched' AND fetched_at IS NULL, coalesce(verdict, 'waiting'), reason)"
    return rows_of(CRAWLDB, crawldb.join(verdicts, "url"), {"filtered": "verdict", "reason": reason})


def _judge(policy: LinkPolicy, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    schema = pa.schema([("url", pa.string()), ("verdict", pa.string())])
    for batch in batches:
        changed = []
        for row in batch.to_pylist():
            before = row.pop("filtered")
            if (verdict := policy.refusal_of_known(Datum(**row))) != before:
                changed.append({"url": row["url"], "verdict": verdict})
        yield pa.RecordBatch.from_pylist(changed, schema)


def due_under_new_rules(crawldb: DataFrame, policy: LinkPolicy, now: datetime) -> DataFrame:
    """Make due what the fetcher passed over and might now take: sitemaps, and URLs whose robots.txt is ignored."""
    denied = f"reason IN ('robots_denied', 'crawl_delay_too_long') AND {ignores(policy.settings, 'robots.txt')}"
    rows = crawldb.where(f"next_fetch_at > {sql_time(now)} AND (reason = 'sitemap_not_sampled' OR ({denied}))")
    return rows_of(CRAWLDB, rows, {"next_fetch_at": sql_time(now)})


def admitted_links(crawldb: DataFrame, parse_data: DataFrame, policy: LinkPolicy) -> DataFrame:
    """The links and redirects that were skipped and would now be followed, shaped as crawl_parse's."""
    source = "struct(url, seed, score, depth, hop_path) AS source"
    rules = policy.settings
    obeys = f"NOT {ignores(rules, 'nofollow')} AS obeys_nofollow"
    pages = crawldb.where(f"status IN {HELD_LIST}").selectExpr("url", "content_segment AS segment", source, obeys)
    final = _STAY_SKIPPED + ["embed"] * (not rules.scope.embeds) + ["form"] * (not rules.parse.follow_forms)
    links = parse_data.join(pages, ["url", "segment"])
    links = links.where("NOT (obeys_nofollow AND array_contains(robots, 'nofollow'))")
    links = links.selectExpr("source", "obeys_nofollow", "size(outlinks) AS siblings", "inline(outlinks)")
    links = links.where("NOT (obeys_nofollow AND skipped = 'nofollow')")
    links = links.select("source", "siblings", "url", "hop", "skipped", "anchor")
    moves = crawldb.where("status LIKE 'redir%'").selectExpr(source, "1", "redirect_to", "'R'", "reason", "''")
    skipped = links.union(moves).where(f"url IS NOT NULL AND skipped NOT IN {sql_list(final)}")
    return skipped.join(crawldb.select("url"), "url", "left_anti").mapInArrow(
        partial(_admit, policy), ddl(list(CRAWL_PARSE.task_schema))
    )


def _admit(policy: LinkPolicy, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        admitted = []
        for link in batch.to_pylist():
            source = Datum(**link["source"])
            target = source.child(link["url"], link["hop"], source.score / link["siblings"])
            # Its markup may have given it away, and that is not stored.
            acts = link["skipped"] == UNSAFE_ACTION and not policy.allows(UNSAFE_ACTION, target.url)
            acts = acts or policy.acts(target.url, anchor=link["anchor"])
            if not (acts or policy.refusal_of_known(target) or policy.site_refusal(source.url, target.url)):
                admitted.append(Found(target))
        yield link_rows(admitted)
