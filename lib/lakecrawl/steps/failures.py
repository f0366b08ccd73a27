"""Turn a failure of Spark or the disk into a short message."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from lakecrawl.errors import CrawlError, StepFailed

_RAISED_IN_TASK = re.compile(
    r"^lakecrawl\.(?:errors\.Crawl|plugins\.Plugin)Error: (.*(?:\n  (?:fix|set in):.*)*)", re.M
)
_CAUSE = re.compile(r"^(?:Caused by: |: )?((?:[\w$]+\.)*\w*(?:Error|Exception)\b.*)", re.M)


@contextmanager
def explained(location: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        from_platform = type(error).__module__.partition(".")[0] in ("pyspark", "py4j", "_internal", "deltalake")
        if not (from_platform or isinstance(error, OSError)) or os.environ.get("LAKECRAWL_SPARK_LOG"):
            raise
        text = _text_of(error)
        if raised := _RAISED_IN_TASK.search(text):
            raise CrawlError(raised[1]) from None
        if re.search("No space left on device|Disk quota exceeded", text):
            problem, fix = "the disk is full", "free some space, then run the same command"
        else:
            cause = (_CAUSE.findall(text) or text.strip().splitlines()[:1] or [type(error).__name__])[-1]
            problem = f"a step failed: {cause[:500]}"
            fix = "run the same command to go on; LAKECRAWL_SPARK_LOG=warn shows more"
            if cause.startswith("ModuleNotFoundError"):
                fix = "before Spark starts, set PYSPARK_PYTHON to a Python that has lakecrawl and your plug-ins"
        raise StepFailed(f"{problem}\nThe store at {location} is whole.", fix=fix) from error


def _text_of(error: Exception) -> str:
    try:
        return str(error)
    except Exception:  # py4j asks the JVM for the text, and the JVM may be what died
        return "the JVM has stopped"
