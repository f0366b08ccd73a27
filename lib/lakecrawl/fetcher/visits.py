"""One slice's dealings with one origin: what may be asked, how, and how long to pause afterwards."""

from lakecrawl.datum import HELD, PAGE_OUTCOMES, Datum, Outcome
from lakecrawl.fetcher import robots, robots_answers
from lakecrawl.fetcher.cookies import Cookies
from lakecrawl.fetcher.exchange import Request, Response
from lakecrawl.fetcher.expiry import Expiry
from lakecrawl.fetcher.frontier import Site
from lakecrawl.fetcher.hosts import Host, Origin
from lakecrawl.fetcher.identity import Identity
from lakecrawl.fetcher.outcomes import Attempt, is_challenge, is_host_trouble, retry_after_s
from lakecrawl.fetcher.sampling import NotFoundWatch, SitemapSampler
from lakecrawl.parsers import sitemaps
from lakecrawl.parsers.bodies import split_content_type
from lakecrawl.settings import Settings
from lakecrawl.urls import traps
from lakecrawl.urls.focus import Focus
from lakecrawl.urls.hosts import origin_of
from lakecrawl.urls.normalise import from_header, request_form

TRIES = 3
SLOW_S = 1.0
MAX_SLOW_PAUSE_S = 30.0
# A site that turns us away this many times in a row is left for later.
MAX_REFUSALS = {"session_lost": 3, "bot_challenge": 24, "maintenance_notice": 24, "http_403": 24}

Refusal = tuple[Outcome, str | None, str | None]


class Visit:
    def __init__(
        self,
        origin: str,
        host: Host,
        site: Site,
        settings: Settings,
        identity: Identity,
        *,
        now: float,
        since: float,
        expiry: Expiry,
    ) -> None:
        """`since` is the round's start. A site that was put off before it is given another try."""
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
        # While a request of our own is out: for robots.txt, or for the control.
        self.asking = False
        self.requests = 0
        self.signed_in = self._login.signed_in
        self.sitemaps, self.not_found = SitemapSampler(), NotFoundWatch()
        self._since, self._obeys_robots = since, "robots.txt" not in self._own.ignore
        # A page that we were given before. After many 403s it tells a closed folder from a ban.
        self._last_good: str | None = None
        self._control: str | None = None
        self._trapped, self._sample, self._offered_sitemap = 0, "", False
        if state.robots_at is not None and not expiry.has_expired(state.robots_at, robots.MAX_AGE_S, now):
            self.rules = robots.Rules(state.robots_txt or "", settings.agent.name)
        if expiry.has_expired(host.variants.since, traps.VERDICT_MAX_AGE_S, now):
            host.variants = traps.VariantWatch()

    @property
    def delay_s(self) -> float:
        ours = self._settings.fetch.delay_s if self._own.delay_s is None else self._own.delay_s
        return max(ours, self._crawl_delay_s)

    @property
    def _crawl_delay_s(self) -> float:
        asked = (self._obeys_robots and self.rules and self.rules.crawl_delay_s) or 0.0
        return asked if asked <= self._settings.fetch.max_crawl_delay_s else 0.0

    @property
    def connections(self) -> int:
        return self._own.connections if self.rules and not self._crawl_delay_s and not self.queue.troubles else 1

    def refusal(self, datum: Datum, url: str, now: float) -> Refusal | None:
        """Why no request is to be made for the URL."""
        fetch, wait_s = self._settings.fetch, self.queue.opens_at - now
        if wait_s > fetch.max_wait_s and not self._closed and wait_s > max(fetch.max_crawl_delay_s, self._longest_s):
            self._stay_away(now, wait_s)  # only a Retry-After, from another site of this queue, pauses it that long
        if self._private:
            return Outcome.BLOCKED, "private_address", self._private
        if self._closed:
            return Outcome.DEFERRED, self._state.reason, self._state.detail
        if self.rules is None or not self._obeys_robots:
            return None
        too_slow = (self.rules.crawl_delay_s or 0) > self._settings.fetch.max_crawl_delay_s
        if not too_slow and self.rules.allows(url):
            return None
        if datum.status in HELD and (self._state.robots_at or 0) < self._since:
            self.rules = None  # a stored page is given up only on a fresh reading
            return None
        if too_slow:
            detail = f"Crawl-delay {self.rules.crawl_delay_s:g} is over fetch.max_crawl_delay_s"
            return Outcome.ROBOTS_DENIED, "crawl_delay_too_long", detail
        return Outcome.ROBOTS_DENIED, "robots_denied", None

    def trap_in(self, datum: Datum) -> str | None:
        """The trap that this host's pages have shown a new URL to be in. The 4th, 16th, 64th ... is let through."""
        if self.not_found.is_below_one(datum):
            return "trap_repeated_segments"
        trap = self.host.variants.trap_in(datum.url, self._settings.traps)
        if not trap or self._sample == datum.url:
            return None
        self._trapped += 1
        if self._trapped > 1 and self._trapped.bit_count() == 1 and self._trapped.bit_length() % 2:
            self._sample = datum.url
            return None
        return trap

    def sitemap_to_try(self) -> str | None:
        """The usual place of a sitemap, if robots.txt names none and we have never looked there."""
        state = self._state
        if self.rules is None or self.rules.sitemaps or state.tried_sitemap or self._offered_sitemap:
            return None
        self._offered_sitemap = True
        return state.origin + "/sitemap.xml"

    def take_sitemap_guess(self, response: Response, now: float) -> None:
        trouble = is_host_trouble(response)
        self._state.tried_sitemap = not (trouble or is_challenge(response))
        self.pause_after(response, now, trouble=trouble)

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

    def own_request(self) -> Request | None:
        """The request that must be answered before any page is asked for."""
        if self.rules and not self._control:
            return None
        self.asking = True
        url = self._control or self._robots_url
        if origin_of(url) == self._state.origin:
            return Request(url, self._headers(url), robots.MAX_BYTES, self._login.prepare_session)
        return Request(url, self._identity.login_for(origin_of(url)).headers, robots.MAX_BYTES)

    def take_own(self, response: Response, now: float) -> None:
        self.asking = False
        if response.request.url != self._control:
            return self._take_robots(response, now)
        self._control = None
        if response.status == 403:
            self._give_up("http_403", now)
        self.pause_after(response, now, trouble=is_host_trouble(response))

    def _take_robots(self, response: Response, now: float) -> None:
        status, headers = response.status or 0, response.headers
        if response.error == "private_address" and not self._robots_hops:
            self._private = response.detail
            return
        target = "location" in headers and request_form(from_header(headers["location"]), response.request.url)
        if not response.error and 300 <= status < 400 and target and self._robots_hops < robots.MAX_REDIRECTS:
            self._robots_url, self._robots_hops = target, self._robots_hops + 1
        elif rules := robots_answers.take_answer(self._state, response, now, self._settings) or self._no_rules(
            response
        ):
            self._robots_url, self._robots_hops, self.rules = self._state.origin + "/robots.txt", 0, rules
            self._state.recover()
        else:
            # Unreachable means that everything is disallowed for now (RFC 9309 section 2.3.1.4).
            self._robots_url, self._robots_hops = self._state.origin + "/robots.txt", 0
            reason = response.error or ("bot_challenge" if is_challenge(response) else f"robots_http_{status}")
            self._fail(reason, response.detail, now, limit=1 if reason.startswith("tls_") else TRIES)
            self.pause_after(response, now, trouble=True)
            return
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

    def count_refusals(self, attempt: Attempt, now: float) -> None:
        """Note how a URL's turn ended, and leave a site that keeps turning us away."""
        state, datum, reason = self._state, attempt.datum, attempt.reason
        if attempt.outcome in PAGE_OUTCOMES and not datum.is_sitemap:
            state.refusals, self._last_good = 0, datum.url
        elif reason in MAX_REFUSALS and not self._closed:
            state.refusals, state.refusal = state.refusals + 1 if reason == state.refusal else 1, reason
            if state.refusals >= MAX_REFUSALS[reason]:
                state.refusals = 0
                before = datum.via if datum.via and origin_of(datum.via) == state.origin else None
                if reason == "http_403" and (control := self._last_good or before):
                    self._control = control
                else:
                    self._give_up(reason, now)

    def _give_up(self, reason: str, now: float) -> None:
        self._state.reason = "site_blocks_us" if reason == "http_403" else reason
        self._state.detail = f"{reason} {MAX_REFUSALS[reason]} times in a row"
        self._state.defer(now)
        self._closed = True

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

    def _no_rules(self, response: Response) -> robots.Rules | None:
        """An owner who ignores robots.txt need not wait for one that answers with an error."""
        return None if self._obeys_robots or response.error else robots.Rules("", self._settings.agent.name)

    def _headers(self, url: str) -> dict[str, str]:
        headers = self._login.headers
        if self.queue.cookies and (cookie := self.queue.cookies.header_for(url)):
            return headers | {"Cookie": "; ".join(filter(None, [headers.get("Cookie"), cookie]))}
        return headers
