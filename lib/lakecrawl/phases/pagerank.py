"""PageRank: choose the graph, rank it, and turn ranks into scores."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.errors import CrawlError
from lakecrawl.phases.sql import HELD_LIST, host_of, rows_of
from lakecrawl.settings.schema import PagerankSettings
from lakecrawl.store.schemas import CRAWLDB
from lakecrawl.urls.hosts import domain_of

MAX_ITERATIONS = 10_000


@dataclass(frozen=True)
class Solution:
    ranks: DataFrame
    nodes: int
    iterations: int
    # No rank is further than this from the exact one, even summed over all nodes.
    error_bound: float


def solve(
    edges: DataFrame,
    settings: PagerankSettings,
    *,
    blocks: int | None = None,
    iterations: int | None = None,
    hints: DataFrame | None = None,
    personalised: bool = False,
    report: Callable[[int, float], None] = lambda *_: None,
) -> Solution:
    """Rank a graph of 64-bit ids: in Spark over that many `blocks`, or else on the driver."""
    from lakecrawl.phases.rank_solvers import InSpark, OnDriver  # SciPy and pandas are slow to import

    damping = settings.damping
    solver = (
        InSpark(edges, hints, damping=damping, personalised=personalised, blocks=blocks)
        if blocks
        else OnDriver(edges, hints, damping=damping, personalised=personalised)
    )
    if not solver.totals.weight:
        raise CrawlError("none of the URLs to personalise on is in the link graph")
    for iteration in range(1, (iterations or MAX_ITERATIONS) + 1):
        error_bound = min(solver.iterate() * damping / (1 - damping), 2.0)
        report(iteration, error_bound)
        if not iterations and error_bound < settings.tolerance:
            break
    return Solution(solver.ranks(), solver.totals.nodes, iteration, error_bound)


def select_graph(linkdb: DataFrame, crawldb: DataFrame, *, graph: str, internal: bool, fetched_only: bool) -> DataFrame:
    """Distinct `source` and `target` names. Between hosts or domains, many links count as one."""
    edges = linkdb.select("source", "target")
    if fetched_only:
        edges = edges.join(crawldb.where(f"status IN {HELD_LIST}").selectExpr("url AS target"), "target", "left_semi")
    if not internal:
        edges = edges.where(f"{host_of('source')} != {host_of('target')}")
    if graph == "page":
        return edges
    return as_nodes(edges, graph, "source", "target").where("source != target").distinct()


def as_nodes(rows: DataFrame, graph: str, *names: str) -> DataFrame:
    """The named URL columns, as the graph's nodes."""
    if graph == "page":
        return rows.select(*names)
    hosts = rows.selectExpr(*(f"{host_of(name)} AS {name}" for name in names)).distinct()
    return hosts if graph == "host" else hosts.mapInArrow(_to_domains, hosts.schema)


def _to_domains(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        columns = [pa.array(map(domain_of, column.to_pylist()), pa.string()) for column in batch.columns]
        yield pa.RecordBatch.from_arrays(columns, schema=batch.schema)


def numbered(edges: DataFrame) -> DataFrame:
    return edges.selectExpr("xxhash64(source) AS source", "xxhash64(target) AS target")


def hints_from(last_ranks: DataFrame | None, favourites: DataFrame | None) -> DataFrame | None:
    nan = "double('NaN')"
    start = last_ranks and last_ranks.selectExpr("xxhash64(url) AS id", "rank AS start", f"{nan} AS weight")
    weights = favourites and favourites.selectExpr("xxhash64(url) AS id", f"{nan} AS start", "1D AS weight")
    return start.union(weights) if start and weights else start or weights


def named(ranks: DataFrame, edges: DataFrame, graph: str) -> DataFrame:
    names = edges.selectExpr("explode(array(source, target)) AS url").distinct()
    return names.join(ranks, F.xxhash64("url") == F.col("id")).withColumn("graph", F.lit(graph))


def rescore(crawldb: DataFrame, ranks: DataFrame, graph: str, nodes: int) -> DataFrame:
    """An average node scores 1, as a seed does. Seeds and sitemaps, which links need not reach, never lose."""
    key = "url" if graph == "page" else graph
    rows = crawldb.join(ranks.selectExpr(f"url AS {key}", "rank"), key, "left")
    score = f"coalesce(rank * {nodes}, 0)"
    return rows_of(
        CRAWLDB, rows, {"score": f"IF(status = 'unfetched' AND depth = 0, greatest(score, {score}), {score})"}
    )
