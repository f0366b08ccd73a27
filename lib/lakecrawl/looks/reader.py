"""SQL over a store's tables by name: in DuckDB on a local disk, and in Spark elsewhere."""

import re
from functools import cached_property
from typing import Any

import pyarrow as pa

from lakecrawl.errors import CrawlError
from lakecrawl.store import duck, schemas
from lakecrawl.store.local import LocalTables
from lakecrawl.store.schemas import PARSE_DATA, TABLES, Table
from lakecrawl.store.store import Store

Row = dict[str, Any]

_OUTLINKS = "SELECT segment, source, link.* FROM (SELECT segment, url AS source, {}(outlinks) AS link FROM parse_data)"


def _nulls(columns: list[pa.Field]) -> str:
    return ", ".join(f"CAST(NULL AS {schemas.sql_type(entry.type)}) AS {entry.name}" for entry in columns)


class Reader:
    """Queries keep to what both dialects share, and name their parameters as `:name`. `outlinks` has a row per link."""

    def __init__(self, store: Store) -> None:
        store.require()
        store.refresh()
        self.store = store
        self._views: set[str] = set()

    def rows(self, query: str, **values: Any) -> list[Row]:
        return self.table(query, None, **values).to_pylist()

    def first(self, query: str, **values: Any) -> Row | None:
        return next(iter(self.rows(f"{query} LIMIT 1", **values)), None)

    def counts(self, query: str, **values: Any) -> dict[str, int]:
        """Of a query that gives names and numbers, largest first."""
        pairs = (tuple(row.values()) for row in self.rows(query, **values))
        return dict(sorted(pairs, key=lambda pair: (-pair[1], pair[0])))

    def table(self, query: str, limit: int | None, **values: Any) -> pa.Table:
        words = set(re.findall(r"\w+", query.lower()))
        words |= {PARSE_DATA.name} if "outlinks" in words else set()
        named = [table for name, table in TABLES.items() if name in words]
        if values:
            # Written into the text: binding makes DuckDB import pandas, and Spark cannot bind beneath a WITH.
            quote = duck.quoted if self.store.tables.is_local else schemas.sql_text
            query = re.sub(r"(?<!:):(\w+)", lambda name: quote(str(values[name[1]])), query)
        if isinstance(self.store.tables, LocalTables):
            return self._in_duckdb(self.store.tables, named, query, limit)
        return self._in_spark(named, query, limit)

    @cached_property
    def _duckdb(self) -> Any:
        connection = duck.connect()
        connection.execute("SET TimeZone = 'UTC'; SET parquet_metadata_cache = true")
        return connection

    def _in_duckdb(self, tables: LocalTables, named: list[Table], query: str, limit: int | None) -> pa.Table:
        import duckdb

        for table in named:
            if table.name not in self._views:
                self._views.add(table.name)
                self._add_view(table, tables.files(table))
        try:
            result = self._duckdb.sql(query)
            if result is None:
                raise CrawlError("that is not a query", fix="SELECT ... FROM crawldb")
            return (result if limit is None else result.limit(limit)).to_arrow_table()
        except duckdb.Error as error:
            raise CrawlError(str(error), fix=f"the tables are outlinks, {', '.join(TABLES)}") from None

    def _add_view(self, table: Table, files: list[str]) -> None:
        added = [entry for entry in table.columns if entry.name in schemas.ADDED_COLUMNS]
        if files:
            source = duck.parquet(files, by_segment=table.by_segment, by_name=bool(added))
            if added:
                source = f"(FROM {source} UNION ALL BY NAME SELECT {_nulls(added)} WHERE false)"
        else:
            source = f"no_{table.name}"
            self._duckdb.register(source, table.schema.empty_table())
        columns = ", ".join(
            f'"{c.name}"::TIMESTAMPTZ AS "{c.name}"' if c.type == schemas.TIME else f'"{c.name}"' for c in table.columns
        )
        self._duckdb.execute(f"CREATE VIEW {table.name} AS SELECT {columns} FROM {source}")
        if table is PARSE_DATA:
            self._duckdb.execute(f"CREATE VIEW outlinks AS {_OUTLINKS.format('unnest')}")

    def _columns(self, table: Table) -> str:
        """Looking does not migrate a store, so one of an older format may lack columns."""
        is_current = self.store.info["format_version"] == schemas.FORMAT_VERSION
        missing = [] if is_current else self.store.tables.missing_columns(table)
        return f"*, {_nulls(missing)}" if missing else "*"

    def _in_spark(self, named: list[Table], query: str, limit: int | None) -> pa.Table:
        from pyspark.errors import AnalysisException

        tables = self.store.tables
        views = [f"{table.name} AS (SELECT {self._columns(table)} FROM {tables.sql_name(table)})" for table in named]
        views += [f"outlinks AS ({_OUTLINKS.format('explode')})"] if PARSE_DATA in named else []
        text = f"WITH {', '.join(views)} ({query.strip().rstrip(';')}\n)" if views else query
        try:
            rows = tables.spark.sql(text)
            return (rows if limit is None else rows.limit(limit)).toArrow()
        except AnalysisException as error:
            raise CrawlError(str(error).strip().splitlines()[0]) from None
