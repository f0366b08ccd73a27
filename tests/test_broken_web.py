"""A web in which a tenth of the hosts are broken, slow or endless finishes by itself."""

import pytest

from tests.helpers import rows
from tests.sites import Raw, Reply, closed_port, drip, page, redirect, robots
from tests.test_odd_sites import OK, TRAPS


@pytest.mark.slow
def test_every_healthy_page_is_fetched(serve, new_crawl):
    def troubled(answer):
        return serve({"/robots.txt": robots(""), "/": page(*map(str, range(20))), "*": answer})

    healthy = [serve({"/robots.txt": robots(""), "*": page(*map(str, range(20)))}) for _ in range(90)]
    bad = [troubled(answer) for answer in (drip(OK), drip(OK + b"\r\n"), Raw(b""), Reply(status=503))]
    bad += [troubled(lambda hit: redirect(hit.path + "x")), serve({"*": Reply(wait_s=60)})]
    bad += [troubled(TRAPS[name][0]) for name in ("calendar", "branching segments", "unnamed session id")]
    seeds = [site.url() for site in healthy + bad] + [f"http://127.0.0.250:{closed_port()}/"]
    crawl = new_crawl({"fetch.timeout_s": 2, "fetch.slice_s": 10})
    assert crawl.run(seeds, time_limit_s=300).stopped == "done"
    assert {len(site.paths()) for site in healthy} == {21}
    db = rows(crawl, "crawldb")
    fetched = {row["url"] for row in db if row["status"] == "fetched"}
    assert fetched >= {site.url(path) for site in healthy for path in site.paths()}
    assert [row["url"] for row in db if row["status"] == "unfetched" and row["reason"] in (None, "waiting")] == []
