"""Requests that would bring nothing, and pages that only seem to have changed."""

import math
import secrets
import time
import uuid

import pytest

from lakecrawl import CrawlError
from lakecrawl.fetcher.expiry import Expiry
from lakecrawl.parsers.likeness import adds_nothing
from lakecrawl.urls.normalise import normalise
from tests.helpers import column, parse, policy_for
from tests.sites import Reply, challenge, page, redirect, robots
from tests.test_sitemaps import urlset

MANY = [f"/p/{number}" for number in range(300)]
FOLDERS = [f"{name}/" for name in ("about", "news", "shop", "team", "jobs")]


def lost(hit):
    """A not-found page in words that no list has."""
    return page(*FOLDERS, text=f"Sivua {hit.path} ei ole")


@pytest.mark.parametrize("count", [5, 20])
def test_a_soft_404_with_relative_links_ends_soon(fetch, serve, in_step, count):
    folders = [f"f{chr(97 + number)}/" for number in range(count)]
    site = serve({"/robots.txt": robots(""), "/": page(*folders), "*": lambda hit: page(*folders, text=hit.path + "?")})
    fetched = fetch(site.url())
    assert len(site.paths()) < 100
    assert "soft_404" in {attempt.reason for attempt in fetched}


@pytest.mark.parametrize("settings", [{}, pytest.param({"fetch.parse": False}, marks=pytest.mark.slow)])
def test_no_soft_404_is_a_page_but_a_page_that_stands_in_for_them_is(serve, new_crawl, settings):
    site = serve({"/robots.txt": robots(""), "/": page("/broken/", "/real", text="home"), "/real": page(), "*": lost})
    manual = page("intro", "more/", text="manual")
    other = serve({"/robots.txt": robots(""), "/": page("/docs/"), "/docs/intro": page(text="intro"), "*": manual})
    crawl = new_crawl(settings)
    crawl.run([site.url(), other.url()], pages=True)
    assert column(crawl, site, "url", "pages").keys() == {"/", "/real"}
    assert column(crawl, other, "url", "pages").keys() == {"/", "/docs/", "/docs/intro"}
    assert len(site.paths()) < 10


@pytest.mark.parametrize("refusal", [Reply(status=403, headers={"cf-mitigated": "challenge"}), challenge])
def test_a_site_that_challenges_every_request_is_left(fetch, serve, in_step, refusal):
    site = serve({"/robots.txt": robots(""), "/": page(*MANY), "*": refusal})
    fetched = fetch(site.url())
    assert len(site.paths()) == 25
    assert (fetched[site.url(MANY[-1])].outcome, fetched[site.url(MANY[-1])].reason) == ("deferred", "bot_challenge")


def test_a_ban_is_told_from_a_closed_folder(fetch, serve):
    home, closed = page(*MANY[:60], "/open"), Reply(status=403)
    folder = serve({"/robots.txt": robots(""), "/": home, "/open": page(), "*": closed})
    ban = serve({"/robots.txt": robots(""), "/": lambda hit: closed if len(ban.paths()) > 1 else home, "*": closed})
    fetched = fetch(folder.url(), ban.url())
    assert folder.url("/open") in fetched.pages()
    assert (fetched[ban.url("/open")].reason, len(ban.paths())) == ("site_blocks_us", 26)


def shop(serve, names, fruitful=()):
    index = "".join(f"<sitemap><loc>/{name}.xml</loc></sitemap>" for name in names)
    site = serve({"/robots.txt": robots("Sitemap: /index.xml"), "/docs/": page(), "/docs/orphan": page()})
    site.routes |= {"/index.xml": Reply(f"<sitemapindex>{index}</sitemapindex>"), "*": urlset("/shop/item")}
    site.routes |= {f"/{name}.xml": urlset("/docs/orphan") for name in fruitful}
    return site


NUMBERED = [f"products-{number}" for number in range(300)]
NAMED = [f"shop-{first}{second}" for first in "bcdfghklmnpqrst" for second in "bcdfghklmnpqrstvwxyz"]


@pytest.mark.parametrize(("names", "last"), [(NUMBERED, "pages"), (NAMED, "our-docs")], ids=["numbered", "named"])
@pytest.mark.parametrize("parses", [True, False])
def test_sitemaps_that_list_nothing_in_scope_are_sampled(fetch, serve, names, last, parses):
    site = shop(serve, [*names, last], fruitful=[last])
    listed = [] if parses else [site.url(f"/{name}.xml") for name in [*names, last]]
    fetched = fetch(site.url("/docs/"), parse=parses, sitemaps=listed)
    assert (len(site.paths()) < 24, f"/{last}.xml" in site.paths()) == (True, True)
    assert fetched[site.url(f"/{names[-1]}.xml")].reason == "sitemap_not_sampled"


def test_a_sample_that_brings_something_has_the_rest_read(fetch, serve):
    site = shop(serve, NUMBERED[:20], fruitful=NUMBERED[10:20])
    fetch(site.url("/docs/"))
    assert len(site.paths()) == len(set(site.paths())) == 23


def test_sitemaps_obey_exclusions_and_denylists(fetch, serve, tmp_path):
    (tmp_path / "denied").write_text("denied.localhost")
    site = shop(serve, ["shop", "pages"], fruitful=["pages"])
    site.routes["/robots.txt"] = robots("Sitemap: /index.xml\nSitemap: /shop-news.xml")
    fetch(site.url("/docs/"), settings={"scope.exclude": ["/shop"], "scope.include": ["/docs/"]})
    assert sorted(site.paths()) == ["/docs/", "/docs/orphan", "/index.xml", "/pages.xml"]
    policy = policy_for([], {"nutch.domain_denylist": tmp_path / "denied"})
    assert policy.sitemap_refusal("http://denied.localhost/map.xml") == "domain_denylist"


def test_barren_sitemaps_show_in_the_summary_and_are_not_read_daily(serve, new_crawl, capsys):
    site, crawl = shop(serve, NUMBERED), new_crawl()
    assert crawl.run(site.url("/docs/")).sitemaps["requests"] == len(site.paths()) - 1 == 11
    assert "Sitemaps:      11 requests" in capsys.readouterr().err
    site.hits.clear()
    crawl.run(add_days=2)
    assert site.paths() == ["/index.xml"]


@pytest.mark.parametrize("answer", [urlset("/orphan"), redirect("/wp-sitemap.xml")])
def test_the_usual_sitemap_is_found(fetch, serve, answer):
    site = serve({"/": page(), "/sitemap.xml": answer, "/wp-sitemap.xml": urlset("/orphan"), "/orphan": page()})
    assert site.url("/orphan") in fetch(site.url()).pages()


@pytest.mark.parametrize("answer", [Reply(status=404), page("/junk"), redirect("/")])
def test_a_missing_one_is_asked_for_once_and_leaves_no_row(fetch, serve, answer):
    site, hosts = serve({"/": page(), "/sitemap.xml": answer}), {}
    assert [attempt.datum.url for attempt in fetch(site.url(), hosts=hosts)] == [site.url()]
    fetch(site.url(), hosts=hosts, expiry=Expiry(time.time(), math.inf))
    assert site.counts() == {"/robots.txt": 2, "/": 2, "/sitemap.xml": 1}


@pytest.mark.parametrize("rules", ["Sitemap: /map", "User-agent: *\nDisallow: /*.xml"])
def test_it_is_not_tried_where_robots_txt_names_another_or_forbids_it(fetch, serve, rules):
    site = serve({"/robots.txt": robots(rules), "/": page()})
    fetch(site.url())
    assert "/sitemap.xml" not in site.counts()


@pytest.mark.parametrize("query", ["utm_source=x&utm_medium=y", "fbclid=1", "gclid=1", "UTM_Campaign=x", "mc_cid=1"])
def test_tracking_parameters_are_taken_off(query):
    assert normalise(f"http://a.example/p?{query}") == "http://a.example/p"
    assert normalise(f"http://a.example/p?id=1&{query}&ref=x") == "http://a.example/p?id=1&ref=x"


def test_a_trap_verdict_is_sampled_again_and_expires(fetch, serve, in_step):
    items, hosts = [f"/item/{uuid.uuid4()}" for _ in range(40)], {}
    site = serve({"/robots.txt": robots(""), "/": page(*items), "*": page(text="Out of stock")})

    def fetched(**options):
        return len(fetch(site.url(), hosts=hosts, **options).pages()) - 1

    assert (fetched(), fetched()) == (7, 2)
    trapped = dict(hosts)
    site.routes["*"] = lambda hit: page(text=hit.path)
    for ahead_s in (8 * 86_400, math.inf):
        hosts |= trapped
        assert fetched(expiry=Expiry(time.time(), ahead_s)) == 40


VOLATILE = [
    '<meta name="csrf-token" content="{}">',
    '<form method=post><input type=hidden name=token value="{}"></form>',
    '<script nonce="{0}">start("{0}")</script>',
    "<!-- rendered by {} -->",
    '<div id="widget-{}"></div>',
    '<link rel=stylesheet href="/site.{}.css">',
    '<a href="/logout?_wpnonce={}"></a>',
    '<a href="/next?t=1{}"></a><img src="/pixel?r=0{}">',
    '<a href="/next;jsessionid={}"></a>',
    '<a href="/cdn-cgi/l/email-protection#{}"></a>',
]


@pytest.mark.parametrize("markup", VOLATILE)
def test_markup_that_changes_on_every_response_is_not_signed(markup):
    def signed(url, **settings):
        token = secrets.token_hex(16)
        return parse(
            f"<p>The words of a page that is long enough {markup.format(token, token)}", url, settings=settings
        )

    assert signed("http://site.example/a").signature == signed("http://site.example/copy/of/a").signature
    assert len({signed("http://site.example/a", **{"parse.signature": "body"}).signature for _ in range(2)}) == 2


@pytest.mark.parametrize(
    "markup",
    [
        "<p>Price: {}",
        '<a href="/item?id={}">x</a>',
        '<p>x<img src="/photo{}.jpg">',
        "<title>{}</title><p>x",
        "<script>show({})</script>",
        "<pre>if a:\n{1}b</pre>",
    ],
)
def test_what_a_reader_would_notice_is_signed(markup):
    assert len({parse(markup.format(value, " " * value)).signature for value in (2, 4)}) == 2


MENU = "\n".join(f"Section {word} of the site" for word in range(80))
POSTS = "A first post about lakes and what lives in them.\nA second post about rivers."


@pytest.mark.parametrize(
    ("path", "text", "merged"),
    [
        ("/topic?print=1", f"Print view\n{POSTS}", True),
        ("/topic?from=mail", f"{MENU}\n{POSTS}\nWelcome back", True),
        ("/topic?page=1", f"{MENU}\n{POSTS}\nPage 1", True),
        ("/topic?page=2", f"{MENU}\nThanks!", False),
        ("/topic/page/2/", f"{MENU}\nThanks!", False),
        ("/other", f"{MENU}\n" + " ".join(f"word{number}" for number in range(50)), False),
        ("/other", "A page of its own", False),
    ],
)
def test_a_canonical_link_merges_only_pages_that_are_much_alike(path, text, merged):
    assert adds_nothing(f"http://a.example{path}", text, "http://a.example/topic", f"{MENU}\n{POSTS}") is merged


def test_a_home_page_that_quotes_a_page_does_not_stand_for_it():
    assert not adds_nothing("http://a.example/post", POSTS, "http://a.example/", f"{MENU}\n{POSTS}")
    assert adds_nothing("http://a.example/?id=start", f"{MENU}\nTrace", "http://a.example/", MENU)


def test_ignore_is_no_global_switch():
    for name in ("org", "co.uk", "github.io"):
        with pytest.raises(CrawlError, match="many owners"):
            policy_for([], {"hosts": {name: {"ignore": ["robots.txt"]}}})
