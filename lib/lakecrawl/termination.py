"""Treat SIGTERM, which schedulers send, like Ctrl-C."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

TERMINATED = 128 + signal.SIGTERM
# One signal to a process group arrives again from each wrapper that passes it on, such as uv or spark-submit.
REPEATS_WITHIN_S = 3.0

Handler = Callable[[int, FrameType | None], Any]


class Terminated(KeyboardInterrupt, SystemExit):
    """SIGTERM stopped the work. It is caught like Ctrl-C; uncaught, it ends Python quietly with exit code 143."""

    def __init__(self, *_: object) -> None:
        super().__init__(TERMINATED)
        self.code = TERMINATED


@contextmanager
def handling(number: int, handler: Handler) -> Iterator[bool]:
    """Set a signal's handler for a while, and yield whether that could be done."""
    previous = signal.getsignal(number)
    # None is a handler that was not set from Python, and so cannot be put back.
    if previous is None or threading.current_thread() is not threading.main_thread():
        yield False
        return
    signal.signal(number, handler)
    try:
        yield True
    finally:
        signal.signal(number, previous)


@contextmanager
def raising_on_sigterm() -> Iterator[None]:
    """Raise `Terminated` on SIGTERM, unless the program already handles or ignores it."""
    raised_at = -math.inf

    def terminate(_number: int, _frame: FrameType | None) -> None:
        nonlocal raised_at
        if time.monotonic() > raised_at + REPEATS_WITHIN_S:
            raised_at = time.monotonic()
            raise Terminated

    if signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    with handling(signal.SIGTERM, terminate):
        yield
