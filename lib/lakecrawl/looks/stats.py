"""The state of a crawl at a glance."""

import os
from dataclasses import asdict
from datetime import timedelta

from lakecrawl.looks.findings import WANTED, sites_in_doubt
from lakecrawl.looks.reader import Reader
from lakecrawl.phases.sql import HELD_LIST
from lakecrawl.progress import Result
from lakecrawl.store.ledger import utc_now
from lakecrawl.store.schemas import TABLES

LISTED = 20
LISTED_SEEDS = 10_000
_HELD = f"status IN {HELD_LIST}"


def stats(reader: Reader) -> Result:
    store, now = reader.store, utc_now()
    horizons = {"now": 0, "within a day": 1, "within a week": 7, "within a month": 31}
    cases = " ".join(f"WHEN next_fetch_at <= :t{days} THEN '{name}'" for name, days in horizons.items())
    times = {f"t{days}": now + timedelta(days=days) for days in horizons.values()}
    due = reader.counts(
        f"SELECT CASE {cases} ELSE 'later' END, count(*) FROM crawldb WHERE {WANTED} GROUP BY 1", **times
    )
    totals = reader.first(
        "SELECT count(*) AS urls, count(DISTINCT host) AS hosts, count_if(hop_path = '') AS seeds FROM crawldb"
    )
    assert totals
    segments = [{k: v for k, v in asdict(s).items() if k != "versions"} for s in store.ledger.segments]
    return Result(
        phase="stats",
        **{name: int(count or 0) for name, count in totals.items()},
        statuses=reader.counts("SELECT status, count(*) FROM crawldb GROUP BY 1"),
        reasons=reader.counts(
            """SELECT coalesce(filtered, reason), count(*) FROM crawldb
               WHERE coalesce(filtered, reason) IS NOT NULL GROUP BY 1"""
        ),
        top_hosts=reader.rows(
            f"""SELECT host, count(*) AS urls, count(CASE WHEN {_HELD} THEN 1 END) AS held,
                       count(CASE WHEN status = 'unfetched' THEN 1 END) AS unfetched
                FROM crawldb GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {LISTED}"""
        ),
        # The least fruitful first, since they are the ones to look into.
        seed_outcomes=reader.rows(
            f"""SELECT url, status, reason, coalesce(pages, 0) AS pages FROM crawldb
                LEFT JOIN (SELECT seed AS root, count(*) AS pages FROM crawldb WHERE {_HELD} GROUP BY 1) ON url = root
                WHERE hop_path = '' ORDER BY pages, url LIMIT {LISTED_SEEDS}"""
        ),
        in_doubt=sites_in_doubt(reader),
        segments=segments,
        due={name: due[name] for name in [*horizons, "later"] if name in due},
        bytes_on_disk={name: _size(str(store.folder / name)) for name in TABLES} if store.folder else {},
        next_step=_next_step(reader, due),
    )


def _next_step(reader: Reader, due: dict[str, int]) -> str:
    if waiting := reader.store.ledger.open():
        return f"lakecrawl crawl, unless one is running: segment {waiting[0].segment} is {waiting[0].state}"
    return "lakecrawl crawl" if due.get("now") else "lakecrawl export jsonl pages.jsonl, or lakecrawl report"


def _size(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            try:
                total += os.path.getsize(os.path.join(parent, name))
            except FileNotFoundError:  # a crawl may be running
                continue
    return total
