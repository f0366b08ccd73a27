"""What passes between the engine and an HTTP client. A client only moves bytes."""

import re
import resource
import ssl
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from requests.certs import where as public_authorities

from lakecrawl.urls.addresses import AddressGuard

ACCEPT_ENCODING = "gzip, deflate, br, zstd"
MAX_ERROR_BYTES = 2**17
MAX_KEPT_CONNECTIONS = 4096
# For TLS 1.2, best first. Python's own list lacks the suites without forward secrecy or with SHA-1 that browsers take.
CIPHERS = "ECDHE+AESGCM:ECDHE+CHACHA20:DHE+AESGCM:ECDHE+AES:DHE+AES:kRSA+AESGCM:kRSA+AES:!aNULL:!aDSS:!PSK:!AESCCM"
NO_TUNNEL = "the proxy gave no answer to CONNECT"

_FIRST_WINS = frozenset(["location", "etag", "last-modified", "retry-after", "content-length", "refresh"])
# RFC 9209: the last member of Proxy-Status is the proxy nearest to us, and has `error` if it made the response.
_PROXY_ERROR = re.compile(r';\s*error=(?:[^,\n"]|"[^"]*")*\Z')


@dataclass(slots=True, eq=False)
class Request:
    url: str
    headers: dict[str, str]
    max_bytes: int
    prepare_session: Callable[[Any], object] | None = None
    # Given the headers of a success, says why the body is not wanted.
    refuse: Callable[[dict[str, str]], str | None] | None = None


@dataclass(slots=True)
class Response:
    request: Request
    status: int | None = None
    headers: dict[str, str] = field(default_factory=dict)
    cookies: list[str] = field(default_factory=list)
    body: bytes = b""
    # The body is not whole. That of a 2xx has `request.max_bytes` if we cut it, and fewer if the other side did.
    truncated: bool = False
    # timeout, dns_failed, connect_failed, tls_failed, tls_incomplete_chain, connection_lost, bad_response,
    # proxy_failed or private_address
    error: str | None = None
    detail: str | None = None
    refused: str | None = None
    duration_s: float = 0.0

    def take_head(self, status: int, pairs: Iterable[tuple[str, str]], *, proxied: bool = False) -> int:
        """Return how much of the body to read: of an error or a redirect, only enough to keep the connection."""
        self.status = status
        self.set_headers(pairs)
        if not 200 <= status < 300:
            if status == 407 or (proxied and status >= 400 and self._is_from_proxy()):
                self.error, self.detail = "proxy_failed", proxy_answered(status)
            return min(self.request.max_bytes, MAX_ERROR_BYTES)
        self.refused = self.request.refuse(self.headers) if self.request.refuse else None
        return self.request.max_bytes

    @property
    def ends_by_closing(self) -> bool:
        """Whether only the closing of an HTTP/1 connection marks the end of the body (RFC 9112 section 6.3)."""
        length = self.headers.get("content-length", "").partition(",")[0].strip()
        return not length.isdigit() and "chunked" not in self.headers.get("transfer-encoding", "").lower()

    def _is_from_proxy(self) -> bool:
        """Whether the proxy marked this error as its own. Unmarked, its 502 looks the same as the site's."""
        marked = "x-squid-error" in self.headers or _PROXY_ERROR.search(self.headers.get("proxy-status", "")[-1000:])
        return bool(marked) and self.request.url.startswith("http:")  # it cannot write inside a tunnel

    def set_headers(self, pairs: Iterable[tuple[str, str]]) -> None:
        """Names are lower-cased and repeats joined by a newline. Cookies are kept apart, never to be stored."""
        headers = self.headers
        for name, value in pairs:
            name, value = name.strip().lower(), value.replace("\r\n", "").replace("\n", "").strip(" \t")
            if name in ("set-cookie", "set-cookie2"):
                self.cookies.append(value)
            elif name not in headers or name == "content-type":
                headers[name] = value
            elif name not in _FIRST_WINS and value != headers[name]:
                headers[name] += ("," if name == "content-encoding" else "\n") + value


@dataclass(frozen=True)
class Network:
    """How a client may reach the web."""

    guard: AddressGuard
    timeout_s: float
    extra_authorities: str | None = None
    proxy: str | None = field(default=None, repr=False)

    def tls_context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=public_authorities())
        context.load_default_certs()
        context.set_ciphers(CIPHERS)
        # As libcurl has them, whatever this version of Python prefers.
        context.verify_flags = context.verify_flags & ~ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.extra_authorities:
            context.load_verify_locations(cadata=self.extra_authorities)
        return context


def proxy_answered(status: int) -> str:
    return f"the proxy answered {status}" + (": check its login in fetch.proxy_auth_env" if status == 407 else "")


def kept_connections() -> int:
    """How many idle connections a client may keep without running out of file descriptors."""
    return min(MAX_KEPT_CONNECTIONS, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2)


Deliver = Callable[[Response | Exception], None]


class Client(Protocol):
    """Built from a `Network` and a `Deliver`, which it calls from its own threads, once for each request."""

    def start(self, request: Request) -> None: ...

    def close(self) -> None:
        """Drop every connection, whether or not a request is in flight."""
