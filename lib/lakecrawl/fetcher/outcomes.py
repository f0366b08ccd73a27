"""What a response means for its URL and for its host."""

from dataclasses import dataclass
from datetime import UTC, datetime

from lakecrawl.datum import Datum, Outcome
from lakecrawl.fetcher.exchange import Response
from lakecrawl.parsers.dates import parse_date
from lakecrawl.parsers.page import Page

MAX_RETRY_AFTER_S = 7 * 86_400

_BY_STATUS = {
    200: Outcome.SUCCESS,
    203: Outcome.SUCCESS,
    302: Outcome.TEMP_MOVED,
    303: Outcome.TEMP_MOVED,
    304: Outcome.NOT_MODIFIED,
    307: Outcome.TEMP_MOVED,
    400: Outcome.GONE,
    401: Outcome.ACCESS_DENIED,
    404: Outcome.NOT_FOUND,
    410: Outcome.GONE,
}
_OVERLOADED = (429, 502, 503, 504)


@dataclass(slots=True)
class Attempt:
    """One URL's turn: a request, or the reason that none was made."""

    datum: Datum
    outcome: Outcome
    at: float
    reason: str | None = None
    detail: str | None = None
    response: Response | None = None
    redirect_to: str | None = None
    # The URL is to be asked for again within this visit.
    again: bool = False
    attempts: int = 0
    page: Page | None = None


def outcome_of(response: Response) -> tuple[Outcome, str | None]:
    if response.error == "private_address" or response.refused:
        return Outcome.BLOCKED, response.refused or response.error
    if response.error or response.status is None:
        return Outcome.RETRY, response.error
    outcome = _BY_STATUS.get(response.status, Outcome.MOVED if 300 <= response.status < 400 else Outcome.RETRY)
    if outcome in (Outcome.MOVED, Outcome.TEMP_MOVED):
        return (outcome, None) if "location" in response.headers else (Outcome.RETRY, "redirect_without_location")
    return outcome, None if outcome in (Outcome.SUCCESS, Outcome.NOT_MODIFIED) else f"http_{response.status}"


def is_host_trouble(response: Response) -> bool:
    """The host is unreachable or overloaded, as against one page being broken."""
    return response.error not in (None, "private_address", "bad_response") or response.status in _OVERLOADED


def may_pass_soon(response: Response) -> bool:
    status = response.status or 0
    return response.error != "tls_failed" and (is_host_trouble(response) or status >= 500 or status == 408)


def retry_after_s(headers: dict[str, str], now: float) -> float | None:
    """RFC 9110 section 10.2.3. A date is read against the server's own clock."""
    value = headers.get("retry-after")
    if value is None:
        return None
    try:
        wait_s = float(value)
    except ValueError:
        until = parse_date(value)
        sent = parse_date(headers.get("date")) or datetime.fromtimestamp(now, UTC)
        wait_s = (until - sent).total_seconds() if until else -1
    return min(wait_s, MAX_RETRY_AFTER_S) if wait_s >= 0 else None
