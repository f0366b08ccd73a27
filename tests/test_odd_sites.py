"""Sites that are odd in ordinary ways, each handled as a browser would."""

import gzip
import os
import secrets
import zlib
from datetime import UTC, datetime, timedelta

import brotli
import pytest

from lakecrawl.parsers.bodies import sniff, zstd
from lakecrawl.parsers.sandbox import map_safely
from tests.helpers import links_of, parse
from tests.sites import Raw, Reply, closed_port, drip, in_turn, page, redirect, robots, tls_site

HTML = b"<p>hello <a href=/next>next</a>"
# No DNS query can carry a label this long, so looking it up fails without leaving the machine.
UNRESOLVABLE = "a" * 64 + ".example"
OK = b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\n"


def test_a_location_in_raw_utf8_is_escaped_once(fetch, serve):
    site = serve({"/": redirect("/新闻"), "/%E6%96%B0%E9%97%BB": page()})
    assert fetch(site.url()).pages() == {site.url("/%E6%96%B0%E9%97%BB")}


def test_a_page_that_redirects_to_itself_once_is_stored(fetch, serve):
    site = serve({"/": in_turn(redirect("/", 302), page())})
    assert fetch(site.url()).pages() == {site.url()}


def test_a_detour_for_a_cookie_comes_back(fetch, serve):
    def home(hit):
        return page() if hit.headers["Cookie"] == "ok=1" else redirect("/gate", 302)

    site = serve({"/": home, "/gate": redirect("/", 302, Set_Cookie="ok=1; Path=/")})
    fetched = fetch(site.url())
    assert fetched[site.url()].outcome == "success"
    assert all("set-cookie" not in attempt.response.headers for attempt in fetched)


def test_a_redirect_that_only_adds_a_session_id_is_followed(fetch, serve):
    site = serve({"/": redirect("/;jsessionid=AB12", 302), "/;jsessionid=AB12": page()})
    assert fetch(site.url()).pages() == {site.url()}


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_redirect_loop_ends_with_a_reason(fetch, serve, length):
    site = serve({f"/{n}": redirect(f"/{(n + 1) % length}") for n in range(length)})
    assert fetch(site.url("/0"))[site.url(f"/{length - 1}")].reason == "redirect_loop"
    assert len(site.paths()) <= 2 * length


@pytest.mark.parametrize(("location", "reason"), [("http://[oops", "bad_redirect"), ("ftp://x/", "bad_redirect")])
def test_a_redirect_to_nowhere_has_a_reason(fetch, serve, location, reason):
    site = serve({"/": redirect(location)})
    assert fetch(site.url())[site.url()].reason == reason


def test_a_seed_that_moves_to_https_and_gains_a_slash_keeps_to_its_folder(fetch, serve, authority):
    secure = tls_site(serve, {"/docs/": page("a", "/shop"), "*": page()}, authority)
    plain = serve({"/docs": redirect(secure.url("/docs/"))}, address="127.0.0.1")
    assert fetch(plain.url("/docs"), settings=authority.settings).pages() == {
        secure.url("/docs/"),
        secure.url("/docs/a"),
    }
    site = serve({"/docs": redirect("/docs/"), "/docs/": page("a", "/shop"), "*": page()})
    assert fetch(site.url("/docs")).pages() == {site.url("/docs/"), site.url("/docs/a")}


def test_a_refresh_header_is_followed(fetch, serve):
    site = serve({"/": page(Refresh="0; url=/next"), "/next": page()})
    assert fetch(site.url())[site.url("/next")].datum.hop_path == "R"


@pytest.mark.parametrize(
    "body", [b"\xef\xbb\xbfUser-agent: *\nDisallow: /", "User-agent: *\rDisallow: /".encode("utf-16")]
)
def test_robots_with_a_bom(fetch, serve, body):
    site = serve({"/robots.txt": robots(body), "/": page()})
    assert fetch(site.url())[site.url()].outcome == "robots_denied"
    assert site.paths() == []


def test_robots_five_redirects_away_rules_the_host_first_asked(fetch, serve):
    other = serve({"/4": redirect("/5"), "/5": robots("User-agent: *\nDisallow: /*?*")})
    hops = {"/robots.txt": redirect("/1"), "/1": redirect("/2"), "/2": redirect("/3"), "/3": redirect(other.url("/4"))}
    site = serve(hops | {"*": page("/a?x=1", "/a")})
    assert fetch(site.url(), trusted=[site.url(), other.url()]).pages() == {site.url(), site.url("/a")}


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        (Reply(status=503), "robots_http_503"),
        (Raw(b""), "connection_lost"),
        (Raw(OK + b"Content-Length: 99\r\n\r\nUser-agent: *\n"), "robots_http_200"),
    ],
)
def test_an_unreachable_robots_puts_the_host_off(fetch, serve, answer, reason):
    site = serve({"/robots.txt": answer, "/": page()})
    attempt = fetch(site.url())[site.url()]
    assert (attempt.outcome, attempt.reason, site.counts()) == ("deferred", reason, {"/robots.txt": 3})


@pytest.mark.parametrize(
    "reply",
    [
        Reply(zlib.compress(HTML), headers={"Content-Encoding": "deflate"}),
        Reply(zlib.compress(HTML, wbits=-15), headers={"Content-Encoding": "deflate"}),
        Reply(brotli.compress(HTML), headers={"Content-Encoding": "br"}),
        Reply(zstd.compress(HTML), headers={"Content-Encoding": "zstd"}),
        Reply(brotli.compress(gzip.compress(HTML)), headers={"Content-Encoding": "GZIP, br"}),
        Reply(HTML, headers={"Content-Encoding": "none"}),
        Reply(HTML, headers={"Content-Encoding": "gzip"}),
        Reply(gzip.compress(HTML) + b"\nstray", headers={"Content-Encoding": "gzip"}),
        Reply(gzip.compress(HTML[:9]) + gzip.compress(HTML[9:]), headers={"Content-Encoding": "gzip"}),
        Reply(gzip.compress(HTML)[:-8], headers={"Content-Encoding": "gzip"}),
        Reply(HTML, headers={"Content-Type": None}),
        Reply(HTML, headers={"Content-Type": 'TEXT/HTML;charset="utf8";;'}),
        Reply(HTML, headers={f"X-{n}": n for n in range(150)}),
        Raw(OK + b"Content-Length: %d\r\n" % len(HTML) * 2 + b"\r\n" + HTML),
        Raw(b"HTTP/1.0 200\nContent-Type: text/html\n\n" + HTML),
        Raw(b"HTTP/1.1 103 Early Hints\r\nLink: </x>\r\n\r\n" + OK + b"\r\n" + HTML),
        Raw(OK + b"X-Folded: a\r\n b\r\nBad name : 1\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(HTML)),
    ],
    ids=lambda reply: str(getattr(reply, "headers", None) or reply)[:70],
)
def test_bodies_and_headers(fetch, serve, reply):
    site = serve({"/": reply})
    attempt = fetch(site.url())[site.url()]
    assert (attempt.page.document.text, attempt.page.truncated) == ("hello next", False)


@pytest.mark.parametrize(
    "rest",
    [
        b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n" % (len(HTML), HTML),
        b"Transfer-Encoding: chunked\r\n\r\nffff\r\n" + HTML,
        b"Content-Length: 999\r\n\r\n" + HTML,
    ],
)
def test_a_body_that_ends_early_is_kept_marked_and_parsed(fetch, serve, rest):
    site = serve({"/": Raw(OK + rest), "/next": page()})
    fetched = fetch(site.url())
    assert (fetched[site.url()].response.body, fetched[site.url()].page.truncated) == (HTML, True)
    assert site.url("/next") in fetched.pages()


def test_dripping_is_cut_while_other_hosts_go_on(fetch, serve, authority):
    slow = [tls_site(serve, {"/": drip(OK + b"\r\n")}, authority)]
    slow += [serve({"/": drip(start)}, address=f"127.0.0.{n}") for n, start in [(7, OK + b"X: "), (8, OK + b"\r\n")]]
    healthy = serve({"*": page("/a", "/b")}, address="127.0.0.9")
    fetched = fetch(
        *(site.url() for site in [*slow, healthy]), settings={"fetch.timeout_s": 1, **authority.settings}, seconds=1.5
    )
    assert [fetched[site.url()].reason for site in slow] == ["timeout"] * 3
    assert len(fetched.pages()) == 3


@pytest.mark.parametrize(
    ("name", "pack"),
    [("gzip", gzip.compress), ("br", lambda b: brotli.compress(b, quality=1)), ("zstd", zstd.compress)],
)
def test_a_small_body_that_unpacks_to_a_huge_one_is_cut(name, pack):
    body = pack(b"<p>" + b"a" * 100_000_000)
    parsed = parse(body, headers={"content-encoding": name}, settings={"fetch.max_bytes": 5000})
    assert (len(parsed.document.text), parsed.truncated) == (4997, True)


def test_a_header_line_without_a_colon_is_passed_over(fetch, serve):
    site = serve({"/": Raw(OK + b"No colon here\r\n\r\n" + HTML)})
    # libcurl refuses such a response, and has no option to do otherwise.
    assert fetch(site.url())[site.url()].reason == ("bad_response" if fetch.client == "curl" else None)


def test_a_corrupt_body_costs_its_row():
    assert parse(b"\x1f\x8bnonsense" * 9, headers={"content-encoding": "gzip"}).error.startswith("undecodable_body")


def test_magic_bytes_outrank_the_label():
    assert sniff(b"%PDF-1.4 ...", "text/html") == "application/pdf"


def test_deep_nesting_gives_a_page():
    assert parse("<div>" * 50_000 + "deep").document.text == "deep"


def test_three_thousand_query_links_are_all_followed():
    parsed = parse("".join(f"<a href='/list?page={n}'>x</a>" for n in range(3000)))
    assert list(links_of(parsed).values()) == [None] * 3000


def unreliable(job):
    if job == "hang":
        while True:
            pass
    if job == "crash":
        os.abort()
    print("noise on standard output")
    return 1 / (job != "raise")


def test_a_page_that_hangs_or_kills_the_parser_costs_only_itself():
    jobs = ["a", "hang", "b", "crash", "crash", "raise", "c", "d", "crash"]
    results = [result for _, result in map_safely(unreliable, lambda _, why: why.split(":")[0], jobs, timeout_s=1)]
    assert results == [
        1,
        "parser_timeout",
        1,
        "parser_crashed",
        "parser_crashed",
        "parse_error",
        1,
        1,
        "parser_crashed",
    ]


def test_bad_certificates_are_recorded_failures(fetch, serve, authority):
    past = {"not_before": datetime.now(UTC) - timedelta(days=9), "not_after": datetime.now(UTC) - timedelta(days=1)}
    for options, words in [(past, "expired"), ({"name": "other.example"}, "match")]:
        site = tls_site(serve, {"/": page()}, authority, **options)
        attempt = fetch(site.url(), settings=authority.settings)[site.url()]
        assert (attempt.reason, words in attempt.detail, site.hits) == ("tls_failed", True, [])


def test_ipv6(fetch, serve):
    try:
        site = serve({"/": page("/a"), "/a": page()}, address="::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    assert len(fetch(site.url()).pages()) == 2


def test_dead_hosts_have_reasons(fetch, serve):
    reset = serve({"/": Raw(b"")})
    garbage = serve({"/": Raw(b"SSH-2.0\r\n")})
    reasons = {
        f"http://{UNRESOLVABLE}/": "dns_failed",
        f"http://127.0.0.99:{closed_port()}/": "connect_failed",
        reset.url(): "connection_lost",
        garbage.url(): "bad_response",
    }
    fetched = fetch(*reasons)
    assert {url: fetched[url].reason for url in reasons} == reasons


@pytest.mark.parametrize("name", ["my_host.localhost", "xn--a.localhost"])
def test_hosts_that_idna_rules_reject(fetch, serve, name):
    site = serve({"/": page()}, name=name)
    assert fetch(site.url()).pages() == {site.url()}


def test_a_proxy_carries_http_and_https(fetch, serve, authority, monkeypatch):
    monkeypatch.setenv("LOGIN", "user:p@ss")
    secure = tls_site(serve, {"/": page()}, authority)
    proxy = serve({f"http://{UNRESOLVABLE}/": page()})
    settings = {"fetch.proxy": proxy.origin, "fetch.proxy_auth_env": "LOGIN", **authority.settings}
    assert fetch(f"http://{UNRESOLVABLE}/", secure.url(), settings=settings).pages() == {
        f"http://{UNRESOLVABLE}/",
        secure.url(),
    }
    assert f"127.0.0.1:{secure.port}" in proxy.paths()
    assert {hit.headers["Proxy-Authorization"] for hit in proxy.hits} == {"Basic dXNlcjpwQHNz"}
    assert {hit.headers["Proxy-Authorization"] for hit in secure.hits} == {None}
    assert fetch(secure.url(), settings=settings, trusted=[])[secure.url()].reason == "private_address"


@pytest.mark.parametrize(
    ("header", "directives"),
    [
        ("NoIndex, nofollow", ["nofollow", "noindex"]),
        ("otherbot: noindex, nofollow", []),
        ("otherbot: noindex\nnofollow", ["nofollow"]),
        ("lakecrawl: none", ["nofollow", "noindex"]),
        ("max-snippet: 20, noarchive", ["noarchive"]),
    ],
)
def test_x_robots_tag(header, directives):
    parsed = parse(HTML, headers={"x-robots-tag": header})
    assert parsed.robots == directives
    assert parsed.outlinks.skipped == ["nofollow" if "nofollow" in directives else None]


def number_in(hit):
    return int("".join(filter(str.isdigit, hit.path)) or 0)


TRAPS = {
    "calendar": (lambda hit: page("/", f"/cal?m={number_in(hit) + 1}", text=hit.path), "trap_endless_pattern", 1010),
    "calendar with days": (
        lambda hit: page() if "day" in hit.path else page(f"/c/{number_in(hit) + 1}", f"/c/{number_in(hit)}/day"),
        "trap_endless_pattern",
        2020,
    ),
    "dated calendar": (
        lambda hit: page(*(f"/d/{(number_in(hit) // 10_000 or 2030) + n}-0{n + 1}-01" for n in range(2))),
        "trap_endless_pattern",
        100,
    ),
    "repeated segments": (lambda hit: page("a/b/"), "trap_repeated_segments", 4),
    "branching segments": (lambda hit: page("a/", "b/"), "trap_repeated_segments", 100),
    "growing url": (lambda hit: page(hit.path + "x" * 500), "trap_url_length", 10),
    "growing query": (lambda hit: page((hit.path if "?" in hit.path else "/?") + "&a=1"), "trap_query_variants", 6),
    "unnamed session id": (
        lambda hit: page(*(f"/{name}?t={secrets.token_hex(12)}" for name in "abc"), text=hit.path[:2]),
        "trap_session_id",
        150,
    ),
    "filters": (
        lambda hit: page(
            *("/shop?" + "&".join(f"{k}={secrets.randbelow(2)}" for k in "abcdefghijklmnop") for _ in range(3)),
            text=hit.path,
        ),
        "trap_query_variants",
        3600,
    ),
}


@pytest.mark.parametrize("name", TRAPS)
def test_a_trap_ends_and_is_named(fetch, serve, name):
    answer, trap, most_requests = TRAPS[name]
    site = serve({"/robots.txt": robots(""), "*": answer})
    fetched = fetch(site.url(), seconds=60)
    assert trap in {why for a in fetched for why in [a.reason, *(a.page.outlinks.skipped if a.page else ())]}
    assert len(site.paths()) <= most_requests


def test_a_named_session_id_is_taken_off_and_counted(fetch, serve):
    site = serve({"*": lambda hit: page(*(f"/{name}?PHPSESSID={secrets.token_hex(8)}" for name in "ab"))})
    assert fetch(site.url())[site.url()].page.outlinks.session_ids == 2
    assert site.paths() == ["/", "/a", "/b"]


def test_an_honest_site_is_crawled_whole_however_long_its_lists(fetch, serve):
    def shop(hit):
        number = number_in(hit) % 1000 if "list" in hit.path else 0
        if "item" in hit.path or number >= 300:
            return page(text=hit.path)
        return page(f"/list?page={number + 1}", f"/item.php?m=a&c=b&id={number + 5000}&h={number:016x}f")

    site = serve({"/robots.txt": robots(""), "*": shop})
    limits = {"traps.max_pattern_hops": 10, "traps.max_same_text": 400, "traps.max_variants_per_value": 2}
    assert len(fetch(site.url(), settings=limits).pages()) == 601
