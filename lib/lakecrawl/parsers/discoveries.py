"""Reduce a task's links by URL before they meet the crawldb."""

from dataclasses import dataclass
from datetime import datetime

from lakecrawl.datum import Datum, extend_path
from lakecrawl.parsers.page import Page
from lakecrawl.plugins import blame
from lakecrawl.scoring import Opic


@dataclass(slots=True)
class Found:
    """A linked URL: the shortest path to it, with the sum of its links' scores."""

    datum: Datum
    lastmod: datetime | None = None
    announced_score: float = -1.0


class Discoveries:
    def __init__(self, scorer: Opic) -> None:
        self._scorer = scorer
        self._found: dict[str, Found] = {}

    def __len__(self) -> int:
        return len(self._found)

    def add(self, target: Datum) -> Datum:
        """Return the one datum that stands for the URL."""
        found = self._found.setdefault(target.url, Found(target))
        known = found.datum
        if known is not target:
            known.score += target.score
            known.is_sitemap |= target.is_sitemap
            known.scope_root = known.scope_root or target.scope_root
            if target.depth < known.depth:
                known.depth, known.hop_path, known.via = target.depth, target.hop_path, target.via
        return known

    def add_page(self, source: Datum, page: Page) -> list[Datum]:
        """Return the targets that are new, or whose score has grown enough to change their place in a queue."""
        out, scorer, known, depth = page.outlinks, self._scorer, self._found, source.depth + 1
        followed = out.followed()
        if not followed:
            return []
        urls = [out.urls[index] for index in followed]
        try:
            score = scorer.after_parsing(scorer.before_parsing(source), page)
            shares = list(map(float, scorer.distribute(score, source.url, urls, [out.anchors[i] for i in followed])))
            if len(shares) != len(urls):
                raise ValueError(f"it gave {len(shares)} shares for {len(urls)} links")
        except Exception as error:
            raise blame(scorer, source.url, error) from error
        risen = []
        for index, url, share in zip(followed, urls, shares, strict=True):
            if url in page.special:
                self.add(page.special[url])
            found = known.get(url)
            if found is None:
                found = known[url] = Found(source.child(url, out.hops[index]))
                found.datum.pattern_hops, found.datum.via_links = page.pattern_hops.get(url, 0), page.other_links
            target = found.datum
            if depth < target.depth:
                target.depth, target.via = depth, source.url
                target.hop_path = extend_path(source.hop_path, out.hops[index])
            target.score += share
            if target.score > found.announced_score:
                found.announced_score = target.score * 1.5
                risen.append(target)
        for url, moment in page.modified_at.items():
            if url in known:
                known[url].lastmod = moment
        return risen

    def drain(self) -> list[Found]:
        found, self._found = self._found, {}
        return list(found.values())
