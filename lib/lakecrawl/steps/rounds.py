"""The crawl loop: rounds of generate, fetch, parse and updatedb until nothing is due or a bound is reached."""

import math
import time
from collections import Counter
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial

from lakecrawl.fetcher.expiry import Expiry
from lakecrawl.phases.generate import Due
from lakecrawl.progress import Result
from lakecrawl.settings import DAY_S
from lakecrawl.steps import fetch, generate, graph, parse, update
from lakecrawl.steps.context import Context, timed
from lakecrawl.steps.watch import Meter
from lakecrawl.store.ledger import Segment, State, utc_now

# An interrupted run is taken up again only this soon, so that tomorrow's --refresh checks everything.
RESUMES_WITHIN = timedelta(hours=12)
# A round lasts long enough that the work between rounds costs about a tenth of it.
BOX_PER_OVERHEAD = 10


@dataclass(frozen=True)
class Bounds:
    rounds: int | None = None
    limit: int | None = None
    time_limit_s: float | None = None
    refresh: bool = False
    add_days: float = 0


class Run:
    def __init__(self, context: Context, bounds: Bounds) -> None:
        self._context, self._bounds = context, bounds
        self._ledger = context.store.ledger
        self._began = time.monotonic()
        self._started_at, self._after = self._start()
        self._overhead_s = 0.0
        self._meter = Meter(pages=self._pages(), limit=bounds.limit)

    def _start(self) -> tuple[datetime, str]:
        """When the run began, and the last segment that is not its own: from before a crash, if it is the same run."""
        store, bounds, now = self._context.store, self._bounds, utc_now()
        asked = [bounds.rounds, bounds.limit, bounds.refresh, bounds.add_days]
        if (run := store.info.get("run")) and run["asked"] == asked:
            started_at = datetime.fromisoformat(run["started_at"])
            if now - max([started_at, *(s.fetched_at or started_at for s in self._ledger.segments)]) < RESUMES_WITHIN:
                return started_at, run["after"]
        after = max((segment.segment for segment in self._ledger.segments if not segment.is_open), default="")
        store.note(run={"asked": asked, "started_at": now.isoformat(), "after": after})
        return now, after

    def _segments(self) -> list[Segment]:
        return [s for s in self._ledger.segments if s.segment > self._after and s.state != State.ABANDONED]

    def _pages(self) -> int:
        return sum(segment.pages for segment in self._segments())

    def _box_s(self) -> float:
        settings = self._context.settings.fetch
        box_s = min(settings.round_s, max(settings.slice_s, BOX_PER_OVERHEAD * self._overhead_s))
        if self._bounds.time_limit_s is None:
            return box_s
        return min(box_s, self._bounds.time_limit_s - (time.monotonic() - self._began))

    def _bound_reached(self) -> str | None:
        bounds = self._bounds
        if bounds.limit is not None and self._pages() >= bounds.limit:
            return "limit"
        if bounds.rounds is not None and sum(not segment.is_open for segment in self._segments()) >= bounds.rounds:
            return "rounds"
        return "time_limit" if self._box_s() <= 0 else None

    def run(self) -> Result:
        context = self._context
        while True:
            began = time.monotonic()
            segment = next(iter(self._ledger.open()), None)
            stopped = self._bound_reached()
            if stopped and not (segment and segment.slices):
                break
            if (segment := segment or self._generate()) is None:
                stopped = "done"
                break
            fetched_s = self._finish(segment)
            self._rank_if_due()
            self._overhead_s = time.monotonic() - began - fetched_s
        update.explain_spent_budgets(context)
        result = self._summary(stopped)
        context.store.note(run=None, accepted=None)
        return result

    def _generate(self) -> Segment | None:
        bounds, now = self._bounds, utc_now()
        due = Due(now + timedelta(days=bounds.add_days), now, self._started_at, bounds.refresh)
        made = timed(
            self._context,
            "generate",
            partial(generate.generate, self._context, due, box_s=self._box_s(), pages=self._pages_left()),
        )
        return self._ledger.named(made.segment) if made.segment else None

    def _pages_left(self) -> int | None:
        return None if self._bounds.limit is None else self._bounds.limit - self._pages()

    def _finish(self, segment: Segment) -> float:
        """Take the segment through its remaining phases, and return the seconds spent fetching."""
        context, name, fetched_s = self._context, segment.segment, 0.0
        if segment.state in (State.GENERATED, State.FETCHING):
            left, bounds = self._pages_left(), self._bounds
            step = partial(
                fetch.fetch,
                context,
                name,
                parse=context.settings.fetch.parse is not False,
                box_s=max(self._box_s(), 0),
                limit=None if left is None else left + segment.pages,
                meter=self._meter,
                expiry=Expiry(self._started_at.timestamp(), math.inf if bounds.refresh else bounds.add_days * DAY_S),
            )
            fetched_s = timed(context, "fetch", step).seconds
        if segment.state == State.FETCHED:
            timed(context, "parse", partial(parse.parse, context, name))
        timed(context, "updatedb", partial(update.updatedb, context, name))
        return fetched_s

    def _rank_if_due(self) -> None:
        every = self._context.settings.pagerank.every_rounds
        if every and sum(segment.state == State.UPDATED for segment in self._ledger.segments) % every == 0:
            options = graph.RankOptions(warm_start=True, update_scores=True)
            timed(self._context, "pagerank", partial(graph.pagerank, self._context, options))

    def _summary(self, stopped: str | None) -> Result:
        segments = self._segments()
        totals = {
            name: dict(sum((Counter(getattr(segment, name)) for segment in segments), Counter()).most_common())
            for name in ("outcomes", "reasons", "skipped_links")
        }
        rows = self._context.crawldb().selectExpr("status", "IF(status = 'unfetched', reason, NULL) AS reason")
        statuses: Counter[str] = Counter()
        unfetched: Counter[str] = Counter()
        for status, reason, count in rows.groupBy("status", "reason").count().collect():
            statuses[status] += count
            unfetched += Counter({reason: count} if reason else {})
        return Result(
            phase="crawl",
            stopped=stopped,
            rounds=len(segments),
            segments=[segment.segment for segment in segments],
            pages=self._pages(),
            bytes=sum(segment.bytes for segment in segments),
            **totals,
            statuses=dict(statuses.most_common()),
            unfetched=dict(unfetched.most_common()),
        )
