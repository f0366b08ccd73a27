"""Read what a crawl's scope is made of: each seed, and each redirect of a seed that moved it."""

from lakecrawl.errors import CrawlError
from lakecrawl.settings import Settings
from lakecrawl.store.schemas import CRAWL_PARSE, CRAWLDB
from lakecrawl.store.store import Store

MAX_SCOPE_SEEDS = 2_000_000


def seed_roots(store: Store, settings: Settings) -> list[tuple[str, str]]:
    """(seed, root) pairs, whether or not updatedb has seen them yet."""
    pattern = ""
    if settings.scope.mode == "any":
        # Only these seeds matter then: to the address guard, and to where credentials may go.
        pattern = "|".join(["//[0-9.]+[:/]", r"//\[", "localhost", *(n.replace("[", r"\[") for n in settings.hosts)])
    fetched = [segment.segment for segment in store.ledger.open() if segment.slices]
    roots: set[tuple[str, str]] = set()
    for table, segments in [(CRAWLDB, None), *([(CRAWL_PARSE, fetched)] if fetched else [])]:
        found = store.tables.matching(table, ["scope_root", "seed"], pattern, segments, limit=MAX_SCOPE_SEEDS + 1)
        if found.num_rows > MAX_SCOPE_SEEDS:
            raise CrawlError(
                f"a scope can be made of at most {MAX_SCOPE_SEEDS:,} seeds",
                fix="--set scope.mode=any, with parse.ignore_external=true to stay on the seeds' sites",
            )
        roots.update(zip(found["seed"].to_pylist(), found["scope_root"].to_pylist(), strict=True))
    return sorted(roots)
