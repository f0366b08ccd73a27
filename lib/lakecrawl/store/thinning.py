"""Copy a table's files without some of their rows, as Arrow, so that no body passes through the JVM."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from lakecrawl.store import schemas
from lakecrawl.store.reading import conformed
from lakecrawl.store.task_files import open_writer


def thin_files(
    table_name: str, root: Path, folder: Path, batches: Iterator[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    """Each row names a `file` under `root` and the `places` of the rows to leave out. Name its `copy` in `folder`."""
    for batch in batches:
        for name, places in zip(batch["file"].to_pylist(), batch["places"], strict=True):
            copy = folder / f"part-{uuid.uuid4().hex}.parquet"
            _copy_without(root / name, places.values.to_numpy(), copy, schemas.TABLES[table_name])
            yield pa.record_batch({"file": [name], "copy": [str(copy)]})


def _copy_without(source: Path, places: np.ndarray, target: Path, table: schemas.Table) -> None:
    file, schema = pq.ParquetFile(source, coerce_int96_timestamp_unit="us"), table.file_schema
    stays = np.ones(file.metadata.num_rows, bool)
    stays[places] = False
    with open_writer(target, table) as writer:
        for number in range(file.num_row_groups):
            here, stays = np.split(stays, [file.metadata.row_group(number).num_rows])
            if here.any():
                rows = conformed(file.read_row_group(number, schema.names, use_threads=False), schema)
                writer.write_table(rows if here.all() else rows.filter(here))
