"""Serve one site until Ctrl-C or SIGTERM, to crawl it by hand."""

import argparse
import os
import signal
from contextlib import suppress

from tests.real_sites.catalog import SITES
from tests.real_sites.wordpress import WordPress, changes


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.real_sites", description=__doc__)
    parser.add_argument("name", choices=SITES)
    name = parser.parse_args().name
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with SITES[name]() as site:
        before = site.snapshot() if isinstance(site, WordPress) else None
        with suppress(KeyboardInterrupt):
            print(f"url:      {site.url}")
            print(f"content:  {len(site.pages)} pages, {len(site.listings)} listings")
            print(f"cookie:   {site.cookie or 'none'}")
            print(f"requests: {site.request_log}")
            print(f"pid:      {os.getpid()}", flush=True)
            signal.pause()
        if before:
            print(f"changes:  {changes(before, site.snapshot()) or 'none'}")


if __name__ == "__main__":
    main()
