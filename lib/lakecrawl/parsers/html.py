"""Take text, metadata and raw links from an HTML tree."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from turbohtml import Element, PlainText

from lakecrawl.parsers.dates import parse_date

MAX_ANCHOR = 200
MAX_META = 4096
MAX_META_TAGS = 500
MAX_SHELL_TEXT = 250

# Reference as written, anchor text, hop letter, and the rule that forbids following it.
RawLink = tuple[str, str, str, str | None]

_SOURCE_TAGS = ("area", "form", "frame", "iframe", "img", "link", "script", "source")
_NAVIGATION = frozenset(["next", "prev", "previous", "canonical"])
_NOT_TEXT = ("script", "style", "template", "title", "iframe", "noembed", "noframes")
# The renderer would pad, number or run together the text of these.
_AS_BLOCKS = ("table", "caption", "tr", "td", "th", "ol", "option", "button", "legend", "textarea", "blockquote")
_OTHER_SPACES = [space for space in map(chr, range(0x3001)) if space.isspace() and space not in " \n"]
_PLAIN = PlainText(layout="strict", bullet="")
_REFRESH = re.compile(r"""\s*[\d.]+\s*[;,\s]\s*(?:url\s*=\s*)?(?:'([^']*)|"([^"]*)|(.+))""", re.I | re.S)
_AUTHOR_KEYS = ("author", "dc.creator", "dcterms.creator", "citation_author", "byl", "article:author")
_DATE_KEYS = ("article:published_time", "datepublished", "date", "pubdate", "publishdate", "dc.date", "dcterms.date")
_DATE_KEYS_RARE = ("dc.date.issued", "dcterms.issued", "dcterms.created", "citation_publication_date")


@dataclass
class Document:
    """What any parser gives, before links are resolved."""

    text: str = ""
    title: str | None = None
    author: str | None = None
    published_at: datetime | None = None
    meta: dict[str, str] = field(default_factory=dict)
    links: list[RawLink] = field(default_factory=list)
    encoding: str | None = None
    needs_javascript: bool = False


def extract(root: Element, *, ignore_tags: Collection[str] = (), follow_forms: bool = False) -> Document:
    """Takes the tree apart as it goes."""
    _drop(root, ("template",))
    meta, linked_data = _meta(root), json_ld(root)
    links = list(_source_links(root, follow_forms, [tag for tag in _SOURCE_TAGS if tag not in ignore_tags]))
    titles = (element for element in root.iter_elements("title") if not element.closest("svg"))
    title = next((squeeze(element.text)[:MAX_META] for element in titles), None)
    has_scripts = next(root.iter_elements("script"), None) is not None
    _drop(root, _NOT_TEXT)
    if "a" not in ignore_tags:
        links[:0] = _anchors(root)
    time = root.select_one("time[datetime][pubdate], [itemprop=datePublished][datetime], article time[datetime]")
    dates = [*map(meta.get, _DATE_KEYS + _DATE_KEYS_RARE), *(item.get("datePublished") for item in linked_data)]
    dates.append(time and time.attr("datetime"))
    authors = [*map(meta.get, _AUTHOR_KEYS), *(_name(item.get("author")) for item in linked_data)]
    text = tidy_lines(_visible_text(root))
    return Document(
        text="\n".join(filter(None, [title, text])),
        title=title or None,
        author=next((name for name in authors if name and not name.startswith("http")), None),
        published_at=next(filter(None, map(parse_date, dates)), None),
        meta=meta,
        links=links,
        needs_javascript=has_scripts and _is_shell(text, links),
    )


def _is_shell(text: str, links: list[RawLink]) -> bool:
    """Next to nothing to read or follow, or only a plea to turn JavaScript on."""
    if len(text) > MAX_SHELL_TEXT or sum(rule is None for *_, rule in links) > 2:
        return False
    return len(text) < MAX_SHELL_TEXT // 10 or "javascript" in text.lower()


def refresh_target(directive: str) -> str | None:
    found = _REFRESH.match(directive)
    return (found and (found[1] or found[2] or found[3] or "").strip()) or None


def squeeze(text: str) -> str:
    return " ".join(text.split())


def tidy_lines(text: str) -> str:
    # Searching for each kind of space is far quicker than looking at each character.
    for space in _OTHER_SPACES:
        if space in text:
            text = text.replace(space, " ")
    lines = filter(None, map(str.strip, text.split("\n")))
    return "\n".join([squeeze(line) if "  " in line else line for line in lines])


def storable(text: str) -> str:
    """Without lone surrogates, which JSON and PDF can hold and UTF-8 cannot."""
    return text.encode("utf-8", "replace").decode()


def json_ld(root: Element) -> list[dict[str, Any]]:
    items = []
    for script in root.select('script[type="application/ld+json" i]'):
        try:
            value = json.loads(script.text, strict=False)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict) and isinstance(value.get("@graph"), list):
            value = value["@graph"]
        items += [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
    return items


def _name(author: Any) -> str | None:
    people = author if isinstance(author, list) else [author]
    names = [person.get("name") if isinstance(person, dict) else person for person in people]
    return storable(", ".join(squeeze(name) for name in names if isinstance(name, str)))[:MAX_META] or None


def _drop(root: Element, tags: tuple[str, ...]) -> None:
    for element in list(root.iter_elements(tags)):
        element.extract()


def _meta(root: Element) -> dict[str, str]:
    meta: dict[str, str] = {}
    for element in root.iter_elements("meta"):
        attr = element.attr
        name = (attr("http-equiv") or attr("name") or attr("property") or attr("itemprop") or "").strip().lower()
        content = attr("content")
        if not name or content is None or name in ("base", "canonical", "lang", "set-cookie"):
            continue
        if name == "refresh" and (not attr("http-equiv") or element.closest("noscript")):
            continue
        if name == "robots" and name in meta:
            meta[name] = f"{meta[name]}, {content}"[-MAX_META:]
        elif len(meta) < MAX_META_TAGS or name == "robots":
            meta.setdefault(name[:MAX_ANCHOR], content.strip()[:MAX_META])
    if base := root.select_one("base[href]"):
        meta["base"] = base.attr("href") or ""
    if language := root.attr("lang"):
        meta["lang"] = language[:MAX_ANCHOR]
    if canonical := root.select_one("head link[rel~=canonical i][href]"):
        meta["canonical"] = canonical.attr("href") or ""
    return meta


def _anchors(root: Element) -> list[RawLink]:
    links: list[RawLink] = []
    first: dict[str, RawLink] = {}  # a link that comes again keeps its first anchor text
    with_rel = {element: _nofollow(element.attr("rel") or "") for element in root.select("a[rel]")}
    for element in root.iter_elements("a"):
        href = element.attr("href")
        if href is None:
            continue
        link, rule = first.get(href), with_rel.get(element) if with_rel else None
        if link is None or not link[1] or link[3] != rule:
            anchor = " ".join(element.text.split())
            if not anchor:
                anchor = squeeze(" ".join([image.attr("alt") or "" for image in element.iter_elements("img")]))
            link = first[href] = (href, anchor[:MAX_ANCHOR], "L", rule)
        links.append(link)
    return links


def _nofollow(rel: str) -> str | None:
    return "nofollow" if "nofollow" in rel.lower().replace(",", " ").split() else None


def _source_links(root: Element, follow_forms: bool, tags: list[str]) -> Iterator[RawLink]:
    for element in root.iter_elements(tags) if tags else ():
        tag, attr = element.tag, element.attr
        reference = attr("href" if tag in ("area", "link") else "action" if tag == "form" else "src")
        if not reference:
            continue
        if tag == "form":
            posts = (attr("method") or "get").strip().lower() != "get"
            yield reference, "", "S" if posts else "L", "post_form" if posts else None if follow_forms else "form"
        elif tag == "area":
            yield reference, squeeze(attr("alt") or "")[:MAX_ANCHOR], "L", _nofollow(attr("rel") or "")
        elif tag in ("frame", "iframe"):
            yield reference, "", "E", None
        elif tag == "link" and _leads_to_page(element):
            yield reference, "", "I", _nofollow(attr("rel") or "")
        else:
            yield reference, squeeze(attr("alt") or "")[:MAX_ANCHOR] if tag == "img" else "", "E", "embed"


def _leads_to_page(link: Element) -> bool:
    relations = (link.attr("rel") or "").lower().split()
    return not _NAVIGATION.isdisjoint(relations) or ("alternate" in relations and bool(link.attr("hreflang")))


def _visible_text(root: Element) -> str:
    for element in list(root.iter_elements(_AS_BLOCKS)):
        element.tag = "div"
    return root.to_text(_PLAIN)
