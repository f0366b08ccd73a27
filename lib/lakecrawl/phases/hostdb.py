"""Hostdb: each host's counts, with the state that its last visit left."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.store.schemas import HOSTDB, STATE_NAMES, STATUSES


def latest_states(hostdb: DataFrame, visits: DataFrame | None) -> DataFrame:
    states = hostdb.where("visited_at IS NOT NULL").select(STATE_NAMES)
    if visits is None:
        return states
    both = states.unionByName(visits.select(STATE_NAMES))
    return both.groupBy("host").agg(F.expr("max_by(struct(*), visited_at) AS state")).select("state.*")


def count_urls(crawldb: DataFrame) -> DataFrame:
    counts = [F.expr(f"count_if(status = '{status}') AS {status}") for status in STATUSES]
    return crawldb.groupBy("host").agg(F.count("*").alias("urls"), *counts)


def recount_urls(hostdb: DataFrame, gains: DataFrame) -> DataFrame:
    """What `count_urls` would give, from the last counts and the URLs `gained` since by each `host` and `status`."""
    names = ["urls", *STATUSES]
    by_status = (f"IF(status = '{status}', gained, 0)" for status in STATUSES)
    rows = hostdb.select("host", *names).union(gains.selectExpr("host", "gained", *by_status))
    return rows.groupBy("host").agg(*(F.sum(name).alias(name) for name in names))


def hostdb(counts: DataFrame, states: DataFrame) -> DataFrame:
    return counts.join(states, "host", "left").select(HOSTDB.names)
