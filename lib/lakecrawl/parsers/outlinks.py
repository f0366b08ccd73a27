"""Turn a page's raw links into distinct outlinks, each followed or skipped for a reason."""

import re
from collections import Counter
from dataclasses import dataclass, field
from urllib.parse import quote

import webencodings
from xxhash import xxh32_intdigest

from lakecrawl.datum import Datum
from lakecrawl.parsers.html import RawLink
from lakecrawl.parsers.scripted_links import OTHER_METHOD
from lakecrawl.urls import link_rules, traps
from lakecrawl.urls.hosts import origin_of
from lakecrawl.urls.link_rules import UNSAFE_ACTION
from lakecrawl.urls.normalise import has_other_scheme, has_session_id
from lakecrawl.urls.policy import LinkPolicy

MAX_LISTED_URL = 8192

# One plain link to the same URL is enough to overrule these.
_WEAK_RULES = ("nofollow", "embed", "form", "post_form", OTHER_METHOD)
_ACTING = frozenset([UNSAFE_ACTION, OTHER_METHOD])
_NUMBER = re.compile(r"\d+")


@dataclass(slots=True)
class Outlinks:
    """Parallel lists, which cross a pipe and become Arrow far quicker than an object per link."""

    urls: list[str] = field(default_factory=list)
    anchors: list[str] = field(default_factory=list)
    hops: list[str] = field(default_factory=list)
    skipped: list[str | None] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    session_ids: int = 0

    def add(self, url: str, hop: str, skipped: str | None) -> None:
        self.urls.append(url)
        self.anchors.append("")
        self.hops.append(hop)
        self.skipped.append(skipped)
        self.counts.append(1)

    def followed(self) -> list[int]:
        return [index for index, reason in enumerate(self.skipped) if reason is None]


def collect(
    links: list[RawLink], source: Datum, base: str, policy: LinkPolicy, *, encoding: str | None, nofollow: bool
) -> Outlinks:
    out, origin, judge = Outlinks(), origin_of(base), policy.judge
    urls, anchors, hops, skipped, counts = out.urls, out.anchors, out.hops, out.skipped, out.counts
    place: dict[str, int] = {}
    embeds, too_deep = policy.settings.scope.embeds, policy.is_too_deep(source.depth + 1)
    known, obeys_nofollow = policy.verdicts_on(origin), not policy.ignores("nofollow", source.url)
    lifted = {rule for rule, is_lifted in (("embed", embeds), ("nofollow", not obeys_nofollow)) if is_lifted}
    reads_every_anchor = policy.has_credentials
    for (reference, anchor, hop, rule), count in Counter(links).items():
        if has_query := "?" in reference or ";" in reference:
            out.session_ids += count * has_session_id(reference)
            reference = _encode_query(reference, encoding)
        url, reason = known.get(reference) or judge(reference, base, origin)
        if url is None:
            if has_other_scheme(reference):
                continue
            url = reference.strip()
        elif url == source.url:
            continue
        if rule and (rule in lifted or (rule in _ACTING and policy.allows(UNSAFE_ACTION, url))):
            rule = None
        reads_anchor = (has_query or reads_every_anchor) and rule in (None, "nofollow") and reason != "invalid_url"
        if reads_anchor and link_rules.may_name_action(anchor) and policy.acts(url, anchor=anchor):
            rule = UNSAFE_ACTION
        elif nofollow and obeys_nofollow and not rule:
            rule = "nofollow"
        index = place.get(url)
        if index is None:
            place[url] = len(urls)
            urls.append(url[:MAX_LISTED_URL])
            anchors.append(anchor)
            hops.append(hop)
            skipped.append(reason if not rule or reason in ("invalid_url", UNSAFE_ACTION) else rule)
            counts.append(count)
        elif rule == UNSAFE_ACTION:
            skipped[index] = rule
        elif not rule and skipped[index] in _WEAK_RULES:
            anchors[index], hops[index], skipped[index], counts[index] = anchor, hop, reason, count
        elif hop == hops[index] and (not rule or rule == skipped[index]):
            counts[index] += count
            anchors[index] = anchors[index] or anchor
    if OTHER_METHOD in skipped:
        skipped[:] = [UNSAFE_ACTION if reason == OTHER_METHOD else reason for reason in skipped]
    cap = policy.settings.parse.max_outlinks
    if too_deep or policy.ignores_by_site or len(urls) > cap:
        for index in out.followed():
            reason = policy.site_refusal(source.url, urls[index]) or ("max_depth" if too_deep else None)
            skipped[index] = reason or (None if cap > 0 else "max_outlinks")
            cap -= not reason
    return out


def cut_endless_chain(out: Outlinks, source: Datum, limit: int) -> tuple[dict[str, int], int | None]:
    """Skip links that keep walking one URL pattern, as a calendar's do.

    Returns the length of the walk for each link that continues it, and a hash of the page's other links.
    A list whose pages each lead to other items starts the count again, so it can be any length.
    """
    # Few pages are this far out, and patterns are costly.
    if source.depth < min(limit, 4):
        return {}, None
    own = {traps.pattern_of(url) for url in (source.url, source.via or source.url)}
    numbers = set(_NUMBER.findall(source.url, source.url.index("/", 8)))
    onward, others = [], []
    for index in out.followed():
        url = out.urls[index]
        if traps.pattern_of(url) in own:
            onward.append(index)
        elif not numbers or not numbers <= set(_NUMBER.findall(url, url.index("/", 8))):
            others.append(traps.without_tokens(url))  # a month's own days do not count
    others_hash = xxh32_intdigest(" ".join(others).encode())
    hops = source.pattern_hops + 1 if others_hash == (source.via_links or 0) % 2**32 or not others else 1
    for index in onward:
        if hops > limit or (hops > 1 and traps.is_far_future(out.urls[index])):
            out.skipped[index] = "trap_endless_pattern"
    return {out.urls[index]: hops for index in onward}, others_hash


def repeats_its_way_in(out: Outlinks, source: Datum) -> bool:
    """Whether a relative link led into this page's folder, and the page has that link again."""
    above = traps.folder_of(source.via or source.url)
    step = source.url.removeprefix(above)
    return step != source.url and "/" in step.partition("?")[0] and traps.folder_of(source.url) + step in out.urls


def _encode_query(reference: str, encoding: str | None) -> str:
    """Browsers send a link's query in the page's own encoding (WHATWG URL, query state)."""
    if reference.isascii() or not encoding or encoding.upper().startswith("UTF"):
        return reference
    known = webencodings.lookup(encoding)
    codec = "gb18030" if encoding.upper() == "GBK" else known.codec_info.name if known else "utf-8"
    path, mark, query = reference.partition("?")
    return path + mark + re.sub(r"[^\0-\x7f]+", lambda run: quote(run[0].encode(codec, "xmlcharrefreplace")), query)
