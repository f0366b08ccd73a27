"""The command line and spark-submit, each in a process of its own."""

import json
import os
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from lakecrawl.cli.main import main
from tests.helpers import ROOT, column, json_lines, lakecrawl
from tests.sites import page

BIN = Path(sys.executable).parent


def spark_submit(job, *arguments, flags=(), **options):
    environment = {key: value for key, value in os.environ.items() if "SPARK" not in key}
    environment["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    command = [BIN / "spark-submit", *flags, ROOT / f"jobs/{job}.py", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600, **options)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def test_help_loads_no_spark():
    check = "import sys; from lakecrawl.cli.main import main; main([]); assert 'pyspark' not in sys.modules"
    assert "crawl" in subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True).stdout


def test_a_missing_java_gets_one_line(tmp_path):
    done = lakecrawl("crawl", "http://127.0.0.1:1/", cwd=tmp_path, env={"PATH": ""})
    assert (done.returncode, len(done.stderr.splitlines()), list(tmp_path.iterdir())) == (2, 1, [])
    assert "Java 17" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fetch"], "there is no crawl at ./crawl"),
        (["crawl", "seeds.txt"], "neither a file nor a URL"),
        (["crawl", "--limit", "0"], "limit must be above 0"),
        (["crawl", "--time-limit", "soon"], "not a time"),
        (["crawl", "--conf", "none.toml"], "cannot read the settings file"),
        (["fetsh"], "invalid choice"),
    ],
)
def test_a_mistake_exits_2_with_a_message(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as raised:
        main(arguments)
    assert raised.value.code == 2
    assert message in capsys.readouterr().err


def test_the_demo_is_quiet_and_prints_one_json_object(tmp_path):
    done = lakecrawl("demo", "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["statuses"] == {"fetched": 11, "gone": 1, "blocked": 1, "redir_perm": 1}
    assert "湖泊指南" in done.stderr
    assert "WARN" not in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["demo-crawl"]


@pytest.mark.slow
def test_every_phase_under_a_bare_spark_submit(serve, tmp_path):
    site = serve({"/": page("/a"), "/a": page()})
    assert "DAGScheduler" not in spark_submit("inject", site.url(), "--set", "fetch.delay_s=0", cwd=tmp_path).stderr
    for job in ("generate", "fetch", "parse", "updatedb"):
        assert json.loads(spark_submit(job, "--json", cwd=tmp_path).stdout)["segment"]
    assert column(tmp_path / "crawl", site, "status") == {"/": "fetched", "/a": "unfetched"}
    assert "Fetched 1 page" in spark_submit("crawl", cwd=tmp_path).stdout


@pytest.mark.slow
def test_a_submitted_export_is_quiet_and_starts_spark_only_for_a_stale_table(serve, new_crawl, tmp_path):
    crawl, events = new_crawl(), tmp_path / "events"
    crawl.run(serve({"/": page(text="first")}).url())
    events.mkdir()
    flags = ["--conf", "spark.eventLog.enabled=true", "--conf", f"spark.eventLog.dir={events}"]
    for name in ("stale.jsonl", "fresh.jsonl"):
        done = spark_submit("export", "jsonl", name, "--store", crawl.store.folder, flags=flags, cwd=tmp_path)
        assert (len(json_lines(tmp_path / name)), len(list(events.iterdir()))) == (1, 1)
        assert "Warning" not in done.stderr


@pytest.mark.slow
def test_workers_that_lack_our_modules_are_explained(serve, tmp_path):
    venv.create(bare := tmp_path / "bare", symlinks=True)
    environment = {key: value for key, value in os.environ.items() if "SPARK" not in key and key != "PYTHONPATH"}
    environment["PYSPARK_PYTHON"] = str(bare / "bin/python")
    done = lakecrawl("crawl", serve({"/": page()}).url(), cwd=tmp_path, env=environment)
    assert "set PYSPARK_PYTHON to a Python that has lakecrawl" in done.stderr


def test_an_export_of_tables_that_are_up_to_date_needs_no_java(serve, new_crawl, tmp_path):
    site, crawl = serve({"/": page("/a", text="first"), "/a": page(text="second")}), new_crawl()
    crawl.run(site.url(), pages=True), crawl.invertlinks()

    def export(kind, *options):
        return lakecrawl("export", kind, kind, "--store", crawl.store.folder, *options, cwd=tmp_path, env={"PATH": ""})

    assert [export(kind).returncode for kind in ("jsonl", "graph", "warc")] == [0] * 3
    assert sorted(row["url"] for row in json_lines(tmp_path / "jsonl")) == [site.url(), site.url("/a")]
    assert (tmp_path / "graph").read_text() == f"{site.url()}\t{site.url('/a')}\n"
    assert "Java 17" in export("jsonl", "--set", "focus.keywords=first").stderr
