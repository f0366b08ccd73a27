"""Rows as JSON Lines, CSV or Parquet."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lakecrawl.exports.files import replacing

MAX_CELL = 32_767  # Excel's limit, in UTF-16 units

_STARTS_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")

Batches = Iterable[pa.RecordBatch]


def plain_rows(batches: Batches) -> Iterator[dict[str, Any]]:
    """With maps as dictionaries."""
    for batch in batches:
        maps = [entry.name for entry in batch.schema if pa.types.is_map(entry.type)]
        for row in batch.to_pylist():
            yield row | {name: dict(row[name] or ()) for name in maps}


def to_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=lambda v: v.isoformat() if isinstance(v, datetime) else str(v))


def write_jsonl(path: Path, batches: Batches, schema: pa.Schema) -> None:
    with replacing(path) as file:
        for row in plain_rows(batches):
            # Some readers also end a line at these.
            line = to_json(row).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029").replace("\x85", "\\u0085")
            file.write(line + "\n")


def write_csv(path: Path, batches: Batches, schema: pa.Schema) -> None:
    # The BOM tells Excel that this is UTF-8. Quoting everything keeps a ; from starting a cell.
    with replacing(path, encoding="utf-8-sig") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(schema.names)
        writer.writerows([cell(value) for value in row.values()] for row in plain_rows(batches))


def write_parquet(path: Path, batches: Batches, schema: pa.Schema) -> None:
    with replacing(path, "wb") as file, pq.ParquetWriter(file, schema, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch.cast(schema))


def cell(value: Any) -> str:
    if value is None or value in ([], {}):
        return ""
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    text = _CONTROL.sub("", value if isinstance(value, str) else to_json(value))
    text = "'" + text if _STARTS_FORMULA.match(text) else text
    if len(text) > MAX_CELL // 2 and len(wide := text.encode("utf-16-le")) > 2 * MAX_CELL:
        return wide[: 2 * MAX_CELL - 2].decode("utf-16-le", "ignore") + "…"
    return text
