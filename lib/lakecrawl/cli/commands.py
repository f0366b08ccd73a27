"""What each command calls, and what it suggests next."""

import argparse
import shlex
import sys
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import lakecrawl
from lakecrawl.cli import from_nutch, looks
from lakecrawl.display import Display
from lakecrawl.errors import CrawlError
from lakecrawl.progress import Result
from lakecrawl.settings import layers
from lakecrawl.settings.checks import key_text
from lakecrawl.store.ledger import State
from lakecrawl.view import CrawlView

_NEXT_PHASE: dict[str, str] = {State.GENERATED: "fetch", State.FETCHING: "fetch", State.FETCHED: "parse"}


def run(args: argparse.Namespace) -> Result:
    options = dict(vars(args))
    command, store, conf, unset, as_json = (options.pop(name) for name in ("command", "store", "conf", "unset", "json"))
    settings = {key_text(key): value for key, value in layers.from_assignments(options.pop("set")).items()}
    if command == "from-nutch":
        result = from_nutch.convert(Path(options["folder"]))
        print(end="" if as_json else result.toml)
        return result
    if command in looks.COMMANDS:
        return looks.run(CrawlView(store, settings=settings, conf=conf, unset=unset), command, options, as_json=as_json)
    if find_spec("pyspark") is None:
        raise CrawlError("Spark is not installed", fix='pip install "lakecrawl[spark]"')
    display = Display()
    if command == "demo":
        settings = {"fetch.delay_s": 0.1} | settings
    crawl = lakecrawl.Crawl(store, settings=settings, conf=conf, unset=unset, progress=display)
    if command == "demo":
        from lakecrawl.cli import demo

        return demo.run(crawl, display)
    if not options.pop("yes", True) and sys.stdin.isatty():
        options["confirm"] = partial(_confirm, display)
    result = _call(crawl, command, options)
    if command != "export" and not result.get("dry_run"):
        display.note(f"Saved to {store}. {_next_step(crawl, result)}".strip())
    return result


def _confirm(display: Display) -> bool:
    display.idle()
    print("Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _call(crawl: "lakecrawl.Crawl", command: str, options: dict[str, Any]) -> Result:
    if command == "crawl":
        return crawl.run(options.pop("seeds") or None, **options)
    if command == "inject":
        mode: Any = "overwrite" if options["overwrite"] else "update" if options["update"] else "keep"
        return crawl.inject(options["seeds"], mode=mode)
    if options.get("personalise") == []:
        options["personalise"] = True
    return getattr(crawl, "import_warc" if command == "import" else command)(**options)


def _next_step(crawl: "lakecrawl.Crawl", result: Result) -> str:
    where = store_option(crawl.store.location)
    if result.phase == "crawl":
        return (
            f"Next: lakecrawl export jsonl pages.jsonl{where}"
            if result.stopped == "done"
            else f"To go on: lakecrawl crawl{where}"
        )
    if result.phase not in ("inject", "generate", "fetch", "parse", "updatedb"):
        return ""
    if waiting := crawl.store.ledger.open():
        return f"Next: lakecrawl {_NEXT_PHASE.get(waiting[0].state, 'updatedb')}{where}"
    return "" if result.phase == "generate" else f"Next: lakecrawl generate{where}"


def store_option(store: str) -> str:
    return "" if store == "./crawl" else f" --store {shlex.quote(store)}"
