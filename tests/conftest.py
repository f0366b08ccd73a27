import itertools
import os
import uuid
from pathlib import Path

import pytest
import trustme
from hypothesis import settings as hypothesis_settings

from tests import helpers
from tests.sites import Site

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=200)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test sets are not in ../shared/data")
    return folder


@pytest.fixture
def serve():
    """Start a site; each gets a loopback address of its own, and so is a host of its own."""
    sites, numbers = [], itertools.count(1)

    def start(routes=None, **options):
        sites.append(Site(routes, **{"address": f"127.0.0.{next(numbers)}", **options}))
        return sites[-1]

    yield start
    for site in sites:
        site.close()


@pytest.fixture(scope="session")
def spark():
    from lakecrawl.store import session

    os.environ["PYTHONPATH"] = str(Path(__file__).resolve().parents[1])  # tasks load the tests' plug-ins
    started = session.get_session(print)
    session.suit_to_work(started, small=True)
    return started


@pytest.fixture
def new_crawl(spark, tmp_path):
    from lakecrawl import Crawl

    def make(settings=None, store="crawl", **options):
        location = store if str(store).startswith("catalog:") else tmp_path / store
        return Crawl(location, spark=spark, settings={"fetch.delay_s": 0, **(settings or {})}, **options)

    return make


@pytest.fixture
def catalog(spark, tmp_path):
    """The name of a store in the session's catalog."""
    schema = f"crawl_{uuid.uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {schema} LOCATION '{tmp_path / 'warehouse'}'")
    yield f"catalog:spark_catalog.{schema}"
    spark.sql(f"DROP SCHEMA {schema} CASCADE")


@pytest.fixture
def authority(tmp_path):
    made = trustme.CA()
    made.settings = {"fetch.ca_file": tmp_path / "ca.pem"}
    made.cert_pem.write_to_path(tmp_path / "ca.pem")
    return made


@pytest.fixture
def in_step(monkeypatch):
    """Each answer is parsed before the next request, as it is at a polite pause, so that counts are exact."""
    monkeypatch.setattr("lakecrawl.fetcher.engine.MAX_UNPARSED", 1)


@pytest.fixture(params=["requests", "curl"])
def fetch(request):
    """One slice without Spark. Every test that takes this is a contract for both clients."""

    def run(*seeds, settings=None, **options):
        return helpers.fetch(*seeds, settings={"fetch.client": request.param, **(settings or {})}, **options)

    run.client = request.param
    return run
