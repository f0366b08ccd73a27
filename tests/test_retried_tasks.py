"""A task's retry keeps the waits that its lost attempt was asked for, and no task has a speculative twin."""

import tempfile
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest

from lakecrawl.datum import Datum
from lakecrawl.fetcher.access import access_for
from lakecrawl.fetcher.engine import Plan
from lakecrawl.fetcher.frontier import Frontier
from lakecrawl.fetcher.hosts import Host
from lakecrawl.fetcher.queues import Item
from lakecrawl.phases import fetch as phase
from lakecrawl.phases.signals import Signals
from lakecrawl.phases.waits import WaitFiles, WaitLog
from lakecrawl.scoring import scorer_for
from lakecrawl.store import session
from tests.helpers import policy_for
from tests.sites import Reply, in_turn, page, pauses


@pytest.fixture
def run_task(monkeypatch, tmp_path):
    """Run one attempt at a list of one URL, and return the `next_request_at` that it would commit."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))

    def run(site, seconds, *, shares_disk=True, resumed=False):
        frontier, policy = Frontier(), policy_for([site.url()], {"fetch.delay_s": 0})
        frontier.site(site.host, site.host)
        monkeypatch.setattr(phase, "_read_list", lambda *_: (0, frontier, [Item(Datum(site.url(), site.url()), 1)]))
        plan = Plan(
            policy, *access_for(policy.settings, [site.url()]), scorer_for(policy.settings), seconds, False, False, 0
        )
        job = phase.Slice(plan, {}, Signals(None), WaitFiles(None, "id", "1", {"1": 0}), shares_disk, resumed)
        tables = dict(output for output in phase.fetch_list(job, iter(())) if isinstance(output, tuple))
        return tables["crawl_hosts"]["next_request_at"][0].as_py().timestamp()

    return run


@pytest.mark.parametrize("path", ["/", "/robots.txt"])
def test_a_retry_waits_out_the_rest_of_a_short_retry_after(serve, run_task, path):
    site = serve({"/": page(), path: in_turn(Reply(status=503, headers={"Retry-After": 1.5}), page())})
    run_task(site, 0.5)
    asked = len(site.hits)
    run_task(site, 5)
    assert pauses(site)[asked - 1] >= 1.45


def test_without_a_shared_disk_a_retry_leaves_every_host_alone_for_a_minute(serve, run_task):
    site = serve({"/": page()})
    assert run_task(site, 5, shares_disk=False, resumed=True) == pytest.approx(time.time() + 60, abs=5)
    assert site.hits == []


def test_a_wait_is_kept_until_its_slice_is_committed_whatever_follows_it_in_the_file(tmp_path):
    files, now = WaitFiles(tmp_path, "id", "1", {"1": 0}), time.time()
    WaitLog(files, 1).record([Host("www.a.example", "a", next_request_at=now + 90), Host("b.example", "b")], now)
    [path] = files.prune()
    path.write_text(path.read_text() + '["cut')
    frontier = Frontier()
    queues = [frontier.site(name, name).queue for name in ("a.example", "b.example")]
    assert list(WaitLog(replace(files, segment="2", committed={"2": 0}), 1).restore(frontier, now)) == ["www.a.example"]
    assert [queue.opens_at for queue in queues] == [now + 90, 0]
    assert (replace(files, committed={"1": 1}).prune(), path.exists()) == ([], False)


@pytest.mark.parametrize(
    ("value", "is_on"), [("true", True), ("True", True), (" TRUE ", True), ("False", False), ("", False)]
)
def test_a_boolean_option_is_read_as_spark_reads_it(value, is_on):
    assert session.is_on(SimpleNamespace(conf={"spark.speculation": value}), "spark.speculation") is is_on
