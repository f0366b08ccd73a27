import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from lakecrawl import CrawlError
from lakecrawl.store.schemas import CRAWLDB, TABLES
from lakecrawl.store.tables import Tables
from tests.helpers import by_path, column, rows
from tests.sites import Reply, page, redirect


def snapshot(crawl):
    return {name: sorted(map(repr, rows(crawl, name))) for name in TABLES if name != "store_info"}


def bodies_on_disk(crawl):
    files = (crawl.store.folder / "content").rglob("*.parquet")
    return b" ".join(body for path in files for body in pq.ParquetFile(path).read()["body"].to_pylist())


@pytest.mark.slow
def test_rollback_returns_every_table(serve, new_crawl):
    site, crawl = serve({"/": page("/a", "/b", text="first"), "/a": page(text="a"), "/b": page(text="b")}), new_crawl()
    crawl.run(site.url(), pages=True)
    before, [first] = snapshot(crawl), rows(crawl, "segments")
    site.routes |= {"/": page("/a", "/c", text="second"), "/b": Reply(status=404), "/c": page(text="c")}
    crawl.run(refresh=True, pages=True), crawl.invertlinks()
    assert len(crawl.rollback(first["segment"]).undone) == 1
    assert snapshot(crawl) == before
    pages = DeltaTable(crawl.store.folder / "pages")
    feed = pa.table(pages.load_cdf(pages.version()).read_all())
    assert {url.removeprefix(site.origin) for url in feed["url"].to_pylist()} == {"/", "/b", "/c"}
    crawl.run(refresh=True)
    assert column(crawl, site, "status")["/c"] == "fetched"


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["files", "log"])
def test_a_rollback_to_history_that_delta_has_dropped_changes_nothing(serve, new_crawl, spark, lost):
    site, crawl = serve({"/": page("/1"), "/1": page("/2"), "/2": page()}), new_crawl({"fetch.follow": False})
    crawl.run(site.url(), rounds=2)
    first = crawl.store.ledger.segments[0]
    crawldb = DeltaTable(crawl.store.folder / "crawldb")
    if lost == "files":
        crawldb.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)
    else:
        crawldb.alter.set_table_properties({"delta.logRetentionDuration": "interval 0 seconds"})
        crawldb.create_checkpoint(), crawldb.cleanup_metadata()
    through_spark = Tables(crawl.store.tables.location, lambda: spark)
    assert not through_spark.has_version(CRAWLDB, first.versions["crawldb"])
    assert through_spark.has_version(CRAWLDB, through_spark.version(CRAWLDB))
    before = snapshot(crawl)
    with pytest.raises(CrawlError, match="log of crawldb has expired, or a VACUUM"):
        crawl.rollback(first.segment)
    assert snapshot(crawl) == before
    assert crawl.run().pages == 1


@pytest.mark.slow
def test_clean_drops_only_what_is_superseded_and_purge_drops_a_host(serve, new_crawl, capsys):
    site = serve({"/": page("/same", "/gone", "/broken", text="outdated"), "/gone": page(text="last-copy")})
    site.routes |= {"/same": page(text="only-copy", ETag="1"), "/broken": page(text="good-copy")}
    other, crawl = serve({"/": page(text="private-matter")}), new_crawl()
    crawl.run([site.url(), other.url()], pages=True)
    site.routes |= {"/": page(text="current"), "/same": Reply(status=304), "/gone": Reply(status=410)}
    site.routes["/broken"] = Reply(b"\x1f\x8bbroken" * 9, headers={"Content-Encoding": "gzip"})
    crawl.run(refresh=True)
    first, second = (row["segment"] for row in rows(crawl, "segments"))
    assert crawl.clean(dry_run=True).superseded == 2
    assert f"Rolling back to {first} will no longer be possible" in capsys.readouterr().err
    assert b"outdated" in bodies_on_disk(crawl)
    crawl.clean()
    kept = [
        word
        for word in (b"outdated", b"current", b"only-copy", b"last-copy", b"good-copy")
        if word in bodies_on_disk(crawl)
    ]
    assert kept == [b"current", b"only-copy", b"last-copy", b"good-copy"]
    with pytest.raises(CrawlError, match=f"(?s)removed its history.*try {second}"):
        crawl.rollback(first)

    assert crawl.purge(other.host).bodies == 1
    assert b"private-matter" not in bodies_on_disk(crawl)
    assert other.host not in str(snapshot(crawl))
    assert b"only-copy" in crawl.body(site.url("/same"))
    feed = pa.table(DeltaTable(crawl.store.folder / "pages").load_cdf(0).read_all())
    assert sorted(feed["_change_type"].to_pylist()) == ["delete"] + ["insert"] * 5


def tagged(url, body, document):
    return {"length": len(body)}


def test_changed_rules_apply_both_ways_and_content_can_be_parsed_again(serve, new_crawl):
    site = serve({"/docs/": page("/docs/tag", "/shop", "/docs/moved"), "/docs/moved": redirect("/there"), "*": page()})
    site.routes["/shop"] = Reply("<area href=/area>")
    new_crawl({"parse.ignore_tags": ["area"]}).run(site.url("/docs/"))
    wider = {"scope.mode": "host", "scope.exclude": ["tag"]}
    counted = new_crawl(wider).refilter(dry_run=True)
    assert (counted.held_back, counted.released, counted.added) == (1, 0, 2)
    assert (new_crawl().settings.scope.mode, len(rows(new_crawl(), "crawldb"))) == ("prefix", 3)
    assert new_crawl(wider).run().pages == 2
    db = by_path(new_crawl(), site)
    assert (db["/docs/tag"]["filtered"], db["/shop"]["depth"], db["/there"]["hop_path"]) == ("excluded", 1, "LR")

    crawl, requests = new_crawl({"plugins.parse_filters": [tagged]}, unset=["parse.ignore_tags"]), len(site.hits)
    assert crawl.parse(again=True).parsed == len(rows(crawl, "parse_data")) == len(rows(crawl, "parse_text")) == 4
    assert by_path(crawl, site, "parse_data")["/shop"]["meta"] == [("length", "17")]
    assert (column(crawl, site, "status")["/area"], len(site.hits)) == ("unfetched", requests)


@pytest.mark.slow
def test_old_rounds_leave_the_disk_once_they_pass_the_limit(serve, new_crawl):
    site = serve({"/": page("/1"), **{f"/{number}": page(f"/{number + 1}") for number in range(1, 5)}})
    crawl = new_crawl({"fetch.follow": False})
    crawl.run(site.url(), rounds=3)
    assert [bool(row["versions"]) for row in rows(crawl, "segments")] == [True] * 3
    third, stored = rows(crawl, "crawldb"), set(crawl.store.tables.log(CRAWLDB).stored_files())
    third_files = set(crawl.store.tables.files(CRAWLDB))
    new_crawl({"history.max_bytes": 0}).run(rounds=1)
    names = [row["segment"] for row in rows(crawl, "segments")]
    assert stored & set(crawl.store.tables.log(CRAWLDB).stored_files()) == third_files != stored
    with pytest.raises(CrawlError, match=f"(?s)history.max_bytes.*try {names[2]}, {names[3]}"):
        crawl.rollback(names[1])
    crawl.rollback(names[2])
    assert sorted(map(repr, rows(crawl, "crawldb"))) == sorted(map(repr, third))
