"""Pages: one current row per live, distinct, wanted page."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.parsers.corpus import Stored, page_row, unreadable
from lakecrawl.parsers.sandbox import map_safely
from lakecrawl.phases.sql import ignores
from lakecrawl.settings import Settings
from lakecrawl.store.schemas import PAGES, TEXT, ddl, sql_text
from lakecrawl.urls.policy import LinkPolicy

BATCH_CHARACTERS = 2**20

_FROM_CRAWLDB = ("host", "canonical", "changed_at")
EXTRACTED = [pa.field("verdict", TEXT), *(entry for entry in PAGES.columns if entry.name not in _FROM_CRAWLDB)]
# A new timestamp or nonce in a page's metadata is no reason to index it again.
_WORTH_A_CHANGE = "title, text, main_text, markdown, fields, keywords, noai, tdm_reserved, content_signal, canonical"


def candidates(crawldb: DataFrame, hosts: DataFrame, settings: Settings) -> DataFrame:
    """Live, distinct pages, each with a `version` that changes whenever its row could."""
    # Imported pages have no `via`, and stay although they are outside the scope.
    live = "status IN ('fetched', 'notmodified') AND NOT is_sitemap AND (filtered IS NULL OR via IS NULL)"
    live += f" AND (NOT noindex OR {ignores(settings, 'noindex')})"
    signals = hosts.selectExpr("inline(origins)").where("content_signal IS NOT NULL").select("origin", "content_signal")
    rows = crawldb.where(live).join(signals, F.expr("substring_index(url, '/', 3) = origin"), "left")
    rules = sql_text(repr((settings.focus, settings.pages, settings.parse.parser)))
    # The user's own fields may come from markup that the signature leaves out.
    copy = (
        "signature || content_segment" if settings.pages.fields and settings.parse.signature != "body" else "signature"
    )
    version = f"xxhash64(to_json(array({copy}, canonical, opt_outs, content_signal, {rules}))) AS version"
    return rows.selectExpr("url", "content_segment AS segment", "opt_outs", "content_signal", version, *_FROM_CRAWLDB)


def extract(
    todo: DataFrame, content: DataFrame, parse_text: DataFrame, parse_data: DataFrame, policy: LinkPolicy
) -> DataFrame:
    """`todo` is broadcast, so that bodies never enter a shuffle."""
    key, small = ["segment", "url"], todo.select("segment", "url", "opt_outs", "content_signal")
    bodies = content.where("http_status BETWEEN 200 AND 299")
    stored = bodies.select(*key, "headers", "body").join(F.broadcast(small), key)
    unstored = small.join(bodies.select(*key), key, "left_anti")
    if not unstored.isEmpty():
        parsed = parse_text.join(F.broadcast(unstored), key).join(parse_data, key)
        facts = "struct(text, title, author, published_at, meta, media_type) AS parsed"
        stored = stored.unionByName(parsed.selectExpr(*small.columns, facts), allowMissingColumns=True)
    return stored.drop("segment").mapInArrow(partial(_extract, policy), ddl(EXTRACTED))


def _extract(policy: LinkPolicy, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    jobs = (Stored(**row | {"headers": dict(row["headers"] or ())}) for batch in batches for row in batch.to_pylist())
    work, settings = partial(page_row, policy=policy), policy.settings
    rows, size, schema = [], 0, pa.schema(EXTRACTED)
    for _, row in map_safely(work, unreadable, jobs, timeout_s=settings.parse.timeout_s, dumps=cloudpickle.dumps):
        rows.append(row)
        if (size := size + 200 + len(row.get("text", "")) + len(row.get("json_ld", ""))) > BATCH_CHARACTERS:
            yield pa.RecordBatch.from_pylist(rows, schema)
            rows, size = [], 0
    yield pa.RecordBatch.from_pylist(rows, schema)


def changes(pages: DataFrame, extracted: DataFrame, todo: DataFrame) -> DataFrame:
    """Rows to write or, where `verdict` is not "wanted", to delete. A page that cannot be read keeps its row."""
    digest = f"md5(to_json(struct({_WORTH_A_CHANGE})))"
    held = pages.join(F.broadcast(todo.select("url")), "url", "left_semi").selectExpr("url", f"{digest} AS held")
    rows = extracted.join(F.broadcast(todo.select("url", *_FROM_CRAWLDB)), "url").join(F.broadcast(held), "url", "left")
    differs = f"IF(verdict = 'wanted', held IS NULL OR held != {digest}, verdict != 'error' AND held IS NOT NULL)"
    return rows.where(differs).drop("held")
