"""The same tables on a local disk, where three shortcuts save most of a small crawl's time.

Tasks write their Parquet files themselves, so bodies never pass through the JVM and are written once. delta-rs
commits those files, and Arrow copies the rows that stay as they are, which is quicker than a MERGE. And a step reads
the files that the log lists, which spares Spark a job to rebuild each table's state.
"""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakecrawl.errors import CrawlError
from lakecrawl.store import duck, schemas
from lakecrawl.store.local_log import Log
from lakecrawl.store.reading import batches_in, frame_of, rows_in
from lakecrawl.store.schemas import Table
from lakecrawl.store.splitting import FILE_ROWS, split_files
from lakecrawl.store.tables import MAX_KEYS, WORTH_NARROWING, Change, Staged, Step, Tables, Work
from lakecrawl.store.task_files import flush, write_files
from lakecrawl.store.thinning import thin_files

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

FILES_WORTH_COMPACTING = 4
COMPACT_BYTES = 32 * 2**20
# Fewer rows than this are split on the driver.
WORTH_TASKS = 300_000
REPLACE_WHOLE_BYTES = 16 * 2**20
# URLs in no order gain nothing from dictionaries or statistics, which take much of the time to write them.
SHORT_ROWS = {
    "parquet.dictionary.page.size": str(2**15),
    "parquet.column.statistics.enabled": "false",
    "parquet.size.statistics.enabled": "false",
    "parquet.page.size.row.check.min": "1000",
}


class LocalTables(Tables):
    is_local = True

    def __init__(self, folder: Path, session: Callable[[], "SparkSession"]) -> None:
        super().__init__(f"file:{folder.as_posix()}", session)
        self.folder = folder
        self.scratch = folder / "_lakecrawl_work"
        self._manifest = self.scratch / "staged.json"
        self._logs: dict[Table, Log] = {}

    def forget(self) -> None:
        self._logs = {}

    def log(self, table: Table) -> Log:
        return self._logs.setdefault(table, Log(self.folder / table.name))

    def exists(self, table: Table) -> bool:
        return self.log(table).exists()

    def column_names(self, table: Table) -> list[str]:
        return [entry.name for entry in self.log(table).latest().schema().fields]

    def add_missing_columns(self, table: Table) -> None:
        if missing := self.missing_columns(table):
            self.log(table).add_columns(missing)

    def create(self, table: Table) -> None:
        if not self.exists(table):
            self.log(table).create(table)

    def files(self, table: Table, segments: Sequence[str] | None = None) -> list[str]:
        paths = self.log(table).paths()
        if segments is not None:
            folders = {f"segment={segment}" for segment in segments}
            paths = [path for path in paths if path.partition("/")[0] in folders]
        return [str(self.folder / table.name / path) for path in paths]

    def scan(self, table: Table, segments: Sequence[str] | None = None) -> "DataFrame":
        return self._read_files(table, self.files(table, segments))

    def _read_files(self, table: Table, paths: Sequence[str | Path]) -> "DataFrame":
        options = {"basePath": f"{self.location}/{table.name}"} if table.by_segment and paths else {}
        return frame_of(self.spark, table.columns, paths, **options).select(table.names)

    def count(self, table: Table, segments: Sequence[str] | None = None) -> int:
        return rows_in(self.files(table, segments))

    def batches(self, table: Table, names: list[str]) -> Iterator[pa.RecordBatch]:
        return batches_in(self.files(table), pa.schema(table.pick(*names)))

    def batches_of(
        self, table: Table, names: list[str], segments: Sequence[str], keys: "DataFrame"
    ) -> Iterator[pa.RecordBatch]:
        listed = keys.toArrow()
        for segment in segments:
            urls = set(listed.filter(pc.equal(listed["segment"], segment))["url"].to_pylist())
            for batch in batches_in(self.files(table, [segment]), pa.schema(table.pick(*names))):
                yield batch.filter(pa.array([url in urls for url in batch["url"].to_pylist()], schemas.BOOL))

    def matching(
        self, table: Table, names: list[str], pattern: str, segments: Sequence[str] | None, *, limit: int
    ) -> pa.Table:
        found = pa.schema(table.pick(*names)).empty_table()
        for file in map(pq.ParquetFile, self.files(table, segments)):
            matches = pc.match_substring_regex(file.read(names[:1])[0], pattern)
            if found.num_rows < limit and pc.any(matches).as_py():
                found = pa.concat_tables([found, file.read(names).filter(matches).cast(found.schema)])
        return found.slice(0, limit)

    def read_rows(self, table: Table) -> list[dict[str, Any]]:
        return [row for path in self.files(table) for row in pq.ParquetFile(path).read().to_pylist()]

    def write_rows(self, table: Table, rows: list[dict[str, Any]]) -> None:
        path = self.folder / table.name / f"part-{uuid.uuid4().hex}.parquet"
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
        flush(path)
        self.log(table).commit([(path, len(rows))], "overwrite")
        self.log(table).drop_replaced(path)

    def size_bytes(self, table: Table) -> int:
        return sum(map(os.path.getsize, self.files(table))) if self.exists(table) else 0

    def overwrite(self, table: Table, rows: "DataFrame", where: str | None = None) -> None:
        # A change feed needs no files of its own for a commit that only adds rows.
        if where or table.by_segment or (table.has_change_feed and self.files(table)):
            return super().overwrite(table, rows, where)
        self._keep_only(table, self._draft(table, rows))

    def merge(self, table: Table, changes: "DataFrame", *keys: str, delete_when: str | None = None) -> None:
        by_one_key = len(keys) == 1 and not delete_when
        if table.has_change_feed or (not by_one_key and self.size_bytes(table) > REPLACE_WHOLE_BYTES):
            return super().merge(table, changes, *keys, delete_when=delete_when)
        if by_one_key:
            drafts = self._draft(table, changes)
            if not (count := rows_in(drafts)):
                return
            if count <= MAX_KEYS:
                return self._put_in(table, drafts, keys[0], among=self.files(table))
            changes = self._read_files(table, drafts)
        old = self.scan(table).selectExpr("*", "false AS changed", "false AS deleted")
        rows = old.union(changes.selectExpr(*table.names, "true", delete_when or "false"))
        same = "xxhash64({0}), {0}".format(", ".join(keys))  # a hash first, which sorts far quicker
        rows = rows.selectExpr("*", f"row_number() OVER (PARTITION BY {same} ORDER BY changed DESC) AS age")
        self.overwrite(table, rows.where("age = 1 AND NOT deleted"))

    def revise(self, table: Table, keys: "DataFrame", change: Change, tally: list[str]) -> "DataFrame | None":
        """DuckDB finds the rows that have the keys, Spark sees only those, and Arrow copies the rest."""
        [key] = keys.columns
        if self.count(table) <= WORTH_NARROWING or rows_in(listed := self._write(keys, **SHORT_ROWS)) > MAX_KEYS:
            self.merge(table, change(self.scan(table)), key)
            return None
        kept, taken = self._split(table, self.files(table), listed, key, take=True)
        self._put_in(table, self._draft(table, change(self._read_files(table, taken))), key, among=taken, beside=kept)
        others = {path.name for path in kept}
        after = [path for path in self.files(table) if Path(path).name not in others]
        duck.write_gains(taken, after, tally, gains := self.scratch / f"{uuid.uuid4().hex}.parquet")
        return frame_of(self.spark, [*table.pick(*tally), pa.field("gained", schemas.LONG)], [gains])

    def _put_in(
        self, table: Table, drafts: list[Path], key: str, *, among: Sequence[str | Path], beside: Sequence[Path] = ()
    ) -> None:
        """The table becomes the drafts, the rows of `among` that they do not replace, and the files `beside`."""
        self._keep_only(table, [*drafts, *self._split(table, among, drafts, key, take=False)[0], *beside])

    def _split(
        self, table: Table, paths: Sequence[str | Path], key_files: list[Path], key: str, *, take: bool
    ) -> tuple[list[Path], list[Path]]:
        work = partial(split_files, table.name, key_files, key, self.scratch, take=take)
        files = pa.table({"path": pa.array(map(str, paths), schemas.TEXT)})
        if rows_in(paths) > WORTH_TASKS:
            answers = self.spark.createDataFrame(files).mapInArrow(work, "path STRING, taken BOOLEAN").collect()
        else:
            answers = [row for batch in work(iter(files.to_batches())) for row in batch.to_pylist()]
        kept, taken = ([Path(row["path"]) for row in answers if row["taken"] == side] for side in (False, True))
        return kept, taken

    def _draft(self, table: Table, rows: "DataFrame") -> list[Path]:
        rows = rows.selectExpr(*(f"CAST(`{c.name}` AS {schemas.sql_type(c.type)})" for c in table.columns))
        if not table.best_first:
            return self._write(rows)
        options = SHORT_ROWS | {f"parquet.column.statistics.enabled#{table.best_first}": "true"}
        return self._write(rows.sortWithinPartitions(table.best_first, ascending=False), **options)

    def _write(self, rows: "DataFrame", **options: str) -> list[Path]:
        folder = self.scratch / uuid.uuid4().hex
        rows.write.options(compression="snappy", maxRecordsPerFile=FILE_ROWS, **options).parquet(f"file:{folder}")
        if not (written := sorted(folder.glob("part-*.parquet"))):
            raise self._unshared()
        return written

    def _keep_only(self, table: Table, paths: list[Path]) -> None:
        """Commit these as the table's files: some that it has, and new ones from the scratch folder."""
        held, staying = set(self.files(table)), set(map(str, paths))
        drafts = [(path, rows) for path in paths if str(path) not in held and (rows := rows_in([path]))]
        new = [(flush(path.replace(self.folder / table.name / path.name)), rows) for path, rows in drafts]
        mode, replaced = ("append", sorted(held - staying)) if held & staying else ("overwrite", [])
        self.log(table).commit(new, mode, replaced)

    def version(self, table: Table) -> int:
        return self.log(table).latest().version()

    def has_version(self, table: Table, version: int) -> bool:
        files = self.log(table).files_at(version)
        return files is not None and all(map(os.path.exists, files))

    def restore(self, table: Table, version: int) -> None:
        files = self.log(table).files_at(version)
        assert files is not None
        then, now = set(files), set(self.files(table))
        gone, new = sorted(then - now), sorted(now - then)
        if not table.has_change_feed:
            self.log(table).commit([(Path(path), rows_in([path])) for path in gone], "append", new)
        elif gone or new:
            self._merge_back(table, self._read_files(table, new), self._read_files(table, gone))

    def delete(self, table: Table, where: str) -> None:
        if not table.has_change_feed:
            self._delete_placed(table, self._placed(table).where(where))
        elif not self.scan(table).where(where).isEmpty():
            super().delete(table, where)

    def delete_listed(self, table: Table, segments: Sequence[str], keys: "DataFrame") -> None:
        rows = self._placed(table, segments)
        self._delete_placed(table, rows.join(keys.hint("broadcast"), ["segment", "url"], "left_semi"))

    def _placed(self, table: Table, segments: Sequence[str] | None = None) -> "DataFrame":
        """The rows, each with its `file` in the table's folder and its `place` there."""
        folder = "'segment=' || segment || '/' || " if table.by_segment else ""
        return self.scan(table, segments).selectExpr(
            "*", f"{folder}_metadata.file_name AS file", "_metadata.row_index AS place"
        )

    def _delete_placed(self, table: Table, rows: "DataFrame") -> None:
        """Spark says which rows go, and Arrow copies the files in which others stay."""
        from pyspark.sql import functions as F

        root = self.folder / table.name
        if not (counts := {row[0]: row[1] for row in rows.groupBy("file").count().collect()}):
            return
        copies = []
        if partly := [file for file, count in counts.items() if count < rows_in([root / file])]:
            self.scratch.mkdir(exist_ok=True)
            places = rows.where(rows["file"].isin(partly)).repartition(len(partly), "file")
            places = places.groupBy("file").agg(F.collect_list("place").alias("places"))
            work = partial(thin_files, table.name, root, self.scratch)
            for file, copy in places.mapInArrow(work, "file STRING, copy STRING").collect():
                copies.append(flush(Path(copy).replace((root / file).with_name(Path(copy).name))))
        replaced = [str(root / file) for file in counts]
        self.log(table).commit([(path, rows_in([path])) for path in copies], "append", replaced)

    def compact(self, table: Table) -> None:
        small = [path for path in self.files(table) if os.path.getsize(path) < COMPACT_BYTES // 2]
        if len(small) > FILES_WORTH_COMPACTING * len(set(map(os.path.dirname, small))):
            self.log(table).compact(COMPACT_BYTES)

    def vacuum(self, table: Table, *, days: int) -> None:
        self.log(table).vacuum(days)

    def stage(self, step: Step, rows: "DataFrame", work: Work) -> Staged:
        self.scratch.mkdir(exist_ok=True)
        mark = self.scratch / uuid.uuid4().hex
        mark.touch()
        answers = rows.mapInArrow(partial(write_files, work, mark, step.slice), "report STRING").collect()
        staged = Staged(step, [json.loads(row["report"]) for row in answers])
        if any("unshared" in report for report in staged.reports):
            raise self._unshared()
        draft = self.scratch / "staged.draft"
        draft.write_text(json.dumps({"step": vars(step), "reports": staged.reports}))
        flush(draft)
        draft.replace(self._manifest)
        return staged

    def staged(self) -> Staged | None:
        if not self._manifest.exists():
            return None
        manifest = json.loads(self._manifest.read_text())
        return Staged(Step(**manifest["step"]), manifest["reports"])

    def publish(self, staged: Staged, table: Table) -> None:
        folder = self.folder / table.name / f"segment={staged.step.segment}"
        files = [
            (folder / entry["file"], entry["rows"]) for entry in staged.reports if entry.get("table") == table.name
        ]
        if not files or str(files[0][0]) in self.files(table, [staged.step.segment]):
            return
        folder.mkdir(exist_ok=True)
        for path, _ in files:
            if not path.exists():
                (self.scratch / path.name).replace(path)
        self.log(table).commit(files, "append")

    def clear_staged(self) -> None:
        self._manifest.unlink(missing_ok=True)
        shutil.rmtree(self.scratch, ignore_errors=True)

    def check_shared(self) -> None:
        """Staging has each task look for a file of the driver's before it works."""
        self.stage(Step("check", "", 0, {}), self.spark.range(2**10), lambda _: iter(()))
        self.clear_staged()

    def _unshared(self) -> CrawlError:
        return CrawlError(
            f"the executors cannot see the store at {self.folder}",
            fix="use a --store that all machines share: a mounted folder, s3a://, hdfs:// or catalog:",
        )
