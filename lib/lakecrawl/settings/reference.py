"""Write out every setting with its default, as conf/crawl.toml has them."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Literal, get_args, get_origin

from lakecrawl.settings.layers import toml_value
from lakecrawl.settings.schema import HostSettings, Settings

HEADER = """\
# Every setting, at its default. Copy the ones that you want to change, and pass the file with --conf.
# Order: defaults, what the store remembers, --conf, --set. A key that is commented out has no default.
# Files are named relative to this one.
"""


def as_toml() -> str:
    lines = [HEADER]
    for section in dataclasses.fields(Settings):
        if section.name != "hosts":
            lines += [f"[{section.name}]", *_entries(section.type), ""]
    lines += ["# For one host and its subdomains, or for HOST:PORT. Secrets are named by environment variable."]
    lines += ['# [hosts."example.org"]', *(f"# {line.removeprefix('# ')}" for line in _entries(HostSettings))]
    return "\n".join(lines) + "\n"


def _entries(section: Any) -> Iterator[str]:
    for entry in dataclasses.fields(section):
        choices = f": {', '.join(get_args(entry.type))}" if get_origin(entry.type) is Literal else ""
        yield f"# {entry.metadata['doc']}{choices}."
        example = entry.metadata["example"]
        assignment = f"{entry.name} = {toml_value(getattr(section(), entry.name) if example is None else example)}"
        yield assignment if example is None else f"# {assignment}"
