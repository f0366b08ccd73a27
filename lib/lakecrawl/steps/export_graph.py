"""The exports of the link graph and the crawl log."""

from pyspark.sql import functions as F

from lakecrawl.exports import crawl_log, graph
from lakecrawl.exports.files import folder_at, replacing
from lakecrawl.steps.exporting import Export, each_row
from lakecrawl.steps.graph import invertlinks
from lakecrawl.store.schemas import CONTENT, CRAWL_FETCH, CRAWL_GENERATE, LINKDB


def degrees(export: Export) -> None:
    weight = "count" if export.everything else "1"
    export.bring_up_to_date(LINKDB, invertlinks)
    ends = export.chosen(export.context.scan(LINKDB)).selectExpr(
        f"inline(array(named_struct('url', source, 'is_in', false, 'weight', {weight}), "
        f"named_struct('url', target, 'is_in', true, 'weight', {weight})))"
    )
    sums = [
        F.expr(f"sum(IF({test}, weight, 0)) AS {name}")
        for test, name in [("is_in", "in_degree"), ("NOT is_in", "out_degree")]
    ]
    totals = ends.groupBy("url").agg(*sums).localCheckpoint()
    for name in ("in_degree", "out_degree"):
        rows = export.stream(totals.select("url", name).orderBy(F.desc(name), "url"))
        graph.write_pairs(folder_at(export.out) / f"{name}.txt", rows, "url", name)


def edges(export: Export) -> None:
    export.bring_up_to_date(LINKDB, invertlinks)
    if export.out.suffix.lower() == ".graphml":
        links = export.chosen(export.context.scan(LINKDB))
        nodes = links.selectExpr("explode(array(source, target)) AS url").distinct()
        graph.write_graphml(export.out, export.stream(nodes), export.stream(links.drop("anchor")))
    else:
        graph.write_pairs(export.out, each_row(export.columns(LINKDB, ["source", "target"])), "source", "target")


def log(export: Export) -> None:
    tables = export.context.store.tables
    export.context.suit_to(CONTENT)
    attempts = tables.scan(CRAWL_FETCH).selectExpr(
        "*", "count_if(again) OVER (PARTITION BY segment, url) AS failed_tries"
    )
    datums = tables.scan(CRAWL_GENERATE).select("segment", "url", "hop_path", "via", "seed", "fetch_list", "attempts")
    digests = tables.scan(CONTENT).selectExpr("url", "fetched_at", "sha1(body) AS sha1", "truncated")
    rows = attempts.where("NOT again").drop("attempts").join(datums, ["segment", "url"])
    rows = rows.join(digests, ["url", "fetched_at"], "left").selectExpr("*", "attempts + failed_tries + 1 AS tries")
    ended = F.expr("unix_micros(fetched_at) + coalesce(duration_ms, 0) * 1000L")
    with replacing(export.out) as file:
        file.writelines(
            map(crawl_log.log_line, export.stream(export.chosen(rows).localCheckpoint().orderBy(ended, "url")))
        )
