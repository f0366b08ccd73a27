"""Read settings from a file, from `--set` and from Python, and lay them over what the store remembers."""

import dataclasses
import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lakecrawl import plugins
from lakecrawl.errors import CrawlError
from lakecrawl.settings.checks import Key, build, key_text, known_keys
from lakecrawl.settings.schema import Settings

Layer = dict[Key, Any]


def from_file(path: str | os.PathLike[str]) -> Layer:
    try:
        values = tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise CrawlError(f"cannot read the settings file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise CrawlError(f"{path} is not UTF-8 text", fix="save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise CrawlError(f"{path} is not valid TOML: {error}") from None
    return _checked(dict(_flatten(values)), str(path), Path(path).parent)


def from_assignments(assignments: Iterable[str]) -> Layer:
    """Each is `key=value`, where the value is TOML or a bare word."""
    layer: Layer = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise CrawlError(f"--set takes key=value, got {assignment}", fix="--set fetch.delay_s=2")
        try:
            value = tomllib.loads(f"value = {text.lower() if text in ('True', 'False') else text}")["value"]
        except tomllib.TOMLDecodeError:
            if re.fullmatch(r"\[(['\"].*|.*,.*)\]", text):
                raise CrawlError(f"{name}: {text} is not a TOML list", fix=f"--set \"{name}=['a', 'b']\"") from None
            value = text
        layer |= _flatten(value, parse_key(name))
    return _checked(layer, "--set")


def from_mapping(values: Mapping[str, Any]) -> Layer:
    """Keys are dotted names or nested tables."""
    layer: Layer = {}
    for name, value in values.items():
        layer |= _flatten(value, parse_key(name))
    return _checked(layer, "settings")


def parse_key(name: str) -> Key:
    # A shell takes the quotes from hosts."example.org".delay_s, so the last part is the key.
    if unquoted := re.fullmatch(r"hosts\.([^\"']+?)\.(\w+|headers(?:_env)?\.[\w-]+)", name.strip()):
        return ("hosts", unquoted[1], *unquoted[2].split("."))
    try:
        return next(_flatten(tomllib.loads(f"{name} = 0")))[0]
    except (tomllib.TOMLDecodeError, StopIteration):
        raise CrawlError(f"{name} is not the name of a setting") from None


def without(layer: Layer, names: Iterable[str]) -> Layer:
    """Forget each named key or section."""
    for name in names:
        if not any(f"{known}.".startswith(f"{name}.") for known in [*known_keys(), name.startswith("hosts") and name]):
            build(_nest({parse_key(name): None}), "--unset")
        prefixes = (parse_key(name), ("hosts", name.removeprefix("hosts.")))
        layer = {key: value for key, value in layer.items() if not any(key[: len(p)] == p for p in prefixes)}
    return layer


def names_code(key: Key) -> bool:
    """Whether the setting, or anything under it, can name a plug-in."""
    if key[0] == "hosts":
        return key[2:3] in ((), ("session",))
    return key[0] == "plugins" or key[:2] in (("scoring",), ("scoring", "scorer"))


def resolve(layer: Layer) -> Settings:
    return build(_nest(layer), "the store's remembered settings")


def dumps(layer: Layer) -> str:
    return json.dumps(sorted(layer.items()), default=plugins.name_of)


def loads(text: str) -> Layer:
    return {tuple(key): value for key, value in json.loads(text)}


def differences(settings: Settings) -> list[str]:
    """The settings that are not at their defaults, as `key = value`."""
    return [f"{key_text(key)} = {toml_value(value)}" for key, value in _changed(settings, ())]


def toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key_text((k,))} = {toml_value(v)}" for k, v in value.items()) + " }"
    return json.dumps(value, default=plugins.name_of, ensure_ascii=False)


def _changed(section: Any, key: Key) -> Iterator[tuple[Key, Any]]:
    for entry in dataclasses.fields(section):
        value, here = getattr(section, entry.name), (*key, entry.name)
        if dataclasses.is_dataclass(value):
            yield from _changed(value, here)
        elif here == ("hosts",):
            for name, host in value.items():
                yield from _changed(host, (*here, name))
        elif value not in (entry.default, {}):
            yield here, value


def _checked(layer: Layer, where: str, folder: Path = Path()) -> Layer:
    """Files are named from `folder`, and remembered in full, since a later command may run elsewhere."""
    build(_nest(layer), where)
    files = [key for key, value in layer.items() if value and (key[0] == "nutch" or key == ("fetch", "ca_file"))]
    return layer | {key: str((folder / Path(str(layer[key])).expanduser()).resolve()) for key in files}


def _flatten(value: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    if isinstance(value, Mapping):
        for name, inner in value.items():
            yield from _flatten(inner, (*key, name))
    else:
        yield key, os.fspath(value) if isinstance(value, os.PathLike) else value


def _nest(layer: Layer) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for key, value in sorted(layer.items(), key=lambda entry: -len(entry[0])):
        table = tree
        for name in key[:-1]:
            table = table.setdefault(name, {})
        table[key[-1]] = value
    return tree
