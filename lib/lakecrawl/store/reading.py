"""Read local Parquet files that a table's log has named."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from lakecrawl.store import schemas

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Rows = TypeVar("Rows", pa.Table, pa.RecordBatch)

BATCH_BYTES = 4 * 2**20
# Rows that repeat take next to no room in a file, and their whole size in a batch.
MAX_BATCH_ROWS = 256

# Spark takes every path for a pattern.
_GLOB_MARK = re.compile(r"[*?\[\]{}\\]")


def frame_of(
    spark: "SparkSession", columns: list[pa.Field], paths: Sequence[str | Path], **options: str
) -> "DataFrame":
    reader = spark.read.schema(schemas.ddl(columns)).options(**options)
    return reader.parquet(*(_GLOB_MARK.sub(r"\\\g<0>", f"file:{path}") for path in paths))


def rows_in(paths: Sequence[str | Path]) -> int:
    return sum(_rows_in_file(str(path)) for path in paths)


@lru_cache(maxsize=2**16)
def _rows_in_file(path: str) -> int:
    """No file is ever changed, and no name is used twice."""
    return pq.read_metadata(path).num_rows


def conformed(rows: Rows, schema: pa.Schema) -> Rows:
    """Cast the rows to the schema, with nulls for the columns that an older file lacks."""
    for entry in list(schema)[rows.num_columns :]:
        rows = rows.append_column(entry, pa.nulls(rows.num_rows, entry.type))
    return rows.cast(schema)


def batches_in(paths: list[str], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    for path in sorted(paths):
        file = pq.ParquetFile(path, buffer_size=2**20, pre_buffer=False, coerce_int96_timestamp_unit="us")
        for number in range(file.num_row_groups):
            group = file.metadata.row_group(number)
            count = min(max(BATCH_BYTES * group.num_rows // (group.total_byte_size + 1), 1), MAX_BATCH_ROWS)
            for batch in file.iter_batches(count, [number], schema.names, use_threads=False):
                yield batch.cast(schema)
