"""Whole crawls and single phases, on real Spark and Delta."""

from collections import Counter
from unittest.mock import Mock

import pyarrow as pa
import pytest
from deltalake import write_deltalake

from lakecrawl import Crawl, CrawlError
from lakecrawl.fetcher.frontier import url_hash
from lakecrawl.phases import hostdb
from lakecrawl.phases.placing import partition_keys
from lakecrawl.scoring import Opic
from lakecrawl.store.schemas import STATUSES, TABLES
from tests.helpers import by_path, column, rows
from tests.sites import Reply, page, redirect, robots

KNOWN_ANSWER = {
    "/": ("fetched", 0, ""),
    "/a": ("fetched", 1, "L"),
    "/b": ("fetched", 1, "L"),
    "/old": ("redir_perm", 1, "L"),
    "/new": ("fetched", 1, "LR"),
    "/deep": ("fetched", 2, "LL"),
    "/missing": ("gone", 2, "LL"),
    "/private": ("blocked", 2, "LL"),
}


def known_site():
    return {
        "/robots.txt": robots("User-agent: *\nDisallow: /private"),
        "/": page("/a", "/b", "/old", "/a#again", "http://elsewhere.example/", head="<title>Home</title>"),
        "/a": page("/deep", "/missing", text="第一"),
        "/b": page("/private", "/"),
        "/old": redirect("/new"),
        "/new": page(text="new"),
        "/deep": page(text="deep"),
    }


def answer_of(crawl, site):
    return {path: (row["status"], row["depth"], row["hop_path"]) for path, row in by_path(crawl, site).items()}


@pytest.mark.parametrize("settings", [{}, {"fetch.parse": False, "parse.parser": "html5lib"}])
def test_a_site_with_a_known_answer(serve, new_crawl, settings):
    site, crawl = serve(known_site()), new_crawl(settings)
    result = crawl.run(site.url())
    assert answer_of(crawl, site) == KNOWN_ANSWER
    assert site.counts() == Counter(known_site().keys() | {"/missing", "/sitemap.xml"})
    assert (result.pages, result.stopped, result.rounds) == (5, "done", 3 if settings else 1)
    assert result.reasons == {"http_404": 1, "robots_denied": 1}
    assert result.skipped_links == {"out_of_scope": 1}
    db = by_path(crawl, site)
    assert (db["/new"]["via"], db["/missing"]["reason"]) == (site.url("/old"), "http_404")
    assert [db[path]["score"] for path in ("/a", "/new", "/deep")] == pytest.approx([1 / 3, 1 / 3, 1 / 6])
    assert by_path(crawl, site, "content")["/a"]["body"] == known_site()["/a"].body.encode()
    assert by_path(crawl, site, "parse_data")["/"]["title"] == "Home"
    assert [(host["urls"], host["fetched"]) for host in rows(crawl, "hostdb")] == [(8, 5)]
    assert crawl.run(site.url()).rounds == 0
    if not settings:
        assert [row.url for row in crawl.table("parse_text").where("text LIKE '%第一%'").collect()] == [site.url("/a")]
        assert crawl.table("crawldb").schema["url"].metadata["comment"] == "Normalised URL"
        assert all(isinstance(rows(crawl, name), list) for name in TABLES)


@pytest.mark.slow
def test_the_ways_of_a_large_crawldb_give_the_same_answer(serve, new_crawl, monkeypatch):
    for limit in ("store.local.WORTH_NARROWING", "store.local.WORTH_TASKS", "steps.update.WORTH_NARROWING"):
        monkeypatch.setattr(f"lakecrawl.{limit}", 0)
    monkeypatch.setattr("lakecrawl.phases.hostdb.recount_urls", recount := Mock(wraps=hostdb.recount_urls))
    site, crawl = serve(known_site()), new_crawl({"generate.top_n": 5})
    assert crawl.run(site.url()).rounds == 2
    assert answer_of(crawl, site) == KNOWN_ANSWER
    assert crawl.table("crawldb").where("fetched_at <= now()").count() == len(rows(crawl, "crawldb")) == 8

    def counts_are_true():
        counted = {(row["host"], name): row[name] for row in rows(crawl, "hostdb") for name in STATUSES if row[name]}
        return counted == Counter((row["host"], row["status"]) for row in rows(crawl, "crawldb"))

    assert (recount.call_count, counts_are_true()) == (1, True)
    crawl.inject([serve({"/": page()}).url()])  # the last counts know nothing of this
    crawl.run()
    assert (recount.call_count, counts_are_true()) == (1, True)


def test_phases_one_by_one_remember_their_settings(serve, new_crawl, spark):
    site = serve(known_site())
    new_crawl({"scope.exclude": ["/b$"]}).inject([site.url()])
    crawl = Crawl(new_crawl().store.folder, spark=spark)
    assert crawl.fetch().segment is None
    name = crawl.generate().segment
    with pytest.raises(CrawlError, match="too early"):
        crawl.updatedb(name)
    assert crawl.fetch().outcomes == {"success": 1}
    assert rows(crawl, "parse_text") == []
    assert crawl.parse().parsed == 1
    assert crawl.updatedb().statuses == {"fetched": 1, "unfetched": 2}
    assert [step(name).segment for step in (crawl.fetch, crawl.parse, crawl.updatedb)] == [None] * 3
    assert [(row["state"], row["pages"]) for row in rows(crawl, "segments")] == [("updated", 1)]
    assert Crawl(crawl.store.folder, unset=["scope.exclude"]).settings.scope.exclude == ()

    narrower = new_crawl({"scope.exclude": ["/a$"]})
    assert {row["url"] for row in listed(crawl, narrower.generate())} == {site.url("/b"), site.url("/old")}
    assert column(crawl, site, "reason")["/a"] == "excluded"
    assert narrower.generate(filtered=False).generated == 1


def test_inject_keeps_updates_or_overwrites(new_crawl, spark):
    crawl, url = new_crawl(), "http://a.example/"

    def after(seeds, mode):
        crawl.inject(seeds, mode=mode)
        [row] = rows(crawl, "crawldb")
        return row["score"], row["interval_s"], dict(row["metadata"])

    assert after([url, f"{url}\tnutch.score=5\tnutch.fetchInterval=60\ta=1"], "keep") == (5, 60, {"a": "1"})
    assert after([f"{url}\tnutch.score=7\tb=2"], "keep") == (5, 60, {"a": "1"})
    assert after([f"{url}\tnutch.score=7\tb=2"], "update") == (7, 60, {"a": "1", "b": "2"})
    frame = spark.createDataFrame([("HTTP://A.example", 3), ("nonsense", 1), (None, 1)], "URL string, score int")
    assert after(frame, "overwrite") == (3, 30 * 86_400, {})


SCORED = [
    f"http://{host}.example/{n}\tnutch.score={base + n}"
    for host, base in [("a.x", 100), ("b.x", 50), ("c", 0)]
    for n in range(6)
]


def listed(crawl, result):
    return [row for row in rows(crawl, "crawl_generate") if row["segment"] == result.segment]


def test_generate_takes_the_global_best_once_until_they_are_abandoned(new_crawl):
    crawl = new_crawl()
    crawl.inject(SCORED)
    first, second = crawl.generate(top_n=7, num_fetchers=3), crawl.generate(top_n=2)
    assert sorted(row["score"] for row in listed(crawl, first)) == [55, 100, 101, 102, 103, 104, 105]
    assert len({(row["site"], row["fetch_list"]) for row in listed(crawl, first)}) == 2
    assert len({row["fetch_list"] for row in listed(crawl, first)}) == 2
    assert sorted(row["score"] for row in listed(crawl, second)) == [53, 54]
    assert second.segment > first.segment
    assert crawl.generate(add_days=8).generated == 18
    assert [row["state"] for row in rows(crawl, "segments")] == ["abandoned", "abandoned", "generated"]


@pytest.mark.parametrize("cap", [100, 1])
def test_a_score_threshold_changes_nothing(new_crawl, monkeypatch, cap):
    monkeypatch.setattr("lakecrawl.steps.generate.WORTH_A_THRESHOLD", 0)
    crawl = new_crawl({"generate.max_count": cap})
    crawl.inject([f"http://h{score // 50}.example/{score}\tnutch.score={score}" for score in range(400)])
    scores = sorted(row["score"] for row in listed(crawl, crawl.generate(top_n=3)))
    assert scores == ([397, 398, 399] if cap == 100 else [299, 349, 399])


def test_generate_caps_domains_and_fits_the_time_box(new_crawl):
    crawl = new_crawl({"generate.max_count": 2, "generate.count_by": "domain", "fetch.queue_by": "domain"})
    crawl.inject(SCORED)
    chosen = listed(crawl, crawl.generate())
    assert {row["score"]: row["queue"] for row in chosen} == {
        105: "x.example",
        104: "x.example",
        5: "c.example",
        4: "c.example",
    }
    timed = {"fetch.delay_s": 10, "fetch.round_s": 25, 'hosts."b.x.example".delay_s': 1}
    crawl = new_crawl(timed, unset=["generate", "fetch.queue_by"])
    assert Counter(row["site"][0] for row in listed(crawl, crawl.generate())) == {"a": 3, "b": 6, "c": 3}


def wide_site(name="", size=30):
    return {"/robots.txt": robots(""), "*": lambda hit: page(*map(str, range(size)), text=name + hit.path)}


def test_budgets_are_exact(serve, new_crawl):
    sites = [serve(wide_site()), serve(wide_site())]
    crawl = new_crawl({"scope.max_pages": 15, "scope.max_pages_per_host": 9})
    assert crawl.run([site.url() for site in sites], limit=5).pages == 5
    assert sum(len(site.paths()) for site in sites) == 5
    result = crawl.run()
    assert sum(len(site.paths()) for site in sites) == 15
    assert max(len(site.paths()) for site in sites) <= 9
    assert result.unfetched.keys() <= {"max_pages", "max_pages_per_host"}
    assert sum(result.unfetched.values()) == 62 - 15


def test_max_depth_counts_links_and_not_redirects(serve, new_crawl):
    site, crawl = serve(known_site()), new_crawl({"scope.max_depth": 1, "fetch.store_content": False})
    assert crawl.run(site.url()).skipped_links["max_depth"] == 4
    assert answer_of(crawl, site) == {path: row for path, row in KNOWN_ANSWER.items() if row[1] <= 1}
    assert (len(rows(crawl, "content")), len(rows(crawl, "parse_text"))) == (0, 4)


def test_a_round_of_several_slices_fetches_each_page_once(serve, new_crawl):
    site = serve(wide_site(size=12))
    crawl = new_crawl({"fetch.delay_s": 0.15, "fetch.slice_s": 0.9, "fetch.parse": True})
    crawl.inject(site.url()), crawl.generate()
    assert crawl.fetch().pages == 13
    assert rows(crawl, "segments")[0]["slices"] > 1
    assert set(site.counts().values()) == {1}


class Alphabetical(Opic):
    def sort_value(self, score):
        from pyspark.sql import functions

        return -functions.ascii(functions.substring("url", -1, 1))

    def distribute(self, score, url, targets, anchors):
        return [7.0] * len(targets)


def test_a_users_scorer_steers_the_crawl(serve, new_crawl):
    site = serve({"/": page("/z", "/b", "/m"), "*": Reply("leaf")})
    crawl = new_crawl({"scoring.scorer": Alphabetical})
    crawl.run(site.url(), limit=2)
    assert site.paths() == ["/", "/b"]
    assert column(crawl, site, "score")["/z"] == 7


def test_other_seeds_never_merge_by_accident(new_crawl):
    new_crawl().inject("http://a.example/")
    with pytest.raises(CrawlError, match=r"(?s)another crawl.*--store.*inject"):
        new_crawl({"scope.mode": "any"}).run("http://127.0.0.1:1/")
    assert new_crawl().settings.scope.mode == "prefix"


def test_somebody_elses_table_is_never_taken_over(new_crawl, tmp_path):
    write_deltalake(tmp_path / "crawl/pages", pa.table({"mine": [1]}))
    with pytest.raises(CrawlError, match="another table named pages"):
        new_crawl().inject("http://a.example/")


def test_a_session_that_we_did_not_start_is_left_as_found(spark, tmp_path):
    theirs = spark.newSession()
    theirs.sql("SELECT 1").collect()  # Delta sets options of its own at the first query
    before = theirs.conf.getAll
    crawl = Crawl(tmp_path / "crawl", spark=theirs)
    crawl.inject("http://a.example/"), crawl.generate()
    assert set(theirs.conf.getAll.items()) ^ set(before.items()) == set()
    assert theirs.catalog.listTables() == []


def test_our_hashes_equal_sparks(spark):
    url, keys = "http://a.example/x", partition_keys(7)
    row = spark.sql(f"SELECT xxhash64('{url}'), transform(array{tuple(keys)}, k -> pmod(hash(k), 7))").first()
    assert tuple(row) == (url_hash(url), list(range(7)))
