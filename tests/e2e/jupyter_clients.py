"""Jupyter clients that reach a context through the bridge, by ZeroMQ or by WebSocket."""

import itertools
import json
import struct
import uuid

from jupyter_client import BlockingKernelClient
from websockets.sync.client import connect

import harness
from lone_kernel import TIMEOUT, Frontend, kernel_manager

V1 = "v1.kernel.websocket.jupyter.org"
PARTS = ("header", "parent_header", "metadata", "content")


def install_kernelspecs(prefix, *options):
    """Returns the folder for JUPYTER_PATH."""
    harness.run(harness.BINARY, "kernelspec", "install", "--prefix", prefix, *options)
    return prefix / "share/jupyter"


class Attached(Frontend):
    """jupyter_client on a connection file. It does not wait for the kernel to be ready."""

    def __init__(self, path):
        self.client = BlockingKernelClient()
        self.client.load_connection_file(path)
        self.client.start_channels(hb=False)


class Launched(Frontend):
    """jupyter_client on a kernel that it starts from an installed kernelspec."""

    def __init__(self, data_folder, cwd, env, name="cellbridge-python", **options):
        self.manager = kernel_manager(name, data_folder / "kernels", **options)
        self.manager.shutdown_wait_time = TIMEOUT
        self.manager.start_kernel(cwd=cwd, env=env)
        self.connect(self.manager)

    def restart(self, now=False):
        self.client.stop_channels()
        self.manager.restart_kernel(now=now)
        self.connect(self.manager)

    def __exit__(self, *_):
        super().__exit__()
        self.manager.shutdown_kernel()


def pack_v1(message):
    pieces = [message["channel"].encode(), *(json.dumps(message[part]).encode() for part in PARTS)]
    pieces += message["buffers"]
    offsets = list(itertools.accumulate(map(len, pieces), initial=8 * (len(pieces) + 2)))
    return struct.pack(f"<{len(offsets) + 1}Q", len(offsets), *offsets) + b"".join(pieces)


def unpack_v1(data):
    offsets = struct.unpack_from(f"<{int.from_bytes(data[:8], 'little')}Q", data, 8)
    channel, *pieces = (data[start:end] for start, end in itertools.pairwise(offsets))
    parts = {name: json.loads(piece) for name, piece in zip(PARTS, pieces, strict=False)}
    return parts | {"channel": channel.decode(), "buffers": pieces[len(PARTS) :]}


class Channels:
    """A kernel's WebSocket, in either framing."""

    def __init__(self, bridge, kernel_id, protocol=None):
        self.opening = connect(
            f"ws://127.0.0.1:{bridge.port}/api/kernels/{kernel_id}/channels",
            additional_headers={"Authorization": f"token {bridge.api_key}"},
            subprotocols=protocol and [protocol],
            max_size=None,
            ping_interval=None,
            open_timeout=100,  # The handshake may have to wake the sandbox.
            close_timeout=0,
            proxy=None,
        )
        self.protocol = protocol

    def frame(self, msg_type, content, channel="shell", msg_id=None):
        header = {"msg_id": msg_id or uuid.uuid4().hex, "msg_type": msg_type, "version": "5.3"}
        message = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
        message |= {"channel": channel, "buffers": []}
        return pack_v1(message) if self.socket.subprotocol else json.dumps(message)

    def send(self, msg_type, content, channel="shell"):
        msg_id = uuid.uuid4().hex
        self.socket.send(self.frame(msg_type, content, channel, msg_id))
        return msg_id

    def receive(self):
        data = self.socket.recv(TIMEOUT)
        return unpack_v1(data) if self.socket.subprotocol else harness.strict_json(data)

    def until(self, msg_type):
        while (message := self.receive())["header"]["msg_type"] != msg_type:
            pass
        return message

    def finish(self, msg_id):
        """The content of the messages about a request, in lists by type."""
        found = {}
        has_reply = is_idle = False
        while not (has_reply and is_idle):
            message = self.receive()
            if message["parent_header"].get("msg_id") != msg_id:
                assert message["channel"] == "iopub", f"another client's reply: {message}"
                continue
            found.setdefault(message["header"]["msg_type"], []).append(message["content"])
            has_reply |= message["channel"] != "iopub"
            is_idle |= message["content"].get("execution_state") == "idle"
        return found

    def execute(self, code):
        return self.finish(self.send("execute_request", {"code": code}))

    def text(self, code):
        return self.execute(code)["execute_result"][0]["data"]["text/plain"]

    def __enter__(self):
        self.socket = self.opening.__enter__()
        assert self.socket.subprotocol == self.protocol
        return self

    def __exit__(self, *_):
        self.socket.close()
