"""Import WARC files as a segment, and parse it."""

import os
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import pyarrow as pa

from lakecrawl.errors import CrawlError
from lakecrawl.phases import import_warc as phase
from lakecrawl.progress import Result
from lakecrawl.steps import update
from lakecrawl.steps.context import Context
from lakecrawl.store.ledger import utc_now
from lakecrawl.store.tables import Step

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def find_files(given: Paths) -> list[str]:
    found = []
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        files = (
            sorted(p for pattern in ("*.warc", "*.warc.gz") for p in path.rglob(pattern)) if path.is_dir() else [path]
        )
        if not files or not files[0].is_file():
            raise CrawlError(f"there is no WARC file at {path}")
        found += [str(file.resolve()) for file in files]
    return found


def import_warc(context: Context, files: list[str]) -> Result:
    store, now = context.store, utc_now()
    paths = store.tables.frame([pa.field("path", pa.string())], [{"path": path} for path in files])
    name = store.ledger.new_name(now)
    work = partial(phase.read_captures, context.scorer, context.settings.fetch.max_bytes)
    store.note(rules=None)  # so that a later crawl fetches only those of these URLs that are in its scope
    store.run(
        Step("import", name, 1, {"clock": now.isoformat()}), phase.latest_captures(paths.repartition(len(files))), work
    )
    update.settle(context)
    segment = store.ledger.get(name)
    if segment is None:
        raise CrawlError("these files hold no HTTP responses")
    return Result(phase="import", segment=name, outcomes=segment.outcomes, pages=segment.pages)
