"""Tell a server that leaves out its intermediate certificate from one whose authority we do not know.

OpenSSL gives one error for both, keeps the certificates to itself, and cannot download a missing one.
"""

import socket
from contextlib import closing
from typing import Any

import pycurl

from lakecrawl.fetcher.exchange import Network, Response
from lakecrawl.urls.hosts import host_of, origin_of

MAX_PROBE_S = 5.0

Certificate = dict[str, str]


def lacks_issuer(response: Response) -> bool:
    return response.error == "tls_failed" and "unable to get local issuer certificate" in (response.detail or "")


def explain_missing_issuer(response: Response, network: Network) -> None:
    """Change the error to `tls_incomplete_chain` if the server's certificates show that."""
    chain = _read_chain(response.request.url, network)
    if not chain or any(other.get("Subject") == chain[0].get("Issuer") for other in chain):
        return
    issuer = ascii(chain[0].get("Issuer", "")[:200])
    if "CA Issuers" in chain[0].get("Authority Information Access", ""):
        # Public authorities sign only through intermediates, and say where to find them (RFC 5280 section 4.2.2.1).
        response.detail = f"the server does not send its intermediate certificate, {issuer}"
    elif network.extra_authorities:
        response.detail = f"the server does not send its intermediate certificate, {issuer}, or that is another root"
        response.detail += " than those in fetch.ca_file"
    else:
        return  # a private authority, which the whole chain would not make us trust
    response.error = "tls_incomplete_chain"


def _read_chain(url: str, network: Network) -> list[Certificate]:
    """Return the certificates that the server sends, unverified, from a handshake that no request follows."""

    def open_socket(_purpose: int, address: Any) -> Any:
        if network.proxy or network.guard.allows(host_of(url), address.addr[0]):
            return socket.socket(address.family, address.socktype, address.protocol)
        return pycurl.SOCKET_BAD

    options = {
        pycurl.URL: origin_of(url),
        pycurl.CONNECT_ONLY: 1,
        pycurl.SSL_VERIFYPEER: 0,
        pycurl.SSL_VERIFYHOST: 0,
        pycurl.OPT_CERTINFO: 1,
        pycurl.NOSIGNAL: 1,
        pycurl.TIMEOUT_MS: int(min(network.timeout_s, MAX_PROBE_S) * 1000),
        pycurl.PROXY: network.proxy or "",
        pycurl.NOPROXY: "",
        pycurl.OPENSOCKETFUNCTION: open_socket,
    }
    handle: Any = pycurl.Curl()
    with closing(handle):
        try:
            for option, value in options.items():
                handle.setopt(option, value)
            handle.perform()
            chain = handle.getinfo_raw(pycurl.INFO_CERTINFO)
        except (pycurl.error, UnicodeError):
            return []
    return [{name.decode("latin-1"): text.decode(errors="replace") for name, text in fields} for fields in chain]
