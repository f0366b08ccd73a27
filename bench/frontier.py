"""The share of true rank that each frontier order collects with a tenth of the fetches."""

import argparse
import shutil
from pathlib import Path

import networkx as nx
from deltalake import DeltaTable

from bench import measure, nginx
from bench import web as webs
from lakecrawl import Crawl


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    webs.add_arguments(parser)
    web = webs.from_arguments(parser.parse_args())
    folder, budget = Path(web.folder), web.pages // 10
    graph = nx.read_edgelist(folder / "graph.tsv", create_using=nx.DiGraph)
    ranks = nx.pagerank(graph, tol=1e-12)
    if (folder / "lakecrawl").exists():  # left by bench.crawl
        cost = measure.lakecrawl("pagerank", "--store", folder / "lakecrawl")
        found = DeltaTable(folder / "lakecrawl/linkdb").to_pandas(columns=["source", "target"], engine="datafusion")
        if sorted(found.itertuples(index=False, name=None)) != sorted(graph.edges):
            raise SystemExit("linkdb differs from the true graph")
        print(f"lakecrawl pagerank took {cost.wall_s:.1f} s; linkdb equals the true graph of {len(found):,} links")
    print(f"{'the best possible':42} {sum(sorted(ranks.values())[-budget:]):.1%}")
    in_rounds: dict[str, object] = {"generate.top_n": budget // 10}
    orders: dict[str, dict[str, object]] = {
        "score (OPIC)": {},
        "depth": {"generate.order": "depth"},
        "score (OPIC), in ten rounds": in_rounds,
        "depth, in ten rounds": in_rounds | {"generate.order": "depth"},
        "PageRank after each of ten rounds": in_rounds | {"pagerank.every_rounds": 1},
    }
    for name, settings in orders.items():
        shutil.rmtree(folder / "frontier", ignore_errors=True)
        with nginx.serve(web):
            crawl = Crawl(folder / "frontier", settings={"fetch.delay_s": 0, **settings}, progress=False)
            seconds = crawl.run(folder / "seeds.txt", limit=budget).seconds
        print(f"{name:42} {sum(ranks[url] for url in nginx.page_requests(web)):.1%}  {seconds:.0f} s")


if __name__ == "__main__":
    main()
