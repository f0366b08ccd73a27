import json
import re
import sys

import pytest

from lakecrawl import CrawlError
from tests.helpers import ROOT, by_path, code_in, column, lakecrawl, parse
from tests.sites import Reply, page


def test_the_documented_examples(serve, new_crawl, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S))
    )
    (tmp_path / "crawl.toml").write_text(code_in("plugins.md", "[plugins]"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    data = json.dumps({"title": "Data", "text": "one two", "related": ["/more"]})
    site = serve({"/": page("/tag/x", "/data?ref=a"), "/more": page()})
    site.routes["/data"] = Reply(data, headers={"Content-Type": "application/json"})
    crawl = new_crawl(conf="crawl.toml")
    assert crawl.run(site.url("/?ref=b")).skipped_links == {"tag_page": 1}
    assert site.paths() == ["/", "/data", "/more"]
    parsed = by_path(crawl, site, "parse_data")["/data"]
    assert (parsed["title"], parsed["meta"]) == ("Data", [("words", "2")])
    assert column(crawl, site, "score")["/data"] == 1 / len(site.url("/data"))


def test_looking_at_a_store_runs_none_of_its_code(serve, new_crawl, tmp_path, monkeypatch):
    (tmp_path / "theirs.py").write_text("open('ran', 'w').close()\ndef same(url): return None\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    site = serve({"/": page()})
    named = ["plugins.normalisers", "plugins.url_filters", f'hosts."{site.host}".session']
    new_crawl(dict.fromkeys(named, "theirs:same")).run(site.url())
    (tmp_path / "ran").unlink()
    commands = [["why", site.url()], ["show", site.url(), "--raw"], ["check", site.url()]]
    done = [lakecrawl(*command, "--store", "crawl") for command in commands]
    assert ([run.returncode for run in done], (tmp_path / "ran").exists()) == ([0, 0, 0], False)
    assert "plugins.normalisers" in done[0].stderr
    lakecrawl(*commands[0], "--store", "crawl", "--set", "plugins.normalisers=theirs:same")
    assert (tmp_path / "ran").exists()


def broken(*arguments):
    raise KeyError("price")


def test_an_error_in_a_parse_filter_costs_its_row_no_text():
    parsed = parse("<p>kept", settings={"plugins.parse_filters": [broken]})
    assert (
        parsed.error == f"plugin_error: the plug-in {__name__}:broken failed on http://site.example/: KeyError: 'price'"
    )
    assert parsed.document.text == "kept"


def test_an_error_in_a_url_filter_stops_the_crawl_and_names_both(serve, new_crawl):
    site = serve({"/": page("/a")})
    with pytest.raises(
        CrawlError, match=re.escape(f"<lambda> failed on {site.url('/a')}: ZeroDivisionError")
    ) as raised:
        new_crawl({"plugins.url_filters": [lambda url: 1 / 0]}).run(site.url())
    assert raised.value.exit_code == 2
