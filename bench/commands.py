"""Time commands on the store that bench.crawl left, each in a new process."""

import argparse
import shutil
from pathlib import Path

from bench import measure
from bench import web as webs
from lakecrawl.cli.arguments import EXPORTS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    webs.add_arguments(parser)
    parser.add_argument("names", nargs="*", help="only the commands that contain these words")
    args = parser.parse_args()
    web = webs.from_arguments(args)
    out = Path(web.folder, "exported")
    commands = {name: [name] for name in ("dedup", "pagerank", "pages")} | {"pages again": ["pages"]}
    commands |= {f"export {kind}": ["export", kind, str(out / kind)] for kind in EXPORTS}
    page = web.url(web.hosts - 1, 1)
    commands |= {name: [name, page] for name in ("why", "show")} | {
        "stats": ["stats"],
        "show --raw": ["show", page, "--raw"],
    }
    commands |= {"why unseen": ["why", page + "x"], "sql": ["sql", "SELECT status, count(*) FROM crawldb GROUP BY 1"]}
    commands |= {"report": ["report", str(out / "report.html")]}
    for name, words in commands.items():
        if not args.names or any(word in name for word in args.names):
            cost = measure.lakecrawl(*words, "--store", Path(web.folder, "lakecrawl"))
            print(f"{name:18} {cost.wall_s:6.1f} s  {cost.peak_gb:.2f} GB", flush=True)
            shutil.rmtree(out, ignore_errors=True)


if __name__ == "__main__":
    main()
