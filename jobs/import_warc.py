"""`spark-submit jobs/import_warc.py ARGS` is `lakecrawl import ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("import")
