"""`spark-submit jobs/pagerank.py ARGS` is `lakecrawl pagerank ARGS`."""

from lakecrawl.cli.main import job

if __name__ == "__main__":
    job("pagerank")
