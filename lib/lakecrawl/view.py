"""The reading half of `Crawl`: its store, its settings and its answers. It loads Spark only if the store needs it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from lakecrawl import display
from lakecrawl.errors import CrawlError
from lakecrawl.looks import report, show, stats, why
from lakecrawl.looks.reader import Reader
from lakecrawl.progress import Result, Watcher
from lakecrawl.settings import Settings, layers
from lakecrawl.settings.checks import Key, key_text
from lakecrawl.store import schemas, session
from lakecrawl.store.roots import seed_roots
from lakecrawl.store.store import Store
from lakecrawl.urls.policy import LinkPolicy
from lakecrawl.urls.scope import Scope
from lakecrawl.urls.seeds import seed_url

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

LARGE_STORE_BYTES = 128 * 2**20


class CrawlView:
    """A crawl kept at `store`: a path, a URI or `catalog:NAME.SCHEMA`.

    Settings are laid in order: defaults, what the store remembers less `unset`, the file `conf`, then `settings`.
    Without `spark`, the running session is used, or a local one is started.
    """

    def __init__(
        self,
        store: str | os.PathLike[str] = "./crawl",
        *,
        spark: "SparkSession | None" = None,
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
    def spark(self) -> "SparkSession":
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

    def table(self, name: str) -> "DataFrame":
        if name not in schemas.TABLES:
            raise CrawlError(f"there is no table {name}", fix=f"use one of {', '.join(schemas.TABLES)}")
        self.store.require()
        return self.store.tables.read(schemas.TABLES[name])

    def _layer(self) -> layers.Layer:
        layer = layers.without(layers.loads(self.store.info.get("settings", "[]")), self._unset) | self._given
        return {key: value for key, value in layer.items() if value is not None}

    def _settings_to_look(self) -> Settings:
        """The settings without the plug-ins that only the store names: looking at a store must not run its code."""
        self.store.refresh()
        unused = self._unused_plugins()
        return layers.resolve({key: value for key, value in self._layer().items() if key not in unused})

    def _unused_plugins(self) -> list[Key]:
        return [
            key for key, value in self._layer().items() if value and layers.names_code(key) and key not in self._given
        ]

    def _say_unused_plugins(self) -> None:
        if keys := self._unused_plugins():
            names = ", ".join(map(key_text, keys))
            self._watcher.note(f"note: the store's plug-ins ({names}) are not run; give them by --conf or --set")

    def stats(self) -> Result:
        return stats.stats(Reader(self.store))

    def why(self, url: str) -> Result:
        """How a URL was found, and what became of it or stopped it."""
        self._say_unused_plugins()
        return why.Story(Reader(self.store), self._policy(self._settings_to_look()), self._known_as(url)).tell()

    def show(self, url: str) -> Result:
        """A URL's datum, fetch history, headers, parsed data and some of its inlinks."""
        return show.show(Reader(self.store), self._known_as(url))

    def body(self, url: str) -> bytes:
        return show.cached_body(Reader(self.store), self._known_as(url), self.settings)

    def text(self, url: str) -> str:
        return show.cached_text(Reader(self.store), self._known_as(url))

    def sql(self, query: str, *, limit: int | None = None) -> pa.Table:
        """Query the tables by name: in DuckDB's dialect on a local store, and in Spark's elsewhere."""
        return Reader(self.store).table(query, limit)

    def check(self, url: str) -> Result:
        """Fetch and parse one page, storing nothing."""
        from lakecrawl.looks.check import check  # the only answer that needs an HTTP client

        self._say_unused_plugins()
        settings, url = self._settings_to_look(), self._known_as(url)
        if self.store.exists():
            return check(url, self._policy(settings))
        return check(url, LinkPolicy(settings, Scope.of(settings.scope.mode, [(url, url)])))

    def report(self, out: str | os.PathLike[str] = "report.html") -> Result:
        return report.report(Reader(self.store), Path(out).expanduser())

    def _policy(self, settings: Settings) -> LinkPolicy:
        return LinkPolicy(settings, Scope.of(settings.scope.mode, seed_roots(self.store, settings)))

    def _known_as(self, text: str) -> str:
        url = seed_url(text)
        if url is None:
            raise CrawlError(f"{text} is not a URL")
        return LinkPolicy(self._settings_to_look()).rewrite(url) or url
