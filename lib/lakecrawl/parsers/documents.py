"""The text of plain text, PDF and DOCX files."""

import io
import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from lakecrawl.parsers.dates import parse_date
from lakecrawl.parsers.html import MAX_META, Document, squeeze, storable, tidy_lines

MAX_UNPACKED_BYTES = 200 * 2**20

_DOCX_TEXT_PARTS = re.compile(r"word/(?:document|header|footer|footnotes|endnotes)\d*\.xml")
_DOCX_BREAKS = {"p": "\n", "br": "\n", "cr": "\n", "tab": " ", "noBreakHyphen": "-"}


def read_text(text: str) -> Document:
    return Document(text=tidy_lines(text.replace("\0", "")))


def read_pdf(body: bytes) -> Document:
    import pypdfium2  # most crawls never meet a PDF

    pdf = pypdfium2.PdfDocument(body[max(body.find(b"%PDF-"), 0) :])  # offsets count from the header
    try:
        text = "\n".join(page.get_textpage().get_text_range() for page in pdf)
        facts = pdf.get_metadata_dict()
    finally:
        pdf.close()
    # PDFium marks a hyphen that only broke a line with U+FFFE.
    document = _document(text.replace("\ufffe", ""), facts["Title"], facts["Author"])
    document.published_at = parse_date(facts["CreationDate"].removeprefix("D:")[:8])
    return document


def read_docx(body: bytes) -> Document:
    with zipfile.ZipFile(io.BytesIO(body)) as archive:
        parts = sorted(filter(_DOCX_TEXT_PARTS.fullmatch, archive.namelist()))
        facts_parts = [name for name in archive.namelist() if name == "docProps/core.xml"]
        if sum(archive.getinfo(name).file_size for name in parts + facts_parts) > MAX_UNPACKED_BYTES:
            raise ValueError(f"its text unpacks to over {MAX_UNPACKED_BYTES // 2**20} MiB")
        text = "\n".join("".join(_docx_text(ElementTree.fromstring(archive.read(name)))) for name in parts)
        facts = {_name(e): e.text for name in facts_parts for e in ElementTree.fromstring(archive.read(name))}
    document = _document(text, facts.get("title"), facts.get("creator"))
    document.published_at = parse_date(facts.get("created"))
    return document


def _docx_text(element: ElementTree.Element) -> Iterator[str]:
    name = _name(element)
    if name == "t":
        yield element.text or ""
    elif name != "Fallback":  # a second copy of a text box, for older programs
        yield _DOCX_BREAKS.get(name, "")
        for child in element:
            yield from _docx_text(child)
        yield "\n" if name == "p" else ""


def _name(element: ElementTree.Element) -> str:
    return element.tag.rpartition("}")[2]


def _document(text: str, title: str | None, author: str | None) -> Document:
    document = read_text(storable(text))
    document.title, document.author = (storable(squeeze(value or ""))[:MAX_META] or None for value in (title, author))
    return document
