"""Focus rules, documents and main text, without Spark."""

import gzip
import json
import re
from collections import Counter
from statistics import harmonic_mean, mean

import pytest

from lakecrawl.parsers.corpus import Stored, page_row, signals_for
from lakecrawl.urls.focus import Focus
from tests.helpers import json_lines, parse, policy_for, settings_of
from tests.sites import Reply, page

PROSE = "A lake is a body of water that lies in a basin, and that has no direct exchange with an ocean. " * 4


def focus_of(**values):
    return Focus(settings_of({"focus": values}).focus)


def row_of(body, settings=None, **stored):
    given = {"opt_outs": None, "content_signal": None, "headers": {"content-type": "text/html; charset=utf-8"}} | stored
    return page_row(Stored("http://a.example/x", body=body.encode(), **given), policy_for([], settings))


@pytest.mark.parametrize(
    ("keyword", "html", "found"),
    [
        ("肇庆", "在肇<b>庆</b>市", True),
        ("肇庆", "肇\n 庆", True),
        ("肇庆", "<td>肇</td><p>庆", False),
        ("肇庆", "<script>肇庆</script><img alt=肇庆><!--肇庆-->", False),
        ("dna", "研究ＤＮＡ的", True),
        ("Straße", "STRAS&shy;SE", True),
        ("deep lake", "a Deep&nbsp;<i>lake</i>.", True),
        ("art", "a party for artists", False),
        ("art*", "a party for artists", True),
        ("c++", "in C++17", True),
    ],
)
def test_keywords_match_visible_text(keyword, html, found):
    assert parse(html, settings={"focus.keywords": [keyword]}).keywords == [keyword] * found


def test_all_or_any():
    assert not focus_of(keywords="a,b").is_match(["a"])
    assert focus_of(keywords="a,b", match="any").is_match(["a"])
    assert not focus_of(keywords="a,b", match="any").is_match([])


@pytest.mark.parametrize(
    ("path", "fetched", "kept"),
    [
        ("/a.HTML", True, True),
        ("/list.asp?id=3.zip", True, True),
        ("/news", True, True),
        ("/v1.2", True, True),
        ("/a.jsp", True, False),
        ("/a.do?x=1", True, False),
        ("/a.rar", False, False),
        ("/a.pdf", False, False),
    ],
)
def test_extensions(path, fetched, kept):
    focus, url = focus_of(extensions=[".html", "asp"]), "http://a.example" + path
    assert (focus.url_refusal(url) is None, focus.keeps(url, "text/html")) == (fetched, kept)


def test_types_and_sizes_are_refused_from_the_headers(fetch, serve):
    site = serve({"/": page("/get.php", "/big", "/ok"), "/big": Reply("x" * 5000), "/ok": page()})
    site.routes["/get.php"] = Reply("PK", headers={"Content-Type": "application/zip"})
    fetched = fetch(site.url(), settings={"focus.extensions": ["php"], "focus.max_bytes": 1000})
    refused = {path: fetched[site.url(path)] for path in ("/get.php", "/big")}
    assert [(a.reason, a.response.body) for a in refused.values()] == [
        ("focus_extensions", b""),
        ("focus_max_bytes", b""),
    ]
    assert fetched.pages() == {site.url(), site.url("/ok")}


def test_public_documents(data):
    for case in json_lines(data / "documents/expected.jsonl"):
        document = parse((data / "documents" / case["file"]).read_bytes()).document
        assert [phrase for phrase in case["contains"] if phrase not in " ".join(document.text.split())] == [], case
        assert document.title == case.get("title", document.title)


def test_plain_text_in_its_encoding():
    assert (
        parse("第一 <b>\r\n行".encode("gbk"), headers={"content-type": "text/plain; charset=gb2312"}).document.text
        == "第一 <b>\n行"
    )


def test_a_row_has_markdown_metadata_and_the_users_fields():
    row = row_of(
        f"""<html lang=de-AT><title>T</title><meta property=og:type content=article>
        <script type=application/ld+json>{{"@type": "Article", "dateModified": "2024-05-06"}}</script>
        <nav><a href=/>Menu</a></nav><article><h2>Depths</h2><p>{PROSE}</p>
        <dl><dt>depth()<dd><table><tr><th>Lake<th>Metres<tr><td>Baikal<td>1642</table>
        <pre><code>if x:\n    y()</code></pre></dl>
        <p class=price data-id=7>12 <b>EUR</b></p></article>""",
        {"pages.fields": {"price": ".price", "id": ".price::attr(data-id)", "none": "#none"}},
    )
    assert all(part in row["markdown"] for part in ("## Depths", "| Baikal | 1642 |", "```\nif x:\n    y()\n```"))
    assert ("Menu" in row["text"], "Menu" in row["main_text"], "##" in row["main_text"]) == (True, False, False)
    assert row["fields"] == {"price": "12 EUR", "id": "7", "none": None}
    assert (row["language"], row["opengraph"], row["modified_at"].day) == ("de", {"type": "article"}, 6)
    assert json.loads(row["json_ld"])[0]["@type"] == "Article"


def test_language_is_detected_where_the_page_is_silent_or_wrong():
    assert row_of(PROSE)["language"] == "en"
    assert row_of("<html lang=en>贝加尔湖是世界上最深的湖泊。")["language"] == "zh"


def test_opt_outs_count_against_the_purpose_that_they_name():
    def verdicts(**stored):
        return [
            row_of("x", {"pages.purpose": p}, **stored)["verdict"][0] for p in (None, "search", "ai-input", "ai-train")
        ]

    assert verdicts(opt_outs="noai") == verdicts(opt_outs="tdm-reservation") == list("wwoo")
    assert verdicts(content_signal="search=yes, ai-train=no") == list("wwwo")
    assert signals_for("http://a/blog/1", "/blog/ ai-train=yes\nai-train=no\n/shop search=no") == {"ai-train": "yes"}


def test_a_page_that_is_empty_without_javascript_says_so():
    assert row_of("<div id=app></div><noscript>Please enable JavaScript to go on.</noscript><script></script>")[
        "needs_javascript"
    ]
    assert not row_of(f"<script></script>{PROSE}")["needs_javascript"]


def shingles(text):
    words = re.findall(r"\w+", text)
    return Counter(tuple(words[i : i + 4]) for i in range(max(len(words) - 3, bool(words))))


def test_main_text_on_the_article_benchmark(data):
    precisions, recalls = [], []
    for name, truth in json.loads((data / "articles/ground-truth.json").read_text()).items():
        body = gzip.decompress((data / f"articles/html/{name}.html.gz").read_bytes()).decode()
        ours, true = shingles(row_of(body)["main_text"]), shingles(truth["articleBody"])
        precisions += [(ours & true).total() / ours.total()] if ours else []
        recalls += [(ours & true).total() / true.total()] if true else []
    score = harmonic_mean([mean(precisions), mean(recalls)])
    print(f"F1 {score:.3f}")
    assert score >= 0.95
