"""Print the answers of stats, why, show, sql, check and report."""

import base64
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from rich.cells import cell_len

from lakecrawl.display import counted, counts, describe_doubts, printable, size
from lakecrawl.exports.records import plain_rows
from lakecrawl.progress import Result
from lakecrawl.reasons import in_words
from lakecrawl.view import CrawlView

COMMANDS = ("stats", "why", "show", "sql", "check", "report")
LISTED = 10
CELL_WIDTH = 100


def run(view: CrawlView, command: str, options: dict[str, Any], *, as_json: bool) -> Result:
    if command == "show" and options["raw"]:
        body = view.body(options["url"])
        if not as_json:
            sys.stdout.buffer.write(printable(body.decode(errors="replace")).encode() if sys.stdout.isatty() else body)
        return Result(phase="show", base64=base64.b64encode(body).decode())
    if command == "show" and options["text"]:
        result, lines = Result(phase="show", text=(text := view.text(options["url"]))), [text]
    elif command == "sql":
        result = _sql(view, options["query"], options["limit"])
        lines = _table(result.rows, result.columns, whole=not sys.stdout.isatty())
    else:
        result = getattr(view, command)(*[options[name] for name in ("url", "out") if name in options])
        lines = _LINES[command](result)
    if not as_json:
        print(printable("\n".join(lines)))
    return result


def _sql(view: CrawlView, query: str, limit: int) -> Result:
    table = view.sql(query, limit=max(limit, 0) + 1)
    if table.num_rows > limit:
        print(f"Only the first {limit:,} rows are shown; --limit gives more.", file=sys.stderr)
    rows = list(plain_rows(table.slice(0, max(limit, 0)).to_batches()))
    return Result(phase="sql", columns=table.column_names, rows=rows, truncated=table.num_rows > limit)


def _text(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    return (
        "" if value is None else f"<{size(len(value))}>" if isinstance(value, bytes) else " ".join(str(value).split())
    )


def _table(rows: Sequence[Mapping[str, Any]], columns: Sequence[str], *, whole: bool = False) -> list[str]:
    def cut(words: str) -> str:
        return words if whole or len(words) <= CELL_WIDTH else words[: CELL_WIDTH - 1] + "…"

    grid = [list(columns), *([cut(_text(row[name])) for name in columns] for row in rows)]
    widths = [min(max(map(cell_len, column)), CELL_WIDTH) for column in zip(*grid, strict=True)]
    return ["  ".join(c + " " * (w - cell_len(c)) for c, w in zip(line, widths, strict=True)).rstrip() for line in grid]


def _section(title: str, lines: Iterable[str]) -> list[str]:
    lines = [f"  {line}" for line in lines]
    return ["", title, *lines] if lines else []


def _listing(title: str, rows: Sequence[Mapping[str, Any]], *columns: str) -> list[str]:
    return _section(title, _table(rows[:LISTED], columns)) if rows else []


def _pairs(values: Mapping[str, Any] | None) -> list[str]:
    shown = {name: value for name, value in (values or {}).items() if value not in (None, "", [], {})}
    return [f"{name:<17} {_text(value)[:200]}" for name, value in shown.items()]


def _stats(facts: Result) -> list[str]:
    on_disk = dict(Counter(facts.bytes_on_disk).most_common(3))
    summary = {
        "Statuses": counts(facts.statuses),
        "Reasons": counts(facts.reasons),
        "Due": ", ".join(f"{count:,} {name}" for name, count in facts.due.items()),
        "On disk": on_disk
        and f"{size(sum(facts.bytes_on_disk.values()))} ({', '.join(f'{n} {size(c)}' for n, c in on_disk.items())})",
    }
    return [
        f"{counted(facts.urls, 'URL')} on {counted(facts.hosts, 'host')}, from {counted(facts.seeds, 'seed')}",
        *(f"  {name + ':':<10}{value}" for name, value in summary.items() if value),
        *describe_doubts(facts.in_doubt),
        *_listing("Largest hosts", facts.top_hosts, "host", "urls", "held", "unfetched"),
        *_listing("Seeds, least fruitful first", facts.seed_outcomes, "url", "status", "reason", "pages"),
        *_listing("Latest segments", facts.segments[-LISTED:], "segment", "state", "generated", "pages"),
        "",
        f"Next: {facts.next_step}",
    ]


def _parsed(result: Result) -> list[str]:
    parsed = dict(result.parse or {})
    links, meta = parsed.pop("outlinks", []), parsed.pop("meta", {})
    return [
        *_section("Headers", _pairs(result.headers)),
        *_section("Parsed", _pairs({name: v for name, v in parsed.items() if name not in ("url", "slice")})),
        *_section("Meta", _pairs(meta)[:LISTED]),
        *_listing(
            f"Outlinks: {counts(Counter(link['skipped'] or 'followed' for link in links))}",
            links,
            "url",
            "hop",
            "skipped",
            "anchor",
        ),
    ]


def _show(result: Result) -> list[str]:
    return [
        *_pairs(result.datum or {"url": result.url}),
        *_listing("History", result.history[-LISTED:], "fetched_at", "outcome", "http_status", "reason", "bytes"),
        *_parsed(result),
        *_listing("Some inlinks", result.inlinks, "source", "anchor"),
    ]


def _check(result: Result) -> list[str]:
    lines = _table(result.hops, ["url", "outcome", "http_status", "reason", "detail"])
    if result.rules:
        lines.append(f"A crawl would not follow a link to it: {in_words(result.rules, result.url)[0]}.")
    return [*lines, *_parsed(result), *_section("Text", (result.text or "")[:600].splitlines()[:LISTED])]


_LINES: dict[str, Any] = {
    "stats": _stats,
    "why": lambda result: [result.url, *result.story],
    "show": _show,
    "check": _check,
    "report": lambda result: [f"Wrote {result.out}"],
}
