"""Serve a benchmark web with nginx on loopback, and read its log."""

import shutil
import socket
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.web import Web

CONF = """
{modules}
worker_rlimit_nofile 20000;
daemon off; master_process off; pid nginx.pid; error_log error.log;
events {{ worker_connections 16000; }}
http {{
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  log_format urls 'http://$server_addr:$server_port$request_uri';
  access_log access.log urls;
  default_type text/html; charset utf-8; sendfile on; keepalive_requests 1000000;
  server {{
    {listen}
    {site}
    gzip_static always;
    location = /robots.txt {{ default_type text/plain; return 200 "User-agent: *\\nDisallow: /private/\\n"; }}
  }}
}}
"""
PLAIN = "root sites/$server_addr; location = / { rewrite ^ /index.html break; }"
# Every address serves the first host's pages, a tenth of a second late.
DISTANT = """root sites/127.0.1.1; ssl_certificate server.pem; ssl_certificate_key server.pem;
    location / { echo_sleep 0.1; echo_exec @page; }
    location @page { rewrite ^/$ /index.html break; }"""
ECHO_MODULE = "load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;"


@contextmanager
def serve(web: Web, *, distant: bool = False) -> Iterator[None]:
    program = shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")
    if not program:
        raise SystemExit("nginx is missing: apt-get install nginx-light")
    folder = Path(web.folder)
    listen = " ".join(f"listen {web.address(host)}:{web.port}{' ssl' * distant};" for host in range(web.hosts))
    (folder / "nginx.conf").write_text(
        CONF.format(listen=listen, site=DISTANT if distant else PLAIN, modules=ECHO_MODULE * distant)
    )
    (folder / "access.log").write_text("")
    server = subprocess.Popen([program, "-p", web.folder, "-c", "nginx.conf", "-e", "error.log"])
    try:
        while not _accepts(web):
            if server.poll() is not None:
                raise SystemExit(f"nginx did not start: see {folder / 'error.log'}")
            time.sleep(0.1)
        yield
    finally:
        server.terminate()
        server.wait()


def _accepts(web: Web) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((web.address(0), web.port)) == 0


def page_requests(web: Web) -> Counter[str]:
    lines = Path(web.folder, "access.log").read_text().split()
    return Counter(url for url in lines if not url.endswith(("/robots.txt", "/sitemap.xml")))


def check_each_page_once(web: Web, crawler: str) -> None:
    expected = Counter(web.urls())
    seen = page_requests(web)
    if seen != expected:
        missed, extra = expected - seen, seen - expected
        raise SystemExit(f"{crawler} missed {missed.total()} pages and made {extra.total()} needless requests")
