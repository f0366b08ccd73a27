import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakecrawl.datum import extend_path
from lakecrawl.urls import normalise as rules
from lakecrawl.urls.normalise import normalise, resolve
from lakecrawl.urls.scope import Scope
from tests.helpers import json_lines, policy_for

BASE = "http://site.example/a/b?c"
PIECES = ["/", "//", ".", "..", "%2e", "%2F", "%", "%41", "?", "&", "=", "#", ";jsessionid=1", "sid=" + "a" * 32]
PIECES += [
    "a",
    "B",
    "é",
    " ",
    "\\",
    ":",
    ":80",
    ":8080",
    "@",
    "[",
    "'",
    "xn--",
    "0x1",
    "256",
    "1.2.3.4",
    "site.example",
]
references = st.builds(
    lambda start, pieces: start + "".join(pieces),
    st.sampled_from(["", "/", "http://", "https://a.example", "http://1.2.3.4", "HTTP://a.example./"]),
    st.lists(st.sampled_from(PIECES), max_size=8),
)


def test_web_platform_cases_resolve_as_in_a_browser(data):
    cases = [case for case in json.loads((data / "urls/urltestdata.json").read_text()) if isinstance(case, dict)]
    assert len(cases) == 622
    for case in cases:
        if case.get("failure"):
            assert resolve(case["input"], case["base"]) is None, case
        elif case["href"].startswith(("http:", "https:")):
            assert resolve(case["input"], case["base"]) == case["href"], case
        else:
            assert normalise(case["input"], case["base"]) is None, case


def test_public_resolving_cases(data):
    for case in json_lines(data / "urls/resolve.jsonl"):
        if case["expected"].startswith("http"):
            assert resolve(case["input"], case["base"]) == case["expected"]


def test_public_normalising_cases_less_that_librarys_own_policy(data):
    checked = 0
    for case in json_lines(data / "urls/normalise.jsonl"):
        given_url, expected = case["input"], case["expected"]
        merges_slashes_or_rewrites_query = re.search(r"^http://(/|[^?]*//)|index\?|\?b=1&a=1", given_url)
        if given_url.strip().lower().startswith("http") and not merges_slashes_or_rewrites_query:
            assert normalise(given_url) == expected, case
            checked += 1
    assert checked > 45


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("\n  http://other.example/x\r\n", "http://other.example/x"),
        ("HTTP://User:pw@Site.Example.:80/%7ex#top", "http://site.example/~x"),
        ("?b=2&&a=1&", "http://site.example/a/b?b=2&a=1"),
        ("/x//y", "http://site.example/x//y"),
        ("/x;jsessionid=AB12?PHPSESSID=1&page=2", "http://site.example/x?page=2"),
        ("/story?sid=42", "http://site.example/story?sid=42"),
        ("/course?session_id=7", "http://site.example/course?session_id=7"),
        ("http://my_host.example/", "http://my_host.example/"),
        ("http://xn--a.example/x", "http://xn--a.example/x"),
        ("http://[::1]:8080", "http://[::1]:8080/"),
        ("http://[oops", None),
        ("mailto:a@site.example", None),
    ],
)
def test_normalise(reference, expected):
    assert normalise(reference, BASE) == expected


@given(references)
def test_normalising_twice_changes_nothing(reference):
    url = normalise(reference, BASE)
    assert url is None or normalise(url) == url


@given(references)
def test_the_shortcut_for_plain_links_agrees_with_the_full_rules(reference):
    quick = normalise(reference, BASE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(rules, "_is_plain_url", lambda _: False)
        patch.setattr(rules, "_is_plain_path", lambda _: False)
        assert normalise(reference, BASE) == quick


@given(st.lists(references, max_size=5))
def test_cached_verdicts_equal_fresh_ones(some):
    policy = policy_for([BASE])
    for base in (BASE, "http://site.example/c/d/", "https://b.example/x/"):
        origin = base[: base.index("/", 8)]
        for reference in some:
            url, _ = policy.verdicts_on(origin).get(reference) or policy.judge(reference, base, origin)
            assert url == normalise(reference, base)


@pytest.mark.parametrize(
    ("mode", "seed", "url", "inside"),
    [
        ("prefix", "http://a.org/docs/intro", "https://www.a.org/docs/x/y", True),
        ("prefix", "http://a.org/docs/", "http://a.org/docs", True),
        ("prefix", "http://a.org/docs/", "http://a.org/docs2/", False),
        ("prefix", "http://a.org/docs/", "http://a.org/?next=/docs/", False),
        ("prefix", "http://a.org/?from=/x/y", "http://a.org/z", True),
        ("prefix", "http://a.org/", "http://a.org.b.org/", False),
        ("prefix", "http://a.org/", "http://a.org:81/", False),
        ("host", "http://www.a.org/docs/", "http://a.org/x", True),
        ("host", "http://a.org/", "http://b.a.org/", False),
        ("domain", "http://www.a.edu.cn/", "http://b.a.edu.cn/", True),
        ("domain", "http://a.edu.cn/", "http://b.edu.cn/", False),
        ("domain", "http://a.github.io/", "http://b.github.io/", False),
        ("any", "http://a.org/", "http://b.org/", True),
    ],
)
def test_scope(mode, seed, url, inside):
    assert (url in Scope(mode, [seed], seed_count=1)) is inside


def test_filters_give_their_reason():
    policy = policy_for(["http://a.org/"], {"scope.include": ["/blog/"], "scope.exclude": [r"\.zip$"]})
    urls = ["http://a.org/blog/1", "http://a.org/blog/1.zip", "http://a.org/shop", "http://b.org/blog/"]
    assert list(map(policy.refusal, urls)) == [None, "excluded", "not_included", "out_of_scope"]


def test_hop_paths_keep_their_last_fifty_letters():
    path = ""
    for hop in "L" * 52 + "R":
        path = extend_path(path, hop)
    assert path == "3+" + "L" * 49 + "R"
