"""Any step can be killed and run again, with the same end result."""

import itertools
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from lakecrawl import CrawlError
from lakecrawl.errors import StepFailed
from lakecrawl.phases.signals import Signals
from lakecrawl.scoring import Opic
from lakecrawl.store import local
from lakecrawl.store.local import LocalTables
from lakecrawl.store.local_log import Log
from lakecrawl.termination import handling
from tests.helpers import ROOT, by_path, rows
from tests.sites import Reply, page, robots
from tests.test_cycle import KNOWN_ANSWER, answer_of, known_site, wide_site


class Killed(BaseException):
    pass


def end_state(crawl):
    tables = {
        name: sorted(row["url"] for row in rows(crawl, name)) for name in ("crawl_fetch", "content", "parse_text")
    }
    tables["crawldb"] = sorted(
        (r["url"], r["status"], round(r["score"], 9), r["retries"]) for r in rows(crawl, "crawldb")
    )
    tables["links"] = sorted((r["url"], link["url"]) for r in rows(crawl, "parse_data") for link in r["outlinks"])
    tables["hosts"] = [(row["host"], row["urls"], row["fetched"]) for row in rows(crawl, "hostdb")]
    tables["ledger"] = [(row["state"], row["pages"], row["parsed"]) for row in rows(crawl, "segments")]
    return tables


def kill_at(patch, moment, *further):
    """Raise at the given moment, where there is one before and one after every commit."""
    moments = itertools.count()

    def wrap(owner, name):
        original = getattr(owner, name)

        def killing(*arguments, **options):
            if next(moments) == moment:
                raise Killed
            result = original(*arguments, **options)
            if next(moments) == moment:
                raise Killed
            return result

        patch.setattr(owner, name, killing)

    for commit in [(Log, "commit"), (LocalTables, "stage"), *further]:
        wrap(*commit)
    return moments


@pytest.mark.parametrize(
    ("settings", "every"),
    [
        ({}, 20),
        pytest.param({}, 1, marks=pytest.mark.slow),
        pytest.param({"fetch.parse": False}, 1, marks=pytest.mark.slow),
    ],
)
def test_a_failure_before_and_after_every_commit(serve, new_crawl, settings, every):
    site = serve(known_site())

    def run(name):
        crawl = new_crawl(settings, store=name, progress=False)
        crawl.run(site.url(), rounds=1 if settings else None)
        return crawl

    with pytest.MonkeyPatch.context() as patch:
        moments = kill_at(patch, None)
        expected = end_state(run("calm"))
    requests = site.counts()
    for moment in range(every // 2, next(moments), every):
        site.hits.clear()
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
            kill_at(patch, moment)
            run(f"killed{moment}")
        crawl = new_crawl(store=f"killed{moment}")
        if not (settings and crawl.store.info.get("run", 0) is None):  # or the run had ended, and this would be another
            run(f"killed{moment}")
        assert end_state(crawl) == expected, moment
        assert site.counts() == requests, moment


class KillsItsWorker(Opic):
    def distribute(self, score, url, targets, anchors):
        if url.endswith("/b"):
            os._exit(1)
        return super().distribute(score, url, targets, anchors)


def test_a_failed_task_and_a_full_disk_leave_the_store_whole(serve, new_crawl, monkeypatch):
    site = serve(known_site())
    with pytest.raises(StepFailed, match=r"(?s)a step failed.*is whole"):
        new_crawl({"scoring.scorer": KillsItsWorker}).run(site.url())
    crawl = new_crawl(unset=["scoring.scorer"])
    assert rows(crawl, "content") == []
    with monkeypatch.context() as patch, pytest.raises(StepFailed, match="the disk is full"):
        patch.setattr(local, "flush", lambda path: open("/dev/full", "wb", buffering=0).write(b"x"))  # noqa: SIM115
        crawl.run()
    crawl.run()
    assert answer_of(crawl, site) == KNOWN_ANSWER


def test_a_second_writer_is_refused(new_crawl):
    first = new_crawl()
    with first.store.writing(create=True), pytest.raises(CrawlError, match="another lakecrawl is writing"):
        new_crawl().inject("http://a.example/")
    assert new_crawl().inject("http://a.example/").seeds == 1


COMMAND_LINE = [sys.executable, "-m", "lakecrawl", "crawl"]
SPARK_SUBMIT = [Path(sys.executable).with_name("spark-submit"), ROOT / "jobs/crawl.py"]


def start_crawl(site, store, pages, program=COMMAND_LINE):
    command = [*program, site.url(), "--store", store, "--set", "fetch.delay_s=0.2"]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    while len(site.paths()) < pages:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    return process


@pytest.mark.slow
def test_ctrl_c_keeps_what_was_fetched(serve, new_crawl):
    site, crawl = serve(wide_site(size=100)), new_crawl()
    process = start_crawl(site, crawl.store.folder, pages=5)
    os.killpg(process.pid, signal.SIGINT)
    assert "the same command goes on" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert 5 <= len(site.paths()) < 100
    assert sorted(by_path(crawl, site, "content")) == sorted(site.paths())
    crawl.run()
    assert len(site.paths()) == len(set(site.paths())) == 101


@pytest.mark.slow
@pytest.mark.parametrize(("program", "to_every_process"), [(COMMAND_LINE, True), (SPARK_SUBMIT, False)])
def test_sigterm_keeps_what_was_fetched(serve, tmp_path, program, to_every_process):
    site = serve(wide_site(size=100))
    process = start_crawl(site, tmp_path / "crawl", pages=5, program=program)
    children = psutil.Process(process.pid).children(recursive=True)
    process.terminate()
    for child in children if to_every_process else ():
        with suppress(psutil.NoSuchProcess):
            child.terminate()
    process.communicate(timeout=60)
    assert process.returncode == 143
    assert 5 <= len(site.paths()) < 100
    assert sorted(by_path(tmp_path / "crawl", site, "content")) == sorted(site.paths())
    assert {row["error"] for row in rows(tmp_path / "crawl", "parse_data")} == {None}
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=10)[1])


USERS_SESSION = """
import time, pyspark
from lakecrawl.store.session import surviving_sigterm
context = pyspark.SparkContext("local[1]", conf=pyspark.SparkConf().set("spark.ui.enabled", "false"))
jvm = context._gateway.proc
with surviving_sigterm():
    jvm.terminate()
    time.sleep(1)
    print(jvm.poll(), context._jsc.sc().isStopped())
jvm.terminate()
print(jvm.wait(30))
"""


@pytest.mark.slow
def test_a_users_jvm_survives_sigterm_only_during_a_slice():
    done = subprocess.run([sys.executable, "-c", USERS_SESSION], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["None", "False", "143"], done.stderr


def test_sigterm_reaches_the_users_handler_after_the_commit(serve, new_crawl):
    def home(hit):
        os.kill(os.getpid(), signal.SIGTERM)
        return page(*map(str, range(50)))

    def own_handler(*_):
        stored.append(len(rows(crawl, "content")))

    site, crawl, stored = serve({"/": home, "*": page()}), new_crawl({"fetch.delay_s": 0.2}), []
    with handling(signal.SIGTERM, own_handler):
        with pytest.raises(KeyboardInterrupt) as raised:
            crawl.run(site.url())
        assert signal.getsignal(signal.SIGTERM) is own_handler
    assert (raised.value.code, stored) == (143, [len(site.paths())])
    assert len(site.paths()) < 50


def test_a_run_that_died_still_honours_a_retry_after(serve, new_crawl):
    busy = Reply(status=429, headers={"Retry-After": 3600})
    sites = [serve({"/": busy}), serve({"/robots.txt": busy})]
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(local, "Staged", Mock(side_effect=Killed))  # the tasks have run, and nothing of them is durable
        new_crawl().run([site.url() for site in sites])
    crawl = new_crawl()
    assert rows(crawl, "crawl_fetch") == []
    assert crawl.run().unfetched == {"retry_after": 2}
    assert [len(site.hits) for site in sites] == [2, 1]
    assert list(crawl.store.folder.glob("_lakecrawl_waits/*")) == []


@pytest.mark.slow
def test_after_kill_9_the_crawl_goes_on_at_once(serve, new_crawl):
    site, crawl = serve({"/robots.txt": robots(""), "*": page(*map(str, range(100)))}), new_crawl()
    process = start_crawl(site, crawl.store.folder, pages=5)
    process.kill()
    process.wait()
    assert crawl.run().statuses == {"fetched": 101}
    assert len(rows(crawl, "content")) == 101


def test_a_second_attempt_at_a_fetch_list_waits_for_the_first(tmp_path):
    signals = Signals(tmp_path)

    def attempt():
        with signals.locking(0) as was_tried:
            return was_tried

    with ThreadPoolExecutor() as pool:
        with signals.locking(0) as first, signals.locking(1) as other:
            second = pool.submit(attempt)
            assert (first, other, wait([second], 0.2).done) == (False, False, set())
        assert second.result(5)
