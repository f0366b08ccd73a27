"""stats, why, show, sql, check and report, on one crawl."""

import json
import subprocess
import sys

import pytest

from lakecrawl import Crawl, CrawlError
from lakecrawl.cli.main import main
from lakecrawl.phases.sql import host_of
from lakecrawl.store.tables import Tables
from tests.sites import Reply, Site, page, redirect
from tests.test_cycle import known_site

MARKUP = "<script>document.title='hit'</script>\x1b[31m"


@pytest.fixture(scope="module")
def site():
    served = Site(known_site())
    served.routes |= {"/deep": page("/x.zip", "/away", "/it's", "/copy", text="deep"), "/copy": served.routes["/new"]}
    served.routes |= {"/away": redirect("http://far.example/"), "/it's": Reply(f"<title>{MARKUP}</title>")}
    yield served
    served.close()


@pytest.fixture(scope="module")
def crawl(site, spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("looks") / "a store's [1] 100%"
    made = Crawl(folder, spark=spark, settings={"fetch.delay_s": 0, "scope.exclude": [r"\.zip$"]})
    made.run(site.url())
    made.dedup()
    return made


def test_stats(crawl, site):
    stats = crawl.stats()
    assert stats.statuses == {"fetched": 6, "redir_perm": 2, "gone": 1, "blocked": 1, "duplicate": 1}
    assert stats.seed_outcomes == [{"url": site.url(), "status": "fetched", "reason": None, "pages": 7}]
    assert stats.due == {"within a day": 1, "within a month": 9, "later": 1}
    assert stats.bytes_on_disk["content"] > 0


@pytest.mark.parametrize(
    ("url", "reason", "path", "words"),
    [
        ("/", None, ["/"], "It is a seed"),
        ("/private", "robots_denied", ["/", "/b", "/private"], "(Disallow: /private)"),
        ("/missing", "http_404", ["/", "/a", "/missing"], "answered 404"),
        ("/copy", "same_signature", ["/", "/a", "/deep", "/copy"], "duplicate of"),
        ("/x.zip", "excluded", ["/", "/a", "/deep", "/x.zip"], r"scope.exclude (\.zip$)"),
        ("http://elsewhere.example/", "out_of_scope", ["/", "http://elsewhere.example/"], "widen scope.mode"),
        ("http://far.example/", "out_of_scope", ["/", "/a", "/deep", "/away", "http://far.example/"], "The redirect"),
        ("/a/", "never_seen", [], "does know"),
        ("/private/unseen", "robots_denied", [], "No page or sitemap"),
    ],
)
def test_why(crawl, site, url, reason, path, words):
    answer = crawl.why(site.url(url) if url[0] == "/" else url)
    assert (answer.reason, [step.removeprefix(site.origin) for step in answer.path]) == (reason, path)
    assert words in " ".join(answer.story)


def test_show_and_the_cached_page(crawl, site):
    shown = crawl.show(site.url("/a#part"))
    assert (shown.datum["depth"], shown.history[0]["http_status"], shown.headers["content-type"]) == (
        1,
        200,
        "text/html",
    )
    assert [link["source"] for link in shown.inlinks] == [site.url()]
    assert crawl.body(site.url("/a")) == site.routes["/a"].body.encode()
    assert crawl.text(site.url("/a")).startswith("第一")
    with pytest.raises(CrawlError, match="lakecrawl why"):
        crawl.body(site.url("/missing"))


def test_sql(crawl):
    assert crawl.sql("SELECT count(*) AS n FROM outlinks WHERE skipped = 'excluded'").to_pylist() == [{"n": 1}]
    assert crawl.sql("FROM ranks").num_rows == 0
    with pytest.raises(CrawlError, match="the tables are"):
        crawl.sql("SELECT * FROM crawl_db")


def test_check_follows_redirects_and_stores_nothing(crawl, site):
    before = sorted(crawl.store.folder.rglob("*"))
    checked = crawl.check(site.url("/old"))
    assert ([hop["outcome"] for hop in checked.hops], checked.text) == (["moved", "success"], "new")
    assert crawl.check(site.url("/private")).hops[0]["outcome"] == "robots_denied"
    assert sorted(crawl.store.folder.rglob("*")) == before


def test_each_prints_safely_and_as_json_while_a_writer_holds_the_store(crawl, site, capsys, tmp_path):
    url = site.url("/it's")
    commands = [
        ["stats"],
        ["why", url],
        ["show", url],
        ["show", url, "--text"],
        ["sql", "FROM content"],
        ["check", url],
    ]
    with crawl.store.writing():
        for command in [*commands, ["report", str(tmp_path / "report.html")]]:
            main([*command, "--store", str(crawl.store.folder)])
            assert "\x1b" not in (printed := capsys.readouterr().out)
            assert printed
            main([*command, "--store", str(crawl.store.folder), "--json"])
            assert json.loads(capsys.readouterr().out)["phase"] == command[0]


def test_looking_loads_no_spark(crawl):
    check = "import sys; from lakecrawl.cli.main import main; main(); assert 'pyspark' not in sys.modules"
    subprocess.run([sys.executable, "-c", check, "stats", "--store", crawl.store.folder], check=True, env={})


def test_the_report_names_broken_links_and_their_pages(crawl, site, tmp_path):
    crawl.report(tmp_path / "report.html")
    broken = (tmp_path / "report.html").read_text().partition("Broken links")[2]
    assert f"<td>{site.url('/missing')}<td>http_404<td class=n>1<td>{site.url('/a')}" in broken


@pytest.mark.slow
def test_spark_gives_the_same_answers_as_duckdb(crawl, site, spark, tmp_path):
    def answers():
        crawl.report(tmp_path / "report.html")
        report = (tmp_path / "report.html").read_text().partition("<main>")[2]
        return crawl.stats(), crawl.why(site.url("/x.zip")), crawl.show(site.url("/it's")), report

    local = answers()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(crawl.store, "tables", Tables(crawl.store.tables.location, lambda: spark))
        assert answers() == local


@pytest.mark.parametrize("host", ["a.example", "127.0.0.1", "[2001:db8::1]"])
def test_both_dialects_read_a_host_from_a_url(crawl, spark, host):
    query = "SELECT " + ", ".join(host_of(f"'http://{host}{port}/a]b'") for port in ("", ":8080"))
    assert [cell[0].as_py() for cell in crawl.sql(query).columns] == list(spark.sql(query).first()) == [host] * 2
