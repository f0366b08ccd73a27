"""A doubtful answer never replaces a good page."""

import secrets
import time
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from lakecrawl import CrawlError
from lakecrawl.cli.main import main
from lakecrawl.parsers.html import Document
from tests.helpers import by_path, column, rows
from tests.sites import Reply, challenge, cut, page, redirect, robots

NAMES = [f"/story-{letter}" for letter in "abcdefghijkl"]
RULES = robots("User-agent: *\nContent-Signal: ai-train=no\nDisallow: /private")
FORM = "<title>Members</title><form method=post><input type=password></form><a href=/register>Join</a>"


def story(path, head=""):
    token = f"<meta name=csrf-token content={secrets.token_hex(16)}>"
    words = f"This is the tale of {path.strip('/') or 'home'}, told at some length. " * 12
    links = [*NAMES, "/missing", "/private", "/moved"] if path == "/" else ["/"]
    return page(*links, text=words, head=f"<title>Tale of {path[1:]}</title>{token}{head}")


def healthy(names=NAMES):
    routes = {path: lambda hit: story(hit.path) for path in ["/", "/private", *names]}
    return routes | {"/robots.txt": RULES, "/moved": redirect(NAMES[0])}


def everywhere(answer, **others):
    return {"*": answer} | {f"/{path}": reply for path, reply in others.items()}


BAD_NIGHTS = {
    "404": everywhere(Reply(status=404)),
    "401": everywhere(Reply(status=401)),
    "400": everywhere(Reply(status=400)),
    "410 behind a cached home page": healthy([]) | everywhere(Reply(status=410)),
    "robots.txt behind a browser check": everywhere(Reply(status=403, headers={"cf-mitigated": "challenge"})),
    "403": everywhere(Reply(status=403)),
    "sign-in redirect": everywhere(redirect("/login", 302), login=Reply(FORM), register=page(text="Join us")),
    "sign-in form": everywhere(Reply(FORM)),
    "maintenance redirect": everywhere(redirect("/maintenance", 302), maintenance=Reply(status=503)),
    "redirect to a parking page": everywhere(redirect("/parked"), parked=page("/offer", text="For sale"), offer=page()),
    "maintenance notice": everywhere(Reply("<h1>We are down for maintenance</h1>")),
    "unknown notice": everywhere(lambda hit: page("/status", text=f"Huoltokatko {secrets.token_hex(8)} " * 20)),
    "error in each page": everywhere(lambda hit: page(text=f"Fatal error in {hit.path[::-1]}")),
    "browser check": everywhere(challenge),
    "browser check with noindex": everywhere(lambda hit: challenge(head="<meta name=robots content=noindex>")),
    "empty bodies": everywhere(Reply("")),
    "blank pages": everywhere(Reply("<html><body></body></html>")),
    "soft 404": everywhere(Reply("<title>Page not found</title>")),
    "cut transfers": healthy([]) | dict.fromkeys(["/", *NAMES], cut(story("/").body, 300)),
    "corrupt bodies": healthy([]) | everywhere(Reply(b"\x1f\x8bbroken" * 9, headers={"Content-Encoding": "gzip"})),
    "noindex": healthy() | dict.fromkeys(NAMES, lambda hit: story(hit.path, "<meta name=robots content=noindex>")),
    "disallow all": healthy() | {"/robots.txt": robots("User-agent: *\nDisallow: /")},
}


def feed_since(crawl, version):
    table = DeltaTable(crawl.store.folder / "pages")
    if table.version() == version:
        return []
    feed = pa.table(table.load_cdf(version + 1).read_all()).to_pylist()
    return sorted((row["url"], row["_change_type"]) for row in feed if row["_change_type"] != "update_preimage")


def version_of(crawl):
    return DeltaTable(crawl.store.folder / "pages").version()


def test_one_bad_night_of_every_kind_changes_nothing(serve, new_crawl, capsys):
    sites = {name: serve(healthy()) for name in BAD_NIGHTS}
    crawl = new_crawl()
    assert crawl.run([site.url() for site in sites.values()], pages=True).in_doubt == []
    crawl.dedup(group="host"), crawl.pages(), crawl.invertlinks()
    version, links = version_of(crawl), sorted(map(repr, rows(crawl, "linkdb")))
    known = {row["url"]: row["status"].replace("notmodified", "fetched") for row in rows(crawl, "crawldb")}
    assert len(rows(crawl, "pages")) == 13 * len(sites)

    for name, site in sites.items():
        site.routes = BAD_NIGHTS[name]
    result = crawl.run(refresh=True, pages=True)
    crawl.invertlinks()
    changed = feed_since(crawl, version)
    assert {name: [c for c in changed if site.origin in c[0]] for name, site in sites.items()} == {n: [] for n in sites}
    assert sorted(map(repr, rows(crawl, "linkdb"))) == links
    now = {row["url"]: row["status"].replace("notmodified", "fetched") for row in rows(crawl, "crawldb")}
    assert {url: status for url, status in now.items() if status == "fetched"}.keys() <= known.keys()
    assert now.keys() == known.keys()
    in_doubt = {site["host"] for site in result.in_doubt}
    assert [name for name, site in sites.items() if site.host not in in_doubt] == []
    assert "more sites are in doubt" in capsys.readouterr().err

    site, url = sites["404"], sites["404"].url(NAMES[0])
    assert {doubt["host"] for doubt in crawl.stats().in_doubt} == in_doubt
    assert (crawl.why(url).in_doubt, crawl.why(url).reason) == (True, "http_404")
    assert f"--accept {site.host}" in crawl.why(url).story[-1]
    soon = datetime.now(UTC) + timedelta(hours=6)
    assert [row["url"] for row in rows(crawl, "crawldb") if row["doubt"] and row["next_fetch_at"] > soon] == []
    crawl.clean()
    assert [name for name, site in sites.items() if b"the tale" not in crawl.body(site.url(NAMES[0]))] == []

    accepted = crawl.run(accept=site.host, pages=True)
    assert feed_since(crawl, version) == sorted((site.url(path), "delete") for path in ["/", *NAMES])
    assert {doubt["host"] for doubt in accepted.in_doubt} == in_doubt - {site.host}
    with pytest.raises(CrawlError, match="holds no page of"):
        crawl.run(accept="other.example")


@pytest.mark.slow
def test_a_month_of_nightly_crawls_sends_only_true_changes(serve, new_crawl):
    """Two sites take the bad nights in turn, some of them back to back, while the others really change."""
    first, second, closing, pruned, shy = (serve(healthy()) for _ in range(5))
    crawl = new_crawl({"recrawl.interval_s": 3600, "recrawl.adaptive": False}, progress=False)
    crawl.run([site.url() for site in (first, second, closing, pruned, shy)])
    crawl.dedup(group="host"), crawl.pages()
    kinds = [kind for name, kind in BAD_NIGHTS.items() if name != "403"] + [BAD_NIGHTS["403"]]
    every_page = ["/", *NAMES]
    for night in range(1, 31):
        expected, version = [], version_of(crawl)
        first.routes = kinds[night // 2] if night % 2 else healthy()
        second.routes = kinds[-1 - night // 3] if night % 3 and night // 3 != 1 else healthy()
        if night == 3:
            closing.routes = BAD_NIGHTS["404"]
        if night == 8:
            expected += [(closing.url(path), "delete") for path in every_page]
        if night == 5:
            del pruned.routes[NAMES[3]]
            expected += [(pruned.url(NAMES[3]), "delete")]
        if night == 11:
            pruned.routes[NAMES[4]] = page(text="Told anew, and at as much length as before. " * 12)
            expected += [(pruned.url(NAMES[4]), "update_postimage")]
        if night == 20:
            shy.routes = BAD_NIGHTS["disallow all"]
            shy.hits.clear()
        if night == 21:
            expected += [(shy.url(path), "delete") for path in every_page]
        crawl.run(add_days=night, pages=True)
        assert feed_since(crawl, version) == sorted(expected), night
    assert shy.paths() == []


def test_a_page_that_is_due_alone_is_judged_by_controls(serve, new_crawl):
    pruned, down = serve(healthy()), serve(healthy())
    crawl = new_crawl()
    crawl.run(
        [
            site.url(path) + "\tnutch.fetchInterval=1" * (path != "/")
            for site in (pruned, down)
            for path in ("/", NAMES[5])
        ]
    )
    del pruned.routes[NAMES[5]]
    down.routes = BAD_NIGHTS["404"]
    pruned.hits.clear()
    assert [site["host"] for site in crawl.run(add_days=0.5).in_doubt] == [down.host]
    assert [column(crawl, site, "status")[NAMES[5]] for site in (pruned, down)] == ["gone", "fetched"]
    assert sorted(pruned.paths()) == ["/", *NAMES[:2], NAMES[5], NAMES[5]]


def test_losses_at_the_end_of_a_round_are_checked_before_they_are_believed(serve, new_crawl):
    pruned, failing = serve(healthy()), serve(healthy())
    crawl = new_crawl()
    crawl.run([pruned.url(), failing.url()])
    pruned.routes, routes = healthy(NAMES[:8]), healthy()
    failing.hits.clear()
    failing.routes = everywhere(lambda hit: len(failing.hits) < 14 and answer_of(routes.get(hit.path), hit))
    assert [site["host"] for site in crawl.run(refresh=True).in_doubt] == [failing.host]
    gone = [[name for name in NAMES if column(crawl, site, "status")[name] == "gone"] for site in (pruned, failing)]
    assert gone == [NAMES[8:], []]


def answer_of(route, hit):
    return route(hit) if callable(route) else route


def test_urls_that_are_first_tried_on_a_bad_night_are_tried_again(serve, new_crawl):
    sites = [serve(healthy()), serve(healthy())]
    crawl = new_crawl()
    crawl.run([site.url() for site in sites], limit=2)
    sites[0].routes, sites[1].routes = BAD_NIGHTS["404"], BAD_NIGHTS["sign-in redirect"]
    crawl.run()
    sites[0].routes = sites[1].routes = healthy()
    crawl.run(add_days=1)
    assert {column(crawl, site, "status")[name] for site in sites for name in NAMES} == {"fetched"}


def slow_or_not(body, charset):
    time.sleep(5 * (b"slow" in body))
    return Document(text=body.decode(), links=[("/linked", "", "L", None)])


@pytest.mark.slow
def test_a_parser_that_times_out_keeps_what_it_read_before(serve, new_crawl):
    def answer(text):
        return Reply(text, headers={"Content-Type": "text/x-own", "ETag": text})

    site = serve({"/": answer("first"), "/linked": answer("slow, but read")})
    new_crawl({"plugins.parsers": {"text/x-own": slow_or_not}}).run(site.url(), pages=True)
    site.routes["/"] = answer("slow")
    crawl = new_crawl({"plugins.parsers": {"text/x-own": slow_or_not}, "parse.timeout_s": 0.5})
    crawl.run(refresh=True, pages=True), crawl.parse(again=True), crawl.clean(), crawl.pages()
    datum = by_path(crawl, site)["/"]
    assert (datum["reason"], datum["etag"]) == ("parser_timeout", "first")
    assert (datum["next_fetch_at"] - datum["fetched_at"]).days <= 1
    assert column(crawl, site, "text", "pages") == {"/": "first", "/linked": "slow, but read"}
    assert (crawl.text(site.url("/linked")), crawl.invertlinks().links) == ("slow, but read", 1)


def test_a_first_crawl_keeps_a_fragment_and_no_notice(serve, new_crawl):
    site, crawl = serve({"/": cut(story("/").body, 900), "*": challenge, "/robots.txt": RULES}), new_crawl()
    assert crawl.run(site.url(), pages=True).in_doubt[0]["reason"] == "bot_challenge"
    datum = by_path(crawl, site)["/"]
    assert (datum["reason"], (datum["next_fetch_at"] - datum["fetched_at"]).days) == ("cut_transfer", 1)
    assert (column(crawl, site, "truncated", "content"), len(rows(crawl, "pages"))) == ({"/": True}, 1)


def test_the_summary_says_why_a_crawl_came_to_nothing_and_its_advice_works(serve, new_crawl, capsys):
    shy = serve({"*": lambda hit: story(hit.path, "<meta name=robots content='noindex,nofollow'>")})
    closed = serve(BAD_NIGHTS["disallow all"])
    narrow = serve({"/start/here": page("/elsewhere")})
    crawl = new_crawl()
    result = crawl.run([shy.url(), closed.url(), narrow.url("/start/here")])
    causes = {shy.url(): "nofollow", closed.url(): "robots_denied", narrow.url("/start/here"): "out_of_scope"}
    assert {seed["url"]: seed["reason"] for seed in result.barren_seeds} == causes
    advice = f"""--set 'hosts."{shy.host}".ignore=["nofollow", "noindex"]'"""
    assert advice in capsys.readouterr().err
    main(["crawl", "--store", str(crawl.store.folder)])
    assert "lakecrawl crawl --refresh" in capsys.readouterr().err
    owned = {shy.host: {"ignore": ["nofollow", "noindex"]}, closed.host: {"ignore": ["robots.txt"]}}
    new_crawl({"hosts": owned}).run(), crawl.dedup(group="host"), crawl.pages()
    assert [set(NAMES) <= column(crawl, site, "url", "pages").keys() for site in (shy, closed)] == [True, True]


@pytest.mark.slow
def test_a_catalog_keeps_its_pages_through_a_bad_night_of_separate_phases(serve, new_crawl, catalog):
    site, crawl = serve(healthy()), new_crawl(store=catalog)
    crawl.run(site.url())
    site.routes = BAD_NIGHTS["browser check"] | {
        NAMES[0]: Reply(status=404),
        NAMES[1]: redirect("/new"),
        "/new": page(),
    }
    crawl.generate(add_days=31), crawl.fetch(), crawl.parse()
    assert [(doubt["reason"], doubt["kept"]) for doubt in crawl.updatedb().in_doubt] == [("bot_challenge", 13)]
    assert crawl.pages().pages == 13
    assert crawl.why(site.url(NAMES[1])).reason == "redirect"
