"""Time a command and watch the memory of all its processes."""

import math
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

JOBS = Path(__file__).resolve().parents[1] / "jobs"


@dataclass(frozen=True)
class Cost:
    wall_s: float
    peak_gb: float
    printed: str = ""


def run(*command: object, stop_after_s: float = math.inf) -> Cost:
    with tempfile.TemporaryFile("w+") as output:
        cost = _watch(
            psutil.Popen([str(word) for word in command], stdin=subprocess.DEVNULL, stdout=output), stop_after_s
        )
        output.seek(0)
        return replace(cost, printed=output.read())


def _watch(process: psutil.Popen, stop_after_s: float) -> Cost:
    started, peak = time.monotonic(), 0
    while True:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        if time.monotonic() > started + stop_after_s:
            for victim in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    victim.kill()
            process.wait()
            return Cost(stop_after_s, peak / 1e9)
        with suppress(psutil.TimeoutExpired):
            if code := process.wait(0.25):
                raise subprocess.CalledProcessError(code, process.args)
            return Cost(time.monotonic() - started, peak / 1e9)


def lakecrawl(*arguments: object, stop_after_s: float = math.inf) -> Cost:
    return run(sys.executable, "-m", "lakecrawl", *arguments, stop_after_s=stop_after_s)


def spark_submit(job: str, *arguments: object) -> Cost:
    """With no flags, so in Spark's default heap of 1 GB."""
    programs = Path(sys.executable).parent
    os.environ["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    return run(programs / "spark-submit", JOBS / f"{job}.py", *arguments)
