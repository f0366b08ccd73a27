"""Each reason in plain words, with the setting that would change it."""

from lakecrawl.urls.hosts import host_of

_IF_YOURS = "if the site is yours, add --set 'hosts.\"{host}\".ignore=%s'"
_ACCEPT = "if the change is real, run lakecrawl crawl --accept {host}"
_ACCEPTABLE = {"http_400", "http_401", "http_404", "http_410", "soft_404", "sign_in_page", "empty_body", "noindex"}
_ACCEPTABLE |= {"robots_denied"}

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
    "nofollow": ("the link or its page says nofollow", _IF_YOURS % '["nofollow"]'),
    "noindex": ("it says noindex", _IF_YOURS % '["noindex"]'),
    "nofollow noindex": ("it says nofollow and noindex", _IF_YOURS % '["nofollow", "noindex"]'),
    "unsafe_action": ("it seems to act on the site", "if it only reads, add a regex for it to scope.allow_actions"),
    "not_content": ("it is a tool, or another view of a page", "add a regex for it to scope.allow_tools"),
    "no_links": ("it has no links", "give the site's sitemap or more of its pages as seeds"),
    "bot_challenge": ("the site blocks us with a browser check", "ask its owner to let this crawler in"),
    "site_blocks_us": ("the site blocks us: it answers 403 to everything", "ask its owner to let this crawler in"),
    "maintenance_notice": ("the answer is a maintenance notice", "crawl again later"),
    "sign_in_page": ("the site asks us to sign in", "give credentials under [hosts]"),
    "session_lost": ("the session was lost: the site asks us to sign in", "renew the credentials under [hosts]"),
    "empty_body": ("the answer is empty", "crawl again later"),
    "soft_404": ("the answer is a not-found page with status 200", None),
    "cut_transfer": ("the transfer broke off in the body", "crawl again later"),
    "redirect": ("the answer is a redirect", _ACCEPT),
    "same_page": ("pages that differed now all show the same", _ACCEPT),
    "shrunk": ("the answer has lost most of its text", _ACCEPT),
    "nothing_in_scope": ("the sitemap lists nothing in scope", "widen scope.mode"),
    "sitemap_not_sampled": ("sitemaps like it listed nothing in scope", "inject it as a seed"),
    "tls_incomplete_chain": (
        "the server leaves out its intermediate certificate",
        "ask its owner to send the whole chain, or add that certificate to fetch.ca_file",
    ),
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
    "robots_denied": ("robots.txt forbids it", _IF_YOURS % '["robots.txt"]'),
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


def doubt_in_words(reason: str, url: str) -> tuple[str, str | None]:
    """The same for an answer that is not believed."""
    words, advice = in_words(reason, url)
    return words, in_words("redirect", url)[1] if reason in _ACCEPTABLE else advice


def in_words(reason: str, url: str) -> tuple[str, str | None]:
    """What the reason means, and what would change it for this URL."""
    if reason.startswith("robots_http_"):
        return f"robots.txt answered {reason[-3:]}, so the site's rules are unknown", "crawl again later"
    if reason.startswith("http_") and reason not in REASONS:
        return f"the server answered {reason[-3:]}", None
    words, advice = REASONS.get(reason, (reason, None))
    return words, advice and advice.replace("{host}", host_of(url))
