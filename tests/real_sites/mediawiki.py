"""MediaWiki with the Vector skin, on SQLite."""

from datetime import timedelta
from pathlib import Path
from xml.sax.saxutils import escape

from tests.real_sites.content import ARTICLES, CATEGORIES, Article, related
from tests.real_sites.server import RealSite, browser, cookie_header, run

ROOT = Path("/usr/share/mediawiki")
MAIN_PAGE = Article("Main Page")
SPECIAL_LISTINGS = ["Categories", "RecentChanges", "SpecialPages"]

SETTINGS = """
$wgCacheDirectory = '{folder}/cache';
$wgUploadDirectory = '{folder}/images';
$wgDBerrorLog = false;
$wgDebugLogGroups = [];
$wgPingback = false;
$wgEnableEmail = false;
"""


class MediaWiki(RealSite):
    """A wiki whose articles have three revisions, a category and a red link each. Two have a redirect.

    Its listings are the category pages and the three site-wide lists that every article links to.
    """

    packages = ("mediawiki", "php-cli", "php-sqlite3", "php-xml", "php-mbstring", "php-intl")

    def install(self):
        config = self.folder / "LocalSettings.php"
        env = {"MW_CONFIG_FILE": config}

        def maintain(script, *arguments, **options):
            run(self.php(ROOT / "maintenance" / script, *arguments), env=env, **options)

        maintain(
            "install.php",
            *("--dbtype=sqlite", f"--dbpath={self.folder / 'database'}", f"--confpath={self.folder}"),
            *(f"--server={self.origin}", "--scriptpath=", "--skins=Vector", f"--pass={self.password}"),
            *("Field notes", "admin"),
        )
        config.write_text(config.read_text() + SETTINGS.format(folder=self.folder))
        maintain("importDump.php", input=_dump())
        # An imported revision would be older than the installer's main page.
        maintain("edit.php", "--user=admin", MAIN_PAGE.title, input=_main_page())
        maintain("runJobs.php")
        self.pages = {article.marker: self._url_of(article.title) for article in [MAIN_PAGE, *ARTICLES]}
        self.listings = [self._url_of(f"Category:{name}") for name in CATEGORIES]
        self.listings += [self._url_of(f"Special:{name}") for name in SPECIAL_LISTINGS]
        self.serve(ROOT, env=env)
        self.sign_in()

    def sign_in(self):
        """Start a new session as the administrator, and set `cookie`."""
        api = self.url + "api.php?format=json"
        with browser() as client:
            token = client.get(api + "&action=query&meta=tokens&type=login").json()["query"]["tokens"]["logintoken"]
            form = {"username": "admin", "password": self.password, "logintoken": token, "loginreturnurl": self.url}
            client.post(api, {"action": "clientlogin", **form})
            self.cookie = cookie_header(client)

    def signed_in(self):
        answer = self.get(self.url + "api.php?format=json&action=query&meta=userinfo", cookie=self.cookie)
        return answer.json()["query"]["userinfo"]["name"] == "Admin"

    def _url_of(self, title):
        return f"{self.url}index.php/{title.replace(' ', '_')}"


def _main_page():
    links = [f"* [[:Category:{name}|{name}]]" for name in CATEGORIES] + [f"* [[{name}]]" for name in _redirects()]
    return "\n\n".join([*MAIN_PAGE.paragraphs, "\n".join(links)])


def _redirects():
    return {f"Common {article.slug}": article.title for article in ARTICLES[:2]}


def _revisions(article):
    first, second, third, marked = article.paragraphs
    links = [f"[[{other.title}]]" for other in related(article)] + [f"[[{article.tag.title()} survey]]"]
    sections = [first, f"== Records ==\n{second}\n\n{third}", f"== See also ==\n{', '.join(links)}"]
    return ["\n\n".join([*sections[:count], marked, f"[[Category:{article.category}]]"]) for count in (1, 2, 3)]


def _dump():
    pages = {article.title: _revisions(article) for article in ARTICLES}
    pages |= {f"Category:{name}": [f"Notes on {name.lower()}."] for name in CATEGORIES}
    pages |= {name: [f"#REDIRECT [[{target}]]"] for name, target in _redirects().items()}
    xml = ['<mediawiki xmlns="http://www.mediawiki.org/xml/export-0.11/" version="0.11">']
    for title, revisions in pages.items():
        xml.append(f"<page><title>{title}</title>")
        for number, text in enumerate(revisions):
            xml.append(
                f"<revision><timestamp>{(MAIN_PAGE.date + timedelta(days=number)).isoformat()}Z</timestamp>"
                "<contributor><username>Admin</username></contributor>"
                f"<model>wikitext</model><format>text/x-wiki</format><text>{escape(text)}</text></revision>"
            )
        xml.append("</page>")
    return "\n".join([*xml, "</mediawiki>"])
