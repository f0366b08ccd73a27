"""Reduce a segment's fetches and parses to one row for each URL."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lakecrawl.datum import NOT_THE_PAGE, PARSER_FAILURES
from lakecrawl.phases.sql import BY_URL, hashed, sql_list
from lakecrawl.store.schemas import CRAWL_FETCH, LINK_NAMES, SIGNATURE_NAMES

# The parser failed, so nothing is known of the page.
UNREAD = f"(parse.error IN {sql_list(PARSER_FAILURES)} AND parse.text_length = 0)"

_PARSE_NAMES = [*SIGNATURE_NAMES, "canonical", "noindex", "opt_outs", "is_sitemap", "error", "refresh_to"]


def by_url(fetches: DataFrame, parses: DataFrame) -> DataFrame:
    """Each URL's last attempt, its parse, and its links reduced to the shortest path and a sum.

    `outcome`, `why` and `target` are the attempt's outcome, reason and redirect, corrected by what parsing found.
    """
    attempts = fetches.select("url", F.struct(*CRAWL_FETCH.task_schema.names[1:]).alias("attempt"))
    parsed = parses.selectExpr(
        "url",
        "score",
        "lastmod",
        "is_sitemap",
        "scope_root",
        f"IF(kind = 'signature', struct({', '.join(_PARSE_NAMES)}), NULL) AS parse",
        f"IF(kind = 'link', struct(host, domain, {', '.join(LINK_NAMES)}), NULL) AS link",
    )
    shortest = "IF(link IS NULL, NULL, struct(link.depth, length(link.hop_path), link.via))"
    aggregates = [
        "max_by(attempt, attempt.fetched_at) AS attempt",
        "max(parse) AS parse",
        f"min_by(link, {shortest}) AS link",
        "sum(score) AS link_score",
        "max(lastmod) AS new_lastmod",
        "max(is_sitemap) AS listed",
        "min(scope_root) AS new_root",
    ]
    # Tasks have already reduced their links, so doing so again before the shuffle would only cost a sort.
    rows = hashed(attempts.unionByName(parsed, allowMissingColumns=True)).repartition(*BY_URL)
    success = "attempt.outcome = 'success'"
    stands_for = " ".join(f"WHEN parse.error = '{name}' THEN '{outcome}'" for name, outcome in NOT_THE_PAGE.items())
    return (
        rows.groupBy(BY_URL)
        .agg(*map(F.expr, aggregates))
        .selectExpr(
            "*",
            f"""CASE WHEN NOT {success} THEN attempt.outcome {stands_for}
                     WHEN parse.refresh_to IS NOT NULL THEN 'moved' ELSE attempt.outcome END AS outcome""",
            f"IF({success}, coalesce(parse.error, attempt.reason), attempt.reason) AS why",
            f"IF({success}, parse.refresh_to, attempt.redirect_to) AS target",
        )
    )
