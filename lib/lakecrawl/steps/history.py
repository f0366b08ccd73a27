"""Bound the disk that old versions of the crawldb take. Each round may rewrite all of it."""

import os

from lakecrawl.steps.context import Context
from lakecrawl.store.local import LocalTables
from lakecrawl.store.schemas import CRAWLDB

ALWAYS_KEPT = 2


def trim(context: Context) -> None:
    """Give up rolling back to the oldest rounds, until the rest fit in history.max_bytes."""
    tables, ledger, limit = context.store.tables, context.store.ledger, context.settings.history.max_bytes
    if not isinstance(tables, LocalTables):
        return
    current = set(tables.files(CRAWLDB))
    old = {path: size for path, size in tables.log(CRAWLDB).stored_files().items() if path not in current}
    if sum(old.values()) <= limit:
        return
    newest_first = sorted((s for s in ledger.segments if s.versions), key=lambda s: -s.versions[CRAWLDB.name])
    needed: set[str] = set()
    kept = 0
    for segment in newest_first:
        files = tables.log(CRAWLDB).files_at(segment.versions[CRAWLDB.name])
        if files is None or (kept >= ALWAYS_KEPT and sum(old.get(path, 0) for path in {*needed, *files}) > limit):
            break
        needed.update(files)
        kept += 1
    # The ledger goes first, so that no crash leaves a promise of files that are gone.
    for segment in newest_first[kept:]:
        segment.versions = {}
    ledger.save()
    for path in old.keys() - needed:
        os.unlink(path)
