"""The curl client against a server that speaks only HTTP/2."""

import gzip
import socket
import ssl
import threading
from contextlib import suppress

import pytest
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived

from tests.helpers import fetch

ANSWERS = {
    "/robots.txt": (200, {}, b"User-agent: *\nDisallow: /private"),
    "/": (200, {"content-encoding": "gzip"}, gzip.compress(b"<a href=/old>a</a><a href=/private>b</a>")),
    "/old": (301, {"location": "/new"}, b""),
    "/new": (200, {"etag": "1"}, b"<title>New</title>"),
}


def converse(stream, asked):
    connection = H2Connection(H2Configuration(client_side=False, header_encoding="ascii"))
    connection.initiate_connection()
    while data := stream.recv(65536):
        for event in connection.receive_data(data):
            if isinstance(event, RequestReceived):
                asked.append(path := dict(event.headers)[":path"])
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
    fetched = fetch(origin + "/", settings={"fetch.client": "curl", **authority.settings})
    assert connections == [["/robots.txt", "/", "/old", "/new"]]
    last = fetched[origin + "/new"]
    assert (last.page.document.title, last.response.headers["etag"]) == ("New", "1")
    assert fetched[origin + "/private"].outcome == "robots_denied"


def test_a_reset_stream_is_one_failed_request(server, authority):
    origin, connections = server
    fetched = fetch(origin + "/reset", settings={"fetch.client": "curl", **authority.settings})
    assert [attempt.reason for attempt in fetched] == ["connection_lost"] * 3
    assert [path for asked in connections for path in asked] == ["/robots.txt", *["/reset"] * 3]
