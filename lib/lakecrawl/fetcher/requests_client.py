"""An HTTP client on requests: a thread for each request in flight, and kept-alive connections for each site."""

import logging
import queue
import socket
import ssl
import threading
import time
from contextlib import closing
from functools import cache
from typing import Any

import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.cookies import extract_cookies_to_jar
from requests.hooks import dispatch_hook
from requests.structures import CaseInsensitiveDict

from lakecrawl import plugins
from lakecrawl.errors import CrawlError
from lakecrawl.fetcher import certificates, connections
from lakecrawl.fetcher.connections import Transfer, Unreachable
from lakecrawl.fetcher.exchange import CIPHERS, Deliver, Network, Request, Response, kept_connections
from lakecrawl.urls.addresses import AddressGuard
from lakecrawl.urls.hosts import host_of, origin_of

CHUNK_BYTES = 2**17

logging.getLogger("urllib3").setLevel(logging.ERROR)  # it would log a site's malformed headers, cookies and all


class _PlainRequest(requests.PreparedRequest):
    """A request without a user's session, whose reply is read only through `raw`."""


class _Adapter(HTTPAdapter):
    def __init__(self, tls: Any) -> None:
        self._tls = tls
        self._pools: dict[str, Any] = {}
        super().__init__(pool_maxsize=256)

    def get_connection_with_tls_context(self, request: Any, verify: Any, proxies: Any = None, cert: Any = None) -> Any:
        origin = origin_of(request.url)
        if origin not in self._pools:
            pool: Any = super().get_connection_with_tls_context(request, verify, proxies, cert)
            secure = origin.startswith("https")
            pool.ConnectionCls = connections.GuardedTlsConnection if secure else connections.GuardedConnection
            if secure and verify is True and not cert:
                pool.conn_kw["ssl_context"] = self._tls()
            elif secure:  # urllib3 loads the session's own certificates into it
                mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
                pool.conn_kw["ssl_context"] = urllib3.util.create_urllib3_context(cert_reqs=mode, ciphers=CIPHERS)
            self._pools[origin] = pool
        return self._pools[origin]

    def request_url(self, request: Any, proxies: Any) -> str:
        # requests would parse the URL three times to find its path.
        return super().request_url(request, proxies) if proxies else request.url[request.url.index("/", 8) :]

    def build_response(self, req: Any, resp: Any) -> requests.Response:
        if not isinstance(req, _PlainRequest):
            return super().build_response(req, resp)
        reply = requests.Response()  # without a second copy of the headers, their cookies and their charset
        reply.status_code, reply.raw = resp.status, resp
        return reply

    def cert_verify(self, conn: Any, url: str, verify: Any, cert: Any) -> None:
        # requests would have the shared context load its authorities again for each connection.
        if verify is not True or cert:
            super().cert_verify(conn, url, verify, cert)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()


def _prepare(url: str, headers: dict[str, str]) -> requests.PreparedRequest:
    """Preparing through a Session would spell the URL anew, and costs as much as the request."""
    prepared = _PlainRequest()
    prepared.method, prepared.url, prepared.headers = "GET", url, CaseInsensitiveDict(headers)
    return prepared


def _guard_is_called(scheme: str) -> bool:
    """Try a request that the guard must refuse, to a loopback port that we hold and that accepts nothing."""
    with socket.socket() as held, closing(_Adapter(lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))) as adapter:
        held.bind(("127.0.0.1", 0))
        connections.current.transfer = Transfer(time.monotonic() + 1, AddressGuard())
        try:
            adapter.send(_prepare(f"{scheme}://127.0.0.1:{held.getsockname()[1]}/", {}), timeout=1)
        except Exception as error:
            return _explain(error)[0] == "private_address"
    return False


class RequestsClient:
    def __init__(self, network: Network, deliver: Deliver) -> None:
        self._network, self._deliver = network, deliver
        self._tls = _once(network.tls_context)
        self._proxies = {"all": network.proxy} if network.proxy else {}
        self._requests: queue.SimpleQueue[Request | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = self._busy = 0
        self._transfers: set[Transfer] = set()
        self._adapters: dict[str, _Adapter] = {}
        self._sessions: dict[str, requests.Session] = {}
        self._kept_sites = kept_connections()
        self._closed = threading.Event()
        threading.Thread(target=self._cut_overdue, daemon=True).start()

    def start(self, request: Request) -> None:
        # The guard depends on hooks in requests and urllib3, so prove them before the first connection.
        if not (self._threads or self._proxies or all(map(_guard_is_called, ("http", "https")))):
            self._deliver(connections.guard_bypassed())
            return
        with self._lock:
            self._busy += 1
            if self._busy > self._threads:
                self._threads += 1
                threading.Thread(target=self._work, daemon=True).start()
        self._requests.put(request)

    def close(self) -> None:
        self._closed.set()
        with self._lock:
            for transfer in self._transfers:
                transfer.cut()
            for adapter in self._adapters.values():
                adapter.close()
        for _ in range(self._threads):
            self._requests.put(None)

    def _cut_overdue(self) -> None:
        # Socket timeouts bound each read, not a transfer that drips for ever.
        while not self._closed.wait(0.1):
            now = time.monotonic()
            with self._lock:
                for transfer in self._transfers:
                    if now > transfer.deadline:
                        transfer.cut()

    def _work(self) -> None:
        while (request := self._requests.get()) and not self._closed.is_set():
            started = time.monotonic()
            transfer = connections.current.transfer = Transfer(started + self._network.timeout_s, self._network.guard)
            with self._lock:
                self._transfers.add(transfer)
            response = Response(request)
            answer: Response | Exception = response
            try:
                self._exchange(request, response)
            except CrawlError as error:
                answer = error
            except Exception as error:
                response.error, response.detail = _explain(error)
            with self._lock:
                self._transfers.discard(transfer)
            if transfer.was_cut or (response.error and time.monotonic() > transfer.deadline):
                response.error, response.detail = "timeout", f"over fetch.timeout_s ({self._network.timeout_s:g} s)"
            response.duration_s = time.monotonic() - started
            if response.error and certificates.lacks_issuer(response):
                certificates.explain_missing_issuer(response, self._network)
            with self._lock:
                self._busy -= 1
            self._deliver(answer)

    def _exchange(self, request: Request, response: Response) -> None:
        if self._proxies:
            connections.check_before_proxy(host_of(request.url), self._network.guard)
        with self._send(request) as reply:
            raw = reply.raw
            limit = response.take_head(reply.status_code, raw.headers.items(), proxied=bool(self._proxies))
            if request.prepare_session:
                response.cookies.clear()  # the user's session keeps them
            if response.refused:
                return
            if raw.length_remaining is None and not raw.chunked:
                connections.current.transfer.raise_on_tls_eof()
            chunks, size = [], 0
            try:
                while size <= limit and (chunk := raw.read1(CHUNK_BYTES, decode_content=False)):
                    chunks.append(chunk)
                    size += len(chunk)
            except (urllib3.exceptions.ProtocolError, urllib3.exceptions.SSLError) as error:
                # Many servers leave out close_notify, and browsers take such a body as whole.
                response.truncated = not (response.ends_by_closing and connections.is_plain_close(error))
                if response.truncated and reply.status_code < 300 and not chunks:
                    raise
            response.body = b"".join(chunks)[:limit]
            response.truncated |= size > limit

    def _send(self, request: Request) -> requests.Response:
        origin = origin_of(request.url)
        options: dict[str, Any] = {"stream": True, "timeout": self._network.timeout_s, "proxies": self._proxies}
        adapter = self._adapter(origin)
        if request.prepare_session is None:
            return adapter.send(_prepare(request.url, request.headers), **options)
        session = self._session(origin, request)
        headers = {name: value for name, value in request.headers.items() if name not in session.headers}
        prepared = session.prepare_request(requests.Request("GET", request.url, headers))
        options |= {"verify": session.verify, "cert": session.cert}
        reply = dispatch_hook("response", prepared.hooks, adapter.send(prepared, **options), **options)
        extract_cookies_to_jar(session.cookies, prepared, reply.raw)
        return reply

    def _adapter(self, origin: str) -> _Adapter:
        with self._lock:
            adapter = self._adapters.pop(origin) if origin in self._adapters else _Adapter(self._tls)
            self._adapters[origin] = adapter
            if len(self._adapters) > max(self._kept_sites, self._threads):
                self._adapters.pop(next(iter(self._adapters))).close()
        return adapter

    def _session(self, origin: str, request: Request) -> requests.Session:
        if origin not in self._sessions:
            session = requests.Session()
            session.trust_env, session.proxies = False, dict(self._proxies)
            session.headers = CaseInsensitiveDict({"User-Agent": request.headers["User-Agent"]})
            assert request.prepare_session
            try:
                request.prepare_session(session)
            except Exception as error:
                # Its message is left out, since it may quote a secret.
                name = plugins.name_of(request.prepare_session)
                raise CrawlError(f"the plug-in {name} raised {type(error).__name__} for {request.url}") from None
            self._sessions[origin] = session
        return self._sessions[origin]


def _once(make: Any) -> Any:
    lock, cached = threading.Lock(), cache(make)

    def get() -> Any:
        with lock:
            return cached()

    return get


def _explain(error: BaseException) -> tuple[str, str]:
    """A reason, and the deepest cause in words. Messages that could quote a header are left out."""
    causes = [error]
    while (cause := causes[-1].__cause__ or causes[-1].__context__) and not isinstance(causes[-1], Unreachable):
        causes.append(cause)
    root = causes[-1]
    if root.args and isinstance(root.args[0], ssl.SSLError):  # behind a proxy, urllib3 wraps it without chaining
        root = root.args[0]
    if isinstance(root, Unreachable):
        return root.reason, root.detail
    detail = str(root)[:200] if isinstance(root, OSError) else type(root).__name__
    if isinstance(root, TimeoutError):
        return "timeout", detail
    if isinstance(error, requests.exceptions.SSLError) or isinstance(root, ssl.SSLCertVerificationError):
        return "tls_failed", detail
    if isinstance(error, requests.exceptions.ProxyError):
        return "proxy_failed", detail
    lost = isinstance(root, OSError) or "IncompleteRead" in detail
    return "connection_lost" if lost and not isinstance(root, requests.RequestException) else "bad_response", detail
