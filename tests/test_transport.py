"""What both HTTP clients make of TLS, proxies and cut bodies, and the guard's hold on urllib3."""

import queue
import select
import socket
import ssl
import struct
import threading
import time
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime, timedelta

import pytest
import requests
import trustme
import urllib3
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from lakecrawl import CrawlError
from lakecrawl.fetcher import certificates, connections, requests_client
from lakecrawl.fetcher.engine import CLIENTS
from lakecrawl.fetcher.exchange import Network, Request
from lakecrawl.urls.addresses import AddressGuard
from tests import helpers
from tests.sites import Reply, page, tls_site

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
LOOPBACK = AddressGuard(["127.0.0.0/8"])


def ask(client, url, *, trust=None, proxy=None, max_bytes=1000, guard=LOOPBACK, session=None):
    """One request, without the engine."""
    answers = queue.SimpleQueue()
    network = Network(guard, 10, trust and trust.cert_pem.bytes().decode(), proxy)
    with closing(CLIENTS[client](network, answers.put)) as opened:
        opened.start(Request(url, {"User-Agent": "test"}, max_bytes, session))
        return answers.get(timeout=20)


@pytest.fixture(params=CLIENTS)
def client(request):
    return request.param


def server_context(certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate.configure_cert(context)
    return context


@pytest.fixture
def answering():
    """Start a server that answers anything with these bytes, and ends by `close`, `reset` or `close_notify`."""

    def answer(listener, data, ending, tls):
        with suppress(OSError):
            while True:
                stream = listener.accept()[0]
                with tls.wrap_socket(stream, server_side=True) if tls else stream as stream, suppress(OSError):
                    stream.recv(65536)
                    stream.sendall(data)
                    if ending == "reset":
                        time.sleep(0.05)
                        stream.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    elif ending == "close_notify":
                        stream.unwrap()

    def start(data, ending="close", authority=None):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        stack.callback(listener.shutdown, socket.SHUT_RDWR)
        tls = authority and server_context(authority.issue_cert("127.0.0.1"))
        threading.Thread(target=answer, args=(listener, data, ending, tls), daemon=True).start()
        return f"{'https' if tls else 'http'}://127.0.0.1:{listener.getsockname()[1]}/"

    with ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def keys():
    root = trustme.CA()
    return root, {kind.name: root.issue_cert("127.0.0.1", key_type=kind) for kind in trustme.KeyType}


def site_with_suite(serve, keys, suite):
    context = server_context(keys[1]["ECDSA" if "ECDSA" in suite else "RSA"])
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers(suite)
    return serve({"/": page()}, tls=context, address="127.0.0.1")


@pytest.mark.parametrize(
    "suite",
    [
        *("AES256-GCM-SHA384", "AES128-GCM-SHA256", "AES128-SHA", "AES256-SHA"),
        *("ECDHE-RSA-AES128-SHA", "ECDHE-ECDSA-AES256-SHA", "ECDHE-RSA-CHACHA20-POLY1305"),
    ],
)
def test_a_suite_that_browsers_accept_is_fetched(client, serve, keys, suite):
    response = ask(client, site_with_suite(serve, keys, suite).url(), trust=keys[0])
    assert (response.error, response.status) == (None, 200)


def test_an_old_suite_is_still_verified(client, serve, keys):
    site = site_with_suite(serve, keys, "AES256-GCM-SHA384")
    assert (ask(client, site.url()).error, site.hits) == ("tls_failed", [])


@pytest.mark.parametrize("suite", ["NULL-SHA256:@SECLEVEL=0", "AECDH-AES128-SHA:@SECLEVEL=0"])
def test_a_suite_without_encryption_or_a_certificate_is_refused(client, serve, keys, suite):
    site = site_with_suite(serve, keys, suite)
    assert (ask(client, site.url(), trust=keys[0]).error, site.hits) == ("tls_failed", [])


def test_a_session_with_its_own_authority_has_the_same_suites(serve, keys):
    site = site_with_suite(serve, keys, "AES256-GCM-SHA384")
    for root, error in [(keys[0], None), (trustme.CA(), "tls_failed")]:
        with root.cert_pem.tempfile() as path:
            assert ask("requests", site.url(), session=lambda s: setattr(s, "verify", path)).error == error


def reissued(leaf, issuer=None):
    """Return the leaf alone: from `issuer` and saying where to download that, as public ones do, or self-signed."""
    old = x509.load_pem_x509_certificate(leaf.cert_chain_pems[0].bytes())
    key: ec.EllipticCurvePrivateKey = serialization.load_pem_private_key((issuer or leaf).private_key_pem.bytes(), None)
    now, name = datetime.now(UTC), old.issuer if issuer else old.subject
    builder = x509.CertificateBuilder(name, old.subject, old.public_key(), 1, now - timedelta(1), now + timedelta(1))
    where = x509.UniformResourceIdentifier("http://ca.invalid/issuer.der")
    access = x509.AuthorityInformationAccess([x509.AccessDescription(x509.OID_CA_ISSUERS, where)])
    made = builder.add_extension(access, False).sign(key, hashes.SHA256())
    return trustme.LeafCert(leaf.private_key_pem.bytes(), made.public_bytes(serialization.Encoding.PEM), [])


@pytest.mark.parametrize(
    ("sent", "root_is_named", "error"),
    [
        ("whole chain", True, None),
        ("leaf", True, "tls_incomplete_chain"),
        ("wrong intermediate", True, "tls_incomplete_chain"),
        ("public leaf", False, "tls_incomplete_chain"),
        ("whole chain", False, "tls_failed"),
        ("another root's chain", True, "tls_failed"),
        ("leaf", False, "tls_failed"),
        ("self-signed", True, "tls_failed"),
    ],
)
def test_a_missing_intermediate_is_told_from_an_unknown_authority(client, serve, sent, root_is_named, error):
    root = trustme.CA()
    intermediate = root.create_child_ca()
    leaf = intermediate.issue_cert("127.0.0.1")
    parts = leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes()
    certificate = {
        "whole chain": leaf,
        "leaf": trustme.LeafCert(*parts, []),
        "wrong intermediate": trustme.LeafCert(*parts, [root.create_child_ca().cert_pem.bytes()]),
        "public leaf": reissued(leaf, intermediate),
        "another root's chain": trustme.CA().create_child_ca().issue_cert("127.0.0.1"),
        "self-signed": reissued(leaf),
    }[sent]
    site = serve({"/": page()}, tls=server_context(certificate))
    response = ask(client, site.url(), trust=root if root_is_named else None)
    assert (response.error, len(site.hits)) == (error, 0 if error else 1)
    assert ("intermediate" in (response.detail or "")) == (error == "tls_incomplete_chain")


def test_a_missing_intermediate_is_named_through_a_proxy_and_can_be_supplied(client, serve):
    intermediate = trustme.CA().create_child_ca()
    leaf = intermediate.issue_cert("127.0.0.1")
    alone = trustme.LeafCert(leaf.private_key_pem.bytes(), leaf.cert_chain_pems[0].bytes(), [])
    site, proxy = serve({"/": page()}, tls=server_context(alone)), serve()
    response = ask(client, site.url(), trust=trustme.CA(), proxy=proxy.origin)
    assert response.error == "tls_incomplete_chain", response.detail
    assert len(proxy.hits) == 2
    assert ask(client, site.url(), trust=intermediate).status == 200


def was_connected_to(listener):
    return bool(select.select([listener], [], [], 0)[0])


def test_reading_the_certificates_passes_the_guard():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"https://127.0.0.1:{listener.getsockname()[1]}/"
        assert certificates._read_chain(url, Network(AddressGuard(), 1)) == []
        assert not was_connected_to(listener)


def test_a_proxy_that_wants_a_login_does_not_pass_for_a_missing_robots_txt(fetch, serve):
    site, proxy = serve(), serve({"*": Reply(status=407)})
    attempt = fetch(site.url(), settings={"fetch.proxy": proxy.origin}, seconds=0.5)
    assert ([hit.path for hit in proxy.hits], attempt.pages()) == ([site.url("/robots.txt")], set())


@pytest.mark.parametrize(
    ("status", "headers", "error"),
    [
        (407, {}, "proxy_failed"),
        (403, {"X-Squid-Error": "ERR_ACCESS_DENIED 0"}, "proxy_failed"),
        (504, {"Proxy-Status": 'cdn, ours; error=dns_timeout; details="a, b"'}, "proxy_failed"),
        (502, {"Proxy-Status": "cdn; error=connection_refused, ours"}, None),
        (503, {}, None),
        (404, {}, None),
    ],
)
def test_a_proxys_own_error_is_not_the_sites(client, serve, status, headers, error):
    site, proxy = serve(), serve({"*": Reply(status=status, headers={"Retry-After": 9, **headers})})
    response = ask(client, site.url(), proxy=proxy.origin)
    assert (response.error, response.status, response.headers["retry-after"]) == (error, status, "9")


def test_an_error_from_inside_a_tunnel_is_the_sites(client, serve, authority):
    site = tls_site(serve, {"/": Reply(status=503, headers={"X-Squid-Error": "ERR_CONNECT_FAIL"})}, authority)
    response = ask(client, site.url(), trust=authority, proxy=serve().origin)
    assert (response.error, response.status) == (None, 503)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        *((b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % status, str(status)) for status in (302, 403, 407, 503)),
        (b"", "no answer"),
        (b"SSH-2.0\r\n", "no answer"),
    ],
)
def test_a_refused_connect_is_the_proxys_failure(client, serve, answering, answer, words):
    response = ask(client, f"https://127.0.0.1:{serve().port}/", proxy=answering(answer))
    assert (response.error, words in response.detail) == ("proxy_failed", True)


def test_a_proxy_whose_name_is_unknown_has_failed(client, serve):
    # No DNS query can carry a label this long.
    assert ask(client, serve().url(), proxy=f"http://{'a' * 64}.example:3128").error == "proxy_failed"


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize(
    ("data", "ending", "truncated"),
    [
        (OK + b"Content-Length: 9\r\n\r\nhello", "close", True),
        (OK + b"Content-Length: 9\r\n\r\nhello", "reset", True),
        (OK + b"Content-Length: 9999\r\n\r\nhello", "close_notify", True),
        (CHUNKED + b"5\r\nhello\r\n", "close", True),
        (CHUNKED + b"5\r\nhello\r\n", "close_notify", True),
        (CHUNKED + b"9\r\nhello", "reset", True),
        (CHUNKED + b"5\r\nhello\r\nnonsense\r\n", "close", True),
        (OK + b"\r\nhello", "reset", True),
        (OK + b"\r\nhello", "close", False),
        (OK + b"\r\nhello", "close_notify", False),
        (OK + b"Content-Length: 5\r\n\r\nhello", "close", False),
        (OK + b"Content-Length: 5\r\n\r\nhello", "reset", False),
        (CHUNKED + b"5\r\nhello\r\n0\r\n\r\n", "close", False),
    ],
)
def test_a_body_that_the_server_cut_is_marked(client, answering, authority, secure, data, ending, truncated):
    url = answering(data, ending, authority) if secure else answering(data, ending.removesuffix("_notify"))
    response = ask(client, url, trust=authority)
    assert (response.error, response.body, response.truncated) == (None, b"hello", truncated)


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize(("data", "truncated"), [(OK + b"Content-Length: 9\r\n\r\n", True), (b"", False)])
def test_a_cut_before_the_body_is_a_lost_connection(client, answering, authority, secure, data, truncated):
    response = ask(client, answering(data, authority=authority if secure else None), trust=authority)
    assert (response.error, response.body, response.truncated) == ("connection_lost", b"", truncated)


@pytest.mark.parametrize(
    ("data", "truncated"),
    [
        (OK + b"Content-Length: 6\r\n\r\nhello!", True),
        (CHUNKED + b"5\r\nhello\r\n1\r\n!\r\n0\r\n\r\n", True),
        (OK + b"\r\nhello" + b"!" * 300_000, True),
        (OK + b"Content-Length: 5\r\n\r\nhello", False),
    ],
    ids=["length", "chunked", "closed", "fits"],
)
def test_a_body_that_we_cut_has_exactly_max_bytes(client, answering, data, truncated):
    response = ask(client, answering(data), max_bytes=5)
    assert (response.error, response.body, response.truncated) == (None, b"hello", truncated)


def connect_unchecked(connection):
    connection.sock = socket.create_connection((connection.host, connection.port), 1)


CHANGES = {
    "_new_conn renamed": lambda patch: patch.delattr(connections.GuardedConnection, "_new_conn"),
    "not called for http": lambda patch: patch.setattr(urllib3.connection.HTTPConnection, "connect", connect_unchecked),
    "not called for TLS": lambda patch: patch.setattr(urllib3.connection.HTTPSConnection, "connect", connect_unchecked),
    "ConnectionCls ignored": lambda patch: patch.setattr(
        urllib3.HTTPConnectionPool, "_new_conn", lambda pool: urllib3.connection.HTTPConnection(pool.host, pool.port)
    ),
    "adapter hook renamed": lambda patch: patch.setattr(
        requests_client._Adapter,
        "get_connection_with_tls_context",
        requests.adapters.HTTPAdapter.get_connection_with_tls_context,
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_connection_is_made_once_the_guard_is_not_called(monkeypatch, change):
    CHANGES[change](monkeypatch)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        with pytest.raises(CrawlError, match="without our check for private addresses"):
            helpers.fetch(f"http://127.0.0.1:{listener.getsockname()[1]}/", trusted=[])
        assert not was_connected_to(listener)


def test_no_request_is_sent_if_only_some_connections_skip_the_guard(monkeypatch, serve):
    site, connect = serve({"/": page()}), urllib3.connection.HTTPConnection.connect
    monkeypatch.setattr(
        urllib3.connection.HTTPConnection,
        "connect",
        lambda connection: (connect_unchecked if connection.port == site.port else connect)(connection),
    )
    assert isinstance(ask("requests", site.url(), guard=AddressGuard()), CrawlError)
    assert site.hits == []
