import os
import queue
import time
from contextlib import closing

import pytest
from pyspark.cloudpickle import dumps

from lakecrawl.datum import Datum
from lakecrawl.parsers import pool
from lakecrawl.parsers.page import Payload, parse_page
from lakecrawl.parsers.sandbox import Sandbox
from tests.helpers import links_of, policy_for


@pytest.mark.parametrize(("idle_s", "parsers"), [(time.monotonic, 2), (lambda: 0.0, 1)], ids=["idle", "busy"])
def test_a_long_queue_gets_another_parser_only_beside_an_idle_core(monkeypatch, idle_s, parsers):
    monkeypatch.setattr(pool, "idle_s", idle_s), monkeypatch.setattr(pool, "LOOK_S", 0.001)
    monkeypatch.setattr("psutil.cpu_count", lambda: 2)
    answers = queue.SimpleQueue()

    def sandbox():
        work = lambda _: time.sleep(0.01) or os.getpid()  # noqa: E731
        return Sandbox(work, None, lambda *answer: answers.put(answer), timeout_s=30, dumps=dumps)

    with closing(pool.Pool(sandbox)) as workers:
        for job in range(80):
            workers.submit(job)
            time.sleep(0.001)
        done = dict(answers.get(timeout=60) for _ in range(80))
    assert (sorted(done), len(set(done.values()))) == (list(range(80)), parsers)


def test_a_parser_learns_of_a_seed_redirect_that_another_one_saw():
    seed = "http://old.example/"
    engine, parser = policy_for([seed]), policy_for([seed])
    moved, _ = engine.redirect(Datum(seed, seed), "http://new.example/")
    datum, roots = moved.child("http://new.example/a", "L"), tuple(engine.scope.moved[seed])
    page = parse_page(Payload(datum, {"content-type": "text/html"}, b"<a href=/b>b</a>", roots=roots), parser)
    assert links_of(page) == {"http://new.example/b": None}
