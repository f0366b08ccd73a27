import bz2
import gzip
import hashlib
import lzma
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakecrawl import CrawlError
from lakecrawl.parsers.warc import WarcFile, read_body
from lakecrawl.phases.import_warc import captures_in
from tests.helpers import rows

SITE = "http://site.example/"
PROFILE = "http://netpreserve.org/warc/1.1/revisit/"


def date(day):
    return f"2024-01-{day:02}T00:00:00Z"


def digest(body):
    return f"sha1:{hashlib.sha1(body).hexdigest()}"


def record(path, day, body=b"", status=200, head="", kind="response", **fields):
    block = f"HTTP/1.1 {status} X\r\nContent-Type: text/html\r\n{head}\r\n".encode() + body if status else b""
    fields = {"Type": kind, "Record_ID": f"<urn:{path}:{day}>", "Date": date(day), "Target_URI": SITE + path} | fields
    fields.setdefault("Payload_Digest", digest(body))
    lines = "".join(f"WARC-{name.replace('_', '-')}: {value}\r\n" for name, value in fields.items())
    return f"WARC/1.1\r\n{lines}Content-Length: {len(block)}\r\n\r\n".encode() + block + b"\r\n\r\n"


def revisit(path, day, body, **options):
    profile = PROFILE + "identical-payload-digest"
    return record(path, day, kind="revisit", Profile=profile, Payload_Digest=digest(body), **options)


def not_modified(path, day, **fields):
    return record(path, day, status=304, kind="revisit", Profile=PROFILE + "server-not-modified", **fields)


THREE = [record(name, 1, name.encode() * 50) for name in "abc"]


def test_the_best_capture_of_each_url_is_imported(new_crawl, tmp_path, capsys):
    later = {
        "503": {"status": 503},
        "429": {"status": 429},
        "403": {"status": 403},
        "206": {"status": 206, "head": "Content-Range: bytes 0-3/90\r\n"},
        "login": {"status": 302, "head": "Location: /login\r\n"},
        "marked": {"Truncated": "disconnect"},
        "short": {"head": "Content-Length: 90\r\n"},
        "404": {"status": 404},
        "410": {"status": 410},
        "newer": {},
    }
    packed = gzip.compress(b"packed")
    first = [record(path, 1, b"good " + path.encode()) for path in [*later, "same", "304", "named", "empty", "cut"]]
    first += [record("packed", 1, packed, head="Content-Encoding: gzip\r\nX-Robots-Tag: noindex\r\n")]
    first += [record("back", 1, b"good back"), record("back", 2, status=404), record("same", 2, b"between")]
    second = [record(path, 2, b"late", **options) for path, options in later.items()]
    second += [record("empty", 2), record("only-503", 2, status=503), record("only-part", 2, b"pa", Truncated="time")]
    second += [revisit("same", 3, b"good same"), revisit("back", 3, b"good back"), revisit("copy", 3, packed)]
    second += [revisit("bare", 3, b"?", status=None, Refers_To_Target_URI=SITE + "503", Refers_To_Date=date(1))]
    second += [not_modified("304", 3), not_modified("named", 3, Refers_To="<urn:named:1>"), revisit("lost", 3, b"?")]
    (tmp_path / "1.warc.gz").write_bytes(gzip.compress(b"".join(first)))
    (tmp_path / "2.warc").write_bytes(b"".join(second) + record("cut", 2, b"late" * 50)[:-100])
    crawl = new_crawl()
    crawl.import_warc([tmp_path / "1.warc.gz", tmp_path / "2.warc"])

    content, fetched = (
        {row["url"].removeprefix(SITE): row for row in rows(crawl, table)} for table in ("content", "crawl_fetch")
    )
    kept = ["503", "429", "403", "206", "login", "marked", "short", "empty", "cut", "same", "back", "304", "named"]
    others = {"newer": b"late", "only-part": b"pa", "packed": packed, "copy": packed, "bare": b"good 503"}
    assert {path: row["body"] for path, row in content.items()} == {p: b"good " + p.encode() for p in kept} | others
    assert [path for path, row in content.items() if row["truncated"]] == ["only-part"]
    assert dict(content["copy"]["headers"]) == {"content-type": "text/html", "content-encoding": "gzip"}
    assert [fetched[path]["http_status"] for path in ("404", "410", "only-503", "304")] == [404, 410, 503, 200]
    assert [fetched[path]["fetched_at"].day for path in ("503", "same", "304", "named")] == [1, 3, 3, 3]
    said = " ".join(capsys.readouterr().err.split())
    assert f"is cut off after {len(second)} whole records" in said
    assert f"1 URLs, such as {SITE}lost, is a revisit" in said


@pytest.mark.parametrize(
    "content",
    [
        b"".join(THREE),
        b"".join(map(gzip.compress, THREE)),
        gzip.compress(b"".join(THREE)),
        gzip.compress(THREE[0]) + gzip.compress(THREE[1] + THREE[2]),
        gzip.compress(b"".join(map(gzip.compress, THREE))),
        bz2.compress(b"".join(THREE)),
        lzma.compress(b"".join(THREE)),
    ],
    ids=["plain", "by record", "whole", "mixed", "twice", "bzip2", "xz"],
)
def test_any_compression_is_read(tmp_path, content):
    (tmp_path / "file").write_bytes(content)
    file = WarcFile(str(tmp_path / "file"))
    assert [read_body(found, 99)[0] for _, found in file] == [b"a" * 50, b"b" * 50, b"c" * 50]
    assert file.warning is None


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_cut_anywhere_keeps_the_records_before_it_and_is_reported(tmp_path, pack):
    start, last = pack(THREE[0]) + pack(THREE[1]), pack(THREE[2])
    for size in range(2, len(last) - 20):
        (tmp_path / "file").write_bytes(start + last[:size])
        *captures, warning = captures_in(str(tmp_path / "file"))
        assert [c["url"] for c in captures if c["whole"] and c["kind"] == "page"] == [SITE + "a", SITE + "b"], size
        assert "after 2 whole records" in warning["detail"], size


@pytest.mark.parametrize(
    ("body", "whole"), [(b"2\r\nab\r\n0\r\n\r\n", True), (b"2\r\nab\r\n", False), (b"<p>no framing", True)]
)
def test_a_chunked_body_is_whole_only_with_its_last_chunk(tmp_path, body, whole):
    (tmp_path / "file").write_bytes(record("a", 1, body, head="Transfer-Encoding: chunked\r\n"))
    assert [capture["whole"] for capture in captures_in(str(tmp_path / "file"))] == [whole]


def test_a_huge_chunk_or_header_takes_little_memory(tmp_path):
    huge = b"x" * 2**24
    chunked = record("a", 1, b"1000000\r\n" + huge + b"\r\n0\r\n\r\n", head="Transfer-Encoding: chunked\r\n")
    (tmp_path / "file").write_bytes(gzip.compress(chunked + b"WARC/1.1\r\nWARC-Type: " + huge, 1))
    file = WarcFile(str(tmp_path / "file"))
    tracemalloc.start()
    bodies = [read_body(found, 10) for _, found in file]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (bodies, peak < 2**23) == ([(b"x" * 10, True)], True)
    assert "over 1 MiB of headers" in file.warning


@given(st.integers(0, len(THREE[1])), st.integers(0, 20), st.binary(max_size=20))
def test_damage_to_one_record_spares_the_one_before(tmp_path_factory, at, length, junk):
    path = tmp_path_factory.getbasetemp() / "damaged.warc"
    path.write_bytes(THREE[0] + THREE[1][:at] + junk + THREE[1][at + length :] + THREE[2])
    assert next(iter(list(captures_in(str(path)))))["url"] == SITE + "a"


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "file").write_bytes(gzip.compress(b"some words\n"))
    with pytest.raises(CrawlError, match="cannot be read as a WARC file"):
        list(WarcFile(str(tmp_path / "file")))
