"""The solvers against answers that we did not write."""

import gzip

import networkx as nx
import pytest

from lakecrawl.phases.pagerank import solve
from lakecrawl.settings.schema import PagerankSettings
from tests.helpers import json_lines

NAN = float("nan")


def ranks_of(spark, edges, **options):
    solution = solve(spark.createDataFrame(sorted(edges), "source long, target long"), PagerankSettings(), **options)
    return {row.id: row for row in solution.ranks.collect()}, solution


def total_error(ranks, expected):
    assert ranks.keys() == expected.keys()
    return sum(abs(ranks[node]["rank"] - expected[node]) for node in expected)


@pytest.mark.parametrize("blocks", [None, 3])
def test_ldbc_cases(spark, data, blocks):
    folder = data / "pagerank"
    for case in json_lines(folder / "cases.jsonl"):
        lines = [list(map(int, line.split())) for line in (folder / case["graph"]).read_text().splitlines()]
        expected = {
            int(node): float(rank)
            for node, rank in map(str.split, (folder / case["expected"]).read_text().splitlines())
        }
        edges = {(source, target) for source, *targets in lines for target in targets}
        ranks, _ = ranks_of(spark, edges, iterations=case["iterations"], blocks=blocks)
        assert {node: row["rank"] for node, row in ranks.items()} == pytest.approx(expected, rel=1e-4)


def test_the_stanford_graph_matches_networkx_on_both_paths(spark, data):
    lines = gzip.decompress((data / "pagerank/wb-cs-stanford.smat.gz").read_bytes()).splitlines()[1:]
    graph = nx.DiGraph(tuple(map(int, line.split()[:2])) for line in lines)
    ranks, _ = ranks_of(spark, graph.edges)
    assert total_error(ranks, nx.pagerank(graph, tol=1e-14, max_iter=999)) < 1e-5
    assert sum(row["rank"] for row in ranks.values()) == pytest.approx(1, abs=1e-12)
    on_driver, in_spark = (ranks_of(spark, graph.edges, iterations=5, blocks=blocks)[0] for blocks in (None, 4))
    assert total_error(in_spark, {node: row["rank"] for node, row in on_driver.items()}) < 1e-12
    for node, row in in_spark.items():
        assert (row.in_degree, row.out_degree) == (graph.in_degree(node), graph.out_degree(node))


@pytest.mark.parametrize("blocks", [None, 5])
def test_personalised_ranks_and_a_warm_start(spark, blocks):
    graph = nx.DiGraph([(-7, 1), (1, 2), (2, -7), (2, 3), (8, 1)])  # some blocks have no edges, or no nodes
    expected = nx.pagerank(graph, personalization={1: 1, 8: 1}, tol=1e-14, max_iter=999)
    rows = [(node, rank, NAN) for node, rank in expected.items()] + [(node, NAN, 1.0) for node in (1, 8, 99)]
    hints = spark.createDataFrame(rows, "id long, start double, weight double")
    ranks, solution = ranks_of(spark, graph.edges, hints=hints, personalised=True, blocks=blocks)
    assert total_error(ranks, expected) < 1e-9
    assert solution.iterations == 1
