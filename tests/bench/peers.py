"""The peers, each set up to be as fast as it can be, on the same Python and libraries."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import urllib.request
import uuid
from pathlib import Path

import psutil
from jupyter_client import BlockingKernelClient
from jupyter_client.connect import write_connection_file

import harness
from callers import ClientCaller, WebSocketCaller, ZmqCaller

IPYKERNEL = [sys.executable, "-m", "ipykernel_launcher", "--HistoryManager.enabled=False"]
XEUS_PYTHON = [sys.executable, "-m", "xpython_launcher"]
BASH_KERNEL = [sys.executable, "-m", "bash_kernel"]
# The bridge hands its kernels a clean environment, and the peers get the same.
ENV = {"PATH": os.environ["PATH"], "HOME": tempfile.mkdtemp(), "LANG": "C.UTF-8"}

SERVER_CONFIG = """
from jupyter_server.services.kernels.websocket import KernelWebsocketHandler as Handler
opened = Handler.open
def open_without_nagle(self, *arguments, **options):
    self.set_nodelay(True)
    return opened(self, *arguments, **options)
Handler.open = open_without_nagle
c.ZMQChannelsWebsocketConnection.limit_rate = False
unused = ("jupyterlab", "jupyter_lsp", "notebook_shim", "jupyter_server_terminals")
c.ServerApp.jpserver_extensions = dict.fromkeys(unused, False)
c.ServerApp.tornado_settings = {"websocket_max_message_size": 2**30, "websocket_ping_interval": 0}
c.ServerApp.allow_root = True
c.IdentityProvider.token = "bench"
"""


@contextlib.contextmanager
def running(argv, env=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen(argv, env=ENV | (env or {}), cwd=ENV["HOME"], **quiet)
    try:
        yield process
    finally:
        family = [process, *process.children(recursive=True)]
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait()


@contextlib.contextmanager
def kernel(argv, env=None, bare=True, ipc=False):
    """Starts a kernel, and gives a caller on it. "{connection_file}" in argv is filled in."""
    path = f"{ENV['HOME']}/kernel-{uuid.uuid4()}.json"
    where = {"transport": "ipc", "ip": path} if ipc else {"ip": "127.0.0.1"}
    _, info = write_connection_file(path, key=b"bench", **where)
    if not any("{connection_file}" in argument for argument in argv):
        argv = [*argv, "-f", path]
    with running([each.replace("{connection_file}", path) for each in argv], env) as process:
        caller = ZmqCaller(info | {"key": b"bench"}) if bare else attach(path)
        caller.process = process
        with contextlib.closing(caller):
            yield caller


def attach(connection_file):
    client = BlockingKernelClient(connection_file=connection_file)
    client.load_connection_file()
    return ClientCaller(client)


class JupyterServer:
    def __init__(self, port, process):
        self.port = port
        self.process = process

    def request(self, path, fields=None):
        body = None if fields is None else json.dumps(fields).encode()
        headers = {"Authorization": "token bench"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.port}{path}", body, headers)
        with urllib.request.urlopen(request) as reply:
            return json.load(reply)

    def is_up(self):
        with contextlib.suppress(OSError):
            return self.request("/api/status")

    def new_kernel(self):
        """The arguments of a WebSocketCaller on it."""
        return self.port, "bench", self.request("/api/kernels", {"name": "bench"})["id"]

    def new_caller(self):
        return WebSocketCaller(*self.new_kernel())


@contextlib.contextmanager
def jupyter_server():
    home = Path(ENV["HOME"])
    spec = home / ".local/share/jupyter/kernels/bench/kernel.json"
    spec.parent.mkdir(parents=True, exist_ok=True)
    argv = [*IPYKERNEL, "-f", "{connection_file}"]
    spec.write_text(json.dumps({"argv": argv, "display_name": "bench", "language": "python"}))
    (home / "server.py").write_text(SERVER_CONFIG)
    port = harness.free_port()
    options = ["--ip=127.0.0.1", f"--port={port}", f"--config={home}/server.py"]
    with running([sys.executable, "-m", "jupyter_server", *options]) as process:
        server = JupyterServer(port, process)
        harness.wait_until(server.is_up, "Jupyter Server")
        yield server
