"""Links that act on a site, and links to its tools."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakecrawl.urls.link_rules import is_sign_in_url
from lakecrawl.urls.normalise import normalise
from tests.helpers import ROOT, links_of, parse, policy_for

SITE = "http://site.example"
SIGNED_IN = {'hosts."site.example".cookies_env': "COOKIE"}
ACTS = "unsafe_action"
# verdict: the reasons allowed without credentials, and with them
EXPECTED = {
    "acts": ([ACTS], [ACTS]),
    "private": ([None], [ACTS]),
    "tool": (["not_content"], ["not_content", ACTS]),
    "page": ([None], [None]),
    "public": ([None], [None, ACTS]),
}
CASES = [line for line in (ROOT / "tests/cases/links.txt").read_text().splitlines() if line and line[0] != "#"]


def reason_for(markup, settings=None):
    [reason] = links_of(parse(markup, f"{SITE}/here", settings=settings)).values()
    return reason


@pytest.mark.parametrize("case", CASES)
def test_case_file(case):
    link, _, anchor = case.partition(" | ")
    verdict, path = link.split()
    markup = f'<a href="{path.replace("&", "&amp;")}">{anchor or "here"}</a>'
    anonymous, signed_in = EXPECTED[verdict]
    assert reason_for(markup) in anonymous
    assert reason_for(markup, SIGNED_IN) in signed_in


@pytest.mark.parametrize(
    "attributes",
    [
        'data-method="delete"',
        'data-turbo-method="POST" rel=nofollow',
        'data-confirm="Sure?"',
        'data-turbo-confirm="Sure?"',
        "onclick=\"return confirm('Sure?')\"",
        'onclick="event.preventDefault(); document.forms[0].submit()"',
        'hx-delete="/x"',
        'data-ajax-method="POST"',
    ],
)
def test_markup_that_gives_a_method_or_asks_first(attributes):
    assert reason_for(f'<a href="/x" {attributes}>go</a>') == ACTS
    assert reason_for(f'<a href="/x" {attributes}>go</a>', {"scope.allow_actions": ["/x$"]}) in (None, "nofollow")


@pytest.mark.parametrize(
    "attributes",
    ["onclick=\"track('Doctors confirm: plague')\"", 'onclick="stats.submitEvent(1)"', 'class="confirmed-cases"'],
)
def test_markup_that_only_has_such_words(attributes):
    assert reason_for(f'<a href="/x" {attributes}>go</a>') is None


def test_a_plain_link_shows_that_reading_is_safe_only_beside_a_method():
    assert reason_for('<a href="/p/5" data-method=delete data-confirm=Sure>Drop</a><a href="/p/5">Show</a>') is None
    assert reason_for('<a href="/p/5">Show</a><a href="/p/5" data-method=delete>Delete</a>', SIGNED_IN) is None
    assert reason_for('<a href="/x"><img alt=bin></a><a href="/x" data-confirm=Sure>Drop</a>') == ACTS
    assert reason_for('<a href="/x" data-confirm=Sure>Drop</a><a href="/x">bin</a>') == ACTS
    assert reason_for('<a href="/x" data-method=get>go</a>') is None


def test_embeds_and_refreshes_do_not_act_either():
    assert reason_for('<img src="/logout">', {"scope.embeds": True}) == ACTS
    assert reason_for('<meta http-equiv=refresh content="900; /logout">') == ACTS


def test_a_seed_in_the_administration_area_opens_it_for_reading():
    policy = policy_for([f"{SITE}/", f"{SITE}/admin/reports"], SIGNED_IN)
    paths = ["/admin/users", "/admin/users/5/delete", "/wp-admin/"]
    assert [policy.refusal(SITE + path) for path in paths] == [None, ACTS, ACTS]


def test_a_redirect_may_carry_a_token_but_not_sign_out():
    policy = policy_for([f"{SITE}/"])
    assert policy.refusal(f"{SITE}/gate?nonce=1a2b3c4d5e6f", redirect=True) is None
    assert policy.refusal(f"{SITE}/logout", redirect=True) == ACTS


def test_settings_let_links_through():
    policy = policy_for([f"{SITE}/"], {"scope.allow_actions": ["/vote"], "scope.allow_tools": ["history"]})
    paths = ["/vote?id=1", "/logout", "/wiki/A?action=history", "/wiki/A?action=edit"]
    assert [policy.refusal(SITE + path) for path in paths] == [None, ACTS, None, "not_content"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        *((path, True) for path in ["/login", "/users/sign_in", "/wp-login.php?x=1", "/doku.php?do=login", "/登录"]),
        *((path, True) for path in ["/index.php?title=Special:UserLogin", "/Account/Login.aspx", "/oauth2/authorize"]),
        *((path, False) for path in ["/", "/login-help", "/blog/login/tips", "/?q=logins"]),
    ],
)
def test_sign_in_urls(path, expected):
    assert is_sign_in_url(normalise(SITE + path)) is expected


@given(st.sampled_from([case.split()[1] for case in CASES if case.startswith("acts") and "|" not in case]), st.data())
def test_letter_case_and_a_further_parameter_hide_no_action(path, data):
    path = data.draw(st.sampled_from([str.upper, str.lower, str]))(path)
    url = normalise(SITE + path + ("&" if "?" in path else "?") + data.draw(st.sampled_from(["z=1", "zz"])))
    assert policy_for([f"{SITE}/"], SIGNED_IN).refusal(url) == ACTS


@pytest.mark.parametrize("piece", ["a", "a_", "/a", "a.", "1", "x_1"])
def test_a_long_repetitive_url_gets_a_verdict(piece):
    url = f"{SITE}/{piece * 2000}!?mode={piece * 2000}!&{piece * 2000}"
    assert policy_for([f"{SITE}/"], SIGNED_IN).link_rule(url) is None
