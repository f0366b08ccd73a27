"""Take text, metadata and raw links from an HTML tree."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import lru_cache
from itertools import chain, tee
from typing import Any
from urllib.parse import urljoin

import turbohtml
from turbohtml import Element, PlainText
from xxhash import xxh3_64_intdigest

from lakecrawl.parsers import navigation, scripted_links
from lakecrawl.parsers.dates import parse_date

MAX_ANCHOR = 200
MAX_META = 4096
MAX_META_TAGS = 500
MAX_SHELL_TEXT = 250
MAX_STUB_LINKS = 5
MAX_SRCDOC_NESTING = 3

# Reference as written, anchor text, hop letter, and the rule that forbids following it.
RawLink = tuple[str, str, str, str | None]

_SOURCE_TAGS = ("area", "embed", "form", "frame", "iframe", "img", "link", "object", "script", "select", "source")
_SOURCE_ATTRIBUTES = {"area": "href", "link": "href", "form": "action", "object": "data"}
_DOCUMENT_TYPE = re.compile(r"html|pdf|text/plain|wordprocessingml", re.I)
_DOCUMENT_PATH = re.compile(r"(?:\.(?:[sx]?html?|php|aspx?|jsp|pdf|txt|docx)|(?:^|/)[^./]*+)\Z", re.I)
_FEED_TYPE = re.compile(r"rss|atom|rdf|json", re.I)
_SCRIPT_TYPE = re.compile(r"\A\Z|script|module", re.I)
_NAVIGATION = frozenset(["next", "prev", "previous", "canonical"])
_NOT_TEXT = ("script", "style", "template", "title", "iframe", "noembed", "noframes")
# The renderer would pad, number or run together the text of these.
_AS_BLOCKS = ("table", "caption", "tr", "td", "th", "ol", "option", "button", "legend", "textarea", "blockquote")
_OTHER_SPACES = [space for space in map(chr, range(0x3001)) if space.isspace() and space not in " \n"]
_PLAIN = PlainText(layout="strict", bullet="")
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
    # Where a stub sends its reader at once by other means than meta["refresh"], as written.
    redirect: str | None = None
    # A hash of the text with its indentation and blank lines, which `text` has lost.
    layout: int = 0


def extract(
    root: Element, *, ignore_tags: Collection[str] = (), follow_forms: bool = False, agent: str = ""
) -> Document:
    """Read a page's text, metadata and links. Takes the tree apart as it goes."""
    _drop(root, ("template",))
    meta = _meta(root, agent.lower())
    titles = (element for element in root.iter_elements("title") if not element.closest("svg"))
    title = next((squeeze(element.text)[:MAX_META] for element in titles), None)
    links, dropped = _take_links(root, ignore_tags, follow_forms)
    scripts = [element for element in dropped if element.tag == "script"]
    # Most pages name both in their meta tags, and are spared reading their JSON-LD.
    for_author, for_date = tee(_json_ld(scripts))
    authors = chain(map(meta.get, _AUTHOR_KEYS), (_name(item.get("author")) for item in for_author))
    published_at = _published_at(root, meta, for_date)
    text = tidy_lines(untidy := _visible_text(root))
    document = Document(
        text="\n".join(filter(None, [title, text])),
        title=title or None,
        author=next((name for name in authors if name and not name.startswith("http")), None),
        published_at=published_at,
        meta=meta,
        links=links,
        layout=xxh3_64_intdigest(untidy.encode(errors="replace")),
    )
    if len(text) <= MAX_SHELL_TEXT and sum(rule is None for *_, rule in links) <= MAX_STUB_LINKS:
        is_shell = bool(scripts) and _is_shell(text, links)
        _add_stub_targets(document, root, [] if "script" in ignore_tags else scripts)
        document.needs_javascript = is_shell and not (document.redirect and "javascript" not in text.lower())
    return document


def _published_at(root: Element, meta: dict[str, str], linked_data: Iterable[dict[str, Any]]) -> datetime | None:
    dates = chain(map(meta.get, _DATE_KEYS + _DATE_KEYS_RARE), (item.get("datePublished") for item in linked_data))
    written = []
    for date in (date for date in dates if isinstance(date, str)):
        # A year or a month alone is the last resort.
        if len(date) > len("2024-05") and (exact := parse_date(date)):
            return exact
        written.append(date)
    time = root.select_one("time[datetime][pubdate], [itemprop=datePublished][datetime], article time[datetime]")
    return next(filter(None, map(parse_date, [time and time.attr("datetime"), *written])), None)


def _add_stub_targets(document: Document, root: Element, scripts: list[Element]) -> None:
    """Add where a page with next to no content sends its reader, by a script or a refresh in `noscript`."""
    sources = [script.text for script in scripts if _SCRIPT_TYPE.search(script.attr("type") or "")]
    sources += [body.attr("onload") or "" for body in root.select("body[onload]")]
    redirects = list(filter(None, map(navigation.script_redirect, sources)))
    targets = list(scripted_links.in_scripts(sources))
    for element in root.select('noscript meta[http-equiv="refresh" i]'):
        if (refresh := navigation.parse_refresh(element.attr("content") or "")) and refresh.reference:
            if refresh.is_instant:
                redirects.append(refresh.reference)
            else:
                targets.append((refresh.reference, None))
    document.redirect = redirects[0] if redirects else None
    document.links += [(target, "", "L", rule) for target, rule in targets if target != document.redirect]


def _is_shell(text: str, links: list[RawLink]) -> bool:
    """Next to nothing to read or follow, or only a plea to turn JavaScript on."""
    if len(text) > MAX_SHELL_TEXT or sum(rule is None for *_, rule in links) > 2:
        return False
    return len(text) < MAX_SHELL_TEXT // 10 or "javascript" in text.lower()


def squeeze(text: str) -> str:
    return " ".join(text.split())


def tidy_lines(text: str) -> str:
    # Searching for each kind of space is far quicker than looking at each character.
    for space in _OTHER_SPACES:
        if space in text:
            text = text.replace(space, " ")
    lines = filter(None, map(str.strip, text.split("\n")))
    if "  " not in text:
        return "\n".join(lines)
    return "\n".join([squeeze(line) if "  " in line else line for line in lines])


def storable(text: str) -> str:
    """Without lone surrogates, which JSON and PDF can hold and UTF-8 cannot."""
    return text.encode("utf-8", "replace").decode()


def json_ld(root: Element) -> list[dict[str, Any]]:
    return list(_json_ld(root.iter_elements("script")))


def _json_ld(scripts: Iterable[Element]) -> Iterator[dict[str, Any]]:
    for script in scripts:
        if (script.attr("type") or "").lower() != "application/ld+json":
            continue
        try:
            value = json.loads(script.text, strict=False)
        except (ValueError, RecursionError):
            continue
        if isinstance(value, dict) and isinstance(value.get("@graph"), list):
            value = value["@graph"]
        yield from (item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict))


def _name(author: Any) -> str | None:
    people = author if isinstance(author, list) else [author]
    names = [person.get("name") if isinstance(person, dict) else person for person in people]
    return storable(", ".join(squeeze(name) for name in names if isinstance(name, str)))[:MAX_META] or None


def _drop(root: Element, tags: tuple[str, ...]) -> list[Element]:
    elements = list(root.iter_elements(tags))
    for element in elements:
        element.extract()
    return elements


def _meta(root: Element, agent: str) -> dict[str, str]:
    meta: dict[str, str] = {}
    for element in root.iter_elements(("meta", "base")):
        attr = element.attr
        content = attr("content")
        if content is None:
            if element.tag == "base" and (href := attr("href")) is not None:
                meta.setdefault("base", href)
            continue
        name = (attr("http-equiv") or attr("name") or attr("property") or attr("itemprop") or "").strip().lower()
        if not name or name in ("base", "canonical", "lang", "set-cookie"):
            continue
        if name == "refresh" and (
            not attr("http-equiv") or element.closest("noscript") or not navigation.parse_refresh(content)
        ):
            continue
        is_for_us = name in ("robots", agent)
        if is_for_us and name in meta:
            meta[name] = f"{meta[name]}, {content}"[-MAX_META:]
        elif len(meta) < MAX_META_TAGS or is_for_us:
            meta.setdefault(name[:MAX_ANCHOR], content.strip()[:MAX_META])
    if language := root.attr("lang") or root.attr("xml:lang"):
        meta["lang"] = language[:MAX_ANCHOR]
    head = next(root.iter_elements("head"), None)
    if head and (canonical := head.select_one("link[rel~=canonical i][href]")):
        meta["canonical"] = canonical.attr("href") or ""
    return meta


def _take_links(
    root: Element, ignore_tags: Collection[str], follow_forms: bool, nesting: int = 0
) -> tuple[list[RawLink], list[Element]]:
    """Collect every link, and remove the elements that show no text. Returns both."""
    links = list(_source_links(root, ignore_tags, follow_forms, nesting))
    dropped = _drop(root, _NOT_TEXT)
    if "a" not in ignore_tags:
        links[:0] = _anchors(root)
    links += [_scripted(*found) for found in scripted_links.find(root) if found[0].tag not in ignore_tags]
    return links, dropped


def _scripted(element: Element, reference: str, rule: str | None) -> RawLink:
    anchor = squeeze(element.text[: 10 * MAX_ANCHOR]) or squeeze(element.attr("value") or element.attr("alt") or "")
    return reference, anchor[:MAX_ANCHOR], "L", rule or _nofollow(element.attr("rel") or "")


def _anchors(root: Element) -> list[RawLink]:
    links: list[RawLink] = []
    first: dict[str, RawLink] = {}  # a link that comes again keeps its first anchor text
    acting = scripted_links.acting_anchors(root)
    for element in root.iter_elements("a"):
        href = element.attr("href")
        if href is None and (href := element.attr("xlink:href")) is None:
            continue
        link, rel = first.get(href), element.attr("rel")
        rule = (acting and acting.get(element)) or (_nofollow(rel) if rel else None)
        if link is None or not link[1] or link[3] != rule:
            anchor = " ".join(element.text.split())
            if not anchor:
                anchor = squeeze(" ".join([image.attr("alt") or "" for image in element.iter_elements("img")]))
            link = first[href] = (href, anchor[:MAX_ANCHOR], "L", rule)
        links.append(link)
    return links


@lru_cache(maxsize=256)
def _nofollow(rel: str) -> str | None:
    return "nofollow" if "nofollow" in rel.lower().replace(",", " ").split() else None


def _source_links(root: Element, ignore_tags: Collection[str], follow_forms: bool, nesting: int) -> Iterator[RawLink]:
    tags = [tag for tag in _SOURCE_TAGS if tag not in ignore_tags] if ignore_tags else _SOURCE_TAGS
    for element in root.iter_elements(tags):
        tag, attr = element.tag, element.attr
        if tag in ("img", "script", "source"):  # by far the most
            if reference := attr("src"):
                alt = tag == "img" and attr("alt")
                yield reference, squeeze(alt)[:MAX_ANCHOR] if alt else "", "E", "embed"
            continue
        if tag == "iframe" and (markup := attr("srcdoc")) and nesting < MAX_SRCDOC_NESTING:
            yield from _srcdoc_links(markup, ignore_tags, follow_forms, nesting + 1)
        reference = attr(_SOURCE_ATTRIBUTES.get(tag, "src"))
        if not reference:
            if tag == "select":
                yield from (_scripted(*found) for found in scripted_links.in_jump_menu(element))
            continue
        if tag == "form":
            posts = (attr("method") or "get").strip().lower() != "get"
            yield reference, "", "S" if posts else "L", "post_form" if posts else None if follow_forms else "form"
        elif tag == "area":
            yield reference, squeeze(attr("alt") or "")[:MAX_ANCHOR], "L", _nofollow(attr("rel") or "")
        elif tag in ("frame", "iframe") or (tag in ("object", "embed") and _is_document(reference, attr("type"))):
            yield reference, "", "E", None
        elif tag == "link" and leads_to_page(attr):
            yield reference, "", "I", _nofollow(attr("rel") or "")
        else:
            yield reference, "", "E", "embed"


def _srcdoc_links(markup: str, ignore_tags: Collection[str], follow_forms: bool, nesting: int) -> Iterator[RawLink]:
    root = turbohtml.parse(markup, positions=False).root
    assert root is not None
    _drop(root, ("template",))
    base = _meta(root, "").get("base")
    for reference, anchor, hop, rule in _take_links(root, ignore_tags, follow_forms, nesting)[0]:
        with suppress(ValueError):
            yield urljoin(base, reference) if base else reference, anchor, hop, rule


def _is_document(reference: str, media_type: str | None) -> bool:
    path = reference.partition("#")[0].partition("?")[0].strip()
    return bool(_DOCUMENT_TYPE.search(media_type) if media_type else _DOCUMENT_PATH.search(path))


def leads_to_page(attribute: Callable[[str], str | None]) -> bool:
    """Tell whether a `link` element or Link header with these attributes names another page, and not a feed."""
    relations = _relations(attribute("rel") or "")
    if "alternate" in relations and attribute("hreflang") and not _FEED_TYPE.search(attribute("type") or ""):
        return True
    return not _NAVIGATION.isdisjoint(relations)


@lru_cache(maxsize=256)
def _relations(rel: str) -> frozenset[str]:
    return frozenset(rel.lower().split())


def _visible_text(root: Element) -> str:
    for element in list(root.iter_elements(_AS_BLOCKS)):
        element.tag = "div"
    return root.to_text(_PLAIN)
