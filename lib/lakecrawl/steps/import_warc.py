"""Import WARC files as a segment, and parse it."""

import os
import re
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
from lakecrawl.store.tables import Report, Step

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

MAX_WARNINGS = 10

_WARC_NAME = re.compile(r".*\.warc(?:\.(?:gz|bz2|xz|zst))?", re.I)


def find_files(given: Paths) -> list[str]:
    found = []
    for path in map(Path, [given] if isinstance(given, str | os.PathLike) else given):
        files = sorted(p for p in path.rglob("*") if _WARC_NAME.fullmatch(p.name)) if path.is_dir() else [path]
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
    captures = phase.best_captures(paths.repartition(len(files)))
    staged = store.run(Step("import", name, 1, {"clock": now.isoformat()}), captures, work)
    for warning in _warnings(staged.reports):
        context.watcher.note(f"warning: {warning}")
    update.settle(context)
    segment = store.ledger.get(name)
    if segment is None:
        raise CrawlError("these files hold no HTTP responses")
    return Result(phase="import", segment=name, outcomes=segment.outcomes, pages=segment.pages)


def _warnings(reports: list[Report]) -> list[str]:
    warnings = sorted(warning for report in reports for warning in report.get("warnings", ()))
    if len(warnings) > MAX_WARNINGS:
        warnings[MAX_WARNINGS:] = [f"{len(warnings) - MAX_WARNINGS:,} more files are cut off or damaged"]
    if count := sum(report.get("lacking_originals", 0) for report in reports):
        url = min(report["lacking_url"] for report in reports if "lacking_url" in report)
        warnings.append(
            f"the latest capture of {count:,} URLs, such as {url}, is a revisit of a record that is not in these "
            "files; import them together with the earlier files"
        )
    return warnings
