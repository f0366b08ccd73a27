"""The parts of a normalised URL that name its site."""

import ipaddress
from collections.abc import Collection, Iterator
from functools import cache, lru_cache

from publicsuffixlist import PublicSuffixList


def origin_of(url: str) -> str:
    """Scheme, host and port, without a slash."""
    return url[: url.index("/", 8)]


def authority_of(url: str) -> str:
    return url.split("/", 3)[2]


def host_of(url: str) -> str:
    authority = url.split("/", 3)[2]
    return authority if authority[-1] == "]" or ":" not in authority else authority.rpartition(":")[0]


def without_www(host: str) -> str:
    return host.removeprefix("www.")


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """The address, if the host is written as one."""
    if not (host[-1].isdigit() or ":" in host):
        return None
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


@lru_cache(maxsize=65_536)
def domain_of(host: str, *, by_owner: bool = False) -> str:
    """The registered domain. With `by_owner`, each customer of a host such as github.io has its own."""
    return host if address_of(host) else _suffixes(by_owner).privatesuffix(host) or host


def same_owner(url: str, other: str) -> bool:
    return domain_of(host_of(url), by_owner=True) == domain_of(host_of(other), by_owner=True)


def host_and_parents(host: str) -> Iterator[str]:
    yield host
    if not address_of(host):
        while host := host.partition(".")[2]:
            yield host


def closest_name(url: str, names: Collection[str]) -> str | None:
    """The name that fits the URL best: HOST:PORT, then its host, then each parent domain."""
    candidates = [authority_of(url), *host_and_parents(host_of(url))] if names else []
    return next((name for name in candidates if name in names), None)


def is_public_suffix(name: str) -> bool:
    """Whether the name is one under which anybody may register, such as org or github.io."""
    return _suffixes(True).publicsuffix(name, accept_unknown=False) == name


@cache
def _suffixes(by_owner: bool) -> PublicSuffixList:
    return PublicSuffixList(only_icann=not by_owner)
