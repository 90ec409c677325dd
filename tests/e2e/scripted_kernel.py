"""A foreign Jupyter kernel that says whatever its cells tell it to. It runs inside a sandbox.

A cell is Python with `publish`, `send`, `receive`, `sockets` and `turn` in scope. Unless it clears
them, turn['reply'] and turn['idle'] are sent after it.
"""

import ctypes
import hmac
import json
import sys
import time
import uuid
from functools import partial
from pathlib import Path

PUB, ROUTER, SNDMORE, SNDHWM, ROUTER_MANDATORY = 1, 6, 2, 23, 33
DELIMITER = b"<IDS|MSG>"

zmq = ctypes.CDLL("libzmq.so.5")
zmq.zmq_ctx_new.restype = zmq.zmq_socket.restype = ctypes.c_void_p
config = json.loads(Path(sys.argv[1]).read_text())
context = ctypes.c_void_p(zmq.zmq_ctx_new())
turn = {}


def patiently(attempt):
    """Repeats a C call until it succeeds."""
    for _ in range(12_000):
        if attempt() >= 0:
            return
        time.sleep(0.005)
    raise TimeoutError


def set_option(socket, option, value):
    zmq.zmq_setsockopt(socket, option, ctypes.byref(ctypes.c_int(value)), ctypes.c_size_t(4))


def bind(name, kind):
    socket = ctypes.c_void_p(zmq.zmq_socket(context, kind))
    set_option(socket, SNDHWM, 0)
    assert zmq.zmq_bind(socket, f"tcp://127.0.0.1:{config[name + '_port']}".encode()) == 0
    return socket


sockets = {
    name: bind(name, PUB if name == "iopub" else ROUTER) for name in ("iopub", "stdin", "shell")
}
# A prompt then waits for the supervisor to connect, and is not dropped.
set_option(sockets["stdin"], ROUTER_MANDATORY, 1)


def receive(name):
    """The route, header and content of the next message."""
    room = ctypes.create_string_buffer(1 << 16)
    frames = []
    while len(frames) < 7:
        size = zmq.zmq_recv(sockets[name], room, ctypes.c_size_t(len(room)), 0)
        frames += [room.raw[:size]] if size >= 0 else []
    return frames[0], frames[3], json.loads(frames[6])


def send(name, kind, content, key=config["key"], metadata=b"{}"):
    header = json.dumps({"msg_id": str(uuid.uuid4()), "msg_type": kind}).encode()
    body = content if isinstance(content, bytes) else json.dumps(content).encode()
    parts = [header, turn["header"], metadata, body]
    signature = hmac.new(key.encode(), b"".join(parts), "sha256").hexdigest().encode()
    frames = [turn["route"], DELIMITER, signature, *parts]
    for index, frame in enumerate(frames, 1):
        more = SNDMORE if index < len(frames) else 0
        patiently(partial(zmq.zmq_send, sockets[name], frame, ctypes.c_size_t(len(frame)), more))


def publish(kind, content, **options):
    send("iopub", kind, content, **options)


while True:
    turn["route"], turn["header"], request = receive("shell")
    turn |= {"reply": {"status": "ok"}, "idle": True}
    publish("status", {"execution_state": "busy"})
    try:
        exec(request.get("code", ""))
    except KeyboardInterrupt:
        turn["reply"] = {"status": "abort"}
    if turn["reply"]:
        send(
            "shell",
            json.loads(turn["header"])["msg_type"].replace("request", "reply"),
            turn["reply"],
        )
    if turn["idle"]:
        publish("status", {"execution_state": "idle"})
