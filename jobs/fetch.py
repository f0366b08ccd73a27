"""`spark-submit jobs/fetch.py ARGS` is `lakecrawl fetch ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("fetch")
