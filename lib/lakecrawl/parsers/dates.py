"""Read the dates that pages, feeds and sitemaps give."""

import re
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

_YEAR_FIRST = re.compile(r"(\d{4})\s*[-/.年]\s*(\d{1,2})\s*[-/.月]\s*(\d{1,2})")
_YEAR_OR_MONTH = re.compile(r"([12]\d{3})(?:-(\d\d))?(?:Z|[+-]\d\d:\d\d)?")


def parse_date(value: object) -> datetime | None:
    """In UTC, which a date without a zone is taken to be. Ambiguous forms such as 01/02/2024 give None."""
    if not isinstance(value, str):
        return None
    for read in (_iso, parsedate_to_datetime, _year_first, _month_named):
        try:
            moment = read(value.strip()[:100])
            return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        except (ValueError, OverflowError):
            continue
    return None


def _iso(value: str) -> datetime:
    """Read ISO 8601. The W3C profile allows a year or a month alone, which gives its first day."""
    if found := _YEAR_OR_MONTH.fullmatch(value):
        return datetime(int(found[1]), int(found[2] or 1), 1)
    return datetime.fromisoformat(value.upper())


def _year_first(value: str) -> datetime:
    if not (found := _YEAR_FIRST.match(value)):
        raise ValueError(value)
    return datetime(int(found[1]), int(found[2]), int(found[3]))


def _month_named(value: str) -> datetime:
    if not (found := re.search(r"(?:(\d{1,2}) )?([A-Za-z]{3})[a-z.]* (?:(\d{1,2}),? )?(\d{4})", value)):
        raise ValueError(value)
    return datetime.strptime(f"{found[1] or found[3]} {found[2]} {found[4]}", "%d %b %Y")
