"""Time commands on the store that bench.crawl left, each in a new process."""

import argparse
import shutil
import sys
from pathlib import Path

from bench import measure
from bench import web as webs
from lakecrawl.cli.arguments import EXPORTS

IN_PYTHON = "import sys, lakecrawl; getattr(lakecrawl.Crawl(sys.argv[1]), sys.argv[2])(*sys.argv[3:])"


def through(door: str, words: list[str], store: Path) -> measure.Cost | None:
    """None where the door has no such command."""
    if door == "cli":
        return measure.lakecrawl(*words, "--store", store)
    if door == "spark-submit":
        return measure.spark_submit(*words, "--store", store) if (measure.JOBS / f"{words[0]}.py").exists() else None
    return None if "--raw" in words else measure.run(sys.executable, "-c", IN_PYTHON, store, *words)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    webs.add_arguments(parser)
    parser.add_argument("names", nargs="*", help="only the commands that contain these words")
    parser.add_argument("--door", choices=["cli", "spark-submit", "python"], default="cli")
    args = parser.parse_args()
    web = webs.from_arguments(args)
    out, store = Path(web.folder, "exported"), Path(web.folder, "commands")
    shutil.rmtree(store, ignore_errors=True)
    # Files are only ever added or removed, so links make a copy that each door finds as the crawl left it.
    shutil.copytree(Path(web.folder, "lakecrawl"), store, copy_function=link_or_copy)
    commands = {name: [name] for name in ("dedup", "pagerank", "pages")} | {"pages again": ["pages"]}
    commands |= {f"export {kind}": ["export", kind, str(out / kind)] for kind in EXPORTS}
    page = web.url(0, 1)
    commands |= {name: [name, page] for name in ("why", "show")} | {"show --raw": ["show", page, "--raw"]}
    commands |= {"why unseen": ["why", page + "x"], "sql": ["sql", "SELECT status, count(*) FROM crawldb GROUP BY 1"]}
    commands |= {"stats": ["stats"], "report": ["report", str(out / "report.html")], "refilter": ["refilter"]}
    commands |= {"purge": ["purge", web.address(1)], "clean": ["clean"]}
    for name, words in commands.items():
        wanted = not args.names or any(word in name for word in args.names)
        if wanted and (cost := through(args.door, words, store)):
            print(f"{name:18} {cost.wall_s:6.1f} s  {cost.peak_gb:.2f} GB", flush=True)
            shutil.rmtree(out, ignore_errors=True)
    shutil.rmtree(store)


def link_or_copy(source: str, target: str) -> None:
    if source.endswith(".parquet"):
        Path(target).hardlink_to(source)
    else:
        shutil.copy(source, target)


if __name__ == "__main__":
    main()
