"""Scores decide what is fetched first. Subclass `Opic` and override any hook."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lakecrawl import plugins
from lakecrawl.datum import Datum
from lakecrawl.settings import Settings
from lakecrawl.urls.focus import Focus
from lakecrawl.urls.hosts import origin_of

if TYPE_CHECKING:
    from pyspark.sql import Column

    from lakecrawl.parsers.page import Page


class Opic:
    """A page shares its score among its links, once. Hooks on plain values run in tasks; the rest build SQL."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def injected(self, score: "Column") -> "Column":
        """A seed's score, given the seed file's or 1."""
        return score

    def initial(self) -> float:
        """A newly found URL's score before its links count."""
        return 0.0

    def sort_value(self, score: "Column") -> "Column":
        """Generate takes the highest first. Any crawldb column may be used."""
        return score

    def before_parsing(self, datum: Datum) -> float:
        """What a fetched page or redirect has to give. A refetch has already spent it."""
        return datum.score if datum.status == "unfetched" else 0.0

    def after_parsing(self, score: float, page: "Page") -> float:
        return score

    def distribute(self, score: float, url: str, targets: Sequence[str], anchors: Sequence[str]) -> list[float]:
        """One share for each followed link of the page at `url`."""
        factors = self.settings.scoring
        share, inside, outside = score / len(targets), factors.internal_factor, factors.external_factor
        if inside == outside:
            return [share * inside] * len(targets)
        home = origin_of(url) + "/"
        return [share * (inside if target.startswith(home) else outside) for target in targets]

    def updated(self, score: "Column", link_score: "Column") -> "Column":
        """The new score of a row that a segment fetched or linked to."""
        return score + link_score


class Focused(Opic):
    """The default with focus.keywords. Links on matching pages, and links that name the keywords, go first."""

    PARTIAL_MATCH = 0.3
    # Keeps a path through a page that does not match ahead of one that never came near a match.
    INHERITED = 0.1

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._focus, self._count = Focus(settings.focus), len(settings.focus.keywords)

    def after_parsing(self, score: float, page: "Page") -> float:
        own = 1.0 if self._focus.is_match(page.keywords) else self.PARTIAL_MATCH * len(page.keywords) / self._count
        return own + self.INHERITED * min(score, 1.0) if score else 0.0

    def distribute(self, score: float, url: str, targets: Sequence[str], anchors: Sequence[str]) -> list[float]:
        if not score:
            return [0.0] * len(targets)
        return [score + len(self._focus.matched(anchor)) / self._count for anchor in anchors]


def scorer_for(settings: Settings) -> Opic:
    return plugins.load(settings.scoring.scorer or (Focused if settings.focus.keywords else Opic))(settings)
