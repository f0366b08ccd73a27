"""Decide which links are followed, and give the others a reason."""

import re

from lakecrawl.datum import Datum
from lakecrawl.settings import Settings
from lakecrawl.urls import traps
from lakecrawl.urls.focus import Focus
from lakecrawl.urls.hosts import domain_of, host_of, same_owner, without_www
from lakecrawl.urls.normalise import normalise
from lakecrawl.urls.scope import Scope

CACHED_LINKS = 100_000


def is_listed_by_seed(url: str, hop_path: str, via: str) -> bool:
    """A seed that is a sitemap or feed means what it lists on its own site, whichever folder it is kept in."""
    return not hop_path.strip("RM") and same_owner(url, via)


class LinkPolicy:
    def __init__(self, settings: Settings, scope: Scope) -> None:
        self.settings = settings
        self.scope = scope
        self.focus = Focus(settings.focus)
        self._include = [re.compile(pattern) for pattern in settings.scope.include]
        self._exclude = [re.compile(pattern) for pattern in settings.scope.exclude]
        self._exempt = [re.compile(pattern) for pattern in settings.parse.ignore_exempt]
        self.ignores_by_site = settings.parse.ignore_internal or settings.parse.ignore_external
        self._judged: dict[str, tuple[str | None, str | None]] = {}

    def judge(self, reference: str, base: str, origin: str) -> tuple[str | None, str | None]:
        """A link's URL, and why no page may lead there. `origin` is the base's."""
        # Menus repeat, and most links mean the same on every page of a site.
        if reference[:1] == "/":
            key = origin + " " + reference
        elif reference.startswith(("https://", "http://")):
            key = reference
        else:
            key = base + " " + reference
        verdict = self._judged.get(key)
        if verdict is None:
            if len(self._judged) >= CACHED_LINKS:
                self._judged.clear()
            url = normalise(reference, base)
            verdict = self._judged[key] = (url, self.refusal(url) if url else "invalid_url")
        return verdict

    def refusal(self, url: str) -> str | None:
        return "out_of_scope" if url not in self.scope else self.filter_refusal(url)

    def refusal_of_known(self, datum: Datum) -> str | None:
        """Why today's rules would not have admitted a URL that the crawldb has."""
        if datum.is_seed or datum.is_sitemap:
            return None
        listed = datum.via and is_listed_by_seed(datum.url, datum.hop_path, datum.via)
        reason = self.filter_refusal(datum.url) if listed else self.refusal(datum.url)
        return reason or ("max_depth" if self.is_too_deep(datum.depth) else None)

    def filter_refusal(self, url: str) -> str | None:
        if self._exclude and any(pattern.search(url) for pattern in self._exclude):
            return "excluded"
        if self._include and not any(pattern.search(url) for pattern in self._include):
            return "not_included"
        return self.focus.url_refusal(url) or traps.trap_in(url, self.settings.traps)

    def site_refusal(self, source: str, url: str) -> str | None:
        rules = self.settings.parse
        site = domain_of if rules.ignore_by == "domain" else without_www
        internal = site(host_of(source)) == site(host_of(url))
        ignored = rules.ignore_internal if internal else rules.ignore_external
        if not ignored or any(pattern.search(url) for pattern in self._exempt):
            return None
        return "internal_link" if internal else "external_link"

    def is_too_deep(self, depth: int) -> bool:
        return self.settings.scope.max_depth is not None and depth > self.settings.scope.max_depth

    def redirect(self, source: Datum, url: str) -> tuple[Datum, str | None]:
        """The target's datum, and why it is not to be fetched."""
        target = source.child(url, "R")
        target.is_sitemap, target.pattern_hops = source.is_sitemap, source.pattern_hops
        target.metadata = source.metadata
        if source.redirects >= self.settings.fetch.max_redirects:
            return target, "too_many_redirects"
        if source.is_seed:
            target.scope_root = self.scope.root_after_redirect(source.seed, url)
            self.adopt_root(target)
            return target, None
        if source.is_sitemap:
            return target, None
        leaves = self.settings.parse.ignore_external and self.site_refusal(source.url, url) == "external_link"
        return target, "external_link" if leaves else self.refusal(url)

    def adopt_root(self, datum: Datum) -> None:
        if datum.scope_root and datum.hop_path and self.scope.add_root(datum.seed, datum.scope_root):
            self._judged.clear()
