import os
import re
import shutil
import subprocess

import pytest

from tests.sites import Reply, page

HOSTILE = "<img src=x onerror=\"document.title='hit'\">"


def hostile_reason(url):
    return HOSTILE if url.endswith("/b") else None


def test_the_report_draws_and_keeps_text_as_text(serve, new_crawl, tmp_path):
    chromium = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    site = serve({"/": page("/b", "/&lt;i&gt;'\"<b>", "http://far.example/"), "/b": Reply("b")})
    new_crawl().run(site.url())
    crawl = new_crawl({"plugins.url_filters": [hostile_reason]})
    crawl.refilter()
    crawl.report(tmp_path / "report.html")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = [chromium, *flags.split(), f"--user-data-dir={tmp_path}/profile", (tmp_path / "report.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert "<title>Crawl report</title>" in dom
    assert (dom.count("<section"), dom.count("<circle"), dom.count("<polyline")) == (11, 2, 1)
    assert "&lt;img src=x" in dom
    assert not re.search("<(img|script|a)\\b", dom)
