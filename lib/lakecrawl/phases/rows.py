"""Turn what a task fetches and parses into Arrow batches, cut by size, and count it."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate, chain
from operator import attrgetter
from typing import Any

import pyarrow as pa

from lakecrawl.datum import NOT_THE_PAGE, PAGE_OUTCOMES, Datum, Outcome
from lakecrawl.fetcher.engine import Followed
from lakecrawl.fetcher.outcomes import Attempt
from lakecrawl.parsers.bodies import split_content_type
from lakecrawl.parsers.discoveries import Discoveries, Found
from lakecrawl.parsers.outlinks import Outlinks
from lakecrawl.parsers.page import Page
from lakecrawl.store import schemas
from lakecrawl.store.schemas import CONTENT, CRAWL_FETCH, CRAWL_GENERATE, CRAWL_PARSE, PARSE_DATA, PARSE_TEXT, Table
from lakecrawl.urls.hosts import domain_of, host_of, without_www

BATCH_BYTES = 4 * 2**20
ROW_BYTES = 300
LINK_BYTES = 100
LINKS_PER_BATCH = 2**14
MAX_DISCOVERIES = 120_000

_STORED = (Outcome.SUCCESS, Outcome.MOVED, Outcome.TEMP_MOVED)
_datum_values = attrgetter(*schemas.DATUM_NAMES)


class Recorder:
    def __init__(self) -> None:
        self._rows: dict[Table, list[dict[str, Any]]] = {}
        self._sizes: Counter[Table] = Counter()
        self._full: list[tuple[str, pa.RecordBatch]] = []
        self.counts: dict[str, Any] = {"generated": 0, "pages": 0, "bytes": 0, "parsed": 0}
        self.counts |= {"outcomes": Counter(), "reasons": Counter(), "skipped_links": Counter()}

    def add(self, table: Table, row: dict[str, Any], size: int = 0) -> None:
        self._rows.setdefault(table, []).append(row)
        self._sizes[table] += size + ROW_BYTES
        if self._sizes[table] >= BATCH_BYTES:
            self._cut(table)

    def batches(self, *, everything: bool = False) -> Iterator[tuple[str, pa.RecordBatch]]:
        for table in list(self._rows) if everything else ():
            self._cut(table)
        while self._full:
            yield self._full.pop(0)

    def followed(self, followed: Followed, fetch_list: int) -> None:
        row = dict(zip(schemas.DATUM_NAMES, _datum_values(followed.datum), strict=True))
        site = without_www(host_of(followed.datum.url))
        row |= {"site": site, "queue": followed.queue, "fetch_list": fetch_list, "priority": followed.priority}
        self.add(CRAWL_GENERATE, row)
        self.counts["generated"] += 1

    def attempt(self, attempt: Attempt, *, store_content: bool) -> None:
        response, page, counts = attempt.response, attempt.page, self.counts
        is_sitemap = page.is_sitemap if page else attempt.datum.is_sitemap
        row: dict[str, Any] = {
            "url": attempt.datum.url,
            "outcome": attempt.outcome.value,
            "reason": attempt.reason,
            "detail": attempt.detail,
            "redirect_to": attempt.redirect_to,
            "fetched_at": int(attempt.at * 1e6),
            "again": attempt.again,
            "attempts": attempt.attempts,
            "is_sitemap": is_sitemap,
        }
        if response:
            headers, body = response.headers, response.body
            row["http_status"], row["duration_ms"], row["bytes"] = (
                response.status,
                int(response.duration_s * 1e3),
                len(body),
            )
            row["content_type"] = split_content_type(headers.get("content-type"))[0] or None
            if not response.truncated:  # or the next fetch would be told that the part we have is current
                row["etag"], row["last_modified"] = headers.get("etag"), headers.get("last-modified")
            counts["bytes"] += len(body)
            if store_content and attempt.outcome in _STORED:
                stored: dict[str, Any] = {
                    "headers": headers,
                    "content_encoding": headers.get("content-encoding"),
                    "body": body,
                }
                stored["truncated"] = response.truncated or bool(page and page.truncated)
                self.add(CONTENT, row | stored, len(body) + sum(map(len, headers.values())))
        self.add(CRAWL_FETCH, row)
        counts["outcomes"][attempt.outcome.value] += 1
        counts["pages"] += attempt.outcome in PAGE_OUTCOMES and not is_sitemap
        if attempt.reason and not attempt.again:
            counts["reasons"][attempt.reason] += 1
        if page and attempt.outcome is Outcome.SUCCESS:
            self.page(page)
        elif page:
            self._signature(page)

    def _signature(self, page: Page) -> None:
        row = {"url": page.url, "kind": "signature", "canonical": page.canonical, "refresh_to": page.redirect_to}
        row |= {"opt_outs": ",".join(name for name in page.robots if name in ("noai", "tdm-reservation")) or None}
        facts = {"noindex": "noindex" in page.robots, "is_sitemap": page.is_sitemap, "error": page.reason}
        self.add(CRAWL_PARSE, row | facts | signature_of(page))

    def page(self, page: Page) -> None:
        document, out, counts, error = page.document, page.outlinks, self.counts, page.reason
        data = vars(document) | {"url": page.url, "robots": page.robots, "outlinks": out, "error": page.error}
        data |= {"media_type": page.media_type, "truncated": page.truncated, "keywords": page.keywords}
        self.add(PARSE_DATA, data, len(out.urls) * LINK_BYTES + sum(map(len, document.meta.values())))
        if (document.text or not (page.is_sitemap or error)) and error not in NOT_THE_PAGE:
            self.add(PARSE_TEXT, {"url": page.url, "text": document.text}, len(document.text))
        self._signature(page)
        counts["parsed"] += 1
        counts["skipped_links"].update(filter(None, out.skipped))
        if out.session_ids:
            counts["skipped_links"]["trap_session_id"] += out.session_ids
        if error == "plugin_error":
            self.counts.setdefault("plugin_error", page.error)
        if error or document.needs_javascript:
            counts["reasons"][error or "needs_javascript"] += 1

    def links(self, discoveries: Discoveries, *, everything: bool = False) -> None:
        if not everything and len(discoveries) < MAX_DISCOVERIES:
            return
        found = discoveries.drain()
        for start in range(0, len(found), LINKS_PER_BATCH):
            self._full.append((CRAWL_PARSE.name, link_rows(found[start : start + LINKS_PER_BATCH])))

    def _cut(self, table: Table) -> None:
        rows, schema = self._rows.pop(table), table.task_schema
        del self._sizes[table]
        arrays = [_array([row.get(entry.name) for row in rows], entry) for entry in schema]
        self._full.append((table.name, pa.RecordBatch.from_arrays(arrays, schema=schema)))


def signature_of(page: Page) -> dict[str, Any]:
    return {"signature": page.signature, "text_length": len(page.document.text), "fingerprint": page.fingerprint}


def link_rows(found: list[Found]) -> pa.RecordBatch:
    """Rows of crawl_parse, made a column at a time, since there are several for each page."""
    datums, schema = [entry.datum for entry in found], CRAWL_PARSE.task_schema
    values = {name: list(map(attrgetter(name), datums)) for name in ("url", "score", "is_sitemap", *schemas.LINK_NAMES)}
    hosts = list(map(host_of, values["url"]))
    values |= {"host": hosts, "domain": list(map(domain_of, hosts)), "kind": ["link"] * len(found)}
    values["lastmod"] = [entry.lastmod for entry in found]
    arrays = [pa.array(values[c.name], c.type) if c.name in values else pa.nulls(len(found), c.type) for c in schema]
    return pa.RecordBatch.from_arrays(arrays, schema=schema)


def datums_of(batch: pa.RecordBatch) -> Iterator[Datum]:
    values = {name: batch[name].to_pylist() for name in schemas.DATUM_NAMES}
    values["metadata"] = [entries or None for entries in values["metadata"]]
    for name in ("seed", "status", "hop_path"):  # these repeat, and a list is long
        values[name] = list(map(sys.intern, values[name]))
    return map(Datum, *values.values())


def _array(values: list[Any], entry: pa.Field) -> pa.Array:
    if entry.name != "outlinks":
        return pa.array(values, entry.type)
    pages: list[Outlinks] = values
    parts = [
        pa.array(list(chain.from_iterable(map(attrgetter(name), pages))), part.type)
        for name, part in zip(("urls", "anchors", "hops", "skipped", "counts"), schemas.OUTLINK, strict=True)
    ]
    offsets = pa.array([0, *accumulate(len(page.urls) for page in pages)], schemas.INT)
    return pa.ListArray.from_arrays(
        offsets, pa.StructArray.from_arrays(parts, fields=list(schemas.OUTLINK)), entry.type
    )
