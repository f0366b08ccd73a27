"""WordPress with the Twenty Twenty-One theme, on a MariaDB of its own."""

import getpass
import json
import math
import shutil
from urllib.parse import urlsplit

from tests.real_sites.content import ARTICLES, Article
from tests.real_sites.server import HERE, RealSite, browser, cookie_header, run

STATIC_PAGES = [Article("About"), Article("Contact"), Article("Methods")]
SITEMAPS = ["", "-posts-post-1", "-posts-page-1", "-taxonomies-category-1", "-taxonomies-post_tag-1", "-users-1"]

CONFIG = """<?php
define('DB_NAME', 'wordpress');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', 'localhost:{socket}');
define('DB_CHARSET', 'utf8mb4');
define('WP_HOME', '{origin}');
define('WP_SITEURL', '{origin}');
define('WP_DEFAULT_THEME', 'twentytwentyone');
define('DISABLE_WP_CRON', true);
define('AUTOMATIC_UPDATER_DISABLED', true);
define('WP_HTTP_BLOCK_EXTERNAL', true);
// That constant still allows DNS look-ups, and requests to this site, which would block its one worker.
$wp_filter['pre_http_request'][10][] = ['function' => fn () => new WP_Error(1, 'Offline'), 'accepted_args' => 0];
$table_prefix = 'wp_';
require_once ABSPATH . 'wp-settings.php';
"""

SNAPSHOT = {
    "posts": "SELECT ID, post_type, post_status, post_title, MD5(post_content) FROM wp_posts",
    "comments": "SELECT comment_ID, comment_post_ID, comment_approved, comment_content FROM wp_comments",
    "terms": """SELECT term_id, taxonomy, name, GROUP_CONCAT(object_id ORDER BY object_id)
        FROM wp_terms JOIN wp_term_taxonomy USING (term_id) LEFT JOIN wp_term_relationships USING (term_taxonomy_id)
        GROUP BY term_id, taxonomy, name""",
    "active_plugins": "SELECT option_value FROM wp_options WHERE option_name = 'active_plugins'",
}


class WordPress(RealSite):
    """A blog with posts, pages, comments, a draft, a post in the trash and an inactive plug-in.

    Its listings are each page of the home, author, month, category and tag archives, the two site-wide feeds and,
    with pretty permalinks, the sitemaps. The feeds of single posts and archives are not counted.

    Plain permalinks have no rewrite rule, and so no robots.txt. With pretty ones, robots.txt disallows /wp-admin/.
    """

    packages = ("wordpress", "wordpress-theme-twentytwentyone", "mariadb-server", "php-cli", "php-mysql", "php-xml")

    def __init__(self, *, pretty=False):
        self.pretty = pretty

    def install(self):
        self._start_database()
        root = self.folder / "www"
        # Akismet, once activated, may look up its own servers.
        shutil.copytree("/usr/share/wordpress", root, ignore=shutil.ignore_patterns(".htaccess", "akismet"))
        (root / "wp-config.php").write_text(CONFIG.format(socket=self._socket, origin=self.origin))
        (root / "wp-content/plugins/idle.php").write_text("<?php\n/* Plugin Name: Idle */\n")
        plan = {
            "password": self.password,
            "permalinks": "/%year%/%monthnum%/%day%/%postname%/" if self.pretty else "",
            "posts": [_post(article) for article in [*ARTICLES, *STATIC_PAGES]],
        }
        made = json.loads(run(self.php(HERE / "wordpress_install.php", root), input=json.dumps(plan)))
        self.pages = made["pages"]
        for url, posts in made["archives"].items():
            self.listings += [self._paged(url, page + 1) for page in range(math.ceil(posts / made["per_page"]))]
        self.listings += made["feeds"]
        if self.pretty:
            self.listings += [f"{self.url}wp-sitemap{name}.xml" for name in SITEMAPS]
        self.serve(root, rewrite=self.pretty)
        self.sign_in()

    def sign_in(self):
        """Start a new session as the administrator, and set `cookie`."""
        with browser() as client:
            client.post(self.url + "wp-login.php", {"log": "admin", "pwd": self.password}, allow_redirects=False)
            # The dashboard makes an empty auto-draft when it is first shown. Let that precede any snapshot.
            client.get(self.url + "wp-admin/", allow_redirects=False)
            self.cookie = cookie_header(client)

    def signed_in(self):
        return self.get(self.url + "wp-admin/profile.php", cookie=self.cookie).status_code == 200

    def end_session(self):
        """Make `cookie` invalid, as signing out elsewhere would."""
        self.sql("DELETE FROM wp_usermeta WHERE meta_key = 'session_tokens'")

    def snapshot(self):
        """The posts, comments, terms and active plug-ins, each as a set of rows."""
        return {name: set(self.sql(query)) for name, query in SNAPSHOT.items()}

    def sql(self, statement):
        client = ["mariadb", "--no-defaults", f"--socket={self._socket}", "--batch", "--skip-column-names", "wordpress"]
        return [tuple(line.split("\t")) for line in run(client, input=statement).splitlines()]

    def _start_database(self):
        self._socket = str(self.folder / "mariadb.sock")
        (self.folder / "database/wordpress").mkdir(parents=True)
        # Without grant tables there is nothing to initialise. Only this user can reach the socket's folder.
        command = [
            "/usr/sbin/mariadbd",
            "--no-defaults",
            f"--user={getpass.getuser()}",
            f"--datadir={self.folder / 'database'}",
            f"--tmpdir={self.folder}",
            f"--socket={self._socket}",
            "--skip-networking",
            "--skip-grant-tables",
            "--innodb-log-file-size=8M",
            "--innodb-flush-log-at-trx-commit=0",
        ]
        self.start(command, ready=self._socket)

    def _paged(self, url, page):
        if page == 1:
            return url
        if self.pretty:
            return f"{url}page/{page}/"
        return f"{url}{'&' if urlsplit(url).query else '?'}paged={page}"


def changes(before, after):
    """The rows that differ between two snapshots, for each kind that has any."""
    return {
        name: {"was": sorted(before[name] - after[name]), "now": sorted(after[name] - before[name])}
        for name in before
        if before[name] != after[name]
    }


def _post(article):
    comments = []
    if article in ARTICLES[::3]:
        comments = [
            {"text": f"I saw the {article.slug} there too.", "approved": True},
            {"text": f"Is there a map for the {article.slug}?", "approved": True},
            {"text": f"A late note on the {article.slug}.", "approved": False},
        ]
    return {
        "title": article.title,
        "marker": article.marker,
        "category": article.category,
        "tag": article.tag,
        "date": str(article.date),
        "content": "\n\n".join(article.paragraphs),
        "comments": comments,
    }
