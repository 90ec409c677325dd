"""HTTP/1.1 over an `Io`, on kept-alive connections.

The standard library has no client for asyncio, and its blocking one takes longer over a reply than
the bridge takes to run a small cell.
"""

import os
import selectors
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from ._io import Channel, Io
from ._settings import Address
from .errors import BridgeUnavailableError, InvalidRequestError

_MAX_IDLE_CONNECTIONS = 64
_MAX_HEAD_BYTES = 256 * 1024
_COPIED_BODY_BYTES = 64 * 1024


class NotSentError(BridgeUnavailableError):
    """The request never left, so sending it again is safe."""


@dataclass(slots=True)
class Request:
    method: str
    target: str
    body: bytes | Iterable[bytes] = b""
    headers: Mapping[str, str] = field(default_factory=dict)
    # Whether carrying it out twice is the same as once.
    repeatable: bool = True


def _head(request: Request, address: Address) -> bytes:
    lines = [
        f"{request.method} {address.path_prefix}{request.target} HTTP/1.1",
        f"Host: {address.authority}",
        f"X-API-Key: {address.key}",
        f"Content-Length: {len(request.body)}"
        if isinstance(request.body, bytes)
        else "Transfer-Encoding: chunked",
    ]
    lines += [f"{name}: {value}" for name, value in request.headers.items()]
    text = "".join(lines)
    if "\r" in text or "\n" in text:
        raise InvalidRequestError("a key, a user's name or a file's metadata holds a line break")
    return ("\r\n".join(lines) + "\r\n\r\n").encode()


def _has_input(channel: Channel) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(channel.fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))


class Response:
    """A reply whose body is still to be read. Leaving its `with` block early disconnects."""

    def __init__(self, pool: "Pool", channel: Channel) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self._pool = pool
        self._channel = channel
        self._received = bytearray()
        self._left = 0  # of the body, or of the present chunk
        self._has_more_chunks = False
        self._is_reusable = False

    async def _receive(self) -> bytes:
        try:
            data = await self._channel.receive()
        except OSError as error:
            raise BridgeUnavailableError(f"lost the connection to the bridge: {error}") from error
        if not data:
            raise BridgeUnavailableError("the bridge closed the connection")
        return data

    async def _read_until(self, ending: bytes) -> str:
        while (end := self._received.find(ending)) < 0:
            if len(self._received) > _MAX_HEAD_BYTES:
                raise BridgeUnavailableError("the reply is not HTTP")
            self._received += await self._receive()
        text = self._received[:end].decode("latin-1")
        del self._received[: end + len(ending)]
        return text

    async def read_head(self) -> None:
        status_line, *lines = (await self._read_until(b"\r\n\r\n")).split("\r\n")
        if not status_line.startswith("HTTP/1."):
            raise BridgeUnavailableError("the reply is not HTTP")
        self.status = int(status_line[9:12])
        for line in lines:
            name, _, value = line.partition(":")
            self.headers[name.lower()] = value.strip()
        self._has_more_chunks = self.headers.get("transfer-encoding") == "chunked"
        self._left = 0 if self._has_more_chunks else int(self.headers.get("content-length", 0))
        self._is_reusable = self.status < 400 and self.headers.get("connection") != "close"

    async def _begin_chunk(self) -> None:
        # The line break that ends the chunk before reads as an empty line.
        size = await self._read_until(b"\r\n") or await self._read_until(b"\r\n")
        self._left = int(size.partition(";")[0], 16)
        if not self._left:
            while await self._read_until(b"\r\n"):
                pass
            self._has_more_chunks = False

    async def read_some(self) -> bytes:
        """The next bytes of the body, or none at its end."""
        if not self._left and self._has_more_chunks:
            await self._begin_chunk()
        if not self._left:
            return b""
        if self._received:
            data = bytes(self._received[: self._left])
            del self._received[: len(data)]
        else:
            # Most of a large body takes this way, on which it is not copied.
            data = await self._receive()
            self._received += data[self._left :]
            data = data[: self._left]
        self._left -= len(data)
        return data

    async def read(self) -> bytes:
        parts = []
        while data := await self.read_some():
            parts.append(data)
        return b"".join(parts)

    def __enter__(self) -> "Response":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._is_reusable and not (self._left or self._has_more_chunks or self._received):
            self._pool.keep(self._channel)
        else:
            self._channel.close()


class Pool:
    """Idle connections to one bridge. Any number of threads or tasks may share it."""

    def __init__(self, io: Io) -> None:
        self._io = io
        self._idle: list[Channel] = []
        self._pid = os.getpid()

    def keep(self, channel: Channel) -> None:
        if len(self._idle) < _MAX_IDLE_CONNECTIONS:
            self._idle.append(channel)
        else:
            channel.close()

    def _take_idle(self) -> Channel | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def close(self) -> None:
        while channel := self._take_idle():
            channel.close()

    async def _take(self, address: Address, must_be_open: bool) -> Channel:
        if self._pid != os.getpid():
            # After a fork, the parent goes on using these.
            self._idle, self._pid = [], os.getpid()
        while channel := self._take_idle():
            if channel.can_be_used_here() and not (must_be_open and _has_input(channel)):
                return channel
            channel.close()
        try:
            return await self._io.connect(address)
        except OSError as error:
            raise NotSentError(f"cannot reach the bridge at {address.url}: {error}") from error

    async def send(self, address: Address, request: Request) -> Response:
        head = _head(request, address)
        channel = await self._take(address, must_be_open=not request.repeatable)
        try:
            for part in _parts(head, request.body):
                if not await _try_to_send(channel, part):
                    break
            response = Response(self, channel)
            await response.read_head()
        except BaseException:
            channel.close()
            raise
        return response


def _parts(head: bytes, body: bytes | Iterable[bytes]) -> Iterable[bytes]:
    if isinstance(body, bytes):
        yield from (head + body,) if len(body) < _COPIED_BODY_BYTES else (head, body)
        return
    yield head
    for chunk in filter(None, body):
        yield b"%x\r\n%b\r\n" % (len(chunk), chunk)
    yield b"0\r\n\r\n"


async def _try_to_send(channel: Channel, data: bytes) -> bool:
    """A bridge that refuses a body stops reading it, and its reply then says why."""
    try:
        await channel.send(data)
    except OSError:
        return False
    return True
