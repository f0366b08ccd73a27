"""One polite queue for each host, and the order in which queues get their turn. Time is passed in."""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from lakecrawl.datum import Datum
from lakecrawl.fetcher.cookies import Cookies

MAX_BACKOFF_S = 30.0

_arrival = itertools.count()


@dataclass(slots=True, eq=False)
class Item:
    datum: Datum
    priority: float
    # Found in this slice, so not yet in crawl_generate.
    followed: bool = False
    # The items whose redirects led here.
    chain: tuple["Item", ...] = ()
    # What to ask for, where normalising would undo a redirect.
    request_url: str | None = None
    # Its URL already has a row in this slice, which this turn is to overrule.
    revisit: bool = False
    # A sitemap that nothing names. Unless it is there, no table hears of it.
    guess: bool = False
    waiting: bool = False


@dataclass(eq=False)
class HostQueue:
    """Best URL first, with a pause after each response."""

    key: str
    opens_at: float = 0.0
    size: int = 0
    in_flight: int = 0
    connections: int = 1
    troubles: int = 0
    last_duration_s: float = 0.0
    cookies: Cookies | None = None
    scheduled: bool = False
    _heap: list[tuple[float, int, Item]] = field(default_factory=list)

    def push(self, item: Item) -> None:
        """Pushing a waiting item again moves it up."""
        self.size += not item.waiting
        item.waiting = True
        heapq.heappush(self._heap, (-item.priority, next(_arrival), item))

    def peek(self) -> Item | None:
        while self._heap:
            priority, _, item = self._heap[0]
            if item.waiting and -priority == item.priority:
                return item
            heapq.heappop(self._heap)
        return None

    def pop(self) -> Item:
        item = self.peek()
        assert item
        item.waiting = False
        self.size -= 1
        return item

    def drain(self) -> Iterator[Item]:
        while self.peek():
            yield self.pop()

    def pause(self, now: float, seconds: float) -> None:
        self.opens_at = max(self.opens_at, now + seconds)

    def backoff_s(self, delay_s: float) -> float:
        """Doubles with each sign of trouble in a row."""
        return max(delay_s, min(max(2 * delay_s, 1.0) * 2 ** min(self.troubles - 1, 10), MAX_BACKOFF_S))

    @property
    def can_take_turn(self) -> bool:
        return self.in_flight < self.connections and self.peek() is not None


class Turns:
    def __init__(self) -> None:
        self._heap: list[tuple[float, int, HostQueue]] = []

    def offer(self, queue: HostQueue) -> None:
        if not queue.scheduled and queue.can_take_turn:
            queue.scheduled = True
            heapq.heappush(self._heap, (queue.opens_at, next(_arrival), queue))

    @property
    def next_at(self) -> float | None:
        return self._heap[0][0] if self._heap else None

    def take(self, now: float) -> HostQueue | None:
        while self._heap and self._heap[0][0] <= now:
            queue = heapq.heappop(self._heap)[2]
            queue.scheduled = False
            if queue.opens_at <= now and queue.can_take_turn:
                return queue
            self.offer(queue)  # a response lengthened its pause meanwhile
        return None
