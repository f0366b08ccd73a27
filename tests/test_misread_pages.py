"""Feeds, XHTML, robots directives, unusual links and wrong media types, without Spark."""

import gzip
import html
import json
import random
import time
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lakecrawl.parsers import navigation, xml_markup
from lakecrawl.parsers.bodies import sniff
from lakecrawl.parsers.corpus import Stored, page_row
from lakecrawl.parsers.dates import parse_date
from lakecrawl.parsers.directives import robots_directives
from lakecrawl.parsers.sitemaps import read_entries
from tests import helpers

SITE = "http://site.example"
PROSE = "A lake is a body of water that lies in a basin, and that has no direct exchange with an ocean. " * 4
PAGE = f"<!DOCTYPE html><html><head><title>Lakes</title></head><body><p>{PROSE}<a href=/a>a</a></body></html>"
XHTML = '<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><head>{}</head><body>{}</body></html>'
UNSAFE = "unsafe_action"


@pytest.fixture(params=["turbohtml", "html5lib"])
def parse(request):
    def parse_with(body, content_type="text/html", **headers):
        headers["content-type"] = content_type
        return helpers.parse(body, headers=headers, settings={"parse.parser": request.param})

    return parse_with


def links(page):
    return {url.removeprefix(SITE): reason for url, reason in helpers.links_of(page).items()}


def rss(*items, head=""):
    return f"<rss><channel><link>/home</link>{head}" + "".join(f"<item>{i}</item>" for i in items) + "</channel></rss>"


def atom(*entries, attributes=""):
    return f"<feed {attributes}><link href='/home'/>" + "".join(f"<entry>{e}</entry>" for e in entries) + "</feed>"


A, B = "<link>/a</link>", "<link>/b</link>"
FEEDS = {
    "wordpress": rss(A, B, head='<atom:link href="/feed" rel="self"/>'),
    "empty elements": rss(f"<title/><description/>{A}", f"<script/><link/>{B}"),
    "cdata": rss(f"<description><![CDATA[</item><!-- {B}]]></description>{A}", "<link><![CDATA[ /b ]]></link>"),
    "guids": rss(f"<guid>{SITE}/a</guid>", f"<guid>/x</guid>{B}", f"<guid isPermaLink='false'>{SITE}/y</guid>"),
    "extension links": rss(f"<atom:link rel='replies' href='/x'/>{A}", "<atom:link href='/b'/>"),
    "unclosed tags": f"<rss><item><title>1 < 2 & <b>3{A}<item><description><br></p></description>{B}",
    "warning first": "Warning: headers already sent<br>\n<?xml version='1.0'?>" + rss(A, B),
    "dtd": f'<!DOCTYPE rss [<!ENTITY e "<item><link>/x</link></item>">]><!-- {"c" * 3000} -->' + rss(A, B, head="&e;"),
    "rss 1.0": f"<rdf:RDF><channel><items/></channel><item rdf:about='{SITE}/a'/><item>{B}</item></rdf:RDF>",
    "atom links": atom(
        "<link rel='edit' href='/x'/><link type='application/pdf' href='/y'/><link type='text/html' href='/a'/>",
        "<source><link href='/z'/></source><link rel='enclosure' href='/w'/><link rel='alternate' href='/b'/>",
    ),
    "prefixes": "<a:feed><a:entry><a:link href='/a'/></a:entry><a:entry><a:link href='/b'/></a:entry></a:feed>",
    "xml:base": atom("<link href='../../a'/>", "<link xml:base='../../' href='b'/>", attributes="xml:base='/x/y/'"),
    "json": json.dumps({"version": "https://jsonfeed.org/version/1.1", "items": [{"url": "/a"}, 1, {"url": "/b"}]}),
}


@pytest.mark.parametrize("name", FEEDS)
@pytest.mark.parametrize("label", ["right", "text/html"])
def test_every_entry_of_a_feed_is_found(name, label):
    right = "application/feed+json" if name == "json" else "application/rss+xml"
    page = helpers.parse(FEEDS[name], headers={"content-type": right if label == "right" else label})
    assert (page.is_sitemap, links(page)) == (True, {"/a": None, "/b": None})


@pytest.mark.parametrize("encoding", ["koi8-r", "windows-1251", "utf-16", "utf-8"])
def test_a_feed_is_read_in_its_declared_encoding(encoding):
    feed = f"<?xml version='1.0' encoding='{encoding}'?>" + rss("<link>/я</link>")
    assert list(links(helpers.parse(feed.encode(encoding), headers={"content-type": "text/xml"}))) == ["/%D1%8F"]


def test_a_feed_entry_keeps_its_query_and_date():
    feed = rss("<link>/a?x=1&amp;y=2&region=3</link><pubDate>Tue, 05 Mar 2024 10:00:00 +0200</pubDate>")
    assert read_entries(feed) == [("/a?x=1&y=2&region=3", datetime(2024, 3, 5, 8, tzinfo=UTC), False)]


def test_declared_entities_are_not_expanded():
    assert read_entries('<!DOCTYPE rss [<!ENTITY e "secret">]>' + rss("<link>/&e;</link>"))[0].url == "/&e;"


NOISE = ["<title/>", "<title>", "</b>", "<br>", "&", "< ", "<![CDATA[<item>]]>", "<!-- <item> -->", "<x y='>'/>", "é"]


@settings(max_examples=60, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(NOISE), max_size=5), max_size=5))
def test_noise_in_a_feed_loses_no_entry(noises):
    feed = rss(*(f"{''.join(noise)}<link>/{n}</link>" for n, noise in enumerate(noises)))
    assert [entry.url for entry in read_entries(feed)] == [f"/{n}" for n in range(len(noises))]


@pytest.mark.parametrize("content_type", ["application/xhtml+xml", "application/xml", "text/xml"])
@pytest.mark.parametrize("tag", ["script", "title", "textarea", "iframe", "style", "a", "div", "template", "select"])
def test_self_closed_xhtml_elements_are_empty(parse, tag, content_type):
    page = parse(XHTML.format("", f'<{tag} id="x"/><p>one<br/><![CDATA[<two>]]></p><a href="/a">a</a>'), content_type)
    assert (page.document.text, links(page), page.media_type) == ("one\n<two>\na", {"/a": None}, "text/html")


def test_xhtml_prefixes_encoding_and_scripts(parse):
    body = """<?xml version="1.0" encoding="koi8-r"?><h:html xmlns:h="http://www.w3.org/1999/xhtml"><h:body>
        <h:script>//<![CDATA[\nlocation = "/b?x=1&y=2" //]]></h:script><h:a href="/a?q=я">я</h:a></h:body></h:html>"""
    page = parse(body.encode("koi8-r"), "application/xhtml+xml")
    assert (page.document.text, list(links(page))) == ("я", ["/a?q=%D1", "/b?x=1&y=2"])


@pytest.mark.parametrize("parser", ["turbohtml", "html5lib"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_corpus_reads_xhtml(parser, pack):
    body = pack(XHTML.format('<script src="x.js"/>', f"<h1>Lakes</h1><p>{PROSE}</p>").encode())
    stored = Stored(f"{SITE}/", None, None, {"content-type": "application/xhtml+xml"}, body)
    row = page_row(stored, helpers.policy_for([], {"parse.parser": parser, "pages.fields": {"name": "h1"}}))
    assert row["fields"] == {"name": "Lakes"}
    assert PROSE.strip() in row["main_text"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("max-image-preview: none", []),
        ("index, Max-Image-Preview : NONE, max-snippet:-1", []),
        ("max-image-preview:none noindex", ["noindex"]),
        ("max-snippet: 20, nofollow", ["nofollow"]),
        ("unavailable_after: Friday, 25-Jun-2100 15:00:00 GMT, noarchive", ["noarchive"]),
        ("unavailable_after: 2100-01-01T10:00:00+01:00, noindex", ["noindex"]),
        ("otherbot: none", []),
        ("lakecrawl: max-image-preview: none, noai", ["noai"]),
        ("max-video-preview:0, none", ["nofollow", "noindex"]),
    ],
)
def test_robots_directives_with_values(value, expected):
    assert helpers.parse(f"<meta name=robots content='{value}'>").robots == expected
    assert helpers.parse("<p>", headers={"x-robots-tag": value}).robots == expected


def test_every_meta_tag_for_our_agent_counts(parse):
    body = "<meta name=lakecrawl content=noarchive><meta name=LakeCrawl content=noindex><meta name=other content=none>"
    assert parse(body).robots == ["noarchive", "noindex"]


@pytest.mark.parametrize(
    "value", ["0;url=/b", " 0 , URL = '/b' x", '0 "/b', "0;/b", "0.9; url=/b", ".5 url=/b", "00\t;\turl=b#c"]
)
def test_an_instant_refresh_is_a_redirect(parse, value):
    for page in parse(f'<meta http-equiv=REFRESH content="{html.escape(value)}">'), parse("<p>", refresh=value):
        assert (page.redirect_to, links(page), page.outlinks.hops) == (f"{SITE}/b", {"/b": None}, ["R"])


@pytest.mark.parametrize("value", ["0", "0;url=", "0; url=/", "url=/b", "-1;url=/b", "0x;url=/b", "0;javascript:x()"])
def test_a_reload_or_invalid_refresh_leads_nowhere(parse, value):
    page = parse(f'<meta http-equiv=refresh content="{value}">')
    assert (page.redirect_to, links(page)) == (None, {})


def test_a_slow_refresh_is_followed_and_its_page_kept(parse):
    page = parse(f"<meta http-equiv=refresh content=x><meta http-equiv=refresh content='300;url=/b'>{PROSE}")
    assert (page.redirect_to, links(page)) == (None, {"/b": None})


@pytest.mark.parametrize(
    "markup",
    [
        '<script>location.href = "/b"</script>',
        "<script><!--\nwindow.location='/b'\n//--></script>",
        r'<script>/* location = "/x" */ top.location.replace("\/\u0062");</script>',
        "<script>window.onload = function () { document.location.assign(`/b`) }</script>",
        "<script>setTimeout(() => { location = '/b' }, 10)</script>",
        "<script>setTimeout(\"location.href='/b'\", 10)</script>",
        "<body onload=\"location='/b'\">",
        "<noscript><meta http-equiv=refresh content='0;url=/b'></noscript>",
    ],
)
def test_only_a_stub_redirects_by_script_or_noscript(parse, markup):
    stub, full = parse(f"{markup}<p>Moved"), parse(f"{markup}<p>{PROSE}")
    assert (stub.redirect_to, links(stub), stub.document.needs_javascript) == (f"{SITE}/b", {"/b": None}, False)
    assert (full.redirect_to, links(full)) == (None, {})


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("if (french) location = '/fr'; else location = '/en'", {"/fr": None, "/en": None}),
        ("function go() { location = '/b' }", {"/b": None}),
        ("if (confirm('Sure?')) location = '/b'", {"/b": UNSAFE}),
        ("location = '/b/'\n + language", {}),
        ("// location = '/b'", {}),
        ("var location = 'Paris'; user.location = 'Rome'; location.href == '/b'", {}),
    ],
)
def test_a_script_that_may_not_leave_is_no_redirect(parse, code, expected):
    page = parse(f"<script>{code}</script>")
    assert (page.redirect_to, links(page)) == (None, expected)


def test_link_headers(parse):
    header = '</n,1>; title="a, <b>; rel=x"; rel=next, <p>;REL="prev nofollow"\n</de>; rel=alternate; hreflang=de, '
    header += '</feed>; rel=alternate; hreflang=de; type="application/rss+xml", </s.css>; rel=preload, '
    header += '</other>; rel=next; anchor="/else", <c>; rel="canonical"'
    page = parse("<base href=/base/>", link=header)
    assert (links(page), page.canonical) == ({"/n,1": None, "/p": "nofollow", "/de": None, "/c": None}, f"{SITE}/c")


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<a onclick=\"location.href='b.html'\">b</a>", {"/b.html": None}),
        ("<table><tr onClick=\"window.location = '/b'; return false\"><td>b</table>", {"/b": None}),
        ("<button onclick=\"window.open('/b', '_blank')\">", {"/b": None}),
        ("<a href=\" JavaScript:location='/b'\">b</a>", {"/b": None}),
        ("<a href='javascript:void(window.open(%22/b%22))'>b</a>", {"/b": None}),
        ("<a rel=nofollow onclick=\"location='/b'\">b</a>", {"/b": "nofollow"}),
        ("<p onclick=\"location='/confirmation'\">", {"/confirmation": None}),
        ("<p onclick=\"location='/b?id=' + id\"><p onclick='location=`/b/${id}`'>", {}),
        ("<p onclick=\"xhr.open('GET', '/b'); open('tab'); menu.open('/c')\">", {}),
        ("<p onclick=\"if (confirm('Sure?')) location='/b'\">", {"/b": UNSAFE}),
        ("<p onclick=\"form.submit(); location='/b'\">", {"/b": UNSAFE}),
        ("<a href=\"javascript:location='/b'\" onclick='return confirm(1)'>b</a>", {"/b": UNSAFE}),
        (
            "<div data-href=/a>a</div><div data-href=/widget> </div>"
            "<li data-url=b.html>b<li data-link=7>c<li data-url='/{id}'>d",
            {"/a": None, "/b.html": None},
        ),
        (
            "<button data-href=/a data-target=#confirm></button><p data-href=/b data-method=post>",
            {"/a": UNSAFE, "/b": UNSAFE},
        ),
        ("<button data-url=/like>+</button><div data-url=/widget></div><img data-href=/i>", {}),
        ("<svg><a xlink:href=/a><text>a</text></a><a href=/b></a></svg>", {"/a": None, "/b": None}),
        ("<object data=a.html></object><embed src=/b type=application/pdf>", {"/a.html": None, "/b": None}),
        ("<object data=/a type=video/mp4></object><embed src=b.movie>", {"/a": "embed", "/b.movie": "embed"}),
        ("<iframe srcdoc='<a href=a>a</a>'></iframe>", {"/a": None}),
        ("<iframe srcdoc='<base href=/x/><a href=a>a</a>'></iframe>", {"/x/a": None}),
        ("<select><option value=/a>a<option value=1.5>b<option value=Europe/Paris>c</select>", {"/a": None}),
        ("<select onchange='location=this.value'><option value=''><option value=a/b></select>", {"/a/b": None}),
        ("<select onchange=\"location='/x'+this.value\"><option value=/a></select>", {}),
        ("<select onchange='form.submit()'><option value=/a></select>", {"/a": UNSAFE}),
        ("<form method=post><select><option value=/a></select></form>", {"/a": "post_form"}),
        ("<link rel=alternate type=application/atom+xml hreflang=en href=/feed>", {"/feed": "embed"}),
    ],
)
def test_links_written_in_other_ways(parse, markup, expected):
    assert links(parse(f"<p>{PROSE}</p>{markup}")) == expected


@pytest.mark.parametrize(
    "label", ["text/plain", "application/json", "image/png", "application/x-download", "text/hmtl", "html", ""]
)
@pytest.mark.parametrize(
    "encode", [str.encode, lambda text: text.encode("utf-16"), lambda t: gzip.compress(t.encode())]
)
def test_a_whole_page_is_html_under_any_label(label, encode):
    page = helpers.parse(encode(PAGE), headers={"content-type": label})
    assert (page.media_type, page.document.title, links(page)) == ("text/html", "Lakes", {"/a": None})


@pytest.mark.parametrize(
    ("body", "label", "media_type"),
    [
        (b"<p> starts a paragraph", "text/plain", "text/plain"),
        (b"<html> is the root", "text/plain", "text/plain"),
        (PAGE.encode() + b"\nThat was the example.", "text/plain", "text/plain"),
        (b"Write to <me@site.example>\nif 1 < 2", "text/html", "text/plain"),
        (b"Words first, <b>then</b> tags", "text/html", "text/html"),
        (b'{"html": "<a href=x>"}', "text/html", "application/json"),
        (b"[1] <a href=x>", "text/html", "text/html"),
        (random.Random(0).randbytes(3000), "text/html", "application/octet-stream"),
        ("Words".encode("utf-16"), "", "text/plain"),
        (b"<!DOCTYPE html><pre>%PDF-1.4 %%EOF</pre>", "text/html", "text/html"),
        (gzip.compress(b"A log file"), "application/octet-stream", "application/gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "body",
)
def test_a_body_is_read_as_what_it_is(body, label, media_type):
    assert helpers.parse(body, headers={"content-type": label}).media_type == media_type


def test_unlabelled_gzip_is_cut_at_the_limit():
    page = helpers.parse(gzip.compress(b"<p>" + b"a" * 10**6), settings={"fetch.max_bytes": 5000})
    assert (page.truncated, len(page.document.text)) == (True, 4997)


def test_a_pdf_after_a_warning_is_read(data):
    pdf = min((data / "documents").rglob("*.pdf")).read_bytes()
    page = helpers.parse(b"<br><b>Warning</b>: no such file\n" * 40 + pdf)
    assert (page.media_type, page.document) == ("application/pdf", helpers.parse(pdf).document)


@pytest.mark.parametrize(
    ("written", "moment"),
    [
        ("2024", (2024, 1, 1)),
        ("2024-05", (2024, 5, 1)),
        ("2024-05-06", (2024, 5, 6)),
        ("2024-05-06T07:08+01:00", (2024, 5, 6, 6, 8)),
        ("2024-05-06t07:08:09z", (2024, 5, 6, 7, 8, 9)),
        ("2024-05-06T07:08:09.45-01:00", (2024, 5, 6, 8, 8, 9, 450000)),
    ],
)
def test_every_w3c_datetime_is_a_lastmod(written, moment):
    [entry] = read_entries(f"<urlset><url><loc>/a</loc><lastmod>{written}</lastmod></url></urlset>")
    assert entry.modified_at == datetime(*moment, tzinfo=UTC)


def test_a_full_date_outranks_a_year(parse):
    page = parse("<meta name=date content=2024><article><time datetime=2024-05-06>")
    assert (page.document.published_at, parse_date("2024-13")) == (datetime(2024, 5, 6, tzinfo=UTC), None)


PIECES = ["<", "<a ", "<a '", "<!--", "<![CDATA[", "<?", "<!DOCTYPE [", "] ", "&a", " ", "'", "\\'", "/*", "window."]
PIECES += ["location='", "max-", "<a>;", '<a>"', ";a=", "0", "(", "submit", "xmlns:"]


@pytest.mark.parametrize("piece", PIECES)
def test_repeated_syntax_is_read_in_linear_time(piece):
    text = piece * (100_000 // len(piece))
    code = text[: navigation.MAX_SCRIPT - 20] + "\n;location='/b'"
    started = time.process_time()
    for read in (xml_markup.from_xml, xml_markup.from_xhtml, navigation.parse_refresh, navigation.acts):
        read(text)
    list(navigation.parse_link_header(text))
    navigation.script_redirect(code)
    robots_directives({}, text, "lakecrawl")
    sniff(text.encode(), "text/html")
    assert time.process_time() - started < 2


@settings(max_examples=100, derandomize=True)
@given(st.lists(st.sampled_from([*PIECES, "\\ud800", "';", "url=", "/b"]) | st.text(max_size=2), max_size=8))
def test_any_script_or_header_gives_storable_links(pieces):
    text = "".join(pieces)
    quoted = html.escape(text)
    body = f'<p onclick="{quoted}" data-href="{quoted}"><iframe srcdoc="{quoted}"></iframe><script>{text}</script>'
    page = helpers.parse(body, headers={"content-type": "application/xhtml+xml", "link": text, "refresh": text})
    assert page.error is None
    assert all(url.encode() for url in page.outlinks.urls)
