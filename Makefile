# uv is taken from PATH, or installed into .tools on first use.
UV := $(or $(shell command -v uv),.tools/bin/uv)

# Each worker has a Spark of its own. `PARALLEL=` runs one.
PARALLEL := -n 2 --dist worksteal

.PHONY: demo test test-slow test-platforms test-sites lint bench references

demo: $(UV)
	@$(UV) run lakecrawl demo

test: $(UV)
	$(UV) run pytest $(PARALLEL)

test-slow: $(UV)
	$(UV) run pytest $(PARALLEL) -m slow

# The cluster needs every core for itself.
test-platforms: $(UV)
	$(UV) run --group platforms pytest tests/platforms/test_cluster.py
	$(UV) run --group platforms pytest $(PARALLEL) tests/platforms --ignore tests/platforms/test_cluster.py

# Needs the Debian packages that .ci/run lists.
test-sites: $(UV)
	$(UV) run pytest $(PARALLEL) tests/real_sites

lint: $(UV)
	$(UV) run ruff check .
	$(UV) run ruff format --check .
	$(UV) run mypy
	$(UV) run lint-imports --no-cache

bench: $(UV)
	$(UV) run --group bench python -m bench.crawl

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

# Files that are generated from the code. A test fails when they are stale.
references: $(UV)
	$(UV) run python -c "from lakecrawl.settings.reference import *; print(as_toml(), end='')" > conf/crawl.toml
	$(UV) run python -c "from lakecrawl.store.reference import *; print(as_markdown(), end='')" > docs/tables.md
