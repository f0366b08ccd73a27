"""The shortcuts of a store on a local disk."""

import itertools
import random
import shutil
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from hypothesis import given, settings
from hypothesis import strategies as st

from lakecrawl.store import duck, splitting
from lakecrawl.store.schemas import CONTENT, CRAWLDB, STORE_INFO
from lakecrawl.store.store import Store
from lakecrawl.store.tables import Tables
from tests.helpers import rows
from tests.sites import page


def datum(number):
    # Of these texts one repeats, one never does, and one repeats in some files only.
    texts = {"status": "fetched", "via": f"http://via/{number}", "etag": str(number) if number > 60 else None}
    return {"url": f"http://a/{number}", "score": float(number), "metadata": [("n", str(number))], **texts}


def read(paths):
    found = [row for path in paths for row in pq.ParquetFile(path).read().cast(CRAWLDB.schema).to_pylist()]
    return sorted(found, key=lambda row: row["score"])


def split(folder, files, numbers):
    paths = [str(folder / f"{99 - index}.parquet") for index in range(len(files))]  # not in the order of their names
    for path, held in zip(paths, files, strict=True):
        pq.write_table(pa.Table.from_pylist(list(map(datum, held)), CRAWLDB.schema), path)
    pq.write_table(pa.Table.from_pylist(list(map(datum, numbers)), CRAWLDB.schema), folder / "keys")
    listing = pa.table({"path": pa.array(paths, pa.string())}).to_batches()
    answers = splitting.split_files("crawldb", [folder / "keys"], "url", folder, iter(listing), take=True)
    made = [row for batch in answers for row in batch.to_pylist()]
    return paths, *([row["path"] for row in made if row["taken"] == side] for side in (False, True))


@settings(max_examples=25)
@given(st.lists(st.integers(0, 50), max_size=6), st.sets(st.integers(0, 200)))
def test_splitting_loses_no_row_and_takes_just_those_asked_for(sizes, wanted):
    files = [range(sum(sizes[:index]), sum(sizes[: index + 1])) for index in range(len(sizes))]
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(splitting, "FILE_ROWS", 80), patch.setattr(splitting, "GROUP_ROWS", 16)
        paths, kept, taken = split(Path(folder), files, wanted)
        assert read(taken) == [row for row in read(paths) if row["score"] in wanted]
        assert read(kept) == [row for row in read(paths) if row["score"] not in wanted]


def test_splitting_joins_small_files_and_leaves_large_ones_that_it_does_not_touch(tmp_path, monkeypatch):
    monkeypatch.setattr(splitting, "FILE_ROWS", 80)
    paths, kept, _ = split(tmp_path, [range(50), *([number] for number in range(50, 60))], [55])
    assert kept[0] == paths[0]
    assert [(facts.num_rows, facts.num_row_groups) for facts in map(pq.read_metadata, kept[1:])] == [(9, 1)]


@pytest.mark.parametrize(
    ("before", "after", "gained"),
    [([], [], {}), ([], ["ab"], {"a": 1, "b": 1}), (["aab", "c"], ["ab", "dd"], {"a": -1, "c": -1, "d": 2})],
)
def test_gains_are_the_rows_that_came_less_those_that_went(tmp_path, before, after, gained):
    (folder := tmp_path / "it's a=b [1]*").mkdir()
    for hosts in {*before, *after}:
        pq.write_table(pa.table({"host": list(hosts)}), folder / hosts)
    duck.write_gains(
        [folder / name for name in before], [folder / name for name in after], ["host"], folder / "g.parquet"
    )
    assert {row["host"]: row["gained"] for row in pq.ParquetFile(folder / "g.parquet").read().to_pylist()} == gained


@pytest.fixture
def store(tmp_path):
    made = Store(str(tmp_path / "crawl"), None)
    with made.writing(create=True):
        return made


def test_replaced_bookkeeping_files_do_not_pile_up(store, monkeypatch):
    def note_often():
        with store.writing():
            for number in range(25):
                store.note(number=number)
        return len(store.tables.log(STORE_INFO).stored_files())

    assert note_often() > 25  # someone may still be reading those
    monkeypatch.setattr("lakecrawl.store.local_log.READERS_S", 0)
    assert note_often() == 2
    assert "24" in DeltaTable(store.folder / "store_info").to_pyarrow_table(engine="datafusion")["value"].to_pylist()


def test_a_remembered_log_gives_way_to_another_writer_and_to_a_new_store(store):
    def numbers():
        return [row["value"] for row in store.tables.read_rows(STORE_INFO) if row["key"] == "number"]

    assert numbers() == []
    with (other := Store(store.location, None)).writing():
        other.note(number=1)
    assert numbers() == ["1"]
    shutil.rmtree(store.folder)
    with store.writing(create=True):
        assert numbers() == []


def test_a_folder_named_like_a_pattern_gives_each_row_once(serve, new_crawl):
    sites = [serve({"/": page("/a", text=str(number)), "/a": page(text=f"a{number}")}) for number in range(2)]
    crawl = new_crawl({"generate.num_fetchers": 2}, store="a[1] {b,c} *?")
    assert crawl.run([site.url() for site in sites]).statuses == {"fetched": 4}
    assert len(crawl.store.tables.files(CONTENT)) == 2
    assert crawl.store.tables.scan(CONTENT).count() == len(rows(crawl, "crawldb")) == 4


@pytest.fixture
def filled(spark, tmp_path):
    """Two segments of content with the same URLs, each in six files of five row groups."""
    store = Store(str(tmp_path / "crawl"), lambda: spark)
    with store.writing(create=True):
        for segment, start in itertools.product("12", range(0, 300, 50)):
            path = store.folder / "content" / f"segment={segment}" / f"{start}.parquet"
            path.parent.mkdir(exist_ok=True)
            made = [{"url": f"http://a/{n}", "http_status": n, "body": b"%d" % n} for n in range(start, start + 50)]
            pq.write_table(pa.Table.from_pylist(made, CONTENT.file_schema), path, row_group_size=10)
            store.tables.log(CONTENT).commit([(path, 50)], "append")
    return store.tables


def held(tables):
    """As Spark's own Delta reads the log."""
    return sorted(tuple(row) for row in tables.read(CONTENT).select("segment", "http_status", "body").collect())


def test_deleting_takes_just_the_rows_named_and_copies_only_their_files(filled, spark):
    def expected(goes):
        return [(s, n, b"%d" % n) for s in "12" for n in range(300) if not goes(s, n)]

    before = set(filled.files(CONTENT))
    filled.delete(CONTENT, "http_status < 0")
    assert set(filled.files(CONTENT)) == before
    # A whole file, a whole row group, and rows that lie beyond the groups which Spark skips.
    filled.delete(CONTENT, "segment = '1' AND (http_status BETWEEN 50 AND 109 OR http_status IN (137, 299))")
    first = {("1", n) for n in [*range(50, 110), 137, 299]}
    assert held(filled) == expected(lambda *key: key in first)
    assert (len(before - set(filled.files(CONTENT))), len(filled.files(CONTENT))) == (3, 11)

    second = set(random.Random(1).sample(sorted(itertools.product("12", range(300))), 200))
    keys = spark.createDataFrame([(s, f"http://a/{n}") for s, n in second], "segment STRING, url STRING")
    filled.delete_listed(CONTENT, ["1", "2"], keys)
    assert held(filled) == expected(lambda *key: key in first | second)
    filled.delete(CONTENT, "true"), filled.delete(CONTENT, "true")
    assert filled.files(CONTENT) == held(filled) == []


def test_compacting_joins_small_files_only_and_keeps_every_row(filled, monkeypatch):
    before, files = held(filled), filled.files(CONTENT)
    with monkeypatch.context() as patch:
        patch.setattr("lakecrawl.store.local.COMPACT_BYTES", 1000)
        filled.compact(CONTENT)
    assert filled.files(CONTENT) == files
    filled.compact(CONTENT), filled.vacuum(CONTENT, days=0)
    assert len(filled.files(CONTENT)) == len(list((filled.folder / "content").glob("segment=*/*.parquet"))) == 2
    assert held(filled) == before
    assert filled.scan(CONTENT, ["2"]).count() == 300


def test_arrow_and_spark_match_the_same_rows(filled):
    def statuses(tables, pattern, limit):
        found = tables.matching(CONTENT, ["url", "http_status"], pattern, ["2"], limit=limit)
        return sorted(found["http_status"].to_pylist())

    for tables in (filled, Tables(filled.location, lambda: filled.spark)):
        assert statuses(tables, "/2?7$", 10) == [7, 27]
        assert len(statuses(tables, "", 70)) == 70
        assert not tables.matching(CONTENT, ["content_type"], "", None, limit=10)
