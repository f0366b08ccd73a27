"""One local table's Delta log, read and written through delta-rs, which tasks never need to import."""

import json
import time
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lakecrawl.store.schemas import SEGMENTS, STORE_INFO, Table
from lakecrawl.store.tables import PROPERTIES
from lakecrawl.store.task_files import flush

if TYPE_CHECKING:
    from deltalake import DeltaTable

# A file stays this long after it is replaced, for those who were reading it.
READERS_S = 60
# For the tables that are rewritten several times a round.
SHORT_LOG = {
    "delta.checkpointInterval": "20",
    "delta.logRetentionDuration": "interval 5 minutes",
    "delta.deletedFileRetentionDuration": "interval 5 minutes",
}


class Log:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._delta: DeltaTable | None = None
        self._paths: list[str] = []
        self._paths_at = -1

    def exists(self) -> bool:
        return any((self._folder / "_delta_log").glob("*.json"))

    def create(self, table: Table) -> None:
        from deltalake import DeltaTable

        properties = PROPERTIES | table.properties | (SHORT_LOG if table in (SEGMENTS, STORE_INFO) else {})
        DeltaTable.create(
            self._folder,
            table.schema,
            partition_by=["segment"] if table.by_segment else None,
            description=table.description,
            configuration=properties,
        )

    def add_columns(self, columns: list[pa.Field]) -> None:
        from deltalake import Schema

        self._for_writing().alter.add_columns(Schema.from_arrow(pa.schema(columns)).fields)
        flush(self._entry(self.latest().version()))

    def latest(self) -> "DeltaTable":
        """Only new commits are read, so that the length of a log does not weigh on every step."""
        if self._delta is None:
            self._delta = self._open()
        elif self._entry(self._delta.version() + 1).exists():
            self._delta.update_incremental()
        return self._delta

    def paths(self) -> list[str]:
        """Of the latest version's files, within the folder."""
        delta = self.latest()
        if delta.version() != self._paths_at:
            self._paths, self._paths_at = _paths_in(delta), delta.version()
        return self._paths

    def files_at(self, version: int) -> list[str] | None:
        """None once the log has expired."""
        from deltalake.exceptions import DeltaError

        try:
            return [str(self._folder / path) for path in _paths_in(self._open(version))]
        except DeltaError:
            return None

    def stored_files(self) -> dict[str, int]:
        """The size of each file of a table without partitions, whichever version it belongs to."""
        return {str(path): path.stat().st_size for path in self._folder.glob("*.parquet")}

    def commit(self, files: list[tuple[Path, int]], mode: str, replaced: Sequence[str] = ()) -> None:
        """`files` come with their numbers of rows."""
        from deltalake.transaction import AddAction, RemoveAction

        root, now_ms = self._folder, int(time.time() * 1000)
        actions: list[Any] = [
            AddAction(
                path.relative_to(root).as_posix(),
                path.stat().st_size,
                {} if path.parent == root else {"segment": path.parent.name.removeprefix("segment=")},
                now_ms,
                True,
                json.dumps({"numRecords": rows}),
            )
            for path, rows in files
        ]
        actions += [RemoveAction(Path(path).relative_to(root).as_posix(), True, now_ms) for path in replaced]
        gone = {action.path for action in actions[len(files) :]}
        staying = [path for path in self.paths() if path not in gone] if mode == "append" else []
        delta = self._for_writing()
        version = delta.version() + 1
        delta.create_write_transaction(actions, mode, delta.schema(), partition_by=delta.metadata().partition_columns)
        flush(self._entry(version))
        # Asking delta-rs for the files would replay the log since its last checkpoint.
        self._paths, self._paths_at = [action.path for action in actions[: len(files)]] + staying, version

    def compact(self, file_bytes: int) -> None:
        """Join small files into ones of up to this size. Larger ones are left as they are."""
        before = set(self.paths())
        self._for_writing().optimize.compact(target_size=file_bytes)
        # The files that they replace are about to be vacuumed.
        for path in set(self.paths()) - before:
            flush(self._folder / path)
        flush(self._entry(self.latest().version()))

    def drop_replaced(self, current: Path) -> None:
        """For a table of one file, whose old versions nothing goes back to."""
        written = sorted((path.stat().st_mtime, path) for path in self._folder.glob("*.parquet") if path != current)
        for (_, path), (replaced_at, _) in pairwise(written):
            if replaced_at < time.time() - READERS_S:
                path.unlink()

    def vacuum(self, days: int) -> None:
        self._open().vacuum(retention_hours=24 * days, dry_run=False, enforce_retention_duration=False, full=True)
        for checksum in self._folder.rglob(".*.parquet.crc"):
            if not checksum.with_name(checksum.name[1:-4]).exists():
                checksum.unlink()

    def _for_writing(self) -> "DeltaTable":
        # If Spark has checkpointed this table, Hadoop's checksum would go stale when delta-rs does.
        (self._folder / "_delta_log" / "._last_checkpoint.crc").unlink(missing_ok=True)
        return self.latest()

    def _open(self, version: int | None = None) -> "DeltaTable":
        from deltalake import DeltaTable

        return DeltaTable(self._folder, version=version)

    def _entry(self, version: int) -> Path:
        return self._folder / "_delta_log" / f"{version:020}.json"


def _paths_in(delta: "DeltaTable") -> list[str]:
    return pa.table(delta.get_add_actions(flatten=True))["path"].to_pylist()
