"""Bring a store of an older format up to date. Each step can be killed and run again."""

from typing import TYPE_CHECKING

from lakecrawl.settings import layers
from lakecrawl.store.schemas import ADDED_COLUMNS, FORMAT_VERSION, TABLES

if TYPE_CHECKING:
    from lakecrawl.store.store import Store


def migrate(store: "Store") -> None:
    """From format 1: add columns, and record the kind of signature that the crawldb holds."""
    for table in TABLES.values():
        if ADDED_COLUMNS.intersection(table.names):
            store.tables.add_missing_columns(table)
    store.tables.widen_staging()
    remembered, key = layers.loads(store.info.get("settings", "[]")), ("parse", "signature")
    kind = remembered.get(key, "body").lower()
    if remembered.get(("fetch", "store_content")) is False:
        remembered[key] = kind  # without bodies to sign anew, another kind would make every page look changed
    store.note(format_version=FORMAT_VERSION, settings=layers.dumps(remembered), signatures=[[0, kind]])
