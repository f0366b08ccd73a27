"""Live progress and a request to stop, passed through small files where the driver and tasks share a disk."""

import fcntl
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Signals:
    folder: Path | None

    def request_stop(self) -> None:
        if self.folder:
            self.folder.mkdir(exist_ok=True)
            (self.folder / "stop").touch()

    def stop_requested(self) -> bool:
        # A task whose driver was killed finds the folder swept by the next writer.
        return bool(self.folder and ((self.folder / "stop").exists() or not self.folder.exists()))

    @contextmanager
    def locking(self, task: int) -> Iterator[bool]:
        """Be the only attempt at a fetch list, and yield whether there was another before.

        After losing an executor, Spark may start a whole stage again while some of its tasks still run.
        """
        if not (self.folder and self.folder.exists()):
            yield False
            return
        with open(self.folder / f"{task}.lock", "ab", buffering=0) as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lock.write(b".")
            yield lock.tell() > 1

    def post(self, task: int, progress: dict[str, Any]) -> None:
        if self.folder:
            with suppress(OSError):
                draft = self.folder / f"{task}.draft"
                draft.write_text(json.dumps(progress))
                draft.replace(self.folder / f"{task}.progress")

    def read(self) -> list[dict[str, Any]]:
        posted = []
        for path in self.folder.glob("*.progress") if self.folder else ():
            with suppress(OSError):
                posted.append(json.loads(path.read_text()))
        return posted
