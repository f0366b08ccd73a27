"""cgit, showing one repository."""

import shutil

from tests.real_sites.content import CATEGORIES
from tests.real_sites.server import HERE, RealSite, run


class Cgit(RealSite):
    """A repository with a folder and a commit for each category. Every page says nofollow.

    Its real pages are the files at the last commit. Its listings are the index, the summary, refs, log, each folder
    and each commit.
    """

    packages = ("cgit", "git", "php-cli")

    def install(self):
        root, repository, config = self.folder / "www", self.folder / "notes", self.folder / "cgitrc"
        shutil.copytree("/usr/share/cgit", root)
        shutil.copy(HERE / "cgit_gateway.php", root / "index.php")
        config.write_text(f"virtual-root=/\nrepo.url=notes\nrepo.path={repository}/.git\n")
        repository.mkdir()

        def git(*arguments):
            identity = ["-c", "user.name=admin", "-c", "user.email=admin@site.example"]
            return run(["git", *identity, *arguments], cwd=repository).strip()

        git("init", "--initial-branch=main")
        base = self.url + "notes/"
        self.listings = [self.url, base, base + "refs/", base + "log/", base + "tree/"]
        for name, articles in CATEGORIES.items():
            (repository / name).mkdir()
            for article in articles:
                path = f"{name}/{article.slug}.txt"
                (repository / path).write_text("\n\n".join(article.paragraphs) + "\n")
                self.pages[article.marker] = f"{base}tree/{path}"
            git("add", name)
            git("commit", "--message", f"Add {name.lower()}")
            self.listings += [f"{base}tree/{name}", f"{base}commit/?id={git('rev-parse', 'HEAD')}"]
        self.serve(root, rewrite=True, env={"CGIT_CONFIG": config})
