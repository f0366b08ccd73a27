"""Nutch's URL filter and normaliser files, read as they are. Each gives a plain filter or normaliser."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from lakecrawl.errors import CrawlError
from lakecrawl.settings.schema import NutchSettings
from lakecrawl.urls.hosts import address_of, domain_of, host_of

MAX_FILE_BYTES = 256 * 2**20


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
                only_for = line[1:].strip().lower() if line[0] == ">" else None
            elif line[0] in "+-":
                rules.append((only_for, line[0] == "+", java_regex(line[1:], f"{path} line {number}")))
            elif not line[0].isspace():
                raise CrawlError(f"{path} line {number} must start with +, - or #: {line[:80]}")
        return cls(tuple(rules))

    def deciding_rule(self, url: str) -> tuple[bool, str | None]:
        for only_for, accepts, pattern in self.rules:
            if (not only_for or only_for in _host_and_domain(url)) and pattern.search(url):
                return accepts, pattern.pattern
        return False, None

    def __call__(self, url: str) -> str | None:
        return None if self.deciding_rule(url)[0] else "regex_urlfilter"


@dataclass(frozen=True)
class DomainFilter:
    """A name matches a URL's host, its registered domain or its public suffix, and nothing between those."""

    names: frozenset[str]
    allow: bool

    def __repr__(self) -> str:
        return f"DomainFilter {self.allow} {sorted(self.names)}"  # the same in every process

    def __call__(self, url: str) -> str | None:
        host, domain = _host_and_domain(url)
        suffix = host if address_of(host) else domain.partition(".")[2] or host
        if not self.names or self.names.isdisjoint((host, domain, suffix)) != self.allow:
            return None
        return "domain_urlfilter" if self.allow else "domain_denylist"


@dataclass(frozen=True)
class PrefixFilter:
    prefixes: tuple[str, ...]

    def __call__(self, url: str) -> str | None:
        return None if url.startswith(self.prefixes) else "prefix_urlfilter"


@dataclass(frozen=True)
class SuffixFilter:
    """The last line that starts with a sign makes the suffixes a deny list (+) or an allow list (-).

    The flags of all such lines add up: I ignores case, and P looks only at the path.
    """

    mode: str
    suffixes: tuple[str, ...]

    @classmethod
    def read(cls, path: str) -> "SuffixFilter":
        lines = [line.strip() for _, line in _lines(path)]
        signed = ["-", *(line for line in lines if line[0] in "+-")]
        mode = signed[-1][0] + "".join(flag for flag in "IP" if flag in "".join(signed))
        return cls(mode, tuple(line.lower() if "I" in mode else line for line in lines if line[0] not in "+-"))

    def __call__(self, url: str) -> str | None:
        text = url[url.index("/", 8) :].partition("?")[0] if "P" in self.mode else url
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


def _host_and_domain(url: str) -> tuple[str, str]:
    host = host_of(url)
    return host, domain_of(host)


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
        return ElementTree.fromstring(_bytes(path).lstrip())  # as bytes, since XML names its own encoding
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise CrawlError(f"{path} is not valid XML: {error}") from None


def _bytes(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise CrawlError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        raise CrawlError(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB, the limit for a Nutch file")
    return data


def _text(path: str | Path) -> str:
    try:
        return _bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise CrawlError(f"{path} is not UTF-8 text", fix="save it as UTF-8") from None


def _lines(path: str) -> list[tuple[int, str]]:
    """Without blank lines and comments. No normalised URL has a space, so one at a line's end is a slip."""
    numbered = enumerate(map(str.rstrip, _text(path).splitlines()), 1)
    return [(number, line) for number, line in numbered if line and not line.lstrip().startswith("#")]


def _words(path: str) -> list[str]:
    return [line.strip().lower().strip(".") for _, line in _lines(path)]
