"""Who we say we are to each host. Secrets are read on the driver, and go only where they were meant for."""

import base64
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import lakecrawl
from lakecrawl import plugins
from lakecrawl.errors import CrawlError
from lakecrawl.fetcher.exchange import ACCEPT_ENCODING
from lakecrawl.settings.schema import FetchSettings, HostSettings, Settings
from lakecrawl.urls.hosts import closest_name, host_of


@dataclass(frozen=True)
class Login:
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    prepare_session: Callable[[Any], object] | None = None
    signed_in: bool = False


class Identity:
    def __init__(self, settings: Settings, seed_origins: Iterable[str] = ()) -> None:
        contact = f" (+{settings.agent.contact})" if settings.agent.contact else ""
        self._common = {
            "User-Agent": f"{settings.agent.name}/{lakecrawl.__version__}{contact}",
            "Accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8",
            "Accept-Encoding": ACCEPT_ENCODING,
        }
        self._hosts = settings.hosts
        self._logins = {name: _login(name, host) for name, host in settings.hosts.items()}
        self._seed_origins = {origin for origin in seed_origins if self._name_for(origin + "/")}

    def host_settings(self, origin: str) -> HostSettings:
        name = self._name_for(origin + "/")
        return self._hosts[name] if name else HostSettings()

    def login_for(self, origin: str) -> Login:
        url = origin + "/"
        name = self._name_for(url)
        if name is None:
            return Login(self._common)
        headers = self._common | {header.title(): value for header, value in self._hosts[name].headers.items()}
        # A link or redirect must not take a secret to plain http or another port, unless the user wrote it so.
        named_with_port = name != host_of(f"http://{name}/")
        if origin == f"https://{host_of(url)}" or named_with_port or origin in self._seed_origins:
            login = self._logins[name]
            return Login(headers | login.headers, login.prepare_session, self._hosts[name].has_credentials)
        return Login(headers)

    def _name_for(self, url: str) -> str | None:
        return closest_name(url, self._hosts)


def proxy_url(settings: FetchSettings) -> str | None:
    if not settings.proxy or not settings.proxy_auth_env:
        return settings.proxy
    user, _, password = _secret(settings.proxy_auth_env, "fetch.proxy_auth_env").partition(":")
    return settings.proxy.replace("//", f"//{quote(user, safe='')}:{quote(password, safe='')}@")


def _login(name: str, host: HostSettings) -> Login:
    section = f'hosts."{name}"'
    headers = {header.title(): _secret(variable, section) for header, variable in host.headers_env.items()}
    if host.cookies_env:
        headers["Cookie"] = _secret(host.cookies_env, section)
    if host.basic_env:
        headers["Authorization"] = "Basic " + base64.b64encode(_secret(host.basic_env, section).encode()).decode()
    if host.bearer_env:
        headers["Authorization"] = "Bearer " + _secret(host.bearer_env, section)
    headers = {header: value.encode().decode("latin-1") for header, value in headers.items()}
    return Login(headers, plugins.load(host.session))


def _secret(variable: str, where: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not value:
        raise CrawlError(f"the environment variable {variable} is not set", where=where, fix=f"export {variable}=...")
    if re.search(r"[\x00-\x1f]", value):
        raise CrawlError(f"the environment variable {variable} must hold one line of text", where=where)
    return value
