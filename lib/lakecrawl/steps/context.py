"""What every step works with."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import DataFrame
from xxhash import xxh64_hexdigest

import lakecrawl
from lakecrawl import plugins
from lakecrawl.errors import CrawlError
from lakecrawl.phases import fetch, hostdb
from lakecrawl.progress import Result, Watcher
from lakecrawl.scoring import Opic, scorer_for
from lakecrawl.settings import Settings
from lakecrawl.store import schemas, session
from lakecrawl.store.ledger import Segment, State
from lakecrawl.store.local import LocalTables
from lakecrawl.store.roots import seed_roots
from lakecrawl.store.schemas import Table
from lakecrawl.store.store import Store
from lakecrawl.urls.policy import LinkPolicy
from lakecrawl.urls.scope import Scope

SMALL_BYTES = 2 * 2**20
SMALL_ROWS = 30_000


@dataclass
class Context:
    store: Store
    settings: Settings
    watcher: Watcher
    # None until read.
    roots: list[tuple[str, str]] | None = field(default=None, repr=False)

    @cached_property
    def scorer(self) -> Opic:
        return scorer_for(self.settings)

    @cached_property
    def rules(self) -> LinkPolicy:
        """The policy without a scope, which takes no reading of the crawldb."""
        return LinkPolicy(self.settings)

    def load_plugins(self) -> None:
        """So that a bad one stops the command before it does anything."""
        _ = self.scorer, self.rules
        for host in self.settings.hosts.values():
            plugins.load(host.session)
        for module in plugins.in_this_folder:
            cloudpickle.register_pickle_by_value(module)

    def scan(self, table: Table, *segments: Segment) -> DataFrame:
        return self.store.tables.scan(table, [s.segment for s in segments] if table.by_segment else None)

    def crawldb(self) -> DataFrame:
        return self.scan(schemas.CRAWLDB)

    def suit_to(self, *read_whole: Table) -> None:
        """Tune our own session to the size of the crawldb, the open segments and these tables."""
        tables, waiting = self.store.tables, [segment.segment for segment in self.store.ledger.open()]
        small = (
            isinstance(tables, LocalTables)
            and sum(map(tables.size_bytes, read_whole)) < SMALL_BYTES
            and tables.count(schemas.CRAWLDB) + tables.count(schemas.CRAWL_PARSE, waiting) < SMALL_ROWS
        )
        # A Parquet batch is counted in rows, and a row of content can be 10 MiB.
        with_bodies = schemas.CONTENT in read_whole or not tables.is_local
        rows_per_batch = 16 if with_bodies else 256 if schemas.PARSE_DATA in read_whole else 4096
        tables.tune(partial(session.suit_to_work, small=small, rows_per_batch=rows_per_batch))

    def stamp(self, *tables: Table) -> list[int | str]:
        """Equal only while these tables, the settings and lakecrawl itself have not changed."""
        code = xxh64_hexdigest(f"{lakecrawl.__version__} {self.settings!r}".encode())
        return [code, *map(self.store.tables.version, tables)]

    def update_crawldb(self, changes: DataFrame) -> None:
        self.store.tables.merge(schemas.CRAWLDB, changes, "url")

    def host_states(self) -> DataFrame:
        """As the last slice left them, whether or not updatedb has run since."""
        visited = [segment for segment in self.store.ledger.open() if segment.slices]
        visits = self.scan(schemas.CRAWL_HOSTS, *visited) if visited else None
        return hostdb.latest_states(self.scan(schemas.HOSTDB), visits)

    def pages_by_site(self) -> DataFrame:
        return fetch.pages_by_site(self.crawldb(), self.scan(schemas.CRAWL_FETCH, *self.store.ledger.open()))

    def new_pages_left(self) -> int | None:
        if self.settings.scope.max_pages is None:
            return None
        return max(self.settings.scope.max_pages - (one(self.pages_by_site(), "sum(pages)") or 0), 0)

    def link_policy(self) -> LinkPolicy:
        return LinkPolicy(self.settings, self.scope())

    def scope(self) -> Scope:
        return Scope.of(self.settings.scope.mode, self.seed_roots())

    def seed_roots(self) -> list[tuple[str, str]]:
        if self.roots is None:
            self.roots = seed_roots(self.store, self.settings)
        return self.roots

    def pick(self, name: str | None, phase: str, ready: tuple[State, ...], early: tuple[State, ...]) -> Segment | None:
        """The named segment or the oldest that is ready; None if there is nothing to do."""
        ledger = self.store.ledger
        if name is None:
            return ledger.oldest(*ready)
        if name == self.store.info.get("empty_key") and not ledger.get(name):
            return None
        segment = ledger.named(name)
        if segment.state in early:
            before = "parse" if segment.state == State.FETCHED else "fetch"
            problem = f"segment {segment.segment} is {segment.state}, so it is too early to {phase} it"
            raise CrawlError(problem, fix=f"lakecrawl {before} --segment {segment.segment}")
        return segment if segment.state in ready else None


def one(rows: DataFrame, aggregate: str) -> Any:
    return rows.selectExpr(aggregate).collect()[0][0]


def timed(context: Context, activity: str, step: Callable[[], Result]) -> Result:
    context.watcher.working(activity)
    context.suit_to()
    began = time.monotonic()
    result = step()
    result["seconds"] = round(time.monotonic() - began, 2)
    context.watcher.finished(result)
    return result


def warn_of_plugins(context: Context, reports: list[dict[str, Any]]) -> None:
    if error := next(filter(None, (report.get("counts", {}).get("plugin_error") for report in reports)), None):
        context.watcher.note(f"warning: {error.partition(': ')[2]}")
