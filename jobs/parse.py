"""`spark-submit jobs/parse.py ARGS` is `lakecrawl parse ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("parse")
