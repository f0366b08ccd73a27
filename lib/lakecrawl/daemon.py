"""Spark's Python daemon with our imports already done, so that its workers share them instead of each loading them."""

import gc

from pyspark.daemon import manager

if __name__ == "__main__":
    import pandas  # noqa: F401

    import lakecrawl.phases.fetch
    import lakecrawl.phases.generate
    import lakecrawl.store.local  # noqa: F401

    gc.freeze()
    gc.set_threshold(20_000)
    manager()
