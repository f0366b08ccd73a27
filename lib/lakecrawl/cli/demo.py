"""Crawl the bundled site, and show what was found and what to type next."""

import os
import shlex
import shutil
from typing import Any

from lakecrawl.crawl import Crawl
from lakecrawl.demo_site import DemoSite
from lakecrawl.display import Display
from lakecrawl.errors import CrawlError
from lakecrawl.progress import Result
from lakecrawl.store.schemas import CRAWLDB, PARSE_DATA


def run(crawl: Crawl, display: Display) -> Result:
    store, _ = crawl.store, crawl.spark  # a missing Java is to show before anything is made
    if store.exists():
        if not (store.folder and store.info.get("demo")):
            raise CrawlError(f"{store.location} holds a crawl that is not the demo's", fix="give another --store")
        with store.writing():
            for log in store.folder.glob("*/_delta_log"):
                shutil.rmtree(log.parent)
    with DemoSite() as site, store.writing(create=True):
        store.note(demo=True)
        display.note(f"Serving a small site at {site.url}")
        result = crawl.run(site.url)
    titles = store.tables.scan(PARSE_DATA).select("url", "title")
    rows: list[Any] = store.tables.scan(CRAWLDB).join(titles, "url", "left").orderBy("url").collect()
    display.note(f"\n{'PATH':<20}{'STATUS':<12}{'DEPTH':<7}TITLE OR REASON")
    for row in rows:
        path = "/" + row.url.removeprefix(site.url)
        display.note(f"{path:<20}{row.status:<12}{row.depth:<7}{row.title or row.reason or 'to ' + row.redirect_to}")
    command = "uv run lakecrawl" if "UV" in os.environ else "lakecrawl"
    where = shlex.quote(store.location)
    display.note(
        f"\nThe Delta tables are in {where}. Next, look around, then crawl a site of your own:\n"
        f"  {command} stats --store {where}\n"
        f"  {command} why {site.url}drafts/notes --store {where}\n"
        f"  {command} export markdown demo-pages --store {where}\n"
        f"  {command} crawl https://example.org/ --limit 20"
    )
    return result
