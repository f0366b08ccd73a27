"""Find the header and the URL column of a table of seeds, by content first and by name where that leaves a choice."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from lakecrawl.urls.seeds import QUOTES, has_scheme, holds_url

MAX_TITLE_ROWS = 20

_URL_NAME = r"(?:ur[il]|seed|href|loc)s?"
_PLACE_NAME = (
    r"(?:link|page|(?:web ?)?site|webpage|homepage|domain|host(?:name)?|address|adresse|seite|webseite|lien|enlace"
    r"|página|pagina|sitio|sito|dominio|domaine|dirección|endereço|indirizzo|adres|strona|ссылка|адрес|сайт|страница"
    r"|رابط|الرابط)[sn]?"
)
_UNSPACED_NAME = r"网址|網址|链接|連結|网站|網站|网页|域名|地址|リンク|ページ|アドレス|サイト|주소|링크|페이지"
_is_url_name = re.compile(rf"\b{_URL_NAME}\b|网址|網址").search
_is_place_name = re.compile(rf"\b{_PLACE_NAME}\b|{_UNSPACED_NAME}").search
_is_whole_name = re.compile(
    rf"(?:(?:top|seed|start|landing|full|web|{_PLACE_NAME}) )?(?:{_URL_NAME}|{_PLACE_NAME}|{_UNSPACED_NAME})"
).fullmatch
# Columns that tell of a page, as against naming it.
_is_secondary_name = re.compile(
    r"\b(?:refer|source|from\b|via\b|found|parent|origin\b|linking|backlink|image|img|logo|icon|thumb|photo|canonical"
    r"|redirect|archive|note|comment|descr|quelle|verweis|référent|origen|источник|реферер)|来源|來源|参照|图片|备注"
).search


class Row(NamedTuple):
    number: int
    cells: list[str]
    starts_quoted: bool = False


@dataclass(frozen=True)
class Columns:
    url: int
    width: int
    has_header: bool
    # The header and the titles above it. They are skipped wherever they recur, as in files that were joined.
    headings: frozenset[tuple[str, ...]]
    # Rows above the header that hold a URL, such as the site that a report is about.
    title_urls: frozenset[tuple[str, ...]] = frozenset()
    warning: str | None = None


def is_url_header(cell: str) -> bool:
    return bool(_is_whole_name(_words(cell))) and not holds_url(cell)


def name_rank(name: str) -> int:
    """How surely a column of this name holds the seeds, from -1 to 3."""
    words = _words(name)
    if _is_secondary_name(words):
        return -1
    if _is_url_name(words):
        return 3 if _is_whole_name(words) else 1
    return 2 if _is_whole_name(words) else int(bool(_is_place_name(words)))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name[:100]).lower()))


def find_columns(rows: list[Row]) -> Columns | None:
    """Judge by the first rows of a table. Return None if they hold no URL."""
    with_urls = [[i for i, cell in enumerate(row.cells) if holds_url(cell)] for row in rows]
    if not any(with_urls):
        return None
    start = _first_data_row(rows, with_urls)
    width = Counter(len(row.cells) for row, urls in zip(rows[start:], with_urls[start:], strict=True) if urls)
    titles = [row.cells for row, urls in zip(rows[:start], with_urls, strict=False) if not urls]
    titles = [cells for cells in titles if _is_named(cells) or not _is_broken_data(cells)]
    usual_width = width.most_common(1)[0][0]
    headers = [cells for cells in titles if _is_named(cells) or len(cells) == usual_width]
    header = max(reversed(headers), key=lambda cells: (sum(map(bool, cells)) > 1, _is_named(cells)), default=[])

    counts = Counter(i for urls in with_urls[start:] for i in urls)
    ranks = {i: name_rank(header[i]) if i < len(header) else 0 for i in counts}
    with_scheme = {i for row in rows[start:] for i, cell in enumerate(row.cells) if has_scheme(cell)}
    most = max(counts.values())
    # A column of names has the odd Amazon.com in it, so a sparse column counts only if it is named and has real URLs.
    likely = [i for i in counts if 2 * counts[i] >= most or (ranks[i] > 1 and i in with_scheme)]
    merit = {i: (ranks[i], i in with_scheme) for i in likely}
    column, *rivals = sorted(i for i in likely if merit[i] == max(merit.values()))
    warning = None
    passed_over = column not in with_scheme and any(ranks[i] == 0 for i in with_scheme.intersection(likely))
    if rivals or passed_over or (not header and min(likely) < column):
        warning = f"has URLs in several columns, and column {column + 1} was read; to choose, head one with url"
    title_urls = frozenset(tuple(row.cells) for row, urls in zip(rows[:start], with_urls, strict=False) if urls)
    headings = frozenset(map(tuple, titles))
    return Columns(column, len(header) or usual_width, bool(header), headings, title_urls, warning)


def _first_data_row(rows: list[Row], with_urls: list[list[int]]) -> int:
    first = next(i for i, urls in enumerate(with_urls) if urls)
    if any(_is_named(row.cells) and sum(map(bool, row.cells)) > 1 for row in rows[:first]):
        return first
    # A title may hold a URL too. It shows by a header further down that is wider, or has the URLs elsewhere.
    for i, row in enumerate(rows[:MAX_TITLE_ROWS]):
        below = next(filter(None, with_urls[i + 1 : i + 3]), None)
        if i > first and below and not with_urls[i] and _is_named(row.cells) and sum(map(bool, row.cells)) > 1:
            narrower = all(sum(map(bool, above.cells)) < sum(map(bool, row.cells)) for above in rows[:i])
            return i + 1 if narrower or (i == first + 1 and with_urls[first][0] > 0) else first
    return first


def _is_named(cells: list[str]) -> bool:
    return any(map(is_url_header, cells))


def _is_broken_data(cells: list[str]) -> bool:
    """Tell a first row whose URL is mistyped from a title."""
    return any(re.fullmatch(r"\d{1,3}|[\w.-]+=.*|\w*:?//.*|h\w+:/.*", cell.strip(QUOTES)) for cell in cells)
