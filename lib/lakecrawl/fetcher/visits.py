"""One slice's dealings with one origin: what may be asked, how, and how long to pause afterwards."""

from lakecrawl.datum import HELD, Datum, Outcome
from lakecrawl.fetcher import robots
from lakecrawl.fetcher.cookies import Cookies
from lakecrawl.fetcher.exchange import Request, Response
from lakecrawl.fetcher.frontier import Site
from lakecrawl.fetcher.hosts import Host, Origin
from lakecrawl.fetcher.identity import Identity
from lakecrawl.fetcher.outcomes import is_host_trouble, retry_after_s
from lakecrawl.parsers import sitemaps
from lakecrawl.parsers.bodies import UndecodableBody, decode_body, split_content_type
from lakecrawl.settings import Settings
from lakecrawl.urls.focus import Focus
from lakecrawl.urls.hosts import origin_of
from lakecrawl.urls.normalise import from_header, request_form

TRIES = 3
SLOW_S = 1.0
MAX_SLOW_PAUSE_S = 30.0

Refusal = tuple[Outcome, str | None, str | None]


class Visit:
    def __init__(
        self, origin: str, host: Host, site: Site, settings: Settings, identity: Identity, *, now: float, since: float
    ) -> None:
        """A site that was put off before `since` is given another try."""
        self.host, self.site, self.queue = host, site, site.queue
        self._settings, self._identity = settings, identity
        self._login = identity.login_for(origin)
        self._own = identity.host_settings(origin)
        self._state = state = host.origins.setdefault(origin, Origin(origin))
        self._robots_url, self._robots_hops = origin + "/robots.txt", 0
        delays = [settings.fetch.delay_s, *(host.delay_s or 0 for host in settings.hosts.values())]
        self._longest_s = 2 * max(delays) + MAX_SLOW_PAUSE_S
        self._private: str | None = None
        self._closed = bool(
            state.deferred_until
            and (state.deferred_until > now if state.asked_to_wait else (state.deferred_at or 0) >= since)
        )
        self.rules: robots.Rules | None = None
        self.asking_robots = False
        self.requests = 0
        if state.has_fresh_robots(now):
            self._adopt_rules()

    @property
    def delay_s(self) -> float:
        ours = self._settings.fetch.delay_s if self._own.delay_s is None else self._own.delay_s
        return max(ours, self._crawl_delay_s)

    @property
    def _crawl_delay_s(self) -> float:
        asked = (self.rules and self.rules.crawl_delay_s) or 0.0
        return asked if asked <= self._settings.fetch.max_crawl_delay_s else 0.0

    @property
    def connections(self) -> int:
        return self._own.connections if self.rules and not self._crawl_delay_s and not self.queue.troubles else 1

    def refusal(self, url: str, now: float) -> Refusal | None:
        """Why no request is to be made for the URL."""
        fetch, wait_s = self._settings.fetch, self.queue.opens_at - now
        if wait_s > fetch.max_wait_s and not self._closed and wait_s > max(fetch.max_crawl_delay_s, self._longest_s):
            self._stay_away(now, wait_s)  # only a Retry-After, from another site of this queue, pauses it that long
        if self._private:
            return Outcome.BLOCKED, "private_address", self._private
        if self._closed:
            return Outcome.DEFERRED, self._state.reason, self._state.detail
        if self.rules is None:
            return None
        if (self.rules.crawl_delay_s or 0) > self._settings.fetch.max_crawl_delay_s:
            detail = f"Crawl-delay {self.rules.crawl_delay_s:g} is over fetch.max_crawl_delay_s"
            return Outcome.ROBOTS_DENIED, "crawl_delay_too_long", detail
        return None if self.rules.allows(url) else (Outcome.ROBOTS_DENIED, "robots_denied", None)

    def page_request(self, datum: Datum, url: str, focus: Focus) -> Request:
        headers = self._headers(url)
        if datum.status in HELD:
            validators = {"If-None-Match": datum.etag, "If-Modified-Since": datum.last_modified}
            headers = headers | {name: value for name, value in validators.items() if value}
        max_bytes = sitemaps.body_limit(self._settings, is_sitemap=datum.is_sitemap)
        request = Request(url, headers, max_bytes, self._login.prepare_session)
        if focus.reads_headers and not (datum.is_sitemap or datum.is_seed):
            request.refuse = lambda answer: focus.header_refusal(
                url, split_content_type(answer.get("content-type"))[0], answer.get("content-length", "")
            )
        return request

    def robots_request(self) -> Request:
        self.asking_robots = True
        url = self._robots_url
        if origin_of(url) == self._state.origin:
            return Request(url, self._headers(url), robots.MAX_BYTES, self._login.prepare_session)
        return Request(url, self._identity.login_for(origin_of(url)).headers, robots.MAX_BYTES)

    def take_robots(self, response: Response, now: float) -> None:
        self.asking_robots = False
        status, headers = response.status or 0, response.headers
        if response.error == "private_address" and not self._robots_hops:
            self._private = response.detail
            return
        target = "location" in headers and request_form(from_header(headers["location"]), response.request.url)
        if not response.error and 300 <= status < 400 and target and self._robots_hops < robots.MAX_REDIRECTS:
            self._robots_url, self._robots_hops = target, self._robots_hops + 1
        elif (text := _robots_text(response)) is None:
            # Unreachable means that everything is disallowed for now (RFC 9309 section 2.3.1.4).
            self._robots_url, self._robots_hops = self._state.origin + "/robots.txt", 0
            reason = response.error or f"robots_http_{status}"
            self._fail(reason, response.detail, now, limit=1 if reason == "tls_failed" else TRIES)
            self.pause_after(response, now, trouble=True)
            return
        else:
            self._state.robots_status, self._state.robots_txt, self._state.robots_at = status, text, now
            self._state.recover()
            self._adopt_rules()
        self.pause_after(response, now, trouble=False)

    def take_page(self, datum: Datum, response: Response, now: float) -> None:
        trouble = is_host_trouble(response)
        if not trouble:
            if self._state.reason and not self._closed:
                self._state.recover()
        elif not datum.attempts:  # one bad page, tried three times, says little of its host
            reason = response.error or f"http_{response.status}"
            self._fail(reason, response.detail, now, limit=self._settings.fetch.max_host_failures)
        self.pause_after(response, now, trouble=trouble)

    def pause_after(self, response: Response, now: float, *, trouble: bool) -> None:
        queue, fetch = self.queue, self._settings.fetch
        if response.cookies:
            queue.cookies = queue.cookies or Cookies()
            queue.cookies.remember(response.request.url, response.cookies)
        slow = response.duration_s > SLOW_S and not response.error
        slow_s = min(response.duration_s * fetch.slow_factor, MAX_SLOW_PAUSE_S) if slow else 0.0
        queue.troubles = queue.troubles + 1 if trouble else 0
        queue.last_duration_s = response.duration_s
        pause_s = max(slow_s, queue.backoff_s(self.delay_s) if trouble else self.delay_s)
        asked_s = retry_after_s(response.headers, now) if (response.status or 0) >= 300 else None
        if asked_s and asked_s > max(fetch.max_wait_s, pause_s):
            self._stay_away(now, asked_s)
        queue.pause(now, max(pause_s, asked_s or 0))
        self.host.next_request_at, self.host.delay_s = queue.opens_at, max(self._crawl_delay_s, slow_s)

    def _stay_away(self, now: float, seconds: float) -> None:
        self._state.reason, self._state.detail = "retry_after", f"asked to wait {seconds:.0f} s"
        self._state.defer(now, asked_s=seconds)
        self._closed = True

    def _fail(self, reason: str, detail: str | None, now: float, *, limit: int) -> None:
        state = self._state
        state.failures, state.reason, state.detail = state.failures + 1, reason, detail
        if not self._closed and (state.failures >= limit or state.deferrals):
            state.defer(now)
            self._closed = True

    def _adopt_rules(self) -> None:
        self.rules = robots.Rules(self._state.robots_txt or "", self._settings.agent.name)
        self._state.content_signal = self.rules.content_signal

    def _headers(self, url: str) -> dict[str, str]:
        headers = self._login.headers
        if self.queue.cookies and (cookie := self.queue.cookies.header_for(url)):
            return headers | {"Cookie": "; ".join(filter(None, [headers.get("Cookie"), cookie]))}
        return headers


def _robots_text(response: Response) -> str | None:
    """The rules; empty where there are none (section 2.3.1.3), and None where we cannot know."""
    status = response.status or 0
    if response.error or status >= 500 or status in (408, 429):
        return None
    if not 200 <= status < 300:
        return ""
    if response.truncated and len(response.body) < robots.MAX_BYTES:
        return None
    try:
        body, _ = decode_body(response.body, response.headers.get("content-encoding"), robots.MAX_BYTES)
    except UndecodableBody:
        return None
    text = robots.robots_text(body)
    # Many sites answer with their home page, which is not worth keeping.
    return text if "agent" in text.lower() or "sitemap" in text.lower() else ""
