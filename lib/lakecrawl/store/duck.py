"""DuckDB over a local table's files, for questions that need no JVM."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any


def connect(**options: Any) -> Any:
    import duckdb

    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": "", **options})
    with suppress(duckdb.InvalidInputException):  # in a notebook without ipywidgets, where it draws no bar anyway
        connection.execute("SET enable_progress_bar = false")
    return connection


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def parquet(paths: Sequence[str | Path], *, by_segment: bool = False, by_name: bool = False) -> str:
    """SQL that reads these files, of which there must be some. DuckDB takes every path for a pattern."""
    listed = ", ".join(quoted(re.sub(r"[*?\[]", r"[\g<0>]", str(path))) for path in paths)
    by_folder = "true, hive_types = {'segment': VARCHAR}" if by_segment else "false"
    return f"read_parquet([{listed}], hive_partitioning = {by_folder}, union_by_name = {by_name})"


def write_gains(before: Sequence[str | Path], after: Sequence[str | Path], names: list[str], target: Path) -> None:
    """For each value of these text columns, how many more rows the files `after` have: `gained`, unless it is 0."""
    columns = ", ".join(names)
    nothing = ", ".join(f"NULL::VARCHAR AS {name}" for name in names)
    sides = [f"SELECT {columns}, {sign} FROM {parquet(paths)}" for paths, sign in ((before, -1), (after, 1)) if paths]
    rows = " UNION ALL ".join([f"SELECT {nothing}, 0 AS sign", *sides])
    gains = f"SELECT {columns}, sum(sign)::BIGINT AS gained FROM ({rows}) GROUP BY ALL HAVING gained != 0"
    with connect() as connection:
        connection.execute(f"COPY ({gains}) TO {quoted(str(target))}")
