"""A class-data archive, which spares the JVM from loading Spark's classes one by one at every start.

The first crawl notes the classes that it loads. When it exits, a short background process archives them.
"""

import atexit
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from xxhash import xxh64_hexdigest

KEPT_ARCHIVES = 3
RETRY_S = 86_400


class Archive:
    def __init__(self, cache: Path, java: str, depends_on: list[Path]) -> None:
        self._java = java
        stamps = [(str(path), path.stat().st_mtime_ns) for path in [Path(java).resolve(), *depends_on]]
        self._path = cache / f"classes-{xxh64_hexdigest(repr(stamps).encode())}.jsa"
        self._list = cache / f"classes-{os.getpid()}.list"
        self._class_path: str | None = None

    def jvm_flags(self) -> list[str]:
        if self._path.exists():
            return [f"-XX:SharedArchiveFile={self._path}"]  # the JVM ignores one that does not fit
        if not os.access(self._path.parent, os.W_OK):
            return []
        atexit.register(self._at_exit)
        return [f"-XX:DumpLoadedClassList={self._list}"]

    def worth_making(self, class_path: str) -> None:
        self._class_path = class_path

    def _at_exit(self) -> None:
        tried = self._path.with_suffix(".tried")
        if not self._class_path or (tried.exists() and time.time() - tried.stat().st_mtime < RETRY_S):
            self._list.unlink(missing_ok=True)
            return
        tried.touch()
        command = [sys.executable, "-m", __name__, self._java, self._class_path, str(self._list), str(self._path)]
        quiet = subprocess.DEVNULL
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)


def _make(java: str, class_path: str, class_list: Path, archive: Path) -> None:
    with suppress(AttributeError):
        os.nice(19)
    draft, whole = archive.with_suffix(".draft"), class_list.with_suffix(".whole")
    try:
        whole.write_bytes(class_list.read_bytes().rpartition(b"\n")[0])  # the JVM may be in mid-line
        flags = [f"-XX:SharedClassListFile={whole}", f"-XX:SharedArchiveFile={draft}", "-XX:+UseParallelGC", "-Xmx1g"]
        subprocess.run([java, "-Xshare:dump", *flags, "-cp", class_path], check=True, timeout=1200)
        draft.replace(archive)
        archive.with_suffix(".tried").unlink(missing_ok=True)  # so that it is made again, should newer ones push it out
    finally:
        for path in (draft, whole, class_list):
            path.unlink(missing_ok=True)
    for old in sorted(archive.parent.glob("classes-*.jsa"), key=os.path.getmtime)[:-KEPT_ARCHIVES]:
        old.unlink()
    for left in archive.parent.glob("classes-*.*"):  # by runs that were killed
        if left.suffix != ".jsa" and time.time() - left.stat().st_mtime > RETRY_S:
            left.unlink()


if __name__ == "__main__":
    _make(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4]))
