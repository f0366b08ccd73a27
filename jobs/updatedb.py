"""`spark-submit jobs/updatedb.py ARGS` is `lakecrawl updatedb ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("updatedb")
