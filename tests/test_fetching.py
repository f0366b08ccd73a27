"""The engine against real servers, without Spark."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakecrawl.phases.fetch import share
from tests.sites import Reply, page, pauses, redirect, robots, tls_site


@pytest.mark.parametrize(
    ("status", "outcome"),
    [
        (200, "success"),
        (301, "moved"),
        (308, "moved"),
        (302, "temp_moved"),
        (303, "temp_moved"),
        (307, "temp_moved"),
        (400, "gone"),
        (410, "gone"),
        (404, "not_found"),
        (401, "access_denied"),
        (403, "retry"),
        (500, "retry"),
        (204, "retry"),
        (304, "retry"),  # we asked for no such thing
    ],
)
def test_status_table(fetch, serve, status, outcome):
    site = serve({"/": Reply("" if status in (204, 304) else "words", status, headers={"Location": "/next"})})
    assert fetch(site.url())[site.url()].outcome == outcome


def test_one_connection_serves_a_host_and_says_who_we_are(fetch, serve):
    site = serve({"/": page("/a", "/b"), "/a": page(), "/b": page()})
    fetch(site.url(), settings={"agent.name": "mybot", "agent.contact": "bot@site.example"})
    assert len(site.hits) == 5
    assert len({hit.port for hit in site.hits}) == 1
    assert {hit.headers["User-Agent"] for hit in site.hits} == {"mybot/0.1.0 (+bot@site.example)"}


def test_many_slow_hosts_are_fetched_at_once(fetch, serve):
    sites = [serve({"/": Reply("slow", wait_s=0.9)}) for _ in range(40)]
    assert len(fetch(*(site.url() for site in sites), settings={"scope.sitemaps": False}).pages()) == 40
    assert max(site.hits[-1].started for site in sites) < min(site.hits[-1].ended for site in sites)


def test_robots_rules_and_crawl_delay(fetch, serve):
    site = serve({"/robots.txt": robots("User-agent: *\nCrawl-delay: 0.3\nDisallow: /no"), "*": page("/no", "/yes")})
    assert fetch(site.url())[site.url("/no")].outcome == "robots_denied"
    assert site.paths() == ["/", "/yes"]
    assert min(pauses(site)) >= 0.3


def test_a_crawl_delay_past_the_limit_keeps_us_out(fetch, serve):
    site = serve({"/robots.txt": robots("User-agent: *\nCrawl-delay: 86400"), "/": page()})
    assert fetch(site.url())[site.url()].reason == "crawl_delay_too_long"
    assert site.paths() == []


def test_redirects_and_refreshes_stop_at_the_limit(fetch, serve):
    def onward(hit):
        number = int(hit.path[1:] or 0) + 1
        return redirect(f"/{number}") if number % 2 else page(head=f'<meta http-equiv=refresh content="0;/{number}">')

    site = serve({"/robots.txt": robots(""), "*": onward})
    assert fetch(site.url(), settings={"fetch.max_redirects": 4})[site.url("/4")].reason == "too_many_redirects"
    assert site.paths() == ["/", "/1", "/2", "/3", "/4"]


def test_the_time_box_leaves_the_rest(fetch, serve):
    site = serve({"*": page(*map(str, range(50)))})
    began = time.time()
    fetched = fetch(site.url(), settings={"fetch.delay_s": 0.2}, seconds=1.5)
    assert 1 <= len(fetched.pages()) <= 7
    assert site.hits[-1].started < began + 2.5


def test_a_body_is_cut_at_max_bytes(fetch, serve):
    site = serve({"/": Reply("<p>" + "x" * 5000)})
    attempt = fetch(site.url(), settings={"fetch.max_bytes": 1000})[site.url()]
    assert (len(attempt.response.body), attempt.page.truncated) == (1000, True)


def test_tls_is_verified(fetch, serve, authority):
    site = tls_site(serve, {"/": page()}, authority)
    assert fetch(site.url())[site.url()].reason == "tls_failed"
    assert site.hits == []
    assert fetch(site.url(), settings=authority.settings).pages() == {site.url()}


@given(st.integers(0, 1000), st.dictionaries(st.integers(0, 9), st.integers(1, 100), min_size=1))
def test_a_budget_is_shared_out_exactly(total, sizes):
    parts = share(total, sizes)
    assert sum(parts.values()) == total
    assert total < sum(sizes.values()) or all(parts[key] >= size for key, size in sizes.items())
