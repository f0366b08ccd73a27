"""Continuous recrawl: each run is one round, with one task for each phase. See docs/airflow.md."""

import os
from datetime import UTC, datetime, timedelta

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, chain

JOBS = os.environ.get("LAKECRAWL_JOBS", "/opt/lakecrawl/jobs")
STORE = os.environ.get("LAKECRAWL_STORE", "/data/crawl")
SEEDS = os.environ.get("LAKECRAWL_SEEDS", "/data/seeds.txt")
CONF = ["--conf", os.environ["LAKECRAWL_CONF"]] if "LAKECRAWL_CONF" in os.environ else []

# The run's id is the segment's key, so that a retried task finds its own segment.
THIS_ROUND = ["--segment", "{{ run_id }}"]
PHASES = {
    "inject": [SEEDS, *CONF],
    "generate": THIS_ROUND,
    "fetch": THIS_ROUND,
    "parse": THIS_ROUND,
    "updatedb": THIS_ROUND,
    # Also applies whatever an earlier run fetched before it failed.
    "pages": [],
}

with DAG(
    "lakecrawl",
    schedule=timedelta(minutes=15),
    start_date=datetime(2027, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    default_args={"retries": 3, "retry_delay": timedelta(minutes=5)},
) as dag:
    chain(
        *(
            SparkSubmitOperator(
                task_id=phase,
                name=f"lakecrawl-{phase}",
                conn_id="lakecrawl_spark",
                application=f"{JOBS}/{phase}.py",
                application_args=[*arguments, "--store", STORE],
            )
            for phase, arguments in PHASES.items()
        )
    )
