"""What the sites share: a temporary folder, child processes, PHP's server and its request log."""

import os
import secrets
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import requests

HERE = Path(__file__).parent
HOST = "127.0.0.1"


class Request(NamedTuple):
    method: str
    path: str
    status: int


class RealSite:
    """A context manager that installs a site, serves it, and then stops and removes it.

    `pages` maps each real page's marker word to its URL. `listings` has the URLs of the pages that list others.
    `cookie` is the Cookie header of a signed-in administrator, where the software has one.
    """

    packages: tuple[str, ...] = ()

    def install(self):
        """Install and fill the site, call `serve`, and set `pages`, `listings` and `cookie`."""
        raise NotImplementedError

    def __enter__(self):
        require(self.packages)
        with ExitStack() as self._cleanup:
            self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="real-site-")))
            self.request_log = self.folder / "requests.log"
            self.port = free_port()
            self.origin = f"http://{HOST}:{self.port}"
            self.url = self.origin + "/"
            self.password = secrets.token_hex(12)
            self.pages, self.listings, self.cookie = {}, [], None
            self.install()
            self.reset_requests()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *error):
        self._cleanup.close()

    @property
    def requests(self):
        """The requests that the server has answered since the last reset."""
        self._wait_until_idle()
        lines = (line.split(" ") for line in self.request_log.read_text(errors="replace").splitlines())
        return [Request(method, path, int(status)) for method, path, status in lines]

    def reset_requests(self):
        self._wait_until_idle()
        self.request_log.write_text("")

    def _wait_until_idle(self):
        # A request is logged when its script ends, which may be after its response. The server takes one at a time.
        self.get(self.url + ".idle")

    def get(self, url, *, cookie=None):
        """Request a URL without following redirects."""
        with browser() as client:
            return client.get(url, headers={"Cookie": cookie}, allow_redirects=False, timeout=60)

    def start(self, command, *, ready, env=None):
        """Start a server, and wait until it accepts connections at `ready`: a socket's path, or a host and port."""
        log = self.folder / f"{Path(command[0]).name}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment(env), cwd=self.folder
            )
        self._cleanup.callback(stop, process)
        deadline = time.monotonic() + 60
        while not accepts(ready):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.05)

    def php(self, *arguments):
        """The command for a PHP that sends no mail and keeps its files in the site's folder."""
        options = {"sendmail_path": "/bin/true", "session.save_path": self.folder, "sys_temp_dir": self.folder}
        return ["php", *(f"-d{name}={value}" for name, value in options.items()), *map(str, arguments)]

    def serve(self, root, *, rewrite=False, env=None):
        """Serve a folder. With `rewrite`, index.php answers for the paths that are not files."""
        env = {"REQUEST_LOG": self.request_log, "REWRITE_TO_INDEX": int(rewrite), **(env or {})}
        command = self.php("-S", f"{HOST}:{self.port}", "-t", root, HERE / "router.php")
        self.start(command, ready=(HOST, self.port), env=env)


def require(packages):
    """Fail unless these Debian packages are installed."""
    try:
        query = ["dpkg-query", "--show", "--showformat=${Package} ${db:Status-Status}\n", *packages]
        found = subprocess.run(query, capture_output=True, text=True).stdout.splitlines()
    except FileNotFoundError:
        found = []
    if missing := " ".join(name for name in packages if f"{name} installed" not in found):
        raise RuntimeError(f"Debian packages are missing. Run: apt-get install --no-install-recommends {missing}")


def environment(extra):
    return {
        "PATH": os.environ["PATH"],
        "LANG": "C.UTF-8",
        **{name: str(value) for name, value in (extra or {}).items()},
    }


def run(command, *, env=None, **options):
    """Run a command and return its output. A failure shows the output."""
    done = subprocess.run(command, capture_output=True, text=True, timeout=180, env=environment(env), **options)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def stop(process):
    process.terminate()
    try:
        process.wait(20)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def accepts(address):
    with socket.socket(socket.AF_UNIX if isinstance(address, str) else socket.AF_INET) as probe:
        return probe.connect_ex(address) == 0


def browser():
    """An HTTP client that keeps cookies and uses no proxy."""
    client = requests.Session()
    client.trust_env = False
    return client


def cookie_header(client):
    return "; ".join(f"{name}={value}" for name, value in {c.name: c.value for c in client.cookies}.items())
