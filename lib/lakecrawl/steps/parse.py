"""Parse a fetched segment."""

from functools import partial

from lakecrawl.phases import parse as phase
from lakecrawl.progress import Result
from lakecrawl.steps.context import Context, warn_of_plugins
from lakecrawl.store.ledger import State
from lakecrawl.store.schemas import CONTENT, CRAWL_GENERATE
from lakecrawl.store.tables import Step


def parse(context: Context, name: str | None = None) -> Result:
    segment = context.pick(name, "parse", (State.FETCHED,), (State.GENERATED, State.FETCHING))
    if segment is None:
        return Result(phase="parse", segment=None, parsed=0)
    context.suit_to(CONTENT)
    payloads = phase.payloads(context.scan(CONTENT, segment), context.scan(CRAWL_GENERATE, segment))
    work = partial(phase.parse_payloads, context.link_policy(), context.scorer)
    warn_of_plugins(context, context.store.run(Step("parse", segment.segment, 0, {}), payloads, work).reports)
    if segment.state == State.FETCHED:  # with no bodies, no task ran
        context.store.ledger.mark(segment, State.PARSED)
    context.roots = None
    counts = {"parsed": segment.parsed, "reasons": segment.reasons, "skipped_links": segment.skipped_links}
    return Result(phase="parse", segment=segment.segment, **counts)
