"""The link graph's steps: invertlinks and pagerank."""

import math
import re
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pyspark.sql import DataFrame

from lakecrawl.phases import invertlinks as links_phase
from lakecrawl.phases import pagerank as phase
from lakecrawl.progress import Result
from lakecrawl.steps import inject, update
from lakecrawl.steps.context import Context, one, timed
from lakecrawl.store import session
from lakecrawl.store.schemas import CRAWLDB, LINK_STATE, LINKDB, PARSE_DATA, RANKS

EDGES_PER_BLOCK = 10_000_000
# While edges are collected, the JVM holds about this much for each.
HEAP_BYTES_PER_EDGE = 64
TOP = 10


@dataclass(frozen=True)
class RankOptions:
    graph: Literal["page", "host", "domain"] = "page"
    iterations: int | None = None
    internal: bool = True
    fetched_only: bool = False
    # True for the seeds, or URLs and files of them.
    personalise: "bool | inject.Seeds" = False
    warm_start: bool = False
    distributed: bool = False
    update_scores: bool = False


def invertlinks(context: Context) -> Result:
    store = context.store
    update.settle(context)
    stamp = partial(context.stamp, CRAWLDB, LINKDB, LINK_STATE)
    if not store.info.get("linkdb_matches_state") or store.info.get("linkdb_stamp") != stamp():
        _update_links(context)
        store.note(linkdb_matches_state=True, linkdb_stamp=stamp())
    return Result(phase="invertlinks", links=store.tables.count(LINKDB))


def _update_links(context: Context) -> None:
    store, tables = context.store, context.store.tables
    aliased = links_phase.aliases(context.crawldb())
    state, parse_data = links_phase.link_state(context.crawldb(), aliased), tables.scan(PARSE_DATA)
    if not store.info.get("linkdb_matches_state"):
        context.suit_to(PARSE_DATA)
        tables.overwrite(LINKDB, links_phase.links(state, parse_data, aliased))
    else:
        changed = links_phase.changes(context.scan(LINK_STATE), state).localCheckpoint()
        count, moved = one(changed, "(count(*), count_if(NOT stood_for <=> stands_for))")
        if not count:
            return
        context.suit_to(PARSE_DATA)
        stale = links_phase.stale_sources(changed, state, parse_data, aliases_moved=bool(moved)).localCheckpoint()
        pages = state.selectExpr("*", "coalesce(stands_for, url) AS source").join(stale, "source", "left_semi")
        old, new = (
            context.scan(LINKDB).join(stale, "source", "left_semi"),
            links_phase.links(pages, parse_data, aliased),
        )
        # The two tables cannot change in one commit; a crash between them means a rebuild.
        store.note(linkdb_matches_state=False)
        tables.merge(LINKDB, links_phase.replacements(old, new), "source", "target", delete_when="count IS NULL")
    tables.overwrite(LINK_STATE, state)


def pagerank(context: Context, options: RankOptions) -> Result:
    tables, graph = context.store.tables, options.graph
    favourites = _favourites(context, options)
    count = timed(context, "invertlinks", lambda: invertlinks(context)).links
    context.watcher.working("pagerank")
    context.suit_to(LINKDB)
    edges = phase.select_graph(
        context.scan(LINKDB),
        context.crawldb(),
        graph=graph,
        internal=options.internal,
        fetched_only=options.fetched_only,
    )
    if graph != "page" or options.fetched_only or not options.internal:
        edges = edges.localCheckpoint(eager=False)
        count = edges.count()
    if not count:
        tables.overwrite(RANKS, tables.frame(RANKS.columns, []))
        return Result(phase="pagerank", nodes=0, edges=0, iterations=0, top=[])
    distributed = options.distributed or count > _driver_limit(context)
    blocks = max(session.task_slots(tables.spark), math.ceil(count / EDGES_PER_BLOCK)) if distributed else None
    last = context.scan(RANKS).where(f"graph = '{graph}'") if options.warm_start else None
    solution = phase.solve(
        phase.numbered(edges),
        context.settings.pagerank,
        blocks=blocks,
        iterations=options.iterations,
        hints=phase.hints_from(last, favourites),
        personalised=favourites is not None,
        report=context.watcher.converging,
    )
    tables.overwrite(RANKS, phase.named(solution.ranks, edges, graph))
    if tables.count(RANKS) != solution.nodes:
        context.watcher.note("warning: some URLs have the same 64-bit hash, and were ranked as one")
    ranks = context.scan(RANKS)
    if options.update_scores:
        context.update_crawldb(phase.rescore(context.crawldb(), ranks, graph, solution.nodes))
    top = ranks.drop("graph").orderBy(ranks["rank"].desc(), "url").limit(TOP).collect()
    return Result(
        phase="pagerank",
        nodes=solution.nodes,
        edges=count,
        iterations=solution.iterations,
        error_bound=solution.error_bound,
        distributed=distributed,
        top=[row.asDict() for row in top],
    )


def _favourites(context: Context, options: RankOptions) -> DataFrame | None:
    if options.personalise is False:
        return None
    if options.personalise is True:
        urls = context.crawldb().where("hop_path = ''").select("url")
    else:
        urls = inject.as_frame(context, inject.read(options.personalise, context.watcher.note)).select("url")
    if aliased := links_phase.aliases(context.crawldb()):
        urls = urls.join(aliased, "url", "left").selectExpr("coalesce(stands_for, url) AS url")
    return phase.as_nodes(urls.where("url IS NOT NULL"), options.graph, "url")


def _driver_limit(context: Context) -> int:
    memory = session.option(context.store.tables.spark, "spark.driver.memory", "1g")
    heap = re.fullmatch(r"(\d+)([mg])b?", memory.lower())
    heap_bytes = int(heap[1]) * (2**30 if heap[2] == "g" else 2**20) if heap else 2**30
    return min(context.settings.pagerank.max_driver_edges, heap_bytes // HEAP_BYTES_PER_EDGE)
