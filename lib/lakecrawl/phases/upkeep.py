"""What clean, purge and parse --again change."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.phases.sql import HELD_LIST, host_of, rows_of
from lakecrawl.store.schemas import CRAWLDB, SIGNATURE_NAMES, Table, sql_text


def superseded(copies: DataFrame, crawldb: DataFrame, parse_data: DataFrame) -> DataFrame:
    """`segment` and `url` of each copy that a later whole and readable copy, in the same table, has replaced."""
    keys = copies.select("segment", "url")
    readable = parse_data.where(
        "(error IS NULL OR error IN ('unsupported_type', 'nothing_in_scope')) AND NOT truncated"
    ).select("segment", "url")
    current = crawldb.selectExpr("content_segment AS segment", "url")
    current = current.join(keys, ["segment", "url"], "left_semi").join(readable, ["segment", "url"], "left_semi")
    return keys.join(current.withColumnRenamed("segment", "latest"), "url").where("segment < latest").drop("latest")


def on_host(table: Table, host: str) -> str | None:
    """The condition for a table's rows that belong to the host or its www. twin."""
    names = f"({sql_text(host)}, {sql_text('www.' + host)})"
    if "host" in table.names and "url" not in table.names:
        return f"host IN {names}"
    tests = [
        # The first test only spares most rows the pattern.
        f"contains({name}, {sql_text(host)}) AND ({host_of(name)} IN {names} OR {name} IN {names})"
        for name in ("url", "source", "target")
        if name in table.names
    ]
    return " OR ".join(tests) or None


def signed_again(crawldb: DataFrame, signatures: DataFrame) -> DataFrame:
    """The rows that have a new signature, with it."""
    found = signatures.groupBy("url").agg(F.expr("max(struct(*)) AS new"))
    return rows_of(CRAWLDB, crawldb.join(found, "url"), {name: f"new.{name}" for name in SIGNATURE_NAMES})


def reparsed(crawldb: DataFrame, parses: DataFrame) -> DataFrame:
    """The pages whose current copy was parsed again, with what that found."""
    found = parses.where("kind = 'signature'").select(
        "url", F.col("segment").alias("content_segment"), F.struct("*").alias("new")
    )
    values = {name: f"new.{name}" for name in (*SIGNATURE_NAMES, "canonical", "noindex", "opt_outs")}
    last_answer_is_this_copy = f"status IN {HELD_LIST} AND status != 'duplicate' AND retries = 0 AND doubt IS NULL"
    values["reason"] = f"IF({last_answer_is_this_copy}, new.error, reason)"
    return rows_of(CRAWLDB, crawldb.join(found, ["url", "content_segment"]), values)
