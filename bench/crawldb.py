"""Generate 50,000 URLs from a large crawldb, then apply them with 750,000 distinct links: two commands."""

import argparse
import json
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pyarrow as pa
from pyspark.sql import DataFrame

from bench import measure
from lakecrawl import Crawl
from lakecrawl.phases.sql import rows_of
from lakecrawl.progress import Watcher
from lakecrawl.steps.context import Context
from lakecrawl.steps.update import update_hostdb
from lakecrawl.store import session
from lakecrawl.store.ledger import State
from lakecrawl.store.schemas import CRAWL_FETCH, CRAWL_GENERATE, CRAWL_PARSE, CRAWLDB, Table
from lakecrawl.store.tables import Step

HOSTS = 100_000


def host(number: str) -> str:
    return f"'site' || pmod(xxhash64({number}), {HOSTS}) || '.example'"


def url(number: str) -> str:
    return f"'https://' || {host(number)} || '/section/' || ({number}) % 97 || '/story-' || ({number}) || '.html'"


PLACE = {"url": url("id"), "host": host("id"), "domain": host("id"), "seed": "'https://seed.example/'"}
PLACE |= {"via": url("id DIV 7"), "depth": "3", "hop_path": "'LLL'", "pattern_hops": "0", "is_sitemap": "false"}


def build(crawl: Crawl, rows: int) -> None:
    """A fifth of the URLs are held, and the rest are due."""
    held = "id % 5 = 0"
    values = PLACE | dict.fromkeys(["retries", "attempts"], "0") | dict.fromkeys(["noindex", "fixed_interval"], "false")
    values |= dict.fromkeys(["interval_s", "base_interval_s"], "2592000")
    values |= {
        "status": f"IF({held}, 'fetched', 'unfetched')",
        "reason": f"IF({held}, NULL, 'waiting')",
        "score": "pow(rand(1), 8)",
        "fetched_at": f"IF({held}, now(), NULL)",
        "next_fetch_at": f"IF({held}, now() + INTERVAL 30 DAYS, now())",
        "signature": f"IF({held}, md5(string(id)), NULL)",
    }
    with crawl.store.writing(create=True):
        numbers = crawl.spark.range(rows, numPartitions=max(rows // 1_000_000, 2))
        crawl.store.tables.overwrite(CRAWLDB, rows_of(CRAWLDB, numbers, values, "NULL"))
        update_hostdb(Context(crawl.store, crawl.settings, Watcher()))  # as any round leaves it


def _pass_on(table: Table, batches: Iterator[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch]]:
    return ((table.name, batch.drop_columns(["segment", "slice"]).cast(table.task_schema)) for batch in batches)


def pretend_to_fetch(crawl: Crawl, rows: int, first_new: int) -> None:
    """Two thirds of the links are to known URLs, scattered over the whole table."""
    store, spark = crawl.store, crawl.spark
    with store.writing():
        [segment] = store.ledger.open()
        listed = store.tables.scan(CRAWL_GENERATE, [segment.segment])
        targets = (
            spark.range(500_000)
            .selectExpr(f"id * {rows // 500_000} + 1 AS id")
            .union(spark.range(first_new, first_new + 250_000))
        )
        fetched = {"url": "url", "outcome": "'success'", "fetched_at": "now()", "again": "false", "attempts": "0"}
        signed = {
            "url": "url",
            "kind": "'signature'",
            "signature": "md5(url)",
            "is_sitemap": "false",
            "noindex": "false",
        }
        parts: list[tuple[Table, DataFrame, dict[str, str]]] = [
            (CRAWL_FETCH, listed, fetched),
            (CRAWL_PARSE, listed, signed),
            (CRAWL_PARSE, targets, PLACE | {"kind": "'link'", "score": "0.01"}),
        ]
        for table, source, values in parts:
            store.run(
                Step("fetch", segment.segment, 1, {}), rows_of(table, source, values, "NULL"), partial(_pass_on, table)
            )
        store.ledger.mark(segment, State.PARSED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("bench/work"))
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--keep", action="store_true", help="go on with the last run's crawldb")
    args = parser.parse_args()
    folder = args.work.resolve() / f"crawldb-{args.rows}"
    crawl = Crawl(folder, spark=session.get_session(print, large=True))
    options = ["--json", "--store", folder, "--set=scope.mode=any", "--set=generate.max_count=100"]
    if not args.keep:
        shutil.rmtree(folder, ignore_errors=True)
        build(crawl, args.rows)
    before = crawl.store.tables.count(CRAWLDB)
    generate = measure.lakecrawl("generate", "--top-n=50000", *options)
    pretend_to_fetch(crawl, args.rows, before)
    update = measure.lakecrawl("updatedb", *options)
    listed, applied = json.loads(generate.printed), json.loads(update.printed)
    if (listed["generated"], sum(applied["statuses"].values())) != (50_000, before + 250_000):
        raise SystemExit(f"wrong counts: {listed} {applied}")
    times = {"in Spark": (listed["seconds"], applied["seconds"]), "with start-up": (generate.wall_s, update.wall_s)}
    for name, (first, second) in times.items():
        print(f"generate {first:.1f} s + updatedb {second:.1f} s = {first + second:.1f} s {name}")
    print(f"peak {max(generate.peak_gb, update.peak_gb):.1f} GB")
    print(f"stats {measure.lakecrawl('stats', '--store', folder).wall_s:.1f} s")


if __name__ == "__main__":
    main()
