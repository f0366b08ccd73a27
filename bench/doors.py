"""The ways in which users call a command, each giving what it cost."""

import os
import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench import measure
from bench.measure import Cost

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Takes a command line's words and a store. None where the door has no such command.
Door = Callable[[list[str], Path], Cost | None]

NO_DELAY = "--set=fetch.delay_s=0"
METHODS = {"crawl": "run", "import": "import_warc"}


def command_line(words: list[str], store: Path) -> Cost:
    return measure.lakecrawl(*words, "--store", store, NO_DELAY)


def spark_submit(words: list[str], store: Path) -> Cost | None:
    job = "import_warc" if words[0] == "import" else words[0]
    if not (measure.JOBS / f"{job}.py").exists():
        return None
    return measure.spark_submit(job, *words[1:], "--store", store, NO_DELAY)


def python(words: list[str], store: Path, spark: "SparkSession | None" = None) -> Cost:
    """In this process, as in a notebook, so that only the first command pays for the JVM's start."""
    from lakecrawl import Crawl

    started = time.monotonic()
    crawl = Crawl(store, spark=spark, settings={"fetch.delay_s": 0}, progress=False)
    flags: dict[str, Any] = {word[2:]: True for word in words if word.startswith("--")}
    getattr(crawl, METHODS.get(words[0], words[0]))(*words[1 : len(words) - len(flags)], **flags)
    return Cost(time.monotonic() - started, peak_gb=0)


def own_session(words: list[str], store: Path) -> Cost:
    return python(words, store, _plain_spark())


@cache
def _plain_spark() -> "SparkSession":
    """As Delta's quick start makes it, with Spark's defaults, which lakecrawl leaves alone."""
    from delta import configure_spark_with_delta_pip
    from pyspark.sql import SparkSession

    from lakecrawl.store.jvm import EXTENSION
    from lakecrawl.store.session import TUNING

    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    catalog = "spark.sql.catalog.spark_catalog"
    builder = SparkSession.builder.config("spark.sql.extensions", EXTENSION).config(catalog, TUNING[catalog])
    return configure_spark_with_delta_pip(builder.config("spark.driver.host", "127.0.0.1")).getOrCreate()


DOORS: dict[str, Door] = {"cli": command_line, "spark-submit": spark_submit, "python": python, "session": own_session}
