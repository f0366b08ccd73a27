import shutil

import pytest

from lakecrawl import CrawlError
from lakecrawl.cli.main import main
from lakecrawl.settings import layers
from lakecrawl.urls.nutch_files import RegexFilter, RegexNormaliser, java_regex
from lakecrawl.urls.policy import LinkPolicy
from tests.helpers import policy_for


def cases(path):
    return [line for line in path.read_text().splitlines() if line.strip() and not line.startswith("#")]


def test_nutchs_filter_cases(data):
    checked = 0
    for rules in (data / "nutch/urlfilter-regex").glob("*.rules"):
        url_filter = RegexFilter.read(str(rules))
        for line in cases(rules.with_suffix(".urls")):
            assert (url_filter(line[1:]) is None) == (line[0] == "+"), (rules.name, line)
            checked += 1
    assert checked == 244


def test_nutchs_normaliser_cases(data):
    checked = 0
    for rules in (data / "nutch/urlnormalizer-regex").glob("*.xml"):
        for given, expected in map(str.split, cases(rules.with_suffix(".test"))):
            assert RegexNormaliser.read(str(rules))(given) == expected
            checked += 1
    assert checked == 48


@pytest.mark.parametrize(
    ("pattern", "found", "not_found"),
    [(r"\Qa.b\E", "a.b", "axb"), (r"^\p{Alpha}+$", "ab", "a1"), ("[a-z&&[^b]]", "a", "b"), ("a(?i)b", "aB", "Ab")],
)
def test_java_syntax(pattern, found, not_found):
    assert java_regex(pattern, "").search(found)
    assert not java_regex(pattern, "").search(not_found)


@pytest.mark.parametrize(
    ("key", "content", "kept", "refused"),
    [
        ("domain_urlfilter", "\ufeff# sites\r\nA.example \r\norg\r\n", "http://www.a.example/", "http://b.example/"),
        ("domain_denylist", "a.example", "http://ba.example/", "http://x.a.example/"),
        ("prefix_urlfilter", "https://", "https://a.example/", "http://a.example/"),
        ("suffix_urlfilter", "+IP\n.gif", "http://a.example/?x.gif", "http://a.example/x.GIF?y"),
        ("suffix_urlfilter", ".html", "http://a.example/x.html", "http://a.example/x"),
    ],
)
def test_list_files(tmp_path, key, content, kept, refused):
    (tmp_path / "file").write_text(content)
    policy = policy_for([], {"scope.mode": "any", f"nutch.{key}": tmp_path / "file"})
    assert (policy.refusal(kept), policy.refusal(refused)) == (None, key)


def test_a_bad_rule_is_named_with_its_line(tmp_path):
    (tmp_path / "file").write_text("+.\n-(oops")
    with pytest.raises(CrawlError, match="line 2"):
        RegexFilter.read(str(tmp_path / "file"))


def test_a_conf_folder_becomes_our_toml(data, tmp_path, capsys):
    for template in (data / "nutch/conf").iterdir():
        shutil.copyfile(template, tmp_path / template.stem)
    values = {"http.agent.name": "My Bot", "wait": "2.5", "fetcher.server.delay": "${wait}", "solr.password": "s3cret"}
    values |= {
        "generate.count.mode": "byDomain",
        "plugin.includes": "urlfilter-(regex|suffix)|urlnormalizer-regex|indexer-solr",
    }
    entries = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>" for name, value in values.items()
    )
    (tmp_path / "nutch-site.xml").write_text(f"<configuration>{entries}</configuration>")
    main(["from-nutch", str(tmp_path)])
    (tmp_path / "crawl.toml").write_text(toml := capsys.readouterr().out)
    settings = layers.resolve(layers.from_file(tmp_path / "crawl.toml"))
    assert (settings.agent.name, settings.fetch.delay_s, settings.generate.count_by) == ("My-Bot", 2.5, "domain")
    assert toml.endswith("solr.password\n# No equivalent: wait\n# No equivalent: plug-in indexer-solr\n")
    assert "s3cret" not in toml
    policy = LinkPolicy(settings)
    assert policy.judge("/a//b?sid=12", "http://a.example/", "http://a.example") == ("http://a.example/a/b", None)
    assert policy.refusal("http://a.example/?q=1") == "regex_urlfilter"
