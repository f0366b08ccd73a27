"""A crawl's store: its tables, what it remembers, and the right to write to it."""

import json
import os
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from lakecrawl.errors import CrawlError
from lakecrawl.store.ledger import Ledger, Segment, State
from lakecrawl.store.local import LocalTables
from lakecrawl.store.locks import FileLock, Lease
from lakecrawl.store.migrations import migrate
from lakecrawl.store.schemas import (
    ADDED_COLUMNS,
    FORMAT_VERSION,
    PARSE_DATA,
    PARSE_TEXT,
    SEGMENT_TABLES,
    STORE_INFO,
    TABLES,
    WHOLE_TABLES,
    sql_text,
)
from lakecrawl.store.tables import Staged, Step, Tables, Work

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession


def local_folder(location: str) -> Path | None:
    """The store's folder, if this process can open it as files. Databricks' paths only look as if it could."""
    if location.startswith("file:"):
        return Path(unquote(urlsplit(location).path))
    if re.match(r"catalog:|[a-z][a-z0-9+.-]+:/", location):
        return None
    if "DATABRICKS_RUNTIME_VERSION" in os.environ and location.startswith(("/Volumes/", "/dbfs/", "/mnt/")):
        return None
    return Path(location).expanduser().resolve()


class Store:
    def __init__(self, location: str, session: Callable[[], "SparkSession"]) -> None:
        self.location = location
        self.folder = local_folder(location)
        self.tables = LocalTables(self.folder, session) if self.folder else Tables(location, session)
        self._lock = FileLock(self.folder) if self.folder else Lease(self.tables)
        self._writing = False

    def exists(self) -> bool:
        return self.tables.exists(STORE_INFO)

    def require(self) -> None:
        if not self.exists():
            raise CrawlError(f"there is no crawl at {self.location}", fix="lakecrawl crawl URL, or give its --store")

    @cached_property
    def info(self) -> dict[str, Any]:
        rows = self.tables.read_rows(STORE_INFO) if self.exists() else []
        info = {row["key"]: json.loads(row["value"]) for row in rows}
        if info.get("format_version", 0) > FORMAT_VERSION:
            raise CrawlError(f"{self.location} was written by a newer lakecrawl", fix="upgrade lakecrawl")
        return info

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.tables)

    def refresh(self) -> None:
        """Forget what was read, unless we are the writer and so know it."""
        if not self._writing:
            self.tables.forget()
            vars(self).pop("info", None)
            vars(self).pop("ledger", None)

    def note(self, **values: Any) -> None:
        if any(self.info.get(key) != value for key, value in values.items()):
            self.info.update(values)
            rows = [{"key": key, "value": json.dumps(value)} for key, value in self.info.items()]
            self.tables.write_rows(STORE_INFO, rows)

    @contextmanager
    def writing(self, *, create: bool = False) -> Iterator[None]:
        """Be the only writer, and first finish what the last one left."""
        if self._writing:
            self._lock.renew()
            yield
            return
        if not create:
            self.require()
        with self._lock.held():
            self.refresh()
            self._writing = True
            try:
                if "format_version" not in self.info:
                    self._create_tables()
                elif self.info["format_version"] < FORMAT_VERSION:
                    migrate(self)
                self._finish(self.tables.staged())
                yield
            finally:
                self._writing = False
                self.refresh()

    def _create_tables(self) -> None:
        for table in TABLES.values():
            older = [name for name in table.names if name not in ADDED_COLUMNS]
            if self.tables.exists(table) and self.tables.column_names(table) not in (table.names, older):
                raise CrawlError(
                    f"{self.location} already has another table named {table.name}", fix="use a new --store"
                )
        for table in TABLES.values():
            if self.tables.exists(table):  # from a start that was cut short
                self.tables.add_missing_columns(table)
            else:
                self.tables.create(table)
        self.note(format_version=FORMAT_VERSION, id=uuid.uuid4().hex)

    def run(self, step: Step, rows: "DataFrame", work: Work) -> Staged:
        """Run one Spark action whose tasks write to segment tables."""
        self._lock.renew()
        staged = self.tables.stage(step, rows, work)
        self._lock.renew()
        self._finish(staged)
        return staged

    def versions(self) -> dict[str, int]:
        return {table.name: self.tables.version(table) for table in WHOLE_TABLES}

    def mark_end_of(self, segment: Segment, **changes: Any) -> None:
        """Rolling back to the segment is to return to the tables as they are now."""
        self.ledger.mark(segment, State.UPDATED, versions=self.versions(), **changes)

    def _finish(self, staged: Staged | None) -> None:
        if staged:
            # Data first, ledger last.
            for table in SEGMENT_TABLES:
                self.tables.publish(staged, table)
            step, written = staged.step, {report.get("table") for report in staged.reports}
            if step.kind == "reparse" and PARSE_DATA.name in written:
                kept = ", ".join(map(sql_text, ["", *(url for r in staged.reports for url in r.get("kept", ()))]))
                for table in (PARSE_TEXT, PARSE_DATA):
                    older = f"segment = '{step.segment}' AND slice != {step.slice}"
                    self.tables.delete(table, f"{older} AND url NOT IN ({kept})")
            self.ledger.record(staged)
        if staged or self.tables.is_local:
            self.tables.clear_staged()
