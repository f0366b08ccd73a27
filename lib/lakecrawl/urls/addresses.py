"""Which network addresses a crawl may connect to."""

import ipaddress
from collections.abc import Iterable

from lakecrawl.urls.hosts import address_of, host_and_parents

_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_private(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bool:
    """True for anything that is not a public unicast address, even when wrapped in IPv6."""
    if isinstance(address, ipaddress.IPv6Address):
        inner = address.ipv4_mapped or address.sixtofour
        if address in _NAT64:
            inner = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF)
        if inner:
            return is_private(inner)
        if address.is_site_local or address.is_reserved:
            return True
    return not address.is_global or address.is_multicast


def is_written_private(host: str) -> bool:
    address = address_of(host)
    return is_private(address) if address else host == "localhost" or host.endswith(".localhost")


class AddressGuard:
    def __init__(self, private_hosts: Iterable[str] = (), seed_hosts: Iterable[str] = ()) -> None:
        private_hosts = list(private_hosts)
        self._networks = [ipaddress.ip_network(entry) for entry in private_hosts if "/" in entry]
        self._domains = {entry for entry in private_hosts if "/" not in entry}
        self._seed_hosts = set(filter(is_written_private, seed_hosts))

    def allows(self, host: str, address: str) -> bool:
        """Whether we may connect to `address`, which `host` resolved to."""
        if host in self._seed_hosts:
            return True
        parsed = ipaddress.ip_address(address)
        return (
            not is_private(parsed)
            or any(parsed in network for network in self._networks)
            or not self._domains.isdisjoint(host_and_parents(host))
        )
