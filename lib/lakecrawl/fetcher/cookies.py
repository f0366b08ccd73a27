"""Cookies that last for one visit to a host, in memory only."""

import urllib.request
from email.message import Message
from http.cookiejar import CookieJar
from types import SimpleNamespace
from typing import Any

MAX_COOKIES = 180  # as browsers allow a domain
MAX_COOKIE_BYTES = 4096


class Cookies:
    def __init__(self) -> None:
        self._jar = CookieJar()

    def remember(self, url: str, set_cookie_lines: list[str]) -> None:
        headers = Message()
        for line in set_cookie_lines:
            if len(line) <= MAX_COOKIE_BYTES:
                headers["Set-Cookie"] = line
        reply: Any = SimpleNamespace(info=lambda: headers)
        self._jar.extract_cookies(reply, urllib.request.Request(url))
        for cookie in list(self._jar)[:-MAX_COOKIES]:
            self._jar.clear(cookie.domain, cookie.path, cookie.name)

    def header_for(self, url: str) -> str | None:
        request = urllib.request.Request(url)
        self._jar.add_cookie_header(request)
        return request.get_header("Cookie")
