"""Fetch and parse one page with the current settings, storing nothing."""

from dataclasses import replace

from lakecrawl.datum import Datum
from lakecrawl.fetcher.access import access_for
from lakecrawl.fetcher.engine import Engine, Plan
from lakecrawl.fetcher.frontier import Frontier
from lakecrawl.fetcher.outcomes import Attempt
from lakecrawl.fetcher.queues import Item
from lakecrawl.fetcher.visits import TRIES
from lakecrawl.progress import Result
from lakecrawl.scoring import scorer_for
from lakecrawl.urls.hosts import host_of, without_www
from lakecrawl.urls.policy import LinkPolicy


def check(url: str, policy: LinkPolicy) -> Result:
    settings, refusal = policy.settings, policy.refusal(url)
    policy.settings = replace(settings, scope=replace(settings.scope, sitemaps=False))
    identity, network = access_for(settings, [url])
    seconds = settings.fetch.max_crawl_delay_s + 2 * settings.fetch.timeout_s
    plan = Plan(policy, identity, network, scorer_for(settings), seconds, True, False, round_started_at=0)
    frontier = Frontier()
    attempts: list[Attempt] = []
    datum: Datum | None = Datum(url, url, attempts=TRIES)
    while datum:
        site = without_www(host_of(datum.url))
        frontier.site(site, site)
        frontier.add(Item(datum, 1.0))
        engine = Engine(plan, frontier)
        attempts += [result for result in engine.run() if isinstance(result, Attempt)]
        # Each redirect is handed on, as it would be to another round.
        moved = attempts and attempts[-1].datum.url == datum.url and attempts[-1].redirect_to
        datum = next((found.datum for found in engine.discoveries.drain() if found.datum.url == moved), None)
    return Result(phase="check", url=url, rules=refusal, hops=list(map(_hop, attempts)), **_findings(attempts))


def _hop(attempt: Attempt) -> dict[str, object]:
    facts = {"url": attempt.datum.url, "outcome": attempt.outcome.value, "reason": attempt.reason}
    return facts | {"http_status": attempt.response and attempt.response.status, "detail": attempt.detail}


def _findings(attempts: list[Attempt]) -> dict[str, object]:
    last = attempts[-1] if attempts else None
    if not (last and last.response and last.page):
        return {"headers": last and last.response and last.response.headers, "parse": None, "text": None}
    page, out = last.page, last.page.outlinks
    parsed = {name: getattr(page.document, name) for name in ("title", "author", "published_at", "encoding", "meta")}
    parsed |= {name: getattr(page, name) for name in ("media_type", "robots", "keywords", "truncated", "error")}
    links = zip(out.urls, out.anchors, out.hops, out.skipped, strict=True)
    parsed["outlinks"] = [dict(zip(("url", "anchor", "hop", "skipped"), link, strict=True)) for link in links]
    return {"headers": last.response.headers, "parse": parsed, "text": page.document.text}
