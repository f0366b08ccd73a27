import base64

import pytest

from lakecrawl.fetcher.robots import Rules, robots_text
from lakecrawl.urls.normalise import normalise
from tests.helpers import json_lines


def verdict(body, agent, url):
    return "allowed" if Rules(robots_text(body), agent).allows(normalise(url)) else "disallowed"


def test_googles_specification_cases(data):
    cases = json_lines(data / "robots/google-spec.jsonl")
    cases = [case for case in cases if case["type"] == "standard" and not case.get("differs_from_rfc9309")]
    wrong = [c for c in cases if verdict(base64.b64decode(c["robots_b64"]), c["agent"], c["url"]) != c["expected"]]
    assert len(cases) == 250
    # Google ends a name at its first digit, and so gives the group of AB42bot to AB. We give it to AB42bot.
    assert [(case["source"], case["agent"]) for case in wrong] == [
        ("stress/369883", agent) for agent in ("AB42bot", "AB42bot", "AB")
    ]


def test_real_files(data):
    for sample in json_lines(data / "robots/samples.jsonl"):
        body = (data / "robots/samples" / sample["file"]).read_bytes()
        for check in sample["checks"]:
            if not check.get("differs_from_rfc9309"):
                assert verdict(body, check["agent"], check["url"]) == check["expected"], (sample["file"], check)
        for agent, delay_s in sample.get("crawl_delay_s", {}).items():
            assert Rules(robots_text(body), agent).crawl_delay_s == delay_s, (sample["file"], agent)
        if "sitemap_count" in sample:
            assert len(Rules(robots_text(body), "x").sitemaps) == sample["sitemap_count"]


def test_a_group_for_part_of_our_name_is_not_ours():
    body = b"User-agent: lake\nAllow: /\n\nUser-agent: *\nDisallow: /\n"
    assert verdict(body, "lakecrawl", "http://a.org/x") == "disallowed"
    assert verdict(b"User-agent: LakeCrawl/1.0\nDisallow: /", "lakecrawl", "http://a.org/x") == "disallowed"


@pytest.mark.parametrize(
    ("written", "agent", "is_ours"),
    [
        ("MJ12bot", "MJ12bot", True),
        ("mj12bot/v1.4.8 # Majestic", "MJ12bot", True),
        ("360Spider", "360Spider", True),
        ("archive.org_bot", "archive.org_bot", True),
        ("My Bot", "My-Bot", True),
        ("lakecrawl0.1", "lakecrawl", True),
        ("MJ12bot", "MJ", False),
        ("MJ", "MJ12bot", False),
        ("MJ13bot", "MJ12bot", False),
        ("archive.org_bot", "archive", False),
        ("My Other Bot", "My-Bot", False),
    ],
)
def test_names_with_digits_dots_and_spaces(written, agent, is_ours):
    body = f"User-agent: {written}\nDisallow: /\n\nUser-agent: *\nAllow: /\n".encode()
    assert verdict(body, agent, "http://a.org/x") == ("disallowed" if is_ours else "allowed")
