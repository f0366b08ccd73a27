"""Invertlinks: the distinct links between live pages, with redirects and duplicates seen through."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.phases.sql import HELD_LIST, sql_list
from lakecrawl.store.schemas import LINK_STATE, LINKDB

MAX_DOUBLINGS = 6

_NO_LINK = sql_list(["nofollow", "form", "invalid_url", "unsafe_action"])
_READER_CAN_FOLLOW = f"hop IN ('L', 'R') AND coalesce(skipped, '') NOT IN {_NO_LINK}"


def aliases(crawldb: DataFrame) -> DataFrame | None:
    """`url` to `stands_for`, at the end of each chain of redirects and duplicates; None if there are none."""
    steps = crawldb.selectExpr(
        "url", "IF(status IN ('redir_perm', 'redir_temp'), redirect_to, duplicate_of) AS stands_for"
    ).where("stands_for != url")
    if steps.isEmpty():
        return None
    for _ in range(MAX_DOUBLINGS):
        onward = steps.selectExpr("url AS stands_for", "stands_for AS beyond")
        joined = steps.join(onward, "stands_for", "left").localCheckpoint()
        if joined.where("beyond IS NOT NULL").isEmpty():
            break
        steps = joined.selectExpr("url", "coalesce(beyond, stands_for) AS stands_for")
    # A chain that still goes on is a loop, and stands for nothing.
    return joined.where("beyond IS NULL").select("url", "stands_for")


def link_state(crawldb: DataFrame, aliased: DataFrame | None) -> DataFrame:
    """All that linkdb depends on: where each live page's links are, and what each alias stands for."""
    rows = crawldb.selectExpr(
        "url", f"IF(status IN {HELD_LIST} AND NOT is_sitemap, content_segment, NULL) AS content_segment"
    )
    rows = rows.join(aliased, "url", "left") if aliased else rows.selectExpr("*", "CAST(NULL AS STRING) AS stands_for")
    return rows.where("content_segment IS NOT NULL OR stands_for IS NOT NULL").select(LINK_STATE.names)


def links(state: DataFrame, parse_data: DataFrame, aliased: DataFrame | None) -> DataFrame:
    rows = _outlinks(state, parse_data)
    if aliased is None:  # each page's outlinks are distinct already
        return rows.select(LINKDB.names)
    rows = rows.join(aliased.withColumnRenamed("url", "target"), "target", "left")
    rows = rows.selectExpr("page", "source", "coalesce(stands_for, target) AS target", "anchor", "count")
    rows = rows.where("source != target").repartition("source")
    anchor = F.expr("coalesce(min(nullif(anchor, '')), '') AS anchor")
    on_page = rows.groupBy("source", "page", "target").agg(anchor, F.expr("CAST(sum(count) AS INT) AS count"))
    # Copies of a page repeat its links; they do not add to them.
    return on_page.groupBy("source", "target").agg(anchor, F.expr("max(count) AS count"))


def changes(before: DataFrame, after: DataFrame) -> DataFrame:
    """The URLs whose state differs, with what they stood for and stand for now."""
    old = before.selectExpr("url", "content_segment AS old_segment", "stands_for AS stood_for")
    return old.join(after, "url", "full").where("NOT (old_segment <=> content_segment AND stood_for <=> stands_for)")


def stale_sources(changed: DataFrame, state: DataFrame, parse_data: DataFrame, *, aliases_moved: bool) -> DataFrame:
    sources = changed.selectExpr("explode(array(url, stood_for, stands_for)) AS source").where("source IS NOT NULL")
    if aliases_moved:
        moved = changed.where("NOT stood_for <=> stands_for").selectExpr("url AS target")
        sources = sources.union(_outlinks(state, parse_data).join(moved, "target", "left_semi").select("source"))
    return sources.distinct()


def replacements(old_links: DataFrame, new_links: DataFrame) -> DataFrame:
    """Rows to write, and, with a null count, rows to delete."""
    old = old_links.selectExpr("source", "target", "anchor AS old_anchor", "count AS old_count")
    both = old.join(new_links, ["source", "target"], "full")
    return both.where("NOT (old_anchor <=> anchor AND old_count <=> count)").select(LINKDB.names)


def _outlinks(state: DataFrame, parse_data: DataFrame) -> DataFrame:
    pages = state.selectExpr("url", "content_segment AS segment", "coalesce(stands_for, url) AS source")
    rows = parse_data.join(pages, ["url", "segment"]).selectExpr("url AS page", "source", "inline(outlinks)")
    return rows.where(_READER_CAN_FOLLOW).selectExpr("page", "source", "url AS target", "anchor", "count")
