"""Files and commands, beside the same work on the host."""

import json
import os
import shlex
import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

import ours
import peers
from measure import Bound, Row, medians_in_turns, timed_ms

GIB = 2**30


def upload(http, source):
    head = f"POST /files?path=big HTTP/1.1\r\nHost: 127.0.0.1\r\n{http.headers}"
    head += f"Content-Type: application/octet-stream\r\nContent-Length: {GIB}\r\n\r\n"
    http.socket.sendall(head.encode())
    with source.open("rb") as file:
        http.socket.sendfile(file)
    http.read_reply()


def download(sandbox, target):
    connection, response = sandbox.bridge.open("GET", "/files?path=big", None, sandbox.headers)
    block = memoryview(bytearray(2**16))
    with target.open("wb") as file:
        while size := response.readinto(block):
            file.write(block[:size])
        assert file.tell() == GIB
    connection.close()


def files(bridge, http):
    source, target = bridge.home / "source", bridge.home / "target"
    source.write_bytes(os.urandom(2**20) * 1024)
    os.sync()

    def copy():
        subprocess.run(["cp", "--reflink=never", source, target], check=True)
        subprocess.run(["sync", target], check=True)

    server = psutil.Process(bridge.process.pid)
    before = server.memory_info().rss
    actions = [lambda: upload(http, source), lambda: download(http.sandbox, target), copy]
    samples = [[], [], []]
    for _ in range(5):
        http("!rm -f big")
        for action, taken in zip(actions, samples, strict=True):
            # Each starts with no old file to free, and with memory that was just in use: a
            # virtual machine's other pages cost far more to touch.
            copy()
            target.unlink()
            os.sync()
            taken.append(timed_ms(action))
    up, down, copied = map(statistics.median, samples)
    yield Row("upload 1 GiB", up, "`cp` and `sync`", copied, 0.5)
    yield Row("download 1 GiB", down, "`cp` and `sync`", copied, 0.5)
    grown = max(0, server.memory_info().rss - before) / 2**20
    yield Bound("the server's growth over those transfers", grown, 16, "MB")


def commands(http):
    argv = ["/bin/bash", "-l", "-c", "true"]
    message = json.dumps({"process": {"cmd": argv[0], "args": argv[1:]}, "stdin": False}).encode()
    body = struct.pack(">BI", 0, len(message)) + message

    def mine():
        reply = http.post_bytes("/process.Process/Start", body, "application/connect+json")
        assert b'"exited":true' in reply, reply

    # No profile, so that the host's own does not count against it.
    def theirs():
        subprocess.run([argv[0], "--noprofile", *argv[1:]], env=peers.ENV, check=True)

    in_sandbox, on_host = medians_in_turns([mine, theirs], 300)
    yield Row(
        "the command `true`", in_sandbox, "the host", on_host, round(on_host / (2 * on_host + 1), 2)
    )


READ_ALL = """
import pathlib, time
def read_all(folder):
    paths = list(pathlib.Path(folder).iterdir())
    start = time.perf_counter()
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            while file.read(2**20):
                pass
    return (time.perf_counter() - start) * 1000
"""


def mounted_reads():
    cases = [("512 MiB", 1, 2**29), ("10,000 small files", 10_000, 4096)]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as top:
        for name, count, size in cases:
            Path(top, name).mkdir()
            for index in range(count):
                Path(top, name, str(index)).write_bytes(os.urandom(size))
        os.sync()
        mounts = [{"hostPath": top, "path": "/data"}]
        with ours.bridge("--allow-mount", top) as bridge, bridge.create(mounts=mounts) as sandbox:
            for name, _, _ in cases:
                inside, outside = [], []
                for _ in range(7):
                    # A new process on each side, so that only the way to the files differs.
                    script = f"{READ_ALL}print(read_all(__import__('sys').argv[1]))"
                    command = shlex.join(["python", "-c", script, f"/data/{name}"])
                    inside.append(float(sandbox.shell(command)[1]))
                    command = [sys.executable, "-c", script, f"{top}/{name}"]
                    outside.append(float(subprocess.check_output(command)))
                mine, theirs = statistics.median(inside), statistics.median(outside)
                yield Row(f"read {name} in a mounted folder", mine, "the host", theirs, 0.8)


def rows():
    with ours.bridge() as bridge, ours.caller(bridge) as http:
        yield from commands(http)
        yield from files(bridge, http)
    yield from mounted_reads()
