"""A DAP connection to debugpy's server, which runs in this process.

debugpy.listen would start an adapter process, on a port where anyone could attach and run code.
So the server is made to connect to us, and the port closes once it has.
"""

import functools
import io
import itertools
import json
import queue
import secrets
import socket
import threading
from collections.abc import Callable
from typing import Any

import debugpy

Fields = dict[str, Any]

_CONNECT_TIMEOUT_S = 30


def _read_message(stream: io.BufferedReader) -> Fields | None:
    length = 0
    while line := stream.readline().strip():
        name, _, value = line.partition(b":")
        length = int(value) if name.lower() == b"content-length" else length
    return json.loads(stream.read(length)) if length else None


def spare(thread: threading.Thread) -> threading.Thread:
    """Keeps debugpy from stopping the thread, or showing it."""
    vars(thread).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)
    return thread


class Connection:
    def __init__(self, on_event: Callable[[Fields], None]) -> None:
        self._on_event = on_event
        self._numbers = itertools.count(1)
        self._sending = threading.Lock()
        self._waiting: dict[int, queue.SimpleQueue[Fields]] = {}
        self._is_lost = False
        debugpy.configure(subProcess=False)
        token = secrets.token_hex()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            listener.settimeout(_CONNECT_TIMEOUT_S)
            connect = functools.partial(debugpy.connect, listener.getsockname(), access_token=token)
            # This lasts until the first configurationDone, and then has every thread traced.
            self.starter = spare(threading.Thread(target=connect, daemon=True))
            self.starter.start()
            self._socket, _ = listener.accept()
        self._socket.settimeout(None)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        spare(threading.Thread(target=self._read, name="debugger", daemon=True)).start()
        proof = self.ask("pydevdAuthorize", {"debugServerAccessToken": None})
        if proof.get("clientAccessToken") != token:
            self._socket.shutdown(socket.SHUT_RDWR)
            raise ConnectionError("another program took the debugger's connection")

    def send(self, command: str, arguments: Fields) -> queue.SimpleQueue[Fields]:
        """Returns where the response will be put. Any thread may call it."""
        seq = next(self._numbers)
        request = {"type": "request", "seq": seq, "command": command, "arguments": arguments}
        text = json.dumps(request).encode()
        answer = queue.SimpleQueue[Fields]()
        with self._sending:
            if self._is_lost:
                raise ConnectionError("debugpy has gone")
            self._waiting[seq] = answer
            self._socket.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(text), text))
        return answer

    def ask(self, command: str, arguments: Fields) -> Fields:
        """Returns the response's body."""
        response = self.send(command, arguments).get()
        if not response["success"]:
            raise RuntimeError(response.get("message") or f"{command} failed")
        return response.get("body") or {}

    def _read(self) -> None:
        try:
            with self._socket.makefile("rb") as stream:
                while message := _read_message(stream):
                    if message["type"] == "event":
                        self._on_event(message)
                    elif answer := self._waiting.pop(message["request_seq"], None):
                        answer.put(message)
        finally:
            with self._sending:
                self._is_lost = True
            for answer in self._waiting.values():
                answer.put({"success": False, "message": "debugpy has gone"})
