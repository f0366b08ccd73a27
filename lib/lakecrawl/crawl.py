"""The one implementation behind the command line, the jobs and notebooks."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pyspark.sql import DataFrame, SparkSession

from lakecrawl import display
from lakecrawl.errors import CrawlError
from lakecrawl.phases.generate import Due
from lakecrawl.phases.inject import Mode
from lakecrawl.progress import Result, Watcher
from lakecrawl.settings import Settings, layers
from lakecrawl.steps import export, fetch, generate, inject, parse, update
from lakecrawl.steps.context import Context, timed
from lakecrawl.steps.exporting import Export
from lakecrawl.steps.failures import explained
from lakecrawl.steps.graph import RankOptions, invertlinks, pagerank
from lakecrawl.steps.import_warc import Paths, find_files, import_warc
from lakecrawl.steps.inject import Seeds
from lakecrawl.steps.pages import check_selectors, pages
from lakecrawl.steps.rounds import Bounds, Run
from lakecrawl.store import schemas, session
from lakecrawl.store.ledger import utc_now
from lakecrawl.store.local import LocalTables
from lakecrawl.store.store import Store

LARGE_STORE_BYTES = 128 * 2**20


class Crawl:
    """A crawl kept at `store`: a path, a URI or `catalog:NAME.SCHEMA`.

    Settings are laid in order: defaults, what the store remembers less `unset`, the file `conf`, then `settings`.
    Without `spark`, the running session is used, or a local one is started.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] = "./crawl",
        *,
        spark: SparkSession | None = None,
        settings: Mapping[str, Any] | None = None,
        conf: str | os.PathLike[str] | None = None,
        unset: Iterable[str] = (),
        progress: bool | Watcher = True,
    ) -> None:
        self._spark = spark
        self._given = (layers.from_file(conf) if conf else {}) | layers.from_mapping(settings or {})
        self._unset = [unset] if isinstance(unset, str) else list(unset)
        self._watcher = progress if isinstance(progress, Watcher) else display.Display() if progress else Watcher()
        self._announced = False
        self.store = Store(os.fspath(store), lambda: self.spark)

    def __repr__(self) -> str:
        return f"Crawl({self.store.location!r})"

    @property
    def spark(self) -> SparkSession:
        if self._spark is None:
            folder = self.store.folder
            size = sum(path.stat().st_size for path in folder.glob("crawldb/*.parquet")) if folder else 0
            location = self.store.location
            spark = session.get_session(self._watcher.note, large=size > LARGE_STORE_BYTES, s3=location[:4] == "s3a:")
            if location.startswith("catalog:") and not session.has_lasting_catalog(spark):
                problem = "the embedded Spark has no lasting catalog, so this crawl would be lost when it stops"
                raise CrawlError(problem, fix="give --store a path, or run where Spark has a catalog")
            self._spark = spark
        return self._spark

    @property
    def settings(self) -> Settings:
        self.store.refresh()
        return layers.resolve(self._layer())

    def table(self, name: str) -> DataFrame:
        if name not in schemas.TABLES:
            raise CrawlError(f"there is no table {name}", fix=f"use one of {', '.join(schemas.TABLES)}")
        self.store.require()
        return self.store.tables.read(schemas.TABLES[name])

    def inject(self, seeds: Seeds, *, mode: Mode = "keep") -> Result:
        """Add URLs, seed files or a DataFrame. `mode` says what becomes of a URL that is already known."""
        _check_choice("mode", mode, ("keep", "update", "overwrite"))
        found = inject.read(seeds, self._watcher.note)
        with self._writing(create=True) as context:
            result = timed(context, "inject", partial(inject.inject, context, found, mode))
            self._announce(context)
            return result

    def generate(
        self,
        *,
        top_n: int | None = None,
        num_fetchers: int | None = None,
        add_days: float = 0,
        filtered: bool = True,
        segment: str | None = None,
    ) -> Result:
        """Make a segment of the best due URLs. Given a `segment` key, a second call finds the same one."""
        _check_positive(top_n=top_n, num_fetchers=num_fetchers)

        def step(context: Context) -> Result:
            now = utc_now()
            due, box_s = Due(now + timedelta(days=add_days), now), context.settings.fetch.round_s
            options: dict[str, Any] = {"top_n": top_n, "lists": num_fetchers, "filtered": filtered, "key": segment}
            return generate.generate(context, due, box_s=box_s, **options)

        return self._step("generate", step)

    def fetch(self, segment: str | None = None) -> Result:
        """Fetch the named segment, or the oldest that is waiting."""

        def step(context: Context) -> Result:
            rules = context.settings.fetch
            return fetch.fetch(context, segment, parse=bool(rules.parse), box_s=rules.round_s)

        return self._step("fetch", step)

    def parse(self, segment: str | None = None) -> Result:
        return self._step("parse", partial(parse.parse, name=segment))

    def updatedb(self, segment: str | None = None, *, additions: bool = True) -> Result:
        """Apply a parsed segment. Without `additions`, its links bring no new URLs."""
        return self._step("updatedb", partial(update.updatedb, name=segment, additions=additions))

    def dedup(self, *, group: str = "none") -> Result:
        """Mark duplicates: anywhere, or only within a `host` or a `domain`."""
        _check_choice("group", group, ("none", "host", "domain"))
        return self._step("dedup", partial(update.dedup, group=group))

    def invertlinks(self) -> Result:
        """Bring `linkdb` up to date."""
        return self._step("invertlinks", invertlinks)

    def pagerank(
        self,
        *,
        graph: Literal["page", "host", "domain"] = "page",
        iterations: int | None = None,
        internal: bool = True,
        fetched_only: bool = False,
        personalise: bool | Seeds = False,
        warm_start: bool = False,
        distributed: bool = False,
        update_scores: bool = False,
    ) -> Result:
        """Bring `linkdb` up to date and write `ranks`. `personalise` is True for the seeds, or URLs and files."""
        _check_positive(iterations=iterations)
        _check_choice("graph", graph, ("page", "host", "domain"))
        options = RankOptions(
            graph, iterations, internal, fetched_only, personalise, warm_start, distributed, update_scores
        )
        return self._step("pagerank", partial(pagerank, options=options))

    def pages(self) -> Result:
        """Deduplicate, then bring `pages` up to date."""
        return self._step("pages", pages)

    def import_warc(self, files: Paths) -> Result:
        """Add the latest capture of each URL in these WARC files or folders as a segment, and parse it."""
        found = find_files(files)
        with self._writing(create=True) as context:
            return timed(context, "import", partial(import_warc, context, found))

    def export(
        self, format: str, out: str | os.PathLike[str], *, where: str | None = None, everything: bool = False
    ) -> Result:
        """Write files at the local path `out`. `where` is a SQL condition on the rows."""
        _check_choice("format", format, export.FORMATS)
        if "://" in os.fspath(out):
            raise CrawlError(f"exports are written to a local or mounted path, and {out} is not one")
        path = Path(out).expanduser()
        return self._step("export", lambda context: export.export(Export(context, path, where, everything), format))

    def run(
        self,
        seeds: Seeds | None = None,
        *,
        rounds: int | None = None,
        limit: int | None = None,
        time_limit_s: float | None = None,
        refresh: bool = False,
        add_days: float = 0,
        pages: bool = False,
    ) -> Result:
        """Crawl until nothing is due, or for so many rounds, pages or seconds. Seeds start a new crawl."""
        _check_positive(rounds=rounds, limit=limit, time_limit_s=time_limit_s)
        bounds = Bounds(rounds, limit, time_limit_s, refresh, add_days)
        found = None if seeds is None else inject.read(seeds, self._watcher.note)
        fetch.check_access(self.settings)
        with self._writing(create=found is not None, check=partial(_refuse_other_seeds, found)) as context:
            if found and not self.store.info.get("injected"):
                timed(context, "inject", partial(inject.inject, context, found, "keep"))
            self._announce(context)
            result = timed(context, "crawl", lambda: Run(context, bounds).run())
        return Result(result, corpus=self.pages()) if pages else result

    def _step(self, name: str, step: Callable[[Context], Result]) -> Result:
        with self._writing() as context:
            self._announce(context)
            return timed(context, name, partial(step, context))

    def _layer(self) -> layers.Layer:
        layer = layers.without(layers.loads(self.store.info.get("settings", "[]")), self._unset) | self._given
        return {key: value for key, value in layer.items() if value is not None}

    @contextmanager
    def _writing(self, *, create: bool = False, check: Callable[[Context], None] = lambda _: None) -> Iterator[Context]:
        try:
            with explained(self.store.location):
                if self._spark is None and (create or self.store.folder is None or self.store.exists()):
                    self._watcher.working("starting Spark")
                    _ = self.spark  # before the store is made, so that a missing Java leaves nothing behind
                with self.store.writing(create=create):
                    if isinstance(self.store.tables, LocalTables) and not session.runs_here(self.spark):
                        self.store.tables.check_shared()
                    layer = self._layer()
                    context = Context(self.store, layers.resolve(layer), self._watcher)
                    _ = context.scorer
                    check_selectors(context.settings)
                    check(context)
                    self.store.note(settings=layers.dumps(layer))
                    yield context
        finally:
            self._watcher.idle()

    def _announce(self, context: Context) -> None:
        if not self._announced:
            self._announced = True
            self._watcher.note(display.describe_scope(context.settings.scope.mode, context.scope().describe()))
            if differences := layers.differences(context.settings):
                self._watcher.note(f"Settings: {', '.join(differences)}")


def _refuse_other_seeds(found: inject.SeedList | None, context: Context) -> None:
    store = context.store
    if found and store.info.get("injected") and (url := inject.unknown_seed(context, found)):
        raise CrawlError(
            f"{store.location} holds another crawl, of which {url} is not a seed",
            fix="give a new --store for a new crawl, or add the seeds to this one with: lakecrawl inject SEEDS",
        )


def _check_positive(**numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not number > 0:
            raise CrawlError(f"{name} must be above 0, got {number}")


def _check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise CrawlError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
