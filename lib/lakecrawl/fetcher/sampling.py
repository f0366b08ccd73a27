"""Spend few requests on URLs of a kind that has brought nothing so far. These last for one slice."""

from collections import Counter
from dataclasses import dataclass, field

from lakecrawl.datum import Datum
from lakecrawl.fetcher.queues import Item
from lakecrawl.urls import traps

BARREN_OF_ONE_PATTERN = 3
BARREN_IN_A_ROW = 10


@dataclass
class SitemapSampler:
    """Once sitemaps that are named alike have listed nothing in scope, only the 4th, 8th, 16th ... is read."""

    unparsed: int = 0
    _seen: Counter[str] = field(default_factory=Counter)
    _fruitful: set[str] = field(default_factory=set)
    # Counts patterns, for sites that give each sitemap a name of its own.
    _barren_in_a_row: int = 0
    # By pattern. They are read after all if a sample brings something.
    parked: dict[str, list[Item]] = field(default_factory=dict)

    def park(self, item: Item) -> bool:
        """Keep the sitemap back, unless it is to be read."""
        pattern = traps.pattern_of(item.datum.url)
        if self.unparsed or pattern in self._fruitful:
            return False
        if not _is_sampled(self._seen[pattern], BARREN_OF_ONE_PATTERN):
            self._seen[pattern] += 1
        elif pattern not in self._seen and not _is_sampled(self._barren_in_a_row, BARREN_IN_A_ROW):
            self._barren_in_a_row += 1
        else:
            return False
        self.parked.setdefault(pattern, []).append(item)
        return True

    def observe(self, url: str, *, fruitful: bool) -> list[Item]:
        """Note what a sitemap brought, and return those that are now worth reading."""
        pattern = traps.pattern_of(url)
        self._barren_in_a_row = 0 if fruitful else self._barren_in_a_row + (pattern not in self._seen)
        self._seen[pattern] += 1
        if not fruitful:
            return []
        self._fruitful.add(pattern)
        return self.parked.pop(pattern, [])


@dataclass
class NotFoundWatch:
    """Knows the links of a not-found page that was taken for a page before its like was seen again below it."""

    # Short fingerprint -> the first page with it that led to a soft 404. That may be real, as a home page is.
    _first: dict[int, str] = field(default_factory=dict)

    def observe(self, soft_404: Datum, page_hash: int) -> None:
        if soft_404.via and soft_404.via_hash == page_hash:
            self._first.setdefault(page_hash, soft_404.via)

    def is_below_one(self, datum: Datum) -> bool:
        first = self._first.get(datum.via_hash) if self._first else None
        return bool(first and datum.via and datum.via != first and datum.url.startswith(traps.folder_of(datum.via)))


def _is_sampled(seen: int, free: int) -> bool:
    return seen < free or (seen + 1).bit_count() == 1
