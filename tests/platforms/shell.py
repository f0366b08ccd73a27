import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.helpers import ROOT

BIN = Path(sys.executable).parent


def environment(**more):
    """As in a new shell with the project's environment active."""
    inherited = {k: v for k, v in os.environ.items() if "SPARK" not in k and k != "PYTHONPATH"}
    path = [str(BIN), os.environ["PATH"], os.path.dirname(os.environ.get("UV", ""))]
    return (
        inherited
        | {"PATH": os.pathsep.join(path), "SPARK_LOCAL_IP": "127.0.0.1"}
        | {k: str(v) for k, v in more.items()}
    )


def shell(script, cwd=ROOT, **variables):
    done = subprocess.run(
        ["bash", "-euc", script], cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=1500
    )
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout + done.stderr


@contextmanager
def background(*command, **variables):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(list(map(str, command)), env=environment(**variables), **quiet)
    try:
        yield process
    finally:
        for started in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                started.kill()
        process.wait()


def wait_until(condition, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def wait_for_port(port):
    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listens)
