"""Run in a process of its own: the whole product on a store that only Spark can reach."""

import json
import sys
import tempfile

import pytest
from pyspark.sql import SparkSession

from lakecrawl import Crawl, CrawlError
from lakecrawl.store import jars, jvm
from lakecrawl.store.tables import Tables

way, store, url = sys.argv[1:]
spark = None
if way == "connect":
    options = {
        "spark.jars": ",".join(map(str, jars.delta_jars(print))),
        "spark.sql.extensions": jvm.EXTENSION,
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.session.timeZone": "Asia/Shanghai",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.sql.shuffle.partitions": "2",
        "spark.ui.enabled": "false",
    }
    spark = SparkSession.builder.remote("local[2]").config(map=options).getOrCreate()

crawl = Crawl(store, spark=spark, settings={"fetch.delay_s": 0})
crawl.inject(crawl.spark.createDataFrame([(url,)], "url string"))
crawl.generate()
with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
    # Die once the slice is staged and the tables have their rows, but before that is known.
    patch.setattr(Tables, "clear_staged", lambda _: sys.exit())
    crawl.fetch()
crawl.parse(), crawl.updatedb()
with crawl.store.writing(), pytest.raises(CrawlError, match="another lakecrawl"):
    Crawl(store, spark=crawl.spark).generate()
result = {
    "statuses": crawl.run().statuses,
    "ranked": crawl.pagerank(distributed=True, iterations=2).nodes,
    "exported": crawl.export("mirror", tempfile.mkdtemp(dir=".")).rows,
    "content": crawl.table("content").count(),
}
crawl.rollback(crawl.stats().segments[0]["segment"])
result["rolled back"] = [crawl.table(name).count() for name in ("content", "pages", "ranks")]
print(json.dumps(result))
