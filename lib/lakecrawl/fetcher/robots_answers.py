"""What an answer to the request for robots.txt means for the rules that we had."""

import re

from lakecrawl.fetcher import robots
from lakecrawl.fetcher.exchange import Response
from lakecrawl.fetcher.hosts import Origin
from lakecrawl.fetcher.outcomes import is_challenge
from lakecrawl.parsers.bodies import UndecodableBody, decode_body
from lakecrawl.settings import Settings

# RFC 9309 section 2.3.1.4 lets a cached copy stand in for this long.
KEEPS_RULES_S = 30 * 86_400

_DIRECTIVE = re.compile(
    r"^\W{0,9}(?:user[- ]?agent[ \t]*(?::|[ \t]\S+[ \t]*$)|site-?map[ \t]*:|https?://\S*sitemap)", re.I | re.M
)
_WORDS = re.compile(r"^[ \t]*[^\s#]", re.M)


def take_answer(state: Origin, response: Response, now: float, settings: Settings) -> robots.Rules | None:
    """Update the origin's rules and return them, or None if the answer leaves them unknown."""
    if (text := _text_of(response)) is None:
        return None
    status, had = response.status or 0, state.robots_txt or ""
    state.rules_read_s = state.rules_read_s or state.robots_at
    age_s = now - (state.rules_read_s or now)
    if _DIRECTIVE.search(text):
        state.robots_txt, state.rules_read_s = text, now
    elif status in (404, 410) or (200 <= status < 300 and not _WORDS.search(text)):
        state.robots_txt = ""  # section 2.3.1.3
    else:  # a home page, a notice or a sign-in form says nothing of the rules
        state.robots_txt = had if age_s < KEEPS_RULES_S else ""
    state.robots_status, state.robots_at = status, now
    rules = robots.Rules(state.robots_txt, settings.agent.name)
    # Opt-outs are columns of the corpus, so they outlast a bad night as its pages do.
    is_bad_night = age_s < settings.recrawl.confirm_s and not (state.robots_txt and rules.allows(state.origin + "/"))
    state.content_signal = rules.content_signal or (state.content_signal if is_bad_night else None)
    return rules


def _text_of(response: Response) -> str | None:
    """The body of a success; empty for a client error; None if the file is unreachable (section 2.3.1.4)."""
    status = response.status or 0
    if response.error or status >= 500 or status in (407, 408, 429) or is_challenge(response):
        return None
    if not 200 <= status < 300:
        return ""
    if response.truncated and len(response.body) < robots.MAX_BYTES:
        return None
    try:
        body, _ = decode_body(response.body, response.headers.get("content-encoding"), robots.MAX_BYTES)
    except UndecodableBody:
        return None
    return robots.robots_text(body)
