from tests.platforms.shell import shell
from tests.sites import page


def test_a_wheel_with_the_extra_runs_the_demo_and_a_crawl(serve, tmp_path):
    site = serve({"/": page("/a"), "/a": page()})
    shell('uv build --quiet --wheel --out-dir "$T/dist"', T=tmp_path)
    output = shell(
        """uv venv --quiet env && uv pip install --quiet --python env "$(ls dist/*.whl)[spark]"
        env/bin/lakecrawl demo && env/bin/lakecrawl crawl "$URL" """,
        cwd=tmp_path,
        URL=site.url(),
    )
    assert "Fetched 11 pages" in output
    assert site.paths() == ["/", "/a"]


def test_a_git_url_with_the_extra_runs_the_demo(tmp_path):
    script = """uv venv --quiet "$T/env" && uv pip install --quiet --python "$T/env" "lakecrawl[spark] @ git+file://$PWD"
    cd "$T" && env/bin/lakecrawl demo"""
    assert "Fetched 11 pages" in shell(script, T=tmp_path)


def test_without_the_extra_it_runs_on_a_platforms_own_spark_4_0(tmp_path):
    output = shell(
        """uv venv --quiet "$T/env" && export VIRTUAL_ENV="$T/env" UV_NO_CONFIG=1
        uv pip install --quiet . --constraint deploy/databricks-17.3.txt
        "$T/env/bin/lakecrawl" demo 2>&1 || true
        uv pip install --quiet -r deploy/databricks-17.3.txt pytest hypothesis trustme networkx
        "$T/env/bin/python" -m pytest -q -p no:cacheprovider tests/test_{cycle,updatedb,graph,pages,fetching}.py""",
        T=tmp_path,
    )
    assert "Spark is not installed" in output
    assert " passed" in output
