"""Read the entries of RSS, Atom and JSON feeds."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from urllib.parse import urljoin

import turbohtml
from turbohtml import Element, Text

from lakecrawl.parsers import xml_markup
from lakecrawl.parsers.dates import parse_date

_ENTRY_NAMES = ("item", "entry")
_DATE_NAMES = ("updated", "modified", "pubdate", "date", "published", "issued", "created")
_ALTERNATE = ("", "alternate", "http://www.iana.org/assignments/relation/alternate")
_JSON_FEED = re.compile(r'"version"\s*+:\s*+"https?:\\?/\\?/jsonfeed\.org')
_WEB = ("http://", "https://")

Fields = defaultdict[str, list[Element]]


def is_json_feed(text: str) -> bool:
    return text.lstrip().startswith("{") and bool(_JSON_FEED.search(text))


def read_json(text: str) -> Iterator[tuple[str, datetime | None]]:
    """Yield the URL and date of each item of a JSON Feed."""
    try:
        items = json.loads(text, strict=False).get("items")
    except (ValueError, RecursionError):
        return
    for item in items if isinstance(items, list) else ():
        if not isinstance(item, dict):
            continue
        url = item.get("url") or item.get("external_url") or (str(item.get("id")).startswith(_WEB) and item["id"])
        if isinstance(url, str):
            date = parse_date(item.get("date_modified") or item.get("date_published"))
            yield url.encode("utf-8", "replace").decode(), date


def read_xml(text: str) -> Iterator[tuple[str, datetime | None]]:
    """Yield the URL and date of each entry of an RSS or Atom feed, which need not be well-formed."""
    has_base = "xml:base" in text
    for entry in turbohtml.parse(xml_markup.from_xml(text), positions=False).select("*"):
        if _local_name(entry) in _ENTRY_NAMES:
            fields = _fields(entry)
            dates = (parse_date(_own_text(element)) for name in _DATE_NAMES for element in fields[name])
            date = next(filter(None, dates), None)
            for element, reference in _references(entry, fields):
                yield _with_base(element, reference) if has_base else reference, date


def _fields(entry: Element) -> Fields:
    """Group an entry's descendants by name, nearest first. An unclosed tag turns its siblings into descendants."""
    fields: Fields = defaultdict(list)
    parents = [entry]
    for parent in parents:
        for child in parent.children:
            # `source` describes the feed that the entry was copied from.
            if isinstance(child, Element) and (name := _local_name(child)) not in (*_ENTRY_NAMES, "source", "image"):
                fields[name].append(child)
                parents.append(child)
    return fields


def _references(entry: Element, fields: Fields) -> list[tuple[Element, str]]:
    """Find an entry's own pages: its RSS link, else its Atom alternates, else an id that is a URL."""
    links = [link for link in fields["link"] if (link.attr("rel") or "").strip().lower() in _ALTERNATE]
    links.sort(key=lambda link: ":" in link.tag)  # an extension's link comes after the feed's own
    if written := [(link, url) for link in links if link.attr("href") is None and (url := _own_text(link))]:
        return written[:1]
    if alternates := [(link, url) for link in links if (url := (link.attr("href") or "").strip())]:
        return [(link, url) for link, url in alternates if "html" in (link.attr("type") or "html")] or alternates[:1]
    others = [(content, content.attr("src") or "") for content in fields["content"]]
    for guid in fields["guid"] + fields["id"]:
        permalink, url = (guid.attr("ispermalink") or "").strip().lower(), _own_text(guid)
        if permalink != "false" and url.startswith((*_WEB, "/")):
            others.append((guid, url))
    if (about := entry.attr("rdf:about") or "").startswith(_WEB):
        others.append((entry, about))
    return [(element, url) for element, url in others if url][:1]


def _with_base(element: Element, reference: str) -> str:
    for node in (element, *element.ancestors):
        if isinstance(node, Element) and (base := (node.attr("xml:base") or "").strip()):
            with suppress(ValueError):
                if base.startswith("..") and not re.match(r"[/?#]|[\w+.-]+:", reference):
                    reference = f"{base.rpartition('/')[0] or base}/{reference}"  # urljoin would drop the dots
                else:
                    reference = urljoin(base, reference)
    return reference


def _local_name(element: Element) -> str:
    return element.tag.removeprefix("x-").rpartition(":")[2]


def _own_text(element: Element) -> str:
    return "".join(child.text for child in element.children if isinstance(child, Text)).strip()
