"""Which URLs belong to the crawl, given its seeds."""

import re
from collections import Counter

from lakecrawl.urls.hosts import authority_of, domain_of, host_of, origin_of, same_owner, without_www


class Scope:
    """The union of what each root admits. A root is a seed, or where a seed redirected."""

    def __init__(self, mode: str, roots: list[str], *, seed_count: int) -> None:
        self.mode = mode
        self.seed_count = seed_count
        self.moved: dict[str, list[str]] = {}
        self._roots = set(roots)
        self._keys = Counter(map(self._key, self._roots))
        self._top_folders: dict[str, set[str]] | None = None

    @classmethod
    def of(cls, mode: str, roots: list[tuple[str, str]]) -> "Scope":
        """From (seed, root) pairs, as the crawldb has them."""
        seeds = [seed for seed, root in roots if seed == root]
        scope = cls(mode, seeds, seed_count=len(seeds))
        for seed, root in roots:
            if seed != root:
                scope.add_root(seed, root)
        return scope

    def __contains__(self, url: str) -> bool:
        if self.mode == "any":
            return True
        key = self._key(url)
        if self.mode != "prefix":
            return key in self._keys
        while key:
            if key in self._keys:
                return True
            key = key[: key.rfind("/", 0, -1) + 1]
        # /docs is the way into /docs/
        return self._key(url.partition("?")[0] + "/") in self._keys

    @property
    def moves(self) -> int:
        return sum(map(len, self.moved.values()))

    def describe(self) -> list[str]:
        return sorted(self._keys)

    def is_named_in(self, url: str) -> bool:
        """Whether the URL's path has the name of the top folder of a root on its site, as /sitemap-docs.xml does."""
        site, _, path = without_www(url.partition("//")[2].lower()).partition("/")
        if self._top_folders is None:
            self._top_folders = {}
            for name, folder, *_ in (key.lower().split("/") for key in self._keys if self.mode == "prefix"):
                self._top_folders.setdefault(name, set()).add(folder)
        return any(folder and folder in path for folder in self._top_folders.get(site, ()))

    def has_root_under(self, url: str) -> bool:
        """Whether a seed, or its redirect, starts with this URL. The scheme and www. do not count."""
        start = without_www(url.partition("//")[2].lower()).rstrip("/")
        return any(re.match(rf"https?://(?:www\.)?{re.escape(start)}(?:[/?]|$)", root, re.I) for root in self._roots)

    def root_after_redirect(self, seed: str, target: str) -> str | None:
        """The root that a seed's redirect adds: only within its domain, or when it is the only seed."""
        if self.seed_count > 1 and not same_owner(seed, target):
            return None
        return origin_of(target) + "/" if seed == origin_of(seed) + "/" else target

    def add_root(self, seed: str, root: str) -> bool:
        """Return whether the scope changed."""
        # The seed /docs looked like a file in /, until it redirected to /docs/.
        replaces = seed in self._roots and root.split("/", 3)[3] == seed.split("/", 3)[3] + "/"
        if root in self._roots and not replaces:
            return False
        self.moved.setdefault(seed, []).append(root)
        self._top_folders = None
        if replaces:
            self._roots.remove(seed)
            self._keys -= Counter([self._key(seed)])
        if root not in self._roots:
            self._roots.add(root)
            self._keys[self._key(root)] += 1
        return True

    def _key(self, url: str) -> str:
        if self.mode == "domain":
            return domain_of(host_of(url), by_owner=True)
        if self.mode == "host":
            return without_www(authority_of(url))
        return without_www(url[url.index("/") + 2 : url.partition("?")[0].rindex("/") + 1])
