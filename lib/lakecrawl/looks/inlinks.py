"""Find the pages that link to a URL, whether or not linkdb has been built."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakecrawl.looks.reader import Reader, Row
from lakecrawl.store.local import LocalTables
from lakecrawl.store.schemas import PARSE_DATA


def links_to(reader: Reader, url: str, limit: int) -> list[Row]:
    """As pages wrote them, latest first."""
    tables = reader.store.tables
    if isinstance(tables, LocalTables):
        found = list(islice(_in_files(tables.files(PARSE_DATA), url), limit))
    else:
        query = "SELECT segment, source, anchor, hop, skipped FROM outlinks WHERE url = :url ORDER BY segment DESC"
        found = reader.rows(f"{query} LIMIT {limit}", url=url)
    return list({link["source"]: link for link in reversed(found)}.values())[::-1]


def _in_files(paths: list[str], url: str) -> Iterator[Row]:
    """Reads only the links' URLs. DuckDB would read their anchors too, and take three times as long."""
    files = [(path, pq.read_metadata(path)) for path in sorted(paths, reverse=True)]
    groups = [(path, footer, number) for path, footer in files for number in range(footer.num_row_groups)]
    # Built from its buffers, because converting a Python value makes pyarrow import pandas.
    ends = pa.py_buffer(bytes(4) + len(url).to_bytes(4, "little"))
    wanted = pa.Array.from_buffers(pa.string(), 1, [None, ends, pa.py_buffer(url.encode())])[0]
    pool = ThreadPoolExecutor(pa.cpu_count())
    try:
        for links in pool.map(partial(_in_row_group, wanted), groups):
            yield from links
    finally:
        pool.shutdown(cancel_futures=True)


def _in_row_group(wanted: pa.Scalar, group: tuple[str, pq.FileMetaData, int]) -> list[Row]:
    path, footer, number = group
    file = pq.ParquetFile(path, metadata=footer)
    urls = file.read_row_group(number, ["outlinks.list.element.url"], use_threads=False)[0]
    if not any(pc.index(chunk.values.field(0), wanted).as_py() >= 0 for chunk in urls.chunks):
        return []
    pages = file.read_row_group(number, ["url", "outlinks"], use_threads=False)
    links = pc.list_flatten(pages["outlinks"])
    hits = pc.equal(pc.struct_field(links, "url"), wanted)
    sources = pages["url"].take(pc.list_parent_indices(pages["outlinks"]).filter(hits))
    segment = Path(path).parent.name.removeprefix("segment=")
    return [
        {"segment": segment, "source": source, **{name: link[name] for name in ("anchor", "hop", "skipped")}}
        for source, link in zip(sources.to_pylist(), links.filter(hits).to_pylist(), strict=True)
    ]
