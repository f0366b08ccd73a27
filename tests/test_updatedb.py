import itertools
from datetime import UTC, datetime, timedelta

import pytest

from lakecrawl.datum import Outcome, Status
from lakecrawl.phases.updatedb import updatedb
from lakecrawl.scoring import scorer_for
from lakecrawl.store.schemas import CRAWL_FETCH, CRAWL_PARSE, CRAWLDB
from lakecrawl.store.tables import Tables
from tests.helpers import settings_of

NOW = datetime(2027, 1, 1, tzinfo=UTC)
DAY = 86_400
HELD = ("fetched", "notmodified", "duplicate")


@pytest.fixture
def update(spark):
    def run(old, fetches=(), parses=(), settings=None, **options):
        frame, settings = Tables("", lambda: spark).frame, settings_of(settings)
        known = {"status": "fetched", "score": 1.0, "retries": 0, "attempts": 0, "depth": 3, "signature": "old"}
        known |= {"interval_s": 30.0 * DAY, "base_interval_s": 30.0 * DAY, "is_sitemap": False, "fixed_interval": False}
        rows = updatedb(
            frame(CRAWLDB.columns, [known | row for row in old]),
            frame(CRAWL_FETCH.columns, [{"fetched_at": NOW, "again": False, "attempts": 0} | row for row in fetches]),
            frame(CRAWL_PARSE.columns, list(parses)),
            segment="s",
            now=NOW,
            recrawl=settings.recrawl,
            scorer=scorer_for(settings),
            **options,
        )
        return {row["url"]: row for row in rows.toArrow().to_pylist()}

    return run


def signed(url, signature):
    return {"url": url, "kind": "signature", "signature": signature, "is_sitemap": False}


def expected_status(before, outcome, same, last_retry):
    """The rules again, in words instead of a table."""
    if outcome == "not_modified" or (outcome == "success" and same):
        return "fetched" if before not in HELD else "duplicate" if before == "duplicate" else "notmodified"
    if outcome == "deferred" or (outcome == "retry" and before in HELD):
        return before
    if outcome == "retry":
        return "gone" if last_retry else "unfetched" if before == "blocked" else before
    answers = {"success": "fetched", "moved": "redir_perm", "temp_moved": "redir_temp"}
    return answers.get(outcome, "blocked" if outcome in ("robots_denied", "blocked") else "gone")


def test_every_status_meets_every_outcome(update):
    cases = {repr(case): case for case in itertools.product(map(str, Status), map(str, Outcome), [0, 1], [0, 1])}
    rows = update(
        [{"url": url, "status": case[0], "retries": 2 * case[3]} for url, case in cases.items()],
        [{"url": url, "outcome": case[1]} for url, case in cases.items()],
        [signed(url, "old" if case[2] else "new") for url, case in cases.items() if case[1] == "success"],
    )
    assert {url: row["status"] for url, row in rows.items()} == {u: expected_status(*case) for u, case in cases.items()}


def test_schedule(update):
    cases = {
        "first": ({"status": "unfetched", "signature": None}, "success", 30),
        "changed": ({}, "success", 24),
        "unchanged": ({}, "not_modified", 42),
        "capped": ({"interval_s": 80.0 * DAY}, "not_modified", 90),
        "fixed": ({"interval_s": 2.0 * DAY, "fixed_interval": True, "base_interval_s": None}, "not_modified", 2),
        "gone": ({}, "not_found", 45),
        "failed": ({}, "retry", 1),
        "denied": ({}, "robots_denied", 1),
    }
    rows = update(
        [{"url": url, **case[0]} for url, case in cases.items()],
        [{"url": url, "outcome": case[1]} for url, case in cases.items()],
        [signed("first", "new"), signed("changed", "new")],
    )
    days = {url: (row["next_fetch_at"] - NOW) / timedelta(days=1) for url, row in rows.items()}
    assert days == pytest.approx({url: case[2] for url, case in cases.items()})
    assert (rows["failed"]["retries"], rows["failed"]["signature"]) == (1, "old")


def test_links_add_their_scores_and_the_shortest_path_wins(update):
    links = [
        {"url": url, "kind": "link", "score": 0.25, "depth": depth, "hop_path": "L" * depth, "via": f"via{depth}"}
        for url in ("new", "known", "done")
        for depth in (4, 2)
    ]
    old = [{"url": "known"}, {"url": "done", "updated_by": "s"}, {"url": "untouched"}]
    rows = update(old, parses=links)
    assert {url: (row["status"], row["score"], row["hop_path"], row["via"]) for url, row in rows.items()} == {
        "new": ("unfetched", 0.5, "LL", "via2"),
        "known": ("fetched", 1.5, "LL", "via2"),
    }
    assert list(update(old, parses=links, additions=False)) == ["known"]


def test_an_older_answer_does_not_replace_a_newer_one(update):
    rows = update([{"url": "a", "fetched_at": NOW + timedelta(hours=1)}], [{"url": "a", "outcome": "gone"}])
    assert rows["a"]["status"] == "fetched"
