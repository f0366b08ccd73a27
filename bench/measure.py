"""Time a command and watch the memory of all its processes."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Cost:
    wall_s: float
    peak_gb: float


def run(*command: object) -> Cost:
    started, peak = time.monotonic(), 0
    process = psutil.Popen([str(word) for word in command], stdout=sys.stderr)
    while True:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            if code := process.wait(0.25):
                raise subprocess.CalledProcessError(code, process.args)
            return Cost(time.monotonic() - started, peak / 1e9)


def lakecrawl(*arguments: object) -> Cost:
    return run(sys.executable, "-m", "lakecrawl", *arguments)
