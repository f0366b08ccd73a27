"""A folder of exported files that knows which are ours, so that no other is ever replaced or removed."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

from lakecrawl.exports.files import folder_at
from lakecrawl.exports.names import folded, marked

MANIFEST = ".lakecrawl-export"


class Folder:
    """`owner` names the store and the format. The list of files is on disk, so memory does not grow with it."""

    def __init__(self, root: Path, owner: str) -> None:
        self._root, self._owner = folder_at(root), owner
        self._db = sqlite3.connect(root / MANIFEST, isolation_level=None)
        self._db.executescript("""
            PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
            CREATE TABLE IF NOT EXISTS paths (folded TEXT PRIMARY KEY, path TEXT, owner TEXT, key TEXT, stays INT);
            CREATE INDEX IF NOT EXISTS by_key ON paths (owner, key);
            CREATE TEMP TABLE current (key TEXT PRIMARY KEY);
        """)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def claim(self, key: str, parts: list[str], *, stays: bool = False) -> Path:
        """The file for `key`: the one that it had, or `parts` changed as far as needed to be its alone."""
        self.keep([key])
        path = ""
        for name in parts[:-1]:
            while not self._take_folder(path + name):
                name = marked(name, "")
            path += name + "/"
        had = self._db.execute("SELECT path FROM paths WHERE owner = ? AND key = ?", (self._owner, key)).fetchone()
        if had:
            if had[0] in (path + parts[-1], path + marked(parts[-1], key)) and not (self._root / had[0]).is_symlink():
                self._db.execute("UPDATE paths SET stays = ? WHERE folded = ?", (stays, folded(had[0])))
                return self._root / had[0]
            self._remove(had[0])
        name = parts[-1]
        while self._kind(path + name) or os.path.lexists(self._root / (path + name)):
            name = marked(name, key)
        path += name
        self._db.execute("INSERT INTO paths VALUES (?, ?, ?, ?, ?)", (folded(path), path, self._owner, key, stays))
        return self._root / path

    def keep(self, keys: Iterable[str]) -> None:
        self._db.executemany("INSERT OR IGNORE INTO current VALUES (?)", ((key,) for key in keys))

    def remove_the_rest(self) -> int:
        """Remove our files whose keys were neither claimed nor kept."""
        stale = "SELECT path FROM paths WHERE owner = ? AND NOT stays AND key NOT IN current"
        self._db.execute(f"CREATE TEMP TABLE stale AS {stale}", (self._owner,))
        return sum(self._remove(path) for (path,) in self._db.execute("SELECT path FROM stale"))

    def _kind(self, path: str) -> str | None:
        row = self._db.execute("SELECT key FROM paths WHERE folded = ?", (folded(path),)).fetchone()
        return row and ("file" if row[0] else "folder")

    def _take_folder(self, path: str) -> bool:
        kind, place = self._kind(path), self._root / path
        if kind == "file" or place.is_symlink() or place.is_file():
            return False
        if kind is None:
            self._db.execute("INSERT INTO paths VALUES (?, ?, NULL, NULL, 1)", (folded(path), path))
        if not place.is_dir():
            place.mkdir()
        return True

    def _remove(self, path: str) -> int:
        place = self._root / path
        inside = place.resolve().is_relative_to(self._root.resolve()) and place.is_file() and not place.is_symlink()
        if inside:
            place.unlink()
        self._db.execute("DELETE FROM paths WHERE folded = ?", (folded(path),))
        return inside

    def remove_empty_folders(self) -> None:
        for (path,) in self._db.execute("SELECT path FROM paths WHERE key IS NULL ORDER BY length(path) DESC"):
            with suppress(OSError):
                (self._root / path).rmdir()
