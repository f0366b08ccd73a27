"""Polite fetching: queues, robots.txt, redirects and HTTP clients. Nothing here needs Spark."""
