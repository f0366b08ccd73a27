"""An HTTP client on libcurl: one thread for thousands of transfers, HTTP/2 and asynchronous DNS."""

import math
import queue
import re
import selectors
import socket
import ssl
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pycurl
from requests.certs import where as public_authorities

from lakecrawl.fetcher import certificates
from lakecrawl.fetcher.connections import Unreachable, check_before_proxy, private_refusal
from lakecrawl.fetcher.exchange import (
    CIPHERS,
    NO_TUNNEL,
    Deliver,
    Network,
    Request,
    Response,
    kept_connections,
    proxy_answered,
)
from lakecrawl.fetcher.requests_client import RequestsClient
from lakecrawl.urls.hosts import host_of

_EVENTS = {
    pycurl.POLL_IN: selectors.EVENT_READ,
    pycurl.POLL_OUT: selectors.EVENT_WRITE,
    pycurl.POLL_INOUT: selectors.EVENT_READ | selectors.EVENT_WRITE,
}
_REASONS = {
    pycurl.E_OPERATION_TIMEDOUT: "timeout",
    pycurl.E_COULDNT_RESOLVE_HOST: "dns_failed",
    pycurl.E_COULDNT_RESOLVE_PROXY: "proxy_failed",
    pycurl.E_COULDNT_CONNECT: "connect_failed",
    **dict.fromkeys([pycurl.E_SSL_CONNECT_ERROR, pycurl.E_PEER_FAILED_VERIFICATION], "tls_failed"),
    **dict.fromkeys([pycurl.E_GOT_NOTHING, pycurl.E_RECV_ERROR, pycurl.E_SEND_ERROR], "connection_lost"),
    # The last is an HTTP/2 stream that was reset, for which pycurl has no name.
    **dict.fromkeys([pycurl.E_PARTIAL_FILE, pycurl.E_ABORTED_BY_CALLBACK, pycurl.E_HTTP2, 92], "connection_lost"),
}


class _Transfer:
    """One easy handle, used for request after request."""

    def __init__(self, network: Network, authorities: str) -> None:
        self._network = network
        self.handle: Any = pycurl.Curl()
        options = {
            pycurl.NOSIGNAL: 1,
            pycurl.PATH_AS_IS: 1,
            pycurl.HTTP_CONTENT_DECODING: 0,
            pycurl.BUFFERSIZE: 2**16,
            pycurl.TIMEOUT_MS: int(network.timeout_s * 1000),
            pycurl.CAINFO: authorities,
            pycurl.SSL_CIPHER_LIST: CIPHERS,
            # The empty strings keep libcurl from reading proxies from the environment.
            pycurl.PROXY: network.proxy or "",
            pycurl.NOPROXY: "",
            pycurl.HEADERFUNCTION: self._take_header,
            pycurl.WRITEFUNCTION: self._take_body,
            pycurl.OPENSOCKETFUNCTION: self._open_socket,
            pycurl.PREREQFUNCTION: self._before_sending,
        }
        for option, value in options.items():
            self.handle.setopt(option, value)
        self.handle.unsetopt(pycurl.CAPATH)  # with a folder of authorities, libcurl loads them all for each connection

    def begin(self, request: Request) -> None:
        self._response, self._started = Response(request), time.monotonic()
        self._lines: list[bytes] = []
        self._chunks: list[bytes] = []
        self._size = self._limit = self._sent = 0
        self._private: Unreachable | None = None
        self.handle.setopt(pycurl.URL, request.url)
        self.handle.setopt(pycurl.HTTPHEADER, [f"{k}: {v}".encode("latin-1") for k, v in request.headers.items()])

    def end(self, code: int, message: str) -> Response:
        response, self._lines = self._response, []
        if code == pycurl.E_RECV_ERROR and self._is_plain_close(message):
            code = 0
        ours = response.refused or self._size > self._limit
        ended_early = _REASONS.get(code) == "connection_lost" and (self._chunks or (response.status or 0) >= 300)
        if code == pycurl.E_COULDNT_CONNECT and self._private:
            response.error, response.detail = self._private.reason, self._private.detail
        elif code and (refusal := self._tunnel_refusal(code)):
            response.error, response.detail = "proxy_failed", refusal
        elif code == pycurl.E_COULDNT_CONNECT and self._network.proxy:
            response.error = "proxy_failed"
        elif code and not (ours or ended_early):
            response.error = _REASONS.get(code, "bad_response")
            # The message for a bad response may quote a header.
            response.detail = message.encode("ascii", "replace").decode() if code in _REASONS else f"curl error {code}"
            response.truncated = response.status is not None and response.error == "connection_lost"
        elif response.status is None:
            response.error = "connection_lost"
        else:
            response.body = b"".join(self._chunks)[: self._limit]
            response.truncated = bool(code) and not response.refused
        self._chunks, response.duration_s = [], time.monotonic() - self._started
        return response

    def _is_plain_close(self, message: str) -> bool:
        """Whether a body ended with its connection, and only TLS's close_notify was missing. Browsers allow that."""
        return (
            re.search("unexpected (TLS )?EOF", message, re.I) is not None
            and self._response.status is not None
            and self._response.ends_by_closing
            and self.handle.getinfo(pycurl.INFO_HTTP_VERSION) < pycurl.CURL_HTTP_VERSION_2_0
        )

    def _tunnel_refusal(self, code: int) -> str | None:
        """Say how the proxy refused CONNECT, if it did."""
        tunnels = self._network.proxy and self._response.request.url.startswith("https:")
        if not tunnels or self._sent or code in (pycurl.E_OPERATION_TIMEDOUT, pycurl.E_COULDNT_RESOLVE_PROXY):
            return None
        status = self.handle.getinfo(pycurl.HTTP_CONNECTCODE)
        return None if 200 <= status < 300 else proxy_answered(status) if status else NO_TUNNEL

    def _take_header(self, line: bytes) -> int | None:
        if not self._sent:
            return None  # a proxy's answer to CONNECT
        if line[:1] in b" \t" and self._lines:
            self._lines[-1] = self._lines[-1].rstrip() + line
        elif line not in (b"\r\n", b"\n"):
            self._lines.append(line)
        else:
            (first, *fields), self._lines = self._lines or [b""], []
            words = first.split()
            if self._response.status is None and len(words) > 1 and words[1].isdigit() and int(words[1]) >= 200:
                pairs = (field.rstrip(b"\r\n").decode("latin-1").partition(":")[::2] for field in fields)
                self._limit = self._response.take_head(int(words[1]), pairs, proxied=bool(self._network.proxy))
                return 0 if self._response.refused else None
        return None

    def _take_body(self, chunk: bytes) -> int | None:
        self._chunks.append(chunk)
        self._size += len(chunk)
        return 0 if self._size > self._limit else None

    def _open_socket(self, _purpose: int, address: Any) -> Any:
        host, number = host_of(self._response.request.url), address.addr[0]
        if not self._network.proxy and not self._network.guard.allows(host, number):
            self._private = private_refusal(host, number)
            return pycurl.SOCKET_BAD
        try:
            return socket.socket(address.family, address.socktype, address.protocol)
        except OSError:
            return pycurl.SOCKET_BAD

    def _before_sending(self, *_: Any) -> int:
        """libcurl would repeat a request at once if a kept connection died. Repeats must wait their turn."""
        self._sent += 1
        return pycurl.PREREQFUNC_OK if self._sent == 1 else pycurl.PREREQFUNC_ABORT


class CurlClient:
    def __init__(self, network: Network, deliver: Deliver) -> None:
        self._network, self._deliver = network, deliver
        self._requests: queue.SimpleQueue[Request] = queue.SimpleQueue()
        self._multi: Any = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_MAXCONNECTS, kept_connections())
        # A user's function prepares a requests session, so those hosts stay on requests.
        self._for_sessions = RequestsClient(network, deliver)
        self._lookups = ThreadPoolExecutor(32)
        self._closed = False
        self._selector, self._timer_at = selectors.DefaultSelector(), math.inf
        self._bell, self._ear = socket.socketpair()
        self._bell.setblocking(False)
        self._selector.register(self._ear, selectors.EVENT_READ)
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        self._multi.setopt(pycurl.M_TIMERFUNCTION, self._set_timer)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def start(self, request: Request) -> None:
        if request.prepare_session:
            self._for_sessions.start(request)
        elif self._network.proxy:
            self._lookups.submit(self._start_if_allowed, request)
        else:
            self._enqueue(request)

    def close(self) -> None:
        self._closed = True
        self._for_sessions.close()
        self._wake()
        self._thread.join()
        self._lookups.shutdown(wait=False, cancel_futures=True)
        for resource in (self._multi, self._selector, self._bell, self._ear):
            resource.close()

    def _wake(self) -> None:
        with suppress(OSError):  # it is ringing already, or we have closed
            self._bell.send(b"!")

    def _watch(self, what: int, descriptor: int, *_: Any) -> None:
        with suppress(KeyError):
            self._selector.unregister(descriptor)
        if what in _EVENTS:
            self._selector.register(descriptor, _EVENTS[what])

    def _set_timer(self, milliseconds: int) -> None:
        self._timer_at = time.monotonic() + milliseconds / 1000 if milliseconds >= 0 else math.inf

    def _move_bytes(self) -> None:
        for key, _ in self._selector.select(min(max(self._timer_at - time.monotonic(), 0), 1.0)):
            if key.fileobj is self._ear:
                self._ear.recv(4096)
            else:
                self._multi.socket_action(key.fd, 0)
        if time.monotonic() >= self._timer_at:
            self._timer_at = math.inf
            self._multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)

    def _start_if_allowed(self, request: Request) -> None:
        try:
            check_before_proxy(host_of(request.url), self._network.guard)
        except Unreachable as error:
            self._deliver(Response(request, error=error.reason, detail=error.detail))
        else:
            self._enqueue(request)

    def _explain_and_deliver(self, response: Response) -> None:
        try:
            certificates.explain_missing_issuer(response, self._network)
        finally:
            self._deliver(response)

    def _enqueue(self, request: Request) -> None:
        self._requests.put(request)
        self._wake()

    def _run(self) -> None:
        try:
            with ExitStack() as stack:
                self._transfer_until_closed(stack.enter_context(tempfile.NamedTemporaryFile(suffix=".pem")), stack)
        except Exception as error:
            self._deliver(error)

    def _transfer_until_closed(self, authorities: Any, stack: ExitStack) -> None:
        for path in filter(None, {public_authorities(), ssl.get_default_verify_paths().cafile}):
            authorities.write(Path(path).read_bytes() + b"\n")
        authorities.write((self._network.extra_authorities or "").encode())
        authorities.flush()
        multi = self._multi
        idle: list[_Transfer] = []
        busy: dict[Any, _Transfer] = {}
        while not self._closed:
            while not self._requests.empty():
                if not idle:
                    idle.append(_Transfer(self._network, authorities.name))
                    stack.callback(idle[-1].handle.close)
                transfer = idle.pop()
                transfer.begin(self._requests.get())
                busy[transfer.handle] = transfer
                multi.add_handle(transfer.handle)
            self._move_bytes()
            _, done, failed = multi.info_read()
            for handle, code, message in [*((handle, 0, "") for handle in done), *failed]:
                multi.remove_handle(handle)
                idle.append(busy.pop(handle))
                response = idle[-1].end(code, message)
                if code and certificates.lacks_issuer(response):
                    self._lookups.submit(self._explain_and_deliver, response)
                else:
                    self._deliver(response)
