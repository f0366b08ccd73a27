"""The curl client against a server that speaks only HTTP/2."""

import gzip
import socket
import ssl
import threading
import time
from contextlib import suppress

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived

from tests.helpers import fetch
from tests.test_transport import ask

ANSWERS = {
    "/robots.txt": (200, {}, b"User-agent: *\nDisallow: /private"),
    "/": (200, {"content-encoding": "gzip"}, gzip.compress(b"<a href=/old>a</a><a href=/private>b</a>")),
    "/old": (301, {"location": "/new"}, b""),
    "/new": (200, {"etag": "1"}, b"<title>New</title>"),
}
CUTS = {
    "/cut/reset": lambda connection, number: connection.reset_stream(number, error_code=2),
    "/cut/reset-without-error": lambda connection, number: connection.reset_stream(number, error_code=0),
    "/cut/short": lambda connection, number: connection.end_stream(number),
}


def converse(stream, asked):
    connection = H2Connection(H2Configuration(client_side=False, header_encoding="ascii"))
    connection.initiate_connection()
    while data := stream.recv(65536):
        for event in connection.receive_data(data):
            if isinstance(event, RequestReceived):
                asked.append(path := dict(event.headers)[":path"])
                if path.startswith("/cut/"):
                    # Without a length, libcurl takes a reset with NO_ERROR for the end of the body.
                    length = [("content-length", "9")] if path in ("/cut/short", "/cut/reset-without-error") else []
                    connection.send_headers(event.stream_id, [(":status", "200"), *length])
                    connection.send_data(event.stream_id, b"hello")
                    stream.sendall(connection.data_to_send())
                    time.sleep(0.05)
                    if path == "/cut/close":
                        return
                    CUTS[path](connection, event.stream_id)
                    continue
                if path not in ANSWERS:
                    connection.reset_stream(event.stream_id, error_code=2)
                    continue
                status, headers, body = ANSWERS[path]
                head = {":status": str(status), "content-type": "text/html", **headers}
                connection.send_headers(event.stream_id, head.items())
                connection.send_data(event.stream_id, body, end_stream=True)
        stream.sendall(connection.data_to_send())


@pytest.fixture
def server(authority):
    """Its origin, and the paths asked for on each connection."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.set_alpn_protocols(["h2"])
    authority.issue_cert("127.0.0.1").configure_cert(context)
    connections = []

    def answer(listener):
        with suppress(OSError):
            while True:
                with context.wrap_socket(listener.accept()[0], server_side=True) as stream, suppress(OSError):
                    connections.append([])
                    converse(stream, connections[-1])

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=answer, args=(listener,), daemon=True).start()
        yield f"https://127.0.0.1:{listener.getsockname()[1]}", connections


def test_a_site_is_crawled_over_one_connection(server, authority):
    origin, connections = server
    fetched = fetch(origin + "/", settings={"fetch.client": "curl", "scope.sitemaps": False, **authority.settings})
    assert connections == [["/robots.txt", "/", "/old", "/new"]]
    last = fetched[origin + "/new"]
    assert (last.page.document.title, last.response.headers["etag"]) == ("New", "1")
    assert fetched[origin + "/private"].outcome == "robots_denied"


def test_a_reset_stream_is_one_failed_request(server, authority):
    origin, connections = server
    fetched = fetch(origin + "/reset", settings={"fetch.client": "curl", "scope.sitemaps": False, **authority.settings})
    assert [attempt.reason for attempt in fetched] == ["connection_lost"] * 3
    assert [path for asked in connections for path in asked] == ["/robots.txt", *["/reset"] * 3]


@pytest.mark.parametrize("path", [*CUTS, "/cut/close"])
def test_a_body_that_the_server_cut_is_marked(server, authority, path):
    response = ask("curl", server[0] + path, trust=authority)
    assert (response.error, response.body, response.truncated) == (None, b"hello", True)
