"""`spark-submit jobs/crawl.py ARGS` is `lakecrawl crawl ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("crawl")
