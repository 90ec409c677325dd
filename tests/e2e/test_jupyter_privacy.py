"""Who can read a kernel's outputs over TCP, alone or through a kernelspec."""

import contextlib
import os
import select
import socket

import pytest

import harness
from jupyter_clients import Launched, install_kernelspecs
from lone_kernel import TIMEOUT, LoneKernel

STRANGER = 54321
GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
READY = b"\x04\x19\x05READY\x0bSocket-Type\0\0\0\x03SUB"
SUBSCRIBE_TO_ALL = b"\x00\x01\x01"
# The first version of ZeroMQ's protocol has no handshake, and its subscribers get everything.
OLDEST_GREETING = b"\x01\x00"


@pytest.fixture(params=["alone", "kernelspec"])
def start(request, tmp_path):
    if request.param == "alone":
        return lambda **options: LoneKernel(tmp_path, **options)
    env = request.getfixturevalue("bridge").env
    specs = install_kernelspecs(tmp_path / ".prefix")
    return lambda **options: Launched(specs, tmp_path, env, **options)


def subscribe(kernel, uid=None, oldest=False):
    """Speaks ZeroMQ without keys, on a socket that belongs to `uid`, until welcomed or cut off."""
    own = os.geteuid()
    os.seteuid(own if uid is None else uid)
    try:
        connection = socket.socket()
    finally:
        os.seteuid(own)
    connection.settimeout(TIMEOUT)
    connection.connect(("127.0.0.1", kernel.manager.iopub_port))
    steps = [(GREETING + READY, b"READY"), (SUBSCRIBE_TO_ALL, b"iopub_welcome")]
    with contextlib.suppress(ConnectionError):
        for said, awaited in [(OLDEST_GREETING, b"iopub_welcome")] if oldest else steps:
            connection.sendall(said)
            heard = b""
            while awaited not in heard and (more := connection.recv(4096)):
                heard += more
    return connection


def hears_a_secret(kernel, connection):
    kernel.run("print('the secret')")
    heard = b""
    with connection, contextlib.suppress(ConnectionError):
        while b"the secret" not in heard and select.select([connection], [], [], TIMEOUT)[0]:
            if not (more := connection.recv(65536)):
                break
            heard += more
    return b"the secret" in heard


@pytest.mark.full
def test_by_default_another_user_cannot_subscribe(start):
    assert harness.IS_ROOT, "only root can make a socket for another user"
    with start() as kernel:
        assert not hears_a_secret(kernel, subscribe(kernel, STRANGER))
        assert not hears_a_secret(kernel, subscribe(kernel, STRANGER, oldest=True))
        assert hears_a_secret(kernel, subscribe(kernel))


def test_with_curve_only_those_with_the_key_can(start):
    with start(transport_encryption="required") as kernel:
        assert kernel.run("print(6 * 7)").stream() == "42\n"
        assert not hears_a_secret(kernel, subscribe(kernel))
        kernel.client.stop_channels()
        kernel.manager.restart_kernel()
        kernel.connect(kernel.manager)
        assert kernel.run("6 * 7").text == "42"
