"""Nutch's URL filter and normaliser files, read as they are. Each gives a plain filter or normaliser."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from lakecrawl.errors import CrawlError
from lakecrawl.settings.schema import NutchSettings
from lakecrawl.urls.hosts import host_and_parents, host_of


def filters_of(files: NutchSettings) -> list[Any]:
    readers: dict[str, Any] = {
        "regex_urlfilter": RegexFilter.read,
        "domain_urlfilter": lambda path: DomainFilter(frozenset(_words(path)), allow=True),
        "domain_denylist": lambda path: DomainFilter(frozenset(_words(path)), allow=False),
        "prefix_urlfilter": lambda path: PrefixFilter(tuple(line.strip() for _, line in _lines(path))),
        "suffix_urlfilter": SuffixFilter.read,
    }
    return [read(path) for name, read in readers.items() if (path := getattr(files, name))]


@dataclass(frozen=True)
class RegexFilter:
    """The first rule that matches decides, and a URL that matches none is refused."""

    rules: tuple[tuple[str | None, bool, Any], ...]

    @classmethod
    def read(cls, path: str) -> "RegexFilter":
        rules, only_for = [], None
        for number, line in _lines(path):
            if line[0] in "<>":
                only_for = line[1:].strip().lower() or None
            elif line[0] in "+-":
                rules.append((only_for, line[0] == "+", java_regex(line[1:], f"{path} line {number}")))
            elif not line[0].isspace():
                raise CrawlError(f"{path} line {number} must start with +, - or #: {line[:80]}")
        return cls(tuple(rules))

    def deciding_rule(self, url: str) -> tuple[bool, str | None]:
        for only_for, accepts, pattern in self.rules:
            if (not only_for or only_for in host_and_parents(host_of(url))) and pattern.search(url):
                return accepts, pattern.pattern
        return False, None

    def __call__(self, url: str) -> str | None:
        return None if self.deciding_rule(url)[0] else "regex_urlfilter"


@dataclass(frozen=True)
class DomainFilter:
    names: frozenset[str]
    allow: bool

    def __repr__(self) -> str:
        return f"{self.allow} {sorted(self.names)}"  # the same in every process

    def __call__(self, url: str) -> str | None:
        if not self.names or self.names.isdisjoint(host_and_parents(host_of(url))) != self.allow:
            return None
        return "domain_urlfilter" if self.allow else "domain_denylist"


@dataclass(frozen=True)
class PrefixFilter:
    prefixes: tuple[str, ...]

    def __call__(self, url: str) -> str | None:
        return None if url.startswith(self.prefixes) else "prefix_urlfilter"


@dataclass(frozen=True)
class SuffixFilter:
    """A line `+` makes the suffixes a deny list. On it, or on `-`, I ignores case and P looks only at the path."""

    mode: str
    suffixes: tuple[str, ...]

    @classmethod
    def read(cls, path: str) -> "SuffixFilter":
        lines = [line.strip() for _, line in _lines(path)]
        mode = ["-", *(line for line in lines if line[0] in "+-")][-1]
        return cls(mode, tuple(line.lower() if "I" in mode else line for line in lines if line[0] not in "+-"))

    def __call__(self, url: str) -> str | None:
        text = url.partition("?")[0] if "P" in self.mode else url
        listed = (text.lower() if "I" in self.mode else text).endswith(self.suffixes)
        return "suffix_urlfilter" if listed == (self.mode[0] == "+") else None


@dataclass(frozen=True)
class RegexNormaliser:
    rules: tuple[tuple[Any, str], ...]

    @classmethod
    def read(cls, path: str) -> "RegexNormaliser":
        rules = [rule for rule in read_xml(path).iter("regex") if rule.findtext("pattern")]
        return cls(
            tuple(
                (java_regex(r.findtext("pattern", ""), path), _template(r.findtext("substitution", ""))) for r in rules
            )
        )

    def __call__(self, url: str) -> str:
        for pattern, template in self.rules:
            url = pattern.sub(template, url)
        return url


def java_regex(pattern: str, where: str) -> Any:
    import regex  # unlike re, it has Java's \p{...}, && and flags in mid-pattern

    pattern = re.sub(r"\\Q(.*?)(?:\\E|$)|\\k<(\w+)>|\\.", lambda m: _translated(m, regex.escape), pattern)
    try:
        return regex.compile(pattern, regex.V1 | regex.ASCII)
    except regex.error as error:
        raise CrawlError(f"{where}: {pattern} is not a regular expression: {error}") from None


def _translated(found: re.Match[str], escape: Any) -> str:
    return escape(found[1]) if found[1] is not None else f"(?P={found[2]})" if found[2] else found[0]


def _template(substitution: str) -> str:
    """Java's $1 and backslash escapes, as Python writes them."""
    return re.sub(
        r"\$(\d)|\$\{(\w+)\}|\\(.)",
        lambda m: m[3].replace("\\", "\\\\") if m[3] else f"\\g<{m[1] or m[2]}>",
        substitution,
    )


def read_xml(path: str | Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(_text(path).lstrip())
    except ElementTree.ParseError as error:
        raise CrawlError(f"{path} is not valid XML: {error}") from None


def _text(path: str | Path) -> str:
    try:
        return Path(path).read_text("utf-8-sig")
    except OSError as error:
        raise CrawlError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CrawlError(f"{path} is not UTF-8 text", fix="save it as UTF-8") from None


def _lines(path: str) -> list[tuple[int, str]]:
    """Without blank lines and comments. No normalised URL has a space, so one at a line's end is a slip."""
    numbered = enumerate(map(str.rstrip, _text(path).splitlines()), 1)
    return [(number, line) for number, line in numbered if line and not line.lstrip().startswith("#")]


def _words(path: str) -> list[str]:
    return [line.strip().lower().strip(".") for _, line in _lines(path)]
