"""Gather, on the driver, what a task needs to reach the web."""

import ssl
from pathlib import Path

from lakecrawl.errors import CrawlError
from lakecrawl.fetcher.exchange import Network
from lakecrawl.fetcher.identity import Identity, proxy_url
from lakecrawl.settings import Settings
from lakecrawl.urls.addresses import AddressGuard
from lakecrawl.urls.hosts import host_of, origin_of


def access_for(settings: Settings, seeds: list[str]) -> tuple[Identity, Network]:
    """Fails on a missing secret, plug-in or file."""
    guard = AddressGuard(settings.fetch.private_hosts, map(host_of, seeds))
    network = Network(guard, settings.fetch.timeout_s, _authorities(settings), proxy_url(settings.fetch))
    return Identity(settings, map(origin_of, seeds)), network


def _authorities(settings: Settings) -> str | None:
    if settings.fetch.ca_file is None:
        return None
    try:
        certificates = Path(settings.fetch.ca_file).expanduser().read_text("ascii", "ignore")
        ssl.create_default_context(cadata=certificates or "empty")
    except OSError as error:
        raise CrawlError(f"fetch.ca_file: cannot use {settings.fetch.ca_file}: {error.strerror}") from None
    return certificates
