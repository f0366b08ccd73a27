"""`spark-submit jobs/pages.py ARGS` is `lakecrawl pages ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("pages")
