"""The share of fetched pages that match, focused and breadth-first, on a web whose topics link mostly to themselves."""

import argparse
import gzip
import random
import shutil
from pathlib import Path

from bench import nginx
from bench.web import Web
from lakecrawl import Crawl

TOPICS = ["肇庆 化学", "肇庆 体育", "广州 化学", *(f"其他 主题{number}" for number in range(17))]


def build(web: Web, same_topic: float) -> set[str]:
    """Write the pages, and return the URLs of those on the first topic. Anchors give nothing away."""
    rng = random.Random(web.seed)
    pages = [(host, page) for host, size in enumerate(web.sizes()) for page in range(size)]
    topic_of = {page: rng.choice(TOPICS) for page in pages}
    by_topic = {topic: [page for page in pages if topic_of[page] == topic] for topic in TOPICS}
    for page in pages:
        targets = [rng.choice(by_topic[topic_of[page]] if rng.random() < same_topic else pages) for _ in range(10)]
        html = f"<p>{topic_of[page]}" + "".join(f'<a href="{web.url(*target)}">more</a>' for target in targets)
        web.write_page(*page, gzip.compress(html.encode()))
    return {web.url(*page) for page in by_topic[TOPICS[0]]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("bench/work"))
    parser.add_argument("--same-topic", type=float, default=0.5, help="the share of links that stay on a page's topic")
    parser.add_argument("--budget", type=int, default=1000)
    args = parser.parse_args()
    web = Web(str(args.work.resolve() / "topical"), "", pages=20_000, hosts=5)
    wanted = build(web, args.same_topic)
    print(f"{'the whole web':14} {len(wanted) / web.pages:.1%}")
    for name, order in [("breadth-first", "depth"), ("focused", "score")]:
        shutil.rmtree(Path(web.folder, "store"), ignore_errors=True)
        settings = {"fetch.delay_s": 0, "focus.keywords": TOPICS[0].split(), "generate.order": order}
        with nginx.serve(web):
            crawl = Crawl(Path(web.folder, "store"), settings=settings, progress=False)
            crawl.run([web.url(host, 0) for host in range(web.hosts)], limit=args.budget)
        print(f"{name:14} {len(wanted & nginx.page_requests(web).keys()) / args.budget:.1%}")


if __name__ == "__main__":
    main()
