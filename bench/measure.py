"""Time a command and watch the memory of all its processes."""

import math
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


def run(*command: object, stop_after_s: float = math.inf) -> Cost:
    started, peak = time.monotonic(), 0
    process = psutil.Popen([str(word) for word in command], stdout=sys.stderr)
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
