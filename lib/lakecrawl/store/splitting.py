"""Split a table's files by key, as Arrow, so that Spark handles only the rows that are to change."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakecrawl.store import duck, schemas
from lakecrawl.store.reading import conformed, rows_in
from lakecrawl.store.schemas import Table

FILE_ROWS = 1_000_000
GROUP_ROWS = 2**16
# A text column that takes less than this for each row has few values, and is copied without being spelt out.
REPEATING_BYTES = 2


class _Output:
    """Rows go to one file until it is large enough, so small files are joined as they go by."""

    def __init__(self, table: Table, folder: Path) -> None:
        self._table, self._folder = table, folder
        self._writer: pq.ParquetWriter | None = None
        self._group: list[pa.RecordBatch] = []
        self._rows = 0
        self.paths: list[str] = []

    def write(self, rows: pa.RecordBatch) -> None:
        if not rows.num_rows:
            return
        if self._writer is None:
            self.paths.append(str(self._folder / f"part-{uuid.uuid4().hex}.parquet"))
            repeating = [entry.name for entry in rows.schema if pa.types.is_dictionary(entry.type)]
            self._writer = pq.ParquetWriter(
                self.paths[-1],
                rows.schema,
                use_dictionary=repeating,
                write_statistics=[*repeating, *filter(None, [self._table.best_first])],
                write_page_index=True,
                store_schema=False,
            )
        self._group.append(rows.cast(self._writer.schema))
        self._rows += rows.num_rows
        if sum(map(len, self._group)) > GROUP_ROWS // 2:
            self._end_group()

    def _end_group(self) -> None:
        if self._writer and self._group:
            self._writer.write_table(pa.Table.from_batches(self._group).unify_dictionaries())
            self._group = []

    def end_file(self, least_rows: int = 0) -> None:
        if self._writer and self._rows > least_rows:
            self._end_group()
            self._writer.close()
            self._writer, self._rows = None, 0


def split_files(
    table_name: str, key_files: list[Path], key: str, folder: Path, batches: Iterator[pa.RecordBatch], *, take: bool
) -> Iterator[pa.RecordBatch]:
    """Name the files that hold the rows without the keys and, if asked to `take`, those that hold the rest."""
    table = schemas.TABLES[table_name]
    kept, taken = _Output(table, folder), _Output(table, folder)
    untouched = []
    for path, listed in _find([path for batch in batches for path in batch["path"].to_pylist()], key, key_files):
        if len(listed) > FILE_ROWS // 4 and not listed.any():
            untouched.append(path)
        elif take or not listed.all():
            for rows in _read(table, path):
                here, listed = listed[: rows.num_rows], listed[rows.num_rows :]
                kept.write(rows.filter(~here))
                if take:
                    taken.write(rows.filter(here))
            kept.end_file(FILE_ROWS // 2)
            taken.end_file(FILE_ROWS // 4)
    kept.end_file()
    taken.end_file()
    pa.default_memory_pool().release_unused()  # the worker lives on
    for paths, is_taken in ((untouched + kept.paths, False), (taken.paths, True)):
        if paths:
            yield pa.record_batch({"path": paths, "taken": [is_taken] * len(paths)})


def _find(paths: list[str], key: str, key_files: list[Path]) -> Iterator[tuple[str, np.ndarray]]:
    """Which rows of each file have one of the keys. DuckDB's join is four times as quick as Arrow's `is_in`."""
    if not paths:
        return
    join = f"{duck.parquet(paths)} held SEMI JOIN {duck.parquet(key_files)} USING ({key})"
    with duck.connect(threads=1) as duckdb:
        found = duckdb.sql(f"SELECT held.file_index AS file, held.file_row_number AS place FROM {join}").fetchnumpy()
    for number, path in enumerate(paths):
        listed = np.zeros(rows_in([path]), bool)
        listed[found["place"][found["file"] == number]] = True
        yield path, listed


def _read(table: Table, path: str) -> Iterator[pa.RecordBatch]:
    facts = pq.read_metadata(path)
    if not facts.num_rows:
        return
    group = facts.row_group(0)
    sizes = {
        chunk.path_in_schema: chunk.total_uncompressed_size for chunk in map(group.column, range(group.num_columns))
    }
    texts = [entry.name for entry in table.columns if entry.type == schemas.TEXT]
    repeating = [name for name in texts if name in sizes and sizes[name] < REPEATING_BYTES * group.num_rows]
    coded = pa.dictionary(schemas.INT, schemas.TEXT)
    schema = pa.schema(entry.with_type(coded) if entry.name in repeating else entry for entry in table.columns)
    file = pq.ParquetFile(path, metadata=facts, read_dictionary=repeating, coerce_int96_timestamp_unit="us")
    for number in range(facts.num_row_groups):  # each has dictionaries of its own
        for rows in file.iter_batches(GROUP_ROWS, [number], use_threads=False):
            yield conformed(rows, schema)
