"""`spark-submit jobs/invertlinks.py ARGS` is `lakecrawl invertlinks ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("invertlinks")
