"""What an operator should know after a run: sites in doubt, seeds that came to nothing, and what is due next."""

from collections import Counter
from datetime import datetime
from typing import Any

from lakecrawl.datum import HELD
from lakecrawl.looks.reader import Reader, Row
from lakecrawl.looks.show import datum_of
from lakecrawl.parsers import notices
from lakecrawl.phases.sql import HELD_LIST, host_of, sql_list
from lakecrawl.progress import Result
from lakecrawl.reasons import in_words
from lakecrawl.urls import hosts
from lakecrawl.urls.policy import LinkPolicy

LISTED_SITES = 1000
EXPLAINED_SEEDS = 3
FEW_PAGES = 2

_TURNED_AWAY = sql_list(["session_lost", "bot_challenge", "site_blocks_us", "maintenance_notice"])
WANTED = "filtered IS NULL AND coalesce(reason, '') NOT LIKE 'max_pages%'"
# Links are skipped for these on every healthy site, or because the user said so.
_NO_CAUSE = (None, "embed", "form", "post_form", "not_content", "max_depth", "max_pages")


def of_run(reader: Reader, policy: LinkPolicy, run: Result) -> dict[str, Any]:
    is_done = run.stopped == "done"
    sitemaps = reader.first(
        f"""SELECT count(*) AS requests, CAST(coalesce(sum(bytes), 0) AS BIGINT) AS bytes FROM crawl_fetch
            WHERE segment IN {sql_list(["", *run.segments])} AND is_sitemap AND duration_ms IS NOT NULL"""
    )
    return {
        "sitemaps": sitemaps,
        "in_doubt": sites_in_doubt(reader),
        "barren_seeds": barren_seeds(reader, policy, run) if is_done else [],
        "next_due_at": next_due_at(reader) if is_done else None,
    }


def sites_in_doubt(reader: Reader) -> list[Row]:
    """Each host whose answers are not believed or that turns us away: its commonest reason, and what that affects."""
    rows = reader.rows(
        f"""SELECT host, coalesce(doubt, reason) AS reason, count(*) AS urls, min(doubted_at) AS since,
                   count(CASE WHEN status IN {HELD_LIST} THEN 1 END) AS kept
            FROM crawldb WHERE filtered IS NULL AND NOT is_sitemap AND (
                (doubt IS NOT NULL AND status IN {HELD_LIST}) OR (reason IN {_TURNED_AWAY} AND status != 'gone'))
            GROUP BY 1, 2 ORDER BY 3 DESC, 1, 2 LIMIT {LISTED_SITES}"""
    )
    sites: dict[str, Row] = {}
    for row in rows:
        first = {"host": row["host"], "reason": row["reason"], "since": row["since"], "kept": 0, "waiting": 0}
        site = sites.setdefault(row["host"], first)
        site["kept"] += row["kept"]
        site["waiting"] += row["urls"] - row["kept"]
    return list(sites.values())


def next_due_at(reader: Reader) -> datetime | None:
    found = reader.first(f"SELECT min(next_fetch_at) AS due FROM crawldb WHERE {WANTED}")
    return found["due"] if found else None


def barren_seeds(reader: Reader, policy: LinkPolicy, run: Result) -> list[Row]:
    """A few seeds on whose hosts next to nothing was found, each with the `reason` and the `advice`."""
    found = reader.rows(
        f"""SELECT min(seed) AS url, CAST(sum(pages) AS BIGINT) AS pages FROM (
                SELECT seed, count(CASE WHEN status IN {HELD_LIST} AND NOT is_sitemap THEN 1 END) AS pages,
                       count(CASE WHEN status IN {HELD_LIST} AND NOT (is_sitemap OR noindex) THEN 1 END) AS indexable
                FROM crawldb WHERE hop_path != 'I' GROUP BY 1)
            GROUP BY {host_of("seed")} HAVING sum(pages) <= {FEW_PAGES} OR sum(indexable) = 0
            ORDER BY 2, 1 LIMIT {EXPLAINED_SEEDS}"""
    )
    explained = []
    for seed in found:
        url, reasons = _causes(reader, policy, seed["url"], seed["pages"])
        if reasons == ["no_links"] and "needs_javascript" in run.reasons:
            reasons = ["needs_javascript"]
        if reasons:
            words, advice = in_words(reasons[0], url)
            if ignorable := [name for name in ("nofollow", "noindex") if name in reasons]:
                words, advice = f"it says {' and '.join(ignorable)}", in_words(" ".join(ignorable), url)[1]
            explained.append(seed | {"reason": reasons[0], "cause": words, "advice": advice})
    return explained


def _causes(reader: Reader, policy: LinkPolicy, seed: str, pages: int) -> tuple[str, list[str]]:
    """Where the seed ended up, and the reasons that it led no further."""
    datum = datum_of(reader, seed)
    for _ in range(policy.settings.fetch.max_redirects):
        if not (datum and datum["status"].startswith("redir") and not datum["reason"]):
            break
        datum = datum_of(reader, datum["redirect_to"]) or datum | {"reason": policy.refusal(datum["redirect_to"])}
    if datum is None or datum["status"] not in HELD or (datum["reason"] and datum["status"] != "duplicate"):
        reason = datum and datum["reason"]
        return datum["url"] if datum else seed, [reason] if reason and not reason.startswith("max_pages") else []
    url = datum["url"]
    reasons = ["noindex"] if datum["noindex"] and not policy.ignores("noindex", url) else []
    if pages > FEW_PAGES:
        return url, reasons
    query = "SELECT url, skipped FROM outlinks WHERE segment = :segment AND source = :url AND hop != 'E'"
    links = reader.rows(query, segment=datum["content_segment"], url=url)
    links = [link for link in links if link["skipped"] != "invalid_url"]
    causes = Counter(link["skipped"] for link in links if hosts.same_owner(url, link["url"]))
    causes.update(
        reader.counts(
            f"SELECT reason, count(*) FROM crawldb WHERE seed = :seed AND status NOT IN {HELD_LIST} "
            "AND reason IS NOT NULL AND reason NOT LIKE 'max_pages%' GROUP BY 1",
            seed=seed,
        )
    )
    if notices.notice_at(url) == "sign_in_page" and url != seed:
        return url, ["sign_in_page"]
    if cause := next((reason for reason, _ in causes.most_common() if reason not in _NO_CAUSE), None):
        return url, [cause, *reasons]
    return url, reasons or ([] if causes or pages > 1 else ["out_of_scope" if links else "no_links"])
