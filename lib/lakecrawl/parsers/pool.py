"""Give a task more parser processes while its pages queue up and the machine has time to spare."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Generic

import psutil

from lakecrawl.parsers.sandbox import Job, Result, Sandbox

MAX_PARSERS = 4
LONG_QUEUE = 32
LOOK_S = 1.0
SPARE_CORES = 0.35


def idle_s() -> float:
    """Summed over the machine's cores, since it started."""
    return psutil.cpu_times().idle


class Pool(Generic[Job, Result]):
    """Each sandbox delivers its own results, so they come in any order."""

    def __init__(self, new_sandbox: Callable[[], Sandbox[Job, Result]]) -> None:
        self._new_sandbox, self._stack = new_sandbox, ExitStack()
        self._sandboxes = [self._stack.enter_context(new_sandbox())]
        self._most = min(MAX_PARSERS, psutil.cpu_count() or 1)
        self._queued_since: tuple[float, float] | None = None

    def submit(self, job: Job) -> None:
        sandbox = min(self._sandboxes, key=len)
        sandbox.submit(job)
        if len(sandbox) < LONG_QUEUE:
            self._queued_since = None
        elif len(self._sandboxes) < self._most and self._has_queued_beside_idle_cores():
            self._sandboxes.append(self._stack.enter_context(self._new_sandbox()))

    def close(self) -> None:
        self._stack.close()

    def _has_queued_beside_idle_cores(self) -> bool:
        now = time.monotonic()
        since, idle_before = self._queued_since = self._queued_since or (now, idle_s())
        if now - since < LOOK_S:
            return False
        self._queued_since = None
        return idle_s() - idle_before > SPARE_CORES * (now - since)
