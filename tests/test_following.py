"""Following links within a round gives the same crawl as plain rounds, and keeps to budgets."""

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from tests.helpers import rows
from tests.sites import Reply, page, redirect

PAGES = 5
places = st.tuples(st.integers(0, 1), st.integers(0, PAGES - 1))
# For each page of two sites: its links, a redirect, or nothing.
webs = st.lists(st.lists(places, min_size=2, max_size=4) | places | st.none(), min_size=2 * PAGES, max_size=2 * PAGES)


def lay_out(web, sites):
    for number, content in enumerate(web):
        site, path = sites[number // PAGES], f"/{number % PAGES}"
        if isinstance(content, list) or path == "/0":
            links = [
                *(content if isinstance(content, list) else []),
                *([(number // PAGES, 1), (1, 2)] if path == "/0" else []),
            ]
            site.routes[path] = page(*(sites[host].url(f"/{target}") for host, target in links))
        else:
            site.routes[path] = redirect(sites[content[0]].url(f"/{content[1]}")) if content else Reply(status=404)


@pytest.mark.slow
def test_following_changes_nothing_but_the_number_of_rounds(serve, new_crawl):
    stores = iter(range(1000))

    @settings(max_examples=6, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(webs, st.integers(2, 6))
    def check(web, budget):
        sites = [serve(), serve()]
        lay_out(web, sites)

        def crawl_with(values):
            crawl = new_crawl(values, store=str(next(stores)), progress=False)
            crawl.run([site.url("/0") for site in sites])
            links = sorted((row["url"], link["url"]) for row in rows(crawl, "parse_data") for link in row["outlinks"])
            return {row["url"]: row["status"] for row in rows(crawl, "crawldb")}, links

        statuses, links = crawl_with({})
        assert (statuses, links) == crawl_with({"fetch.follow": False})
        limited, _ = crawl_with({"scope.max_pages": budget})
        assert list(limited.values()).count("fetched") == min(budget, list(statuses.values()).count("fetched"))

    check()
