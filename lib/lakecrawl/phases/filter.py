"""Judge known URLs and skipped links again, by scope and filter rules that have changed."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import DataFrame

from lakecrawl.datum import Datum
from lakecrawl.parsers.discoveries import Found
from lakecrawl.phases.rows import link_rows
from lakecrawl.phases.sql import HELD_LIST, rows_of, sql_list
from lakecrawl.store.schemas import CRAWL_PARSE, CRAWLDB, ddl
from lakecrawl.urls.policy import LinkPolicy

# Reasons that come from the page or the chain, which no rule about URLs can undo.
_STAY_SKIPPED = ["nofollow", "post_form", "invalid_url", "max_outlinks", "trap_endless_pattern", "trap_sitemap_nesting"]
_STAY_SKIPPED += ["redirect_loop", "too_many_redirects"]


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


def admitted_links(crawldb: DataFrame, parse_data: DataFrame, policy: LinkPolicy) -> DataFrame:
    """The links and redirects that were skipped and would now be followed, shaped as crawl_parse's."""
    source = "struct(url, seed, score, depth, hop_path) AS source"
    pages = crawldb.where(f"status IN {HELD_LIST}").selectExpr("url", "content_segment AS segment", source)
    rules = policy.settings
    final = _STAY_SKIPPED + ["embed"] * (not rules.scope.embeds) + ["form"] * (not rules.parse.follow_forms)
    links = parse_data.join(pages, ["url", "segment"]).where("NOT array_contains(robots, 'nofollow')")
    links = links.selectExpr("source", "size(outlinks) AS siblings", "inline(outlinks)").select(
        "source", "siblings", "url", "hop", "skipped"
    )
    moves = crawldb.where("status LIKE 'redir%'").selectExpr(source, "1", "redirect_to", "'R'", "reason")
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
            if not (policy.refusal_of_known(target) or policy.site_refusal(source.url, target.url)):
                admitted.append(Found(target))
        yield link_rows(admitted)
