import pytest

from lakecrawl import CrawlError
from lakecrawl.steps.inject import read
from lakecrawl.urls.seeds import Seed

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


def test_a_spreadsheet_file_is_refused_clearly(tmp_path):
    with pytest.raises(CrawlError, match="not a text file"):
        read_file(tmp_path, b"PK\x03\x04\x14\x00\x00\x00")
