"""Dedup: among live pages that are copies of each other, one wins and the rest are duplicates."""

from collections.abc import Collection, Iterator

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.parsers.likeness import adds_nothing
from lakecrawl.phases.sql import HELD_LIST, rows_of, site_of, sql_list
from lakecrawl.store.schemas import CRAWLDB

_GROUPS = {"none": "''", "host": site_of("host"), "domain": "domain"}
# Scores and fetch times drift between crawls, and would have winners swap places for no reason.
_WINNER_FIRST = "left_out, NOT is_canonical, NOT startswith(url, 'https'), length(url), url"
_EXTENSION = "lower(regexp_extract(substring_index(url, '?', 1), '/[^/;]*[.]([^/;.]*)(;[^/]*)?$', 1))"


def canonical_pairs(crawldb: DataFrame) -> DataFrame:
    """Each stored page that names another, with another signature, as canonical; and the segments of their texts."""
    held = crawldb.where(f"status IN {HELD_LIST} AND NOT is_sitemap")
    named = held.selectExpr("url AS canonical", "content_segment AS canonical_segment", "signature AS theirs")
    naming = held.where("canonical != url").selectExpr("url", "content_segment AS segment", "canonical", "signature")
    return naming.join(named, "canonical").where("signature != theirs").drop("signature", "theirs")


def unlike_their_canonical(pairs: DataFrame, parse_text: DataFrame) -> DataFrame:
    """The `url` of each pair whose page has text of its own."""
    keys = pairs.select("segment", "url").union(pairs.select("canonical_segment", "canonical"))
    texts = parse_text.join(keys, ["segment", "url"], "left_semi").select("segment", "url", "text")
    rows = pairs.join(texts, ["segment", "url"], "left")
    rows = rows.join(texts.toDF("canonical_segment", "canonical", "theirs"), ["canonical_segment", "canonical"], "left")
    return rows.select("url", "text", "canonical", "theirs").mapInArrow(_unlike, "url STRING")


def _unlike(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        pairs = zip(*(column.to_pylist() for column in batch.columns), strict=True)
        urls = [url for url, text, named, theirs in pairs if not adds_nothing(url, text or "", named, theirs or "")]
        yield pa.record_batch({"url": pa.array(urls, pa.string())})


def dedup(
    crawldb: DataFrame,
    group: str = "none",
    unkept_extensions: Collection[str] = (),
    *,
    unlike: DataFrame | None = None,
    ignores_noindex: str = "false",
) -> DataFrame:
    """The rows whose verdict has changed. No winner is itself a duplicate. A copy that `pages` keeps goes first.

    The canonical links of the URLs in `unlike` do not count.
    """
    left_out = f"(noindex AND NOT {ignores_noindex})"
    left_out += f" OR {_EXTENSION} IN {sql_list(sorted(unkept_extensions))}" if unkept_extensions else ""
    live = crawldb.where(f"status IN {HELD_LIST} AND NOT is_sitemap AND (filtered IS NULL OR via IS NULL)")
    canonical = "nullif(canonical, url)"
    if unlike is not None:
        live = live.join(unlike.selectExpr("url", "true AS unlike"), "url", "left")
        canonical = f"IF(unlike, NULL, {canonical})"
    live = live.selectExpr(
        "url", "signature", f"{left_out} AS left_out", f"{_GROUPS[group]} AS kin", f"{canonical} AS canonical"
    )
    # A canonical link counts only if it ends at a page that we hold and that points no further.
    ends = live.where("canonical IS NULL AND NOT left_out").selectExpr("url AS canonical", "kin", "true AS honoured")
    live = live.join(ends, ["canonical", "kin"], "left")
    named = live.where("honoured").selectExpr("canonical AS url", "true AS named").distinct()
    rest = (
        live.where("honoured IS NULL").join(named, "url", "left").selectExpr("*", "named IS NOT NULL AS is_canonical")
    )
    by_signature = rest.selectExpr(
        "url", f"first(url) OVER (PARTITION BY signature, kin ORDER BY {_WINNER_FIRST}) AS winner"
    )
    by_canonical = live.where("honoured").join(by_signature.withColumnRenamed("url", "canonical"), "canonical")
    verdicts = by_signature.where("winner != url").selectExpr("url", "winner", "'same_signature' AS why")
    verdicts = verdicts.union(by_canonical.selectExpr("url", "winner", "'canonical' AS why"))
    rows = crawldb.where(f"status IN {HELD_LIST}").join(verdicts, "url", "left")
    return _with_verdict(rows.where("NOT winner <=> duplicate_of OR NOT why <=> IF(winner IS NULL, NULL, reason)"))


def release_orphans(crawldb: DataFrame) -> DataFrame:
    """The duplicates whose winner has gone, or no longer has the same content."""
    winners = crawldb.where("status IN ('fetched', 'notmodified')").selectExpr(
        "url AS held", "signature AS held_signature"
    )
    still = F.expr("duplicate_of = held AND (reason = 'canonical' OR signature = held_signature)")
    orphans = crawldb.where("status = 'duplicate'").join(winners, still, "left_anti")
    return _with_verdict(orphans.selectExpr("*", "NULL AS winner", "NULL AS why"))


def _with_verdict(rows: DataFrame) -> DataFrame:
    status = "IF(winner IS NULL, 'fetched', 'duplicate')"
    return rows_of(CRAWLDB, rows, {"status": status, "duplicate_of": "winner", "reason": "why"})
