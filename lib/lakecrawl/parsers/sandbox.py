"""Run a parser in a process of its own, so that a page that hangs or crashes it costs only that page."""

import gc
import os
import pickle
import queue
import selectors
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, Generic, Self, TypeVar

from lakecrawl.errors import CrawlError

Job = TypeVar("Job")
Result = TypeVar("Result")

START_S = 60.0
# With this many jobs in hand, answers are left to gather. Waking for each one would keep interrupting the parser.
BUSY_JOBS = 48
GATHER_S = 0.01
MAX_MEMORY_BYTES = 4 * 2**30
# Otherwise glibc gives each page's tree back to the system, and faults it in again for the next.
KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**25), "MALLOC_MMAP_THRESHOLD_": str(2**23)}


class Sandbox(Generic[Job, Result]):
    """Jobs go down a pipe and results come back in order. `deliver` is called from another thread."""

    def __init__(
        self,
        work: Callable[[Job], Result],
        on_failure: Callable[[Job, str], Result],
        deliver: Callable[[Job, Result | Exception], None],
        *,
        timeout_s: float,
        dumps: Callable[[Any], bytes] = pickle.dumps,
    ) -> None:
        self._work, self._on_failure, self._deliver = work, on_failure, deliver
        self._timeout_s, self._dumps = timeout_s, dumps
        self._changed = threading.Condition()
        self._unanswered: deque[Job] = deque()
        self._unsent: deque[Job] = deque()
        self._process: subprocess.Popen[bytes] | None = None
        self._deadline = 0.0
        self._timed_out = self._closed = False
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        for target in (self._supervise, self._watch_clock):
            threading.Thread(target=target, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = True
            self._stopped.set()
            self._changed.notify_all()
            if self._process:
                self._process.kill()

    def __len__(self) -> int:
        return len(self._unanswered)

    def submit(self, job: Job) -> None:
        with self._changed:
            if not self._unanswered:
                self._deadline = max(self._deadline, time.monotonic() + self._timeout_s)
            self._unanswered.append(job)
            self._unsent.append(job)
            self._changed.notify_all()

    def _supervise(self) -> None:
        while True:
            with self._changed:
                if self._closed:
                    return
                self._process = process = _start_process()
                self._unsent, self._timed_out = deque(self._unanswered), False
                self._deadline = time.monotonic() + START_S
            threading.Thread(target=self._feed, args=(process,), daemon=True).start()
            started = self._collect(process)
            process.kill()
            code = process.wait()
            with self._changed:
                if not started:
                    self._changed.wait_for(lambda: self._unanswered or self._closed)
                if self._closed or not self._unanswered:
                    continue
                job = self._unanswered.popleft()
            if not started:
                self._deliver(job, CrawlError(f"the parser process did not start (exit code {code})"))
            else:
                self._deliver(job, self._on_failure(job, "parser_timeout" if self._timed_out else "parser_crashed"))

    def _collect(self, process: subprocess.Popen[bytes]) -> bool:
        """Deliver results until the process ends. Return whether it ever got ready."""
        assert process.stdout
        started = False
        with process.stdout, selectors.PollSelector() as answers, suppress(EOFError, pickle.UnpicklingError):
            answers.register(process.stdout, selectors.EVENT_READ)
            started = pickle.load(process.stdout)
            while True:
                self._deadline = time.monotonic() + self._timeout_s
                if len(self) > BUSY_JOBS and not answers.select(0):
                    time.sleep(GATHER_S)
                result, error = pickle.load(process.stdout)
                with self._changed:
                    job = self._unanswered.popleft()
                self._deliver(job, self._on_failure(job, error) if error else result)
        return started

    def _feed(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin
        with suppress(OSError), process.stdin:
            process.stdin.write(self._dumps(self._work))
            while True:
                process.stdin.flush()
                with self._changed:
                    self._changed.wait_for(lambda: self._unsent or self._closed or self._process is not process)
                    if self._closed or self._process is not process:
                        return
                    job = self._unsent.popleft()
                process.stdin.write(pickle.dumps(job))

    def _watch_clock(self) -> None:
        while not self._stopped.wait(0.2):
            with self._changed:
                if self._process and self._unanswered and time.monotonic() > self._deadline:
                    self._timed_out = True
                    self._process.kill()


def map_safely(
    work: Callable[[Job], Result],
    on_failure: Callable[[Job, str], Result],
    jobs: Iterable[Job],
    **options: Any,
) -> Iterator[tuple[Job, Result]]:
    """Each job with its result, in order, a few ahead of the reader."""
    answers: queue.SimpleQueue[tuple[Job, Result | Exception]] = queue.SimpleQueue()

    def take() -> tuple[Job, Result]:
        job, result = answers.get()
        if isinstance(result, Exception):
            raise result
        return job, result

    ahead = 0
    with Sandbox(work, on_failure, lambda job, result: answers.put((job, result)), **options) as sandbox:
        for job in jobs:
            sandbox.submit(job)
            if ahead < 4:
                ahead += 1
            else:
                yield take()
        for _ in range(ahead):
            yield take()


def _start_process() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-c", "from lakecrawl.parsers.sandbox import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=KEEP_FREED_MEMORY | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is the driver's to handle
        pipesize=2**18,
    )


def serve() -> None:
    """The child's side. It ends when its input does."""
    answers, jobs = os.fdopen(os.dup(1), "wb"), sys.stdin.buffer
    os.dup2(2, 1)  # a parser that prints must not spoil the answers
    work = pickle.load(jobs)
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    gc.set_threshold(50_000)  # pages make many small objects and no cycles, beside large caches
    answer: Any = True
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            answers.write(pickle.dumps(answer))
            answers.flush()
            job = pickle.load(jobs)
            try:
                answer = (work(job), None)
            except CrawlError as error:
                answer = (error, None)
            except Exception as error:
                answer = (None, ascii(f"parse_error: {type(error).__name__}: {error}")[1:-1])
    os._exit(0)
