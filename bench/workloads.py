"""Crawls in which the pauses, the start-up, the number of rounds or the size of pages decide the time."""

import argparse
import gzip
import math
import shutil
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from statistics import median

import pyarrow as pa
import trustme
from deltalake import DeltaTable

from bench import measure, nginx
from bench import web as webs
from bench.web import Web, page_path


def crawl(web: Web, seeds: object, *settings: str, stop_after_s: float = math.inf) -> measure.Cost:
    shutil.rmtree(store := Path(web.folder, "workload"), ignore_errors=True)
    options = [f"--set={setting}" for setting in settings]
    return measure.lakecrawl("crawl", seeds, "--store", store, *options, stop_after_s=stop_after_s)


def chain_of(args: argparse.Namespace, pages: int, *settings: str) -> tuple[float, Path]:
    web = Web(str(args.work.resolve() / f"chain-{pages}"), "", pages=pages, hosts=1)
    for page in range(pages):
        web.write_page(0, page, gzip.compress(f'<a href="{page_path((page + 1) % pages)}">next</a>'.encode()))
    with nginx.serve(web):
        cost = crawl(web, web.url(0, 0), *settings)
    nginx.check_each_page_once(web, "lakecrawl")
    return cost.wall_s, Path(web.folder, "workload")


def small(args: argparse.Namespace) -> str:
    return f"{chain_of(args, 10, 'fetch.delay_s=0')[0]:.1f} s for 10 pages"


def chain(args: argparse.Namespace) -> str:
    return f"{chain_of(args, 100, 'fetch.delay_s=0.5')[0] / 50:.2f}x the time of the pauses alone"


def rounds(args: argparse.Namespace) -> str:
    _, store = chain_of(args, 205, "fetch.delay_s=0", "fetch.follow=false")
    ends = sorted(pa.table(DeltaTable(store / "segments").scan())["updated_at"].to_pylist())
    seconds = [(end - start).total_seconds() for start, end in pairwise(ends)]
    # The early rounds still warm the JVM, which could hide a growing cost, so the middle is shown too.
    costs = ", ".join(f"round {n} {median(seconds[n - 4 : n + 1]):.2f} s" for n in (5, 50, 100, 200))
    files = [path for path in store.rglob("*") if path.is_file()]
    return f"{costs}; {len(files):,} files, {sum(path.stat().st_size for path in files) / 1e6:.0f} MB"


def heavy(args: argparse.Namespace) -> str:
    web = webs.from_arguments(argparse.Namespace(**vars(args) | {"pages": 400, "hosts": 20, "kind": "huge"}))
    shutil.rmtree(store := Path(web.folder, "workload"), ignore_errors=True)
    seeds = Path(web.folder, "every-page.txt")
    seeds.write_text("".join(f"{url}\n" for url in web.urls()))
    jobs = {"inject": [seeds, "--set=fetch.delay_s=0"], "generate": [], "fetch": [], "parse": [], "updatedb": []}
    with nginx.serve(web):
        costs = {job: measure.spark_submit(job, *words, "--store", store) for job, words in jobs.items()}
    nginx.check_each_page_once(web, "lakecrawl")
    if (parsed := sum(batch.num_rows for batch in DeltaTable(store / "parse_text").scan())) != web.pages:
        raise SystemExit(f"only {parsed} of {web.pages} pages were parsed")
    return ", ".join(f"{job} {cost.wall_s:.0f} s {cost.peak_gb:.1f} GB" for job, cost in costs.items())


def skewed(args: argparse.Namespace) -> str:
    web = webs.from_arguments(args)
    with nginx.serve(web):
        crawl(web, Path(web.folder, "seeds.txt"), stop_after_s=args.seconds)
    allowed = sum(min(size, args.seconds) for size in web.sizes())
    return f"{len(nginx.page_requests(web)) / allowed:.1%} of the {allowed:,} pages that politeness allows"


def distant(args: argparse.Namespace) -> str:
    one_site = webs.from_arguments(argparse.Namespace(**vars(args) | {"pages": 400, "hosts": 1}))
    web, folder, authority = replace(one_site, hosts=2000), Path(one_site.folder), trustme.CA()
    addresses = [web.address(host) for host in range(web.hosts)]
    authority.issue_cert(*addresses).private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    seeds = folder / "tls-seeds.txt"
    seeds.write_text("".join(web.url(host, 0).replace("http:", "https:") + "\n" for host in range(web.hosts)))
    # The peer follows only http:// links to loopback; this copy follows https:// ones instead.
    (folder / "peer.py").write_text(args.scrapy_peer.read_text().replace('"http://127."', '"https://127."'))
    with nginx.serve(web, distant=True):
        crawl(web, seeds, "fetch.client=curl", f"fetch.ca_file={folder}/ca.pem", stop_after_s=args.seconds)
    ours = len(nginx.page_requests(web))
    with nginx.serve(web, distant=True):
        measure.run(
            sys.executable, folder / "peer.py", seeds, folder / "scrapy", "--delay=1", stop_after_s=args.seconds
        )
    theirs = len(nginx.page_requests(web))
    return f"{ours:,} pages on curl, {ours / theirs:.1f}x Scrapy's {theirs:,}"


WORKLOADS = {workload.__name__: workload for workload in (small, chain, rounds, heavy, skewed, distant)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    webs.add_arguments(parser)
    parser.add_argument("names", nargs="+", choices=WORKLOADS)
    parser.add_argument("--seconds", type=int, default=300, help="how long skewed and distant run, start-up included")
    parser.add_argument("--scrapy-peer", type=Path, default=webs.SHARED / "bench/scrapy_peer.py")
    args = parser.parse_args()
    for name in args.names:
        print(f"{name:8} {WORKLOADS[name](args)}", flush=True)


if __name__ == "__main__":
    main()
