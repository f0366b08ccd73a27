"""The Parquet files that tasks write for a store on a local disk."""

import json
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lakecrawl.store import schemas
from lakecrawl.store.schemas import Table
from lakecrawl.store.tables import Work

FILE_BYTES = 256 * 2**20


def open_writer(path: Path, table: Table) -> pq.ParquetWriter:
    schema = table.file_schema
    small = [name for name in schema.names if name not in ("body", "text")]
    # zstd passes quickly over bodies that arrived compressed.
    return pq.ParquetWriter(
        path,
        schema,
        compression="zstd",
        compression_level=1,
        use_dictionary=not table.by_segment,  # splitting finds the columns that repeat by their size
        write_statistics=small,
        write_page_index=bool(table.best_first),
        write_batch_size=16 if len(small) < len(schema) else 1024,
    )


class _ParquetFile:
    def __init__(self, folder: Path, table: Table, slice_number: int) -> None:
        self._table, self._slice = table, pa.scalar(slice_number, schemas.INT)
        self._path = folder / f"part-{slice_number:05}-{uuid.uuid4().hex}.parquet"
        self._schema = table.file_schema
        self._rows = self.bytes = 0
        self._writer = open_writer(self._path, table)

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
