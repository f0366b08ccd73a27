"""The Parquet files that tasks write for a store on a local disk."""

import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakecrawl.store import schemas
from lakecrawl.store.schemas import Table
from lakecrawl.store.tables import Work

FILE_BYTES = 256 * 2**20
FILE_ROWS = 1_000_000
COPIED_ROWS = 2**17


class _ParquetFile:
    def __init__(self, folder: Path, table: Table, slice_number: int) -> None:
        self._table, self._slice = table, pa.scalar(slice_number, schemas.INT)
        self._path = folder / f"part-{slice_number:05}-{uuid.uuid4().hex}.parquet"
        self._schema = pa.schema(table.columns[1:])
        self._rows = self.bytes = 0
        small = [entry.name for entry in self._schema if entry.name not in ("body", "text")]
        # zstd passes quickly over bodies that arrived compressed.
        self._writer = pq.ParquetWriter(
            self._path,
            self._schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=False,
            write_statistics=small,
            write_batch_size=16 if len(small) < len(self._schema) else 1024,
        )

    def write(self, batch: pa.RecordBatch) -> None:
        numbers = pa.repeat(self._slice, batch.num_rows)
        self._writer.write_batch(pa.RecordBatch.from_arrays([numbers, *batch.columns], schema=self._schema))
        self._rows += batch.num_rows
        self.bytes += batch.nbytes

    def close(self) -> dict[str, Any]:
        self._writer.close()
        flush(self._path)
        return {"table": self._table.name, "file": self._path.name, "rows": self._rows}


def write_files(
    work: Work, mark: Path, slice_number: int, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    files: dict[str, _ParquetFile] = {}
    reports: list[dict[str, Any]] = []
    for output in work(batches) if mark.exists() else [{"unshared": True}]:
        if isinstance(output, dict):
            reports.append(output)
            continue
        name, batch = output
        if name not in files:
            files[name] = _ParquetFile(mark.parent, schemas.TABLES[name], slice_number)
        files[name].write(batch)
        if files[name].bytes > FILE_BYTES:
            reports.append(files.pop(name).close())
    reports += [file.close() for file in files.values()]
    for _ in batches:
        pass  # Spark reuses a worker only if it has read all its input
    yield pa.record_batch({"report": pa.array(map(json.dumps, reports), schemas.TEXT)})


def flush(path: Path) -> Path:
    with open(path, "rb") as file:
        os.fsync(file.fileno())
    return path


def copy_without(
    table_name: str, key: str, changes: list[Path], folder: Path, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Copy the files that have any of the changes' keys, less those rows, joining small files as they go by."""
    schema = schemas.TABLES[table_name].schema
    keys = pa.concat_tables(pq.ParquetFile(path).read([key]) for path in changes)[key].combine_chunks()
    writer, written = None, 0
    for old in (path for batch in batches for path in batch["path"].to_pylist()):
        file, new, done = pq.ParquetFile(old, coerce_int96_timestamp_unit="us"), None, 0
        keep = ~pc.is_in(file.read([key])[key], keys).to_numpy()
        if keep.all() and len(keep) > FILE_ROWS // 4:
            continue
        if writer is None:
            new = str(folder / f"part-{uuid.uuid4().hex}.parquet")
            writer, written = pq.ParquetWriter(new, schema, use_dictionary=False, write_statistics=[key]), 0
        for rows in file.iter_batches(COPIED_ROWS, use_threads=False):
            writer.write_batch(rows.filter(keep[done : done + rows.num_rows]).cast(schema))
            done += rows.num_rows
        if (written := written + done) > FILE_ROWS // 2:
            writer = writer.close()
        yield pa.record_batch({"old": [old], "new": pa.array([new], schemas.TEXT)})
    if writer:
        writer.close()
