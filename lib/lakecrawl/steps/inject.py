"""Read seeds from wherever they are given, and add them to the crawldb."""

import glob
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import IO

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.errors import CrawlError
from lakecrawl.parsers.seed_files import MAX_BYTES, read_seed_file
from lakecrawl.phases import inject as phase
from lakecrawl.progress import Result
from lakecrawl.steps.context import Context, one
from lakecrawl.store.ledger import utc_now
from lakecrawl.urls.seed_lists import SAMPLE_LINES, BadLine, Found, find_layout, read_url
from lakecrawl.urls.seeds import Seed, seed_url

Seeds = str | os.PathLike[str] | DataFrame | Iterable[str | os.PathLike[str]]

# Of a text file that is given as a URI. Lists of URLs pack about tenfold, so this stays well within MAX_BYTES.
MAX_WHOLE_BYTES = 4 * 2**20
MAX_NAMED_LINES = 10

_FILE_NAME = re.compile(r"[^:]*\.(?:txt|csv|tsv|list|lst|xlsx?|ods|json|toml|gz|bz2|xz|zst)|[^:/]*\.(?:xml|zip)", re.I)
_NOT_LINES = r"(?i)\.(?:xls[xmb]?|ods|zip|xz|(?:xml|rss|atom|json)(?:\.\w+)?)$"
_SHARED_STORAGE = re.compile(r"(?:s3a?|hdfs|abfss?|wasbs?|gs|dbfs|file):/")


@dataclass
class SeedList:
    """Seeds read on the driver, and those that only Spark can read."""

    seeds: list[Seed] = field(default_factory=list)
    frames: list[DataFrame | str] = field(default_factory=list)
    bad_lines: list[str] = field(default_factory=list)


def read(given: Seeds, say: Callable[[str], None]) -> SeedList:
    """Read all that needs no Spark, so that a mistake shows at once."""
    found = SeedList()
    guesses: list[str] = []
    for source in [given] if isinstance(given, str | os.PathLike | DataFrame) else given:
        if isinstance(source, DataFrame) or _SHARED_STORAGE.match(str(source)):
            found.frames.append(source if isinstance(source, DataFrame) else str(source))
            continue
        for name, entry in _entries(source):
            if isinstance(entry, Seed):
                found.seeds.append(entry)
            else:
                (found.bad_lines if isinstance(entry, BadLine) else guesses).append(entry.message(name))
    _warn(say, guesses, "{:,} more like these")
    _warn(say, [f"skipped {line}" for line in found.bad_lines], "skipped {:,} more lines")
    if any("_maxdepth_" in seed.metadata for seed in found.seeds):
        say("warning: a seed's _maxdepth_ limits nothing here; set scope.max_depth")
    if not (found.seeds or found.frames):
        raise CrawlError("there are no URLs among the seeds", fix="give URLs, or a text file with one on each line")
    return found


def _warn(say: Callable[[str], None], messages: list[str], rest: str) -> None:
    for message in messages[:MAX_NAMED_LINES]:
        say(f"warning: {message}")
    if len(messages) > MAX_NAMED_LINES:
        say(f"warning: {rest.format(len(messages) - MAX_NAMED_LINES)}")


def _entries(source: str | os.PathLike[str]) -> Iterator[tuple[str | None, Found]]:
    text = os.fspath(source)
    is_url = isinstance(source, str) and "://" in text
    if source == "-":
        yield from _read_file("standard input", lambda: nullcontext(sys.stdin.buffer))
    elif not is_url and os.path.isdir(text) and not (isinstance(source, str) and seed_url(text) and "/" not in text):
        for name in sorted(glob.glob("[!_~]*", root_dir=text)):
            yield from _entries(Path(text, name))
    elif not is_url and os.path.exists(text) and not os.path.isdir(text):
        yield from _read_file(text, lambda: open(text, "rb"))  # noqa: SIM115
    elif is_url or (isinstance(source, str) and not _FILE_NAME.fullmatch(text) and seed_url(text.partition("\t")[0])):
        yield from ((None, entry) for entry in read_url(text))
    else:
        raise CrawlError(f"{text} is neither a file nor a URL")


def _read_file(name: str, opener: Callable[[], AbstractContextManager[IO[bytes]]]) -> Iterator[tuple[str, Found]]:
    try:
        with opener() as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CrawlError(f"cannot read {name}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        uri = Path(name).resolve().as_uri() if os.path.isfile(name) else "a URI such as file:///data/seeds.txt"
        raise CrawlError(f"{name} is over {MAX_BYTES // 2**20} MiB", fix=f"let Spark read it, as {uri}")
    return read_seed_file(name, data)


def as_frame(context: Context, found: SeedList) -> DataFrame:
    tables = context.store.tables
    rewrite = context.rules.rewrite
    frames = [
        _read_uri(context, source) if isinstance(source, str) else phase.seeds_from_frame(source, rewrite)
        for source in found.frames
    ]
    if found.seeds:
        rows = [phase.seed_row(seed, line, rewrite) for line, seed in enumerate(found.seeds)]
        frames.append(tables.frame(phase.SEED_COLUMNS, rows))
    return reduce(lambda a, b: a.union(b), frames)


def _read_uri(context: Context, uri: str) -> DataFrame:
    """Read each small file whole, in a task. Large text files are split by line, and share the layout of one."""
    spark, rewrite = context.store.tables.spark, context.rules.rewrite
    is_large = F.col("_metadata.file_size") > MAX_WHOLE_BYTES
    by_line = is_large & ~F.col("_metadata.file_name").rlike(_NOT_LINES)
    files, lines = spark.read.format("binaryFile").load(uri).where(~by_line), spark.read.text(uri).where(by_line)
    seeds = phase.seeds_from_files(files, rewrite)
    head = lines.where("_metadata.file_block_start = 0").select("value").limit(SAMPLE_LINES).collect()
    if not head:
        return seeds
    layout = find_layout([row[0] for row in head])
    if layout.warning:
        context.watcher.note(f"warning: {uri} {layout.warning}")
    return seeds.union(phase.seeds_from_lines(lines.select("value"), layout, rewrite))


def inject(context: Context, found: SeedList, mode: phase.Mode) -> Result:
    seeds, skipped = as_frame(context, found), len(found.bad_lines)
    count = len({seed.url for seed in found.seeds})
    if found.frames:
        is_guess, is_bad = f"line = {phase.GUESS_LINE}", f"url IS NULL AND line != {phase.GUESS_LINE}"
        messages = f"min(IF({is_bad}, host, NULL)), min(IF({is_guess}, host, NULL))"
        count, bad, example, guess = one(seeds, f"(count(DISTINCT url), count_if({is_bad}), {messages})")
        if guess:
            context.watcher.note(f"warning: {guess}")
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
    known = context.crawldb().where("hop_path = ''").select("url")
    # Format 1 stored seeds with their tracking parameters.
    known = known.union(phase.seeds_from_frame(known.where("contains(url, '?')"), context.rules.rewrite).select("url"))
    return one(seeds.join(known, "url", "left_anti"), "min(url)")
