"""One export in progress: its condition, its stream of rows and its count."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame

from lakecrawl.errors import CrawlError
from lakecrawl.progress import Result
from lakecrawl.steps.context import Context, timed
from lakecrawl.store.schemas import CONTENT, PAGES, Table

REPORT_EVERY_S = 0.5


@dataclass
class Export:
    context: Context
    out: Path
    where: str | None = None
    # degrees: count every occurrence of a link. mirror: take pages that are not wanted too.
    everything: bool = False
    rows: int = 0
    removed: int = 0

    def chosen(self, rows: DataFrame) -> DataFrame:
        try:
            rows = rows.where(self.where) if self.where else rows
            _ = rows.schema
        except (AnalysisException, ParseException) as error:
            problem = str(error).strip().splitlines()[0].partition("SQLSTATE")[0]
            raise CrawlError(f"--where: {problem}", fix=f"the columns are {', '.join(rows.columns)}") from None
        return rows

    def bring_up_to_date(self, table: Table, step: Callable[[Context], Result]) -> None:
        """A bad condition shows before the work is done."""
        if self.where:
            self.chosen(self.context.scan(table))
        timed(self.context, step.__name__, lambda: step(self.context))
        self.context.suit_to(CONTENT if table is PAGES else table)

    def columns(self, table: Table, names: list[str]) -> Iterator[pa.RecordBatch]:
        """Of the chosen rows. Without a condition, a local store needs no Spark for this."""
        tables = self.context.store.tables
        if self.where:
            return self.counted(tables.stream(self.chosen(tables.scan(table)).select(names)))
        return self.counted(tables.batches(table, names))

    def stream(self, rows: DataFrame) -> Iterator[dict[str, Any]]:
        """In order, with one partition at a time on the driver."""
        return each_row(self.counted(self.context.store.tables.stream(rows)))

    def counted(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        reported_at, self.rows = 0.0, 0
        for batch in batches:
            yield batch
            self.rows += batch.num_rows
            if time.monotonic() > reported_at + REPORT_EVERY_S:
                reported_at = time.monotonic()
                self.context.watcher.advancing(f"export  {self.rows:,} rows")


def each_row(batches: Iterator[pa.RecordBatch]) -> Iterator[dict[str, Any]]:
    for batch in batches:
        yield from batch.to_pylist()
