"""A web crawler whose state is Delta tables and whose phases are Spark jobs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lakecrawl.errors import CrawlError

if TYPE_CHECKING:
    from lakecrawl.crawl import Crawl
    from lakecrawl.parsers.html import Document

__all__ = ["Crawl", "CrawlError", "Document"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # Imported late, so that `--help` and parser processes never load Spark.
    if name == "Crawl":
        return import_module("lakecrawl.crawl").Crawl
    if name == "Document":
        return import_module("lakecrawl.parsers.html").Document
    raise AttributeError(name)
