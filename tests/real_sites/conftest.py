def pytest_ignore_collect(config):
    """Collect this folder only when it is named, as `make test-sites` does."""
    return None if any("real_sites" in argument for argument in config.args) else True
