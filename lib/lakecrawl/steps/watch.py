"""While a slice runs: pass on its progress, and turn Ctrl-C into a request to stop and commit."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType

from lakecrawl.datum import Outcome
from lakecrawl.phases.signals import Signals
from lakecrawl.progress import Fetching, Watcher
from lakecrawl.store.tables import Report

POLL_S = 0.5


@dataclass
class Meter:
    """A run's totals over its finished slices."""

    pages: int = 0
    errors: int = 0
    limit: int | None = None

    def add(self, reports: list[Report]) -> None:
        self.pages += _pages(reports)
        self.errors += _errors(reports)


def _pages(reports: list[Report]) -> int:
    return sum(report["counts"]["pages"] for report in reports)


def _errors(reports: list[Report]) -> int:
    failures = (Outcome.RETRY, Outcome.GONE, Outcome.NOT_FOUND, Outcome.ACCESS_DENIED)
    return sum(report["counts"]["outcomes"].get(outcome, 0) for report in reports for outcome in failures)


@contextmanager
def watching(signals: Signals, meter: Meter, watcher: Watcher, left_s: float) -> Iterator[None]:
    ended, interrupted = threading.Event(), threading.Event()
    started, pages_before, errors_before = time.monotonic(), meter.pages, meter.errors

    def report() -> None:
        while not ended.wait(POLL_S):
            if posted := signals.read():
                elapsed, pages = time.monotonic() - started, pages_before + _pages(posted)
                rate, queued = _pages(posted) / elapsed, sum(task["queued"] for task in posted)
                to_go = queued if meter.limit is None else min(queued, meter.limit - pages)
                seconds_left = max(min(left_s - elapsed, to_go / rate if rate else left_s), 0)
                watcher.fetching(Fetching(pages, errors_before + _errors(posted), queued, rate, seconds_left))

    def stop(_number: int, frame: FrameType | None) -> None:
        if interrupted.is_set() and time.monotonic() > first_at[0] + 1:
            # A second Ctrl-C does not wait. Wrappers such as uv pass the first on twice.
            (previous if callable(previous) else signal.default_int_handler)(signal.SIGINT, frame)
        first_at.append(time.monotonic())
        interrupted.set()
        signals.request_stop()

    first_at: list[float] = []
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGINT, stop) if in_main_thread else None
    reporter = threading.Thread(target=report, daemon=True)
    reporter.start()
    try:
        yield
    finally:
        ended.set()
        reporter.join()
        if in_main_thread:
            signal.signal(signal.SIGINT, previous)
    if interrupted.is_set():
        raise KeyboardInterrupt
