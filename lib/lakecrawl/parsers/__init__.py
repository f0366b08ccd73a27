"""Bytes in, text and links out. Nothing here needs Spark or the network."""
