"""Signatures tell whether a page has changed, or copies another.

The kinds are Nutch's. The hash is XXH3-128, because MD5 would take a tenth of the time that a page costs.
"""

import re
from collections import Counter

from xxhash import xxh3_128_hexdigest

QUANT_RATE = 0.01

_WORD = re.compile(r"[^\W_]{3,}")


def signature(kind: str, url: str, body: bytes, text: str) -> str:
    """An empty text or profile falls back to the body, and an empty body to the URL, so they match nothing else."""
    summary = "" if kind == "body" else text if kind == "text" else text_profile(text)
    return xxh3_128_hexdigest(summary.encode() or body or url.encode())


def text_profile(text: str) -> str:
    """The frequent words with their counts rounded down, so that small edits do not show."""
    counts = Counter(_WORD.findall(text.lower()))
    top = max(counts.values(), default=0)
    step = max(int(top * QUANT_RATE + 0.5), 2 if top > 1 else 1)
    rounded = sorted((-(count // step * step), word) for word, count in counts.items() if count >= step)
    return "\n".join(f"{word} {-count}" for count, word in rounded)
