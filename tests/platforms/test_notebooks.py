import nbformat
import pytest

from tests.helpers import ROOT
from tests.platforms.shell import shell

SHOWS = {"1-first-crawl": "robots_denied", "2-focused-corpus": "# Lake Baikal", "3-link-graph": "image/png"}


@pytest.mark.parametrize("name", SHOWS)
def test_a_notebook_runs(tmp_path, name):
    out = tmp_path / "out.ipynb"
    shell(f'jupyter execute "{ROOT}/notebooks/{name}.ipynb" --output "{out}"', cwd=tmp_path, TMPDIR=tmp_path)
    outputs = [output for cell in nbformat.read(out, 4).cells for output in cell.get("outputs", [])]
    assert SHOWS[name] in str(outputs)
    assert [output for output in outputs if output.get("name") == "stderr"] == []
