"""Answers that are not the page, as one fetch task sees them."""

import gzip
import json
import math
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakecrawl.fetcher.expiry import Expiry
from tests.helpers import parse
from tests.sites import Reply, challenge, cut, in_turn, page, redirect, robots

STORY = "<title>Story</title><a href=/first>first</a>" + "<p>Some words of a story." * 60 + "<a href=/last>last</a>"
MENU = "".join(f"<a href=/section{number}>Section {number}</a>" for number in range(12))
FORM = "<form method=post><input name=user><input type=password name=pass></form>"
RULES = "User-agent: *\nContent-Signal: ai-train=no\nDisallow: /private"


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (challenge().body, "bot_challenge"),
        (challenge(head="<meta name=robots content=noindex>").body, "bot_challenge"),
        ("<title>Just a moment...</title><noscript>Enable JavaScript and cookies to continue", "bot_challenge"),
        ("<p>Checking your browser before accessing site.example.", "bot_challenge"),
        ("<title>Making sure you're not a bot!</title>", "bot_challenge"),
        ("<p>Bitte bestätigen Sie, dass Sie ein Mensch sind.", "bot_challenge"),
        ("<p>正在验证您是否是真人。", "bot_challenge"),
        ("<script src='https://ct.captcha-delivery.com/c.js'></script>", "bot_challenge"),
        ("<h1>Down for maintenance</h1><p>Back at six.", "maintenance_notice"),
        ("<p>Briefly unavailable for scheduled maintenance. Check back in a minute.", "maintenance_notice"),
        ("<p>Sorry, we're performing some maintenance at the moment.", "maintenance_notice"),
        ("<h1>We'll be back soon!</h1>", "maintenance_notice"),
        ("<h1>Error establishing a database connection</h1>", "maintenance_notice"),
        ("<h1>Wartungsarbeiten</h1>", "maintenance_notice"),
        ("<p>ただいまメンテナンス中です。", "maintenance_notice"),
        ("", "empty_body"),
        (" \r\n", "empty_body"),
        (f"<title>Page not found | Shop</title>{MENU}", "soft_404"),
        (f"<title>404 - Seite nicht gefunden</title>{MENU}", "soft_404"),
        ("<h1>Oops! That page can't be found.</h1>", "soft_404"),
        (f"<title>Sign in · Shop</title>{MENU}{FORM}", "sign_in_page"),
        (f"<p>Members only{FORM}", "sign_in_page"),
        ("<meta http-equiv=refresh content='0; /login?next=/a'>", "sign_in_page"),
    ],
)
def test_a_notice_is_no_page_and_leads_nowhere(body, reason):
    parsed = parse(body, "http://site.example/a")
    assert (parsed.reason, parsed.outlinks.followed()) == (reason, [])


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/a", "<title>Verifying you are human</title>" + "<p>An essay on what such checks cost their readers." * 30),
        ("/a", f"<title>Contact</title>{MENU}<p>Please verify you are human"),
        ("/blog/verifying-you-are-human", "<h1>Verifying you are human</h1><p>A short post."),
        ("/a", "<h1>Bicycle maintenance</h1><p>Oil the chain."),
        ("/a", "<h1>News</h1><p>The pool is closed for maintenance.<p>The site will be down for maintenance in May."),
        ("/a", "<h1>Kettle</h1><p>This product is temporarily unavailable."),
        ("/status/404", "<title>404 Not Found</title><p>What this status means."),
        ("/a", "<title>Module not found: five fixes</title>"),
        ("/a", "<title>Room 404</title>"),
        ("/a", f"<title>Forum</title>{MENU}{FORM}"),
        ("/a", f"<title>Change your password</title>{FORM}{FORM}"),
        ("/login", f"<title>Sign in</title>{FORM}"),
        ("/a", "<html><body></body></html>"),
    ],
)
def test_a_page_that_only_resembles_a_notice_is_a_page(path, body):
    assert parse(body, f"http://site.example{path}").error is None


def test_the_words_of_notices_can_be_turned_off():
    assert parse(challenge().body, settings={"parse.detect_notices": False}).error is None


@pytest.mark.slow
def test_no_labelled_page_with_content_is_taken_for_a_notice(data):
    cases = [json.loads(line) for line in gzip.decompress((data / "wcxb/truth.jsonl.gz").read_bytes()).splitlines()]
    bodies = {case["url"]: data / f"wcxb/html/{case['id']}.html.gz" for case in cases if case["main_content"]}
    errors = {url: parse(gzip.decompress(path.read_bytes())).error for url, path in bodies.items()}
    assert (len(errors) > 1300, {url: error for url, error in errors.items() if error}) == (True, {})


@given(st.lists(st.sampled_from(["404", "not found", " ", "<input type=password ", "<p>", "|", "é", "<title>"])))
def test_any_jumble_gets_a_known_reason(pieces):
    assert parse("".join(pieces)).reason in (None, "empty_body", "soft_404", "sign_in_page")


def test_a_cut_transfer_is_tried_again(fetch, serve):
    site = serve({"/": in_turn(cut(STORY, 900), Reply(STORY)), "*": page()})
    fetched = fetch(site.url())
    assert [(a.outcome, a.reason) for a in fetched][:2] == [("retry", "cut_transfer"), ("success", None)]
    assert site.url("/last") in fetched.pages()


def test_a_fragment_is_kept_only_without_a_whole_copy(fetch, serve):
    site = serve({"/": cut(STORY, 900), "*": page()})
    first = fetch(site.url())[site.url()]
    assert (first.outcome, first.reason, first.page.truncated) == ("success", "cut_transfer", True)
    assert site.paths() == ["/", "/", "/", "/first"]
    again = fetch(site.url(), stored=True)[site.url()]
    assert (again.outcome, again.reason, again.page) == ("retry", "cut_transfer", None)


def test_a_cut_at_our_own_limit_is_no_failure(fetch, serve):
    site = serve({"/": Reply(STORY), "*": page()})
    attempt = fetch(site.url(), stored=True, settings={"fetch.max_bytes": 900})[site.url()]
    assert (attempt.outcome, attempt.reason, site.counts()["/"]) == ("success", None, 1)


@pytest.mark.parametrize(
    ("reply", "outcome", "reason"),
    [
        *((Reply("<p>words", status), "success", None) for status in (201, 202, 203, 226)),
        (Reply("<p>words", 206, {"Content-Range": "bytes 0-7/8"}), "success", None),
        (Reply("<p>words", 206, {"Content-Range": "bytes 0-7/800"}), "retry", "cut_transfer"),
        (Reply("<p>words", 202, {"x-amzn-waf-action": "challenge"}), "retry", "bot_challenge"),
        (Reply(challenge().body, 403), "retry", "bot_challenge"),
        (challenge(), "retry", "bot_challenge"),
        (Reply(""), "retry", "empty_body"),
    ],
)
def test_what_a_status_and_its_body_amount_to(fetch, serve, reply, outcome, reason):
    site = serve({"/": reply})
    attempt = fetch(site.url(), stored=True)[site.url()]
    assert (attempt.outcome, attempt.reason) == (outcome, reason)


@pytest.mark.parametrize("landing", [redirect("/login?next=/x", 302), Reply(status=401), Reply(FORM)])
def test_a_lost_session_stops_its_host(fetch, serve, monkeypatch, in_step, landing):
    monkeypatch.setenv("COOKIE", "id=1")
    site = serve({"/robots.txt": robots(""), "/": page(*map(str, range(40))), "/0": page(), "*": landing})
    fetched = fetch(site.url(), settings={"hosts": {site.host: {"cookies_env": "COOKIE"}}})
    assert fetched.pages() == {site.url(), site.url("/0")}
    assert {fetched[site.url(f"/{number}")].reason for number in range(1, 40)} == {"session_lost"}
    assert len(site.paths()) == 5


def test_a_listed_link_that_acts_is_not_asked_for_with_credentials(fetch, serve, monkeypatch):
    monkeypatch.setenv("COOKIE", "id=1")
    site = serve({"*": page()})
    fetched = fetch(site.url("/exit"), stored=True, settings={"hosts": {site.host: {"cookies_env": "COOKIE"}}})
    assert (fetched[site.url("/exit")].reason, site.paths()) == ("unsafe_action", [])


def refreshed():
    return {"expiry": Expiry(time.time(), math.inf)}


@pytest.mark.parametrize(
    ("answer", "allowed"),
    [
        (Reply("<html><script>navigator.userAgent</script><h1>Server error</h1>"), False),
        (robots("Down for maintenance"), False),
        (Reply(status=401), False),
        (Reply(status=403), False),
        (Reply(status=404), True),
        (robots("# nothing to say\n"), True),
    ],
)
def test_the_last_real_rules_outlive_an_answer_that_has_none(fetch, serve, answer, allowed):
    site, hosts = serve({"/robots.txt": robots(RULES), "*": page()}), {}
    fetch(site.url(), hosts=hosts)
    site.routes["/robots.txt"] = answer
    assert bool(fetch(site.url("/private"), hosts=hosts, **refreshed()).pages()) is allowed
    assert site.counts()["/robots.txt"] == 2
    assert hosts[site.host]["origins"][0]["content_signal"] == "ai-train=no"


def test_a_stored_page_is_denied_only_by_a_fresh_reading(fetch, serve):
    site, hosts = serve({"/robots.txt": robots(RULES), "*": page()}), {}
    fetch(site.url(), hosts=hosts)
    site.routes["/robots.txt"] = robots("")
    assert not fetch(site.url("/private"), hosts=hosts, round_started_at=time.time()).pages()
    assert fetch(site.url("/private"), hosts=hosts, stored=True, round_started_at=time.time()).pages()


def test_a_challenge_for_robots_txt_is_not_cached_as_allow_all(fetch, serve):
    site, hosts = serve({"*": Reply(status=403, headers={"cf-mitigated": "challenge"})}), {}
    attempt = fetch(site.url(), hosts=hosts, settings={"fetch.max_host_failures": 1})[site.url()]
    assert (attempt.reason, site.paths(), hosts[site.host]["origins"][0]["robots_at"]) == ("bot_challenge", [], None)


@pytest.mark.parametrize("directive", ["nofollow", "robots.txt"])
def test_an_owner_can_ignore_a_directive_on_one_host(fetch, serve, directive):
    routes = {"/": page("/a", head="<meta name=robots content=nofollow>"), "/a": Reply("<a rel=nofollow href=/b>b</a>")}
    if directive == "robots.txt":
        routes = {"/robots.txt": robots("User-agent: *\nDisallow: /\nCrawl-delay: 999"), "/": page("/a", "/b")}
    own, other = serve(routes), serve(routes)
    fetch(own.url(), other.url(), settings={"hosts": {own.host: {"ignore": [directive]}}})
    assert (own.paths(), "/a" in other.paths()) == (["/", "/a", "/b"], False)
