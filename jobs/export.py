"""`spark-submit jobs/export.py ARGS` is `lakecrawl export ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("export")
