import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from deltalake import DeltaTable
from pyspark.cloudpickle import dumps

from lakecrawl.datum import Datum
from lakecrawl.fetcher.access import access_for
from lakecrawl.fetcher.engine import Engine, Plan
from lakecrawl.fetcher.frontier import Frontier, url_hash
from lakecrawl.fetcher.hosts import Host
from lakecrawl.fetcher.outcomes import Attempt
from lakecrawl.fetcher.queues import Item
from lakecrawl.parsers.page import Payload, parse_page
from lakecrawl.scoring import scorer_for
from lakecrawl.settings import layers
from lakecrawl.urls.hosts import host_of, without_www
from lakecrawl.urls.policy import LinkPolicy
from lakecrawl.urls.scope import Scope

ROOT = Path(__file__).resolve().parents[1]


def settings_of(values=None):
    return layers.resolve(layers.from_mapping(values or {}))


def policy_for(seeds, values=None):
    settings = settings_of(values)
    return LinkPolicy(settings, Scope(settings.scope.mode, list(seeds), seed_count=len(seeds)))


def parse(body, url="http://site.example/", headers=None, settings=None, **datum):
    body = body.encode() if isinstance(body, str) else body
    payload = Payload(Datum(url, url, **datum), {"content-type": "text/html"} if headers is None else headers, body)
    return parse_page(payload, policy_for([url], {"scope.mode": "any", **(settings or {})}))


def links_of(page):
    return dict(zip(page.outlinks.urls, page.outlinks.skipped, strict=True))


class Fetched(list):
    """The attempts of one slice, run without Spark. Indexing by URL gives its last."""

    def __getitem__(self, url):
        return [attempt for attempt in self if attempt.datum.url == url][-1]

    def pages(self):
        return {attempt.datum.url for attempt in self if attempt.outcome == "success"}


def fetch(*seeds, settings=None, seconds=20, trusted=None, stored=False, hosts=None, sitemaps=(), **plan):
    """`stored` makes the seeds pages that the crawldb holds. `hosts` carries their state from one call to the next."""
    policy = policy_for(seeds, {"fetch.delay_s": 0, **(settings or {})})
    trusted, settings = list(seeds if trusted is None else trusted), policy.settings
    identity, network = access_for(settings, trusted)
    plan = replace(Plan(policy, identity, network, scorer_for(settings), seconds, True, True, 0, False, dumps), **plan)
    frontier, known = Frontier(), {"status": "fetched", "signature": "old", "hop_path": "L"} if stored else {}
    for row in (hosts or {}).values():
        frontier.remember(Host.from_row(row), row["queue"])
    for url in seeds:
        name = without_www(host_of(url))
        frontier.site(name, name).known = sorted(map(url_hash, seeds))
        frontier.add(Item(Datum(url, url, 1.0, **known), 1.0))
    for url in sitemaps:
        frontier.add(Item(Datum(url, seeds[0], hop_path="PM", is_sitemap=True), 0.5))
    engine = Engine(plan, frontier)
    attempts = Fetched(result for result in engine.run() if isinstance(result, Attempt))
    if hosts is not None:
        hosts |= {host.host: host.to_row(engine.now()) for host in engine.visited_hosts()}
    return attempts


def rows(crawl, table):
    """Read by delta-rs, as a program without lakecrawl would."""
    folder = crawl if isinstance(crawl, Path) else crawl.store.folder
    return DeltaTable(folder / table).to_pyarrow_table(engine="datafusion").to_pylist()


def by_path(crawl, site, table="crawldb"):
    found = sorted(rows(crawl, table), key=lambda row: row.get("segment", ""))
    return {row["url"].removeprefix(site.origin): row for row in found if row["url"].startswith(site.origin + "/")}


def column(crawl, site, name, table="crawldb"):
    return {path: row[name] for path, row in by_path(crawl, site, table).items()}


def json_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def lakecrawl(*arguments, **options):
    command = [sys.executable, "-m", "lakecrawl", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def code_in(doc, containing):
    """The block of code in a page of docs/ that has these words."""
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / doc).read_text(), re.S)
    return next(block for block in blocks if containing in block)
