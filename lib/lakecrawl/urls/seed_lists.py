"""Read seed lists: Nutch's format, plain lists, and tables with any delimiter.

URLs hold commas and semicolons, so a generic CSV sniffer would cut them. The layout is judged from the first lines, by
what stands on each side of the delimiter that follows a URL.
"""

import csv
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import chain, islice

from lakecrawl.urls.seed_columns import Columns, Row, find_columns, is_url_header
from lakecrawl.urls.seeds import FILE_ENDING, NOTE, QUOTES, Seed, has_scheme, holds_url, looks_finished, to_seed

MAX_LINE = 65_536
SAMPLE_LINES = 1000
DELIMITERS = "\t;|,，"

_LOGIN = re.compile(r"(?<=//)[^/\s]*@")
_has_delimiter = re.compile(f"[{DELIMITERS}]").search
_is_date_or_type = re.compile(r"\d+/\d+/\d+|(?:text|image|application)/[\w.+-]+|n/a", re.I).fullmatch
# As in /Paris,_Texas, /w_300,h_200/a, ;v=2, /0,1518,7,00.html and ?ids=1,2,3&page=2.
_cell_goes_on_as_url = re.compile(r"^(?:[_+][^\W\d]|%[0-9a-f]{2})|[/=?]", re.I).search
_line_goes_on_as_url = re.compile(rf"{FILE_ENDING}$|&\w+=", re.I).search
_ends_in_latitude = re.compile(r"/@-?\d+\.\d+$").search


@dataclass(frozen=True)
class BadLine:
    number: int
    problem: str

    def message(self, file: str | None) -> str:
        return f"{file} line {self.number}: {self.problem}" if file else self.problem


@dataclass(frozen=True)
class Guess:
    """A choice that the file left open, to be shown as a warning."""

    text: str

    def message(self, file: str | None) -> str:
        return f"{file} {self.text}" if file else self.text


@dataclass(frozen=True)
class Layout:
    """Without a delimiter the file is a plain list, and each line is judged alone."""

    delimiter: str | None = None
    columns: Columns | None = None
    headings: frozenset[tuple[str, ...]] = frozenset()
    warning: str | None = None


class _Role(Enum):
    """What a comma or the like after a URL is."""

    DELIMITER = auto()
    UNCLEAR = auto()
    IN_QUERY = auto()
    IN_URL = auto()


Found = Seed | BadLine | Guess


def read_seeds(lines: Iterable[str], layout: Layout | None = None) -> Iterator[Found]:
    lines = iter(lines)
    if layout is None:
        sample = list(islice(lines, SAMPLE_LINES))
        layout, lines = find_layout(sample), chain(sample, lines)
        yield from [Guess(layout.warning)] if layout.warning else []
    yield from _seeds(_rows(lines, lambda line: layout.delimiter or _delimiter_of(line)), layout)


def read_table(rows: Iterable[Row]) -> Iterator[Found]:
    """Read rows that are already in cells, as a spreadsheet's are."""
    rows = (row for row in rows if (text := "".join(row.cells).strip()) and not _is_comment(text, row.cells))
    sample = list(islice(rows, SAMPLE_LINES))
    layout = _table_layout(None, find_columns(sample))
    yield from [Guess(layout.warning)] if layout.warning else []
    yield from _seeds(chain(sample, rows), layout)


def read_url(text: str, number: int = 1) -> Iterator[Found]:
    """Read a value that is known to be one URL, with perhaps Nutch's fields. A comma in it separates nothing."""
    cells = text.strip().split("\t")
    if cells[0].strip(QUOTES) and not cells[0].startswith("#"):
        yield from _seeds([Row(number, cells, starts_quoted=True)], Layout())


def find_layout(lines: list[str]) -> Layout:
    if stated := next(filter(None, map(_stated_delimiter, lines[:5])), None):
        return _table_layout(stated, find_columns(list(_rows(lines, lambda _: stated))))
    tables, warnings = [], []
    for delimiter in (mark for mark in DELIMITERS if any(mark in line for line in lines)):
        rows = list(_rows(lines, lambda _, mark=delimiter: mark))  # type: ignore[misc]
        if columns := find_columns(rows):
            merit, warning = _judge_table(rows, columns, delimiter)
            if merit:
                tables.append((merit, _table_layout(delimiter, columns, warning)))
            elif warning:
                warnings.append(warning)
    if tables:
        return max(tables, key=lambda table: table[0])[1]
    above = []
    for row in _rows(lines, _delimiter_of):
        if any(map(holds_url, row.cells)):
            break
        above.append(tuple(row.cells))
    # Without a header that says so, a line above the first URL may be a mistyped one, and is reported.
    header_at = max((i for i, cells in enumerate(above, 1) if any(map(is_url_header, cells))), default=0)
    return Layout(headings=frozenset(above[:header_at]), warning=next(iter(warnings), None))


def _table_layout(delimiter: str | None, columns: Columns | None, warning: str | None = None) -> Layout:
    if columns is None:
        return Layout(delimiter)
    return Layout(delimiter, columns, columns.headings, warning or columns.warning)


def _judge_table(rows: list[Row], columns: Columns, delimiter: str) -> tuple[tuple[int, ...] | None, str | None]:
    """Return the evidence that the rows are a table, or None if they are a plain list, and any doubt about that."""
    data = [row for row in rows if any(map(holds_url, row.cells))]
    split = [(row, role) for row in data if len(row.cells) > 1 and (role := _role_in_row(row, delimiter))]
    roles = Counter(role for _, role in split)
    merit = (len(data), delimiter == "\t", roles[_Role.DELIMITER], columns.width)
    is_named = any(is_url_header(cell) for cells in columns.headings if len(cells) > 1 for cell in cells)
    in_all = len(split) >= 0.9 * len(data)
    if columns.has_header and columns.width > 1 and (is_named or 2 * len(split) > len(data)):
        return (1, *merit), None
    same_width = len({len(row.cells) for row, _ in split}) == 1
    if in_all and (roles[_Role.DELIMITER] > roles[_Role.IN_URL] or (roles[_Role.DELIMITER] and same_width)):
        return (0, *merit), None
    doubtful = next((row for row, role in split if role in (_Role.UNCLEAR, _Role.IN_QUERY)), None)
    if doubtful is None or not (in_all or roles[_Role.DELIMITER]):
        return None, None
    is_named_list = any(is_url_header(cells[0]) for cells in columns.headings)
    where = f'line {doubtful.number}: "{delimiter}" after {_shown(doubtful.cells[0])} was taken'
    if in_all and same_width and roles[_Role.UNCLEAR] and not roles[_Role.IN_URL] and not is_named_list:
        return (0, *merit), f"{where} to end the URL; if it is part of it, put the URLs in quotes"
    return None, f"{where} as part of the URL; if it starts a column, add a header line such as url{delimiter}note"


def _role_in_row(row: Row, delimiter: str) -> _Role | None:
    if delimiter == "\t" or row.starts_quoted or not holds_url(row.cells[0]):
        return _Role.DELIMITER
    if NOTE.search(row.cells[0].strip()):
        return None  # it is within a note
    if len(row.cells[0].split()) > 1 and not re.search(rf"{FILE_ENDING}$", row.cells[0], re.I):
        return None
    return _role(row.cells[0], delimiter, delimiter.join(row.cells[1:]))


def _role(url: str, mark: str, rest: str) -> _Role:
    if not rest.strip(mark + " ") or rest[0] in ' "' or url[-1:] in (" ", '"') or rest.startswith("nutch."):
        return _Role.DELIMITER
    if "/" not in url.split("://", 1)[-1] and "?" not in url:
        return _Role.DELIMITER  # no host name holds one
    word = rest.split()[0] if rest.split() else ""
    cell = word.partition(mark)[0]
    if has_scheme(cell) and not re.search(r"=https?:", url):
        return _Role.DELIMITER
    if looks_finished(url):
        # As in /page.html;v=2 and /a.js,b.js.
        goes_on = (mark == ";" and "=" in cell) or cell.endswith("." + url.rpartition(".")[2])
        return _Role.IN_URL if goes_on and not url.endswith("/") else _Role.DELIMITER
    goes_on = bool(_cell_goes_on_as_url(cell) or _line_goes_on_as_url(word) or _ends_in_latitude(url))
    if goes_on and "://" not in word and not _is_date_or_type(cell):
        return _Role.IN_URL
    return _Role.IN_QUERY if "?" in url or "#" in url else _Role.UNCLEAR


def _delimiter_of(line: str) -> str:
    """In a plain list, a line is split only where no URL could go on."""
    if "\t" not in line and _has_delimiter(line):
        if quoted := re.match(rf'\s*"(?:[^"]|"")*+"\s*([{DELIMITERS}])?', line):
            return quoted[1] or "\t"
        for mark in sorted((mark for mark in DELIMITERS if mark in line), key=line.index):
            cells = line.strip().split(mark)
            if any(map(holds_url, cells)) and _role_in_row(Row(0, cells), mark) == _Role.DELIMITER:
                return mark
    return "\t"


def _stated_delimiter(line: str) -> str | None:
    """Excel's first line, such as sep=;"""
    found = re.fullmatch(r'\ufeff?"?sep=([^"\w\r\n])"?\s*', line, re.I)
    return found[1] if found else None


def _is_comment(text: str, cells: list[str]) -> bool:
    """A header may start with a column of row numbers that is named #."""
    return text.lstrip(QUOTES).startswith("#") and not (
        cells[0].strip(QUOTES) == "#" and any(map(is_url_header, cells))
    )


def _rows(lines: Iterable[str], delimiter_of: Callable[[str], str]) -> Iterator[Row]:
    """Split lines into cells, without blank lines and comments. A quoted cell may go on over several lines."""
    numbered = enumerate(lines, 1)
    returned: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def take() -> tuple[int, str] | None:
        return returned.popleft() if returned else next(numbered, None)

    def following() -> Iterator[str]:
        while entry := take():
            taken.append(entry)
            yield entry[1].rstrip("\r\n") + "\n"

    while entry := take():
        number, line = entry[0], entry[1].lstrip("\ufeff").rstrip("\r\n")
        if len(line) > MAX_LINE:
            yield Row(number, [])
            continue
        if not line.strip(QUOTES + DELIMITERS) or _stated_delimiter(line):
            continue
        if "#" in line and _is_comment(line, re.split(f"[{DELIMITERS}]", line)):
            continue
        delimiter = delimiter_of(line)
        cells = line.split(delimiter)
        if '"' in line:
            dialect = {"delimiter": delimiter, "skipinitialspace": True}
            try:
                taken.clear()
                cells = next(csv.reader(chain([line + "\n"], following()), strict=True, **dialect))  # type: ignore
            except csv.Error:  # a stray quote must not swallow the lines after it
                returned.extendleft(reversed(taken))
                cells = next(csv.reader([line.replace("\r", " ").replace("\n", " ")], **dialect))  # type: ignore
        # A quote around either of the first two cells shows where the first ends.
        yield Row(number, cells, line.lstrip().startswith('"') or line.partition(delimiter)[2].startswith('"'))


def _seeds(rows: Iterable[Row], layout: Layout) -> Iterator[Seed | BadLine]:
    for row in rows:
        if not row.cells:
            yield BadLine(row.number, f"longer than {MAX_LINE:,} characters")
        elif tuple(row.cells) not in layout.headings:
            try:
                yield _seed(row, layout)
            except ValueError as error:
                yield BadLine(row.number, f"{error}: {_shown((layout.delimiter or ' ').join(row.cells))}")


def _seed(row: Row, layout: Layout) -> Seed:
    cells, columns = row.cells, layout.columns
    if columns is None or (len(cells) == 1 and not columns.has_header):
        column = 0 if len(cells) == 1 else _url_cell(cells)
        return to_seed(cells[column], cells[column + 1 :], delimited=row.starts_quoted or len(cells) > 1)
    if tuple(cells) in columns.title_urls:
        raise ValueError("above the header")
    extra = cells[columns.width :]
    if layout.delimiter and layout.delimiter != "\t" and (any(extra) if columns.has_header else extra):
        cells = _rejoined(row, columns, layout.delimiter)
    delimited = row.starts_quoted or len(cells) > 1
    return to_seed("".join(cells[columns.url : columns.url + 1]), cells[columns.url + 1 :], delimited=delimited)


def _url_cell(cells: list[str]) -> int:
    column = next((i for i, cell in enumerate(cells) if has_scheme(cell)), None)
    return next((i for i, cell in enumerate(cells) if holds_url(cell)), 0) if column is None else column


def _rejoined(row: Row, columns: Columns, delimiter: str) -> list[str]:
    """Mend a row with too many cells, where a URL or a note holds the delimiter and lacks its quotes."""
    cells, start = row.cells, columns.url
    end = start + len(cells) - columns.width + 1
    if (row.starts_quoted and start == 0) or not holds_url(cells[start]):
        return cells
    role = _role(cells[start], delimiter, delimiter.join(cells[start + 1 : end]))
    if role == _Role.DELIMITER or any(re.search(r"\s", cell) for cell in cells[start + 1 : end]):
        return cells
    if role == _Role.IN_URL or (role == _Role.IN_QUERY and not any(cells[end:])):
        return [*cells[:start], delimiter.join(cells[start:end]), *cells[end:]]
    if any(cell.startswith(" ") for cell in cells[end:]):  # the extra comma is in prose
        return cells
    raise ValueError(f"{len(cells)} cells in a table of {columns.width} columns, so put the URL in quotes")


def _shown(text: str) -> str:
    return " ".join(_LOGIN.sub("", text[:1000]).split())[:100]
