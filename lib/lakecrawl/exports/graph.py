"""The link graph as an edge list or GraphML, and its degrees."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.sax.saxutils import quoteattr

from lakecrawl.exports.files import replacing

Rows = Iterable[dict[str, Any]]

_GRAPHML_HEAD = """<?xml version="1.0" encoding="UTF-8"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="count" for="edge" attr.name="count" attr.type="int"/>
<graph edgedefault="directed">
"""


def write_pairs(path: Path, rows: Rows, first: str, second: str) -> None:
    """Normalised URLs hold no tab or newline, so nothing needs quoting."""
    with replacing(path) as file:
        file.writelines(f"{row[first]}\t{row[second]}\n" for row in rows)


def write_graphml(path: Path, nodes: Rows, edges: Rows) -> None:
    with replacing(path) as file:
        file.write(_GRAPHML_HEAD)
        file.writelines(f"<node id={quoteattr(row['url'])}/>\n" for row in nodes)
        file.writelines(
            f"<edge source={quoteattr(row['source'])} target={quoteattr(row['target'])}>"
            f'<data key="count">{row["count"]}</data></edge>\n'
            for row in edges
        )
        file.write("</graph>\n</graphml>\n")
