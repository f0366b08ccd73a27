"""Spark's Python daemon with our imports already done, so that its workers share them instead of each loading them."""

import gc
import signal
import sys
from importlib.machinery import PathFinder

if __name__ == "__main__":
    # A scheduler may send SIGTERM to every process, and the driver needs its workers and parsers to end the slice.
    # They inherit the mask, whatever handlers PySpark sets, and all end when the JVM closes our standard input.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})

    # Spark puts its zipped sources first, and those are compiled again at every start.
    unzipped = [entry for entry in sys.path if not entry.endswith((".zip", ".jar"))]
    if all(PathFinder.find_spec(name, unzipped) for name in ("pyspark", "py4j")):
        sys.path.sort(key=lambda entry: entry not in unzipped)

    import pandas  # noqa: F401
    from pyspark.daemon import manager

    import lakecrawl.phases.fetch
    import lakecrawl.phases.generate
    import lakecrawl.store.local  # noqa: F401

    gc.freeze()
    gc.set_threshold(20_000)
    manager()
