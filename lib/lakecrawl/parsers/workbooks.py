"""Read the cells of spreadsheet files as text."""

import io
import re
import warnings
import zipfile
from typing import Any

from lakecrawl.urls.seed_columns import Row
from lakecrawl.urls.seeds import has_scheme

# A workbook is held whole, at some twenty times the size of its XML.
MAX_BYTES = 50 * 2**20
MAX_CELLS = 5_000_000

_OLE_MAGIC = b"\xd0\xcf\x11\xe0"
_RANGE = re.compile(rb"<(?:\w+:)?(?:mergeCell|hyperlink)\s[^<>]*?\bref=[\"']([A-Z]+\d+:[A-Z]+\d+)")
_ODS_TAG = re.compile(rb"<table:(?:covered-)?(table|table-row|table-cell)(\s[^<>]*)?>")
_ODS_REPEATS = re.compile(rb"number-(?:rows|columns)-repeated\s*=\s*[\"'](\d+)")
_HYPERLINK = re.compile(r'=\s*HYPERLINK\(\s*"([^"]+)"\s*[,;)]', re.I)


def read_sheets(data: bytes) -> dict[str, list[Row]] | None:
    """The rows of each visible sheet, or None if this is no workbook. Raise ValueError if it cannot be read."""
    read = _read_values
    size = len(data)
    if data.startswith(b"PK\x03\x04"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        names = set(archive.namelist())
        if not ("xl/workbook.xml" in names or {"mimetype", "content.xml"} <= names):
            return None
        size = sum(member.file_size for member in archive.infolist())
        read = _read_xlsx if "xl/workbook.xml" in names else _read_ods
    elif not data.startswith(_OLE_MAGIC):
        return None
    if size > MAX_BYTES:
        raise ValueError(f"it is a workbook of over {MAX_BYTES // 2**20} MiB when unpacked")
    try:
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that do not concern us
            return read(data)
    except Exception as error:  # the libraries raise whatever their XML and zip readers do
        raise ValueError(f"it is not a readable workbook ({error})") from None


def _read_values(data: bytes) -> dict[str, list[Row]]:
    """Read xls or ods. calamine gives no link targets."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = {}
    for name in (sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible):
        sheet = book.get_sheet_by_name(name)
        _check_cells((sheet.total_height + 1) * (sheet.total_width + 1))
        rows = enumerate(sheet.to_python(skip_empty_area=False), 1)
        sheets[name] = [Row(number, list(map(str, cells))) for number, cells in rows]
    return sheets


def _read_ods(data: bytes) -> dict[str, list[Row]]:
    """Measure the sheets first. One cell can be marked as repeated a million times, and calamine makes every copy."""
    cells = height = width = row = column = 0
    for tag, attributes in _ODS_TAG.findall(zipfile.ZipFile(io.BytesIO(data)).read("content.xml")):
        repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
        if tag == b"table":
            cells, height, width, row = cells + height * width, 0, 0, 0
        elif tag == b"table-row":
            row, column = row + repeats, 0
        else:
            column += repeats
            if b"value" in attributes or b"formula" in attributes:
                height, width = row, max(width, column)
    _check_cells(cells + height * width)
    return _read_values(data)


def _read_xlsx(data: bytes) -> dict[str, list[Row]]:
    import openpyxl  # slow to import
    from openpyxl.utils import range_boundaries

    # openpyxl makes an object of each cell in a merged or linked range.
    archive = zipfile.ZipFile(io.BytesIO(data))
    parts = [archive.read(name) for name in archive.namelist() if name.endswith(".xml")]
    ranges = (range_boundaries(found.decode()) for part in parts for found in _RANGE.findall(part))
    _check_cells(sum((abs(right - left) + 1) * (abs(bottom - top) + 1) for left, top, right, bottom in ranges))

    book = openpyxl.load_workbook(io.BytesIO(data), data_only=True)
    has_formulas = any(b"HYPERLINK(" in part for part in parts)
    formulas = openpyxl.load_workbook(io.BytesIO(data)) if has_formulas else book
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    _check_cells(sum(sheet.max_row * sheet.max_column for sheet in sheets))
    return {
        sheet.title: [
            Row(number, [_text(cell, formulas[sheet.title].cell(cell.row, cell.column).value) for cell in cells])
            for number, cells in enumerate(sheet.iter_rows(), 1)
        ]
        for sheet in sheets
    }


def _text(cell: Any, formula: Any) -> str:
    """A cell's text if that is a whole URL, since an edited cell keeps its old link. Otherwise the link's target."""
    text = "" if cell.value is None else str(cell.value)
    called = _HYPERLINK.match(formula) if isinstance(formula, str) else None
    target = called[1] if called else cell.hyperlink and cell.hyperlink.target
    shows_url = has_scheme(text) and not re.search(r"…|\.\.\.", text)
    return target if target and has_scheme(target) and not shows_url else text


def _check_cells(count: int) -> None:
    if count > MAX_CELLS:
        raise ValueError(f"its sheets span over {MAX_CELLS:,} cells")
