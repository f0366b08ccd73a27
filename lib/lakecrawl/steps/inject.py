"""Read seeds from wherever they are given, and add them to the crawldb."""

import glob
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path

from pyspark.sql import DataFrame

from lakecrawl.errors import CrawlError
from lakecrawl.parsers.page import decode_text
from lakecrawl.phases import inject as phase
from lakecrawl.progress import Result
from lakecrawl.steps.context import Context, one
from lakecrawl.store.ledger import utc_now
from lakecrawl.urls.seeds import BadLine, Seed, read_seeds, seed_url

Seeds = str | os.PathLike[str] | DataFrame | Iterable[str | os.PathLike[str]]

MAX_FILE_BYTES = 256 * 2**20
MAX_NAMED_LINES = 10

_FILE_NAME = re.compile(r"[^:]*\.(?:txt|csv|tsv|list|lst|xlsx?|ods|json|toml|gz)", re.I)
_SHARED_STORAGE = re.compile(r"(?:s3a?|hdfs|abfss?|wasbs?|gs|dbfs|file):/")


@dataclass
class SeedList:
    """Seeds read on the driver, and those that only Spark can read."""

    seeds: list[Seed] = field(default_factory=list)
    frames: list[DataFrame | str] = field(default_factory=list)
    bad_lines: list[str] = field(default_factory=list)


def read(given: Seeds, say: Callable[[str], None]) -> SeedList:
    """Needs no Spark, so that a mistake shows at once."""
    found = SeedList()
    for source in [given] if isinstance(given, str | os.PathLike | DataFrame) else given:
        if isinstance(source, DataFrame) or _SHARED_STORAGE.match(str(source)):
            found.frames.append(source if isinstance(source, DataFrame) else str(source))
            continue
        for name, lines in _texts(source):
            for seed in read_seeds(lines):
                if isinstance(seed, BadLine):
                    found.bad_lines.append(f"{name} line {seed.number}: {seed.problem}" if name else seed.problem)
                else:
                    found.seeds.append(seed)
    for line in found.bad_lines[:MAX_NAMED_LINES]:
        say(f"warning: skipped {line}")
    if len(found.bad_lines) > MAX_NAMED_LINES:
        say(f"warning: skipped {len(found.bad_lines) - MAX_NAMED_LINES:,} more lines")
    if not (found.seeds or found.frames):
        raise CrawlError("there are no URLs among the seeds", fix="give URLs, or a text file with one on each line")
    return found


def _texts(source: str | os.PathLike[str]) -> Iterator[tuple[str | None, Iterable[str]]]:
    text = os.fspath(source)
    is_url = isinstance(source, str) and "://" in text
    if not is_url and os.path.isdir(text) and not (isinstance(source, str) and seed_url(text) and "/" not in text):
        for name in sorted(glob.glob("[!_]*", root_dir=text)):
            yield from _texts(Path(text, name))
    elif not is_url and os.path.exists(text) and not os.path.isdir(text):
        yield text, _lines(Path(text))
    elif is_url or (isinstance(source, str) and not _FILE_NAME.fullmatch(text) and seed_url(text.partition("\t")[0])):
        # With a tab, because a comma in a URL that is given alone separates nothing.
        url, _, fields = text.partition("\t")
        yield None, [url + "\t" + fields]
    else:
        raise CrawlError(f"{text} is neither a file nor a URL")


def _lines(path: Path) -> Iterable[str]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CrawlError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        fix = f"let Spark read it, as {path.resolve().as_uri()}"
        raise CrawlError(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB", fix=fix)
    text = decode_text(data, None)
    if "\0" in text:
        raise CrawlError(f"{path} is not a text file", fix="save it as CSV or plain text, in UTF-8")
    return io.StringIO(text, newline=None)


def as_frame(context: Context, found: SeedList) -> DataFrame:
    tables = context.store.tables
    rewrite = context.rules.rewrite
    sources = [tables.spark.read.text(source) if isinstance(source, str) else source for source in found.frames]
    frames = [phase.seeds_from_frame(source, rewrite) for source in sources]
    if found.seeds:
        rows = [phase.seed_row(seed, line, rewrite) for line, seed in enumerate(found.seeds)]
        frames.append(tables.frame(phase.SEED_COLUMNS, rows))
    return reduce(lambda a, b: a.union(b), frames)


def inject(context: Context, found: SeedList, mode: phase.Mode) -> Result:
    seeds, skipped = as_frame(context, found), len(found.bad_lines)
    count = len({seed.url for seed in found.seeds})
    if found.frames:
        count, bad, example = one(
            seeds, "(count(DISTINCT url), count_if(url IS NULL), min(IF(url IS NULL, host, NULL)))"
        )
        if bad:
            context.watcher.note(f"warning: skipped {bad:,} rows, such as: {example}")
        if not count:
            raise CrawlError("there are no URLs among the seeds")
        skipped += bad
    settings, was_empty = context.settings, not context.store.info.get("injected")
    if not was_empty and unknown_seed(context, found):
        context.store.note(rules=None)  # more seeds, a wider scope
    rows = phase.inject(
        context.crawldb(),
        seeds,
        mode=mode,
        now=utc_now(),
        interval_s=settings.recrawl.interval_s,
        scorer=context.scorer,
    )
    context.update_crawldb(rows)
    context.store.note(injected=True)
    context.roots = None
    return Result(phase="inject", seeds=count, skipped_lines=skipped)


def unknown_seed(context: Context, found: SeedList) -> str | None:
    """One of the given seeds that is not a seed of this store."""
    seeds = as_frame(context, found).where("url IS NOT NULL")
    return one(seeds.join(context.crawldb().where("hop_path = ''"), "url", "left_anti"), "min(url)")
