"""One writer at a time: a lock that dies with its process on a local disk, and an expiring lease elsewhere."""

import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import filelock
import psutil

from lakecrawl.errors import CrawlError
from lakecrawl.store.ledger import utc_now
from lakecrawl.store.schemas import LONG, TEXT, TIME, Table, column
from lakecrawl.store.tables import Tables

LEASE_S = 900.0

LEASE = Table(
    "lease",
    "Who may write to a store that is not on a local disk",
    [
        column("token", TEXT, "Names one writer"),
        column("machine", TEXT, "Its host name"),
        column("pid", LONG, "Its process"),
        column("expires_at", TIME, "When another may take over"),
    ],
)


class FileLock:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            lock = filelock.FileLock(self._folder / "_writer.lock").acquire(timeout=1)
        except filelock.Timeout:
            problem = f"another lakecrawl is writing to {self._folder}"
            raise CrawlError(problem, fix="wait for it to end, or use another --store") from None
        except OSError as error:
            raise CrawlError(f"cannot write to the store {self._folder}: {error.strerror}") from None
        with lock:
            yield

    def renew(self) -> None:
        """The operating system holds the lock for us."""


class Lease:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._token = uuid.uuid4().hex
        self._renew_at = 0.0

    @contextmanager
    def held(self) -> Iterator[None]:
        self._tables.create(LEASE)
        self._take()
        try:
            yield
        finally:
            # If Spark is what failed, the lease is left to expire.
            with suppress(Exception):
                if self._is_ours():
                    self._tables.write_rows(LEASE, [])

    def renew(self) -> None:
        if time.monotonic() > self._renew_at:
            if not self._is_ours():
                raise CrawlError(f"another lakecrawl took over {self._tables.location} after our lease ran out")
            self._take()

    def _take(self) -> None:
        for other in self._tables.read_rows(LEASE):
            if other["token"] != self._token and other["expires_at"] > utc_now() and not _has_died(other):
                raise CrawlError(
                    f"another lakecrawl, on {other['machine']}, is writing to {self._tables.location}",
                    fix=f"wait for it to end; if it died, its lease ends at {other['expires_at']:%H:%M:%S} UTC",
                )
        mine = {"token": self._token, "machine": socket.gethostname(), "pid": os.getpid()}
        self._tables.write_rows(LEASE, [mine | {"expires_at": utc_now() + timedelta(seconds=LEASE_S)}])
        self._renew_at = time.monotonic() + LEASE_S / 5
        if not self._is_ours():
            raise CrawlError(f"another lakecrawl is writing to {self._tables.location}")

    def _is_ours(self) -> bool:
        return [row["token"] for row in self._tables.read_rows(LEASE)] == [self._token]


def _has_died(holder: dict[str, Any]) -> bool:
    return holder["machine"] == socket.gethostname() and not psutil.pid_exists(holder["pid"])
