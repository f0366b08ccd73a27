from datetime import UTC, datetime, timedelta

from lakecrawl.phases.dedup import dedup
from lakecrawl.settings.schema import FocusSettings
from lakecrawl.store.schemas import CRAWLDB
from lakecrawl.store.tables import Tables
from lakecrawl.urls.focus import Focus
from tests.helpers import by_path, column
from tests.sites import Reply, page, robots
from tests.test_sitemaps import urlset

STAMP = "Mon, 01 Jan 2024 00:00:00 GMT"


def test_a_nightly_refresh(serve, new_crawl):
    def tagged(hit):
        return Reply(status=304) if hit.headers["If-None-Match"] == '"1"' else page(text="tagged", ETag='"1"')

    def dated(hit):
        return (
            Reply(status=304) if hit.headers["If-Modified-Since"] == STAMP else page(text="dated", Last_Modified=STAMP)
        )

    site = serve({"/tagged": tagged, "/dated": dated, "/news": page(text="1"), "/shy": page(text="shy")})
    site.routes |= {"/slow": page(text="slow"), "/": page("/tagged", "/dated", "/news", "/shy", "/slow")}
    crawl = new_crawl({"fetch.timeout_s": 0.5, "recrawl.max_retries": 1})
    crawl.run(site.url())
    scores = column(crawl, site, "score")

    shy = site.routes.pop("/shy")
    site.routes |= {"/news": page(text="2"), "/slow": Reply(wait_s=1)}
    assert crawl.run(refresh=True).outcomes == {"not_modified": 2, "success": 2, "not_found": 1, "retry": 3}
    same = dict.fromkeys(["/", "/tagged", "/dated"], "notmodified")
    assert column(crawl, site, "status") == same | {"/news": "fetched", "/shy": "gone", "/slow": "fetched"}

    site.routes |= {"/shy": shy, "/slow": page(text="slow")}
    assert crawl.run(refresh=True).pages == 6
    assert column(crawl, site, "status") == same | {"/news": "notmodified", "/shy": "fetched", "/slow": "notmodified"}
    assert column(crawl, site, "score") == scores
    assert site.counts()["/robots.txt"] == 3


def test_the_clock_a_lowered_interval_and_lastmod_make_pages_due(serve, new_crawl):
    site = serve({"/": page(), "/listed": page(text="x")})
    site.routes |= {"/robots.txt": robots("Sitemap: /map"), "/map": urlset("/listed", lastmod="2020-01-01")}
    crawl = new_crawl()

    def asked(crawl, **options):
        site.hits.clear()
        crawl.run(**options)
        return sorted(site.paths())

    assert crawl.run(site.url()).pages == 2
    site.routes["/map"] = urlset("/listed", lastmod=(datetime.now(UTC) + timedelta(days=9)).isoformat())
    assert asked(crawl, add_days=2) == ["/listed", "/map"]
    assert asked(crawl, add_days=31) == ["/", "/map"]  # /listed was unchanged, so its interval grew
    assert asked(new_crawl({"recrawl.interval_s": 1})) == ["/", "/listed", "/map"]


def test_a_copy_that_the_focus_keeps_wins(spark):
    same = {"status": "fetched", "signature": "same", "noindex": False, "is_sitemap": False}
    unkept = ["http://a.example/a.JSP", "http://a.example/b.jsp;x=y.html?z.html"]
    kept = same | {"url": "http://a.example/v.jsp/the-long-name-of-the-story.html?a.jsp", "canonical": unkept[0]}
    crawldb = Tables("", lambda: spark).frame(CRAWLDB.columns, [kept, *(same | {"url": url} for url in unkept)])
    focus = Focus(FocusSettings(extensions=("html",)))
    assert [focus.keeps(url, None) for url in [*unkept, kept["url"]]] == [False, False, True]
    marked = dedup(crawldb, "none", focus.unkept_extensions).collect()
    assert {row.url: row.duplicate_of for row in marked} == dict.fromkeys(unkept, kept["url"])


def test_dedup_picks_one_winner_whatever_the_order(spark):
    pages = {
        "http://a/index.html": ("1", None),
        "http://a/": ("1", None),
        "http://b/long/copy": ("1", None),
        "http://a/p?print": ("2", "http://a/the-page"),
        "http://a/the-page": ("3", "http://a/the-page"),
        "http://a/3": ("3", None),
        "http://a/to-copy": ("7", "http://a/missing"),
        "http://a/story": ("8", "http://a/"),
        "http://a/x": ("4", "http://a/y"),
        "http://a/y": ("5", "http://a/x"),
    }
    given = [
        {"url": url, "host": url[7], "status": "fetched", "signature": signature, "canonical": canonical}
        | {"is_sitemap": False, "noindex": False}
        for url, (signature, canonical) in pages.items()
    ]

    def losers(rows, group):
        unlike = spark.createDataFrame([("http://a/story",)], "url string")
        marked = dedup(Tables("", lambda: spark).frame(CRAWLDB.columns, rows), group, unlike=unlike).collect()
        return {row.url: row.duplicate_of for row in marked}

    within = {
        "http://a/index.html": "http://a/",
        "http://a/p?print": "http://a/the-page",
        "http://a/3": "http://a/the-page",
    }
    assert losers(given, "host") == within
    assert losers(given[::-1], "none") == within | {"http://b/long/copy": "http://a/"}


def test_a_canonical_link_merges_a_print_view_but_not_a_second_page(serve, new_crawl):
    def view(text, *links):
        return page(*links, text=text, head="<link rel=canonical href=/topic>")

    posts = "A first post about lakes, and what lives in them."
    site = serve({"/topic": view(posts, "?page=2", "?print"), "/topic?page=2": view("Thanks"), "*": view(posts)})
    crawl = new_crawl()
    crawl.run(site.url("/topic"), pages=True)
    assert column(crawl, site, "url", "pages").keys() == {"/topic", "/topic?page=2"}
    assert column(crawl, site, "reason")["/topic?print"] == "canonical"


def test_a_page_is_a_duplicate_only_while_its_winner_lives(serve, new_crawl):
    site = serve({"/": page("/a", "/a2", "/b", "/b2", "/c", "/c2")})
    site.routes |= {path: page(text=path[1]) for path in ("/a", "/a2", "/b", "/b2", "/c", "/c2")}
    crawl = new_crawl()
    crawl.run(site.url())
    assert crawl.dedup().duplicates == 3
    del site.routes["/a"]
    site.routes["/b"] = page(text="changed")
    crawl.run(refresh=True)
    db = by_path(crawl, site)
    assert [(db[path]["status"], db[path]["duplicate_of"]) for path in ("/a2", "/b2", "/c2")] == [
        ("fetched", None),
        ("fetched", None),
        ("duplicate", site.url("/c")),
    ]
