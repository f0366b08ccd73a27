"""`spark-submit jobs/dedup.py ARGS` is `lakecrawl dedup ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("dedup")
