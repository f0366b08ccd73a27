"""The pages table and its exports, from real crawls."""

import csv
import gzip
import io
import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable
from warcio.archiveiterator import ArchiveIterator

from lakecrawl import CrawlError
from tests.helpers import ROOT, by_path, code_in, column, json_lines, rows
from tests.sites import Raw, Reply, page, redirect, robots


def files(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


def gbk(*links, text):
    html = page(*links, text=text, head="<meta http-equiv=Content-Type content='text/html; charset=gb2312'>").body
    return Reply(html.encode("gbk"))


def test_the_model_case_and_then_other_keywords(serve, new_crawl, tmp_path):
    news = serve(
        {"/list.asp?id=3": gbk(text="肇<b>庆</b>学院的化学实验")}, name="news.zqu.localhost", address="127.0.0.1"
    )
    other = serve({"/": gbk(text="肇庆 化学")}, name="other.localhost", address="127.0.0.1")
    site = serve(name="www.zqu.localhost", address="127.0.0.1")
    site.routes |= {
        "/": gbk("/menu.jsp", "/sport.html", "/forms.rar", other.url(), text="首页"),
        "/menu.jsp": gbk("/chem.shtml", news.url("/list.asp?id=3"), text="肇庆化学目录"),
        "/chem.shtml": gbk(text="肇庆化学化工学院"),
        "/sport.html": gbk(text="肇庆体育"),
    }
    settings = {"fetch.private_hosts": ["localhost"]}
    crawl = new_crawl(settings, conf=ROOT / "conf/focused.toml")
    crawl.run(site.url())
    crawl.export("mirror", tmp_path / "saved")
    expected = {"chem.shtml": site.routes["/chem.shtml"].body, "list.asp@id=3.html": news.routes["/list.asp?id=3"].body}
    assert files(tmp_path / "saved") == expected
    assert (other.hits, "/forms.rar" in site.paths()) == ([], False)
    assert column(crawl, site, "keywords", "pages") == {"/chem.shtml": ["肇庆", "化学"]}
    requests = len(site.hits)
    assert new_crawl({"focus.keywords": ["体育"]}).export("mirror", tmp_path / "saved").removed == 2
    assert (list(files(tmp_path / "saved")), len(site.hits)) == (["sport.html"], requests)


def test_the_change_feed_has_only_real_changes(serve, new_crawl, tmp_path):
    names = [f"/{number}" for number in range(100)]
    site = serve({name: page(text=f"story {name}") for name in names})
    site.routes |= {"/": page(*names, "/copy", "/secret"), "/copy": site.routes["/0"]}
    site.routes["/secret"] = page(text="x", X_Robots_Tag="noindex")
    crawl = new_crawl({"fetch.timeout_s": 0.5})
    assert crawl.run(site.url(), pages=True).corpus.added == 101
    crawl.export("text", tmp_path / "text")
    index, documented = {}, {}
    exec(code_in("corpus.md", "def sync"), documented)
    version = documented["sync"](index, crawl.store.folder, 0)
    site.routes |= {
        "/1": page(text="story retold"),
        "/2": page(text="story /2", head="<script>nonce = 5</script>"),
        "/3": Reply(status=404),
        "/4": redirect("/0"),
        "/5": page(text="story /5", head="<meta name=robots content=noindex>"),
        "/6": Reply(wait_s=1),
        "/7": Reply(b"\x1f\x8bbroken" * 9, headers={"Content-Encoding": "gzip"}),
    }
    result = crawl.run(refresh=True, pages=True).corpus
    assert (result.examined, result.added, result.changed, result.removed) == (2, 0, 1, 3)
    feed = pa.table(
        DeltaTable(crawl.store.folder / "pages").load_cdf(starting_version=version + 1).read_all()
    ).to_pylist()
    assert sorted((row["url"].removeprefix(site.origin), row["_change_type"]) for row in feed) == [
        ("/1", "update_postimage"),
        ("/1", "update_preimage"),
        *((path, "delete") for path in ("/3", "/4", "/5")),
    ]
    documented["sync"](index, crawl.store.folder, version)
    assert index == {row["url"]: row["main_text"] for row in rows(crawl, "pages")}
    assert crawl.export("text", tmp_path / "text", where="url LIKE '%/1'").removed == 3
    assert (len(files(tmp_path / "text")), files(tmp_path / "text")["1.txt"]) == (98, b"story retold\n")


def test_every_export_and_a_warc_round_trip(serve, new_crawl, tmp_path, data):
    pdf, html = (data / "documents/testPDF.pdf").read_bytes(), '<title>=1+1; "é"</title><p>packed'.encode()
    site = serve(
        {
            "/robots.txt": robots("User-agent: *\nContent-Signal: ai-train=no\nAllow: /"),
            "/": page("/paper.pdf", "/packed", "/chunked", "/old", "/pic.png", text="home", TDM_Reservation=1),
            "/paper.pdf": Reply(pdf, headers={"Content-Type": "application/pdf", "X-Name": "新"}),
            "/packed": Reply(gzip.compress(html), headers={"Content-Encoding": "gzip"}),
            "/chunked": Raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n6\r\n<p>bit\r\n0\r\n\r\n"),
            "/old": redirect("/"),
            "/pic.png": Reply(b"\x89PNG", headers={"Content-Type": "image/png"}),
        }
    )
    crawl = new_crawl()
    crawl.run(site.url())
    for kind in ("jsonl", "csv", "parquet", "markdown", "warc"):
        crawl.export(kind, tmp_path / kind)
    crawl.export("mirror", tmp_path / "mirror", everything=True)
    exported = {row["url"].removeprefix(site.origin): row for row in json_lines(tmp_path / "jsonl")}
    assert exported.keys() == {"/", "/paper.pdf", "/packed", "/chunked"}
    assert (exported["/"]["tdm_reserved"], exported["/"]["content_signal"]) == (True, {"ai-train": "no"})
    assert '\'=1+1; "é"' in [row["title"] for row in csv.DictReader((tmp_path / "csv").open(encoding="utf-8-sig"))]
    assert sorted(pq.read_table(tmp_path / "parquet")["text"].to_pylist()) == sorted(
        r["text"] for r in exported.values()
    )
    assert b'title: "Apache Tika - Apache Tika"' in files(tmp_path / "markdown")["paper.pdf.md"]
    assert {"paper.pdf": pdf, "packed.html": html, "pic.png": b"\x89PNG"}.items() <= files(tmp_path / "mirror").items()

    archive = tmp_path / "warc/lakecrawl-00000.warc.gz"
    subprocess.run([Path(sys.executable).with_name("warcio"), "check", archive], check=True)
    lines, payloads = (tmp_path / "warc/index.cdxj").read_text().splitlines(), {}
    assert (lines == sorted(lines), len(lines)) == (True, 6)
    for entry in (json.loads(line.split(" ", 2)[2]) for line in lines):
        record = next(ArchiveIterator(io.BytesIO(archive.read_bytes()[int(entry["offset"]) :][: int(entry["length"])])))
        assert record.rec_headers.protocol == "WARC/1.1"
        payloads[entry["url"].removeprefix(site.origin)] = record.content_stream().read()
    assert {"/paper.pdf": pdf, "/packed": html, "/chunked": b"<p>bit"}.items() <= payloads.items()

    copy = new_crawl(store="copy")
    copy.import_warc(tmp_path / "warc"), copy.pages()
    for name, table in [("status", "crawldb"), ("body", "content"), ("text", "pages")]:
        assert column(copy, site, name, table) == column(crawl, site, name, table)
    assert copy.generate(add_days=99).generated == 0  # it has no seeds, so nothing is in scope


def test_public_warcs_are_imported_and_parsed(new_crawl, data, tmp_path):
    crawl = new_crawl()
    crawl.import_warc(data / "warc")
    records = [record for case in json_lines(data / "warc/expected.jsonl") for record in case["records"]]
    urls = {r["uri"].strip("<>") for r in records if r["type"] in ("response", "resource")}
    titles = {row["url"]: row["title"] for row in rows(crawl, "parse_data")}
    assert titles.keys() == {url for url in urls if url.startswith("http")}
    assert titles["http://www.iana.org/"] == "Internet Assigned Numbers Authority"
    (tmp_path / "not.warc").write_text("some words\n")
    with pytest.raises(CrawlError, match="cannot be read as a WARC file"):
        crawl.import_warc(tmp_path / "not.warc")


def test_pages_without_stored_bodies_keep_their_text(serve, new_crawl, capsys):
    site = serve({"/": page("/app", text="kept"), "/app": Reply("<script src=app.js></script>")})
    crawl = new_crawl({"fetch.store_content": False})
    crawl.run(site.url(), pages=True)
    assert by_path(crawl, site, "pages")["/"]["main_text"] == "kept\nlink"
    assert "empty without JavaScript" in capsys.readouterr().err
    with pytest.raises(CrawlError, match="not a CSS selector"):
        new_crawl({"pages.fields.price": "div["}).pages()
