"""Lean callers. Each runs a cell, decodes all that comes back, and returns its text."""

import json
import socket
import uuid

import websocket
import zmq
from jupyter_client.session import Session

DEADLINE_S = 300


class HttpCaller:
    """One kept-alive connection to the bridge."""

    def __init__(self, bridge, sandbox=None):
        self.bridge = bridge
        self.socket = socket.create_connection(("127.0.0.1", bridge.port), DEADLINE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.reader = self.socket.makefile("rb", 2**18)
        self.use(sandbox)

    def use(self, sandbox):
        headers = sandbox.headers if sandbox else {"X-API-Key": self.bridge.api_key}
        self.headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)

    def post(self, path, fields):
        return self.post_bytes(path, json.dumps(fields).encode(), "application/json")

    def post_bytes(self, path, body, kind):
        self.send(path, body, kind)
        return self.read_reply()

    def send(self, path, body, kind):
        head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{self.headers}"
        head += f"Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n"
        self.socket.sendall(head.encode() + body)

    def read_reply(self):
        return b"".join(self.read_pieces())

    def read_pieces(self):
        status = self.reader.readline()
        length = None
        while (line := self.reader.readline()).strip():
            if line.lower().startswith(b"content-length:"):
                length = int(line[15:])
        pieces = self.read_chunks() if length is None else [self.reader.read(length)]
        assert status[9:10] == b"2", (status, *pieces)
        return pieces

    def read_chunks(self):
        while size := int(self.reader.readline(), 16):
            yield self.reader.read(size)
            self.reader.read(2)
        self.reader.read(2)

    def events(self, code, **fields):
        """Each is decoded as it arrives, as the peer's messages are."""
        self.send("/execute", json.dumps({"code": code, **fields}).encode(), "application/json")
        events, unfinished = [], []
        for piece in self.read_pieces():
            start = 0
            while end := piece.find(b"\n", start) + 1:
                events.append(json.loads(b"".join([*unfinished, piece[start:end]]).decode()))
                start, unfinished = end, []
            unfinished.append(piece[start:])
        return events

    def __call__(self, code, **fields):
        return "".join(
            event.get("text") or event.get("name", "") for event in self.events(code, **fields)
        )

    def close(self):
        self.reader.close()
        self.socket.close()


def execute_content(code):
    return {"code": code, "silent": False, "store_history": True, "allow_stdin": False}


def text_of(content):
    return content.get("text") or content.get("data", {}).get("text/plain") or content.get("ename")


class WebSocketCaller:
    """A kernel's channels on Jupyter Server, or on the bridge's gateway."""

    def __init__(self, port, token, kernel_id):
        self.session = uuid.uuid4().hex
        self.socket = websocket.create_connection(
            f"ws://127.0.0.1:{port}/api/kernels/{kernel_id}/channels?session_id={self.session}",
            header={"Authorization": f"token {token}"},
            timeout=DEADLINE_S,
            skip_utf8_validation=True,
            suppress_origin=True,
        )

    def contents(self, code):
        return self.exchange("execute_request", execute_content(code))

    def exchange(self, msg_type, content, has_reply=True):
        """Sends a message, and returns the contents of what is published in answer."""
        header = {"msg_id": uuid.uuid4().hex, "msg_type": msg_type, "version": "5.3"}
        header |= {"session": self.session, "username": "", "date": "2027-01-01T00:00:00Z"}
        request = {"channel": "shell", "header": header, "parent_header": {}, "metadata": {}}
        self.socket.send(json.dumps(request | {"content": content}))
        contents = []
        awaited = 1 + has_reply
        while awaited:
            message = json.loads(self.socket.recv_data()[1])
            if message["parent_header"].get("msg_id") != header["msg_id"]:
                continue
            if message["channel"] == "shell" or message["content"].get("execution_state") == "idle":
                awaited -= 1
            else:
                contents.append(message["content"])
        return contents

    def __call__(self, code):
        return "".join(text_of(content) or "" for content in self.contents(code))

    def close(self):
        self.socket.close()


class ClientCaller:
    """jupyter_client's blocking client."""

    def __init__(self, client):
        self.client = client
        client.start_channels()
        client.wait_for_ready(60)

    def __call__(self, code):
        texts = []
        self.client.execute_interactive(
            code,
            allow_stdin=False,
            timeout=DEADLINE_S,
            output_hook=lambda message: texts.append(text_of(message["content"]) or ""),
        )
        return "".join(texts)

    def close(self):
        self.client.stop_channels()


class ZmqCaller:
    """Bare sockets, for a kernel's own time with as little of a client's as Python allows."""

    def __init__(self, info):
        self.session = Session(key=info["key"])
        self.shell = zmq.Context.instance().socket(zmq.DEALER)
        self.iopub = zmq.Context.instance().socket(zmq.SUB)
        self.iopub.subscribe(b"")
        for channel, port in ((self.shell, "shell_port"), (self.iopub, "iopub_port")):
            channel.setsockopt(zmq.RECONNECT_IVL, 1)
            channel.setsockopt(zmq.RCVTIMEO, DEADLINE_S * 1000)
            joint = "-" if info.get("transport") == "ipc" else ":"
            channel.connect(f"{info.get('transport', 'tcp')}://{info['ip']}{joint}{info[port]}")
        # A subscription takes effect unannounced, so ask until something is published.
        while not self.iopub.poll(5):
            self.session.send(self.shell, "kernel_info_request", {})
            self.shell.recv_multipart()

    def __call__(self, code):
        request = self.session.send(self.shell, "execute_request", execute_content(code))
        wanted = request["header"]["msg_id"].encode()
        texts = []
        while True:
            frames = self.iopub.recv_multipart()
            parent, _, content = frames[frames.index(b"<IDS|MSG>") + 3 :][:3]
            if wanted in parent:
                content = json.loads(content)
                if content.get("execution_state") == "idle":
                    break
                texts.append(text_of(content) or "")
        self.shell.recv_multipart()
        return "".join(texts)

    def close(self):
        self.shell.close(0)
        self.iopub.close(0)
