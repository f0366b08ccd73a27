"""Find the Spark session that is running, or start one with Delta and tune it."""

import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from lakecrawl.errors import CrawlError
from lakecrawl.store import jvm

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

PLATFORM_VARIABLES = {"DATABRICKS_RUNTIME_VERSION", "SPARK_REMOTE"}

# Ours unless the user's spark-submit flags say otherwise. No result depends on any of them.
TUNING = {
    "spark.app.name": "lakecrawl",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.execution.arrow.maxBytesPerBatch": str(8 * 2**20),
    "spark.sql.files.maxPartitionBytes": str(48 * 2**20),
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "100000",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    "spark.sql.codegen.hugeMethodLimit": "8000",  # unless told to, the JVM compiles no longer method
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.sql.artifact.isolation.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.hadoop.parquet.page.size.row.check.min": "4",
    "spark.hadoop.parquet.block.size": str(32 * 2**20),
}
BY_SIZE = {
    "spark.sql.adaptive.enabled": ("false", "true"),
    "spark.sql.codegen.wholeStage": ("false", "true"),
    "spark.sql.codegen.factoryMode": ("NO_CODEGEN", "FALLBACK"),
}

# The sessions that we started, each with the options that the user chose.
_ours: "WeakKeyDictionary[SparkSession, set[str]]" = WeakKeyDictionary()


def would_start_here() -> bool:
    """Whether `get_session` would start a Spark, and one that has only this machine."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    running = SparkSession.getActiveSession() or SparkContext._active_spark_context
    return not (running or PLATFORM_VARIABLES & os.environ.keys()) and jvm.is_local(jvm.submitted_options())


def get_session(
    say: Callable[[str], None], *, large: bool = False, s3: bool = False, conf: dict[str, str] | None = None
) -> "SparkSession":
    """The session that is already running, untouched, or else a new one. `large` is for a big store."""
    try:
        from pyspark import SparkConf, SparkContext
        from pyspark.sql import SparkSession
    except ImportError:
        raise CrawlError("Spark is not installed", fix='pip install "lakecrawl[spark]"') from None
    if session := SparkSession.getActiveSession():
        return session
    if SparkContext._active_spark_context or PLATFORM_VARIABLES & os.environ.keys():
        return SparkSession.builder.getOrCreate()
    given = jvm.submitted_options()
    if jvm.under_spark_submit():
        options = jvm.join_running(given, say, s3)
    else:
        options = jvm.options_for_new(say, large=large, s3=s3)
    if s3 and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        options |= {"spark.hadoop.fs.s3a.endpoint": endpoint, "spark.hadoop.fs.s3a.path.style.access": "true"}
    if jvm.is_local(given):
        options |= _one_machine_options()
    options = {key: value for key, value in (TUNING | options).items() if key not in given} | (conf or {})
    extensions = given.get("spark.sql.extensions", jvm.EXTENSION).split(",")
    options["spark.sql.extensions"] = ",".join({*extensions, jvm.EXTENSION})
    if not jvm.under_spark_submit():
        jvm.launch(SparkConf(loadDefaults=False).setAll(list(options.items())))
    jvm.leave_sigterm_to_python()
    logging.getLogger().addFilter(lambda record: "py4j" not in record.pathname)  # it logs each Ctrl-C as an error
    logging.getLogger("SQLQueryContextLogger").disabled = True  # it prints each exception before raising it
    on_interrupt = signal.getsignal(signal.SIGINT)
    session = SparkSession.builder.config(map=dict(options)).getOrCreate()
    if threading.current_thread() is threading.main_thread():
        # PySpark's own handler calls the JVM over the connection that it interrupts, and fails.
        signal.signal(signal.SIGINT, on_interrupt)
    _ours[session] = set(given) | set(conf or ())
    if runs_here(session):
        threading.Thread(target=_warm_workers, args=(session,), daemon=True).start()
    return session


def suit_to_work(spark: "SparkSession", *, small: bool, rows_per_batch: int = 16) -> None:
    """Compiling and replanning a query cost more than they save on few rows. Another's session is left alone."""
    options = {key: for_small if small else for_large for key, (for_small, for_large) in BY_SIZE.items()}
    options["spark.sql.parquet.columnarReaderBatchSize"] = str(rows_per_batch)
    for key in options.keys() - _ours[spark] if spark in _ours else ():
        spark.conf.set(key, options[key])


def cancel_jobs(spark: "SparkSession | None") -> None:
    if spark and spark in _ours:
        with suppress(Exception):
            spark.sparkContext.cancelAllJobs()


def _warm_workers(spark: "SparkSession") -> None:
    """Python workers take seconds to start, which the driver spends planning its first queries."""
    with suppress(Exception):
        spark.range(jvm.cores()).mapInArrow(lambda batches: batches, "id BIGINT").collect()


def option(spark: "SparkSession", key: str, default: str) -> str:
    """Databricks refuses to say some options."""
    with suppress(Exception):
        return spark.conf.get(key, default) or default
    return default


def is_on(spark: "SparkSession", key: str) -> bool:
    """Read a boolean option as Spark does: in any case, and with spaces around it. Unset is off."""
    return option(spark, key, "false").strip().lower() == "true"


@contextmanager
def surviving_sigterm() -> Iterator[None]:
    """Keep another's JVM running through SIGTERM for a while, then give it back its handler. Ours always does."""
    previous = None if PLATFORM_VARIABLES & os.environ.keys() else jvm.leave_sigterm_to_python()
    try:
        yield
    finally:
        jvm.restore_sigterm(previous)


def has_lasting_catalog(spark: "SparkSession") -> bool:
    return spark not in _ours or bool({key for key in _ours[spark] if "catalog" in key or "metastore" in key})


def runs_here(spark: "SparkSession") -> bool:
    return "connect" not in type(spark).__module__ and option(spark, "spark.master", "").startswith("local")


def task_slots(spark: "SparkSession") -> int:
    """How many tasks run at once. Asked through SQL, which Spark Connect also answers."""
    if spark in _ours and runs_here(spark):
        return spark.sparkContext.defaultParallelism
    found = spark.range(2**16).selectExpr("spark_partition_id() AS task").selectExpr("max(task) + 1").first()
    return found[0] if found else 1


def _one_machine_options() -> dict[str, str]:
    return {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        # Each broadcast takes a whole page, 64 MB by default, and keeps it until a full collection.
        "spark.buffer.pageSize": "2m",
        # Left alone, a sort fills the heap before it spills, and the JVM never gives that back.
        "spark.shuffle.spill.maxSizeInBytesForSpillThreshold": "24m",
        "spark.cleaner.periodicGC.interval": "1min",
        "spark.sql.shuffle.partitions": str(jvm.cores()),
        # Joining by hash, where a partition is small enough, spares sorting URLs.
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": "16m",
        "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": "16m",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.ui.retainedExecutions": "5",
        "spark.ui.retainedJobs": "20",
        "spark.ui.retainedStages": "20",
        "spark.sql.ui.explainMode": "simple",
    }
