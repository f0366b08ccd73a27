"""Recognise URL spaces that never end."""

import re
import time
from collections import Counter
from dataclasses import dataclass, field

from xxhash import xxh32_intdigest

from lakecrawl.settings.schema import TrapSettings

MAX_SEGMENTS = 40
FUTURE_YEARS = 25
SAME_TEXT_WITH_TOKEN = 5
MAX_WATCHED_PATTERNS = 1000
MAX_WATCHED_VALUES = 500
VERDICT_MAX_AGE_S = 7 * 86_400

_RUN_THREE_TIMES = re.compile(r"((?:/[^/]+){2,8})\1\1(?:/|$)")
# Long, with letters and digits mixed, as generated identifiers are and words are not.
_TOKEN = re.compile(r"(?<![0-9a-z])(?=[a-z]*\d)(?=\d*[a-z])[0-9a-z]{12,}|[0-9a-f-]{36}|\d{14,}", re.I)
_MONTHS = r"\b(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]{0,6}\b"
_VARIABLE = re.compile(rf"{_TOKEN.pattern}|-?\d+|{_MONTHS}", re.I)
_YEAR = re.compile(r"\byear=(\d{4})\b|(?<![\w-])(\d{4})-(?:0[1-9]|1[0-2])-[0-3]\d(?![\w-])")


def trap_in(url: str, limits: TrapSettings) -> str | None:
    """The trap that the URL alone gives away."""
    if len(url) > limits.max_url_length:
        return "trap_url_length"
    path, _, query = url.partition("?")
    if path.count("/") > min(limits.max_repeats, 5) + 2:
        segments = path.split("/")[3:]
        if len(segments) > MAX_SEGMENTS * limits.max_repeats / 3:
            return "trap_repeated_segments"
        if len(set(segments)) < len(segments):
            # Dates and shards repeat numbers honestly: /2001/01/01/01.
            words = Counter(segment for segment in segments if not segment.isdigit())
            run = limits.max_repeats <= 3 and words and len(set(segments)) > 1 and _has_run(path)
            if run or max(words.values(), default=0) > limits.max_repeats:
                return "trap_repeated_segments"
    if query.count("&") > 1 and max(Counter(query.split("&")).values()) > limits.max_repeats:
        return "trap_query_variants"
    return None


def _has_run(path: str) -> bool:
    found = _RUN_THREE_TIMES.search(path)
    return bool(found and not found[1].replace("/", "").isdigit())


def pattern_of(url: str) -> str:
    """The URL with its numbers, month names and generated identifiers masked."""
    path_at = url.index("/", 8)
    return url[:path_at] + _VARIABLE.sub("0", url[path_at:])


def is_far_future(url: str) -> bool:
    found = _YEAR.search(url)
    return bool(found and int(found[1] or found[2]) > time.gmtime().tm_year + FUTURE_YEARS)


def may_be_variant(url: str) -> bool:
    return "?" in url or bool(_TOKEN.search(url, url.index("/", 8)))


def folder_of(url: str) -> str:
    return url[: url.partition("?")[0].rindex("/") + 1]


def without_tokens(url: str) -> str:
    return _TOKEN.sub("0", url)


@dataclass
class VariantWatch:
    """Learns, from one host's pages, which URL variants add nothing. Its state is plain JSON."""

    # family of URLs -> [what its pages showed, how many in a row, whether two ever differed]
    texts: dict[str, list[int]] = field(default_factory=dict)
    # path -> [variants fetched, then a hash of each distinct name=value]
    facets: dict[str, list[int]] = field(default_factory=dict)
    # When the first of these was noted.
    since: float = 0.0

    def observe(self, url: str, fingerprint: int, now: float) -> None:
        """Note a page that was fetched for the first time."""
        self.since = self.since or now
        for family in self._families(url):
            seen = _remember(self.texts, family, [fingerprint, 0, 0])
            seen[:] = [fingerprint, seen[1] + 1, seen[2]] if seen[0] == fingerprint else [fingerprint, 1, 1]
        path, _, query = url.partition("?")
        if query.count("&") > 1:
            seen = _remember(self.facets, _short(path), [0])
            seen[0] += 1
            if len(seen) <= MAX_WATCHED_VALUES:
                seen += {xxh32_intdigest(pair.encode()) for pair in query.split("&")} - set(seen[1:])

    def trap_in(self, url: str, limits: TrapSettings) -> str | None:
        if not self.texts:
            return None
        for family in self._families(url):
            _, repeats, varied = self.texts.get(family, (0, 0, 0))
            if family[0] == "t" and not varied and repeats >= SAME_TEXT_WITH_TOKEN * limits.max_same_text / 200:
                return "trap_session_id"
            if not varied and repeats >= limits.max_same_text:
                return "trap_query_variants"
        path, _, query = url.partition("?")
        seen = self.facets.get(_short(path)) if query.count("&") > 1 else None
        # Records bring a new value each; filters only recombine a few.
        if seen and len(seen) <= MAX_WATCHED_VALUES and seen[0] > limits.max_variants_per_value * len(seen):
            return "trap_query_variants"
        return None

    @staticmethod
    def _families(url: str) -> list[str]:
        families = []
        if _TOKEN.search(url, url.index("/", 8)):
            families.append("t" + _short(without_tokens(url)))
        if "?" in url:
            families.append("q" + _short(re.sub(r"=[^&]*|(?<=\?)[^=&]*$", "", url)))
        return families


def _short(text: str) -> str:
    return f"{xxh32_intdigest(text.encode()):x}"


def _remember(memory: dict[str, list[int]], key: str, fresh: list[int]) -> list[int]:
    """The key's entry, moved to the end, so that the longest unused is forgotten first."""
    entry = memory[key] = memory.pop(key, fresh)
    if len(memory) > MAX_WATCHED_PATTERNS:
        del memory[next(iter(memory))]
    return entry
