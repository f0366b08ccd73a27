"""Write out every table's columns, as docs/tables.md has them."""

from lakecrawl.store.schemas import FORMAT_VERSION, TABLES, sql_type

HEADER = f"""\
# Tables

Each is a Delta table at `STORE/NAME` that Spark and delta-rs read without lakecrawl. Times are UTC. The store format is
version {FORMAT_VERSION}. Tables with a `slice` column keep every round's rows, partitioned by `segment`; a page's
current content and parse are those of its `crawldb.content_segment`.

```python
from deltalake import DeltaTable

pages = DeltaTable("crawl/parse_text").to_pandas(engine="datafusion")
```
"""


def as_markdown() -> str:
    lines = [HEADER]
    for table in TABLES.values():
        lines += [f"## {table.name}", "", f"{table.description}.", "", "| Column | Type | Meaning |", "|---|---|---|"]
        for entry in table.columns:
            kind = sql_type(entry.type).replace("`", "").lower()
            lines.append(f"| `{entry.name}` | `{kind}` | {entry.metadata[b'comment'].decode()} |")
        lines.append("")
    return "\n".join(lines)
