"""Each reason in plain words, with the setting that would change it."""

# reason: (what happened, what would change it)
REASONS: dict[str, tuple[str, str | None]] = {
    "waiting": ("its turn has not come yet", "run lakecrawl crawl again, with a higher --limit if you gave one"),
    "max_pages": ("the crawl's page budget is spent", "raise scope.max_pages"),
    "max_pages_per_host": ("its host's page budget is spent", "raise scope.max_pages_per_host"),
    "out_of_scope": ("it is outside the scope", "widen scope.mode (host, domain, any), or inject it as a seed"),
    "excluded": ("it matches scope.exclude", "change scope.exclude"),
    "not_included": ("it matches nothing in scope.include", "change scope.include"),
    "max_depth": ("it is too many links from a seed", "raise scope.max_depth"),
    "max_outlinks": ("the page has too many links", "raise parse.max_outlinks, then run parse --again"),
    "nofollow": ("the link or its page says nofollow", "inject it as a seed"),
    "embed": ("it is an image, script or style", "set scope.embeds = true"),
    "form": ("it is a form's action", "set parse.follow_forms = true"),
    "post_form": ("it is the action of a POST form, which is never sent", None),
    "internal_link": ("links within a site are ignored", "unset parse.ignore_internal"),
    "external_link": ("links to other sites are ignored", "unset parse.ignore_external, or add to parse.ignore_exempt"),
    "focus_url_keywords": ("it has none of focus.url_keywords", "change focus.url_keywords"),
    "focus_extensions": ("its file type is not wanted", "add to focus.extensions"),
    "focus_content_types": ("its media type is not wanted", "add to focus.content_types"),
    "focus_max_bytes": ("it is too large", "raise focus.max_bytes"),
    "trap_url_length": ("it is so long that it looks like a trap", "raise traps.max_url_length"),
    "trap_repeated_segments": ("its path repeats itself like a trap", "raise traps.max_repeats"),
    "trap_endless_pattern": ("it continues an endless chain, like a calendar", "raise traps.max_pattern_hops"),
    "trap_session_id": ("it seems to differ from other URLs only by a session id", "raise traps.max_same_text"),
    "trap_query_variants": ("it is one of endless variants of a query", "raise the limits in [traps]"),
    "trap_sitemap_nesting": ("sitemap indexes nest too deep", "inject it as a seed"),
    "robots_denied": ("robots.txt forbids it", "ask the site's owner"),
    "crawl_delay_too_long": ("robots.txt asks for a very long Crawl-delay", "raise fetch.max_crawl_delay_s"),
    "private_address": ("its host has a private address", "list the host in fetch.private_hosts"),
    "retry_after": ("the site asked us to stay away for a while", "crawl again later, or raise fetch.max_wait_s"),
    "timeout": ("the transfer took too long", "raise fetch.timeout_s"),
    "dns_failed": ("its host's name was not found", None),
    "connect_failed": ("the connection was refused", None),
    "connection_lost": ("the connection broke", None),
    "bad_response": ("the answer was not HTTP", None),
    "proxy_failed": ("the proxy failed", "check fetch.proxy"),
    "tls_failed": ("its certificate or TLS failed", "name your own authority in fetch.ca_file"),
    "http_401": ("it needs a login (401)", "give credentials under [hosts]"),
    "http_403": ("the site refused us (403)", "set agent.contact and ask its owner, or give credentials under [hosts]"),
    "redirect_loop": ("its redirects go round in a loop", None),
    "too_many_redirects": ("it ends a long chain of redirects", "raise fetch.max_redirects"),
    "bad_redirect": ("it redirects to something that is no web address", None),
    "unsupported_type": ("no parser reads its media type", "add one to plugins.parsers"),
    "parser_timeout": ("parsing it took too long", "raise parse.timeout_s, then run parse --again"),
    "same_signature": ("it has the same content", None),
    "canonical": ("it names that page as canonical", None),
    "no_keywords": ("its text does not match focus.keywords", "change focus.keywords or focus.match"),
    "other_type": ("its type is not one that is kept", "change focus.extensions or focus.content_types"),
    "opted_out": ("it opts out of the crawl's purpose", "see pages.purpose"),
    "needs_javascript": ("it is empty without JavaScript, which is not run", None),
}
_NUTCH_FILES = ("regex_urlfilter", "domain_urlfilter", "domain_denylist", "prefix_urlfilter", "suffix_urlfilter")
REASONS |= {name: ("a Nutch filter file refuses it", f"edit the file named by nutch.{name}") for name in _NUTCH_FILES}


def in_words(reason: str) -> tuple[str, str | None]:
    if reason.startswith("robots_http_"):
        return f"robots.txt answered {reason[-3:]}, so the site's rules are unknown", "crawl again later"
    if reason.startswith("http_") and reason not in REASONS:
        return f"the server answered {reason[-3:]}", None
    return REASONS.get(reason, (reason, None))
