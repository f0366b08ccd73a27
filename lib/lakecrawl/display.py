"""Progress for people: a live line in a terminal or notebook, and plain lines in a log."""

import sys
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from lakecrawl.progress import Fetching, Result, Watcher
from lakecrawl.reasons import doubt_in_words
from lakecrawl.urls.hosts import host_of

LOG_EVERY_S = 10.0
LISTED_SITES = 10

_ADVICE = {
    "private_address": "list such hosts in fetch.private_hosts to allow them",
    "tls_failed": "crawl_fetch.detail has the cause; fetch.ca_file trusts your own authority",
    "tls_incomplete_chain": "the server leaves out its intermediate certificate; fetch.ca_file can supply it",
    "needs_javascript": "these pages are empty without JavaScript, which lakecrawl does not run",
    "crawl_delay_too_long": "raise fetch.max_crawl_delay_s to wait that long",
}
_STOPPED = {
    "done": "nothing more is due",
    "limit": "reached --limit",
    "rounds": "reached --rounds",
    "time_limit": "reached --time-limit",
}


class Display(Watcher):
    def __init__(self) -> None:
        self._in_notebook = "ipykernel" in sys.modules
        self._overwritable = 0
        plain: dict[str, Any] = {"markup": False, "highlight": False, "emoji": False, "soft_wrap": True}
        # A notebook paints standard error red.
        self._console = Console(stderr=not self._in_notebook, force_jupyter=False, **plain)
        self._live: Live | None = None
        self._logged_at = time.monotonic()
        self._round, self._segment = 0, None
        self._in_crawl = False

    def note(self, message: str) -> None:
        self._overwrite("")
        self._console.print(printable(message))

    def working(self, activity: str) -> None:
        self._in_crawl |= activity == "crawl"
        self._logged_at = time.monotonic()
        self._show(activity)

    def fetching(self, progress: Fetching) -> None:
        self.advancing(
            f"fetch  {progress.pages:,} pages  {progress.rate:,.1f}/s  {progress.errors:,} errors  "
            f"{progress.queued:,} queued  about {duration(progress.seconds_left)} left in this round"
        )

    def converging(self, iteration: int, error_bound: float) -> None:
        line = f"iteration {iteration:<4} total error under {error_bound:.1e}"
        if not self._in_crawl and (iteration < 3 or iteration % 10 == 0):
            self.note(f"  {line}")
        self._show(line)

    def advancing(self, line: str) -> None:
        if not self._show(line) and time.monotonic() - self._logged_at > LOG_EVERY_S:
            self._logged_at = time.monotonic()
            self.note(f"         {line}")

    def finished(self, result: Result) -> None:
        if result.phase == "crawl":
            self.note(summary(result))
            return
        if result.get("segment", self._segment) != self._segment or result.phase == "generate":
            self._round, self._segment = self._round + 1, result.get("segment")
        took = "" if result.seconds is None else duration(result.seconds)
        prefix = f"round {self._round:<2} " if self._in_crawl else ""
        self.note(f"{prefix}{result.phase:<11} {describe(result):<56} {took:>5}".rstrip())
        if result.get("next_due_at"):
            self.note(describe_next_due(result.next_due_at))
        for line in describe_doubts(result.get("in_doubt", [])):
            self.note(line)
        if result.get("top") and not self._in_crawl:
            self.note(f"\n{'RANK':>8} {'IN':>9} {'OUT':>7}  URL")
            for row in result.top:
                self.note(f"{row['rank']:8.6f} {row['in_degree']:9,} {row['out_degree']:7,}  {row['url']}")

    def idle(self) -> None:
        self._in_crawl, self._round = False, 0
        self._overwrite("")
        if self._live:
            self._live.stop()
            self._live = None

    def _overwrite(self, line: str) -> None:
        """A cell understands a carriage return, and no other cursor movement."""
        if self._in_notebook and (line or self._overwritable):
            print(f"{line:<{self._overwritable}}", end="\r", flush=True)
            self._overwritable = len(line)

    def _show(self, line: str) -> bool:
        if self._in_notebook:
            self._overwrite(printable(line))
            return True
        if not (self._console.is_terminal and not self._console.is_dumb_terminal):
            return False
        if self._live is None:
            options: dict[str, Any] = {"transient": True, "redirect_stdout": False, "refresh_per_second": 4}
            self._spinner = Spinner("dots")
            self._live = Live(self._spinner, console=self._console, **options)
            self._live.start()
        self._spinner.update(text=Text(printable(line)))
        return True


def describe(result: Result) -> str:
    if "segment" in result and result.segment is None:
        return "nothing is due" if result.phase == "generate" else "no segment is waiting for this phase"
    match result.phase:
        case "inject":
            return counted(result.seeds, "seed")
        case "generate":
            return f"{counted(result.generated, 'URL')} in segment {result.segment}"
        case "pages":
            news = counts({name: result[name] for name in ("added", "changed", "removed") if result[name]})
            left_out = f"; left out: {counts(result.left_out)}" if result.left_out else ""
            return f"{counted(result.pages, 'page')}: {news or 'no change'}{left_out}"
        case "fetch" | "import":
            return counts(result.outcomes) or "no host was ready"
        case "parse":
            return counted(result.parsed, "page")
        case "updatedb":
            return counts(result.statuses)
        case "pagerank" if not result.edges:
            return "there are no such links to rank"
        case "pagerank":
            return f"{result.nodes:,} nodes, {result.edges:,} edges, {counted(result.iterations, 'iteration')}"
        case "refilter":
            effect = f"{result.held_back:,} URLs held back, {result.released:,} released, {result.added:,} added"
            return f"would leave {effect}" if result.dry_run else effect
        case "rollback":
            return f"to the end of {result.to}; {counted(len(result.undone), 'round')} undone"
        case "clean" | "purge":
            return "nothing was changed" if result.dry_run else "done"
        case "export":
            return f"{counted(result.rows, 'row')} to {result.out}" + (
                f"; {result.removed:,} removed" if result.removed else ""
            )
    return counts({key: value for key, value in result.items() if type(value) is int})


def summary(result: Result) -> str:
    lines = [
        "",
        f"Fetched {counted(result.pages, 'page')} ({size(result.bytes)}) in {duration(result.seconds)}: "
        f"{_STOPPED[result.stopped]}.",
    ]
    rows = {
        "Known URLs": result.statuses,
        "Problems": result.reasons,
        "Not fetched": result.unfetched,
        "Links skipped": result.skipped_links,
    }
    lines += [f"  {label + ':':<15}{counts(numbers)}" for label, numbers in rows.items() if numbers]
    if result.sitemaps["requests"]:
        lines.append(
            f"  {'Sitemaps:':<15}{counted(result.sitemaps['requests'], 'request')}, {size(result.sitemaps['bytes'])}"
        )
    lines += [f"  {reason}: {advice}" for reason, advice in _ADVICE.items() if reason in result.reasons]
    lines += describe_doubts(result.in_doubt)
    in_doubt = {site["host"] for site in result.in_doubt}
    for seed in (seed for seed in result.barren_seeds if host_of(seed["url"]) not in in_doubt):
        lines.append(f"warning: {seed['url']} led to {counted(seed['pages'], 'page')}: {seed['cause']}.")
        lines += [f"  To change that: {seed['advice']}."] if seed["advice"] else []
    if result.next_due_at and not result.rounds:
        lines.append(describe_next_due(result.next_due_at))
    return "\n".join(lines)


def describe_doubts(sites: list[dict[str, Any]]) -> list[str]:
    lines = []
    for site in sites[:LISTED_SITES]:
        words, advice = doubt_in_words(site["reason"], f"http://{site['host']}/")
        since = f" since {site['since']:%Y-%m-%d %H:%M} UTC" if site["since"] else ""
        lines.append(f"warning: {site['host']} is in doubt{since}: {words}.")
        effects = [f"{counted(site['kept'], 'page')} kept as last seen"] if site["kept"] else []
        effects += [f"{counted(site['waiting'], 'URL')} not fetched"] if site["waiting"] else []
        lines.append(f"  {', '.join(effects)}; the site will be checked again soon.")
        lines += [f"  To change that: {advice}."] if advice else []
    more = len(sites) - LISTED_SITES
    return lines + ([f"warning: {more:,} more sites are in doubt; --json lists them."] if more > 0 else [])


def describe_next_due(moment: datetime) -> str:
    if moment <= datetime.now(UTC):
        return "What is due belongs to sites that are put off for now. A later run tries them again."
    return f"The next URL is due on {moment:%Y-%m-%d at %H:%M} UTC. lakecrawl crawl --refresh checks every page now."


def describe_scope(mode: str, places: list[str]) -> str:
    if mode == "any":
        return "Scope: any site"
    more = f" and {len(places) - 3:,} more" if len(places) > 3 else ""
    return f"Scope: {'under' if mode == 'prefix' else 'the ' + mode} {', '.join(places[:3])}{more}"


def counts(numbers: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in sorted(numbers.items(), key=lambda entry: -entry[1]))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    return (
        f"{seconds:.0f}s" if seconds < 600 else f"{seconds / 60:.0f}m" if seconds < 36_000 else f"{seconds / 3600:.0f}h"
    )


def size(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def printable(text: str) -> str:
    """Text from the web must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else " " if c.isspace() else "\ufffd" for c in text)
