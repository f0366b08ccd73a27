"""Time every command on one web, through one door."""

import argparse
import shutil
from collections.abc import Iterator
from pathlib import Path

from bench import nginx
from bench import web as webs
from bench.doors import DOORS
from bench.web import Web
from lakecrawl.cli.arguments import EXPORTS
from lakecrawl.view import CrawlView

# A name, a command line and a store.
Command = tuple[str, list[str], Path]


def phases(web: Web, folder: Path) -> Iterator[Command]:
    """One round that has every page for a seed."""
    seeds = folder / "every-page.txt"
    seeds.write_text("".join(f"{url}\n" for url in web.urls()))
    for words in (["inject", str(seeds)], ["generate"], ["fetch"], ["parse"], ["updatedb"]):
        yield words[0], words, folder / "phases"
    nginx.check_each_page_once(web, "fetch")


def crawl_and_use(web: Web, folder: Path) -> Iterator[Command]:
    store, page = folder / "crawl", web.url(0, 1)
    yield "crawl", ["crawl", str(Path(web.folder, "seeds.txt"))], store
    nginx.check_each_page_once(web, "crawl")
    for name in ("dedup", "pagerank", "pages", "pages again"):
        yield name, name.split()[:1], store
    for kind in EXPORTS:
        (out := folder / "out").mkdir()
        yield f"export {kind}", ["export", kind, str(out / kind)], store
        if kind == "warc":
            yield "import", ["import", str(out / kind)], folder / "imported"
        shutil.rmtree(out)
    for words in (
        ["stats"],
        ["why", page],
        ["show", page],
        ["check", page],
        ["sql", "SELECT status, count(*) FROM crawldb GROUP BY 1"],
        ["report", str(folder / "report.html")],
        ["refilter"],
        ["parse", "--again"],
        ["rollback", CrawlView(store).stats().segments[-1]["segment"]],
        ["purge", web.address(1)],
        ["clean"],
    ):
        yield " ".join(words) if "--again" in words else words[0], words, store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    webs.add_arguments(parser)
    parser.add_argument("--door", choices=DOORS, default="cli")
    args = parser.parse_args()
    web = webs.from_arguments(args)
    folder = Path(web.folder, "commands")
    for commands in (crawl_and_use, phases):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        with nginx.serve(web):
            for name, words, store in commands(web, folder):
                if cost := DOORS[args.door](words, store):
                    print(f"{name:18} {cost.wall_s:6.1f} s", f" {cost.peak_gb:.2f} GB" * (cost.peak_gb > 0), flush=True)
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
