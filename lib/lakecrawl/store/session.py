"""Start a Spark session with Delta. The only module that touches the JVM."""

import logging
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import psutil

from lakecrawl.errors import CrawlError
from lakecrawl.store import jars
from lakecrawl.store.fast_start import Archive

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

MIN_JAVA = 17
MANY_CORES = 4
PLATFORM_VARIABLES = {"DATABRICKS_RUNTIME_VERSION", "SPARK_REMOTE"}
EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"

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
# On macOS a process that has loaded this much cannot safely fork.
PRELOADING = {"spark.python.daemon.module": "lakecrawl.daemon"} if sys.platform == "linux" else {}

# The sessions that we started, each with the options that the user chose.
_ours: "WeakKeyDictionary[SparkSession, set[str]]" = WeakKeyDictionary()
_archives: list[Archive] = []


def under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def would_start_here() -> bool:
    """Whether `get_session` would start a Spark, and one that has only this machine."""
    from pyspark import SparkContext
    from pyspark.sql import SparkSession

    running = SparkSession.getActiveSession() or SparkContext._active_spark_context
    return not (running or PLATFORM_VARIABLES & os.environ.keys()) and _is_local(_submitted_options())


def _submitted_options() -> dict[str, str]:
    from pyspark import SparkConf, SparkContext

    if not under_spark_submit():
        return {}
    SparkContext._ensure_initialized()
    return dict(SparkConf().getAll())


def _is_local(options: dict[str, str]) -> bool:
    return options.get("spark.master", "local").startswith("local")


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
    given = _submitted_options()
    if under_spark_submit():
        options = _join_running_jvm(SparkContext._jvm, given, say, s3)
    else:
        java = find_java()
        options = _new_jvm_options(java, jars.delta_jars(say) + (jars.s3_jars(say) if s3 else []), large)
    if s3 and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        options |= {"spark.hadoop.fs.s3a.endpoint": endpoint, "spark.hadoop.fs.s3a.path.style.access": "true"}
    if _is_local(given):
        options |= _one_machine_options()
    options = {key: value for key, value in (TUNING | options).items() if key not in given} | (conf or {})
    options["spark.sql.extensions"] = ",".join({*given.get("spark.sql.extensions", EXTENSION).split(","), EXTENSION})
    if not under_spark_submit():
        _launch_jvm(SparkConf(loadDefaults=False).setAll(list(options.items())))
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


def remember_classes(spark: "SparkSession") -> None:
    """A crawl has run, so this JVM has loaded the classes that the next should start with."""
    if _archives and spark in _ours:
        jvm: Any = spark.sparkContext._jvm
        _archives[0].worth_making(jvm.java.lang.System.getProperty("java.class.path"))


def _warm_workers(spark: "SparkSession") -> None:
    """Python workers take seconds to start, which the driver spends planning its first queries."""
    with suppress(Exception):
        spark.range(cores()).mapInArrow(lambda batches: batches, "id BIGINT").collect()


def _launch_jvm(conf: Any) -> None:
    """The JVM's start-up chatter goes to a file, which is shown only if it fails."""
    from pyspark import SparkContext
    from pyspark.errors import PySparkRuntimeError
    from pyspark.java_gateway import launch_gateway

    if SparkContext._gateway:
        return
    with tempfile.TemporaryFile() as log:
        streams = {"stdout": 2} if os.environ.get("LAKECRAWL_SPARK_LOG") else {"stdout": log, "stderr": log}
        try:
            SparkContext._ensure_initialized(gateway=launch_gateway(conf, streams))
        except PySparkRuntimeError:
            log.seek(0)
            raise CrawlError(f"Spark did not start:\n{log.read()[-1000:].decode(errors='replace')}") from None


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on PATH"
        raise CrawlError(
            f"Java {MIN_JAVA} or newer is needed, and there is none {where}: install a JDK such as OpenJDK 17"
        )
    answer = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(?:1\.)?(\d+)', answer)
    if not version or int(version[1]) < MIN_JAVA:
        found = f"is Java {version[1]}" if version else "does not run"
        raise CrawlError(f"Java {MIN_JAVA} or newer is needed, and {java} {found}: install a JDK such as OpenJDK 17")
    return java


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def option(spark: "SparkSession", key: str, default: str) -> str:
    """Databricks refuses to say some options."""
    with suppress(Exception):
        return spark.conf.get(key, default) or default
    return default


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


def write_to_jvm_stderr(text: str) -> None:
    """spark-submit merges Python's standard error into standard output; the JVM's own stays apart."""
    from pyspark import SparkContext

    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    jvm.java.lang.System.err.print(text)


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
        "spark.sql.shuffle.partitions": str(cores()),
        # Joining by hash, where a partition is small enough, spares sorting URLs.
        "spark.sql.adaptive.advisoryPartitionSizeInBytes": "16m",
        "spark.sql.adaptive.maxShuffledHashJoinLocalMapThreshold": "16m",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.ui.retainedExecutions": "5",
        "spark.ui.retainedJobs": "20",
        "spark.ui.retainedStages": "20",
        "spark.sql.ui.explainMode": "simple",
    }


def _new_jvm_options(java: str, class_path: list[Path], large: bool) -> dict[str, str]:
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("MALLOC_ARENA_MAX", str(cores()))  # glibc keeps what each of eight times as many has freed
    heap_mb = min(max(psutil.virtual_memory().total // 2**20 // 4, 1024), 16_384)
    # Each growth of the heap costs a full collection.
    first_mb = min(2048, heap_mb) if large and "SPARK_DRIVER_MEMORY" not in os.environ else 768
    flags = [f"-Xms{first_mb}m", *_jvm_tuning(large), f"-Dlog4j2.configurationFile={_log_settings().as_uri()}"]
    _archives.append(Archive(jars.cache_folder(), java, [jars.spark_home() / "jars", *class_path]))
    flags += _archives[-1].jvm_flags()
    return {
        "spark.master": f"local[{cores()}]",
        "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", f"{heap_mb}m"),
        **PRELOADING,
        "spark.sql.codegen.hugeMethodLimit": "65535",
        "spark.sql.codegen.maxFields": "400",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, class_path)),
        "spark.driver.extraJavaOptions": shlex.join(flags),
    }


def _jvm_tuning(large: bool) -> list[str]:
    many_cores = cores() >= MANY_CORES
    # The serial collector collects before it grows the heap, where the parallel one grows it first.
    collector = ["-XX:+UseParallelGC"] if large or many_cores else ["-XX:+UseSerialGC", "-XX:MinHeapFreeRatio=10"]
    # The optimising compiler pays only in long jobs, and only where it has a core to itself.
    compiler = [] if large and many_cores else ["-XX:TieredStopAtLevel=1"]
    return [
        *collector,
        *compiler,
        "-Xmn512m",
        "-XX:ReservedCodeCacheSize=256m",  # without that compiler the default is 48 MB, which Spark fills
        "-Darrow.enable_unsafe_memory_access=true",  # and Arrow's bounds checks outweigh its work
        "-XX:MetaspaceSize=256m",  # or loading Spark's classes sets off four full collections
        "-XX:-DontCompileHugeMethods",  # such as the one that Spark generates for updatedb
    ]


def _log_settings() -> Path:
    return Path(__file__).with_name("log4j2.properties")


def _join_running_jvm(jvm: Any, given: dict[str, str], say: Callable[[str], None], s3: bool) -> dict[str, str]:
    """Under spark-submit it is too late for --packages, so Delta's jars go to the running class loader."""
    options: dict[str, str] = {}
    if _is_local(given):
        in_our_python = os.environ.setdefault("PYSPARK_PYTHON", sys.executable) == sys.executable
        # The daemon takes PySpark from where pip put it, and starts before any --py-files are on its path.
        if in_our_python and jars.spark_home().is_relative_to(sys.prefix) and not given.get("spark.submit.pyFiles"):
            options |= PRELOADING
        if not Path(os.environ.get("SPARK_CONF_DIR", ""), "log4j2.properties").exists():
            options["spark.log.level"] = os.environ.get("LAKECRAWL_SPARK_LOG", "off").upper()
        with suppress(Exception):  # Ctrl-C is for Python to handle: it commits what was fetched first
            jvm.sun.misc.Signal.handle(jvm.sun.misc.Signal("INT"), jvm.sun.misc.SignalHandler.SIG_IGN)
    loader = jvm.java.lang.Thread.currentThread().getContextClassLoader()
    needs = {EXTENSION: jars.delta_jars} | ({"org.apache.hadoop.fs.s3a.S3AFileSystem": jars.s3_jars} if s3 else {})
    missing = [get for name, get in needs.items() if loader.getResource(name.replace(".", "/") + ".class") is None]
    if uris := [jar.as_uri() for get in missing for jar in get(say)]:
        for uri in uris:
            loader.addURL(jvm.java.net.URL(uri))
        options["spark.jars"] = ",".join(filter(None, [given.pop("spark.jars", ""), *uris]))
    return options
