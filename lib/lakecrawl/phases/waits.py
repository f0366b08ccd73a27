"""Log the waits that hosts ask for as they come, so that a task's retry honours them although its rows were lost."""

import json
import os
import tempfile
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lakecrawl.fetcher.frontier import Frontier
from lakecrawl.fetcher.hosts import Host, Origin
from lakecrawl.fetcher.outcomes import MAX_RETRY_AFTER_S
from lakecrawl.urls.hosts import without_www

# No retry starts sooner than this.
SHORTEST_S = 0.5

# A host, when it may be asked again, and until when each of its origins is deferred.
Wait = tuple[str, float, dict[str, float | None]]


@dataclass(frozen=True)
class WaitFiles:
    """One file for each task attempt that was told to wait, kept until its slice is committed."""

    # None for a store that is not on a disk: each machine then uses its temporary folder.
    store_folder: Path | None
    store_id: str
    segment: str
    # The number of committed slices of each recent segment.
    committed: dict[str, int]

    @property
    def folder(self) -> Path:
        if self.store_folder:
            return self.store_folder / "_lakecrawl_waits"
        return Path(tempfile.gettempdir(), f"lakecrawl-waits-{os.getuid()}-{self.store_id}")

    def new_path(self) -> Path:
        return self.folder / f"{self.segment}.{self.committed[self.segment] + 1}.{uuid.uuid4().hex}.jsonl"

    def prune(self) -> list[Path]:
        """Delete the files whose waits are in the tables or over, and return the others."""
        kept = []
        for path in self.folder.glob("*.jsonl"):
            with suppress(OSError, ValueError):
                segment, number, _ = path.stem.rsplit(".", 2)
                is_old = time.time() - path.stat().st_mtime > MAX_RETRY_AFTER_S
                if is_old or int(number) <= self.committed.get(segment, 0):
                    path.unlink()
                else:
                    kept.append(path)
        return kept


class WaitLog:
    """One task attempt's view of the files."""

    def __init__(self, files: WaitFiles, delay_s: float) -> None:
        """Any retry pauses for `delay_s`, so only longer waits are logged."""
        self._files, self._path = files, files.new_path()
        self._least_s = max(delay_s, SHORTEST_S)
        self._logged: dict[str, float] = {}

    def record(self, hosts: Iterable[Host], now: float) -> None:
        soon, lines = now + self._least_s, []
        for host in hosts:
            if (until := host.next_request_at) > soon and until > self._logged.get(host.host, 0):
                self._logged[host.host] = until
                deferred = {name: o.deferred_until for name, o in host.origins.items() if o.asked_to_wait}
                lines.append(json.dumps([host.host, until, deferred]) + "\n")
        if lines:
            with suppress(OSError):
                self._path.parent.mkdir(exist_ok=True)
                with self._path.open("a") as file:
                    file.write("".join(lines))

    def restore(self, frontier: Frontier, now: float) -> dict[str, Host]:
        """Apply the waits of attempts that died to this task's queues, and return the hosts that they changed."""
        changed = {}
        for name, until, deferred in self._read():
            if until > now and (site := frontier.sites.get(without_www(name))):
                site.queue.pause(until, 0)
                host = changed[name] = frontier.hosts.setdefault(name, Host(name, site.queue.key))
                host.next_request_at = max(host.next_request_at, until)
                for origin, deferred_until in deferred.items():
                    state = host.origins.setdefault(origin, Origin(origin))
                    if (wait_s := (deferred_until or 0) - now) > 0:
                        state.reason, state.detail = "retry_after", f"asked to wait {wait_s:.0f} s"
                        state.defer(now, asked_s=wait_s)
        return changed

    def _read(self) -> Iterable[Wait]:
        """Return each host's longest wait."""
        latest: dict[str, Wait] = {}
        for path in self._files.prune():
            with suppress(OSError, ValueError):  # the last line may be cut
                for name, until, deferred in map(json.loads, path.read_text().splitlines()):
                    if name not in latest or until > latest[name][1]:
                        latest[name] = name, until, deferred
        return latest.values()
