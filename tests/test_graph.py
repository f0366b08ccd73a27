"""The link graph of real crawls, and its exports."""

import base64
import hashlib
import re

import networkx as nx
import pytest

from lakecrawl import CrawlError
from tests.helpers import column, rows
from tests.sites import Reply, in_turn, page, redirect, robots


def links(crawl, site):
    return {
        tuple(row[end].removeprefix(site.origin) for end in ("source", "target")): row["count"]
        for row in rows(crawl, "linkdb")
    }


def pairs(path, site):
    return [tuple(line.replace(site.origin, "").split("\t")) for line in path.read_text().splitlines()]


def test_a_drawn_topology_then_its_changes(serve, new_crawl, tmp_path):
    site = serve(
        {
            "/robots.txt": robots("User-agent: *\nDisallow: /no"),
            "/": page("/a", "/a#part", "/old", "/b", "#top", head="<link rel=stylesheet href=/css>"),
            "/old": redirect("/older", 302),
            "/older": redirect("/b"),
            "/a": page("/b", "/index.html", "/loop"),
            "/b": Reply("<a href=/end>The end</a><a href=/old>me</a><a rel=nofollow href=/a>a</a><a href=/no>x</a>"),
            "/end": in_turn(Reply(status=500), page(text="end")),
            "/loop": redirect("/loop2"),
            "/loop2": redirect("/loop"),
        }
    )
    site.routes["/index.html"] = site.routes["/"]
    crawl = new_crawl()
    crawl.run(site.url()), crawl.dedup()
    result = crawl.pagerank(update_scores=True)
    expected = {("/", "/a"): 2, ("/", "/b"): 2, ("/a", "/b"): 1, ("/a", "/"): 1, ("/a", "/loop"): 1}
    expected |= {("/b", "/end"): 1, ("/b", "/no"): 1}
    assert links(crawl, site) == expected
    assert "The end" in [row["anchor"] for row in rows(crawl, "linkdb")]
    true_ranks = nx.pagerank(nx.DiGraph(list(expected)), tol=1e-12)
    assert column(crawl, site, "rank", "ranks") == pytest.approx(true_ranks, abs=1e-5)
    assert result.top[0]["url"] == site.url("/b")
    assert column(crawl, site, "score")["/b"] == pytest.approx(6 * true_ranks["/b"], abs=1e-4)

    crawl.export("degrees", tmp_path / "d")
    assert pairs(tmp_path / "d/in_degree.txt", site) == [
        ("/b", "2"),
        *((p, "1") for p in ["/", "/a", "/end", "/loop", "/no"]),
    ]
    assert pairs(tmp_path / "d/out_degree.txt", site)[:4] == [("/a", "3"), ("/", "2"), ("/b", "2"), ("/end", "0")]
    crawl.export("degrees", tmp_path / "d", everything=True)
    assert pairs(tmp_path / "d/in_degree.txt", site)[:2] == [("/b", "3"), ("/a", "2")]
    crawl.export("graph", tmp_path / "g.tsv", where="count > 1")
    assert sorted(pairs(tmp_path / "g.tsv", site)) == [("/", "/a"), ("/", "/b")]
    crawl.export("graph", tmp_path / "g.graphml")
    assert nx.read_graphml(tmp_path / "g.graphml").edges[site.url(), site.url("/a")] == {"count": 2}
    with pytest.raises(CrawlError, match="the columns are source, target"):
        crawl.export("graph", tmp_path / "g.tsv", where="nothing = 1")

    crawl.export("crawl-log", tmp_path / "crawl.log")
    log = {fields[3].removeprefix(site.origin): fields for fields in map(str.split, (tmp_path / "crawl.log").open())}
    assert {len(fields) for fields in log.values()} == {12}
    assert (log["/"][4:7], log["/no"][1], log["/end"][11]) == (["-", "-", "text/html"], "-9998", "2t")
    assert (log["/older"][1], log["/older"][4:6]) == ("301", ["LR", site.url("/old")])
    assert log["/b"][9] == "sha1:" + base64.b32encode(hashlib.sha1(site.routes["/b"].body.encode()).digest()).decode()
    assert re.fullmatch(
        r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z #\d{3} \d{17}\+\d+", " ".join(log["/"][i] for i in (0, 7, 8))
    )

    # / is not sent again, so its links must follow the redirect's change by themselves.
    site.routes |= {"/": Reply(status=304), "/older": redirect("/end"), "/a": page("/end"), "/b": Reply(status=410)}
    crawl.run(refresh=True), crawl.invertlinks()
    assert links(crawl, site) == {("/", "/a"): 2, ("/", "/b"): 1, ("/", "/end"): 1, ("/a", "/end"): 1}


def test_graph_options(serve, new_crawl):
    first, second = serve(), serve()
    far = ["http://a.far.example/", "http://b.far.example/"]
    first.routes |= {"/": page("/x", second.url(), *far), "/x": page(second.url())}
    second.routes["/"] = page(first.url("/x"))
    crawl = new_crawl({"pagerank.every_rounds": 1})
    crawl.run([first.url(), second.url()])
    assert len(rows(crawl, "ranks")) == 5

    def degrees(**options):
        crawl.pagerank(**options)
        return {row["url"]: row["in_degree"] for row in rows(crawl, "ranks")}

    assert degrees(graph="domain") == {first.host: 1, second.host: 1, "far.example": 1}
    assert degrees(graph="host", distributed=True, iterations=2)["a.far.example"] == 1
    assert degrees(internal=False, fetched_only=True) == {first.url(): 0, first.url("/x"): 1, second.url(): 2}
    crawl.pagerank(personalise=[second.url()])
    assert column(crawl, first, "rank", "ranks")["/"] < 1e-5
    with pytest.raises(CrawlError, match="none of the URLs"):
        crawl.pagerank(personalise=["http://unknown.example/"])


@pytest.mark.parametrize(("order", "expected"), [("depth", "/a"), ("length(url)", "/longest")])
def test_other_orders(serve, new_crawl, order, expected):
    site = serve({"/": page("/a", "/longest", "/z"), "*": page()})
    new_crawl({"generate.order": order}).run(site.url(), limit=2)
    assert site.paths() == ["/", expected]
    with pytest.raises(CrawlError, match=r"generate\.order"):
        new_crawl({"generate.order": "popularity"}).generate()
