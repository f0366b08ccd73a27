"""Turn plain values into the typed tree, or say what is wrong with them."""

import dataclasses
import difflib
import ipaddress
import json
import re
from collections.abc import Callable, Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from ada_url import URL

from lakecrawl.errors import CrawlError
from lakecrawl.settings.schema import Settings

Key = tuple[str, ...]

PUBLIC_HEADERS = ("accept", "accept-language", "from", "referer", "user-agent")


def key_text(key: Key) -> str:
    return ".".join(part if re.fullmatch(r"[\w-]+", part, re.ASCII) else json.dumps(part) for part in key)


def known_keys() -> Iterator[str]:
    for section in dataclasses.fields(Settings):
        if dataclasses.is_dataclass(section.type):
            yield from (f"{section.name}.{entry.name}" for entry in dataclasses.fields(section.type))


def build(values: Mapping[str, Any], where: str | None = None) -> Settings:
    try:
        return _convert(Settings, values, (), {})
    except _Invalid as error:
        raise CrawlError(error.problem, where=where, fix=error.fix) from None


@dataclasses.dataclass
class _Invalid(Exception):
    problem: str
    fix: str | None = None


def _convert(kind: Any, value: Any, key: Key, limits: Mapping[str, Any]) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        wanted = next(argument for argument in arguments if argument is not NoneType)
        return None if value is None else _convert(wanted, value, key, limits)
    if origin is Annotated:
        try:
            return _TEXT_CHECKS[arguments[1]](value)
        except (ValueError, TypeError, AttributeError, re.error) as error:
            # The value is left out: a secret put in the wrong setting must not reach a log.
            raise _Invalid(f"{key_text(key)}: {error if isinstance(value, str) else 'must be text'}") from None
    if origin is Literal:
        if isinstance(value, str) and value.lower() in arguments:
            return value.lower()
        raise _mismatch(key, f"one of {', '.join(arguments)}", value)
    if origin is tuple:
        if key[0] == "focus" and isinstance(value, str):
            value = re.split("[,，、]", value)  # --set focus.keywords=one,two
        items = value if isinstance(value, list | tuple) else [value]
        return tuple(_convert(arguments[0], item, key, limits) for item in items)
    if origin is dict or dataclasses.is_dataclass(kind):
        if not isinstance(value, Mapping):
            raise _Invalid(f"{key_text(key)} must be a table of keys and values")
        if origin is dict:
            return {
                _convert(arguments[0], name, (*key, name), {}): _convert(arguments[1], item, (*key, name), {})
                for name, item in value.items()
            }
        return _section(kind, value, key)
    return _scalar(kind, value, key, limits)


def _section(kind: Any, values: Mapping[str, Any], key: Key) -> Any:
    entries = {entry.name: entry for entry in dataclasses.fields(kind)}
    for name in values.keys() - entries.keys():
        raise _unknown((*key, name), values[name], list(entries))
    return kind(
        **{name: _convert(entries[name].type, v, (*key, name), entries[name].metadata) for name, v in values.items()}
    )


def _unknown(key: Key, value: Any, siblings: list[str]) -> _Invalid:
    if key[0] == "hosts" and isinstance(value, Mapping) and not difflib.get_close_matches(key[-1], siblings):
        return _Invalid(f"unknown setting {key_text(key)}", 'quote the host name: hosts."example.org".delay_s')
    if len(key) == 1 and isinstance(value, Mapping) and value:
        key = (*key, next(iter(value)))
    names = [key_text((*key[:-1], name)) for name in siblings] if key[0] == "hosts" else list(known_keys())
    same_ending = [name for name in names if name.endswith(f".{key[-1].lower()}")]
    nearest = difflib.get_close_matches(key_text(key).lower(), same_ending or names, n=1, cutoff=0)
    return _Invalid(f"unknown setting {key_text(key)}", f"did you mean {nearest[0]}?")


def _scalar(kind: type, value: Any, key: Key, limits: Mapping[str, Any]) -> Any:
    if kind in (bool, str):
        if isinstance(value, kind):
            return value
        raise _mismatch(key, "true or false" if kind is bool else "text", value)
    noun = "a number of seconds" if key[-1].endswith("_s") else "a whole number" if kind is int else "a number"
    if isinstance(value, bool) or not isinstance(value, int | float) or (kind is int and value % 1):
        raise _mismatch(key, noun, value, f"a plain number, such as {key[-1]} = {kind(2)}")
    if not limits["least"] <= value <= limits["most"]:
        raise _mismatch(key, f"{noun} from {limits['least']:,} to {limits['most']:,}", value)
    return kind(value)


def _mismatch(key: Key, wanted: str, value: Any, fix: str | None = None) -> _Invalid:
    return _Invalid(f"{key_text(key)} must be {wanted}, got {json.dumps(value, default=str, ensure_ascii=False)}", fix)


def _matching(pattern: str, complaint: str) -> Callable[[str], str]:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(complaint)
        return value

    return check


def _regex(value: str) -> str:
    try:
        return re.compile(value).pattern
    except re.error as error:
        raise ValueError(f"{value} is not a regular expression: {error}") from None


def _word(value: Any) -> str:
    word = str(value) if type(value) is int else value.strip()
    if not word.strip("\u200b\u00ad") or word == "*":
        raise ValueError("must not be empty")
    return word


def _host(value: str) -> str:
    name = value.strip().lstrip("*").strip(".")
    if re.search(r"[/@?#]", name) or not URL.can_parse(f"ws://{name}"):
        raise ValueError("must be a host or domain such as example.org, without a scheme or path")
    return URL(f"ws://{name}").host


def _network(value: str) -> str:
    try:
        return str(ipaddress.ip_network(value.strip("[] "), strict=False))
    except ValueError:
        return URL(f"ws://{_host(value)}").hostname


def _public_header(name: str) -> str:
    if name.lower() not in PUBLIC_HEADERS:
        raise ValueError("settings are kept in the store, so give this header by variable, under headers_env")
    return name


def _plugin(value: Any) -> Any:
    if isinstance(value, str) and not re.fullmatch(r"[\w.]+:[\w.<>]+", value):
        raise ValueError(f"{value} must be written module:name")
    if isinstance(value, int | float | list | dict):
        raise TypeError
    return value


_TEXT_CHECKS: dict[str, Callable[[Any], Any]] = {
    "regex": _regex,
    "host": _host,
    "network": _network,
    "plugin": _plugin,
    "public header": _public_header,
    "agent": _matching(
        r"[\w-]+(?:\.[\w-]+)*", "may hold only letters, digits, -, _ and inner dots, so that robots.txt can name it"
    ),
    "word": _word,
    "token": _matching(r"[\w-]+", "may hold only letters, digits, - and _"),
    "header": _matching(r"[!-~][ -~]*", "must be one line of ASCII text"),
    "variable": _matching(r"[A-Z_][A-Z0-9_]*", "must be the NAME of an environment variable, not its value"),
    "proxy": _matching(r"http://[\w.:\[\]-]+/?", "must be http://HOST:PORT; a login goes in fetch.proxy_auth_env"),
}
