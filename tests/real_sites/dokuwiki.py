"""DokuWiki with its default template."""

import hashlib
import os
import shutil

from tests.real_sites.content import ARTICLES, CATEGORIES, Article, related
from tests.real_sites.server import RealSite, browser, cookie_header, run

DATA_FOLDERS = "attic cache index locks log media media_attic media_meta meta pages tmp"

SETTINGS = """<?php
$conf['title'] = 'Field notes';
$conf['savedir'] = '{data}';
$conf['useacl'] = 1;
$conf['superuser'] = '@admin';
$conf['dnslookups'] = 0;
"""


class DokuWiki(RealSite):
    """An open wiki with a namespace for each category, and a link to a missing page in each article.

    Pages under five days old say noindex,nofollow: `fresh` leaves them so. Its real pages include the start page of
    the wiki and of each namespace. Its listings are the index, that of each namespace, recent changes and the feed.

    On PHP's own server, / shows the start page without a redirect, so that page has two URLs.
    """

    packages = ("dokuwiki", "php-cli", "php-xml")

    def __init__(self, *, fresh=False):
        self.fresh = fresh

    def install(self):
        root, data = self.folder / "www", self.folder / "data"
        # Debian's preload.php points at /etc. The extension and popularity plug-ins call dokuwiki.org.
        left_out = shutil.ignore_patterns(".htaccess", "preload.php", "extension", "popularity")
        shutil.copytree(
            "/usr/share/dokuwiki", root, ignore=shutil.ignore_patterns(".htaccess", "preload.php", "plugins")
        )
        shutil.copytree("/usr/share/dokuwiki/lib/plugins", root / "lib/plugins", ignore=left_out)
        shutil.copytree("/etc/dokuwiki", root / "conf", ignore=shutil.ignore_patterns("*.auth.php", "local*"))
        for name in DATA_FOLDERS.split():
            (data / name).mkdir(parents=True)
        (root / "conf/local.php").write_text(SETTINGS.format(data=data))
        (root / "conf/acl.auth.php").write_text("* @ALL 8\n")
        digest = hashlib.sha1(self.password.encode()).hexdigest()
        (root / "conf/users.auth.php").write_text(f"admin:{digest}:admin:admin@site.example:admin,user\n")
        for page_id, article, links in _pages():
            file = data / "pages" / f"{page_id.replace(':', '/')}.txt"
            file.parent.mkdir(exist_ok=True)
            items = "".join(f"  * [[:{link}]]\n" for link in links)
            parts = [f"====== {article.title} ======", *article.paragraphs, "===== See also =====", items]
            file.write_text("\n\n".join(parts))
            if not self.fresh:
                os.utime(file, (article.date.timestamp(),) * 2)
            self.pages[article.marker] = f"{self.url}doku.php?id={page_id}"
        run(self.php(root / "bin/indexer.php", "--quiet"))
        views = ["do=index", "do=recent", *(f"idx={name.lower()}" for name in CATEGORIES)]
        self.listings = [*(f"{self.url}doku.php?id=start&{view}" for view in views), self.url + "feed.php"]
        self.serve(root)
        self.sign_in()

    def sign_in(self):
        """Start a new session as the administrator, and set `cookie`."""
        with browser() as client:
            client.post(self.url + "doku.php", {"id": "start", "do": "login", "u": "admin", "p": self.password})
            self.cookie = cookie_header(client)

    def signed_in(self):
        return "do=logout" in self.get(self.url + "doku.php?id=start", cookie=self.cookie).text


def _id_of(article):
    return f"{article.category.lower()}:{article.slug}"


def _pages():
    """Each page's id, its article and the ids that it links to."""
    yield "start", Article("Start"), [f"{name.lower()}:start" for name in CATEGORIES]
    for name, articles in CATEGORIES.items():
        yield f"{name.lower()}:start", Article(name), [_id_of(article) for article in articles]
    for article in ARTICLES:
        yield _id_of(article), article, [*map(_id_of, related(article)), f"surveys:{article.tag}"]
