"""Delta tables through Spark alone, wherever they are: a path, a URI or a catalog."""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lakecrawl.errors import CrawlError
from lakecrawl.store import schemas
from lakecrawl.store.schemas import SEGMENT_TABLES, Table, column, sql_text

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

Report = dict[str, Any]
# A task's work: batches in, and out come batches for named tables, and reports for the driver.
Work = Callable[[Iterator[pa.RecordBatch]], Iterator[tuple[str, pa.RecordBatch] | Report]]

# From a table's rows to those that are to replace or join them.
Change = Callable[["DataFrame"], "DataFrame"]

WORTH_NARROWING = 1_000_000
# More keys than this are not sent to every task.
MAX_KEYS = 3_000_000

# Databricks would turn deletion vectors on, which not every outside reader can read.
PROPERTIES = {"delta.enableDeletionVectors": "false"}

STAGING = Table(
    "staging",
    "The one copy of a slice, until each table has its rows",
    [
        column("report", schemas.TEXT, "A task's report, as JSON"),
        column("step", schemas.TEXT, "The step that the rows belong to, as JSON"),
        *(column(table.name, pa.struct(table.task_schema), "A row of that table") for table in SEGMENT_TABLES),
    ],
)


@dataclass
class Step:
    """One Spark action that writes to segment tables. Once staged, it is only ever finished, never run again."""

    kind: str
    segment: str
    slice: int
    facts: dict[str, Any]


@dataclass
class Staged:
    step: Step
    reports: list[Report]


class Tables:
    is_local = False

    def __init__(self, location: str, session: Callable[[], "SparkSession"]) -> None:
        self.location = location.rstrip("/")
        self._session = session
        self._tuning: Callable[[SparkSession], None] | None = None
        self._uses_spark = False
        self._schema = location.removeprefix("catalog:") if location.startswith("catalog:") else None
        if self._schema is not None and not re.fullmatch(r"[\w-]+\.[\w-]+", self._schema):
            raise CrawlError(f"{location} is not a store", fix="write it as catalog:NAME.SCHEMA")

    @property
    def spark(self) -> "SparkSession":
        spark, self._uses_spark = self._session(), True
        if tuning := self._tuning:
            self._tuning = None
            tuning(spark)
        return spark

    def tune(self, tuning: Callable[["SparkSession"], None]) -> None:
        """At once, or else when Spark is first needed, which may be never."""
        self._tuning = tuning
        if self._uses_spark:
            _ = self.spark

    def forget(self) -> None:
        """Drop whatever is remembered of the tables."""

    def sql_name(self, table: Table) -> str:
        if self._schema:
            return f"{self._schema_name()}.`{table.name}`"
        return "delta.`" + f"{self.location}/{table.name}".replace("`", "``") + "`"

    def exists(self, table: Table) -> bool:
        from pyspark.errors import AnalysisException

        try:
            return bool(self.read(table).columns)
        except AnalysisException as error:
            if re.search("NOT_FOUND|NOT_EXIST|MISSING_DELTA_TABLE|SCHEMA_NOT_SET", error.getCondition() or ""):
                return False
            raise

    def column_names(self, table: Table) -> list[str]:
        return self.read(table).columns

    def missing_columns(self, table: Table) -> list[pa.Field]:
        present = self.column_names(table)
        return [entry for entry in table.columns if entry.name not in present]

    def add_missing_columns(self, table: Table) -> None:
        if missing := self.missing_columns(table):
            self.spark.sql(f"ALTER TABLE {self.sql_name(table)} ADD COLUMNS ({_commented(missing)})")

    def widen_staging(self) -> None:
        """Give the staging table's structs the columns that their tables have gained."""
        if self.exists(STAGING):
            structs: Any = self.read(STAGING).schema
            missing = [
                f"{table.name}.{schemas.ddl([entry])}"
                for table in SEGMENT_TABLES
                for entry in table.task_schema
                if entry.name not in structs[table.name].dataType.names
            ]
            if missing:
                self.spark.sql(f"ALTER TABLE {self.sql_name(STAGING)} ADD COLUMNS ({', '.join(missing)})")

    def create(self, table: Table) -> None:
        if self._schema:
            self.spark.sql(f"CREATE SCHEMA IF NOT EXISTS {self._schema_name()}")
        properties = ", ".join(f"'{key}' = '{value}'" for key, value in (PROPERTIES | table.properties).items())
        self.spark.sql(
            f"CREATE TABLE IF NOT EXISTS {self.sql_name(table)} ({_commented(table.columns)}) USING DELTA "
            f"{'PARTITIONED BY (segment)' if table.by_segment else ''} "
            f"COMMENT {sql_text(table.description)} TBLPROPERTIES ({properties})"
        )

    def read(self, table: Table, version: int | None = None) -> "DataFrame":
        reader = self.spark.read.format("delta")
        if version is not None:
            reader = reader.option("versionAsOf", version)
        return reader.table(self.sql_name(table)) if self._schema else reader.load(f"{self.location}/{table.name}")

    def scan(self, table: Table, segments: Sequence[str] | None = None) -> "DataFrame":
        """The rows as they are now, for use within one step."""
        rows = self.read(table)
        return rows if segments is None else rows.where(rows["segment"].isin(list(segments)))

    def count(self, table: Table, segments: Sequence[str] | None = None) -> int:
        return self.scan(table, segments).count()

    def stream(self, rows: "DataFrame") -> Iterator[pa.RecordBatch]:
        """The rows in order, without collecting them."""
        for row in rows.mapInArrow(_serialise, "batch BINARY").toLocalIterator(prefetchPartitions=True):
            yield from pa.ipc.open_stream(row["batch"])

    def batches(self, table: Table, names: list[str]) -> Iterator[pa.RecordBatch]:
        """These columns of every row, a few megabytes at a time."""
        return self.stream(self.scan(table).select(names))

    def batches_of(
        self, table: Table, names: list[str], segments: Sequence[str], keys: "DataFrame"
    ) -> Iterator[pa.RecordBatch]:
        """The same for the rows whose `segment` and `url` are among the keys, which must fit on the driver."""
        return self.stream(self.scan(table, segments).join(keys.hint("broadcast"), ["segment", "url"]).select(names))

    def matching(
        self, table: Table, names: list[str], pattern: str, segments: Sequence[str] | None, *, limit: int
    ) -> pa.Table:
        """These columns of the rows in which the first has the pattern, and so is not null."""
        rows = self.scan(table, segments).select(names)
        return rows.where(rows[0].rlike(pattern)).limit(limit).toArrow()

    def read_rows(self, table: Table) -> list[dict[str, Any]]:
        """Only for tables that stay small."""
        return self.read(table).toArrow().cast(table.schema).to_pylist()

    def write_rows(self, table: Table, rows: list[dict[str, Any]]) -> None:
        self.overwrite(table, self.frame(table.columns, rows).coalesce(1))

    def frame(self, columns: list[pa.Field], rows: list[dict[str, Any]]) -> "DataFrame":
        return self.spark.createDataFrame(pa.Table.from_pylist(rows, pa.schema(columns)), schemas.ddl(columns))

    def overwrite(self, table: Table, rows: "DataFrame", where: str | None = None) -> None:
        writer = rows.select(table.names).write.format("delta").mode("overwrite")
        writer = writer.option("replaceWhere", where) if where else writer.option("partitionOverwriteMode", "static")
        if self._schema:
            writer.insertInto(self.sql_name(table), overwrite=True)
        else:
            writer.save(f"{self.location}/{table.name}")

    def merge(self, table: Table, changes: "DataFrame", *keys: str, delete_when: str | None = None) -> None:
        """Insert, replace or delete whole rows, in one commit."""
        view = f"lakecrawl_{uuid.uuid4().hex}"
        changes.selectExpr("*", f"{delete_when or 'false'} AS deleted").createTempView(view)
        same = " AND ".join(f"old.{key} = new.{key}" for key in keys)
        sets = ", ".join(f"`{name}` = new.`{name}`" for name in table.names)
        names, values = (", ".join(f"{prefix}`{name}`" for name in table.names) for prefix in ("", "new."))
        try:
            self.spark.sql(
                f"MERGE INTO {self.sql_name(table)} old USING {view} new ON {same} "
                f"WHEN MATCHED AND new.deleted THEN DELETE WHEN MATCHED THEN UPDATE SET {sets} "
                f"WHEN NOT MATCHED AND NOT new.deleted THEN INSERT ({names}) VALUES ({values})"
            )
        finally:
            self.spark.catalog.dropTempView(view)

    def revise(self, table: Table, keys: "DataFrame", change: Change, tally: list[str]) -> "DataFrame | None":
        """Merge what `change` makes of the rows that have these keys. It may be given other rows too.

        Returns, where that is at hand, the rows `gained` for each value of the `tally` columns, until the next step.
        """
        from pyspark.sql import functions as F

        [key], rows = keys.columns, self.scan(table)
        if self.count(table) > WORTH_NARROWING and keys.count() <= MAX_KEYS:
            # Broadcast as hashes, so that the table is read and never shuffled.
            hashes = F.broadcast(keys.selectExpr(f"xxhash64({key}) AS touched"))
            rows = rows.join(hashes, F.expr(f"xxhash64({key}) = touched"), "left_semi")
        self.merge(table, change(rows), key)
        return None

    def delete(self, table: Table, where: str) -> None:
        self.spark.sql(f"DELETE FROM {self.sql_name(table)} WHERE {where}")

    def delete_listed(self, table: Table, segments: Sequence[str], keys: "DataFrame") -> None:
        """Delete the rows of these segments whose `segment` and `url` are among the keys, which are broadcast."""
        kept = self.scan(table, segments).join(keys.hint("broadcast"), ["segment", "url"], "left_anti")
        self.overwrite(table, kept, f"segment IN ({', '.join(map(sql_text, segments))})")

    def version(self, table: Table) -> int:
        return self.spark.sql(f"DESCRIBE HISTORY {self.sql_name(table)} LIMIT 1").collect()[0]["version"]

    def has_version(self, table: Table, version: int) -> bool:
        """Not once its log has expired, or a VACUUM has taken its files."""
        try:
            self.read(table, version).selectExpr(f"bit_xor(xxhash64({table.names[0]}))").collect()
        except Exception as error:  # of another class in each kind of session
            if re.search("VERSION_NOT_FOUND|TIME_TRAVEL|TRUNCATED_TRANSACTION_LOG|FILE_NOT_EXIST", str(error)):
                return False
            raise
        return True

    def restore(self, table: Table, version: int) -> None:
        if table.has_change_feed:
            self._merge_back(table, self.read(table), self.read(table, version))
        else:
            self.spark.sql(f"RESTORE TABLE {self.sql_name(table)} TO VERSION AS OF {version}")
            self.add_missing_columns(table)  # a RESTORE brings back the schema too

    def _merge_back(self, table: Table, now: "DataFrame", then: "DataFrame") -> None:
        """A RESTORE would put every row of every touched file into the change feed."""
        whole = f"md5(to_json(struct({', '.join(table.names)})))"
        rows = then.selectExpr("*", f"{whole} AS then").join(now.selectExpr("url", f"{whole} AS now"), "url", "full")
        self.merge(table, rows.where("NOT now <=> then"), "url", delete_when="then IS NULL")

    def stored(self) -> list[Table]:
        return [table for table in (*schemas.TABLES.values(), STAGING) if self.exists(table)]

    def compact(self, table: Table) -> None:
        self.spark.sql(f"OPTIMIZE {self.sql_name(table)}")

    def vacuum(self, table: Table, *, days: int) -> None:
        # By the table's property, since going below it otherwise takes a session option, which is not ours to set.
        name, key = self.sql_name(table), "delta.deletedFileRetentionDuration"
        self.spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('{key}' = 'interval {days} days')")
        self.spark.sql(f"VACUUM {name}")
        self.spark.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ('{key}' = 'interval {max(days, 7)} days')")

    def stage(self, step: Step, rows: "DataFrame", work: Work) -> Staged:
        """Run the work once, and make all that it gives durable in one commit."""
        self.create(STAGING)
        widened = rows.mapInArrow(partial(_widen, work, json.dumps(vars(step))), schemas.ddl(STAGING.columns))
        self.overwrite(STAGING, widened)
        return self.staged() or Staged(step, [])

    def staged(self) -> Staged | None:
        """The step that was staged and not yet cleared."""
        found = self.exists(STAGING) and self.read(STAGING).where("step IS NOT NULL").select("step", "report").collect()
        if not found:
            return None
        return Staged(Step(**json.loads(found[0]["step"])), [json.loads(row["report"]) for row in found])

    def publish(self, staged: Staged, table: Table) -> None:
        """Give one table its rows. Doing so twice changes nothing."""
        if any(report.get("table") == table.name for report in staged.reports):
            segment, number = sql_text(staged.step.segment), staged.step.slice
            rows = self.read(STAGING).where(f"{table.name} IS NOT NULL")
            rows = rows.selectExpr(f"{segment} AS segment", f"{number} AS slice", f"{table.name}.*")
            self.overwrite(table, rows, f"segment = {segment} AND slice = {number}")

    def clear_staged(self) -> None:
        if self.exists(STAGING):
            self.spark.sql(f"DELETE FROM {self.sql_name(STAGING)}")

    def _schema_name(self) -> str:
        return ".".join(f"`{part}`" for part in (self._schema or "").split("."))


def _commented(columns: list[pa.Field]) -> str:
    return ", ".join(f"{schemas.ddl([c])} COMMENT {sql_text(c.metadata[b'comment'].decode())}" for c in columns)


def _widen(work: Work, step: str, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    def wide(filled: dict[str, pa.Array], size: int) -> pa.RecordBatch:
        arrays = [filled.get(entry.name, pa.nulls(size, entry.type)) for entry in STAGING.columns]
        return pa.RecordBatch.from_arrays(arrays, schema=STAGING.schema)

    reports, written = [], set()
    for output in work(batches):
        if isinstance(output, dict):
            reports.append(output)
        else:
            name, batch = output
            written.add(name)
            yield wide({name: batch.to_struct_array()}, batch.num_rows)
    for report in [*reports, *({"table": name} for name in written)]:
        yield wide({"report": pa.array([json.dumps(report)]), "step": pa.array([step])}, 1)


def _serialise(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        times = [
            entry.with_type(schemas.TIME) if pa.types.is_timestamp(entry.type) else entry for entry in batch.schema
        ]
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, pa.schema(times)) as writer:
            writer.write_batch(batch.cast(pa.schema(times)))
        yield pa.record_batch({"batch": [sink.getvalue().to_pybytes()]})
