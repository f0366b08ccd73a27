"""While a slice runs: pass on its progress, and turn Ctrl-C or SIGTERM into a request to stop and commit."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from types import FrameType

from lakecrawl.datum import Outcome
from lakecrawl.phases.signals import Signals
from lakecrawl.progress import Fetching, Watcher
from lakecrawl.store import session
from lakecrawl.store.tables import Report
from lakecrawl.termination import Terminated, handling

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
    ended = threading.Event()
    started, pages_before, errors_before = time.monotonic(), meter.pages, meter.errors

    def report() -> None:
        while not ended.wait(POLL_S):
            if posted := signals.read():
                elapsed, pages = time.monotonic() - started, pages_before + _pages(posted)
                rate, queued = _pages(posted) / elapsed, sum(task["queued"] for task in posted)
                to_go = queued if meter.limit is None else min(queued, meter.limit - pages)
                seconds_left = max(min(left_s - elapsed, to_go / rate if rate else left_s), 0)
                watcher.fetching(Fetching(pages, errors_before + _errors(posted), queued, rate, seconds_left))

    reporter = threading.Thread(target=report, daemon=True)
    with _stopping_on_signals(signals):
        reporter.start()
        try:
            yield
        finally:
            ended.set()
            reporter.join()


@contextmanager
def _stopping_on_signals(signals: Signals) -> Iterator[None]:
    """Ask the tasks to stop on Ctrl-C or SIGTERM, and raise only once the block has ended."""
    first_at: dict[int, float] = {}
    on_interrupt, on_terminate = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)

    def stop(number: int, frame: FrameType | None) -> None:
        # A second Ctrl-C does not wait. Wrappers such as uv pass the first on twice.
        if number == signal.SIGINT and time.monotonic() > first_at.get(number, math.inf) + 1:
            (on_interrupt if callable(on_interrupt) else signal.default_int_handler)(number, frame)
        first_at.setdefault(number, time.monotonic())
        signals.request_stop()

    try:
        with ExitStack() as stack:
            stack.enter_context(handling(signal.SIGINT, stop))
            if on_terminate is not signal.SIG_IGN and stack.enter_context(handling(signal.SIGTERM, stop)):
                stack.enter_context(session.surviving_sigterm())
            yield
    finally:
        if signal.SIGTERM in first_at:  # even if the slice failed, as it does where the signal ended its workers
            if callable(on_terminate):
                on_terminate(signal.SIGTERM, None)
            raise Terminated
    if first_at:
        raise KeyboardInterrupt
