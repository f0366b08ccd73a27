"""Turn a row of a seed list into a seed: its URL without any note, and Nutch's fields."""

import math
import re
from dataclasses import dataclass, field

from lakecrawl.urls.addresses import is_written_private
from lakecrawl.urls.hosts import address_of, host_of
from lakecrawl.urls.normalise import normalise

QUOTES = "\"'“”‘’<> \t\u00a0\u200b\ufeff\r\n"
# None of these is a top-level domain.
FILE_ENDING = r"\.(?:s?html?|php|aspx?|jsp|cgi|pdf|txt|[ct]sv|xml|json|docx?|xlsx?|pptx?|ods|jpe?g|png|gif|css|js|gz)"
# What sets a note off from the URL before it.
NOTE = re.compile(r"\s+(?:[-–—|:;=>→]+\s|#|//|<-)|\s\s|\t|\n")

_BARE_HOST = re.compile(r"(?:localhost|\[[0-9a-f:]+\]|\d+(?:\.\d+){3}|(?:[\w-]+\.)+[^\W\d_][\w-]+)(?:[:/?#]|$)", re.I)
# A file's name, or a column's such as page.url.
_NOT_A_HOST = re.compile(rf"[\w.-]+(?:{FILE_ENDING}|\.(?:ur[il]|href))", re.I)
_HAS_SCHEME = re.compile(r"https?://", re.I)
_ENDS_IN_FILE = re.compile(rf"{FILE_ENDING}$", re.I)
_LIST_MARKUP = re.compile(
    r"(?:[-*+•]\s+|\d+[.)]?\s+(?=<?https?://|\[))?(?:\[[^\[\]]*\]\((https?://\S+)\)(?=\s|$))?", re.I
)
_FIELD = re.compile(r"(?<!\s)\s+(?=[\w.-]+=)")


@dataclass
class Seed:
    url: str
    score: float | None = None
    interval_s: float | None = None
    fixed_interval: bool = False
    metadata: dict[str, str] = field(default_factory=dict)


def seed_url(text: str) -> str | None:
    """A typed URL, normalised. Without a scheme it means https, or http for this machine and private addresses."""
    text = text.strip(QUOTES)
    if _HAS_SCHEME.match(text):
        return normalise(text)
    is_host = _BARE_HOST.match(text.removeprefix("//")) and " " not in text and not _NOT_A_HOST.fullmatch(text)
    url = normalise(f"https://{text}") if is_host else None
    if url and is_written_private(host_of(url)):
        return normalise(f"http://{text}")
    return url if url and ("." in host_of(url) or address_of(host_of(url))) else None


def has_scheme(cell: str) -> bool:
    return bool(_HAS_SCHEME.match(_without_markup(cell)))


def holds_url(cell: str) -> bool:
    return has_scheme(cell) or bool(seed_url(_FIELD.split(NOTE.split(_without_markup(cell), 1)[0], 1)[0]))


def looks_finished(url: str) -> bool:
    """Say whether a URL ends where URLs often do: after the host, a slash or a file name."""
    path = url.split("://", 1)[-1]
    return "?" not in path and ("/" not in path or path.endswith("/") or bool(_ENDS_IN_FILE.search(path)))


def to_seed(cell: str, later_cells: list[str], *, delimited: bool) -> Seed:
    """Raise ValueError, saying why, if there is no seed. `delimited` means that a quote or a column ends the cell."""
    text, fields = _without_markup(cell), []
    if len(text.split(None, 1)) > 1:
        # Editors turn tabs into spaces.
        text, *fields = _FIELD.split(re.split(r"\s#", text, maxsplit=1)[0].rstrip())
        text = _without_note(text, delimited)
    url = seed_url(text)
    if url is None:
        raise ValueError("not a URL")
    seed = Seed(url)
    for entry in fields + later_cells:
        key, equals, value = (part.strip() for part in entry.partition("="))
        if equals and re.fullmatch(r"[\w.-]+", key):
            _apply(seed, key, value)
    return seed


def _without_markup(cell: str) -> str:
    """Take off quotes, a bullet or a number, and the brackets of a Markdown link."""
    cell = cell.strip(QUOTES)
    found = _LIST_MARKUP.match(cell)
    assert found  # it matches the empty string
    return ((f"{found[1]}\t" if found[1] else "") + cell[found.end() :]).strip(QUOTES)


def _without_note(text: str, delimited: bool) -> str:
    """Tell words after a URL from spaces within it."""
    first, *words = text.split()
    if not words:
        return first
    if _HAS_SCHEME.match(words[0].strip(QUOTES)):
        raise ValueError("more than one URL on the line")
    is_marked = NOTE.match(text, len(first)) is not None
    if not (is_marked or _HAS_SCHEME.match(first)):
        raise ValueError("not a URL")  # a sentence may start with a name such as Node.js
    if first[-1] in QUOTES or looks_finished(first):
        return first
    names_file = _ENDS_IN_FILE.search(text) and "://" not in "".join(words)
    if is_marked and not names_file:
        return first
    if not NOTE.search(text) and "://" not in "".join(words) and (delimited or names_file):
        return text
    raise ValueError('cannot tell whether the URL ends at the space; write %20 within it, or " # " before a note')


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
