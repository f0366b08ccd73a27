"""Read the properties of Hadoop configuration files, such as nutch-site.xml."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit
from xml.etree.ElementTree import Element

from lakecrawl.errors import CrawlError
from lakecrawl.urls.nutch_files import read_xml

MAX_INCLUDES = 100
MAX_EXPANSIONS = 20  # as in Hadoop
MAX_VALUE_CHARS = 2**20
VARIABLE = re.compile(r"\$\{([^}$\s]+)\}")


class Property(NamedTuple):
    value: str
    # The file that set it, or that includes the one that did.
    file: Path


def read_properties(files: list[Path]) -> dict[str, Property]:
    """A later value replaces an earlier one, unless that is final. An empty value sets nothing."""
    found: dict[str, Property] = {}
    final = set()
    for file in files:
        root = read_xml(file)
        if _tag(root) != "configuration":
            raise CrawlError(f"{file} must hold a <configuration>, and holds a <{_tag(root)}>")
        for entry in _entries(root, file, []):
            fields = entry.attrib | {_tag(child): "".join(child.itertext()) for child in entry}
            name, value = fields.get("name", "").strip(), fields.get("value", "").strip()
            if value and not name:
                raise CrawlError(f"{file} has a <property> without a <name>")
            if value and name not in final:
                found[name] = Property(value, file)
            if fields.get("final", "").strip() == "true":
                final.add(name)
    return {name: entry._replace(value=_expanded(name, found)) for name, entry in found.items()}


def _tag(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _entries(element: Element, file: Path, included: list[Path]) -> Iterator[Element]:
    """The property elements in document order, with those of included files."""
    if _tag(element) == "property":
        if any(_tag(inner) in ("include", "property") for child in element for inner in child.iter()):
            raise CrawlError(f"{file} has an include or a property inside a <property>", fix="write the value there")
        yield element
    elif _tag(element) == "include":
        yield from _included_entries(element, file, included)
    else:
        for child in element:
            yield from _entries(child, file, included)


def _included_entries(include: Element, file: Path, included: list[Path]) -> Iterator[Element]:
    href = include.get("href", "")
    if re.match(r"(?!file:)\w+:", href) or "xpointer" in include.attrib or include.get("parse", "xml") != "xml":
        raise CrawlError(f"{file} includes {href}; only whole local XML files are read", fix="copy its properties in")
    target = file.parent / (unquote(urlsplit(href).path) if href.startswith("file:") else href)
    fallback = next((child for child in include if _tag(child) == "fallback"), None)
    if fallback is not None and not target.is_file():
        yield from _entries(fallback, file, included)
        return
    included.append(target)
    if len(included) > MAX_INCLUDES:
        raise CrawlError(f"{file} includes itself, or there are over {MAX_INCLUDES} includes")
    yield from _entries(read_xml(target), target, included)


def _expanded(name: str, found: dict[str, Property]) -> str:
    """Replace each ${name} that a property defines. Others stay as they are."""
    text = found[name].value
    for _ in range(MAX_EXPANSIONS):
        if sum(len(found[used].value) for used in VARIABLE.findall(text) if used in found) > MAX_VALUE_CHARS:
            raise CrawlError(f"{name} expands to over {MAX_VALUE_CHARS:,} characters")
        text = VARIABLE.sub(lambda used: found[used[1]].value if used[1] in found else used[0], text)
    return text
