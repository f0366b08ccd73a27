"""Hostdb: each host's counts, with the state that its last visit left."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.store.schemas import HOST_STATE, HOSTDB, STATUSES

_STATE_NAMES = [entry.name for entry in HOST_STATE]


def latest_states(hostdb: DataFrame, visits: DataFrame | None) -> DataFrame:
    states = hostdb.where("visited_at IS NOT NULL").select(_STATE_NAMES)
    if visits is None:
        return states
    both = states.unionByName(visits.select(_STATE_NAMES))
    return both.groupBy("host").agg(F.expr("max_by(struct(*), visited_at) AS state")).select("state.*")


def hostdb(crawldb: DataFrame, states: DataFrame) -> DataFrame:
    counts = [F.expr(f"count_if(status = '{status}') AS {status}") for status in STATUSES]
    hosts = crawldb.groupBy("host").agg(F.count("*").alias("urls"), *counts)
    return hosts.join(states, "host", "left").select(HOSTDB.names)
