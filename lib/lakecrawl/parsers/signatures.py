"""Signatures tell whether a page has changed, or copies another.

Apart from `content`, the kinds are Nutch's. The hash is XXH3-128, because MD5 would take a tenth of the time
that a page costs.
"""

import re
from collections import Counter

from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from lakecrawl.parsers.html import Document

QUANT_RATE = 0.01
SHORT_TEXT = 1500

_WORD = re.compile(r"[^\W_]{3,}")
# A request id, a time or an address.
_GENERATED = re.compile(r"\b(?=[a-z-]{0,40}+\d)[0-9a-z:.-]{6,}", re.I | re.ASCII)
# In a query: a token, a timestamp or a random number, as against an id that somebody counted up to.
_VOLATILE_VALUE = re.compile(r"(?<=[?&=])(?:[\d.]{9,}|(?=[\w%+/-]{0,40}?\d)[\w%+/.-]{10,}|[\w%+/-]{20,})=*(?![^&\n])")
_SESSION_IN_PATH = re.compile(r";\w*sess\w*=[^?\n]*", re.I)
_FRAGMENT = re.compile("#.*")
_QUERY = re.compile(r"\?.*")
_CODE = re.compile(r"\.(?:m?js|css|woff2?|ico|json|webmanifest)\b")
_STATED = ("description", "robots", "refresh")


def signature(kind: str, url: str, body: bytes, document: Document) -> str:
    """An empty text or profile falls back to the body, and an empty body to the URL, so they match nothing else."""
    if kind == "content":
        # Only HTML has a layout. What sets one shell of a JavaScript app apart from another is in its scripts.
        summary = content_of(document) if document.layout and document.text and not document.needs_javascript else ""
    else:
        summary = "" if kind == "body" else document.text if kind == "text" else text_profile(document.text)
    return xxh3_128_hexdigest(summary.encode(errors="replace") or body or url.encode())


def content_of(document: Document) -> str:
    """What a reader gets: the text, and where links and pictures lead. Needs the document's links."""
    targets = [target for target, _, _, rule in document.links if rule is None or rule == "nofollow"]
    targets += [target for target, _, _, rule in document.links if rule == "embed" and not _CODE.search(target)]
    steady = "\n".join(targets)
    if "#" in steady:
        steady = _FRAGMENT.sub("", steady)
    if ";" in steady:
        steady = _SESSION_IN_PATH.sub("", steady)
    if "?" in steady:
        steady = _QUERY.sub(lambda query: _VOLATILE_VALUE.sub("", query[0]), steady)
    return "\n".join(
        [document.title or "", str(document.layout), *(document.meta.get(name, "") for name in _STATED), steady]
    )


def fingerprint(url: str, text: str) -> int | None:
    """Hash the text without what a notice says of the request: its path and, in a short text, generated ids."""
    path = url[url.index("/", 8) :]
    if len(path) > 1:
        text = text.replace(path, "")
    steady = _GENERATED.sub("", text) if len(text) <= SHORT_TEXT else text
    return xxh3_64_intdigest(steady.encode(errors="replace")) >> 1 if text else None


def text_profile(text: str) -> str:
    """The frequent words with their counts rounded down, so that small edits do not show."""
    counts = Counter(_WORD.findall(text.lower()))
    top = max(counts.values(), default=0)
    step = max(int(top * QUANT_RATE + 0.5), 2 if top > 1 else 1)
    rounded = sorted((-(count // step * step), word) for word, count in counts.items() if count >= step)
    return "\n".join(f"{word} {-count}" for count, word in rounded)
