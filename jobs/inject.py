"""`spark-submit jobs/inject.py ARGS` is `lakecrawl inject ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("inject")
