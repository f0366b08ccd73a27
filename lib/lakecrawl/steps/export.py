"""Stream tables to the writers in lakecrawl.exports."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException, ParseException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.errors import CrawlError
from lakecrawl.exports import crawl_log, graph
from lakecrawl.exports.files import folder_at, replacing
from lakecrawl.progress import Result
from lakecrawl.steps.context import Context, timed
from lakecrawl.steps.graph import invertlinks
from lakecrawl.store.schemas import CONTENT, CRAWL_FETCH, CRAWL_GENERATE, LINKDB

REPORT_EVERY_S = 0.5


@dataclass
class Export:
    context: Context
    out: Path
    where: str | None = None
    # degrees: count every occurrence of a link. mirror: take pages that are not wanted too.
    everything: bool = False
    rows: int = 0

    def chosen(self, rows: DataFrame) -> DataFrame:
        try:
            rows = rows.where(self.where) if self.where else rows
            _ = rows.schema
        except (AnalysisException, ParseException) as error:
            problem = str(error).strip().splitlines()[0].partition("SQLSTATE")[0]
            raise CrawlError(f"--where: {problem}", fix=f"the columns are {', '.join(rows.columns)}") from None
        return rows

    def batches(self, rows: DataFrame) -> Iterator[pa.RecordBatch]:
        """In order, with one partition at a time on the driver."""
        reported_at, self.rows = 0.0, 0
        for batch in self.context.store.tables.stream(rows):
            yield batch
            self.rows += batch.num_rows
            if time.monotonic() > reported_at + REPORT_EVERY_S:
                reported_at = time.monotonic()
                self.context.watcher.advancing(f"export  {self.rows:,} rows")

    def stream(self, rows: DataFrame) -> Iterator[dict[str, Any]]:
        for batch in self.batches(rows):
            yield from batch.to_pylist()


def _links(export: Export) -> DataFrame:
    context = export.context
    export.chosen(context.scan(LINKDB))
    timed(context, "invertlinks", lambda: invertlinks(context))
    context.suit_to(LINKDB)
    return export.chosen(context.scan(LINKDB))


def _degrees(export: Export) -> None:
    weight = "count" if export.everything else "1"
    ends = _links(export).selectExpr(
        f"inline(array(named_struct('url', source, 'is_in', false, 'weight', {weight}), "
        f"named_struct('url', target, 'is_in', true, 'weight', {weight})))"
    )
    sums = [
        F.expr(f"sum(IF({test}, weight, 0)) AS {name}")
        for test, name in [("is_in", "in_degree"), ("NOT is_in", "out_degree")]
    ]
    degrees = ends.groupBy("url").agg(*sums).localCheckpoint()
    for name in ("in_degree", "out_degree"):
        rows = export.stream(degrees.select("url", name).orderBy(F.desc(name), "url"))
        graph.write_pairs(folder_at(export.out) / f"{name}.txt", rows, "url", name)


def _graph(export: Export) -> None:
    links = _links(export)
    if export.out.suffix.lower() == ".graphml":
        nodes = links.selectExpr("explode(array(source, target)) AS url").distinct()
        graph.write_graphml(export.out, export.stream(nodes), export.stream(links.drop("anchor")))
    else:
        graph.write_pairs(export.out, export.stream(links.select("source", "target")), "source", "target")


def _crawl_log(export: Export) -> None:
    tables = export.context.store.tables
    export.context.suit_to(CRAWL_FETCH)
    attempts = tables.scan(CRAWL_FETCH).selectExpr(
        "*", "count_if(again) OVER (PARTITION BY segment, url) AS failed_tries"
    )
    datums = tables.scan(CRAWL_GENERATE).select("segment", "url", "hop_path", "via", "seed", "fetch_list", "attempts")
    digests = tables.scan(CONTENT).selectExpr("url", "fetched_at", "sha1(body) AS sha1", "truncated")
    rows = attempts.where("NOT again").drop("attempts").join(datums, ["segment", "url"])
    rows = rows.join(digests, ["url", "fetched_at"], "left").selectExpr("*", "attempts + failed_tries + 1 AS tries")
    ended = F.expr("unix_micros(fetched_at) + coalesce(duration_ms, 0) * 1000L")
    with replacing(export.out) as file:
        file.writelines(
            map(crawl_log.log_line, export.stream(export.chosen(rows).localCheckpoint().orderBy(ended, "url")))
        )


FORMATS: dict[str, Callable[[Export], None]] = {"degrees": _degrees, "graph": _graph, "crawl-log": _crawl_log}


def export(job: Export, kind: str) -> Result:
    FORMATS[kind](job)
    return Result(phase="export", format=kind, rows=job.rows, out=str(job.out))
