"""Tell whether a page says much the same as the page that it names as canonical."""

import re
from itertools import pairwise

# It may add a greeting or a line such as "Print view": this many words and this share, or else only the second share.
FEW_WORDS = 30
SMALL_SHARE = 0.25
TINY_SHARE = 0.03

# Scripts without spaces count by the character.
_WORD = re.compile(r"[\u0e00-\u0eff\u3040-\u9fff]|[^\W\u0e00-\u0eff\u3040-\u9fff]+")
_LATER_PAGE = re.compile(
    r"[?&;](?:\w*page\w*|pg|pn|p|start|offset|skip|from)=(?![01](?:&|$))\d|/(?:page|p|seite)[/_-]?(?![01]\b)\d+|/\d{1,3}/?$",
    re.I,
)


def adds_nothing(url: str, text: str, canonical: str, canonical_text: str) -> bool:
    """Whether next to nothing would be lost by keeping only the canonical page."""
    # A broken template makes every page name the home page, which may quote them.
    if canonical.count("/") == 3 and canonical[-1] == "/" and not _is_covered(canonical_text, text, strictly=False):
        return False
    # The last page of a thread may hold one short post.
    is_later_page = bool(set(_LATER_PAGE.findall(url)) - set(_LATER_PAGE.findall(canonical)))
    return _is_covered(text, canonical_text, strictly=is_later_page)


def _is_covered(text: str, other: str, *, strictly: bool) -> bool:
    known_lines = set(other.split("\n"))
    own_lines = [line for line in text.split("\n") if line not in known_lines]
    if strictly or not own_lines:
        return not own_lines
    known = {pair for line in known_lines for pair in _word_pairs(line)}
    new = sum(pair not in known for line in own_lines for pair in _word_pairs(line))
    words = len(_WORD.findall(text))
    return new <= max(min(FEW_WORDS, SMALL_SHARE * words), TINY_SHARE * words)


def _word_pairs(line: str) -> list[tuple[str, str]]:
    return list(pairwise(["", *_WORD.findall(line.lower())]))
