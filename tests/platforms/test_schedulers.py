import sys
from importlib import metadata

import yaml

from tests.helpers import ROOT, code_in, column, rows
from tests.platforms.shell import BIN, shell
from tests.sites import page

# Does the real work, and then fails the first time, as a worker that dies before reporting would.
FLAKY_SUBMIT = """#!/bin/bash
"{bin}/spark-submit" "$@" || exit
for phase in generate fetch; do
  if [[ "$*" == *"/$phase.py"* ]] && mkdir "{folder}/failed-$phase" 2>/dev/null; then exit 1; fi
done
"""
RUN_TWICE = """
import datetime, sys
sys.path.insert(0, "deploy/airflow")
from lakecrawl_dag import dag
for task in dag.tasks:
    task.retry_delay = datetime.timedelta(0)
for _ in range(2):
    run = dag.test()
    retried = sorted(task.task_id for task in run.get_task_instances() if task.try_number > 1)
    print("RUN", run.state, dag.max_active_runs, retried)
"""


def test_airflow_retries_and_an_empty_round(serve, tmp_path):
    site = serve({"/": page(text="only")})
    (tmp_path / "seeds.txt").write_text(site.url())
    (tmp_path / "spark-submit").write_text(FLAKY_SUBMIT.format(bin=BIN, folder=tmp_path))
    (tmp_path / "spark-submit").chmod(0o755)
    output = shell(
        code_in("airflow.md", "db migrate") + 'PATH="$AIRFLOW_HOME:$PATH" "$AIRFLOW_HOME/env/bin/python" -c "$SCRIPT"',
        AIRFLOW_HOME=tmp_path,
        AIRFLOW__CORE__LOAD_EXAMPLES="false",
        LAKECRAWL_STORE=tmp_path / "crawl",
        LAKECRAWL_SEEDS=tmp_path / "seeds.txt",
        SCRIPT=RUN_TWICE,
    )
    runs = [line[line.index("RUN ") :] for line in output.splitlines() if "RUN " in line]
    assert runs == ["RUN success 1 ['fetch', 'generate']", "RUN success 1 []"], output[-5000:]
    assert [row["state"] for row in rows(tmp_path / "crawl", "segments")] == ["updated"]
    assert (site.paths(), column(tmp_path / "crawl", site, "text", "pages")) == (["/"], {"/": "only"})


def test_the_bundles_tasks_as_databricks_calls_them(serve, spark, tmp_path, monkeypatch):
    site = serve({"/": page(text="only")})
    job = yaml.safe_load((ROOT / "deploy/databricks.yml").read_text())["resources"]["jobs"]["lakecrawl"]
    monkeypatch.setenv("DATABRICKS_RUNTIME_VERSION", "17.3")
    for run_id in "112":  # a run, its repair, and one with nothing due
        values = {"${var.store}": str(tmp_path), "${var.seeds}": site.url(), "run-{{job.run_id}}": f"run-{run_id}"}
        for task in (task["python_wheel_task"] for task in job["tasks"]):
            monkeypatch.setattr(sys, "argv", ["task", *(values.get(word, word) for word in task["parameters"])])
            [entry] = metadata.distribution(task["package_name"]).entry_points.select(name=task["entry_point"])
            assert entry.load()() is None  # even SystemExit(0) would fail the task
    assert (site.paths(), column(tmp_path, site, "text", "pages")) == (["/"], {"/": "only"})
    assert spark.range(1).count() == 1
