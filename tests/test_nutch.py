import shutil
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lakecrawl import CrawlError
from lakecrawl.cli.from_nutch import _active_plugins, convert
from lakecrawl.cli.main import main
from lakecrawl.settings import layers
from lakecrawl.urls.nutch_files import DomainFilter, RegexFilter, RegexNormaliser, java_regex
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
        for url, expected in map(str.split, cases(rules.with_suffix(".test"))):
            assert RegexNormaliser.read(str(rules))(url) == expected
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


def test_the_flags_of_a_suffix_file_add_up(tmp_path):
    (tmp_path / "file").write_text("# case\n+I\n\n# path\n+P\n.jpg\n")
    policy = policy_for([], {"scope.mode": "any", "nutch.suffix_urlfilter": tmp_path / "file"})
    refusals = [policy.refusal(f"http://a.example/{path}") for path in ("x.JPG", "x.Jpg?w=1", "x?as=.jpg")]
    assert refusals == ["suffix_urlfilter", "suffix_urlfilter", None]


@pytest.mark.parametrize(
    ("name", "host", "listed"),
    [
        ("docs.example.org", "docs.example.org", True),
        ("docs.example.org", "old.docs.example.org", False),
        ("docs.example.org", "example.org", False),
        ("example.org", "old.docs.example.org", True),
        ("org", "docs.example.org", True),
        ("co.uk", "www.example.co.uk", True),
        ("uk", "www.example.co.uk", False),
        ("github.io", "me.github.io", True),
        ("0.0.1", "127.0.0.1", False),
    ],
)
def test_a_name_is_a_host_a_registered_domain_or_a_suffix(name, host, listed):
    assert (DomainFilter(frozenset([name]), allow=True)(f"http://{host}:81/") is None) == listed
    assert (DomainFilter(frozenset([name]), allow=False)(f"http://{host}/") is None) != listed


def test_rules_for_a_host_leave_its_subdomains_alone(tmp_path):
    (tmp_path / "file").write_text(">docs.example.org\n+.\n<docs.example.org\n+/open\n")
    rules = RegexFilter.read(str(tmp_path / "file"))
    urls = ["http://docs.example.org/", "http://x.docs.example.org/", "http://example.net/open"]
    assert list(map(rules, urls)) == [None, "regex_urlfilter", None]


def prop(name, value, more=""):
    return f"<property><name>{name}</name><value>{value}</value>{more}</property>"


def configuration(*entries):
    return f'<configuration xmlns:xi="http://www.w3.org/2001/XInclude">{"".join(entries)}</configuration>'


@pytest.fixture
def converted(tmp_path):
    files = {"regex-urlfilter.txt": "+.", "regex-normalize.xml": "<regex-normalize/>", "domain-urlfilter.txt": "a.org"}
    for name, content in files.items():
        (tmp_path / name).write_text(content)

    def run(*entries):
        (tmp_path / "nutch-site.xml").write_text(configuration(*entries))
        return layers.resolve(layers.from_mapping(tomllib.loads(convert(tmp_path).toml)))

    return run


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (prop("plugin.includes", "protocol-http|urlfilter-automaton"), "urlfilter-automaton has no equivalent"),
        (prop("plugin.includes", "urlfilter-(regex|fast)"), "urlfilter-fast has no equivalent"),
        (prop("plugin.includes", "urlfilter-.*"), "urlfilter-automaton has no equivalent"),
        (prop("plugin.includes", "(?:parse-html|urlfilter-(regex|ours))"), "urlfilter-ours has no equivalent"),
        (prop("plugin.includes", "urlfilter-domainblacklist"), "urlfilter-domainblacklist has no equivalent"),
        (prop("plugin.includes", "parsefilter-naivebayes"), "naivebayes has no equivalent"),
        (prop("plugin.includes", "urlfilter-(regex"), "not a regular expression"),
        (prop("plugin.includes", "${env.PLUGINS}"), "does not define"),
        (prop("urlfilter.order", "com.example.Ours"), "com.example.Ours has no equivalent"),
        (prop("urlfilter.regex.rules", "+^https://a.org/\n-."), "whole of regex-urlfilter.txt"),
        (prop("plugin.includes", "urlfilter-domain") + prop("urlfilter.domain.rules", "b.org"), "only files"),
        (prop("generate.min.score", "0.2"), "generate.min.score has no equivalent"),
        (prop("http.agent.name", "Mozilla/5.0 (compatible; Ours)"), "robots.txt cannot name"),
        (prop("http.agent.name", "爬虫"), "robots.txt cannot name"),
        (prop("http.agent.name", "ours") + prop("http.robots.agents", "Ours,Nutch,*"), "groups of Nutch;"),
        (prop("http.agent.name", "${a}") + prop("a", "${a}${a}${a}"), "expands to over"),
        ('<xi:include href="missing.xml"/>', "cannot read .*missing.xml"),
        ('<xi:include href="nutch-site.xml"/>', "includes itself"),
        ('<xi:include href="http://127.0.0.1:1/more.xml"/>', "only whole local XML files"),
        (prop("urlfilter.regex.rules", '<xi:include href="rules.txt" parse="text"/>'), "inside a <property>"),
    ],
)
def test_what_cannot_be_carried_over_safely_is_refused(converted, entry, message):
    with pytest.raises(CrawlError, match=message):
        converted(entry)


@pytest.mark.parametrize(
    ("theirs", "ours"), [("MJ12bot", "MJ12bot"), ("archive.org_bot", "archive.org_bot"), ("Ours/1.2", "Ours")]
)
def test_the_agent_keeps_its_name(converted, theirs, ours):
    assert converted(prop("http.agent.name", theirs), prop("http.robots.agents", f"{theirs}, *")).agent.name == ours


def test_includes_final_values_and_repeats_are_read_as_hadoop_does(converted, tmp_path):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.xml").write_text(configuration('<xi:include href="b.xml"/>'))
    (tmp_path / "more/b.xml").write_text(prop("plugin.includes", "urlfilter-${kind}", "<final>true</final>"))
    settings = converted(
        '<xi:include href="more/a.xml"/>',
        prop("plugin.includes", "urlfilter-regex") + prop("kind", "${word}") + prop("word", "domain"),
        prop("fetcher.server.delay", 1) + prop("fetcher.server.delay", 2) + prop("fetcher.server.delay", ""),
        f'<xi:include href="no.xml"><xi:fallback>{prop("http.agent.name", "spare")}</xi:fallback></xi:include>',
        '<property name="db.update.additions.allowed" value="false"/>',
    )
    assert (settings.nutch.regex_urlfilter, settings.nutch.domain_urlfilter) == (
        None,
        str(tmp_path / "domain-urlfilter.txt"),
    )
    assert (settings.fetch.delay_s, settings.agent.name, settings.scope.max_depth) == (2, "spare", 0)


def test_limits_that_were_edited_into_the_defaults_hold(converted, tmp_path):
    defaults = prop("db.ignore.external.links", "true") + prop("db.max.outlinks.per.page", 100)
    (tmp_path / "nutch-default.xml").write_text(configuration(defaults, prop("scoring.depth.max", 1000)))
    settings = converted()
    assert (settings.parse.ignore_external, settings.parse.max_outlinks) == (True, 50_000)
    assert settings.scope.max_depth is None


def test_an_excluded_plugin_is_not_active(converted):
    settings = converted(prop("plugin.includes", "urlfilter-(domain|fast)"), prop("plugin.excludes", ".*-fast"))
    assert settings.nutch.domain_urlfilter


@given(st.lists(st.sampled_from(["urlfilter-", "regex", "domain", "fast", "(", ")", "|", "?", ".*"])).map("".join))
def test_no_filter_that_a_pattern_switches_on_is_missed(pattern):
    try:
        active = _active_plugins(pattern, "")
    except CrawlError as error:
        assert "not a regular expression" in str(error)
    else:
        names = ["urlfilter-regex", "urlfilter-domain", "urlfilter-fast"]
        assert set(filter(java_regex(pattern, "").fullmatch, names)) <= set(active)
