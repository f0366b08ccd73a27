import bz2
import csv
import gzip
import io
import lzma
import sys
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakecrawl import CrawlError
from lakecrawl.parsers import seed_files
from lakecrawl.steps import inject
from lakecrawl.steps.inject import read
from lakecrawl.urls.seed_lists import read_seeds
from lakecrawl.urls.seeds import Seed, seed_url
from tests.helpers import rows

BOTH = ["https://a.example/", "https://b.example/x?y=1,2"]


def read_file(tmp_path, content):
    path, said = tmp_path / "seeds.txt", []
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read(path, said.append).seeds, said


@pytest.mark.parametrize(
    "content",
    [
        "https://a.example/\nhttps://b.example/x?y=1,2",
        "# mine\n\na.example\n  b.example/x?y=1,2  \n",
        '\ufeffurl\r\n"https://a.example/"\r\n\r\n"https://b.example/x?y=1,2"\r\n',
        'Name,URL,Note\r\nA,https://a.example/,x\r\n,,\r\nB,"https://b.example/x?y=1,2",y\r\n',
        "sep=;\nname;url\nA;https://a.example/\nB;https://b.example/x?y=1,2\n",
        'https://a.example/,first\n"https://b.example/x?y=1,2",second\n',
        "1\thttps://a.example/\n2\thttps://b.example/x?y=1,2\n",
        "https://a.example/\rhttps://b.example/x?y=1,2\r",
        "URL\r\nhttps://a.example/\r\nhttps://b.example/x?y=1,2\r\n".encode("utf-16"),
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    seeds, said = read_file(tmp_path, content)
    assert ([seed.url for seed in seeds], said) == (BOTH, [])


def test_nutch_fields(tmp_path):
    seeds, _ = read_file(tmp_path, "http://a.example/\tnutch.score=2.5\tnutch.fetchInterval.fixed=60\tteam=a=b")
    assert seeds == [Seed("http://a.example/", 2.5, 60, True, {"team": "a=b"})]


def test_a_bad_line_is_named_and_the_rest_go_on(tmp_path):
    seeds, said = read_file(tmp_path, "a.example\nnot a url\nhttp://b.example/\tnutch.score=high\nlocalhost:8000")
    assert [seed.url for seed in seeds] == ["https://a.example/", "http://localhost:8000/"]
    assert "line 2: not a URL" in said[0]
    assert "line 3: nutch.score must be a number" in said[1]


def test_a_missing_file_is_not_taken_for_a_host():
    with pytest.raises(CrawlError, match="neither a file nor a URL"):
        read("missing-seeds.txt", print)


A, B = "https://a.example/a.html", "https://b.example/about"
OTHER = "https://other.example/x"
LIST = f"{A}\n{B}\n".encode()


def urls_in(tmp_path, content):
    seeds, said = read_file(tmp_path, content)
    return [seed.url for seed in seeds], said


@pytest.mark.parametrize(
    "content",
    [
        f"Top pages,Clicks,Impressions\n{A},12,300\n{B},5,100\n",
        f"网址,名称\n{A},首页\n{B},关于\n",
        f"网址，名称\n{A}，首页\n{B}，关于\n",
        f"Osoite,Nimi\n{A},Koti\n{B},Tietoa\n",
        f"{A},12,300\n{B},5,100\n",
        f"{A};12,5;300\n{B};5,5;100\n",
        f"Seite;Rate\n{A};12,5\n{B};5,5\n",
        f"{A},team=x\n{B},logo.png\n",
        f"Source URL,Page title\n{A},Node.js\n{B},Us\n{A}#top,Top\n",
        f"1,{A},x\n2,{B},y\n",
        "1,a.example/a.html\n2,b.example/about\n",
        f"Report for {OTHER}\nMay, 2024\n\nName,Clicks,Where\nAmazon.com,1,{A}\nNode.js,2,{B}\n",
        f"Pages,,\n,,\nName,URL,n\nx,{A},1\nName,URL,n\ny,{B},2\n",
        f"My list\nURL\n{A}\n{B}\n",
        f"page.url,hits\n{A},1\n{B},2\n",
        f"#,Referrer,URL\n1,{OTHER},{A}\n2,{OTHER},{B}\n",
        f"Referring page URL\tTarget\n{OTHER}\t{A}\n{OTHER}\t{B}\n",
        f"来源网址,网址\n{OTHER},{A}\n{OTHER},{B}\n",
        f"Website,LinkedIn URL\na.example/a.html,{OTHER}\nb.example/about,{OTHER}\n",
        f'url,notes\n{A},"see also\n{OTHER}\n# and more"\n{B},none\n',
        f'notes,url\n"see\n{OTHER},\nfirst",{A}\n,{B}\n',
        f'{A},"see also\n{OTHER}"\n{B}\n',
        f'{A}\t"see also\n{OTHER}"\n{B}\tx\n',
        f'url,notes\n{A},"never closed\n{B},x\n',
        f"url,notes\n{A},one, two\n{B},Hello, world\n",
        f"| Name | Link |\n|---|---|\n| x | {A} |\n| y | {B} |\n",
        f"{A} - a note\n{B} - a note, with a comma\n",
        f"{A} (home)\n{B} — a mirror of {OTHER}\n",
        f"{A} home page\n{B}   12   300\n",
        f"url\n{A} # x\nb.example/about - about us\n",
        f"- {A}\n2. [About]({B}) us\n",
        f"<{A}>\n<{B}>\n",
        f'["{A}", "{B}"]',
        f'{{"via": "{OTHER}", "url": "{A}"}}\n{{"url": "{B}"}}\n',
        f"<?xml version='1.0'?>\n<urlset><url><loc>{A}</loc></url><url><loc>{B}</loc></url></urlset>",
        f"<sitemapindex><sitemap><loc>{A}</loc></sitemap><sitemap><loc>{B}</loc></sitemap></sitemapindex>",
        f'<feed xmlns="http://www.w3.org/2005/Atom"><entry><link href="{A}"/></entry>'
        f'<entry><link href="{B}"/></entry></feed>',
    ],
)
def test_only_the_seeds_are_read(tmp_path, content):
    urls, said = urls_in(tmp_path, content)
    assert (list(dict.fromkeys(urls)), said) == ([A, B], [])


WITH_MARKS = [
    "https://w.example/wiki/Paris,_Texas",
    "https://m.example/maps/@52.5,13.4,15z",
    "https://n.example/politik/0,1518,7,00.html",
    "https://c.example/w_300,h_200/a.jpg",
    "https://c.example/a.js,b.js",
    "https://s.example/page.html;v=2",
]


@pytest.mark.parametrize(
    "urls",
    [
        *([url] for url in WITH_MARKS),
        WITH_MARKS,
        [A, "https://t.example/tags/a,b", "https://t.example/?ids=1,2;3"],
    ],
)
def test_commas_within_urls_survive_in_a_plain_list(tmp_path, urls):
    assert urls_in(tmp_path, "\n".join(urls)) == (urls, [])


def test_a_url_with_spaces_or_an_unquoted_comma_is_kept_whole(tmp_path):
    assert urls_in(tmp_path, f'{B} us.pdf\n"{B} us"')[0] == [f"{B}%20us.pdf", f"{B}%20us"]
    assert urls_in(tmp_path, f"{A},\n{B}?ids=1,2,\n{B},") == ([A, f"{B}?ids=1,2", B], [])
    assert urls_in(tmp_path, f"url,n\n{WITH_MARKS[0]},1\n{A},2") == ([WITH_MARKS[0], A], [])


@pytest.mark.parametrize(
    ("content", "urls", "message"),
    [
        (f"{A}\n{B} our team", [A], "line 2: cannot tell whether the URL ends at the space"),
        (f"{A}\n{B} {OTHER}", [A], "line 2: more than one URL"),
        (f"{B},2024-01-02T10:00:00Z,3m,/from/here", [B], "was taken to end the URL"),
        (f"{B},12,300", [B], "was taken to end the URL"),
        (f"{B}?ids=1,2", [f"{B}?ids=1,2"], "was taken as part of the URL"),
        (f"{A},{OTHER}\n{B},{OTHER}", [A, B], "several columns, and column 1 was read"),
        (f"url,n\n{A},1\n{B}?ids=1,2,3", [A], "line 3: 3 cells in a table of 2 columns"),
        (f"Site:,{OTHER}\nName,URL,n\nx,{A},1", [A], "line 1: above the header"),
        (f"htp:/oops,1\n{A},2", [A], "line 1: not a URL"),
        (f"<urlset><url><loc>{A}</loc></url><url><loc>https://b.exa", [A], "cut off after 1 URLs"),
        (f"{A}\t_maxdepth_=2", [A], "set scope.max_depth"),
    ],
)
def test_what_is_unclear_is_said(tmp_path, content, urls, message):
    found, said = urls_in(tmp_path, content)
    assert (found, len(said)) == (urls, 1)
    assert message in said[0]


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def saved(book):
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.mark.parametrize(
    "pack", [gzip.compress, bz2.compress, lzma.compress, lambda data: zipped({"a.txt": data, "__MACOSX/a": b"\0"})]
)
def test_compressed_files_are_read_up_to_a_limit(tmp_path, monkeypatch, pack):
    assert urls_in(tmp_path, pack(LIST)) == ([A, B], [])
    with pytest.raises(CrawlError, match="cannot read"):
        read_file(tmp_path, pack(LIST)[:-12])
    monkeypatch.setattr(seed_files, "MAX_BYTES", 2**20)
    with pytest.raises(CrawlError, match="over 1 MiB when unpacked"):
        read_file(tmp_path, pack(LIST * 2**15))


def test_the_other_tables_of_an_export_are_left_out(tmp_path):
    export = zipped({"Queries.csv": "Query,n\nshoes,1\nshop.example,2\nhats,3", "Pages.csv": LIST})
    found, said = urls_in(tmp_path, export)
    assert (found, len(said), "Queries.csv was left out" in said[0]) == ([A, B], 1, True)


def test_a_workbook_with_several_sheets_and_links(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Our sites"], [], ["n", "Referrer", "Page"], [1, OTHER, A], [2, OTHER, "About us"]]:
        book.active.append(row)
    book.active["C4"].hyperlink, book.active["C5"].hyperlink = OTHER, B
    book.create_sheet("more").append([f'=HYPERLINK("{B}?a=1,2","More")'])
    book.create_sheet("empty")
    book.create_sheet("old").append([OTHER])
    book["old"].sheet_state = "hidden"
    assert urls_in(tmp_path, saved(book)) == ([A, B, f"{B}?a=1,2"], [])
    book.active["XFD1048576"] = "far"
    with pytest.raises(CrawlError, match="over 5,000,000 cells"):
        read_file(tmp_path, saved(book))


def test_an_opendocument_spreadsheet(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    table = "".join(f"<table:table-row>{cell.format(text)}</table:table-row>" for text in ("Link", A, B))
    members = {"mimetype": "application/vnd.oasis.opendocument.spreadsheet", "META-INF/manifest.xml": "<m/>"}
    members["content.xml"] = (
        f'<office:spreadsheet><table:table table:name="s">{table}</table:table></office:spreadsheet>'
    )
    assert urls_in(tmp_path, zipped(members)) == ([A, B], [])
    members["content.xml"] = members["content.xml"].replace("-cell ", '-cell table:number-columns-repeated="9000000" ')
    with pytest.raises(CrawlError, match="over 5,000,000 cells"):
        read_file(tmp_path, zipped(members))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not a text file"),
        (b"PK\x03\x04\x14\x00\x00\x00", "cannot read"),
        (b"\xd0\xcf\x11\xe0" + bytes(600), "not a readable workbook"),
        (zipped({"xl/workbook.xml": "<"}), "not a readable workbook"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(LIST)))), "nested"),
        (f"<!DOCTYPE html><p>\n{A}\n", "no sitemap or feed"),
    ],
    ids=["image", "zip", "xls", "xlsx", "nested", "page"],
)
def test_other_files_are_refused_clearly(tmp_path, content, message):
    with pytest.raises(CrawlError, match=message):
        read_file(tmp_path, content)


def test_a_dash_means_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(LIST))))
    assert [seed.url for seed in read(["-"], print).seeds] == [A, B]


NOTES = st.lists(st.sampled_from(["a", "é", "7", " ", ",", ";", "\t", "|", '"', "#", f"\n{OTHER}"]), max_size=5)


@given(
    st.lists(st.tuples(st.sampled_from([A, B, *WITH_MARKS]), NOTES.map("".join)), min_size=1, max_size=5),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.integers(0, 2),
)
def test_any_table_that_csv_writes_gives_its_url_column(entries, delimiter, quoting, column):
    table = [["id", "Bemerkung"], *([number, f"x{note}"] for number, (_, note) in enumerate(entries))]
    for row, url in zip(table, ["Osoite", *(url for url, _ in entries)], strict=True):
        row.insert(column, url)
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(table)
    assert list(read_seeds(text.getvalue().splitlines())) == [Seed(url) for url, _ in entries]


@given(st.lists(st.sampled_from([A, "a.example", "url", "sep=", "k=", "- ", "[x](", *',;|\t\n\r" #)<\u3000'])))
def test_any_text_gives_normalised_seeds_or_messages(pieces):
    for found in read_seeds("".join(pieces).split("\n")):
        assert seed_url(found.url) == found.url if isinstance(found, Seed) else found.message("file")


def test_uris_and_dataframes_are_read_alike(new_crawl, spark, tmp_path, monkeypatch):
    monkeypatch.setattr(inject, "MAX_WHOLE_BYTES", 500)
    (folder := tmp_path / "seeds").mkdir()
    many = [f"{B}/{number}" for number in range(30)]
    (folder / "large.csv").write_text("Referrer,Page\n" + "".join(f'{OTHER},{url},"x\n{OTHER}"\n' for url in many))
    (folder / "small.csv.xz").write_bytes(lzma.compress(f"网址,名称\n{B},关于\noops,1\n".encode()))
    frame = spark.createDataFrame([(OTHER, f"{A},1")], "referrer string, `page.url` string")
    crawl = new_crawl()
    assert crawl.inject([folder.as_uri(), frame]).skipped_lines == 1
    assert {row["url"] for row in rows(crawl, "crawldb")} == {*many, B, f"{A},1"}
