"""urllib3 connections that check each address before they connect, and that another thread can cut."""

import http.client
import io
import re
import socket
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import urllib3
from urllib3.connection import HTTPConnection, HTTPSConnection

from lakecrawl.errors import CrawlError
from lakecrawl.fetcher.exchange import NO_TUNNEL, proxy_answered
from lakecrawl.urls.addresses import AddressGuard

MAX_HEADERS = 1000
MAX_HEAD_BYTES = 256 * 1024

_FRAMING = (b"content-length:", b"transfer-encoding:", b"connection:", b"keep-alive:", b"proxy-connection:")
_FIELD = re.compile(rb"([!-9;-~]+)[ \t]*:(.*[^\r\n]|)")


class Unreachable(Exception):
    """Not an OSError, so that urllib3 and requests let it through unchanged."""

    def __init__(self, reason: str, detail: object) -> None:
        self.reason, self.detail = reason, str(detail)


@dataclass(eq=False)
class Transfer:
    deadline: float
    guard: AddressGuard
    sock: socket.socket | None = None
    was_cut: bool = False

    def cut(self) -> None:
        self.was_cut = True
        if self.sock:
            with suppress(OSError):
                socket.socket.shutdown(self.sock, socket.SHUT_RDWR)  # beneath TLS, which is not thread-safe

    def raise_on_tls_eof(self) -> None:
        """Make a close without close_notify an error, since some versions of Python report a reset as one."""
        if isinstance(self.sock, ssl.SSLSocket):
            self.sock.suppress_ragged_eofs = False  # type: ignore[attr-defined]

    def watch(self, sock: socket.socket) -> None:
        self.sock = sock
        if self.was_cut:
            self.cut()


current = threading.local()


def look_up(host: str, port: int) -> list[Any]:
    if host.endswith(".localhost"):  # RFC 6761: these are loopback, and no DNS server is to be asked
        host = "localhost"
    try:
        # As bytes, because Python's idna codec rejects names that DNS serves.
        return socket.getaddrinfo(host.strip("[]").encode(), port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise Unreachable("dns_failed", error) from None


def _look_up_proxy(host: str, port: int) -> list[Any]:
    try:
        return look_up(host, port)
    except Unreachable as error:
        raise Unreachable("proxy_failed", error.detail) from None


def allowed_addresses(host: str, port: int, guard: AddressGuard) -> list[Any]:
    found = look_up(host, port)
    name = f"[{host.strip('[]')}]" if ":" in host else host
    if allowed := [entry for entry in found if guard.allows(name, entry[4][0])]:
        return allowed
    raise private_refusal(name, found[0][4][0])


def private_refusal(host: str, address: str) -> Unreachable:
    return Unreachable("private_address", f"{address} is private: list {host} in fetch.private_hosts to allow it")


def guard_bypassed() -> CrawlError:
    return CrawlError(
        f"urllib3 {urllib3.__version__} or requests connects without our check for private addresses, so we stopped",
        fix="--set fetch.client=curl, or install the versions of both that this lakecrawl was tested with",
    )


def check_before_proxy(host: str, guard: AddressGuard) -> None:
    """The proxy picks the address, so the best we can do is to ask our own DNS first."""
    try:
        allowed_addresses(host, 0, guard)
    except Unreachable as error:
        if error.reason != "dns_failed":
            raise


class _Response(http.client.HTTPResponse):
    """Reads a head as browsers do. http.client takes Early Hints for the answer, and stops at a malformed line."""

    def begin(self) -> None:
        wire = self.fp
        status, *fields = _read_head(wire)
        while re.match(rb"\S+ 1(?!01)\d\d", status):
            status, *fields = _read_head(wire)
        if len(fields) >= MAX_HEADERS:
            raise http.client.HTTPException("too many headers")
        # The mail parser behind http.client is slow, so it gets only the fields that say where the body ends.
        framing = [line for line in fields if line.lower().startswith(_FRAMING)]
        self.fp = io.BytesIO(b"".join([status, *framing]))  # type: ignore[assignment]
        try:
            super().begin()
        finally:
            self.fp = wire
        for line in fields:
            if line not in framing:
                name, _, value = line.decode("latin-1").partition(":")
                self.headers.set_raw(name, value.strip(" \t\r\n"))


def _read_head(wire: io.BufferedReader) -> list[bytes]:
    lines, room = [wire.readline(1024)], MAX_HEAD_BYTES
    while lines[0].startswith(b"HTTP/") and (line := wire.readline(room)) not in (b"\r\n", b"\n"):
        room -= len(line)
        if room <= 0:
            raise http.client.LineTooLong("the headers")
        if not line:
            raise ConnectionResetError("the connection closed within the headers")
        if field := _FIELD.match(line):
            lines.append(field[1] + b":" + field[2].replace(b"\r", b" ") + b"\r\n")
        elif line[0] in b" \t" and len(lines) > 1:
            lines[-1] = lines[-1][:-2] + b" " + line.strip().replace(b"\r", b" ") + b"\r\n"
    return lines


class GuardedConnection(HTTPConnection):
    response_class = _Response

    def connect(self) -> None:
        self._checked = False
        super().connect()
        if not self._checked:  # `_new_conn` is private, so urllib3 is free to stop calling it
            self.close()
            raise guard_bypassed()

    def _new_conn(self) -> socket.socket:
        transfer: Transfer = current.transfer
        host, port = self._dns_host, self.port
        addresses = _look_up_proxy(host, port) if self.proxy else allowed_addresses(host, port, transfer.guard)
        failure: OSError | None = None
        for tried, (family, kind, protocol, _, address) in enumerate(addresses):
            left_s = max(transfer.deadline - time.monotonic(), 0.001)
            sock = None
            try:
                sock = socket.socket(family, kind, protocol)
                sock.settimeout(left_s / min(len(addresses) - tried, 4))  # a silent address leaves time for the next
                transfer.watch(sock)
                sock.connect(address)
                sock.settimeout(left_s)
                sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._checked = True
                return sock
            except OSError as error:
                failure = error
                if sock:
                    sock.close()
        reason = "proxy_failed" if self.proxy else "timeout" if isinstance(failure, TimeoutError) else "connect_failed"
        raise Unreachable(reason, failure)

    def _tunnel(self) -> None:
        try:
            super()._tunnel()
        except TimeoutError:
            raise
        except (OSError, http.client.HTTPException) as error:
            status = re.match(r"Tunnel connection failed: (\d+)", str(error))
            raise Unreachable("proxy_failed", proxy_answered(int(status[1])) if status else NO_TUNNEL) from None

    def getresponse(self) -> Any:
        current.transfer.watch(self.sock)
        return super().getresponse()


class GuardedTlsConnection(GuardedConnection, HTTPSConnection):
    pass


def is_plain_close(error: BaseException) -> bool:
    """Whether the server closed the connection in good order, but without TLS's close_notify."""
    cause = error.__cause__
    if not isinstance(cause, ssl.SSLError):
        return False
    if ssl.OPENSSL_VERSION_INFO < (3,):
        return isinstance(cause, ssl.SSLEOFError)
    return getattr(cause, "reason", None) == "UNEXPECTED_EOF_WHILE_READING"
