"""Recognise links that act on a site, and links to its tools, by the rules in link_rules.toml."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote, unquote_plus

from xxhash import xxh32_hexdigest

UNSAFE_ACTION = "unsafe_action"
NOT_CONTENT = "not_content"
ADMIN_AREA = "administration area"
# Patterns see this much of a path or parameter, so that none can take long.
MAX_PART = 400
MAX_ANCHOR = 40

_TABLE = Path(__file__).with_suffix(".toml")


@dataclass(frozen=True)
class Rule:
    """One entry of the table, which explains the fields."""

    name: str
    reason: str
    path: str | None = None
    parameter: str | None = None
    beside: str | None = None
    anchor: str | None = None
    query: bool | None = None
    signed_in: bool | None = None
    prose: bool | None = None
    redirect: bool | None = None

    @cached_property
    def path_pattern(self) -> re.Pattern[str]:
        return pattern(self.path or "")

    @cached_property
    def parameter_pattern(self) -> re.Pattern[str]:
        return pattern(self.parameter or "")


def matching_rules(url: str, *, signed_in: bool, redirect: bool = False, anchor: str | None = None) -> Iterator[Rule]:
    """Yield the rules that a normalised URL matches. Given an `anchor`, only those that are about a link's text."""
    path, mark, query = url[url.index("/", 8) :].partition("?")
    path = unquote(path).lower()[-MAX_PART:]
    if not mark and anchor is None and not _any_path(signed_in, redirect).search(path):
        return  # most links end here
    parameters = [_parameter(text) for text in re.split("[&;]", query)] if mark else []
    for rule in _rules_for(signed_in, redirect, bool(mark), anchor is not None):
        if (
            (anchor is None or pattern(rule.anchor).fullmatch(_label(anchor)))
            and (rule.parameter is None or any(map(rule.parameter_pattern.fullmatch, parameters)))
            and (rule.beside is None or any(map(pattern(rule.beside).fullmatch, parameters)))
            and (rule.path is None or rule.path_pattern.search(path))
            and (rule.prose is None or rule.prose == bool(pattern("/<prose>/").search(path)))
        ):
            yield rule


@lru_cache(maxsize=4096)
def may_name_action(anchor: str) -> bool:
    """A quick test of whether any rule about a link's text could match."""
    return len(anchor) <= MAX_ANCHOR and bool(_any_anchor().fullmatch(_label(anchor)))


def is_sign_in_url(url: str) -> bool:
    """Whether the URL looks like that of a sign-in form."""
    return bool(pattern(SIGN_IN_URL).search(unquote(url[:MAX_PART]).lower()))


SIGN_IN_URL = (
    r"//(?:login|signin|sso|auth|accounts)\.|/(?:wp-|<special>:\w{0,12}|user_?|service)?<sign_in><suffix>/?(?:[?]|$)"
    r"|/(?:oauth2?|openid-connect)/(?:v[\d.]+/)?auth|/sessions?/new|[?&](?:<action>=<sign_in>(?:&|$)|samlrequest=)"
    r"|[?&]title=<special>:\w{0,12}<sign_in>"
)


@cache
def pattern(text: str) -> re.Pattern[str]:
    """Compile a regex in which <name> stands for one of the table's lists of words."""
    words = _table()["words"]
    return re.compile(re.sub(r"<([a-z_]+)>", lambda name: f"(?:{_alternatives(words[name[1]])})", text), re.S)


def table_digest() -> str:
    return xxh32_hexdigest(repr(_table()).encode())


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(_TABLE.read_text("utf-8"))


@cache
def _rules_for(signed_in: bool, redirect: bool, query: bool, by_anchor: bool) -> list[Rule]:
    return [
        rule
        for rule in (Rule(**entry) for entry in _table()["rules"])
        if (rule.anchor is not None) == by_anchor
        and (query or rule.parameter is None)
        and all(
            wanted in (None, given)
            for wanted, given in ((rule.signed_in, signed_in), (rule.redirect, redirect), (rule.query, query))
        )
    ]


@cache
def _any_path(signed_in: bool, redirect: bool) -> re.Pattern[str]:
    """One regex for all the rules that can match without a query. It is tried only at each slash."""
    paths = "|".join(str(rule.path) for rule in _rules_for(signed_in, redirect, False, False))
    return pattern(f"/(?<=(?={paths})/)")


@cache
def _any_anchor() -> re.Pattern[str]:
    return pattern("|".join({entry["anchor"] for entry in _table()["rules"] if "anchor" in entry}))


def _alternatives(words: str) -> str:
    if words.startswith("("):  # already a regex
        return words
    # Grouped by first letter, so that a search need not try every word.
    spellings = sorted("[ _-]?".join(word.split()) for word in words.split(","))
    groups = groupby(spellings, lambda word: word[0])
    return "|".join(f"{first}(?:{'|'.join(word[1:] for word in group)})" for first, group in groups)


def _parameter(text: str) -> str:
    name, _, value = unquote_plus(text).lower().partition("=")
    return f"{name}={value}"[:MAX_PART]


def _label(anchor: str) -> str:
    """A link's text without the arrows, icons and brackets around it."""
    return re.sub(r"^\W+|[^\w)]+$", "", anchor.lower())
