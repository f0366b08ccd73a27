"""The one implementation behind the command line, the jobs and notebooks."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Literal

from lakecrawl import display
from lakecrawl.errors import CrawlError
from lakecrawl.fetcher.access import access_for
from lakecrawl.looks import findings
from lakecrawl.looks.reader import Reader
from lakecrawl.phases.generate import Due
from lakecrawl.phases.inject import Mode
from lakecrawl.progress import Result
from lakecrawl.settings import layers
from lakecrawl.steps import doubts, export, fetch, generate, inject, parse, rules, signatures, update, upkeep
from lakecrawl.steps.context import Context, timed
from lakecrawl.steps.exporting import Export
from lakecrawl.steps.failures import explained
from lakecrawl.steps.graph import RankOptions, invertlinks, pagerank
from lakecrawl.steps.import_warc import Paths, find_files, import_warc
from lakecrawl.steps.inject import Seeds
from lakecrawl.steps.pages import check_selectors, pages
from lakecrawl.steps.rounds import Bounds, Run
from lakecrawl.store import jvm, session
from lakecrawl.store.ledger import utc_now
from lakecrawl.store.local import LocalTables
from lakecrawl.termination import raising_on_sigterm
from lakecrawl.urls.hosts import host_of, without_www
from lakecrawl.view import CrawlView

DERIVING = ("dedup", "invertlinks", "pagerank", "pages", "export")
# Where their table is up to date, these finish without starting a local Spark.
MAY_SKIP_SPARK = ("invertlinks", "pages", "export")
# These need no signatures, and may be the way out of a store whose pages cannot be read.
UNDOING = ("rollback", "clean", "purge")


class Crawl(CrawlView):
    __doc__ = CrawlView.__doc__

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
        accept: str | Iterable[str] = (),
    ) -> Result:
        """Make a segment of the best due URLs. Given a `segment` key, a second call finds the same one."""
        _check_positive(top_n=top_n, num_fetchers=num_fetchers)

        def step(context: Context) -> Result:
            self._accept(context, accept)
            now = utc_now()
            due, box_s = Due(now + timedelta(days=add_days), now), context.settings.fetch.round_s
            options: dict[str, Any] = {"top_n": top_n, "lists": num_fetchers, "filtered": filtered, "key": segment}
            result = generate.generate(context, due, box_s=box_s, **options)
            return result if result.segment else Result(result, next_due_at=findings.next_due_at(Reader(self.store)))

        return self._step("generate", step)

    def fetch(self, segment: str | None = None) -> Result:
        """Fetch the named segment, or the oldest that is waiting."""

        def step(context: Context) -> Result:
            rules = context.settings.fetch
            return fetch.fetch(context, segment, parse=bool(rules.parse), box_s=rules.round_s)

        return self._step("fetch", step)

    def parse(self, segment: str | None = None, *, again: bool = False) -> Result:
        """With `again`, parse stored content anew: one segment's, or that of every current page."""
        return self._step("parse", partial(upkeep.parse_again if again else parse.parse, name=segment))

    def updatedb(self, segment: str | None = None, *, additions: bool = True) -> Result:
        """Apply a parsed segment. Without `additions`, its links bring no new URLs."""

        def step(context: Context) -> Result:
            result = update.updatedb(context, segment, additions=additions)
            return Result(result, in_doubt=findings.sites_in_doubt(Reader(self.store)))

        return self._step("updatedb", step)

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
        """Add the best capture of each URL in these WARC files or folders as a segment, and parse it."""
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
        accept: str | Iterable[str] = (),
    ) -> Result:
        """Crawl until nothing is due, or for so many rounds, pages or seconds. Seeds start a new crawl.

        The hosts in `accept` are checked now, and their answers are believed even if every page has gone.
        """

        def crawl(context: Context) -> Result:
            self._accept(context, accept)
            ran = Run(context, bounds).run()
            return Result(ran, **findings.of_run(Reader(self.store), context.link_policy(), ran))

        _check_positive(rounds=rounds, limit=limit, time_limit_s=time_limit_s)
        bounds = Bounds(rounds, limit, time_limit_s, refresh, add_days)
        found = None if seeds is None else inject.read(seeds, self._watcher.note)
        access_for(self.settings, [])
        with self._writing(create=found is not None, check=partial(_refuse_other_seeds, found)) as context:
            if found and not self.store.info.get("injected"):
                timed(context, "inject", partial(inject.inject, context, found, "keep"))
            self._announce(context)
            result = timed(context, "crawl", partial(crawl, context))
        jvm.remember_classes()
        return Result(result, corpus=self.pages()) if pages else result

    def refilter(self, *, dry_run: bool = False) -> Result:
        """Apply the scope and filter rules to the crawl so far. Generate does so by itself when they change."""
        return self._step("refilter", partial(rules.refilter, dry_run=dry_run), remember=not dry_run)

    def rollback(self, segment: str) -> Result:
        """Return every table to the end of that round."""
        return self._step("rollback", partial(upkeep.rollback, name=segment))

    def clean(self, *, dry_run: bool = False, confirm: Callable[[], bool] = lambda: True) -> Result:
        """Drop superseded content, compact and vacuum. `confirm` is asked once the cost has been said."""
        return self._step("clean", partial(upkeep.clean, dry_run=dry_run, confirm=confirm), remember=not dry_run)

    def purge(self, host: str, *, dry_run: bool = False, confirm: Callable[[], bool] = lambda: True) -> Result:
        """Remove a host and its www. twin from every table."""
        step = partial(upkeep.purge, host=self._site_of(host), dry_run=dry_run, confirm=confirm)
        return self._step("purge", step, remember=not dry_run)

    def _accept(self, context: Context, hosts: str | Iterable[str]) -> None:
        if sites := [self._site_of(host) for host in ([hosts] if isinstance(hosts, str) else hosts)]:
            doubts.accept(context, sites)

    def _site_of(self, host: str) -> str:
        return without_www(host_of(self._known_as(host)))

    def _step(self, name: str, step: Callable[[Context], Result], *, remember: bool = True) -> Result:
        options: dict[str, Any] = {"may_skip_spark": name in MAY_SKIP_SPARK, "signs": name not in UNDOING}
        with self._writing(remember=remember, **options) as context:
            self._announce(context)
            # Tables derived straight after a round count as part of it, for rollback.
            last = self.store.ledger.segments[-1] if name in DERIVING and self.store.ledger.segments else None
            ends_round = last and last.versions and last.versions == self.store.versions()
            result = timed(context, name, partial(step, context))
            if last and ends_round:
                self.store.mark_end_of(last)
            return result

    @contextmanager
    def _writing(
        self,
        *,
        create: bool = False,
        remember: bool = True,
        may_skip_spark: bool = False,
        signs: bool = True,
        check: Callable[[Context], None] = lambda _: None,
    ) -> Iterator[Context]:
        try:
            with raising_on_sigterm(), explained(self.store.location):
                if self._spark is None and self._needs_spark_first(create, may_skip_spark):
                    self._watcher.working("starting Spark")
                    _ = self.spark  # before the store is made, so that a missing Java leaves nothing behind
                with self.store.writing(create=create):
                    tables = self.store.tables
                    if self._spark and isinstance(tables, LocalTables) and not session.runs_here(self._spark):
                        tables.check_shared()
                    layer = self._layer()
                    context = Context(self.store, layers.resolve(layer), self._watcher)
                    context.load_plugins()
                    check_selectors(context.settings)
                    if unfinished := self.store.info.get("rolling_back"):
                        upkeep.rollback(context, unfinished)
                    check(context)
                    if remember:
                        self.store.note(settings=layers.dumps(layer))
                    if remember and signs:
                        signatures.sign_again_if_changed(context)
                    yield context
        except KeyboardInterrupt:
            session.cancel_jobs(self._spark)
            raise
        finally:
            self._watcher.idle()

    def _needs_spark_first(self, create: bool, may_skip_spark: bool) -> bool:
        if create or self.store.folder is None:
            return True
        return self.store.exists() and not (may_skip_spark and session.would_start_here())

    def _announce(self, context: Context) -> None:
        if not self._announced:
            self._announced = True
            mode = context.settings.scope.mode
            self._watcher.note(display.describe_scope(mode, [] if mode == "any" else context.scope().describe()))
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
