"""A small site about lakes, served on loopback for the demo and the notebooks."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

# path: title, text, links
PAGES = {
    "/": (
        "A field guide to lakes",
        "Lakes hold most of the liquid fresh water on the surface of the Earth. This guide covers four of them.",
        ["/lakes/", "/science/", "/zh/", "/old-guide", "/drafts/notes", "https://example.org/"],
    ),
    "/lakes/": (
        "Lakes",
        "Four lakes on four continents, from the deepest to the highest that large ships can sail.",
        ["/lakes/baikal", "/lakes/tanganyika", "/lakes/superior", "/lakes/titicaca", "/lakes/atlantis"],
    ),
    "/lakes/baikal": (
        "Lake Baikal",
        "Baikal fills a rift in Siberia and is the deepest lake of all. Oxygen reaches its floor. Ice covers it "
        "for about five months of the year.",
        ["/science/rifts", "/science/oxygen", "/science/ice"],
    ),
    "/lakes/tanganyika": (
        "Lake Tanganyika",
        "Tanganyika lies in the East African rift. Its deep water never mixes with the surface, so it has no oxygen.",
        ["/science/rifts", "/science/oxygen", "/lakes/baikal"],
    ),
    "/lakes/superior": (
        "Lake Superior",
        "Glaciers carved the basin of Superior, the largest of the Great Lakes. In cold winters ice covers most of it.",
        ["/science/ice", "/lakes/baikal"],
    ),
    "/lakes/titicaca": (
        "Lake Titicaca",
        "Titicaca lies about 3,800 metres up in the Andes. Most of its water leaves by evaporation.",
        ["/lakes/"],
    ),
    "/science/": (
        "How lakes work",
        "Where basins come from, and what the seasons do to the water in them.",
        ["/science/rifts", "/science/oxygen", "/science/ice"],
    ),
    "/science/rifts": (
        "Rift lakes",
        "Where a continent pulls apart, the ground between the faults sinks and fills with water.",
        ["/lakes/baikal", "/lakes/tanganyika"],
    ),
    "/science/oxygen": (
        "Oxygen and mixing",
        "Wind and cooling carry oxygen down. A lake that stays in layers runs out of oxygen at the bottom.",
        ["/lakes/baikal", "/science/ice"],
    ),
    "/science/ice": (
        "Ice",
        "Fresh water is densest at four degrees, so a lake freezes from the top. Under the ice, oxygen slowly falls.",
        ["/science/oxygen"],
    ),
    "/zh/": ("湖泊指南", "贝加尔湖是世界上最深的湖泊。本页使用 GBK 编码。", ["/lakes/baikal"]),
    "/drafts/notes": ("Drafts", "robots.txt keeps crawlers away from this page.", []),
}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self) -> None:
        if self.path == "/robots.txt":
            self._answer(200, b"User-agent: *\nDisallow: /drafts/\n", {"Content-Type": "text/plain"})
        elif self.path == "/old-guide":
            self._answer(301, b"", {"Location": "/lakes/"})
        elif self.path in PAGES:
            title, text, links = PAGES[self.path]
            charset = "gbk" if self.path == "/zh/" else "utf-8"
            items = "".join(f'<li><a href="{link}">{PAGES.get(link, [link])[0]}</a>' for link in links)
            page = f'<!doctype html><meta charset="{charset}"><title>{title}</title><nav><a href="/">Home</a></nav>'
            page += f"<article><h1>{title}</h1><p>{text}</p></article><nav><ul>{items}</ul></nav>"
            self._answer(200, page.encode(charset), {"Content-Type": "text/html"})
        else:
            self._answer(404, b"Not found", {})

    def _answer(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Quiet."""


class DemoSite:
    """Serves from the moment it is made until `close`."""

    def __init__(self) -> None:
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
