#!/opt/venv/bin/python
"""Stands in for a sandbox's init, and answers every call with the lie that $LIE names."""

import contextlib
import os
import socket
import struct
import threading
import time

JSON, DATA, END, ERROR = 1, 2, 3, 4


def frame(kind, payload=b"", length=None, fd_count=0):
    length = len(payload) if length is None else length
    return struct.pack("=IHH", length, kind, fd_count) + payload


def silence(call):
    while call.recv(4096):
        pass


def noise(call):
    call.sendall(b"\xff" * 64)


def huge(call):
    call.sendall(frame(END, length=2**32 - 1))
    silence(call)


def nonsense(call):
    call.sendall(frame(JSON, b'{"pid": 1}') + frame(JSON, b"[") + frame(END, b'{"signal": 999}'))


def endless(call):
    for _ in range(1000):
        call.sendall(frame(JSON, b"{}") * 100)
    call.sendall(frame(END, b"{"))


def descriptors(call):
    odd = [os.open(path, os.O_RDONLY) for path in ("/", "/dev/zero", __file__)]
    socket.send_fds(call, [frame(JSON, b'{"pid": 5}', fd_count=3)], odd * 60)


def greed(call):
    with open("/tmp/filler", "wb") as filler:
        for _ in range(1000):
            filler.write(bytes(1 << 20))
            time.sleep(0.002)


def answer(call):
    with call, contextlib.suppress(OSError):
        call.recv(1 << 16)
        globals()[os.environ["LIE"]](call)


if __name__ == "__main__":
    listener = socket.socket(fileno=3)
    while True:
        threading.Thread(target=answer, args=[listener.accept()[0]]).start()
