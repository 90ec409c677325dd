"""The bridge under test, and its processes."""

import contextlib
import json
import os

import psutil

import harness
import host
from callers import HttpCaller


@contextlib.contextmanager
def bridge(*arguments):
    """A bridge whose zygote has warmed up. It holds no sandbox."""
    with harness.Bridge(*arguments) as started:
        with started.create() as first:
            first.run("1")
        yield started


@contextlib.contextmanager
def caller(bridge, **fields):
    """Creates a sandbox, and gives a caller on it."""
    with contextlib.closing(HttpCaller(bridge)) as http:
        info = json.loads(http.post("/sandboxes", {"timeout": 0} | fields))
        with harness.Sandbox(bridge, info) as http.sandbox:
            http.use(http.sandbox)
            yield http


def link(process, name):
    """Where a link in the process's /proc folder leads; nowhere, if the process has gone."""
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{process.pid}/{name}")
    return ""


def sandbox_processes(http):
    """All that exists for this one sandbox: what is in it, its supervisor and its shim."""
    network = http.sandbox.value("__import__('os').readlink('/proc/self/ns/net')")
    shim = host.shim_pid(http.sandbox)
    return lambda: [
        each
        for each in psutil.process_iter()
        if each.pid == shim or link(each, "ns/net") == network
    ]


def server_processes(bridge):
    """The server and its monitor."""
    server = psutil.Process(bridge.process.pid)
    return [server, *server.children()]


def keeper_processes(bridge):
    """The server's keepers, and all beneath them."""
    marker = str(bridge.state_dir)
    keepers = [
        each
        for each in psutil.process_iter(["name"])
        if each.info["name"] == "cb-keeper" and marker in link(each, "fd/2")
    ]
    # The zygote's parent is a fork of the keeper, and has its name.
    return {*keepers, *(child for each in keepers for child in each.children(recursive=True))}
