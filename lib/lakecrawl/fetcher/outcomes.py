"""What a response means for its URL and for its host."""

from dataclasses import dataclass
from datetime import UTC, datetime

from lakecrawl.datum import Datum, Outcome
from lakecrawl.fetcher.exchange import MAX_ERROR_BYTES, Response
from lakecrawl.parsers import notices
from lakecrawl.parsers.bodies import XML, UndecodableBody, decode_body, sniff
from lakecrawl.parsers.dates import parse_date
from lakecrawl.parsers.page import Page

MAX_RETRY_AFTER_S = 7 * 86_400
SUCCESS_STATUSES = frozenset(range(200, 300)) - {204, 205}

_BY_STATUS = {
    **dict.fromkeys(SUCCESS_STATUSES, Outcome.SUCCESS),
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
_MAY_BE_CHALLENGE = (401, 403, 405, 429, 503)
_CHALLENGE_HEADERS = ("cf-mitigated", "x-vercel-mitigated", "x-amzn-waf-action")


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
    if is_challenge(response):
        return Outcome.RETRY, "bot_challenge"
    outcome = _BY_STATUS.get(response.status, Outcome.MOVED if 300 <= response.status < 400 else Outcome.RETRY)
    if outcome in (Outcome.MOVED, Outcome.TEMP_MOVED):
        return (outcome, None) if "location" in response.headers else (Outcome.RETRY, "redirect_without_location")
    return outcome, None if outcome in (Outcome.SUCCESS, Outcome.NOT_MODIFIED) else f"http_{response.status}"


def is_challenge(response: Response) -> bool:
    """Whether the headers, or an error's body, are those of a browser check."""
    if not response.headers.keys().isdisjoint(_CHALLENGE_HEADERS):
        return True
    return response.status in _MAY_BE_CHALLENGE and notices.is_challenge(_start_of(response))


def is_sitemap(response: Response) -> bool:
    """Whether the answer is a sitemap, or a redirect to one."""
    outcome, _ = outcome_of(response)
    if outcome in (Outcome.MOVED, Outcome.TEMP_MOVED):
        return "sitemap" in response.headers["location"].partition("?")[0].lower()
    return outcome is Outcome.SUCCESS and sniff(_start_of(response, "gzip"), "") == XML


def _start_of(response: Response, inner_encoding: str = "") -> bytes:
    encodings = f"{inner_encoding},{response.headers.get('content-encoding', '')}"
    try:
        return decode_body(response.body, encodings, MAX_ERROR_BYTES)[0]
    except UndecodableBody:
        return b""


def was_cut(response: Response) -> bool:
    """Whether the server or the network ended a success early, as against our own limit of size."""
    if response.status == 206:  # we ask for no range, but some servers send the whole as one
        whole = f"bytes 0-{len(response.body) - 1}/{len(response.body)}"
        response.truncated |= response.headers.get("content-range", whole).lower() != whole
    return response.truncated and len(response.body) < response.request.max_bytes


def is_host_trouble(response: Response) -> bool:
    """The host is unreachable or overloaded, as against one page being broken."""
    return response.error not in (None, "private_address", "bad_response") or response.status in _OVERLOADED


def may_pass_soon(response: Response) -> bool:
    status = response.status or 0
    return not (response.error or "").startswith("tls_") and (
        is_host_trouble(response) or status >= 500 or status == 408
    )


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
