"""The segments table: how far each round has come."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from typing import Any

from lakecrawl.errors import CrawlError
from lakecrawl.store.schemas import SEGMENTS
from lakecrawl.store.tables import Staged, Tables

NAME_FORMAT = "%Y%m%d%H%M%S"


class State(StrEnum):
    GENERATED = "generated"
    FETCHING = "fetching"
    FETCHED = "fetched"
    PARSED = "parsed"
    UPDATING = "updating"
    UPDATED = "updated"
    ABANDONED = "abandoned"


@dataclass
class Segment:
    """The fields are the table's columns."""

    segment: str
    state: str
    key: str | None
    clock: datetime
    generated_at: datetime
    generated: int = 0
    top_n: int = 0
    lists: int = 1
    slices: int = 0
    parses_inline: bool | None = None
    fetch_started_at: datetime | None = None
    fetched_at: datetime | None = None
    fetch_s: float = 0.0
    pages: int = 0
    bytes: int = 0
    outcomes: dict[str, int] = field(default_factory=dict)
    reasons: dict[str, int] = field(default_factory=dict)
    parsed_at: datetime | None = None
    parsed: int = 0
    skipped_links: dict[str, int] = field(default_factory=dict)
    updated_at: datetime | None = None
    versions: dict[str, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in (*_COUNTED_BY_KEY, "versions"):
            setattr(self, name, dict(getattr(self, name)))

    @property
    def is_open(self) -> bool:
        return self.state not in (State.UPDATED, State.ABANDONED)

    def add(self, counts: dict[str, Any]) -> None:
        for name in ("generated", "pages", "bytes", "parsed"):
            setattr(self, name, getattr(self, name) + counts.get(name, 0))
        for name in _COUNTED_BY_KEY:
            setattr(self, name, dict(Counter(getattr(self, name)) + Counter(counts.get(name))))


_COUNTED_BY_KEY = ("outcomes", "reasons", "skipped_links")


def utc_now() -> datetime:
    return datetime.now(UTC)


class Ledger:
    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self.segments = sorted((Segment(**row) for row in tables.read_rows(SEGMENTS)), key=lambda s: s.segment)

    def save(self) -> None:
        self._tables.write_rows(SEGMENTS, [vars(segment) for segment in self.segments])

    def mark(self, segment: Segment, state: State, **changes: Any) -> None:
        vars(segment).update(changes, state=state.value)
        self.save()

    def new_name(self, now: datetime) -> str:
        if self.segments:
            latest = datetime.strptime(self.segments[-1].segment, NAME_FORMAT).replace(tzinfo=UTC)
            now = max(now, latest + timedelta(seconds=1))
        return now.strftime(NAME_FORMAT)

    def get(self, name: str) -> Segment | None:
        """By its name, or by the key that it was generated under."""
        return next((segment for segment in self.segments if name in (segment.segment, segment.key)), None)

    def named(self, name: str) -> Segment:
        if segment := self.get(name):
            return segment
        latest = ", ".join(f"{segment.segment} ({segment.state})" for segment in self.segments[-3:])
        raise CrawlError(f"there is no segment {name}", fix=f"the latest are {latest}" if latest else "run generate")

    def oldest(self, *states: State) -> Segment | None:
        return next((segment for segment in self.segments if segment.state in states), None)

    def open(self) -> list[Segment]:
        return [segment for segment in self.segments if segment.is_open]

    def record(self, staged: Staged) -> None:
        """Count a staged step, unless that was done before a crash."""
        step, now = staged.step, utc_now()
        counts = [report["counts"] for report in staged.reports if "counts" in report]
        segment = self.get(step.segment)
        if step.kind in ("generate", "import") and segment is None and any(count["generated"] for count in counts):
            state = State.GENERATED if step.kind == "generate" else State.FETCHED
            facts: dict[str, Any] = {"key": None} | step.facts | {"clock": datetime.fromisoformat(step.facts["clock"])}
            segment = Segment(step.segment, state.value, generated_at=now, slices=step.slice, **facts)
            self.segments.append(segment)
        elif step.kind == "fetch" and segment and segment.slices < step.slice:
            segment.slices, segment.fetched_at = step.slice, now
            segment.fetch_s += max((report.get("seconds", 0) for report in staged.reports), default=0)
        elif step.kind == "parse" and segment and segment.state == State.FETCHED:
            segment.state, segment.parsed_at = State.PARSED.value, now
        else:
            return
        for count in counts:
            segment.add(count)
        self.save()
