"""Every setting with its type, default and meaning. conf/crawl.toml is generated from here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

DAY_S = 86_400

Regex = Annotated[str, "regex"]
HostName = Annotated[str, "host"]
HostOrNetwork = Annotated[str, "network"]
AgentName = Annotated[str, "agent"]
File = Annotated[str, "word"]
Word = Annotated[str, "word"]
Token = Annotated[str, "token"]
HeaderText = Annotated[str, "header"]
PublicHeader = Annotated[str, "public header"]
Variable = Annotated[str, "variable"]
ProxyUrl = Annotated[str, "proxy"]
Plugin = Annotated[str | Callable[..., Any], "plugin"]
LinkTag = Literal[
    "a", "area", "embed", "form", "frame", "iframe", "img", "link", "object", "script", "select", "source"
]


def setting(default: Any, doc: str, *, least: float = 0, most: float = 10**12, example: Any = None) -> Any:
    metadata = {"doc": doc, "least": least, "most": most, "example": example}
    if default == {}:
        return field(default_factory=dict, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True)
class AgentSettings:
    name: AgentName = setting("lakecrawl", "Starts the User-Agent, and picks the robots.txt group")
    contact: HeaderText | None = setting(
        None, "A URL or address that site owners see in the User-Agent", example="https://example.org/bot"
    )


@dataclass(frozen=True)
class ScopeSettings:
    mode: Literal["prefix", "host", "domain", "any"] = setting(
        "prefix", "Stay under a seed's folder, on its host, in its registered domain, or go anywhere"
    )
    max_pages: int | None = setting(None, "Pages over the store's whole life", least=1, example=10_000)
    max_pages_per_host: int | None = setting(None, "The same for each host", least=1, example=500)
    max_depth: int | None = setting(None, "Links from a seed; a seed is 0 and a redirect adds nothing", example=3)
    include: tuple[Regex, ...] = setting((), "If any are given, a URL must match one of these regexes")
    exclude: tuple[Regex, ...] = setting((), "A URL that matches one of these regexes is skipped")
    embeds: bool = setting(False, "Also fetch images, scripts and styles")
    sitemaps: bool = setting(True, "Read the sitemaps that robots.txt names, or else try /sitemap.xml once")
    allow_actions: tuple[Regex, ...] = setting((), "Regexes of URLs to fetch although they seem to act on the site")
    allow_tools: tuple[Regex, ...] = setting((), "The same for edit forms, histories, old revisions and the like")


@dataclass(frozen=True)
class TrapSettings:
    max_url_length: int = setting(4096, "Longer links are skipped", least=20)
    max_repeats: int = setting(3, "Times that one word may be a segment of a path", least=1)
    max_pattern_hops: int = setting(1000, "Links in a row within one URL pattern that lead to nothing else", least=1)
    max_same_text: int = setting(200, "Query variants of one path that may all show the same page", least=1)
    max_variants_per_value: int = setting(
        100, "Variants of a query with three or more parameters, per distinct parameter value", least=1
    )


@dataclass(frozen=True)
class GenerateSettings:
    top_n: int = setting(100_000, "Best URLs per segment, across all hosts", least=1, most=10**9)
    order: str = setting("score", "score, depth (breadth-first), or a SQL expression over the crawldb, highest first")
    max_count: int | None = setting(None, "URLs per segment for one host or domain", least=1, example=100)
    count_by: Literal["host", "domain"] = setting("host", "What max_count counts by")
    num_fetchers: int | None = setting(
        None, "Fetch lists, one task each; by default one for each core of the cluster", least=1, most=10**5, example=8
    )
    abandon_s: float = setting(7.0 * DAY_S, "An unfinished segment's URLs come back after this long")


@dataclass(frozen=True)
class FetchSettings:
    delay_s: float = setting(1.0, "Pause per host between a response and the next request; a longer Crawl-delay wins")
    slow_factor: float = setting(1.0, "A response that took over a second earns a pause this many times as long")
    max_crawl_delay_s: float = setting(300.0, "A site that asks for a longer Crawl-delay is not crawled")
    max_wait_s: float = setting(60.0, "A host that asks us to stay away for longer is left for a later round or run")
    queue_by: Literal["host", "domain", "ip"] = setting("host", "Who shares one queue and pause")
    client: Literal["requests", "curl"] = setting("requests", "curl adds HTTP/2 and needs no thread per request")
    concurrency: int = setting(256, "Requests in flight per task", least=1, most=20_000)
    round_s: float = setting(300.0, "Time box of one round's fetching", least=0.1)
    slice_s: float = setting(60.0, "Fetched pages are committed this often", least=0.1)
    timeout_s: float = setting(30.0, "For one whole transfer", least=0.01, most=DAY_S)
    max_bytes: int = setting(10 * 2**20, "A body is cut here, before and after decompression", least=1, most=2**30)
    max_redirects: int = setting(10, "Redirects and refreshes in a row", most=40)
    max_host_failures: int = setting(5, "A site is put off after this many URLs in a row fail to connect", least=1)
    parse: bool | None = setting(None, "Parse while fetching; by default on in crawl and off in fetch", example=True)
    follow: bool = setting(True, "With parse, fetch newly found links of a task's own hosts in the same round")
    store_content: bool = setting(True, "Keep bodies in the content table; when off, pages are parsed while fetching")
    private_hosts: tuple[HostOrNetwork, ...] = setting((), "Hosts, domains or networks that may be private addresses")
    ca_file: File | None = setting(None, "A PEM file of further certificate authorities to trust", example="ca.pem")
    proxy: ProxyUrl | None = setting(None, "An HTTP proxy for every request", example="http://proxy.example:3128")
    proxy_auth_env: Variable | None = setting(None, "Variable holding the proxy's user:password", example="PROXY_LOGIN")


@dataclass(frozen=True)
class HostSettings:
    delay_s: float | None = setting(None, "Replaces fetch.delay_s; a longer Crawl-delay still wins", example=0.1)
    connections: int = setting(1, "Requests at once; one if robots.txt gives a Crawl-delay", least=1, most=256)
    headers: dict[PublicHeader, HeaderText] = setting(
        {}, "Accept, Accept-Language, From, Referer or User-Agent", example={"Accept-Language": "de"}
    )
    headers_env: dict[Token, Variable] = setting(
        {}, "Any other header, by the variable that holds its value", example={"X-Api-Key": "SITE_KEY"}
    )
    cookies_env: Variable | None = setting(None, "Variable holding a Cookie header", example="SITE_COOKIES")
    basic_env: Variable | None = setting(None, "Variable holding user:password", example="SITE_LOGIN")
    bearer_env: Variable | None = setting(None, "Variable holding a bearer token", example="SITE_TOKEN")
    session: Plugin | None = setting(None, "Function that prepares the host's requests.Session", example="site:log_in")
    ignore: tuple[Literal["nofollow", "noindex", "robots.txt"], ...] = setting(
        (), "For a site that is yours: any of nofollow, noindex and robots.txt"
    )

    @property
    def has_credentials(self) -> bool:
        return bool(self.headers_env or self.cookies_env or self.basic_env or self.bearer_env or self.session)


@dataclass(frozen=True)
class ParseSettings:
    parser: Literal["turbohtml", "html5lib"] = setting("turbohtml", "The HTML tree builder")
    timeout_s: float = setting(30.0, "A page that takes longer to parse is recorded as failed", least=0.01, most=DAY_S)
    signature: Literal["content", "body", "text", "profile"] = setting(
        "content", "What decides that a page is unchanged or a copy"
    )
    detect_notices: bool = setting(True, "Know browser checks, maintenance notices and soft 404s by their words")
    max_outlinks: int = setting(50_000, "Distinct links followed from one page; the rest are listed as skipped")
    ignore_tags: tuple[LinkTag, ...] = setting((), "Tags whose links are left out")
    follow_forms: bool = setting(False, "Follow the action of GET forms; POST forms are never followed")
    ignore_internal: bool = setting(False, "Skip links within a page's own site")
    ignore_external: bool = setting(False, "Skip links to other sites")
    ignore_by: Literal["host", "domain"] = setting("host", "What counts as one site for those two")
    ignore_exempt: tuple[Regex, ...] = setting((), "Regexes of URLs that those two let through")


@dataclass(frozen=True)
class RecrawlSettings:
    interval_s: float = setting(30.0 * DAY_S, "First interval before a page is due again", most=36_500 * DAY_S)
    adaptive: bool = setting(True, "Shorten the interval of a changed page by 20%, and stretch an unchanged one by 40%")
    min_interval_s: float = setting(3600.0, "Adapting never shortens an interval below this")
    max_interval_s: float = setting(90.0 * DAY_S, "Adapting never stretches one beyond this", most=36_500 * DAY_S)
    max_retries: int = setting(3, "Failed visits, a day apart, before a URL that we never held is gone", least=1)
    confirm_s: float = setting(5.0 * DAY_S, "A site-wide loss of pages is believed once it has lasted this long")


@dataclass(frozen=True)
class ScoringSettings:
    scorer: Plugin | None = setting(None, "A subclass of lakecrawl.scoring.Opic", example="mine:Scorer")
    internal_factor: float = setting(1.0, "Weight of the score that a link passes within its host")
    external_factor: float = setting(1.0, "Weight of the score that a link passes to another host")


@dataclass(frozen=True)
class FocusSettings:
    url_keywords: tuple[Word, ...] = setting((), "If any are given, a URL is fetched only if it contains one")
    extensions: tuple[Word, ...] = setting((), "File types to keep. Other pages are read for links; other files never")
    content_types: tuple[Word, ...] = setting((), "Media types to keep, such as application/pdf or image/*")
    max_bytes: int | None = setting(None, "Refuse a body whose Content-Length is larger", least=1, example=2_000_000)
    keywords: tuple[Word, ...] = setting((), "Keep pages whose text has these words; a final * allows any ending")
    match: Literal["all", "any"] = setting("all", "How many of the keywords a page needs")


@dataclass(frozen=True)
class PagesSettings:
    purpose: Literal["search", "ai-input", "ai-train"] | None = setting(
        None, "search, ai-input or ai-train: leave out pages that opt out of this use", example="ai-train"
    )
    fields: dict[str, Word] = setting({}, "Your own fields, by CSS selector; end one in ::attr(NAME) for an attribute")


@dataclass(frozen=True)
class PagerankSettings:
    damping: float = setting(0.85, "The chance of following a link instead of jumping", most=0.99)
    tolerance: float = setting(1e-5, "Iterate until the ranks' total error is under this", least=1e-12, most=1)
    max_driver_edges: int = setting(50_000_000, "Larger graphs, and those too large for its heap, leave the driver")
    every_rounds: int | None = setting(None, "In crawl, turn ranks into scores this often", least=1, example=5)


@dataclass(frozen=True)
class HistorySettings:
    max_bytes: int = setting(
        10 * 2**30, "Old crawldb files kept on a local disk for rollback; the last two rounds always are", most=2**62
    )


@dataclass(frozen=True)
class PluginSettings:
    url_filters: tuple[Plugin, ...] = setting((), "Functions of a URL that return a reason to skip it, or None")
    normalisers: tuple[Plugin, ...] = setting((), "Functions of a URL that return its preferred spelling")
    parse_filters: tuple[Plugin, ...] = setting((), "Functions of (url, body, document) that return entries for meta")
    parsers: dict[Word, Plugin] = setting({}, "By media type, functions of (body, charset) that return a Document")


@dataclass(frozen=True)
class NutchSettings:
    regex_urlfilter: File | None = setting(None, "Nutch's regex filter file", example="regex-urlfilter.txt")
    domain_urlfilter: File | None = setting(None, "Its list of allowed domains", example="domain-urlfilter.txt")
    domain_denylist: File | None = setting(None, "Its list of refused domains", example="domaindenylist-urlfilter.txt")
    prefix_urlfilter: File | None = setting(None, "Its list of allowed prefixes", example="prefix-urlfilter.txt")
    suffix_urlfilter: File | None = setting(None, "Its list of suffixes", example="suffix-urlfilter.txt")
    regex_normalize: File | None = setting(None, "Its regex normaliser file", example="regex-normalize.xml")


@dataclass(frozen=True)
class Settings:
    agent: AgentSettings = field(default_factory=AgentSettings)
    scope: ScopeSettings = field(default_factory=ScopeSettings)
    traps: TrapSettings = field(default_factory=TrapSettings)
    generate: GenerateSettings = field(default_factory=GenerateSettings)
    fetch: FetchSettings = field(default_factory=FetchSettings)
    parse: ParseSettings = field(default_factory=ParseSettings)
    recrawl: RecrawlSettings = field(default_factory=RecrawlSettings)
    scoring: ScoringSettings = field(default_factory=ScoringSettings)
    focus: FocusSettings = field(default_factory=FocusSettings)
    pages: PagesSettings = field(default_factory=PagesSettings)
    pagerank: PagerankSettings = field(default_factory=PagerankSettings)
    history: HistorySettings = field(default_factory=HistorySettings)
    plugins: PluginSettings = field(default_factory=PluginSettings)
    nutch: NutchSettings = field(default_factory=NutchSettings)
    hosts: dict[HostName, HostSettings] = field(default_factory=dict)
