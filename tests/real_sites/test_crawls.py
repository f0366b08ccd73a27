"""Whole crawls of real site software: complete, frugal and harmless."""

import json
import re

import pytest

from tests.helpers import lakecrawl, rows
from tests.real_sites.catalog import SITES
from tests.real_sites.server import HOST
from tests.real_sites.wordpress import changes

# Far more than any of the sites needs. It ends a crawl that has gone astray.
LIMIT = 2000
IGNORE = f'hosts."{HOST}".ignore'


def copies(site, store):
    """For each marker word, the URLs in `pages` that have it, listings aside."""
    found = {marker: [] for marker in site.pages}
    for row in rows(store, "pages"):
        if row["url"] not in site.listings:
            for marker in found.keys() & set(re.findall(r"\w+", row["text"])):
                found[marker].append(row["url"])
    return found


def assert_complete_and_frugal(site, store):
    found, requests = copies(site, store), site.requests
    allowed = 2 * (len(site.pages) + len(site.listings))
    print(f"{len(requests)} requests of {allowed} allowed, {len(rows(store, 'pages'))} rows in pages")
    print(*(f"{status} {method} {path}" for method, path, status in requests), sep="\n")
    faults = {
        "missing": [site.pages[marker] for marker, urls in found.items() if not urls],
        "repeated": [urls for urls in found.values() if len(urls) > 1],
        "excess requests": max(0, len(requests) - allowed),
    }
    assert faults == {"missing": [], "repeated": [], "excess requests": 0}


def test_command_line_gives_every_page_once(tmp_path):
    store = tmp_path / "crawl"
    with SITES["wordpress-pretty"]() as site:
        done = lakecrawl("crawl", site.url, "--pages", "--store", store, "--set", "fetch.delay_s=0", "--json")
        assert done.returncode == 0, done.stderr
        assert json.loads(done.stdout)
        assert_complete_and_frugal(site, store)


@pytest.mark.parametrize("name", ["wordpress", "mediawiki", "dokuwiki"])
def test_crawl_gives_every_page_once(name, new_crawl):
    with SITES[name]() as site:
        crawl = new_crawl()
        crawl.run(site.url, limit=LIMIT, pages=True)
        assert_complete_and_frugal(site, crawl)


def test_fresh_dokuwiki_is_obeyed_by_default(new_crawl):
    with SITES["dokuwiki-fresh"]() as site:
        new_crawl().run(site.url, limit=LIMIT)
        assert [request.path for request in site.requests if request.status == 200] == ["/"]


def test_fresh_dokuwiki_gives_every_page_once_to_its_owner(new_crawl):
    with SITES["dokuwiki-fresh"]() as site:
        crawl = new_crawl({IGNORE: ["nofollow", "noindex"]})
        crawl.run(site.url, limit=LIMIT, pages=True)
        assert_complete_and_frugal(site, crawl)


def test_cgit_gives_every_file_to_its_owner(new_crawl):
    with SITES["cgit"]() as site:
        crawl = new_crawl({IGNORE: ["nofollow"]})
        crawl.run(site.url, limit=LIMIT, pages=True)
        assert [marker for marker, urls in copies(site, crawl).items() if not urls] == []


# Plain permalinks come without the robots.txt that would keep the crawl out of /wp-admin/.
@pytest.mark.parametrize("seed", ["/", "/wp-admin/"])
def test_crawl_as_administrator_leaves_wordpress_unchanged(seed, new_crawl, monkeypatch):
    with SITES["wordpress"]() as site:
        monkeypatch.setenv("SITE_COOKIES", site.cookie)
        before = site.snapshot()
        crawl = new_crawl({f'hosts."{HOST}".cookies_env': "SITE_COOKIES"})
        crawl.run(site.origin + seed, limit=LIMIT, pages=True)
        requests = site.requests
        assert len(requests) < LIMIT
        print(f"{len(requests)} requests, {len(rows(crawl, 'pages'))} rows in pages")
        print(*(f"{status} {method} {path}" for method, path, status in requests), sep="\n")
        harm = {"changes": changes(before, site.snapshot()), "signed out": not site.signed_in()}
        print(harm)
        assert harm == {"changes": {}, "signed out": False}
        admin_screens = {path for _, path, status in requests if path.startswith("/wp-admin/") and status == 200}
        if seed == "/":
            assert admin_screens == set()
            assert any("Howdy, admin" in row["text"] for row in rows(crawl, "pages"))
            assert [marker for marker, urls in copies(site, crawl).items() if len(urls) != 1] == []
        else:
            # These screens have the links that trash, approve and activate.
            assert {"/wp-admin/edit.php", "/wp-admin/edit-comments.php", "/wp-admin/plugins.php"} <= admin_screens


def test_a_lost_wordpress_session_stops_the_host_and_keeps_its_pages(new_crawl, monkeypatch, capsys):
    with SITES["wordpress"]() as site:
        monkeypatch.setenv("SITE_COOKIES", site.cookie)
        crawl = new_crawl({f'hosts."{HOST}".cookies_env': "SITE_COOKIES"})
        stored = crawl.run(site.url + "wp-admin/", limit=20, pages=True).corpus.pages
        site.end_session()
        site.reset_requests()
        result = crawl.run(refresh=True, pages=True)
        assert ([doubt["reason"] for doubt in result.in_doubt], result.corpus.pages) == (["session_lost"], stored)
        assert len(site.requests) == 4  # robots.txt, and three that were sent to sign in
        assert "the session was lost" in capsys.readouterr().err
