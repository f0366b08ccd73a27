"""A store that the released format 1 wrote opens, recrawls and rolls back."""

import os
import subprocess
import sys

import pytest

from lakecrawl.store.local_log import Log
from lakecrawl.store.schemas import TABLES
from lakecrawl.store.tables import Tables
from tests.helpers import ROOT, by_path, parse, rows
from tests.sites import Site, page
from tests.test_bad_nights import NAMES, feed_since, healthy, story, version_of
from tests.test_crashes import Killed, kill_at

FORMAT_1 = "165ae612b997d385d328339b68eb54813b6e8479"
# It leaves two stores. The second was written through Spark alone, and killed with a slice staged.
RELEASED_PROGRAM = """
import sys
from lakecrawl import Crawl
from lakecrawl.store import store, tables

folder, seed = sys.argv[1:]
crawl = Crawl(f"{folder}/local", settings={"fetch.delay_s": 0})
crawl.run(seed, pages=True)

store.local_folder = lambda location: None
crawl = Crawl(f"file:{folder}/remote", settings={"fetch.delay_s": 0, "fetch.parse": True})
crawl.inject(seed), crawl.generate()
tables.Tables.publish = lambda *_: sys.exit()
crawl.fetch()
"""

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def site():
    served = Site(healthy() | {"/posts/5/delete": page(text="Deleted")})
    served.routes[NAMES[0]] = lambda hit: page("/posts/5/delete", "/story-b?utm_source=x", text="The first tale")
    served.routes["/?utm_source=mail"] = served.routes["/"]
    yield served
    served.close()


@pytest.fixture(scope="module")
def released(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(["git", "archive", FORMAT_1, "lib"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the history of the released commit")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_GATEWAY")}
    command = [sys.executable, "-c", RELEASED_PROGRAM, folder, site.url("/?utm_source=mail")]
    subprocess.run(command, env=variables | {"PYTHONPATH": str(folder / "lib")}, check=True, timeout=600)
    assert "doubt" not in rows(folder / "local", "crawldb")[0]
    return folder


def copy_of(released, name, tmp_path, new_name):
    subprocess.run(["cp", "-r", released / name, tmp_path / new_name], check=True)
    return new_name


def test_it_opens_recrawls_and_rolls_back(released, site, new_crawl, tmp_path):
    crawl = new_crawl(store=copy_of(released, "local", tmp_path, "crawl"))
    files = sorted(crawl.store.folder.rglob("*"))
    assert (crawl.stats().in_doubt, crawl.why(site.url(NAMES[1])).status) == ([], "fetched")
    assert sorted(crawl.store.folder.rglob("*")) == files
    before, version, [first] = by_path(crawl, site), version_of(crawl), rows(crawl, "segments")

    def recrawl():
        site.hits.clear()
        crawl.run(site.url("/?utm_source=mail"), refresh=True, pages=True)
        after = by_path(crawl, site)
        assert {path: after[path]["changed_at"] for path in NAMES} == {p: before[p]["changed_at"] for p in NAMES}
        assert "/posts/5/delete" not in site.paths()

    recrawl()
    assert feed_since(crawl, version) == [(site.url("/posts/5/delete"), "delete")]
    crawl.rollback(first["segment"])
    assert by_path(crawl, site) == {
        p: row | dict.fromkeys(by_path(crawl, site)[p].keys() - row) for p, row in before.items()
    }
    recrawl()
    crawl.clean()
    assert crawl.purge(site.host).urls == len(before)


def test_its_migration_survives_a_kill(released, site, new_crawl, tmp_path):
    def migrate(name, moment):
        with pytest.MonkeyPatch.context() as patch:
            moments = kill_at(patch, moment, (Log, "add_columns"))
            new_crawl(store=name, progress=False).updatedb()
        return next(moments)

    def state(name):
        return {row["url"]: (row["signature"], row["text_length"]) for row in rows(tmp_path / name, "crawldb")}

    moments = migrate(copy_of(released, "local", tmp_path, "calm"), None)
    assert state("calm")[site.url(NAMES[1])][1] > 500
    for moment in range(moments):
        with pytest.raises(Killed):
            migrate(name := copy_of(released, "local", tmp_path, f"killed{moment}"), moment)
        assert new_crawl(store=name).stats().urls == len(state("calm"))
        migrate(name, None)
        assert state(name) == state("calm"), moment


def test_a_staged_slice_on_a_store_that_only_spark_reaches(released, site, spark, tmp_path, monkeypatch):
    from lakecrawl import Crawl

    monkeypatch.setattr("lakecrawl.store.store.local_folder", lambda location: None)
    crawl = Crawl(f"file:{tmp_path / copy_of(released, 'remote', tmp_path, 'crawl')}", spark=spark)
    assert type(crawl.store.tables) is Tables
    assert crawl.stats().in_doubt == []
    site.hits.clear()
    assert crawl.run().statuses["fetched"] == 15
    assert site.paths() == []
    signature = crawl.show(site.url(NAMES[1])).datum["signature"]
    assert signature == parse(story(NAMES[1]).body).signature
    crawl.store.tables.restore(TABLES["crawldb"], 1)
    assert crawl.table("crawldb").columns == TABLES["crawldb"].names
