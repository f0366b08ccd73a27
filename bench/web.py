"""Build a loopback web from a folder of real pages, and save its true link graph."""

import argparse
import base64
import gzip
import json
import math
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass
from functools import cache
from itertools import accumulate
from pathlib import Path

import turbohtml
from zlib_ng import gzip_ng

SHARED = Path(__file__).resolve().parents[2] / "shared"
SLOT = "@@link@@"
MENU_PAGES = 40
OWN_LINKS = 45
TINY_LINKS = 10
HUGE_BYTES = 5_000_000
PAGE_KINDS = {"real": "the templates", "tiny": "a title and ten links", "huge": "5 MB that barely compress"}


@dataclass(frozen=True)
class Web:
    """The same values always give the same web."""

    folder: str
    templates: str
    pages: int = 20_000
    hosts: int = 200
    seed: int = 1
    port: int = 18080
    # "real" keeps the templates as they are. See PAGE_KINDS for the others.
    kind: str = "real"

    def address(self, host: int) -> str:
        return f"127.0.{1 + host // 250}.{1 + host % 250}"

    def url(self, host: int, page: int) -> str:
        return f"http://{self.address(host)}:{self.port}{page_path(page)}"

    def urls(self) -> list[str]:
        return [self.url(host, page) for host, size in enumerate(self.sizes()) for page in range(size)]

    def write_page(self, host: int, page: int, gzipped: bytes) -> None:
        path = Path(self.folder, "sites", f"{self.address(host)}{page_path(page) if page else '/index.html'}.gz")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(gzipped)

    def sizes(self) -> list[int]:
        """Zipf-like: the n-th host is 1/n the size of the first."""
        total = sum(1 / rank for rank in range(1, self.hosts + 1))
        sizes = [max(1, int(self.pages / rank / total)) for rank in range(1, self.hosts + 1)]
        sizes[0] += self.pages - sum(sizes)
        return sizes


def page_path(page: int) -> str:
    return f"/s{page % 20}/story-{page}.html" if page else "/"


@cache
def load_templates(folder: str) -> list[list[str]]:
    """Each page, cut at its anchors' targets, with no other way off the page."""
    templates = []
    for path in sorted(Path(folder).glob("*.html.gz")):
        tree = turbohtml.parse(gzip.decompress(path.read_bytes()).decode())
        tree.remove("base, area, frame, iframe, template, link:not([rel=stylesheet])")
        tree.remove("meta[http-equiv], meta[charset], meta[name=robots i]")
        for number, element in enumerate(tree.select("[src], link[href], form[action]")):
            for name in {"src", "href", "action"} & set(element.attrs):
                element.attrs[name] = f"/static/{number}"
        for element in tree.select("[onclick*=location]"):
            element.attrs["onclick"] = "track()"
        for anchor in tree.select("a[href]"):
            anchor.attrs["href"] = SLOT
            anchor.attrs.pop("rel", None)
        templates.append(tree.html.split(SLOT))
    if not templates:
        raise SystemExit(f"no *.html.gz pages in {folder}")
    return templates


def build_host(web: Web, host: int) -> str:
    """Write one host's pages and return its edges."""
    rng = random.Random(f"{web.seed}-{host}")
    tiny = [["<title>Note</title><a href='", *["'>Another note</a> <a href='"] * (TINY_LINKS - 1), "'>The last</a>"]]
    templates, sizes = tiny if web.kind == "tiny" else load_templates(web.templates), web.sizes()
    size, host_weights = sizes[host], list(accumulate(sizes))
    fan_out = math.ceil(size ** (1 / 3))  # keeps every page within three links of its home page
    order = list(range(size))
    rng.shuffle(order)
    menu = [(host, page) for page in [0, *order[:MENU_PAGES]]]
    edges: list[str] = []
    for page in range(size):
        parts = rng.choice(templates)
        own = []
        for _ in range(OWN_LINKS):
            other = host if rng.random() < 0.8 else rng.choices(range(web.hosts), cum_weights=host_weights)[0]
            own.append((other, int(sizes[other] * rng.random() ** 2)))
        pool = own + menu
        targets = [pool[slot % len(pool)] for slot in range(len(parts) - 1)]
        children = [(host, child) for child in range(page * fan_out + 1, min(size, (page + 1) * fan_out + 1))]
        hrefs = [page_path(p) if h == host else web.url(h, p) for h, p in targets]
        html = "".join(part + href for part, href in zip(parts, [*hrefs, ""], strict=True))
        html += f"<p>Story {page} of site {host}</p>"
        html += "".join(f'<a href="{page_path(child)}">More</a>' for _, child in children)
        if web.kind == "huge":
            html += f"<p>{base64.encodebytes(rng.randbytes((HUGE_BYTES - len(html)) * 3 // 4)).decode()}</p>"
        web.write_page(host, page, gzip_ng.compress(html.encode(), 5))
        linked = sorted({*targets, *children} - {(host, page)})
        edges += (f"{web.url(host, page)}\t{web.url(*target)}\n" for target in linked)
    return "".join(edges)


def build(web: Web) -> None:
    """Write sites/, seeds.txt and graph.tsv, unless the folder already holds this web."""
    folder = Path(web.folder)
    stamp, description = folder / "web.json", json.dumps(asdict(web))
    if stamp.exists() and stamp.read_text() == description:
        return
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor() as pool, open(folder / "graph.tsv", "w") as graph:
        graph.writelines(pool.map(build_host, [web] * web.hosts, range(web.hosts)))
    (folder / "seeds.txt").write_text("".join(web.url(host, 0) + "\n" for host in range(web.hosts)))
    stamp.write_text(description)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--work", type=Path, default=Path("bench/work"), help="where webs and stores go")
    parser.add_argument("--templates", type=Path, default=SHARED / "data/articles/html", help="*.html.gz pages")
    parser.add_argument("--pages", type=int, default=20_000)
    parser.add_argument("--hosts", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--kind", choices=PAGE_KINDS, default="real", help=f"of page: {PAGE_KINDS}")


def from_arguments(args: argparse.Namespace) -> Web:
    folder = args.work.resolve() / f"{args.kind}-{args.pages}-{args.hosts}-{args.seed}"
    web = Web(str(folder), str(args.templates.resolve()), args.pages, args.hosts, args.seed, kind=args.kind)
    build(web)
    return web
