"""Politeness and the guards, as the server sees them."""

import ipaddress
import json
import time
from email.utils import formatdate

import pytest

from lakecrawl import CrawlError
from lakecrawl.urls.addresses import AddressGuard, is_private
from tests.helpers import by_path, column, rows
from tests.sites import Raw, Reply, in_turn, page, pauses, redirect, robots


def test_the_pause_holds_across_robots_redirects_and_retries(fetch, serve):
    site = serve(
        {
            "/robots.txt": redirect("/rules"),
            "/rules": robots(""),
            "/": page("/moved", "/flaky"),
            "/moved": redirect("/there"),
            "/flaky": in_turn(Reply(status=500), page()),
            "/there": page(),
        }
    )
    assert len(fetch(site.url(), settings={"fetch.delay_s": 0.25}).pages()) == 3
    assert len(site.hits) == 8
    assert min(pauses(site)) >= 0.25


def test_www_shares_its_hosts_queue(fetch, serve):
    sites = [serve({"*": page("/x")}, name=name, address="127.0.0.1") for name in ("a.localhost", "www.a.localhost")]
    fetch(*(site.url() for site in sites), settings={"fetch.delay_s": 0.2})
    assert len(pauses(*sites)) == 7
    assert min(pauses(*sites)) >= 0.2


@pytest.mark.parametrize(
    ("status", "retry_after", "wait_s"),
    [(429, lambda: "2", 2), (503, lambda: formatdate(time.time() + 3, usegmt=True), 1.9), (503, lambda: "soon", 1)],
)
def test_the_whole_host_backs_off_and_the_url_is_tried_again(fetch, serve, status, retry_after, wait_s):
    # The date is made as the server answers, since the crawl may take seconds to get there.
    answers = in_turn(lambda: Reply(status=status, headers={"Retry-After": retry_after()}), page)
    site = serve({"/": page("/a", "/b"), "/a": lambda hit: answers(hit)(), "/b": page()})
    assert len(fetch(site.url(), settings={"scope.sitemaps": False}).pages()) == 3
    assert site.paths() == ["/", "/a", "/b", "/a"]
    assert pauses(site)[2] >= wait_s


def test_a_dropped_connection_is_not_asked_again_out_of_turn(fetch, serve):
    site = serve({"/": in_turn(Raw(b""), page())})
    assert fetch(site.url()).pages() == {site.url()}
    assert pauses(site)[1] >= 1


def test_a_long_retry_after_puts_off_every_site_of_the_queue(fetch, serve):
    busy = serve({"*": Reply(status=429, headers={"Retry-After": 3600})})
    twin = serve({"*": page()}, address=busy.host)
    assert (fetch(busy.url(), twin.url())[twin.url()].reason, twin.hits) == ("retry_after", [])


def test_a_slow_host_gets_longer_pauses(fetch, serve):
    site = serve({"/": Reply("<a href=/a>", wait_s=1.2), "/a": page()})
    fetch(site.url())
    assert pauses(site)[1] >= 1.2


def test_an_overloaded_host_costs_a_bounded_number_of_requests(fetch, serve):
    site = serve({"/robots.txt": robots(""), "/": page(*map(str, range(50))), "*": Reply(status=503)})
    fetched = fetch(site.url(), settings={"fetch.max_host_failures": 2})
    assert len(site.paths()) == 3
    assert {fetched[site.url(f"/{n}")].outcome for n in range(50)} == {"deferred"}


def test_an_owner_can_allow_several_connections(fetch, serve):
    routes = {"/robots.txt": robots(""), "/": page(*map(str, range(12))), "*": Reply("x", wait_s=0.2)}
    own, other = serve(routes), serve(routes)
    settings = {"fetch.delay_s": 0.05, "hosts": {own.host: {"connections": 3, "delay_s": 0}}}
    fetch(own.url(), other.url(), settings=settings)
    assert max(sum(h.started <= hit.started < h.ended for h in own.hits) for hit in own.hits) == 3
    assert min(pauses(other)) >= 0.05


def test_crawl_delay_and_robots_are_kept_across_rounds_and_lists(serve, new_crawl):
    site, crawl = (
        serve({"/robots.txt": robots("User-agent: *\nCrawl-delay: 4"), "*": page()}),
        new_crawl({"scope.sitemaps": False}),
    )
    crawl.inject([site.url(), site.url("/a")])
    crawl.generate(top_n=1, num_fetchers=1), crawl.generate(num_fetchers=3)
    crawl.fetch(), crawl.fetch(), crawl.parse(), crawl.updatedb()
    assert site.counts() == {"/robots.txt": 1, "/": 1, "/a": 1}
    assert min(pauses(site)) >= 4
    [host] = rows(crawl, "hostdb")
    assert (host["delay_s"], host["origins"][0]["robots_status"]) == (4, 200)


def test_hosts_on_one_address_can_share_a_queue(serve, new_crawl):
    sites = [serve({"*": page("/x")}, address="127.0.0.1", name=name) for name in ("localhost", "127.0.0.1")]
    crawl = new_crawl({"fetch.queue_by": "ip", "fetch.delay_s": 0.2})
    assert crawl.run([site.url() for site in sites]).pages == 4
    assert min(pauses(*sites)) >= 0.2


def test_a_long_retry_after_is_kept_by_later_runs_and_a_dead_site_is_tried_again(serve, new_crawl):
    busy = serve({"/": page("/a", "/b"), "/a": Reply(status=429, headers={"Retry-After": 3600}), "/b": page()})
    down = serve({"/robots.txt": Reply(status=500), "/": page()})
    crawl = new_crawl()
    assert crawl.run([busy.url(), down.url()]).unfetched == {"retry_after": 2, "robots_http_500": 1}
    del down.routes["/robots.txt"]
    crawl.run(refresh=True, add_days=2)
    assert busy.paths() == ["/", "/a"]
    assert column(crawl, down, "status") == {"/": "fetched"}


PRIVATE = ["127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.0.1", "169.254.0.9", "100.64.0.1", "0.0.0.0", "224.0.0.1"]
PRIVATE += ["::1", "::", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::10.0.0.1"]


def test_address_rules():
    assert [text for text in PRIVATE if not is_private(ipaddress.ip_address(text))] == []
    guard = AddressGuard(["corp.example", "10.0.0.0/8"], ["192.168.0.1", "public.example"])
    assert guard.allows("any.example", "93.184.216.34")
    assert guard.allows("any.example", "2606:2800:220:1::1")
    assert guard.allows("wiki.corp.example", "172.16.0.1")
    assert guard.allows("any.example", "10.9.9.9")
    assert guard.allows("192.168.0.1", "192.168.0.1")
    assert not guard.allows("192.168.0.2", "192.168.0.2")
    assert not guard.allows("public.example", "192.168.0.1")
    assert not guard.allows("notcorp.example", "172.16.0.1")


def test_a_name_that_resolves_to_a_private_address_is_refused(fetch, serve):
    site = serve({"/": page()}, name="inside.localhost")
    attempt = fetch(site.url(), trusted=[])[site.url()]
    assert (attempt.outcome, attempt.reason, site.hits) == ("blocked", "private_address", [])
    assert "fetch.private_hosts" in attempt.detail


def test_robots_cannot_redirect_to_a_private_address(fetch, serve):
    inside = serve({"/": page()})
    site = serve({"/robots.txt": redirect(inside.url())})
    assert (fetch(site.url())[site.url()].reason, inside.hits) == ("private_address", [])


def test_a_redirect_to_a_private_address_is_refused_until_it_is_listed(serve, new_crawl, capsys):
    inside = serve({"/": page()})
    site = serve({"/": redirect(inside.url())})
    new_crawl().run(site.url())
    assert inside.hits == []
    assert "fetch.private_hosts" in capsys.readouterr().err
    assert new_crawl({"fetch.private_hosts": [inside.host]}).run().pages == 1


def test_one_of_many_seeds_that_redirects_elsewhere_brings_one_page(serve, new_crawl):
    large = serve({"*": page("/a", "/b")})
    moved, other = serve({"/": redirect(large.url())}), serve({"/": page()})
    crawl = new_crawl({"fetch.private_hosts": ["127.0.0.0/8"]})
    crawl.run([moved.url() + "\tteam=x", other.url()])
    assert large.paths() == ["/"]
    assert by_path(crawl, large)["/"]["metadata"] == [("team", "x")]


def test_secrets_go_to_their_host_alone_and_into_no_table_or_log(serve, new_crawl, monkeypatch, capsys):
    monkeypatch.setenv("TOKEN", "s3cret")
    elsewhere, other_port = serve({"*": page()}, address="127.0.0.5"), serve({"*": page()}, address="127.0.0.6")
    routes = {"/robots.txt": redirect(elsewhere.url("/r")), "/": page("/out", "/port", Set_Cookie="id=s3cret")}
    site = serve(routes | {"/out": redirect(elsewhere.url()), "/port": redirect(other_port.url())}, address="127.0.0.6")
    login = {"bearer_env": "TOKEN", "cookies_env": "TOKEN", "headers_env": {"X-Key": "TOKEN"}}
    crawl = new_crawl({"hosts": {site.host: login}, "scope.mode": "any", "fetch.private_hosts": [elsewhere.host]})
    assert crawl.run(site.url()).pages == 3
    assert {(hit.headers["Authorization"], hit.headers["X-Key"]) for hit in site.hits} == {("Bearer s3cret", "s3cret")}
    assert "s3cret" not in "".join(str(hit.headers) for hit in elsewhere.hits)
    assert {(hit.headers["Authorization"], hit.headers["X-Key"]) for hit in other_port.hits} == {(None, None)}
    stored = [rows(crawl, log.parent.name) for log in crawl.store.folder.glob("*/_delta_log")]
    assert "s3cret" not in json.dumps(stored, default=str) + capsys.readouterr().err
    monkeypatch.delenv("TOKEN")
    with pytest.raises(CrawlError, match="TOKEN is not set"):
        crawl.run()


def test_basic_credentials_and_a_users_session(fetch, serve, monkeypatch):
    def log_in(session):
        session.auth, session.headers["X-Team"] = ("u", "p"), "search"

    monkeypatch.setenv("LOGIN", "u:p")
    basic, own = serve({"/": page()}), serve({"/": page("/a", Set_Cookie="k=v"), "/a": page()})
    fetch(
        basic.url(), own.url(), settings={"hosts": {basic.host: {"basic_env": "LOGIN"}, own.host: {"session": log_in}}}
    )
    assert {hit.headers["Authorization"] for hit in basic.hits + own.hits} == {"Basic dTpw"}
    assert (own.hits[-1].headers["X-Team"], own.hits[-1].headers["Cookie"]) == ("search", "k=v")
