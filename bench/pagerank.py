"""Twenty PageRank iterations on one graph: on the driver, in Spark, and with GraphFrames."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from lakecrawl.phases.pagerank import solve
from lakecrawl.settings.schema import PagerankSettings
from lakecrawl.steps.graph import EDGES_PER_BLOCK
from lakecrawl.store import jars, jvm, session

ITERATIONS = 20
GRAPHFRAMES = "io.graphframes:graphframes-spark4_2.13:0.12.3"


def build(folder: Path, nodes: int, edges: int) -> None:
    """Skewed in-degrees, a hub that nearly every page links to, and a tenth of the pages dangling."""
    rng = np.random.default_rng(1)
    sources = rng.integers(0, nodes * 9 // 10, int(edges * 1.1))
    targets = np.where(rng.random(len(sources)) < 0.1, 0, (nodes * rng.random(len(sources)) ** 3).astype(np.int64))
    pairs = np.sort(rng.permutation(np.unique(sources * nodes + targets))[:edges])
    folder.mkdir(parents=True)
    for number, part in enumerate(np.array_split(pairs, 8)):
        pq.write_table(pa.table({"source": part // nodes, "target": part % nodes}), folder / f"{number}.parquet")


def with_graphframes(spark: SparkSession, edges: DataFrame) -> DataFrame:
    from graphframes import GraphFrame

    nodes = edges.selectExpr("explode(array(source, target)) AS id").distinct()
    return GraphFrame(nodes, edges.toDF("src", "dst")).pageRank(0.15, maxIter=ITERATIONS).vertices


def run_one(way: str, folder: Path) -> None:
    conf = {}
    if way == "graphframes":
        found = jars.resolve(GRAPHFRAMES, Path(tempfile.mkdtemp(dir=folder.parent)), jars.NOT_NEEDED)
        conf = {
            "spark.jars": ",".join(map(str, found)),
            "spark.driver.memory": "12g",
            "spark.sql.artifact.isolation.enabled": "true",
        }
    spark = session.get_session(print, large=True, conf=conf)
    edges = spark.read.parquet(str(folder))
    count = edges.count()
    began = time.monotonic()
    if way == "graphframes":
        ranks = with_graphframes(spark, edges)
    else:
        blocks = max(jvm.cores(), -(-count // EDGES_PER_BLOCK)) if way == "distributed" else None
        ranks = solve(edges, PagerankSettings(), iterations=ITERATIONS, blocks=blocks).ranks
    ranks.write.mode("overwrite").parquet(f"{folder}-{way}")
    print(time.monotonic() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("bench/work"))
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--edges", type=int, default=20_000_000)
    parser.add_argument("--ways", nargs="+", default=["driver", "distributed", "graphframes"])
    parser.add_argument("--one", help=argparse.SUPPRESS)
    args = parser.parse_args()
    folder = args.work.resolve() / f"graph-{args.nodes}-{args.edges}"
    if args.one:
        return run_one(args.one, folder)
    if not folder.exists():
        build(folder, args.nodes, args.edges)
    seconds, first = {}, None
    for way in args.ways:  # each in a new JVM, whose start is not timed
        command = [sys.executable, "-m", "bench.pagerank", *sys.argv[1:], "--one", way]
        seconds[way] = float(subprocess.check_output(command).split()[-1])
        table = pq.read_table(f"{folder}-{way}").sort_by("id")
        ranks = table["pagerank" if way == "graphframes" else "rank"].to_numpy()
        first = ranks if first is None else first
        difference = np.abs(ranks / ranks.sum() - first / first.sum()).sum()
        print(f"{way:12} {seconds[way]:6.1f} s   differs from the first by {difference:.1e}")
    for way in [way for way in seconds if "graphframes" in seconds and way != "graphframes"]:
        print(f"{way} is {seconds['graphframes'] / seconds[way]:.1f}x as fast as GraphFrames")


if __name__ == "__main__":
    main()
