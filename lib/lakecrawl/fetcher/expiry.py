"""When what we learnt of a host is too old to use."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Expiry:
    """What was learnt before `run_started_at` counts as `ahead_s` older: by --add-days, or endlessly by --refresh."""

    run_started_at: float = 0.0
    ahead_s: float = 0.0

    def has_expired(self, learnt_at: float, max_age_s: float, now: float) -> bool:
        return now - learnt_at + (self.ahead_s if learnt_at < self.run_started_at else 0.0) >= max_age_s
