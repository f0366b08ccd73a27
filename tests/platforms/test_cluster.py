"""A standalone master and two workers, whose Python has nothing installed."""

import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from tests.helpers import code_in, rows
from tests.platforms.shell import BIN, background, shell, wait_for_port, wait_until
from tests.sites import closed_port, page, pauses, robots


@contextmanager
def cluster(folder, wrapper=()):
    port, deploy = closed_port(), "org.apache.spark.deploy"
    local = ["--host", "127.0.0.1", "--webui-port", "0"]
    url, memory = f"spark://127.0.0.1:{port}", {"SPARK_DAEMON_MEMORY": "256m"}
    no_rest = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
    with ExitStack() as stack:
        stack.enter_context(
            background(BIN / "spark-class", f"{deploy}.master.Master", *local, "--port", port, **memory, **no_rest)
        )
        wait_for_port(port)
        worker = [*wrapper, BIN / "spark-class", f"{deploy}.worker.Worker", *local, "--cores", 2, "--memory", "3g"]
        workers = [
            stack.enter_context(background(*worker, "--work-dir", folder / name, url, **memory)) for name in "ab"
        ]
        yield url, workers


def submit(master, folder, seeds, store):
    variables = {"MASTER": master, "DEPS": folder / "deps", "EXECUTOR_PYTHON": sys._base_executable}
    return shell(code_in("cluster.md", "spark-submit"), SEEDS=seeds, STORE=store, **variables)


def test_a_crawl_survives_the_loss_of_an_executor(serve, tmp_path):
    sites = [serve({"/robots.txt": robots(""), "*": page(*map(str, range(11)))}) for _ in range(8)]
    (tmp_path / "seeds.txt").write_text("\n".join(site.url() for site in sites))
    with cluster(tmp_path) as (master, workers), ThreadPoolExecutor() as pool:
        crawling = pool.submit(submit, master, tmp_path, tmp_path / "seeds.txt", tmp_path / "crawl")
        wait_until(lambda: crawling.done() or all(len(site.paths()) > 1 for site in sites))
        for executor in workers[0].children():
            executor.kill()
        crawling.result()
    assert Counter(row["status"] for row in rows(tmp_path / "crawl", "crawldb")) == {"fetched": 96}
    for table in ("crawl_fetch", "content", "parse_text"):
        assert set(Counter(row["url"] for row in rows(tmp_path / "crawl", table)).values()) == {1}
    assert sum(len(site.paths()) for site in sites) > 96, "the kill came too late to matter"
    assert [[(hit.path, hit.port, hit.started) for hit in site.hits] for site in sites if min(pauses(site)) < 1] == []
    lists = Counter(row["fetch_list"] for row in rows(tmp_path / "crawl", "crawl_generate") if row["depth"] == 0)
    assert lists == dict.fromkeys(range(4), 2)


def test_a_store_that_executors_cannot_see_is_refused(serve, tmp_path):
    (tmp_path / "disk").mkdir()
    own_disk = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        'mount -t tmpfs none "$0" && exec "$@"',
        tmp_path / "disk",
    ]
    if subprocess.run([*own_disk, "true"]).returncode:
        pytest.skip("this machine cannot give the workers a mount namespace")
    site = serve({"/": page()})
    with cluster(tmp_path, own_disk) as (master, _), pytest.raises(AssertionError, match="cannot see the store"):
        submit(master, tmp_path, site.url(), tmp_path / "disk/crawl")
    assert site.hits == []
