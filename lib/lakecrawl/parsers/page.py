"""Parse one response, whatever it holds."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime

from xxhash import xxh32_intdigest

from lakecrawl.datum import PARSER_FAILURES, PARTIAL, Datum
from lakecrawl.parsers import bodies, documents, feeds, html, navigation, notices, outlinks, sitemaps
from lakecrawl.parsers.bodies import Body, decode_text
from lakecrawl.parsers.directives import robots_directives
from lakecrawl.parsers.html import Document
from lakecrawl.parsers.outlinks import Outlinks
from lakecrawl.parsers.signatures import fingerprint, signature
from lakecrawl.parsers.trees import build_tree
from lakecrawl.plugins import PluginError
from lakecrawl.settings import Settings
from lakecrawl.urls import traps
from lakecrawl.urls.hosts import origin_of
from lakecrawl.urls.normalise import from_header, normalise
from lakecrawl.urls.policy import LinkPolicy, is_listed_by_seed

MAX_SITEMAP_NESTING = 5


@dataclass(slots=True, eq=False)
class Payload:
    datum: Datum
    headers: dict[str, str]
    body: bytes
    truncated: bool = False
    # Where its seed's redirects have moved the scope, which this parser may not have seen.
    roots: tuple[str, ...] = ()


@dataclass(slots=True)
class Page:
    url: str
    signature: str
    media_type: str | None = None
    document: Document = field(default_factory=Document)
    error: str | None = None
    truncated: bool = False
    is_sitemap: bool = False
    robots: list[str] = field(default_factory=list)
    canonical: str | None = None
    # Where a stub redirects at once, by a refresh or a script.
    redirect_to: str | None = None
    keywords: list[str] = field(default_factory=list)
    outlinks: Outlinks = field(default_factory=Outlinks)
    # Targets that inherit more than depth and path: refreshes and nested sitemaps.
    special: dict[str, Datum] = field(default_factory=dict)
    modified_at: dict[str, datetime] = field(default_factory=dict)
    pattern_hops: dict[str, int] = field(default_factory=dict)
    other_links: int | None = None
    fingerprint: int | None = None
    # What the page shows, for telling URL variants apart.
    variant_hash: int | None = None

    @property
    def reason(self) -> str | None:
        """The error without its detail."""
        return self.error and self.error.partition(":")[0]

    @property
    def is_unread(self) -> bool:
        """Whether the parser failed, so that nothing is known of the page."""
        return self.reason in PARSER_FAILURES and not self.document.text

    @property
    def short_fingerprint(self) -> int:
        return (self.fingerprint or 0) >> 32


def failed_page(payload: Payload, error: str) -> Page:
    url = payload.datum.url
    return Page(url, signature("body", url, payload.body, Document()), error=error[:300], truncated=payload.truncated)


def parse_page(payload: Payload, policy: LinkPolicy) -> Page:
    datum, headers, settings = payload.datum, payload.headers, policy.settings
    policy.adopt_root(datum)
    policy.adopt_roots(datum.seed, payload.roots)
    max_bytes = sitemaps.body_limit(settings, is_sitemap=datum.is_sitemap)
    try:
        body = bodies.read_body(payload.body, headers, max_bytes, sitemaps.MAX_BYTES if datum.is_seed else 0)
        listing = _listing(datum, body, policy)
    except bodies.UndecodableBody as error:
        return failed_page(payload, f"undecodable_body: {error}")
    page = Page(datum.url, "", body.media_type, truncated=payload.truncated or body.cut)
    if listing is not None:
        _add_entries(page, listing, datum, policy)
    else:
        _add_document(page, body, policy)
        page.fingerprint = fingerprint(datum.url, page.document.text)
        _add_links(page, payload, policy)
        if notice := _notice(page, datum, body, settings):
            page.error, page.redirect_to, page.special = notice, None, {}
            page.outlinks.skipped = [reason or notice for reason in page.outlinks.skipped]
    page.signature = signature(settings.parse.signature, datum.url, body.content, page.document)
    if payload.truncated and not body.cut and len(payload.body) < max_bytes:
        page.signature = PARTIAL + page.signature
    page.document.links = []
    if traps.may_be_variant(datum.url) and page.document.text:
        images = [url for url, hop in zip(page.outlinks.urls, page.outlinks.hops, strict=True) if hop == "E"]
        shown = page.document.text + " ".join(url.partition("?")[0] for url in images)
        page.variant_hash = xxh32_intdigest(shown.encode())
    return page


def _notice(page: Page, datum: Datum, body: Body, settings: Settings) -> str | None:
    """The key of NOT_THE_PAGE that says what this answer is, if it is no page."""
    out = page.outlinks
    if not (body.content or page.redirect_to) or body.content.isspace():
        return "empty_body"
    if page.fingerprint and datum.via_hash == page.short_fingerprint and outlinks.repeats_its_way_in(out, datum):
        out.skipped = [reason or "trap_repeated_segments" for reason in out.skipped]
        return "soft_404"
    if not settings.parse.detect_notices or body.media_type not in (bodies.HTML, bodies.TEXT):
        return None
    leads_to = page.redirect_to and not notices.notice_at(page.url) and notices.notice_at(page.redirect_to)
    return leads_to or notices.notice_in(datum, body.content, page.document)


def read_document(url: str, body: Body, policy: LinkPolicy) -> Document | None:
    if own := policy.parsers.get(body.media_type):
        document: Document = own.call(url, Document, body.content, body.charset)
        document.text, document.title = html.storable(str(document.text)), document.title and str(document.title)
        return document
    if body.media_type == bodies.HTML:
        return _read_html(body, policy.settings)
    parser = _PARSERS.get(body.media_type)
    return parser(body.content, body.charset) if parser else None


def _read_html(body: Body, settings: Settings) -> Document:
    rules = settings.parse
    root, encoding = build_tree(body.content, body.charset, rules.parser, is_xhtml=body.is_xhtml)
    document = html.extract(
        root, ignore_tags=rules.ignore_tags, follow_forms=rules.follow_forms, agent=settings.agent.name
    )
    document.encoding = encoding
    return document


_PARSERS: dict[str, Callable[[bytes, str | None], Document]] = {
    bodies.PDF: lambda body, _: documents.read_pdf(body),
    bodies.DOCX: lambda body, _: documents.read_docx(body),
    **dict.fromkeys(
        [bodies.TEXT, "text/markdown"], lambda body, charset: documents.read_text(decode_text(body, charset))
    ),
}


def _add_document(page: Page, body: Body, policy: LinkPolicy) -> None:
    """A plug-in that fails on one page costs that page its say, and no more."""
    try:
        document = read_document(page.url, body, policy)
        page.document, page.error = document or Document(), None if document else "unsupported_type"
        page.keywords = policy.focus.matched(page.document.text)
        for parse_filter in policy.parse_filters if document else ():
            entries = parse_filter.call(page.url, dict | None, page.url, body.content, document) or {}
            page.document.meta |= {str(name): html.storable(str(value)) for name, value in entries.items()}
    except PluginError as error:
        page.error = html.storable(f"plugin_error: {error}")


def _add_links(page: Page, payload: Payload, policy: LinkPolicy) -> None:
    datum, headers, document = payload.datum, payload.headers, page.document
    meta = document.meta
    page.robots = robots_directives(meta, headers.get("x-robots-tag", ""), policy.settings.agent.name)
    if (meta.get("tdm-reservation") or headers.get("tdm-reservation")) == "1":
        page.robots.append("tdm-reservation")
    base = normalise(meta["base"], datum.url) or datum.url if "base" in meta else datum.url
    if canonical := meta.get("canonical"):
        page.canonical = policy.rewrite(normalise(canonical, base))
    if "link" in headers:
        _add_header_links(page, headers["link"], policy)
    nofollow = "nofollow" in page.robots
    out = page.outlinks = outlinks.collect(
        document.links, datum, base, policy, encoding=document.encoding, nofollow=nofollow
    )
    page.pattern_hops, other_links = outlinks.cut_endless_chain(out, datum, policy.settings.traps.max_pattern_hops)
    page.other_links = page.short_fingerprint << 32 | (other_links or 0)
    _add_redirect(page, payload, base, policy)


def _add_header_links(page: Page, header: str, policy: LinkPolicy) -> None:
    for reference, parameters in navigation.parse_link_header(header):
        # A header knows nothing of the page's `base`.
        if html.leads_to_page(parameters.get) and (url := normalise(from_header(reference), page.url)):
            relations = parameters["rel"].split()
            if "canonical" in relations and not page.canonical:
                page.canonical = policy.rewrite(url)
            if "link" not in policy.settings.parse.ignore_tags:
                page.document.links.append((url, "", "I", "nofollow" if "nofollow" in relations else None))


def _add_redirect(page: Page, payload: Payload, base: str, policy: LinkPolicy) -> None:
    """Follow the refresh or script redirect that a browser would take first."""
    document, header = page.document, payload.headers.get("refresh")
    refreshes = [
        (document.redirect and navigation.Refresh(document.redirect, is_instant=True), base),
        (header and navigation.parse_refresh(from_header(header.replace("\t", " "))), page.url),
        ("refresh" in document.meta and navigation.parse_refresh(document.meta["refresh"]), base),
    ]
    targets = [
        (url, refresh.is_instant)
        for refresh, relative_to in refreshes
        if refresh and refresh.reference
        if (url := policy.rewrite(normalise(refresh.reference, relative_to))) and url != page.url
    ]
    if targets:
        url, is_instant = max(targets, key=lambda target: target[1])
        page.redirect_to = url if is_instant else None
        target, reason = policy.redirect(payload.datum, url)
        _add_special(page, target, "R", reason)


def _add_special(page: Page, target: Datum, hop: str, reason: str | None) -> None:
    out = page.outlinks
    page.special[target.url] = target
    if hop == "R" and target.url in out.urls:
        out.skipped[out.urls.index(target.url)] = reason
    else:
        out.add(target.url, hop, reason)


def _listing(datum: Datum, body: Body, policy: LinkPolicy) -> list[sitemaps.Entry] | None:
    """The entries, if this is a sitemap or feed. Plain lists of URLs count only where one is expected."""
    content, media_type = body.content, body.media_type
    expected = datum.is_sitemap or datum.is_seed
    if media_type == bodies.GZIP and expected:
        content, _ = bodies.decode_body(content, "gzip", sitemaps.MAX_BYTES)
        media_type = bodies.sniff(content, "")
    if media_type == bodies.XML or (media_type == bodies.TEXT and expected):
        text = decode_text(content, body.charset)
        if media_type == bodies.XML or datum.is_sitemap or sitemaps.is_url_list(text):
            return sitemaps.read_entries(text)
    may_be_json = media_type.endswith(("json", bodies.TEXT)) and media_type not in policy.parsers
    if may_be_json and b"jsonfeed.org" in content and feeds.is_json_feed(text := decode_text(content, "utf-8")):
        return sitemaps.read_entries(text)
    # A missing sitemap often answers with the home page, which is no page of ours under this URL.
    # One that redirects may end at a real page.
    return [] if datum.is_sitemap and not (datum.redirects and policy.refusal(datum.url) is None) else None


def _add_entries(page: Page, entries: list[sitemaps.Entry], datum: Datum, policy: LinkPolicy) -> None:
    page.is_sitemap = True
    origin, seen = origin_of(datum.url), {datum.url}
    for entry in entries:
        url, reason = policy.judge(entry.url, datum.url, origin)
        if url is None or url in seen:
            continue
        seen.add(url)
        if entry.is_sitemap:
            target = datum.child(url, "M")
            target.depth, target.is_sitemap, target.pattern_hops = datum.depth, True, datum.pattern_hops + 1
            too_deep = datum.pattern_hops >= MAX_SITEMAP_NESTING
            _add_special(page, target, "M", "trap_sitemap_nesting" if too_deep else policy.sitemap_refusal(url))
            continue
        if reason == "out_of_scope" and is_listed_by_seed(url, datum.hop_path + "M", datum.url):
            reason = policy.filter_refusal(url)
        page.outlinks.add(url, "M", reason or ("max_depth" if policy.is_too_deep(datum.depth + 1) else None))
        if entry.modified_at:
            page.modified_at[url] = entry.modified_at
    if page.outlinks.urls and not page.special and None not in page.outlinks.skipped:
        page.error = "nothing_in_scope"
