import json

import requests

from tests.helpers import ROOT
from tests.platforms.shell import BIN, background, shell, wait_for_port
from tests.sites import closed_port
from tests.test_cycle import known_site

EXPECTED = {
    "statuses": {"fetched": 5, "redir_perm": 1, "gone": 1, "blocked": 1},
    "ranked": 8,
    "exported": 5,
    "content": 6,
    "rolled back": [1, 0, 0],
}


def run_cycle(serve, folder, way, store, **variables):
    site = serve(known_site())
    script = f'python "{ROOT}/tests/platforms/remote_cycle.py" {way} {store} {site.url()} | tail -1 > result'
    shell(f"set -o pipefail; {script}", cwd=folder, **variables)
    assert json.loads((folder / "result").read_text()) == EXPECTED
    assert set(site.counts().values()) == {1}


def test_s3(serve, tmp_path):
    port = closed_port()
    with background(BIN / "moto_server", "--host", "127.0.0.1", "--port", port):
        wait_for_port(port)
        endpoint = f"http://127.0.0.1:{port}"
        requests.put(f"{endpoint}/bucket", timeout=30).raise_for_status()
        login = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"}
        run_cycle(serve, tmp_path, "embedded", "s3a://bucket/crawl", AWS_ENDPOINT_URL=endpoint, **login)


def test_a_catalog_through_spark_connect(serve, tmp_path):
    run_cycle(serve, tmp_path, "connect", "catalog:spark_catalog.crawl")
