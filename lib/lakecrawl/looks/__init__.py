"""Answers about a crawl. They only read, and need no JVM where the store is local."""
