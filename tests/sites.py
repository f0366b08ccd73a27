"""Real HTTP servers on loopback, which note what they were asked and when."""

import secrets
import socket
import ssl
import threading
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise


@dataclass
class Reply:
    body: bytes | str = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    wait_s: float = 0


@dataclass
class Raw:
    """Bytes, or an iterator of them, written as they are before the connection closes."""

    data: object


@dataclass
class Hit:
    path: str
    headers: object
    port: int
    started: float
    ended: float = 0


def page(*links, text="", head="", **headers):
    anchors = "".join(f'<a href="{link}">link</a> ' for link in links)
    return Reply(f"<html><head>{head}</head><body><p>{text}</p>{anchors}", headers=headers)


def redirect(location, status=301, **headers):
    return Reply(status=status, headers={"Location": location, **headers})


def robots(text):
    return Reply(text, headers={"Content-Type": "text/plain"})


def cut(body, after):
    """A reply whose connection closes after so many bytes of its body."""
    data = body.encode()
    return Raw(b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: %d\r\n\r\n" % len(data) + data[:after])


def challenge(hit=None, head=""):
    words = f"<h1>Verifying you are human. This may take a few seconds.</h1><p>Request id: {secrets.token_hex(8)}"
    return Reply(f"<html><head><title>One more step</title>{head}</head><body>{words}")


def in_turn(*replies):
    """Each reply once, and the last from then on."""
    left = list(replies)
    return lambda hit: left.pop(0) if len(left) > 1 else left[0]


def drip(start):
    def forever():
        yield start
        for _ in range(1200):
            time.sleep(0.1)
            yield b"x"

    return lambda hit: Raw(forever())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        site = self.server.site
        hit = Hit(self.requestline.split()[1], self.headers, self.client_address[1], time.time())
        site.hits.append(hit)
        reply = site.routes.get(hit.path) or site.routes.get("*") or Reply(status=404)
        reply = (reply(hit) if callable(reply) else reply) or Reply(status=404)
        with suppress(OSError):
            if isinstance(reply, Raw):
                self.close_connection = True
                for chunk in [reply.data] if isinstance(reply.data, bytes) else reply.data:
                    hit.ended = time.time()
                    self.wfile.write(chunk)
                return
            time.sleep(reply.wait_s)
            body = reply.body.encode() if isinstance(reply.body, str) else reply.body
            headers = {"Content-Type": "text/html", "Content-Length": len(body)}
            headers |= {name.replace("_", "-"): value for name, value in reply.headers.items()}
            lines = [f"HTTP/1.1 {reply.status} X", *(f"{k}: {v}" for k, v in headers.items() if v is not None)]
            hit.ended = time.time()
            self.wfile.write("\r\n".join([*lines, "", ""]).encode() + body)

    def do_CONNECT(self):
        """As a proxy, and only to loopback."""
        self.server.site.hits.append(Hit(self.path, self.headers, 0, time.time()))
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pump, args=(upstream, self.connection), daemon=True).start()
            pump(self.connection, upstream)
        self.close_connection = True

    def log_message(self, *args):
        pass


def pump(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        pass  # clients hang up on purpose


class Site:
    def __init__(self, routes=None, address="127.0.0.1", tls=None, name=None):
        self.routes, self.hits = {} if routes is None else routes, []
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        self.server = type("Bound", (Server,), {"address_family": family, "server_bind": bind})((address, 0), Handler)
        self.server.site, self.port = self, self.server.socket.getsockname()[1]
        if tls:
            self.server.socket = tls.wrap_socket(self.server.socket, server_side=True, do_handshake_on_connect=False)
        self.host = name or (f"[{address}]" if ":" in address else address)
        self.origin = f"{'https' if tls else 'http'}://{self.host}:{self.port}"
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()

    def url(self, path="/"):
        return self.origin + path

    def paths(self):
        """What was asked for, less the two files that a crawler looks for on every site."""
        return [hit.path for hit in self.hits if hit.path not in ("/robots.txt", "/sitemap.xml")]

    def counts(self):
        return Counter(hit.path for hit in self.hits)

    def close(self):
        self.server.shutdown()
        self.server.server_close()


def bind(server):
    server.socket.bind(server.server_address)  # without http.server's reverse DNS look-up


def pauses(*sites):
    """Seconds from each response to the next request, over all the sites together."""
    hits = sorted((hit for site in sites for hit in site.hits), key=lambda hit: hit.started)
    return [after.started - before.ended for before, after in pairwise(hits)]


def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def tls_site(serve, routes, authority, name="127.0.0.1", **options):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(name, **options).configure_cert(context)
    return serve(routes, tls=context, address="127.0.0.1")
