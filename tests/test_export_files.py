import re
import tempfile
from pathlib import Path, PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakecrawl.exports.folder import MANIFEST, Folder
from lakecrawl.exports.names import parts_of, suffix_for
from lakecrawl.exports.records import cell
from lakecrawl.urls.normalise import normalise

PIECES = ["/", "a", "A", ".html", "index.html", "%2F", "%5C", "..", "%2e%2e%2f", "?", "con", "NUL.txt", "%00", "%20"]
PIECES += ["é", "e\u0301", ":", "*", "%FF", "x" * 150, "."]
urls = st.builds(
    lambda start, pieces: normalise(start + "".join(pieces)),
    st.sampled_from(["http://a.example/", "https://a.example/", "http://[::1]:81/", "http://aux/"]),
    st.lists(st.sampled_from(PIECES), max_size=5),
)


@settings(max_examples=60)
@given(st.sets(urls, max_size=25))
def test_each_url_gets_its_own_valid_file_inside_the_folder(some):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch, "out")
        rounds = []
        for order in (sorted(some), sorted(some, reverse=True)):
            with Folder(root, "me") as folder:
                rounds.append({url: folder.claim(url, parts_of(url, ".html")) for url in order})
                for url, path in rounds[-1].items():
                    path.write_text(url)
        assert rounds[0] == rounds[1]
        assert {
            path.read_text() for path in Path(scratch).rglob("*") if path.is_file() and path.name != MANIFEST
        } == some
        relative = [path.resolve().relative_to(root.resolve()) for path in rounds[0].values()]
        assert len({str(path).lower() for path in relative}) == len(some)
        for path in relative:
            assert len(str(path).encode()) < 240
            for part in path.parts:
                assert not PureWindowsPath(part).is_reserved()
                assert not re.search(r'[<>:"\\|?*\x00-\x1f]|[. ]$', part)


def test_names_are_readable():
    def name(url, media_type):
        return "/".join(parts_of(url, suffix_for(url, media_type)))

    assert name("http://a.example/", "text/html") == "a.example/index.html"
    assert name("http://a.example/%E6%96%B0/list.asp?id=3", "text/html") == "a.example/新/list.asp@id=3.html"
    assert name("http://a.example:81/Paper.PDF", "application/pdf") == "a.example_81/Paper.PDF"


def test_other_peoples_files_and_links_are_left_alone(tmp_path):
    out, elsewhere = tmp_path / "out", tmp_path / "elsewhere"
    out.mkdir(), elsewhere.mkdir()
    (out / "mine.txt").write_text("mine")
    (out / "host").symlink_to(elsewhere)
    with Folder(out, "me") as folder:
        folder.claim("1", ["mine.txt"]).write_text("ours")
        folder.claim("2", ["host", "x.txt"]).write_text("ours")
    assert list(elsewhere.iterdir()) == []
    with Folder(out, "another") as folder:
        assert folder.remove_the_rest() == 0
    with Folder(out, "me") as folder:
        assert folder.remove_the_rest() == 2
    assert [path.read_text() for path in out.rglob("*.txt")] == ["mine"]


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\0=1", "＝1"])
def test_no_cell_becomes_a_formula(text):
    assert cell(text).startswith("'")


def test_a_cell_fits_a_spreadsheet():
    assert len(cell("😀" * 20_000).encode("utf-16-le")) <= 2 * 32_767
