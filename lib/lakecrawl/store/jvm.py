"""Start a JVM for Spark, or join the one that spark-submit started. The only module that touches it."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from lakecrawl.errors import CrawlError
from lakecrawl.store import jars
from lakecrawl.store.fast_start import Archive

MIN_JAVA = 17
MANY_CORES = 4
EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
LOG_SETTINGS = Path(__file__).with_name("log4j2.properties")

_archives: list[Archive] = []


def under_spark_submit() -> bool:
    return "PYSPARK_GATEWAY_PORT" in os.environ


def submitted_options() -> dict[str, str]:
    from pyspark import SparkConf, SparkContext

    if not under_spark_submit():
        return {}
    SparkContext._ensure_initialized()
    return dict(SparkConf().getAll())


def is_local(options: dict[str, str]) -> bool:
    return options.get("spark.master", "local").startswith("local")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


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


def options_for_new(say: Callable[[str], None], *, large: bool, s3: bool) -> dict[str, str]:
    java = find_java()
    class_path = jars.delta_jars(say) + (jars.s3_jars(say) if s3 else [])
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("MALLOC_ARENA_MAX", str(cores()))  # glibc keeps what each of eight times as many has freed
    heap_mb = min(max(psutil.virtual_memory().total // 2**20 // 4, 1024), 16_384)
    # Each growth of the heap costs a full collection.
    first_mb = min(2048, heap_mb) if large and "SPARK_DRIVER_MEMORY" not in os.environ else 768
    flags = [f"-Xms{first_mb}m", *_tuning(large), f"-Dlog4j2.configurationFile={LOG_SETTINGS.as_uri()}"]
    _archives.append(Archive(jars.cache_folder(), java, [jars.spark_home() / "jars", *class_path]))
    flags += _archives[-1].jvm_flags()
    return {
        "spark.master": f"local[{cores()}]",
        "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", f"{heap_mb}m"),
        **_preloading(),
        "spark.sql.codegen.hugeMethodLimit": "65535",
        "spark.sql.codegen.maxFields": "400",
        "spark.driver.extraClassPath": os.pathsep.join(map(str, class_path)),
        "spark.driver.extraJavaOptions": shlex.join(flags),
    }


def _preloading() -> dict[str, str]:
    """A daemon that lacks a module dies without naming it, and on macOS one that has loaded this much cannot fork."""
    is_safe = os.environ["PYSPARK_PYTHON"] == sys.executable and sys.platform == "linux"
    return {"spark.python.daemon.module": "lakecrawl.daemon"} if is_safe else {}


def _tuning(large: bool) -> list[str]:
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


def launch(conf: Any) -> None:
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


def join_running(given: dict[str, str], say: Callable[[str], None], s3: bool) -> dict[str, str]:
    """Under spark-submit it is too late for --packages, so Delta's jars go to the running class loader."""
    from pyspark import SparkContext

    jvm: Any = SparkContext._jvm
    options: dict[str, str] = {}
    if is_local(given):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        # The daemon takes PySpark from where pip put it, and starts before any --py-files are on its path.
        if jars.spark_home().is_relative_to(sys.prefix) and not given.get("spark.submit.pyFiles"):
            options |= _preloading()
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


def leave_sigterm_to_python() -> Any:
    """Keep the JVM from shutting Spark down on SIGTERM, and return the handler that it had, or None.

    As our child it ignores the signal, and ends when we do. As our parent it is the process that a scheduler knows,
    so it passes the signal on, and ends with our exit code.
    """
    from pyspark import SparkContext

    jvm: Any = SparkContext._jvm
    with suppress(Exception):  # Spark Connect has no JVM here, and one run with -Xrs refuses
        processes, is_child = jvm.java.lang.ProcessHandle, bool(getattr(SparkContext._gateway, "proc", None))
        if not (is_child or processes.current().pid() in [parent.pid for parent in psutil.Process().parents()]):
            return None
        # A handler that needs no Java code of ours: it calls one method of our process. `destroy` sends SIGTERM, and
        # `pid` does nothing. SIG_IGN would not do, since the JVM never again handles a signal that it has ignored.
        interface, python = jvm.java.lang.Class.forName("sun.misc.SignalHandler"), processes.of(os.getpid()).get()
        handler = jvm.java.beans.EventHandler.create(interface, python, "pid" if is_child else "destroy")
        return jvm.sun.misc.Signal.handle(jvm.sun.misc.Signal("TERM"), handler)
    return None


def restore_sigterm(handler: Any) -> None:
    from pyspark import SparkContext

    jvm: Any = SparkContext._jvm
    if handler is not None:
        with suppress(Exception):  # the JVM may be what failed
            jvm.sun.misc.Signal.handle(jvm.sun.misc.Signal("TERM"), handler)


def write_to_stderr(text: str) -> None:
    """spark-submit merges Python's standard error into standard output; the JVM's own stays apart."""
    from pyspark import SparkContext

    SparkContext._ensure_initialized()
    jvm: Any = SparkContext._jvm
    jvm.java.lang.System.err.print(text)


def remember_classes() -> None:
    """A crawl has run, so the JVM that we started has loaded the classes that the next should start with."""
    from pyspark import SparkContext

    if _archives:
        jvm: Any = SparkContext._jvm
        _archives[0].worth_making(jvm.java.lang.System.getProperty("java.class.path"))
