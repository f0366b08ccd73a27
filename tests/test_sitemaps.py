import gzip

from tests.helpers import json_lines, links_of, parse
from tests.sites import Reply, page, pauses, redirect, robots


def urlset(*urls, lastmod=""):
    entries = "".join(f"<url><loc>\n  {url}\n </loc><lastmod>{lastmod}</lastmod></url>" for url in urls)
    return Reply(f'\n<?xml version="1.0"?><urlset>{entries}</urlset>')


def test_public_sitemaps_and_feeds(data):
    for case in json_lines(data / "sitemaps/expected.jsonl"):
        parsed = parse((data / "sitemaps" / case["file"]).read_bytes(), url=case["served_at"], headers={})
        assert (parsed.is_sitemap, len(parsed.outlinks.urls)) == (True, case["url_count"]), case["file"]
        assert bool(parsed.special) == (case["kind"] == "index")


def test_escapes_and_comments():
    body = "<urlset><!-- <url><loc>/no</loc></url> --><url><loc><![CDATA[/a?x=1&y=2]]></loc></url>"
    body += "<url><loc>/b?x=1&amp;y=2&region=3</loc></url></urlset>"
    assert parse(body).outlinks.urls == ["http://site.example/a?x=1&y=2", "http://site.example/b?x=1&y=2&region=3"]


def test_sitemaps_in_robots_are_read_politely_and_within_scope(fetch, serve):
    site = serve({"/docs/": page(), "/docs/hidden": page()})
    site.routes["/robots.txt"] = robots(f"Sitemap: {site.url('/index.xml')}")
    site.routes["/index.xml"] = Reply("<sitemapindex><sitemap><loc>/sitemap.php</loc></sitemap></sitemapindex>")
    site.routes["/sitemap.php"] = Reply(
        gzip.compress(urlset(site.url("/docs/hidden"), site.url("/shop")).body.encode())
    )
    fetched = fetch(site.url("/docs/"), settings={"fetch.delay_s": 0.1})
    assert sorted(site.paths()) == ["/docs/", "/docs/hidden", "/index.xml", "/sitemap.php"]
    assert fetched[site.url("/docs/hidden")].datum.depth == 1
    assert min(pauses(site)) >= 0.1
    for settings in ({"scope.max_depth": 0}, {"scope.sitemaps": False}):
        assert fetch(site.url("/docs/"), settings=settings).pages() == {site.url("/docs/")}


def test_a_feed_as_a_seed_brings_its_own_sites_pages():
    feed = "<rss><channel><item><link>http://a.example/post</link></item><item><link>http://b.example/</link></item>"
    parsed = parse(feed, url="http://a.example/feeds/all", settings={"scope.mode": "prefix"})
    assert links_of(parsed) == {"http://a.example/post": None, "http://b.example/": "out_of_scope"}


def test_indexes_nest_only_so_deep(fetch, serve):
    site = serve({"*": lambda hit: Reply(f"<sitemapindex><sitemap><loc>{hit.path}x</loc></sitemap></sitemapindex>")})
    fetch(site.url("/s"), settings={"scope.sitemaps": False})
    assert len(site.paths()) == 6


def test_a_sitemap_that_redirects_to_a_page_does_not_swallow_it(fetch, serve):
    site = serve({"/robots.txt": robots("Sitemap: /map"), "/map": redirect("/en/"), "/en/": page("/more"), "*": page()})
    assert site.url("/more") in fetch(site.url()).pages()
