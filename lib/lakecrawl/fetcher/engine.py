"""Fetch one task's list for one slice. One thread decides everything; the client and the parser report to it."""

import itertools
import math
import pickle
import queue
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from lakecrawl.datum import HELD, NOT_THE_PAGE, PAGE_OUTCOMES, Datum, Outcome
from lakecrawl.fetcher.curl_client import CurlClient
from lakecrawl.fetcher.exchange import Client, Deliver, Network, Request, Response
from lakecrawl.fetcher.expiry import Expiry
from lakecrawl.fetcher.frontier import FIRST, Frontier
from lakecrawl.fetcher.hosts import Host
from lakecrawl.fetcher.identity import Identity
from lakecrawl.fetcher.outcomes import Attempt, is_sitemap, may_pass_soon, outcome_of, was_cut
from lakecrawl.fetcher.queues import HostQueue, Item
from lakecrawl.fetcher.requests_client import RequestsClient
from lakecrawl.fetcher.visits import TRIES, Refusal, Visit
from lakecrawl.parsers import notices
from lakecrawl.parsers.discoveries import Discoveries
from lakecrawl.parsers.page import Page, Payload, failed_page, parse_page
from lakecrawl.parsers.pool import Pool
from lakecrawl.parsers.sandbox import Sandbox
from lakecrawl.scoring import Opic
from lakecrawl.urls.hosts import host_of, origin_of
from lakecrawl.urls.link_rules import UNSAFE_ACTION
from lakecrawl.urls.normalise import from_header, normalise, request_form
from lakecrawl.urls.policy import LinkPolicy

CLIENTS: dict[str, Callable[[Network, Deliver], Client]] = {"requests": RequestsClient, "curl": CurlClient}
GRACE_S = 3.0
TICK_S = 0.25
MAX_UNPARSED = 128
MAX_UNPARSED_BYTES = 32 * 2**20
MAX_SITEMAPS = 1000


@dataclass(frozen=True)
class Plan:
    """What the driver tells every task of a slice."""

    policy: LinkPolicy
    identity: Identity
    network: Network
    scorer: Opic
    seconds: float
    parse: bool
    follow_links: bool
    round_started_at: float
    more_slices: bool = False
    dumps: Callable[[Any], bytes] = pickle.dumps
    expiry: Expiry = Expiry()


@dataclass(frozen=True)
class Followed:
    """A URL that joins the segment's fetch list."""

    datum: Datum
    queue: str
    priority: float


class Engine:
    def __init__(self, plan: Plan, frontier: Frontier, should_stop: Callable[[], bool] = lambda: False) -> None:
        self._plan, self._frontier, self._should_stop = plan, frontier, should_stop
        self._settings = plan.policy.settings
        self._epoch = time.time() - time.monotonic()
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._out: deque[Attempt | Followed] = deque()
        self._visits: dict[str, Visit] = {}
        self._in_flight: dict[Request, tuple[Visit, Item | None]] = {}
        self._unparsed: dict[Payload, tuple[Attempt, Visit]] = {}
        self._unparsed_bytes = 0
        self.discoveries = Discoveries(plan.scorer)
        self.requests = 0
        # What is left for a later slice, and when the first of it may start.
        self.left = 0
        self.ready_at = math.inf

    def now(self) -> float:
        return time.monotonic() + self._epoch

    def visited_hosts(self) -> list[Host]:
        return list({visit.host.host: visit.host for visit in self._visits.values()}.values())

    def run(self) -> Iterator[Attempt | Followed | None]:
        """Yields results as they come, and None a few times a second."""
        self._ends_at = self.now() + self._plan.seconds
        with ExitStack() as stack:
            client = CLIENTS[self._settings.fetch.client](self._plan.network, self._events.put)
            self._client = stack.enter_context(closing(client))
            self._parser = cache(lambda: stack.enter_context(closing(Pool(self._sandbox))))
            if self._plan.parse:
                self._parser()  # it starts while the first requests are out
            yield from self._loop()
        self._hand_over()
        yield from self._out

    def _sandbox(self) -> Sandbox[Payload, Page]:
        work = partial(parse_page, policy=self._plan.policy)
        options: dict[str, Any] = {"timeout_s": self._settings.parse.timeout_s, "dumps": self._plan.dumps}
        return Sandbox(work, failed_page, lambda payload, page: self._events.put((payload, page)), **options)

    def _loop(self) -> Iterator[Attempt | Followed | None]:
        ticks_at, stopped_at = 0.0, math.inf
        while True:
            now = self.now()
            if now >= ticks_at:
                ticks_at = now + TICK_S
                if stopped_at > now and self._should_stop():
                    self._ends_at = stopped_at = now
                yield None
            if now > self._ends_at + GRACE_S:
                self._abandon_requests(everything=stopped_at < now)
            wakes_at = self._start_requests(now)
            while self._out:
                yield self._out.popleft()
            if now > stopped_at + 2 * GRACE_S or not (self._in_flight or self._unparsed or wakes_at < math.inf):
                return
            try:
                self._take(self._events.get(timeout=max(0.0, min(wakes_at, ticks_at) - self.now())))
            except queue.Empty:
                continue

    def _take(self, event: Response | tuple[Payload, Page | Exception] | Exception) -> None:
        if isinstance(event, Exception):
            raise event
        if isinstance(event, tuple):
            self._take_page(*event)
        elif event.request in self._in_flight:
            visit, item = self._in_flight.pop(event.request)
            visit.queue.in_flight -= 1
            if item is None:
                self._take_own(visit, event)
            elif not item.guess or self._take_guess(visit, item, event):
                self._take_response(visit, item, event)
            self._offer(visit)

    def _start_requests(self, now: float) -> float:
        """Return when the next queue opens, or infinity if only an answer can let anything start."""
        turns = self._frontier.turns
        while (
            (now < self._ends_at)
            and len(self._in_flight) < self._settings.fetch.concurrency
            and len(self._unparsed) < MAX_UNPARSED
            and self._unparsed_bytes < MAX_UNPARSED_BYTES
            and self._frontier.allowance.pages > 0
        ):
            if (host_queue := turns.take(now)) is None:
                opens_at = turns.next_at
                return opens_at if opens_at is not None and opens_at < self._ends_at else math.inf
            self._take_turn(host_queue, now)
        return math.inf

    def _take_turn(self, host_queue: HostQueue, now: float) -> None:
        while item := host_queue.peek():
            visit = self._visit(item.datum.url)
            if self._skip(visit, item):
                continue
            too_slow = now + host_queue.last_duration_s > self._ends_at + GRACE_S
            if too_slow or visit.asking or host_queue.in_flight >= visit.connections:
                return
            if own := visit.own_request():
                return self._send(visit, None, own, now)
            if item.datum.is_sitemap and visit.sitemaps.unparsed:
                return  # what the last one lists decides whether this one is read
            host_queue.pop()
            if self._frontier.admit(item, visit.site):
                self._guess_sitemap(visit, item.datum)
                if not item.guess:
                    self._enlist(item, host_queue)
                request = visit.page_request(item.datum, item.request_url or item.datum.url, self._plan.policy.focus)
                return self._send(visit, item, request, now)

    def _skip(self, visit: Visit, item: Item) -> bool:
        """Record the queue's first item and drop it, if no request is to be made for it."""
        datum, policy = item.datum, self._plan.policy
        refusal = visit.refusal(datum, item.request_url or datum.url, self.now())
        if not refusal and not datum.is_seed:
            # A listed URL may have been admitted under other rules, or before its host got credentials.
            if not item.followed and policy.acts(datum.url, redirect=bool(datum.redirects)):
                refusal = (Outcome.BLOCKED, UNSAFE_ACTION, None)
            elif datum.is_sitemap:
                if not (item.guess or policy.scope.is_named_in(datum.url)) and visit.sitemaps.park(item):
                    visit.queue.pop()
                    return True
            elif datum.signature is None and (trap := visit.trap_in(datum)):
                refusal = (Outcome.BLOCKED, trap, None)
        if refusal:
            self._refuse(visit, visit.queue.pop(), refusal)
        return bool(refusal)

    def _refuse(self, visit: Visit, item: Item, refusal: Refusal) -> None:
        if not item.guess:
            self._enlist(item, visit.queue)
            visit.host.skipped += 1
            self._out.append(Attempt(item.datum, refusal[0], self.now(), *refusal[1:]))

    def _offer(self, visit: Visit) -> None:
        self._skip_refused(visit.queue)
        visit.queue.connections = visit.connections
        self._frontier.turns.offer(visit.queue)

    def _skip_refused(self, host_queue: HostQueue) -> None:
        """Refusals need not wait for the pause, which may be hours."""
        while (item := host_queue.peek()) and self._skip(self._visit(item.datum.url), item):
            pass

    def _send(self, visit: Visit, item: Item | None, request: Request, now: float) -> None:
        visit.queue.in_flight += 1
        visit.queue.pause(now, visit.delay_s)
        visit.queue.connections = visit.connections
        visit.requests += 1
        self.requests += 1
        self._in_flight[request] = (visit, item)
        self._client.start(request)
        self._frontier.turns.offer(visit.queue)

    def _visit(self, url: str) -> Visit:
        origin = origin_of(url)
        if origin not in self._visits:
            site, name, plan = self._frontier.site_of(url), host_of(url), self._plan
            assert site
            host = self._frontier.hosts.setdefault(name, Host(name, site.queue.key))
            times: dict[str, Any] = {"now": self.now(), "since": plan.round_started_at, "expiry": plan.expiry}
            self._visits[origin] = Visit(origin, host, site, self._settings, plan.identity, **times)
        return self._visits[origin]

    def _enlist(self, item: Item, host_queue: HostQueue) -> None:
        if item.followed:
            item.followed = False
            self._frontier.allowance.followed -= 1
            self._out.append(Followed(item.datum, host_queue.key, item.priority))

    def _take_own(self, visit: Visit, response: Response) -> None:
        had_rules = visit.rules is not None
        visit.take_own(response, self.now())
        if visit.rules and not had_rules and (first := visit.queue.peek()):
            for reference in visit.rules.sitemaps[:MAX_SITEMAPS]:
                if target := self._sitemap(first.datum, response.request.url, reference):
                    self._follow([self.discoveries.add(target)])

    def _sitemap(self, source: Datum, robots_url: str, reference: str) -> Datum | None:
        """The datum of a sitemap of the site that `source` is on, if it is to be read."""
        policy, url = self._plan.policy, normalise(reference, robots_url)
        wanted = self._settings.scope.sitemaps and not policy.is_too_deep(source.depth + 1)
        if not (url and wanted and source.url in policy.scope) or policy.sitemap_refusal(url):
            return None
        target = source.child(robots_url, "P").child(url, "M", source.score)
        target.depth, target.is_sitemap = source.depth, True
        return target

    def _guess_sitemap(self, visit: Visit, source: Datum) -> None:
        url = visit.sitemap_to_try()
        target = url and self._sitemap(source, origin_of(url) + "/robots.txt", url)
        if target:
            self._frontier.guess(target)

    def _take_guess(self, visit: Visit, item: Item, response: Response) -> bool:
        """Return whether the guess was right, and so is to be treated as any other URL."""
        visit.take_sitemap_guess(response, self.now())
        if found := is_sitemap(response):
            self.discoveries.add(item.datum)
            self._enlist(item, visit.queue)
        return found

    def _take_response(self, visit: Visit, item: Item, response: Response) -> None:
        datum, now = item.datum, self.now()
        visit.take_page(datum, response, now)
        outcome, reason = outcome_of(response)
        if outcome is Outcome.NOT_MODIFIED and datum.status not in HELD:
            outcome, reason = Outcome.RETRY, "http_304"
        may_repeat, is_cut = datum.attempts + 1 < TRIES, outcome is Outcome.SUCCESS and was_cut(response)
        if is_cut:  # a fragment is kept only where there is nothing better
            outcome, reason = Outcome.RETRY if may_repeat or datum.has_whole_copy else outcome, "cut_transfer"
        elif outcome is Outcome.ACCESS_DENIED and visit.signed_in:
            outcome, reason = Outcome.RETRY, "session_lost"
        attempt = Attempt(datum, outcome, now - response.duration_s, reason, response.detail, response)
        if outcome not in PAGE_OUTCOMES:
            self._frontier.refund(datum, visit.site)
        if outcome in (Outcome.MOVED, Outcome.TEMP_MOVED):
            self._take_redirect(visit, item, attempt, from_header(response.headers["location"]))
        elif outcome is Outcome.RETRY and may_repeat and (is_cut or may_pass_soon(response)):
            attempt.again, attempt.attempts = True, datum.attempts + 1
            self._frontier.add(Item(replace(datum, attempts=attempt.attempts), -FIRST))
        elif outcome is Outcome.SUCCESS and (self._plan.parse or datum.is_sitemap or visit.signed_in):
            # Even where parsing is left for later, these answers decide what else is asked for.
            roots = tuple(self._plan.policy.scope.moved.get(datum.seed, ()))
            payload = Payload(datum, response.headers, response.body, response.truncated, roots)
            self._unparsed[payload] = (attempt, visit)
            self._unparsed_bytes += len(response.body)
            visit.sitemaps.unparsed += datum.is_sitemap
            self._parser().submit(payload)
            return
        visit.count_refusals(attempt, now)
        self._out.append(attempt)

    def _take_redirect(self, visit: Visit, item: Item, attempt: Attempt, location: str) -> None:
        source, chain = item.datum, (*item.chain, item)
        url = attempt.redirect_to = self._plan.policy.rewrite(normalise(location, item.request_url or source.url))
        if url is None:
            attempt.reason = "bad_redirect"
            return
        notice = None if notices.notice_at(source.url) else notices.notice_at(url)
        if notice == "sign_in_page" and visit.signed_in:
            attempt.outcome, attempt.reason = Outcome.RETRY, "session_lost"
            return
        attempt.detail = notice
        asked = request_form(location, item.request_url or source.url)
        earlier = [link for link in chain if link.datum.url == url]
        if len(earlier) == 1 and len(chain) <= self._settings.fetch.max_redirects:
            # A browser would come back, since a cookie or a session id may be all that was missing.
            self._frontier.add(Item(earlier[0].datum, FIRST, chain=chain, request_url=asked, revisit=True))
        if earlier or (source.redirects and url == source.via):
            attempt.reason = "redirect_loop"
            return
        target, attempt.reason = self._plan.policy.redirect(source, url)
        if attempt.reason is None:
            target.score = self._plan.scorer.before_parsing(source)
            target = self.discoveries.add(target)
            if self._settings.scope.max_depth is None and (followed := self._frontier.follow(target, first=True)):
                followed.chain, followed.request_url = chain, asked

    def _take_page(self, payload: Payload, page: Page | Exception) -> None:
        if isinstance(page, Exception):
            raise page
        attempt, visit = self._unparsed.pop(payload)
        self._unparsed_bytes -= len(payload.body)
        datum = attempt.datum
        if datum.is_sitemap:
            visit.sitemaps.unparsed -= 1
            for item in visit.sitemaps.observe(datum.url, fruitful=bool(page.outlinks.followed())):
                self._frontier.add(item)
        if page.reason in NOT_THE_PAGE:
            attempt.outcome, attempt.reason = NOT_THE_PAGE[page.reason], page.reason
            if page.reason == "sign_in_page" and visit.signed_in:
                attempt.reason = "session_lost"
            visit.not_found.observe(datum, page.short_fingerprint)
        if page.is_sitemap or attempt.outcome is not Outcome.SUCCESS:
            self._frontier.refund(datum, visit.site)
        if self._plan.parse:
            attempt.page = page
            self._learn_from(visit, datum, page)
        visit.count_refusals(attempt, self.now())
        self._out.append(attempt)
        if datum.is_sitemap:
            self._offer(visit)

    def _learn_from(self, visit: Visit, datum: Datum, page: Page) -> None:
        is_passing_notice = NOT_THE_PAGE.get(page.reason or "") is Outcome.RETRY
        if page.variant_hash is not None and datum.signature is None and not is_passing_notice:
            visit.host.variants.observe(datum.url, page.variant_hash, self.now())
        for target in page.special.values():
            self._plan.policy.adopt_root(target)
        self._follow(self.discoveries.add_page(datum, page))

    def _follow(self, targets: list[Datum]) -> None:
        if self._plan.follow_links:
            for target in targets:
                self._frontier.follow(target)

    def _abandon_requests(self, *, everything: bool) -> None:
        """Stop waiting for stragglers; a later slice asks again. A site's first request gets its whole timeout."""
        for request, (visit, item) in list(self._in_flight.items()):
            if everything or visit.requests > 1:
                del self._in_flight[request]
                visit.host.next_request_at = self.now() + self._settings.fetch.delay_s + visit.delay_s + GRACE_S
                self.left += bool(item and not item.guess)

    def _hand_over(self) -> None:
        for host_queue in self._frontier.queues.values():
            if host_queue.opens_at > self._ends_at:
                self._skip_refused(host_queue)
        for visit in self._visits.values():
            for item in itertools.chain.from_iterable(visit.sitemaps.parked.values()):
                self._refuse(visit, item, (Outcome.BLOCKED, "sitemap_not_sampled", None))
        for host_queue, item in self._frontier.leftovers():
            if item.guess:
                continue
            if item.revisit:
                attempts = item.datum.attempts + 1
                if attempts < TRIES:
                    cut_short = Attempt(item.datum, Outcome.DEFERRED, self.now(), "redirect_pending")
                    self._out.append(replace(cut_short, again=True, attempts=attempts))
            elif item.followed and not (self._plan.more_slices and self._frontier.allowance.followed > 0):
                continue
            self._enlist(item, host_queue)
            self.left += 1
            self.ready_at = min(self.ready_at, host_queue.opens_at)
