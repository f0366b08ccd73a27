"""What we remember of a host between slices and rounds: the working part of its hostdb row."""

import json
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from typing import Any

from lakecrawl.urls.traps import VariantWatch

FIRST_DEFERRAL_S = 300.0
MAX_DEFERRAL_S = 86_400.0


@dataclass
class Origin:
    """One scheme and port of a host. Times are seconds since the epoch."""

    origin: str
    robots_status: int | None = None
    robots_txt: str | None = None
    robots_at: float | None = None
    content_signal: str | None = None
    failures: int = 0
    deferrals: int = 0
    reason: str | None = None
    detail: str | None = None
    deferred_at: float | None = None
    deferred_until: float | None = None
    # The site itself named the time, so nothing may bring it forward.
    asked_to_wait: bool = False
    # When robots.txt last held rules, as against an error or a notice.
    rules_read_s: float | None = None
    tried_sitemap: bool = False
    # Answers in a row that turned us away for the same reason.
    refusals: int = 0
    refusal: str | None = None

    def defer(self, now: float, *, asked_s: float | None = None) -> None:
        wait_s = asked_s or min(FIRST_DEFERRAL_S * 4 ** min(self.deferrals, 9), MAX_DEFERRAL_S)
        self.deferred_at, self.deferred_until, self.asked_to_wait = now, now + wait_s, bool(asked_s)
        self.deferrals += 1

    def recover(self) -> None:
        self.failures = self.deferrals = 0
        self.reason = self.detail = self.deferred_at = self.deferred_until = None


@dataclass
class Host:
    host: str
    queue: str
    origins: dict[str, Origin] = field(default_factory=dict)
    next_request_at: float = 0.0
    # The pause that the host itself called for, by Crawl-delay or by being slow.
    delay_s: float = 0.0
    skipped: int = 0
    variants: VariantWatch = field(default_factory=VariantWatch)

    def to_row(self, now: float) -> dict[str, Any]:
        origins = [
            {name: _to_time(value) if name in _TIMES else value for name, value in asdict(origin).items()}
            for origin in self.origins.values()
        ]
        details = {origin["origin"]: {name: origin.pop(name) for name in _DETAILS} for origin in origins}
        return {
            "host": self.host,
            "queue": self.queue,
            "visited_at": _to_time(now),
            "next_request_at": _to_time(self.next_request_at),
            "delay_s": self.delay_s,
            "failures": sum(origin.failures for origin in self.origins.values()),
            "skipped": self.skipped,
            "origins": origins,
            "variants": json.dumps(vars(self.variants)) if self.variants.texts else None,
            "origin_details": json.dumps(details),
        }

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> "Host":
        origins = {
            entry["origin"]: Origin(**{k: v.timestamp() if v and k in _TIMES else v for k, v in entry.items()})
            for entry in row["origins"]
        }
        for origin, details in json.loads(row["origin_details"] or "{}").items():
            vars(origins[origin]).update(details)
        variants = VariantWatch(**json.loads(row["variants"] or "{}"))
        return cls(row["host"], row["queue"], origins, row["next_request_at"].timestamp(), row["delay_s"], 0, variants)


_DETAILS = ("rules_read_s", "tried_sitemap", "refusals", "refusal")
_TIMES = {entry.name for entry in fields(Origin) if entry.name.endswith(("_at", "_until"))}


def _to_time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)
