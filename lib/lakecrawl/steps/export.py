"""Every export format by name."""

from collections.abc import Callable
from functools import partial

from lakecrawl.exports import records
from lakecrawl.progress import Result
from lakecrawl.steps import export_graph, export_pages
from lakecrawl.steps.exporting import Export

FORMATS: dict[str, Callable[[Export], None]] = {
    "jsonl": partial(export_pages.table, records.write_jsonl),
    "csv": partial(export_pages.table, records.write_csv),
    "parquet": partial(export_pages.table, records.write_parquet),
    "markdown": partial(export_pages.documents, "markdown"),
    "text": partial(export_pages.documents, "text"),
    "mirror": export_pages.mirror,
    "warc": export_pages.warcs,
    "degrees": export_graph.degrees,
    "graph": export_graph.edges,
    "crawl-log": export_graph.log,
}


def export(job: Export, kind: str) -> Result:
    FORMATS[kind](job)
    return Result(phase="export", format=kind, rows=job.rows, removed=job.removed, out=str(job.out))
