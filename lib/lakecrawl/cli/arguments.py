"""Every command and its options. Nothing here loads Spark."""

import argparse
import re
from typing import Any, NoReturn

import lakecrawl
from lakecrawl.errors import CrawlError

EXPORTS = {
    "jsonl": "pages as one file",
    "csv": "the same, for a spreadsheet",
    "parquet": "the same",
    "markdown": "a folder with each page's main content",
    "text": "the same, plain",
    "mirror": "a folder of pages as a browser would save them",
    "warc": "a folder of WARC files with an index",
    "degrees": "in_degree.txt and out_degree.txt in a folder",
    "graph": "an edge list, or GraphML if OUT ends in .graphml",
    "crawl-log": "Heritrix's crawl.log",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CrawlError(message, fix=f"see {self.prog} --help")


def _seconds(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([smhd]?)", text.strip().lower())
    if not found:
        raise argparse.ArgumentTypeError(f"{text} is not a time such as 90, 90s, 10m or 2h")
    return float(found[1]) * {"m": 60, "h": 3600, "d": 86_400}.get(found[2], 1)


def _days(text: str) -> float:
    if not re.fullmatch(r"-?\d{1,5}(?:\.\d+)?", text):
        raise argparse.ArgumentTypeError(f"{text} is not a number of days below 100,000")
    return float(text)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="lakecrawl",
        description="A web crawler whose state is Delta tables and whose phases are Spark jobs.",
        epilog="Start with: lakecrawl crawl https://example.org/ --limit 20",
    )
    parser.add_argument("--version", action="version", version=f"lakecrawl {lakecrawl.__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, purpose: str, *, segment: str | None = None, store: str = "./crawl") -> Any:
        sub = commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".")
        group = sub.add_argument_group("for every command")
        group.add_argument("--store", default=store, help=f"a path, a URI or catalog:NAME.SCHEMA (default {store})")
        group.add_argument("--conf", metavar="FILE", help="a TOML file of settings")
        group.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting")
        group.add_argument("--unset", action="append", default=[], metavar="KEY", help="forget a remembered setting")
        group.add_argument("--json", action="store_true", help="print the result as one JSON object")
        if segment:
            sub.add_argument("--segment", metavar="NAME", help=segment)
        return sub.add_argument

    waiting = "its name or key (default: the oldest that is waiting)"
    add_days = {"type": _days, "default": 0, "metavar": "DAYS", "help": "take what would be due this much later"}
    accept = {"action": "append", "default": [], "metavar": "HOST", "help": "check a site in doubt now, and believe it"}

    option = command("crawl", "inject seeds, then run rounds until nothing is due")
    option("seeds", nargs="*", metavar="SEED", help="URLs, seed files, or - for standard input; none to go on")
    option("--rounds", type=int, metavar="N", help="stop after this many rounds")
    option("--limit", type=int, metavar="N", help="stop after this many pages")
    option("--time-limit", type=_seconds, dest="time_limit_s", metavar="TIME", help="stop fetching after 90s, 10m, 2h")
    option("--pages", action="store_true", help="then bring the pages table up to date")
    option("--refresh", action="store_true", help="check every known URL, and robots.txt, now")
    option("--accept", **accept)
    option("--add-days", **add_days)

    command("demo", "crawl a small bundled site on this machine", store="./demo-crawl")

    option = command("inject", "add seeds to the crawldb")
    option("seeds", nargs="+", metavar="SEED", help="URLs, seed files, folders of them, or - for standard input")
    option("--update", action="store_true", help="give known URLs the seeds' metadata, score and interval")
    option("--overwrite", action="store_true", help="replace known URLs' rows")

    option = command("generate", "list the best due URLs as a new segment", segment="a key that names this round")
    option("--top-n", type=int, metavar="N", help="URLs in the segment (default: generate.top_n)")
    option("--num-fetchers", type=int, metavar="N", help="fetch lists (default: one for each core)")
    option("--no-filter", action="store_false", dest="filtered", help="also take URLs that changed rules keep back")
    option("--accept", **accept)
    option("--add-days", **add_days)

    command("fetch", "fetch a segment", segment=waiting)
    option = command("parse", "parse a fetched segment", segment=waiting)
    option("--again", action="store_true", help="parse stored content anew: the segment's, or every current page's")

    option = command("updatedb", "apply a parsed segment to the crawldb", segment=waiting)
    option("--no-additions", action="store_false", dest="additions", help="add no new URLs")

    option = command("dedup", "mark duplicate pages")
    option("--group", choices=["none", "host", "domain"], default="none", help="compare only within a host or domain")

    command("pages", "keep one row per live, distinct, wanted page")

    option = command("import", "add WARC files as a segment, and parse it")
    option("files", nargs="+", metavar="WARC", help="files, or folders of them")

    command("invertlinks", "bring the linkdb up to date")

    option = command("pagerank", "rank the link graph")
    option("--graph", choices=["page", "host", "domain"], default="page", help="what the nodes are")
    option("--iterations", type=int, metavar="N", help="run exactly this many, whatever pagerank.tolerance says")
    option("--no-internal", action="store_false", dest="internal", help="leave out links within a host")
    option("--fetched-only", action="store_true", help="leave out links to pages that we do not hold")
    option(
        "--personalise",
        "--personalize",
        nargs="*",
        default=False,
        metavar="SEED",
        help="jump only to these URLs or files of them; with none, to the seeds",
    )
    option("--warm-start", action="store_true", help="start from the last ranks")
    option("--distributed", action="store_true", help="iterate in Spark even if the graph fits on the driver")
    option("--update-scores", action="store_true", help="make the ranks the crawldb's scores")

    option = command("export", "write files for other programs")
    option("format", choices=EXPORTS, metavar="FORMAT", help="; ".join(f"{k}: {v}" for k, v in EXPORTS.items()))
    option("out", metavar="OUT", help="a local file or folder")
    option("--where", metavar="SQL", help="a condition on the rows")
    option("--all", action="store_true", dest="everything", help="mirror: everything stored; degrees: every occurrence")

    command("stats", "show statuses, hosts, seeds, segments and what is due")
    command("why", "say how a URL was found and what became of it")("url", metavar="URL")
    option = command("show", "show all that the crawl has on a URL")
    option("url", metavar="URL")
    option("--raw", action="store_true", help="print the cached page instead")
    option("--text", action="store_true", help="print its text instead")
    option = command("sql", "query the tables by name")
    option("query", metavar="QUERY")
    option("--limit", type=int, default=1000, metavar="N", help="rows to print (default 1000)")
    command("check", "fetch and parse one page, storing nothing")("url", metavar="URL")
    option = command("report", "write one HTML page about the crawl")
    option("out", nargs="?", default="report.html", metavar="OUT", help="(default report.html)")

    dry_run = {"action": "store_true", "help": "count the effect, and change nothing"}
    command("refilter", "apply changed scope and filter rules to the crawl so far")("--dry-run", **dry_run)
    command("rollback", "return every table to the end of a round")("segment", metavar="SEGMENT")
    purge = command("purge", "remove a host from every table")
    purge("host", metavar="HOST")
    for option in (command("clean", "drop superseded content, compact and vacuum"), purge):
        option("--dry-run", **dry_run)
        option("--yes", action="store_true", help="do not ask first, as it does in a terminal")

    command("from-nutch", "print a Nutch conf folder as our TOML")("folder", metavar="CONF_FOLDER")
    return parser
