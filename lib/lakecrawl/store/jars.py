"""Fetch Delta's jars once, with Spark's own resolver, so that later runs start offline."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import platformdirs

from lakecrawl.errors import CrawlError

# Spark ships the rest of what these depend on.
DELTA_GROUPS = ("io.delta_", "io.unitycatalog_")
S3_GROUPS = ("org.apache.hadoop_hadoop-aws", "software.amazon.")
NOT_NEEDED = (
    "org.apache.hadoop:hadoop-client-runtime,org.apache.hadoop:hadoop-client-api,org.apache.parquet:parquet-hadoop"
)


def cache_folder() -> Path:
    return Path(os.environ.get("LAKECRAWL_CACHE") or platformdirs.user_cache_dir("lakecrawl"))


def spark_home() -> Path:
    from pyspark.find_spark_home import _find_spark_home

    return Path(_find_spark_home())


def delta_coordinate() -> str:
    import pyspark

    try:
        delta = metadata.version("delta-spark")
    except metadata.PackageNotFoundError:
        raise CrawlError("Delta Lake is not installed", fix='pip install "lakecrawl[spark]"') from None
    spark = ".".join(pyspark.__version__.split(".")[:2])
    return f"io.delta:delta-spark_{'' if delta.startswith('4.0.') else spark + '_'}2.13:{delta}"


def delta_jars(say: Callable[[str], None]) -> list[Path]:
    return _cached(delta_coordinate(), DELTA_GROUPS, lambda: say("Downloading Delta Lake (first run only)"))


def s3_jars(say: Callable[[str], None]) -> list[Path]:
    hadoop = next((spark_home() / "jars").glob("hadoop-client-api-*.jar")).stem.rpartition("-")[2]
    coordinate = f"org.apache.hadoop:hadoop-aws:{hadoop}"
    return _cached(coordinate, S3_GROUPS, lambda: say("Downloading the S3 connector (first run only)"))


def _cached(coordinate: str, groups: tuple[str, ...], announce: Callable[[], None]) -> list[Path]:
    folder = cache_folder() / coordinate.replace(":", "_")
    if not folder.exists():
        announce()
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            kept = Path(scratch, "kept")
            kept.mkdir()
            for jar in resolve(coordinate, Path(scratch), NOT_NEEDED):
                if jar.name.startswith(groups):
                    shutil.move(jar, kept)
            if not folder.exists():  # another run may have been quicker
                kept.rename(folder)
    return sorted(folder.glob("*.jar"))


def resolve(coordinates: str, scratch: Path, excluded: str) -> list[Path]:
    (scratch / "nothing.py").touch()
    command = [str(spark_home() / "bin/spark-submit"), "--master", "local[1]"]
    command += ["--packages", coordinates, "--exclude-packages", excluded, "--conf", f"spark.jars.ivy={scratch}"]
    environment = os.environ | {"PYSPARK_DRIVER_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
    done = subprocess.run([*command, scratch / "nothing.py"], env=environment, capture_output=True, text=True)
    if done.returncode:
        cause = next((line for line in done.stderr.splitlines() if "Exception" in line), done.stderr[-300:])
        raise CrawlError(
            f"cannot download {coordinates}: {cause.strip()[:300]}",
            fix="go online for the first run, or copy another machine's cache folder and name it in LAKECRAWL_CACHE",
        )
    return sorted((scratch / "jars").glob("*.jar"))
