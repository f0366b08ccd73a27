"""Crawl one web with lakecrawl, then with the Scrapy baseline, and print the ratio."""

import argparse
import shutil
import sys
from pathlib import Path

from deltalake import DeltaTable

from bench import measure, nginx
from bench import web as webs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    webs.add_arguments(parser)
    parser.add_argument("--scrapy-peer", type=Path, default=webs.SHARED / "bench/scrapy_peer.py")
    parser.add_argument("--only", choices=["lakecrawl", "scrapy"])
    parser.add_argument("--client", choices=["requests", "curl"], nargs="+", default=["requests"])
    parser.add_argument("--set", action="append", default=[], help="a further lakecrawl setting")
    args = parser.parse_args()
    web = webs.from_arguments(args)
    seeds = Path(web.folder, "seeds.txt")
    settings = [f"--set={setting}" for setting in ["fetch.delay_s=0", *args.set]]
    names = args.client * (args.only != "scrapy") + ["scrapy"] * (args.only != "lakecrawl")
    costs = {}
    for name in names:
        out = Path(web.folder, "scrapy" if name == "scrapy" else "lakecrawl")
        shutil.rmtree(out, ignore_errors=True)
        with nginx.serve(web):
            if name == "scrapy":
                cost = measure.run(sys.executable, args.scrapy_peer, seeds, out)
            else:
                cost = measure.lakecrawl("crawl", seeds, "--store", out, f"--set=fetch.client={name}", *settings)
        nginx.check_each_page_once(web, name)
        costs[name] = cost
        print(
            f"{name:10} {cost.wall_s:6.1f} s  {web.pages / cost.wall_s:5.0f} pages/s  {cost.peak_gb:.2f} GB", flush=True
        )
    if args.only != "scrapy":
        logs = sorted(Path(web.folder, "lakecrawl").glob("*/_delta_log"))
        rows = sum(batch.num_rows for log in logs for batch in DeltaTable(log.parent).scan())
        print(f"delta-rs read {rows:,} rows of {len(logs)} tables")
    for name in [] if args.only else args.client:
        print(f"lakecrawl on {name} is {costs['scrapy'].wall_s / costs[name].wall_s:.2f}x as fast as Scrapy")


if __name__ == "__main__":
    main()
