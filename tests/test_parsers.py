import gzip
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_128

from lakecrawl.parsers.bodies import web_codec
from lakecrawl.parsers.html import Document, tidy_lines
from lakecrawl.parsers.signatures import signature, text_profile
from lakecrawl.parsers.trees import build_tree
from tests import helpers
from tests.helpers import json_lines, links_of

SITE = "http://site.example"


@pytest.fixture(params=["turbohtml", "html5lib"])
def parse(request):
    def parse_with(body, settings=None, **options):
        return helpers.parse(body, settings={"parse.parser": request.param, **(settings or {})}, **options)

    return parse_with


def test_title_author_date_and_meta(parse):
    page = parse(
        """<html lang=en><title> A  title </title><meta NAME=Author content="The editors"><base href="/b/">
        <meta http-equiv=Pragma content=no-cache>
        <meta property="article:published_time" content="2024-03-05T10:00+02:00">
        <meta name=robots content=NOARCHIVE><link rel=canonical href="c"><svg><title>icon</title></svg>"""
    )
    document = page.document
    assert (document.title, document.author) == ("A title", "The editors")
    assert document.published_at == datetime(2024, 3, 5, 8, tzinfo=UTC)
    assert {"pragma": "no-cache", "base": "/b/", "lang": "en"}.items() <= document.meta.items()
    assert (page.robots, page.canonical) == (["noarchive"], f"{SITE}/b/c")


def test_author_and_date_from_json_ld(parse):
    data = '{"@graph": [{"author": [{"name": "News desk\\ud800"}], "datePublished": "March 5, 2024"}]}'
    document = parse(f'<script type="application/ld+json">{data}</script>').document
    assert (document.author, document.published_at) == ("News desk?", datetime(2024, 3, 5, tzinfo=UTC))


def test_text_is_what_a_reader_sees(parse):
    body = """<title>T</title><style>p{}</style><h1>肇<b>庆</b></h1><script>x()</script><!-- no --><p>one
    two<br>three<ol><li>a<li>b</ol><table><tr><td>c<td>d</table><template>no</template><select><option>e<option>f"""
    assert parse(body).document.text == "T\n肇庆\none two\nthree\na\nb\nc\nd\ne\nf"


def test_outlinks_of_every_tag(parse):
    out = parse(
        """<link rel=stylesheet href=/css><link rel=next href=/next><script src=/js></script>
        <a href=/a> An <b>anchor</b></a><a href="/a#part">again</a><a href=/icon><i></i></a>
        <a href=/pic><img src=/img alt=Alt></a><map><area href=/area alt=Area></map><iframe src=/iframe></iframe>
        <form action=/get></form><form method=POST action=/post></form><a rel="ugc NoFollow" href=/no>no</a>
        <a href="#top">self</a><a href="mailto:a@b.example">mail</a><a href="http://[oops">bad</a>"""
    ).outlinks
    found = zip(out.urls, out.anchors, out.hops, out.skipped, out.counts, strict=True)
    assert {url.removeprefix(SITE): tuple(rest) for url, *rest in found} == {
        "/a": ("An anchor", "L", None, 2),
        "/icon": ("", "L", None, 1),
        "/pic": ("Alt", "L", None, 1),
        "/area": ("Area", "L", None, 1),
        "/next": ("", "I", None, 1),
        "/iframe": ("", "E", None, 1),
        "/css": ("", "E", "embed", 1),
        "/js": ("", "E", "embed", 1),
        "/img": ("Alt", "E", "embed", 1),
        "/get": ("", "L", "form", 1),
        "/post": ("", "S", "post_form", 1),
        "/no": ("no", "L", "nofollow", 1),
        "http://[oops": ("bad", "L", "invalid_url", 1),
    }


@pytest.mark.parametrize(
    ("body", "settings", "expected"),
    [
        ("<frameset><frame src=/f></frameset>", {}, {"/f": None}),
        ("<a rel=nofollow href=/a>x</a><a href=/a>y</a>", {}, {"/a": None}),
        ("<meta name=robots content=none><a href=/a>x</a>", {}, {"/a": "nofollow"}),
        ("<meta name=lakecrawl content=nofollow><a href=/a>x</a>", {}, {"/a": "nofollow"}),
        ("<img src=/i><a href=/a>x</a>", {"scope.embeds": True}, {"/a": None, "/i": None}),
        ("<img src=/i><a href=/a>x</a>", {"parse.ignore_tags": ["img"]}, {"/a": None}),
        ("<form action=/g></form>", {"parse.follow_forms": True}, {"/g": None}),
        (
            "<a href=/a></a><a href=/a></a><a href=/b></a><a href=/c>",
            {"parse.max_outlinks": 2},
            {"/a": None, "/b": None, "/c": "max_outlinks"},
        ),
        (
            "<a href=/a></a><a href=//b.example/>",
            {"parse.ignore_internal": True},
            {"/a": "internal_link", "http://b.example/": None},
        ),
        (
            "<a href=//x.site.example/></a><a href=//b.example/></a><a href=//b.example/a.pdf>",
            {"parse.ignore_external": True, "parse.ignore_by": "domain", "parse.ignore_exempt": ["pdf$"]},
            {"http://x.site.example/": None, "http://b.example/": "external_link", "http://b.example/a.pdf": None},
        ),
        ("<a href=/a>", {"scope.max_depth": 0}, {"/a": "max_depth"}),
        ("<meta content=\"0; URL='/to'\" http-equiv=Refresh>", {}, {"/to": None}),
        ("<meta http-equiv=refresh content=30>", {}, {}),
    ],
)
def test_link_rules(parse, body, settings, expected):
    assert {url.removeprefix(SITE): why for url, why in links_of(parse(body, settings)).items()} == expected


def test_links_resolve_against_the_base(parse):
    page = parse('<base href="/forum/"><a href=x.php>', url=f"{SITE}/forum/t/7/")
    assert page.outlinks.urls == [f"{SITE}/forum/x.php"]


def test_a_query_is_sent_in_the_pages_encoding(parse):
    page = parse('<meta charset=gbk><a href="/化学?q=化学">'.encode("gbk"))
    assert page.outlinks.urls == [f"{SITE}/%E5%8C%96%E5%AD%A6?q=%BB%AF%D1%A7"]


@pytest.mark.parametrize(
    ("body", "content_type", "text"),
    [
        ("<p>朱镕基".encode("gbk"), "text/html; charset=gb2312", "朱镕基"),
        ("\ufeff<p>Привет".encode(), "text/html; charset=windows-1251", "Привет"),
        ("\ufeff<p>Привет".encode("utf-16-le"), "text/html", "Привет"),
        ("<meta charset=koi8-r><p>Привет".encode("koi8-r"), "text/html; charset=nonsense", "Привет"),
        (b"<p>a\0b &#xD800;", "text/html", "ab \ufffd"),
    ],
)
def test_encodings(parse, body, content_type, text):
    assert parse(body, headers={"content-type": content_type}).document.text == text


def test_real_pages_in_many_encodings(parse, data):
    for case in json_lines(data / "encodings/pages.jsonl"):
        document = parse((data / "encodings/pages" / case["file"]).read_bytes()).document
        assert document.title == case["title"], case["file"]
        assert "".join(case["phrase"].split()) in "".join(document.text.split()), case["file"]


def test_html5lib_sniffing_cases(data):
    cases = re.findall(rb"#data\n(.*?)\n#encoding\n(\S+)", (data / "encodings/html5lib.dat").read_bytes(), re.S)
    assert len(cases) == 57
    for body, label in cases:
        # We guess where nothing is declared, and the cases assume that nobody does.
        if body.isascii() or label.lower() != b"windows-1252":
            expected = b"\xa3\xe9\xb1".decode(web_codec(label.decode()), "replace")
            assert b"\xa3\xe9\xb1".decode(web_codec(build_tree(body, None, "turbohtml")[1]), "replace") == expected, (
                body
            )


def test_both_parsers_agree_on_real_pages(data):
    for path in sorted((data / "articles/html").iterdir()):
        body, headers = gzip.decompress(path.read_bytes()), {"content-type": "text/html; charset=utf-8"}
        fast, slow = (
            helpers.parse(body, headers=headers, settings={"parse.parser": p}) for p in ("turbohtml", "html5lib")
        )
        assert fast.outlinks == slow.outlinks, path.name
        assert fast.document == slow.document, path.name


TAGS = ["<a href=x>", "</a>", "<table>", "<td>", "<b>", "</p>", "<svg>", "<select>", "<title>", "<!--", "&", "\0", "é "]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(TAGS) | st.text(max_size=3), max_size=15), st.sampled_from(["turbohtml", "html5lib"]))
def test_any_tag_soup_gives_a_storable_page(pieces, parser):
    page = helpers.parse("".join(pieces), settings={"parse.parser": parser})
    assert page.error == (None if "".join(pieces).strip() else "empty_body")
    assert page.document.text.encode().decode() == page.document.text.strip()


def test_signatures():
    assert signature("body", "u", b"b", Document("t")) == xxh3_128(b"b").hexdigest()
    assert signature("text", "u", b"b", Document("t")) == xxh3_128(b"t").hexdigest()
    assert signature("profile", "u", b"b", Document("a b")) == xxh3_128(b"b").hexdigest()
    assert signature("text", "u", b"", Document()) == xxh3_128(b"u").hexdigest()
    assert text_profile("Lake lake LAKE ice ice of once") == "ice 2\nlake 2"


@given(st.text(st.sampled_from("a \n") | st.characters(categories=["Z", "Cc"])))
def test_tidy_lines_squeezes_every_kind_of_space(text):
    assert tidy_lines(text).split("\n") == (
        [" ".join(line.split()) for line in text.split("\n") if line.split()] or [""]
    )
