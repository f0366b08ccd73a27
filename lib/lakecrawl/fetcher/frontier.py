"""The URLs that one task may fetch in one slice: its fetch list, and the links that it may follow."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from xxhash import xxh64_intdigest

from lakecrawl.datum import Datum
from lakecrawl.fetcher.hosts import Host
from lakecrawl.fetcher.queues import HostQueue, Item, Turns
from lakecrawl.urls.hosts import authority_of, host_of, without_www

FIRST = math.inf
MAX_QUEUED = 500_000


@dataclass
class Allowance:
    """One task's share of the round's budgets."""

    pages: float = math.inf
    new_pages: float = math.inf
    followed: float = math.inf


@dataclass
class Site:
    """A host with its www. twin."""

    queue: HostQueue
    # Sorted hashes of every URL that the crawldb has here; None where there were too many to ship.
    known: Sequence[int] | None = None
    new_pages: float = math.inf


@dataclass
class Frontier:
    allowance: Allowance = field(default_factory=Allowance)
    by_depth: bool = False
    turns: Turns = field(default_factory=Turns)
    queues: dict[str, HostQueue] = field(default_factory=dict)
    sites: dict[str, Site] = field(default_factory=dict)
    hosts: dict[str, Host] = field(default_factory=dict)
    _items: dict[str, Item] = field(default_factory=dict)
    _by_authority: dict[str, Site] = field(default_factory=dict)

    def site(self, name: str, queue_key: str) -> Site:
        if name not in self.sites:
            self.sites[name] = Site(self.queue(queue_key))
        return self.sites[name]

    def queue(self, key: str) -> HostQueue:
        if key not in self.queues:
            self.queues[key] = HostQueue(key)
        return self.queues[key]

    def site_of(self, url: str) -> Site | None:
        authority = authority_of(url)
        site = self._by_authority.get(authority)
        if site is None and (site := self.sites.get(without_www(host_of(url)))):
            self._by_authority[authority] = site
        return site

    def remember(self, host: Host, queue_key: str) -> None:
        host.queue = queue_key
        self.hosts[host.host] = host
        self.queue(queue_key).pause(host.next_request_at, 0)

    def add(self, item: Item) -> None:
        site = self.site_of(item.datum.url)
        assert site
        self._items[item.datum.url] = item
        site.queue.push(item)
        self.turns.offer(site.queue)

    def follow(self, datum: Datum, *, first: bool = False) -> Item | None:
        """Queue a linked URL, if it is on one of our sites and the crawldb has never heard of it."""
        priority = FIRST if first else -datum.depth if self.by_depth else datum.score
        item = self._items.get(datum.url)
        if item is None:
            if not self._may_follow(datum.url):
                return None
            item = Item(datum, priority, followed=True)
        elif item.waiting and (first or item.followed) and priority > item.priority:
            item.priority = priority
        else:
            return None
        self.add(item)
        return item

    def guess(self, datum: Datum) -> None:
        """Queue a URL that nothing links to, after all others, unless it is known already."""
        if datum.url not in self._items and self._may_follow(datum.url):
            self.add(Item(datum, -math.inf, followed=True, guess=True))

    def admit(self, item: Item, site: Site) -> bool:
        """Count a request against the budgets, or refuse it. Sitemaps are no pages."""
        datum, allowance = item.datum, self.allowance
        if item.followed and allowance.followed <= 0:
            return False
        if not datum.is_sitemap:
            is_new = datum.signature is None
            if allowance.pages <= 0 or (is_new and min(allowance.new_pages, site.new_pages) <= 0):
                return False
            self._spend(datum, site, 1)
        return True

    def refund(self, datum: Datum, site: Site) -> None:
        if not datum.is_sitemap:
            self._spend(datum, site, -1)

    def waiting(self) -> int:
        return sum(queue.size for queue in self.queues.values())

    def leftovers(self) -> Iterator[tuple[HostQueue, Item]]:
        for queue in self.queues.values():
            for item in queue.drain():
                yield queue, item

    def _may_follow(self, url: str) -> bool:
        site = self.site_of(url)
        return not (site is None or site.known is None or len(self._items) > MAX_QUEUED or _has(site.known, url))

    def _spend(self, datum: Datum, site: Site, pages: int) -> None:
        self.allowance.pages -= pages
        if datum.signature is None:
            self.allowance.new_pages -= pages
            site.new_pages -= pages


def url_hash(url: str) -> int:
    """Equals Spark's xxhash64."""
    return (xxh64_intdigest(url.encode(), 42) ^ 2**63) - 2**63


def _has(hashes: Sequence[int], url: str) -> bool:
    wanted = url_hash(url)
    index = bisect_left(hashes, wanted)
    return index < len(hashes) and hashes[index] == wanted
