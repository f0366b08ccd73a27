"""Read the URLs in sitemaps, sitemap indexes and feeds."""

import html
import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from lakecrawl.parsers import feeds
from lakecrawl.parsers.dates import parse_date
from lakecrawl.settings import Settings

MAX_BYTES = 50 * 2**20  # the sitemap protocol's limit

# Sitemaps are often malformed, so they are scanned instead of parsed. No entity is ever expanded.
_ROOT = re.compile(r"<(\w+:)?(urlset|sitemapindex)\b")
_ANY_ROOT = re.compile(r"<(?:\w++:)?(?:urlset|sitemapindex|rss|feed|RDF)\b")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)
_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)


class Entry(NamedTuple):
    url: str
    modified_at: datetime | None = None
    is_sitemap: bool = False


def read_entries(text: str) -> list[Entry]:
    if feeds.is_json_feed(text):
        return [Entry(*item) for item in feeds.read_json(text)]
    if not text.lstrip().startswith("<") and not _ANY_ROOT.search(text, 0, 4096):
        return [Entry(line) for line in map(str.strip, text.splitlines()) if line.startswith(("http://", "https://"))]
    bare = _COMMENT.sub("", _CDATA.sub(lambda found: html.escape(found[1]), text))
    if root := _ROOT.search(bare, 0, 16384):
        return list(_sitemap_entries(bare, root[1] or "", root[2] == "sitemapindex"))
    return [Entry(*entry) for entry in feeds.read_xml(text)]


def is_url_list(text: str) -> bool:
    lines = text.split()
    return bool(lines) and all(line.startswith(("http://", "https://")) for line in lines)


def _sitemap_entries(text: str, prefix: str, is_index: bool) -> Iterator[Entry]:
    location, modified = (re.compile(rf"<{prefix}{name}(?:\s[^<>]*)?>([^<]*)<") for name in ("loc", "lastmod"))
    for entry in re.split(rf"<{prefix}{'sitemap' if is_index else 'url'}(?:\s[^<>]*)?>", text)[1:]:
        found = location.search(entry) or re.match(r"(\s*https?://[^<]*)<", entry)
        if found and (url := found[1].strip()):
            date = modified.search(entry)
            # Only whole entities: an unescaped &region=1 is not ®ion=1.
            url = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), url)
            yield Entry(url, parse_date(date and date[1]), is_index)


def body_limit(settings: Settings, *, is_sitemap: bool) -> int:
    """The protocol allows a sitemap more than we take of a page."""
    return max(settings.fetch.max_bytes, MAX_BYTES if is_sitemap else 0)
