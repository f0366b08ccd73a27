import pytest

from lakecrawl import CrawlError
from lakecrawl.settings import Settings, layers
from lakecrawl.settings.reference import as_toml
from lakecrawl.store.reference import as_markdown
from tests.helpers import ROOT


def test_generated_files_are_current():
    assert (ROOT / "conf/crawl.toml").read_text() == as_toml(), "run make references"
    assert (ROOT / "docs/tables.md").read_text() == as_markdown(), "run make references"


def test_the_reference_file_holds_the_defaults():
    assert layers.resolve(layers.from_file(ROOT / "conf/crawl.toml")) == Settings()


def test_set_takes_toml_values_and_bare_words():
    given = ["fetch.delay_s=2", "scope.mode=Domain", r"scope.exclude=\.zip$", "scope.include=['a', 'b']"]
    given += ['hosts."A.example".connections=2', "hosts.b.example.delay_s=0.5"]
    settings = layers.resolve(layers.loads(layers.dumps(layers.from_assignments(given))))
    assert (settings.fetch.delay_s, settings.scope.mode) == (2.0, "domain")
    assert (settings.scope.exclude, settings.scope.include) == ((r"\.zip$",), ("a", "b"))
    assert (settings.hosts["a.example"].connections, settings.hosts["b.example"].delay_s) == (2, 0.5)


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("fetch.delay=1", "did you mean fetch.delay_s"),
        ("max_depth=1", "did you mean scope.max_depth"),
        ("fetch.delay_s=2s", 'fetch.delay_s must be a number of seconds, got "2s"'),
        ("fetch.delay_s=-1", "from 0 to"),
        ("fetch.delay_s=nan", "from 0 to"),
        ("fetch.concurrency=1.5", "a whole number"),
        ("scope.mode=site", "one of prefix, host, domain, any"),
        ("scope.exclude=*.zip", "not a regular expression"),
        ("scope.exclude=[a, b]", "not a TOML list"),
        ("scope=1", "must be a table"),
        ("fetch.delay_s", "key=value"),
    ],
)
def test_mistakes_are_named(assignment, message):
    with pytest.raises(CrawlError, match=message):
        layers.from_assignments([assignment])


@pytest.mark.parametrize(
    "assignment",
    ["hosts.a.org.bearer_env=s3cret", "hosts.a.org.headers.Authorization=s3cret", "fetch.proxy=http://u:s3cret@p:1"],
)
def test_a_secret_written_into_a_setting_is_refused_and_not_repeated(assignment):
    with pytest.raises(CrawlError) as raised:
        layers.from_assignments([assignment])
    assert "s3cret" not in str(raised.value)


def test_a_file_saved_by_notepad(tmp_path):
    (tmp_path / "c.toml").write_bytes(b"\xef\xbb\xbf[fetch]\r\ndelay_s = 3\r\n")
    assert layers.from_file(tmp_path / "c.toml") == {("fetch", "delay_s"): 3}


def test_unset_forgets_a_key_or_a_section():
    layer = layers.from_mapping({"fetch": {"delay_s": 1, "timeout_s": 2}, 'hosts."a.org".delay_s': 3})
    assert list(layers.without(layer, ["fetch.delay_s", "hosts.a.org"])) == [("fetch", "timeout_s")]
    assert list(layers.without(layer, ["fetch"])) == [("hosts", "a.org", "delay_s")]
    with pytest.raises(CrawlError, match="did you mean"):
        layers.without(layer, ["fetch.delay"])
