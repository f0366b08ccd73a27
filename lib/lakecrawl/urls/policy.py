"""Decide which links are followed, and give the others a reason."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from lakecrawl.datum import Datum
from lakecrawl.errors import CrawlError
from lakecrawl.plugins import Plugin
from lakecrawl.settings import Settings
from lakecrawl.urls import link_rules, nutch_files, traps
from lakecrawl.urls.focus import Focus
from lakecrawl.urls.hosts import closest_name, domain_of, host_of, is_public_suffix, origin_of, same_owner, without_www
from lakecrawl.urls.link_rules import NOT_CONTENT, UNSAFE_ACTION
from lakecrawl.urls.normalise import normalise
from lakecrawl.urls.scope import Scope

CACHED_LINKS = 100_000
# The filters that keep us off a URL, as against those that say which pages are wanted.
DENYING = ("excluded", "domain_denylist", "domain_urlfilter")


# Returns the reason to skip a URL, or None.
UrlFilter = Callable[[str], str | None]
Verdict = tuple[str | None, str | None]


@dataclass(frozen=True)
class PatternFilter:
    patterns: tuple[re.Pattern[str], ...]
    reason: str

    @classmethod
    def of(cls, patterns: tuple[str, ...], reason: str) -> "PatternFilter":
        return cls(tuple(map(re.compile, patterns)), reason)

    def __repr__(self) -> str:
        return f"{self.reason} {[pattern.pattern for pattern in self.patterns]}"  # a pattern's own repr is cut short

    def deciding_rule(self, url: str) -> tuple[bool, str | None]:
        found = next((pattern.pattern for pattern in self.patterns if pattern.search(url)), None)
        return (found is None) == (self.reason == "excluded"), found

    def __call__(self, url: str) -> str | None:
        return None if self.deciding_rule(url)[0] else self.reason


def is_listed_by_seed(url: str, hop_path: str, via: str) -> bool:
    """A seed that is a sitemap or feed means what it lists on its own site, whichever folder it is kept in."""
    return not hop_path.strip("RM") and same_owner(url, via)


def _is_denied_by_name(regex_filter: Any, url: str) -> bool:
    """Whether a rule of Nutch's regex filter names the URL, as against its last rule refusing everything else."""
    return regex_filter.deciding_rule(url)[1] not in (None, ".", ".*") and not url.endswith(".gz") and "?" not in url


class LinkPolicy:
    def __init__(self, settings: Settings, scope: Scope | None = None) -> None:
        """Without a scope, every URL is in it."""
        self.settings = settings
        self.scope = scope or Scope.of("any", [])
        self.focus = Focus(settings.focus)
        self.parsers = {kind.lower(): Plugin.of(parser) for kind, parser in settings.plugins.parsers.items()}
        self.parse_filters = list(map(Plugin.of, settings.plugins.parse_filters))
        self._filters: list[UrlFilter] = [
            *([PatternFilter.of(settings.scope.exclude, "excluded")] if settings.scope.exclude else []),
            *([PatternFilter.of(settings.scope.include, "not_included")] if settings.scope.include else []),
            *nutch_files.filters_of(settings.nutch),
            *map(Plugin.of, settings.plugins.url_filters),
        ]
        focused = settings.focus.url_keywords or settings.focus.extensions
        self._all_filters = [*self._filters, *([self.focus.url_refusal] if focused else [])]
        self._normalisers: list[Callable[[str], str | None]] = list(map(Plugin.of, settings.plugins.normalisers))
        if settings.nutch.regex_normalize:
            self._normalisers.insert(0, nutch_files.RegexNormaliser.read(settings.nutch.regex_normalize))
        self._exempt = [re.compile(pattern) for pattern in settings.parse.ignore_exempt]
        self.ignores_by_site = settings.parse.ignore_internal or settings.parse.ignore_external
        allowed = {UNSAFE_ACTION: settings.scope.allow_actions, NOT_CONTENT: settings.scope.allow_tools}
        self._allowed = {reason: list(map(re.compile, patterns)) for reason, patterns in allowed.items()}
        self.has_credentials = any(host.has_credentials for host in settings.hosts.values())
        for name in (name for name, host in settings.hosts.items() if host.ignore and is_public_suffix(name)):
            raise CrawlError(f'hosts."{name}".ignore would cover sites of many owners', fix="name your own site")
        self._judged: dict[str, dict[str, Verdict]] = {}
        self._judged_count = 0
        # By URL, since pages on many sites link to the same ones, and relative links are spelt in many ways.
        self._refusals: dict[str, str | None] = {}

    def verdicts_on(self, origin: str) -> dict[str, Verdict]:
        """Menus repeat, and most links mean the same on every page of a site."""
        if self._judged_count >= CACHED_LINKS:
            self._judged, self._judged_count = {}, 0
        if len(self._refusals) >= CACHED_LINKS:
            self._refusals = {}
        return self._judged.setdefault(origin, {})

    def judge(self, reference: str, base: str, origin: str) -> Verdict:
        """A link's URL, and why no page may lead there. `origin` is the base's."""
        url = self.rewrite(normalise(reference, base))
        if url is None:
            return None, "invalid_url"
        if url not in self._refusals:
            self._refusals[url] = self.refusal(url)
        verdict = url, self._refusals[url]
        if reference.startswith(("/", "https://", "http://")):
            self._judged.setdefault(origin, {})[reference] = verdict
            self._judged_count += 1
        return verdict

    def refusal(self, url: str, *, redirect: bool = False) -> str | None:
        return "out_of_scope" if url not in self.scope else self.filter_refusal(url, redirect=redirect)

    def refusal_of_known(self, datum: Datum) -> str | None:
        """Why today's rules would not have admitted a URL that the crawldb has."""
        if datum.is_seed:
            return None
        if datum.is_sitemap:
            return self.sitemap_refusal(datum.url)
        listed = datum.via and is_listed_by_seed(datum.url, datum.hop_path, datum.via)
        reason = (self.filter_refusal if listed else self.refusal)(datum.url, redirect=bool(datum.redirects))
        return reason or ("max_depth" if self.is_too_deep(datum.depth) else None)

    def filter_refusal(self, url: str, *, redirect: bool = False) -> str | None:
        for url_filter in self._all_filters:
            if reason := url_filter(url):
                return reason
        rule = self.link_rule(url, redirect=redirect)
        return rule.reason if rule else traps.trap_in(url, self.settings.traps)

    def sitemap_refusal(self, url: str) -> str | None:
        """Why a sitemap is not read. It may lie outside the scope, and need not look like a wanted page."""
        for url_filter in self._filters:
            if getattr(url_filter, "reason", None) == "not_included" or isinstance(url_filter, Plugin):
                continue
            reason = url_filter(url)
            if reason in DENYING or (reason == "regex_urlfilter" and _is_denied_by_name(url_filter, url)):
                return reason
        return UNSAFE_ACTION if self.acts(url) else None

    def link_rule(self, url: str, *, redirect: bool = False, anchor: str | None = None) -> link_rules.Rule | None:
        """The first rule of link_rules.toml that keeps us from the URL, or from a link with this text."""
        signed_in = self.is_signed_in(url)
        for rule in link_rules.matching_rules(url, signed_in=signed_in, redirect=redirect, anchor=anchor):
            if not (
                self.allows(rule.reason, url) or (rule.name == link_rules.ADMIN_AREA and self._has_seed(rule, url))
            ):
                return rule
        return None

    def acts(self, url: str, *, redirect: bool = False, anchor: str | None = None) -> bool:
        """Whether asking for the URL may change something on its site."""
        rule = self.link_rule(url, redirect=redirect, anchor=anchor)
        return bool(rule and rule.reason == UNSAFE_ACTION)

    def allows(self, reason: str, url: str) -> bool:
        """Whether scope.allow_actions or scope.allow_tools lifts the reason for this URL."""
        return any(pattern.search(url) for pattern in self._allowed[reason])

    def is_signed_in(self, url: str) -> bool:
        name = self.has_credentials and closest_name(url, self.settings.hosts)
        return bool(name and self.settings.hosts[name].has_credentials)

    def ignores(self, directive: str, url: str) -> bool:
        name = closest_name(url, self.settings.hosts)
        return bool(name and directive in self.settings.hosts[name].ignore)

    def _has_seed(self, area: link_rules.Rule, url: str) -> bool:
        origin = origin_of(url)
        found = area.path_pattern.search(url[len(origin) :].partition("?")[0].lower())
        return bool(found and self.scope.has_root_under(origin + found[0]))

    def rewrite(self, url: str | None) -> str | None:
        """After the user's normalisers, ours runs again, so that whatever they give has one spelling."""
        for normaliser in self._normalisers:
            url = url and normalise(normaliser(url) or url)
        return url

    def rule_behind(self, url: str, reason: str) -> str | None:
        """The pattern or scope that gave a reason."""
        if reason == "out_of_scope":
            return f"{self.scope.mode} {', '.join(self.scope.describe()[:3])}"
        if reason in self._allowed:
            found = self.link_rule(url)
            return found.name if found else "by the link's text or markup"
        refusing = (rule for rule in self._filters if hasattr(rule, "deciding_rule") and rule(url) == reason)
        return next((rule.deciding_rule(url)[1] for rule in refusing), None)

    def describe_rules(self) -> str:
        """Differs whenever a link could be judged differently."""
        scope, parse, focus, limits = self.settings.scope, self.settings.parse, self.settings.focus, self.settings.traps
        sites = (parse.ignore_internal, parse.ignore_external, parse.ignore_by, parse.ignore_exempt)
        kinds = (scope.embeds, parse.follow_forms, focus.url_keywords, focus.extensions)
        hosts = {name: (host.ignore, host.has_credentials) for name, host in self.settings.hosts.items()}
        actions = (link_rules.table_digest(), scope.allow_actions, scope.allow_tools, sorted(hosts.items()))
        lengths = (limits.max_url_length, limits.max_repeats)
        return repr((scope.mode, scope.max_depth, sites, kinds, lengths, actions, self._filters))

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
            rule = self.link_rule(url, redirect=True)
            if rule and rule.reason == UNSAFE_ACTION and rule.name != link_rules.ADMIN_AREA:
                return target, UNSAFE_ACTION
            target.scope_root = self.scope.root_after_redirect(source.seed, url)
            self.adopt_root(target)
            return target, None
        if source.is_sitemap:
            return target, self.sitemap_refusal(url)
        leaves = self.settings.parse.ignore_external and self.site_refusal(source.url, url) == "external_link"
        return target, "external_link" if leaves else self.refusal(url, redirect=True)

    def adopt_root(self, datum: Datum) -> None:
        if datum.scope_root and datum.hop_path:
            self.adopt_roots(datum.seed, [datum.scope_root])

    def adopt_roots(self, seed: str, roots: Iterable[str]) -> None:
        for root in roots:
            if self.scope.add_root(seed, root):
                self._judged.clear()
                self._refusals.clear()
