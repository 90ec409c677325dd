"""The only operations in which the blocking and the asyncio client differ.

All other logic is written once, as coroutines over an `Io`. With `BlockingIo` none of them ever
suspends, so `run_to_end` can run one without an event loop.
"""

import socket
import threading
import time
from collections.abc import Coroutine
from functools import cache
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

if TYPE_CHECKING:
    import ssl

T = TypeVar("T")

CONNECT_TIMEOUT_S = 15
# Streams carry keepalives, so a bridge that is silent for this long has hung.
SILENCE_TIMEOUT_S = 600
RECEIVE_BYTES = 120 * 1024


class Channel(Protocol):
    """A connection. Every failure is an OSError."""

    async def start_tls(self, host: str) -> None: ...

    async def send(self, data: bytes) -> None: ...

    async def receive(self) -> bytes:
        """Some bytes, or none at the end."""

    def fileno(self) -> int: ...

    def can_be_used_here(self) -> bool: ...

    def close(self) -> None: ...


class Task(Protocol):
    async def wait(self, timeout: float | None) -> None:
        """Until it ends or the time is up. Called by the task itself, it returns at once."""


class Io(Protocol):
    async def connect(self, host: str, port: int) -> Channel: ...

    async def sleep(self, seconds: float) -> None: ...

    def start(self, work: Coroutine[Any, Any, None]) -> Task:
        """Runs `work` in the background."""


@cache
def tls_context() -> "ssl.SSLContext":
    import ssl

    return ssl.create_default_context()


def run_to_end(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    work.close()
    raise TypeError("an async callback needs AsyncCodeInterpreter")


class _BlockingChannel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection

    async def start_tls(self, host: str) -> None:
        self._socket.settimeout(CONNECT_TIMEOUT_S)
        self._socket = tls_context().wrap_socket(self._socket, server_hostname=host)
        self._socket.settimeout(SILENCE_TIMEOUT_S)

    async def send(self, data: bytes) -> None:
        self._socket.sendall(data)

    async def receive(self) -> bytes:
        return self._socket.recv(RECEIVE_BYTES)

    def fileno(self) -> int:
        return self._socket.fileno()

    def can_be_used_here(self) -> bool:
        return True

    def close(self) -> None:
        self._socket.close()

    __del__ = close


class _Thread:
    def __init__(self, work: Coroutine[Any, Any, None]) -> None:
        self._thread = threading.Thread(target=run_to_end, args=(work,), daemon=True)
        self._thread.start()

    async def wait(self, timeout: float | None) -> None:
        if threading.current_thread() is not self._thread:
            self._thread.join(timeout)


class BlockingIo:
    async def connect(self, host: str, port: int) -> Channel:
        connection = socket.create_connection((host, port), CONNECT_TIMEOUT_S)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(SILENCE_TIMEOUT_S)
        return _BlockingChannel(connection)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def start(self, work: Coroutine[Any, Any, None]) -> Task:
        return _Thread(work)
