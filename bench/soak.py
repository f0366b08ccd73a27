"""Kill a crawl with SIGKILL at random times, and check that it ends as an undisturbed one does."""

import argparse
import random
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from deltalake import DeltaTable

from bench import nginx
from bench import web as webs


def end_state(store: Path) -> dict[str, Any]:
    def read(table: str, *columns: str) -> list[dict[str, Any]]:
        return DeltaTable(store / table).to_pyarrow_table(columns=list(columns), engine="datafusion").to_pylist()

    pages = read("parse_data", "url", "outlinks")
    return {
        "statuses": sorted(tuple(row.values()) for row in read("crawldb", "url", "status", "retries")),
        "content": sorted(row["url"] for row in read("content", "url")),
        "links": sorted((page["url"], link["url"]) for page in pages for link in page["outlinks"]),
    }


def score_error(store: Path) -> float:
    """How far any URL's score is from what was injected plus each of its committed links, once."""
    rows = DeltaTable(store / "crawldb").to_pandas(engine="datafusion").set_index("url")
    links = DeltaTable(store / "crawl_parse").to_pandas(engine="datafusion").groupby("url").score.sum()
    return float((rows.score - (rows.hop_path == "") - links.reindex(rows.index).fillna(0)).abs().max())


def kill(process: psutil.Popen, whole_tree: bool) -> None:
    for victim in [process, *(process.children(recursive=True) if whole_tree else [])]:
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    process.wait()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    webs.add_arguments(parser)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--within-s", type=float, default=25, help="each kill comes at a random time up to this")
    parser.set_defaults(pages=600, hosts=10)
    args = parser.parse_args()
    web, rng = webs.from_arguments(args), random.Random(args.seed)
    store = Path(web.folder, "soak")
    command = [sys.executable, "-m", "lakecrawl", "crawl", f"{web.folder}/seeds.txt", "--store", str(store)]
    command += ["--set=fetch.delay_s=0.04", "--set=fetch.slice_s=2", "--set=fetch.round_s=4"]
    kills, expected = -1, None
    while kills < args.kills:
        shutil.rmtree(store, ignore_errors=True)
        began, before = time.monotonic(), max(kills, 0)
        with nginx.serve(web):
            while True:
                process = psutil.Popen(command, stderr=subprocess.DEVNULL)
                try:
                    code = process.wait(rng.uniform(1, args.within_s) if 0 <= kills < args.kills else None)
                    break
                except psutil.TimeoutExpired:
                    kill(process, whole_tree=rng.random() < 0.5)
                    kills += 1
        kills, expected = max(kills, 0), expected or end_state(store)
        if code or end_state(store) != expected or score_error(store) > 1e-9:
            raise SystemExit(f"after {kills} kills the crawl in {store} differs, or failed (exit code {code})")
        again = nginx.page_requests(web).total() - web.pages
        print(f"{kills - before} kills, {again} pages asked for again, {time.monotonic() - began:.0f} s: same result")
    print(f"{kills} kills in all")


if __name__ == "__main__":
    main()
