"""One self-contained HTML page about a crawl. Every list in it is bounded, so it stays small."""

from itertools import accumulate
from pathlib import Path
from typing import Any

from lakecrawl.datum import HELD
from lakecrawl.exports.charts import bars, ring_graph, running_total, table, text
from lakecrawl.exports.files import replacing
from lakecrawl.looks.reader import Reader
from lakecrawl.looks.stats import stats
from lakecrawl.phases.sql import HELD_LIST, host_of
from lakecrawl.progress import Result
from lakecrawl.store.ledger import utc_now

LISTED = 10
BROKEN = 50
GRAPH_HOSTS = 16

_STYLE = """
:root { color-scheme: light dark; --ink: light-dark(#1f6fb2, #6cb4ee); --faint: light-dark(#dde3e8, #39424b) }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 1160px; margin: 1.5em auto; padding: 0 1em }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(100%, 440px), 1fr)); gap: .5em 3em }
h1 { margin: 0 } h2 { font-size: 1.1em; border-bottom: 1px solid var(--faint) } .wide { grid-column: 1 / -1 }
.quiet, th { color: gray } table { width: 100%; border-collapse: collapse } th { text-align: left; font-weight: 400 }
td, th { padding: .15em .6em .15em 0; vertical-align: top } td { overflow-wrap: anywhere }
.n, .bars b { text-align: right; white-space: nowrap; font-weight: 400; font-variant-numeric: tabular-nums }
.bars { display: grid; grid-template-columns: auto 1fr auto; gap: .25em .8em; align-items: center }
.bars i { display: block; height: .8em; min-width: 1px; background: var(--ink) }
svg text { font-size: 10px; fill: currentColor } circle { fill: var(--ink) } path, polyline { fill: none }
.axis { stroke: var(--faint) } .line { stroke: var(--ink); stroke-width: 2 } .edge { stroke: var(--ink); opacity: .25 }
"""


def report(reader: Reader, out: Path) -> Result:
    facts = stats(reader)
    held = sum(facts.statuses.get(status, 0) for status in HELD)
    depths = reader.counts(
        f"SELECT least(depth, {LISTED}), count(*) FROM crawldb WHERE status IN {HELD_LIST} GROUP BY 1"
    )
    sections = {
        "Pages over time": running_total(_progress(reader)),
        "Outcomes": bars(reader.counts("SELECT outcome, count(*) FROM crawl_fetch GROUP BY 1")),
        "Links between hosts": ring_graph(_host_links(reader)),
        "Largest hosts": table(["Host", "URLs", "Held", "Unfetched"], _values(facts.top_hosts[:LISTED])),
        "Pages by depth": bars({f"{depth}{'+' * (depth == LISTED)}": depths[depth] for depth in sorted(depths)}),
        "Reasons": bars(dict(list(facts.reasons.items())[:LISTED])),
        "Top ranks": table(
            ["URL", "Rank", "Inlinks"],
            _values(reader.rows(f"SELECT url, round(rank, 5), in_degree FROM ranks ORDER BY rank DESC LIMIT {LISTED}")),
            "Run lakecrawl pagerank to rank the pages.",
        ),
        "Slowest hosts": table(["Host", "Mean ms", "Requests"], _values(reader.rows(_SLOW))),
        "Redirect chains": table(["From", "Through and to"], _redirect_chains(reader)),
        "Duplicates": table(
            ["Winner", "Copies", "Such as"], _values(reader.rows(_COPIES)), "None that dedup has found."
        ),
        "Broken links": table(["URL", "Reason", "Pages", "Linked from"], _broken_links(reader)),
    }
    body = "".join(
        f"<section{' class=wide' * (title == 'Broken links')}><h2>{title}</h2>{content}</section>"
        for title, content in sections.items()
    )
    totals = {"pages held": held, "known URLs": facts.urls, "hosts": facts.hosts, "rounds": len(facts.segments)}
    with replacing(out) as file:
        file.write(
            "<!doctype html><html lang=en><meta charset=utf-8><meta name=viewport content='width=device-width'>"
            "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">"
            f"<title>Crawl report</title><style>{_STYLE}</style><h1>Crawl report</h1>"
            f"<p>{' · '.join(f'{name}: <b>{text(count)}</b>' for name, count in totals.items())}"
            f" <span class=quiet>· {utc_now():%Y-%m-%d %H:%M} UTC</span></p><main>{body}</main></html>"
        )
    return Result(phase="report", out=str(out))


_SLOW = f"""SELECT {host_of("url")}, CAST(floor(avg(duration_ms)) AS INT), count(*) FROM crawl_fetch
    WHERE duration_ms IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {LISTED}"""
_COPIES = f"""SELECT duplicate_of, count(*), min(url) FROM crawldb WHERE status = 'duplicate'
    GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {LISTED}"""
_CURRENT_LINKS = """(SELECT source, outlinks.url AS target FROM outlinks
    JOIN crawldb ON source = crawldb.url AND segment = content_segment AND status IN ('fetched', 'notmodified'))"""


def _values(rows: list[dict[str, Any]]) -> list[list[Any]]:
    return [list(row.values()) for row in rows]


def _progress(reader: Reader) -> list[tuple[Any, int]]:
    steps = reader.rows(
        """SELECT max(fetched_at) AS until, count(*) AS pages FROM (
               SELECT fetched_at, ntile(200) OVER (ORDER BY fetched_at) AS step FROM crawl_fetch
               WHERE outcome IN ('success', 'not_modified') AND NOT is_sitemap)
           GROUP BY step ORDER BY step"""
    )
    return list(zip((step["until"] for step in steps), accumulate(step["pages"] for step in steps), strict=True))


def _host_links(reader: Reader) -> list[tuple[str, str, int]]:
    links = (
        "linkdb"
        if reader.first("SELECT source FROM linkdb")
        else "(SELECT source, url AS target FROM outlinks WHERE hop = 'L')"
    )
    pairs = f"SELECT {host_of('source')} AS a, {host_of('target')} AS b, count(*) AS n FROM {links} GROUP BY 1, 2"
    edges: list[tuple[str, str, int]] = []
    drawn: set[str] = set()
    for source, target, count in _values(
        reader.rows(f"SELECT * FROM ({pairs}) WHERE a != b AND b != '' ORDER BY n DESC, a, b LIMIT 1000")
    ):
        if len(drawn | {source, target}) <= GRAPH_HOSTS:
            drawn |= {source, target}
            edges.append((source, target, count))
    return edges


def _redirect_chains(reader: Reader) -> list[list[Any]]:
    rows = reader.rows(
        f"""WITH moves AS (SELECT url, redirect_to FROM crawldb WHERE status LIKE 'redir%')
            SELECT a.url AS start, a.redirect_to AS hop1, b.redirect_to AS hop2, c.redirect_to AS hop3 FROM moves a
            LEFT JOIN moves b ON a.redirect_to = b.url LEFT JOIN moves c ON b.redirect_to = c.url
            ORDER BY c.url IS NULL, b.url IS NULL, a.url LIMIT {LISTED}"""
    )
    return [[start, [f"→ {hop}" for hop in hops if hop]] for start, *hops in _values(rows)]


def _broken_links(reader: Reader) -> list[list[Any]]:
    broken = """SELECT url, reason FROM crawldb WHERE status = 'gone'
        OR (status = 'unfetched' AND reason NOT LIKE 'max_pages%' AND reason != 'waiting' AND filtered IS NULL)"""
    if not reader.first(broken):
        return []
    rows = reader.rows(
        f"""SELECT url, reason, count(*), min(source), max(source) FROM ({broken}) JOIN {_CURRENT_LINKS} ON url = target
            GROUP BY 1, 2 ORDER BY 3 DESC, 1 LIMIT {BROKEN}"""
    )
    return [[url, reason, count, sorted(set(sources))] for url, reason, count, *sources in _values(rows)]
