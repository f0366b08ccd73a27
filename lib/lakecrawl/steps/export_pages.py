"""The exports of pages and bodies."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from lakecrawl.exports import names, records, warc
from lakecrawl.exports.folder import Folder
from lakecrawl.parsers import bodies, sitemaps
from lakecrawl.steps import update
from lakecrawl.steps.exporting import Export, each_row
from lakecrawl.steps.pages import chunks_of_segments, pages
from lakecrawl.store.schemas import CONTENT, PAGES
from lakecrawl.store.tables import Tables


@contextmanager
def _folder(export: Export, kind: str) -> Iterator[Folder]:
    with Folder(export.out, f"{export.context.store.info['id']} {kind}") as folder:
        yield folder
        if export.where and kind != "warc":  # a page that the condition leaves out has not gone
            urls = export.context.store.tables.batches(PAGES, ["url"])
            folder.keep(url for batch in urls for url in batch["url"].to_pylist())
        export.removed = folder.remove_the_rest()
        folder.remove_empty_folders()


def table(write: Callable[..., None], export: Export) -> None:
    export.bring_up_to_date(PAGES, pages)
    write(export.out, export.columns(PAGES, PAGES.names), PAGES.schema)


def documents(kind: str, export: Export) -> None:
    column, suffix = ("markdown", ".md") if kind == "markdown" else ("main_text", ".txt")
    export.bring_up_to_date(PAGES, pages)
    with _folder(export, kind) as folder:
        for row in each_row(export.columns(PAGES, ["url", "title", column])):
            # JSON strings are YAML too, whatever they hold.
            facts = "".join(f"{name}: {records.to_json(row[name])}\n" for name in ("url", "title"))
            text = f"---\n{facts}---\n\n{row[column]}\n" if kind == "markdown" else row[column] + "\n"
            folder.claim(row["url"], names.parts_of(row["url"], suffix)).write_bytes(text.encode())


def mirror(export: Export) -> None:
    context = export.context
    if export.everything:
        update.settle(context)
        chosen = export.chosen(context.crawldb().where("content_segment IS NOT NULL"))
    else:
        export.bring_up_to_date(PAGES, pages)
        chosen = export.chosen(context.scan(PAGES)).select("url").join(context.crawldb(), "url")
    wanted = chosen.selectExpr("url", "content_segment AS segment").localCheckpoint()
    context.suit_to(CONTENT)
    max_bytes = sitemaps.body_limit(context.settings, is_sitemap=True)
    with _folder(export, "mirror") as folder:
        for row in each_row(export.counted(_bodies(context.store.tables, wanted))):
            _save_as_browser(folder, row, max_bytes, stays=export.everything)
    if missing := wanted.count() - export.rows:
        context.watcher.note(f"warning: {missing:,} pages have no stored body (see fetch.store_content)")


def _bodies(tables: Tables, wanted: DataFrame) -> Iterator[pa.RecordBatch]:
    names = ["url", "http_status", "content_type", "content_encoding", "body"]
    for segments, _ in chunks_of_segments(wanted):
        for batch in tables.batches_of(CONTENT, names, segments, wanted.where(wanted["segment"].isin(segments))):
            yield batch.filter(pc.less(batch["http_status"], 300))  # content has only successes and redirects


def _save_as_browser(folder: Folder, row: dict[str, Any], max_bytes: int, *, stays: bool) -> None:
    url, body = row["url"], row["body"]
    with suppress(bodies.UndecodableBody):  # then it is saved as it came
        body, _ = bodies.decode_body(body, row["content_encoding"], max_bytes)
    suffix = names.suffix_for(url, bodies.sniff(body, row["content_type"] or ""))
    folder.claim(url, names.parts_of(url, suffix), stays=stays).write_bytes(body)


def warcs(export: Export) -> None:
    export.context.suit_to(CONTENT)
    rows = each_row(export.columns(CONTENT, CONTENT.task_schema.names))
    with _folder(export, "warc") as folder:
        warc.write_warcs(folder, rows)
