"""Every table, declared once."""

from dataclasses import dataclass, field, fields

import pyarrow as pa

from lakecrawl.datum import Datum, Status

FORMAT_VERSION = 2
# Format 2 added these at the ends of their tables. Files that format 1 wrote lack them, and read as null there.
ADDED_COLUMNS = frozenset(["text_length", "fingerprint", "doubt", "doubted_at", "refresh_to", "origin_details"])

TEXT, INT, LONG, REAL, BOOL, BYTES = pa.string(), pa.int32(), pa.int64(), pa.float64(), pa.bool_(), pa.binary()
TIME = pa.timestamp("us", "UTC")
TEXTS, COUNTS = pa.map_(TEXT, TEXT), pa.map_(TEXT, LONG)


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    description: str
    columns: list[pa.Field]
    properties: dict[str, str] = field(default_factory=dict)
    # Local files are sorted by this column, highest first, so that a search for the best rows skips most of each.
    best_first: str | None = None

    @property
    def schema(self) -> pa.Schema:
        return pa.schema(self.columns)

    @property
    def names(self) -> list[str]:
        return [entry.name for entry in self.columns]

    @property
    def by_segment(self) -> bool:
        return self.names[:2] == ["segment", "slice"]

    @property
    def has_change_feed(self) -> bool:
        return "delta.enableChangeDataFeed" in self.properties

    @property
    def file_schema(self) -> pa.Schema:
        """What a file holds; its folder names the segment."""
        return pa.schema(self.columns[self.by_segment :])

    @property
    def task_schema(self) -> pa.Schema:
        """What a task writes; the store adds the segment and the slice."""
        return pa.schema(self.columns[2:])

    def pick(self, *names: str) -> list[pa.Field]:
        return [self.columns[self.names.index(name)] for name in names]


def column(name: str, kind: pa.DataType, comment: str) -> pa.Field:
    return pa.field(name, kind, metadata={"comment": comment})


def list_of(kind: pa.DataType) -> pa.DataType:
    return pa.list_(pa.field("element", kind))


def segment_table(name: str, description: str, columns: list[pa.Field]) -> Table:
    key = [
        column("segment", TEXT, "The round, named by its UTC time"),
        column(
            "slice",
            INT,
            "The fetch commit that wrote the row, from 1; 0 for generate and parse; below 0 for parse --again",
        ),
    ]
    return Table(name, description, key + columns)


URL = column("url", TEXT, "Normalised URL")
HOST = column("host", TEXT, "Host name, without the port")

CRAWLDB = Table(
    "crawldb",
    "One row per known URL in scope",
    [
        URL,
        HOST,
        column("domain", TEXT, "Registered domain"),
        column("status", TEXT, "unfetched, fetched, notmodified, redir_perm, redir_temp, gone, blocked or duplicate"),
        column("reason", TEXT, "Why it is not fetched, or what went wrong last time"),
        column("filtered", TEXT, "The scope or filter rule, changed since it was found, that now keeps it back"),
        column("score", REAL, "Higher is fetched sooner"),
        column("seed", TEXT, "The seed that it was reached from"),
        column("depth", INT, "Links on the shortest path seen from a seed"),
        column("hop_path", TEXT, "That path: L link, E embed, R redirect, I link tag, P robots.txt, M sitemap"),
        column("via", TEXT, "The URL before it on that path"),
        column("fetched_at", TIME, "When it was last tried"),
        column("next_fetch_at", TIME, "When it is due"),
        column("interval_s", REAL, "Time between fetches"),
        column("base_interval_s", REAL, "recrawl.interval_s when it was last fetched; null if a seed gave its own"),
        column("fixed_interval", BOOL, "The interval does not adapt"),
        column("retries", INT, "Failed visits in a row"),
        column("attempts", INT, "Failed requests in the visit now going on"),
        column("http_status", INT, "Of the last response"),
        column("redirect_to", TEXT, "Where it redirects"),
        column("signature", TEXT, "Hash of what parse.signature names; null if never fetched; partial: for a cut copy"),
        column("changed_at", TIME, "When the signature last changed"),
        column("content_segment", TEXT, "The segment that has its latest content and parse"),
        column("etag", TEXT, "Sent back in If-None-Match"),
        column("last_modified", TEXT, "Sent back in If-Modified-Since"),
        column("lastmod", TIME, "When a sitemap or feed says that it changed"),
        column("canonical", TEXT, "Its rel=canonical"),
        column("noindex", BOOL, "Meta robots or X-Robots-Tag says noindex"),
        column("opt_outs", TEXT, "noai and tdm-reservation, where the page says so, joined by a comma"),
        column("duplicate_of", TEXT, "The page that it is a duplicate of"),
        column("is_sitemap", BOOL, "A sitemap or feed, not a page"),
        column("scope_root", TEXT, "What a seed, or its redirect, adds to the scope"),
        column("pattern_hops", INT, "Links in a row within one URL pattern, or a sitemap's nesting"),
        column("via_links", LONG, "Hashes of the text and other links of the page before, for spotting traps"),
        column("metadata", TEXTS, "The seed file's key=value fields"),
        column("updated_by", TEXT, "The last segment applied to the row"),
        column("text_length", INT, "Characters in its text"),
        column("fingerprint", LONG, "Hash of its text, without its own path or, in a short text, generated ids"),
        column("doubt", TEXT, "The kind of answer that its site now gives and that is not yet believed"),
        column("doubted_at", TIME, "When that answer first came, by the clock of --add-days"),
    ],
    best_first="score",
)
DATUM_NAMES = [entry.name for entry in fields(Datum)]
DATUM = CRAWLDB.pick(*DATUM_NAMES)
SIGNATURE_NAMES = ["signature", "text_length", "fingerprint"]
LINK_NAMES = ["seed", "depth", "hop_path", "via", "scope_root", "pattern_hops", "via_links", "metadata"]

CRAWL_GENERATE = segment_table(
    "crawl_generate",
    "One row per URL to fetch, with its datum",
    [
        *DATUM,
        column("site", TEXT, "Its host, without www."),
        column("queue", TEXT, "The host, domain or address whose pause it shares"),
        column("fetch_list", INT, "The task that owns the queue"),
        column("priority", REAL, "Higher goes first"),
    ],
)
CRAWL_FETCH = segment_table(
    "crawl_fetch",
    "One row per attempt, each redirect hop included",
    [
        URL,
        column(
            "outcome",
            TEXT,
            "success, not_modified, moved, temp_moved, gone, not_found, access_denied, retry; "
            "or, with no body read, robots_denied, blocked or deferred",
        ),
        column("reason", TEXT, "What went wrong, or why a redirect was not followed"),
        column("detail", TEXT, "The same in words"),
        column("http_status", INT, "Null without a response"),
        column("redirect_to", TEXT, "Normalised Location"),
        column("fetched_at", TIME, "When the request started"),
        column("duration_ms", INT, "Of the whole transfer; null without a request"),
        column("bytes", LONG, "Of the body as it arrived"),
        column("content_type", TEXT, "Media type from the header"),
        column("etag", TEXT, "ETag header"),
        column("last_modified", TEXT, "Last-Modified header"),
        column("again", BOOL, "It is to be asked for again in the same visit"),
        column("attempts", INT, "Failed requests in the visit so far"),
        column("is_sitemap", BOOL, "Known to be a sitemap or feed"),
    ],
)
CONTENT = segment_table(
    "content",
    "One row per stored response",
    [
        URL,
        column("http_status", INT, "A success or a redirect"),
        column("fetched_at", TIME, "When the request started"),
        column("headers", TEXTS, "Names in lower case, repeats joined by a newline, without Set-Cookie"),
        column("content_type", TEXT, "Media type from the header"),
        column("content_encoding", TEXT, "How the body is compressed"),
        column("body", BYTES, "As it arrived, without chunk framing"),
        column("truncated", BOOL, "Cut at fetch.max_bytes, or by the server"),
    ],
)
PARSE_TEXT = segment_table(
    "parse_text", "One row per parsed page", [URL, column("text", TEXT, "Title and visible text, a line per block")]
)
OUTLINK = pa.struct([("url", TEXT), ("anchor", TEXT), ("hop", TEXT), ("skipped", TEXT), ("count", INT)])
PARSE_DATA = segment_table(
    "parse_data",
    "One row per parsed page or sitemap",
    [
        URL,
        column("title", TEXT, "Title"),
        column("author", TEXT, "From meta tags or JSON-LD"),
        column("published_at", TIME, "From meta tags, JSON-LD or a time element"),
        column("meta", TEXTS, "Meta tags by lower-case name, property or http-equiv; also base, canonical and lang"),
        column("robots", list_of(TEXT), "Directives from meta robots and X-Robots-Tag"),
        column("outlinks", list_of(OUTLINK), "Distinct links; skipped is null, or why the link is not followed"),
        column("keywords", list_of(TEXT), "The focus.keywords that its text had when it was parsed"),
        column("media_type", TEXT, "What it was parsed as"),
        column("encoding", TEXT, "The character encoding that it was read in"),
        column("truncated", BOOL, "Only its start was parsed"),
        column("error", TEXT, "Why it could not be parsed"),
    ],
)
CRAWL_PARSE = segment_table(
    "crawl_parse",
    "What parsing tells updatedb: a signature for each page, and links summed by target",
    [
        URL,
        column("kind", TEXT, "signature or link"),
        column("score", REAL, "The sum of what links pass to it"),
        column("error", TEXT, "Why it could not be parsed"),
        *CRAWLDB.pick(
            "signature", "canonical", "noindex", "opt_outs", "is_sitemap", "host", "domain", "lastmod", *LINK_NAMES
        ),
        *CRAWLDB.pick("text_length", "fingerprint"),
        column("refresh_to", TEXT, "Where the page sends a browser at once, by a refresh or a script"),
    ],
)
ORIGIN = pa.struct(
    [
        *[("origin", TEXT), ("robots_status", INT), ("robots_txt", TEXT), ("robots_at", TIME)],
        ("content_signal", TEXT),
        *[("failures", INT), ("deferrals", INT), ("reason", TEXT), ("detail", TEXT)],
        *[("deferred_at", TIME), ("deferred_until", TIME), ("asked_to_wait", BOOL)],
    ]
)
HOST_STATE = [
    HOST,
    column("queue", TEXT, "The host, domain or address whose pause it shares"),
    column("visited_at", TIME, "When a task last dealt with it"),
    column("next_request_at", TIME, "When its pause or back-off ends"),
    column("delay_s", REAL, "The pause that it called for, by Crawl-delay or by being slow"),
    column("failures", INT, "Connection failures and overload answers in a row"),
    column("skipped", INT, "URLs refused without a request in the last visit"),
    column(
        "origins", list_of(ORIGIN), "For each scheme and port: its robots.txt, and why and until when it is put off"
    ),
    column("variants", TEXT, "What has been learnt of its URL variants, as JSON"),
    column("origin_details", TEXT, "For each origin, as JSON: refusals in a row, and what we asked for and when"),
]
STATE_NAMES = [entry.name for entry in HOST_STATE]
CRAWL_HOSTS = segment_table("crawl_hosts", "A host's state at the end of a slice, on its way to hostdb", HOST_STATE)
STATUSES = tuple(status.value for status in Status)
HOSTDB = Table(
    "hostdb",
    "One row per host",
    [
        HOST,
        column("urls", LONG, "Rows in the crawldb"),
        *(column(status, LONG, "Rows with this status") for status in STATUSES),
        *HOST_STATE[1:],
    ],
)
LINKDB = Table(
    "linkdb",
    "One row per distinct live link that a reader can follow",
    [
        column("source", TEXT, "The linking page, or its winner if it is a duplicate"),
        column("target", TEXT, "Where the link ends, after redirects and duplicates"),
        column("anchor", TEXT, "Its text, or its image's alt"),
        column("count", INT, "Times on the page"),
    ],
)
LINK_STATE = Table(
    "link_state",
    "What linkdb was last built from, so that only changes are redone",
    [URL, *CRAWLDB.pick("content_segment"), column("stands_for", TEXT, "The end of its redirects, or its winner")],
)
RANKS = Table(
    "ranks",
    "One row per node of the graph that pagerank last ranked",
    [
        column("url", TEXT, "A URL at either end of a link, fetched or not; or a host or domain"),
        column("rank", REAL, "PageRank; the ranks sum to 1"),
        column("in_degree", LONG, "Distinct links to it"),
        column("out_degree", LONG, "Distinct links from it"),
        column("graph", TEXT, "page, host or domain"),
    ],
)
PAGES = Table(
    "pages",
    "One row per live, distinct, wanted page, as last seen. Its change feed is on",
    [
        URL,
        HOST,
        column("title", TEXT, "Title"),
        column("author", TEXT, "From meta tags, JSON-LD or the document's properties"),
        column("description", TEXT, "Meta description"),
        column("language", TEXT, "ISO 639 code: as declared, or else detected"),
        column("published_at", TIME, "As the page states it"),
        column("modified_at", TIME, "As the page states it"),
        column("changed_at", TIME, "When we first fetched this text"),
        column("canonical", TEXT, "Its rel=canonical"),
        column("media_type", TEXT, "What it was parsed as"),
        column("keywords", list_of(TEXT), "The focus.keywords that its text has"),
        column("fields", TEXTS, "The values of pages.fields"),
        column("noai", BOOL, "Meta robots or X-Robots-Tag says noai"),
        column("tdm_reserved", BOOL, "A tdm-reservation header or meta tag reserves text and data mining"),
        column("content_signal", TEXTS, "robots.txt's Content-Signal for this path, such as ai-train: no"),
        column("needs_javascript", BOOL, "It has scripts and next to no text"),
        column("main_text", TEXT, "Without menus and footers; all the text where no main part is found"),
        column("markdown", TEXT, "The same, with headings, tables and code blocks"),
        column("text", TEXT, "Title and all visible text"),
        column("opengraph", TEXTS, "og: properties, without the prefix"),
        column("json_ld", TEXT, "A JSON array of its JSON-LD objects"),
    ],
    {
        "delta.enableChangeDataFeed": "true",
        "delta.logRetentionDuration": "interval 35 days",
        "delta.deletedFileRetentionDuration": "interval 31 days",
    },
)
PAGE_STATE = Table(
    "page_state",
    "What was decided of each live page, so that only changes are examined again",
    [
        URL,
        column("version", LONG, "Hash of its signature, its signals and the settings"),
        column("verdict", TEXT, "wanted, needs_javascript, no_keywords, other_type, opted_out or error"),
    ],
)
SEGMENTS = Table(
    "segments",
    "One row per segment",
    [
        column("segment", TEXT, "The round, named by its UTC time"),
        column("state", TEXT, "generated, fetching, fetched, parsed, updating, updated or abandoned"),
        column("key", TEXT, "The name that a scheduler gave the round"),
        column("clock", TIME, "The time that URLs were due by, with --add-days"),
        column("generated_at", TIME, "When it was generated"),
        column("generated", LONG, "URLs listed, those followed within the round included"),
        column("top_n", LONG, "The most URLs that it may list"),
        column("lists", INT, "Fetch lists"),
        column("slices", INT, "Fetch commits"),
        column("parses_inline", BOOL, "Pages are parsed while fetching"),
        column("fetch_started_at", TIME, "When fetching started"),
        column("fetched_at", TIME, "When the last slice ended"),
        column("fetch_s", REAL, "Time spent fetching"),
        column("pages", LONG, "Pages fetched or found unchanged"),
        column("bytes", LONG, "Bytes of bodies received"),
        column("outcomes", COUNTS, "Attempts by outcome"),
        column("reasons", COUNTS, "Attempts and parses that went wrong, by reason"),
        column("parsed_at", TIME, "When parsing ended"),
        column("parsed", LONG, "Responses parsed"),
        column("skipped_links", COUNTS, "Links not followed, by reason"),
        column("updated_at", TIME, "When it was applied to the crawldb"),
        column("versions", COUNTS, "Each table's version at the round's end; empty if it cannot be rolled back to"),
    ],
)
STORE_INFO = Table(
    "store_info",
    "The store's format version, remembered settings and progress marks",
    [column("key", TEXT, "Name"), column("value", TEXT, "JSON")],
)

SEGMENT_TABLES = (CRAWL_GENERATE, CRAWL_FETCH, CONTENT, PARSE_TEXT, PARSE_DATA, CRAWL_PARSE, CRAWL_HOSTS)
WHOLE_TABLES = (CRAWLDB, HOSTDB, LINKDB, LINK_STATE, RANKS, PAGES, PAGE_STATE)
# store_info comes last: once it is there, so is every other table.
TABLES = {table.name: table for table in (*WHOLE_TABLES, SEGMENTS, *SEGMENT_TABLES, STORE_INFO)}

_SQL_TYPES = {TEXT: "STRING", INT: "INT", LONG: "BIGINT", REAL: "DOUBLE", BOOL: "BOOLEAN", BYTES: "BINARY"}


def sql_type(kind: pa.DataType) -> str:
    if pa.types.is_map(kind):
        return f"MAP<{sql_type(kind.key_type)}, {sql_type(kind.item_type)}>"
    if pa.types.is_list(kind):
        return f"ARRAY<{sql_type(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return f"STRUCT<{ddl(list(kind))}>"
    return "TIMESTAMP" if kind == TIME else _SQL_TYPES[kind]


def ddl(columns: list[pa.Field]) -> str:
    return ", ".join(f"`{entry.name}` {sql_type(entry.type)}" for entry in columns)


def sql_text(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'").replace("$", "\\u0024") + "'"
