import itertools
import os
import socket
from pathlib import Path

import pytest
import trustme
from hypothesis import settings as hypothesis_settings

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
        return Crawl(tmp_path / store, spark=spark, settings={"fetch.delay_s": 0, **(settings or {})}, **options)

    return make


@pytest.fixture
def authority(tmp_path):
    made = trustme.CA()
    made.settings = {"fetch.ca_file": tmp_path / "ca.pem"}
    made.cert_pem.write_to_path(tmp_path / "ca.pem")
    return made


@pytest.fixture
def names(monkeypatch):
    """A DNS of our own for this process: these names, loopback addresses, and nothing else."""
    known, real = {}, socket.getaddrinfo

    def look_up(host, *arguments, **options):
        name = host.decode() if isinstance(host, bytes) else host
        if name not in known and not name.startswith("127."):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real(known.get(name, name), *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    return known
