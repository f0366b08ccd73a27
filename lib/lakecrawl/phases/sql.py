"""Small helpers for SQL expressions. Spark is not imported, so that the commands that only look can use them."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TYPE_CHECKING

from lakecrawl.datum import HELD
from lakecrawl.settings.schema import HostSettings, Settings
from lakecrawl.store.schemas import Table, sql_text, sql_type

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


def sql_time(moment: datetime) -> str:
    return f"timestamp_micros({round(moment.timestamp() * 1e6)})"


def sql_list(words: Iterable[str]) -> str:
    return "(" + ", ".join(map(sql_text, words)) + ")"


def later(moment: str, seconds: str) -> str:
    return f"timestamp_micros(unix_micros({moment}) + CAST(({seconds}) * 1e6 AS BIGINT))"


def site_of(host: str) -> str:
    return f"IF(startswith({host}, 'www.'), substr({host}, 5), {host})"


def host_of(url: str) -> str:
    # Without a backslash, which Spark and DuckDB read differently. An IPv6 address ends at its bracket.
    return f"regexp_extract({url}, '//([^/]*]|[^/:]*)', 1)"


def by_host(settings: Settings, value_of: Callable[[HostSettings], object | None], default: object) -> str:
    """The value that the closest entry of [hosts] gives a row's `url` and `host`."""
    value = str(default)
    for name, host in sorted(settings.hosts.items(), key=lambda entry: len(entry[0])):
        if (own := value_of(host)) is not None:
            matches = f"endswith('.' || host, {sql_text('.' + name)}) OR contains(url, {sql_text(f'//{name}/')})"
            value = f"IF({matches}, {own}, {value})"
    return value


def ignores(settings: Settings, directive: str) -> str:
    """Whether hosts."NAME".ignore lists the directive for a row's `url` and `host`."""
    return by_host(settings, lambda host: directive in host.ignore, False)


def rows_of(table: Table, rows: "DataFrame", values: dict[str, str], otherwise: str = "`{}`") -> "DataFrame":
    """The table's columns, from the given expressions, and the rest by the pattern in `otherwise`."""
    return rows.selectExpr(
        *(
            f"CAST({values.get(entry.name, otherwise.format(entry.name))} AS {sql_type(entry.type)}) AS `{entry.name}`"
            for entry in table.columns
        )
    )


def hashed(rows: "DataFrame") -> "DataFrame":
    """For joining and grouping `BY_URL`. Spark sorts quickly by a key's first 8 bytes, which all URLs share."""
    return rows.selectExpr("*", "xxhash64(url) AS url_hash")


def for_arrow(rows: "DataFrame") -> "DataFrame":
    """With null lists and maps made empty. Spark takes quadratic time to hand a run of null ones to Python."""
    empty = {"array": "array()", "map": "map()"}
    kinds = {entry.name: entry.dataType.typeName() for entry in rows.schema}
    return rows.selectExpr(
        *(f"coalesce({name}, {empty[kind]}) AS {name}" if kind in empty else name for name, kind in kinds.items())
    )


HELD_LIST = sql_list(HELD)
BY_URL = ["url_hash", "url"]
