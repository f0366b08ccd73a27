"""Read seed lines: Nutch's format, plain lists, and what a spreadsheet saves."""

import csv
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from lakecrawl.urls.addresses import is_written_private
from lakecrawl.urls.hosts import address_of, host_of
from lakecrawl.urls.normalise import normalise

MAX_LINE = 65_536
URL_HEADERS = frozenset(["url", "urls", "uri", "link", "links", "seed", "seeds", "website", "site", "address"])
URL_HEADERS |= {"domain", "domains", "host", "homepage", "seed url", "start url", "page url", "website url"}

_BARE_HOST = re.compile(r"(?:localhost|\[[0-9a-f:]+\]|\d+(?:\.\d+){3}|(?:[\w-]+\.)+[^\W\d_][\w-]+)(?:[:/?#]|$)", re.I)
_HAS_SCHEME = re.compile(r"https?://", re.I)
_LOGIN = re.compile(r"(?<=//)[^/\s]*@")
_QUOTES = "\"'“”‘’<> \t\u00a0\u200b\ufeff\r\n"


@dataclass
class Seed:
    url: str
    score: float | None = None
    interval_s: float | None = None
    fixed_interval: bool = False
    metadata: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class BadLine:
    number: int
    problem: str


def seed_url(text: str) -> str | None:
    """A typed URL, normalised. Without a scheme it means https, or http for this machine and private addresses."""
    text = text.strip(_QUOTES)
    if _HAS_SCHEME.match(text):
        return normalise(text)
    url = normalise(f"https://{text}") if _BARE_HOST.match(text.removeprefix("//")) and " " not in text else None
    if url and is_written_private(host_of(url)):
        return normalise(f"http://{text}")
    return url if url and ("." in host_of(url) or address_of(host_of(url))) else None


def read_seeds(lines: Iterable[str]) -> Iterator[Seed | BadLine]:
    delimiter, column = None, None
    for number, line in enumerate(lines, 1):
        line = line.lstrip("\ufeff").rstrip("\r\n")
        if not line.strip(_QUOTES + ",;|") or line.lstrip(_QUOTES).startswith("#"):
            continue
        if len(line) > MAX_LINE:
            yield BadLine(number, f"longer than {MAX_LINE:,} characters")
        elif re.fullmatch(r"sep=.", line):
            delimiter = line[-1]
        elif column is None and (header := _header(line)):
            delimiter, column = header
        else:
            try:
                yield _seed(_cells(line, delimiter or _delimiter(line)), column)
            except ValueError as error:
                yield BadLine(number, f"{error}: {_LOGIN.sub('', line)[:100]}")


def _header(line: str) -> tuple[str | None, int] | None:
    """The delimiter and the URL's column, if this line names the columns."""
    if "://" in line:
        return None
    delimiter = max("\t,;|", key=line.count)
    names = [cell.strip(_QUOTES).lower().replace("_", " ") for cell in _cells(line, delimiter)]
    ranked = sorted((("url" not in name, i) for i, name in enumerate(names) if name in URL_HEADERS))
    if not ranked or any(map(seed_url, names)):
        return None
    return delimiter if len(names) > 1 else "\t", ranked[0][1]


def _delimiter(line: str) -> str:
    """Without a header. URLs hold commas too, so one splits only where no URL could go on."""
    if "\t" not in line:
        for mark in ",;|":
            first, found, rest = line.strip().partition(mark)
            if found and (
                re.match(r'"[^"]*"' + re.escape(mark), line.strip())
                or not seed_url(first)
                or first.endswith("/")
                or first.count("/") in (0, 2)
                or not rest.strip(mark)
                or rest[0] in ' "'
            ):
                return mark
    return "\t"


def _cells(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [line]


def _seed(cells: list[str], column: int | None) -> Seed:
    if column is None:
        column = next((i for i, cell in enumerate(cells) if _HAS_SCHEME.match(cell.strip(_QUOTES))), 0)
        column = 0 if seed_url(cells[0]) and "=" in cells[column].partition("://")[0] else column
    # Editors turn tabs into spaces.
    text, *fields = re.split(r"\s+(?=[\w.-]+=)", re.sub(r"\s+#.*", "", "".join(cells[column : column + 1]).strip()))
    url = seed_url(text)
    if url is None:
        raise ValueError("not a URL")
    if re.search(r"\shttps?://", text):
        raise ValueError("more than one URL on the line")
    seed = Seed(url)
    for cell in fields + cells[column + 1 :]:
        key, equals, value = (part.strip() for part in cell.partition("="))
        if equals and re.fullmatch(r"[\w.-]+", key):
            _apply(seed, key, value)
    return seed


def _apply(seed: Seed, key: str, value: str) -> None:
    name = key.lower()
    if name not in ("nutch.score", "nutch.fetchinterval", "nutch.fetchinterval.fixed"):
        seed.metadata[key] = value
        return
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not 0 <= number <= 3e9:
        raise ValueError(f"{key} must be a number from 0 to 3e9, with a point for decimals")
    if name == "nutch.score":
        seed.score = number
    else:
        seed.interval_s, seed.fixed_interval = number, name.endswith("fixed")
