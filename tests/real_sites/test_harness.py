"""The sites are what the crawl tests take them to be."""

import re

import pytest

from tests.real_sites.catalog import SITES
from tests.real_sites.server import HOST, Request, accepts, require
from tests.real_sites.wordpress import WordPress, changes


@pytest.mark.parametrize("name", SITES)
def test_site_serves_its_pages_and_listings(name):
    with SITES[name]() as site:
        assert site.requests == []
        for marker, url in site.pages.items():
            html = site.get(url).text
            assert {word for word in site.pages if re.search(rf"\b{word}\b", html)} == {marker}, url
            says_nofollow = bool(re.search("name=.robots. content=[^>]*nofollow", html))
            assert says_nofollow == (name in ("dokuwiki-fresh", "cgit")), url
        for url in site.listings:
            site.get(url)
        urls = [*site.pages.values(), *site.listings]
        assert len(set(urls)) == len(urls)
        assert site.requests == [Request("GET", url.removeprefix(site.origin), 200) for url in urls]
        assert name == "cgit" or site.signed_in()
    assert not accepts((HOST, site.port))
    assert not site.folder.exists()


def test_wordpress_snapshot_shows_what_action_links_do():
    with WordPress() as site:
        before = site.snapshot()
        for screen, action in [
            ("edit.php", "trash"),
            ("edit-comments.php", "trashcomment"),
            ("edit-tags.php?taxonomy=post_tag", "delete"),
            ("plugins.php", "activate&amp;plugin=idle"),
        ]:
            html = site.get(f"{site.url}wp-admin/{screen}", cookie=site.cookie).text
            link = re.search(rf"""[\w-]+\.php\?[^"']*action={action}[^"']*""", html)[0]
            site.get(f"{site.url}wp-admin/{re.sub('&(amp|#038);', '&', link)}", cookie=site.cookie)
        assert set(changes(before, site.snapshot())) == {"posts", "comments", "terms", "active_plugins"}
        site.end_session()
        assert not site.signed_in()


def test_missing_software_is_named():
    with pytest.raises(RuntimeError, match=r"--no-install-recommends not-a-package$"):
        require(["dpkg", "not-a-package"])
