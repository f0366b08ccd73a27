"""`spark-submit jobs/generate.py ARGS` is `lakecrawl generate ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("generate")
