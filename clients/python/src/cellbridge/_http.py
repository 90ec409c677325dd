"""Requests over an `Io`, on kept-alive connections. h11 reads and writes the HTTP.

httpx is built on h11 too, but spends longer on a request than the bridge does on a small cell.
"""

import os
import selectors
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import h11

from ._io import Channel, Io
from ._proxy import Proxy
from ._settings import Address
from .errors import BridgeUnavailableError, InvalidRequestError

_MAX_IDLE_CONNECTIONS = 64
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


def _head(request: Request, address: Address) -> h11.Request:
    headers = {"Host": address.authority, "X-API-Key": address.key, **request.headers}
    if isinstance(request.body, bytes):
        headers["Content-Length"] = str(len(request.body))
    else:
        headers["Transfer-Encoding"] = "chunked"
    prefix = address.path_prefix
    if address.proxy and not address.uses_tls:
        prefix = f"http://{address.authority}{prefix}"
        headers |= address.proxy.headers
    try:
        return h11.Request(
            method=request.method,
            target=(prefix + request.target).encode(),
            headers=[
                (name.encode(), value.strip(" \t").encode()) for name, value in headers.items()
            ],
        )
    except h11.LocalProtocolError:
        # Its own message would show the key.
        raise InvalidRequestError(
            "the address, the key or a file's metadata holds a character that HTTP cannot carry "
            "there, such as a line break"
        ) from None


class _Connection:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.http = h11.Connection(h11.CLIENT)

    def _encode(self, head: h11.Request, body: bytes | Iterable[bytes]) -> Iterator[bytes]:
        send = self.http.send
        if isinstance(body, bytes) and len(body) < _COPIED_BODY_BYTES:
            yield send(head) + send(h11.Data(body)) + send(h11.EndOfMessage())
            return
        yield send(head)
        for chunk in filter(None, [body] if isinstance(body, bytes) else body):
            yield send(h11.Data(chunk))
        yield send(h11.EndOfMessage())

    async def exchange(self, head: h11.Request, body: bytes | Iterable[bytes]) -> h11.Response:
        for part in self._encode(head, body):
            try:
                await self.channel.send(part)
            except OSError:
                # A bridge that refuses a body stops reading it, and its reply then says why.
                break
        while not isinstance(event := self.next_event(), h11.Response):
            if event is h11.NEED_DATA:
                await self.receive()
        return event

    async def receive(self) -> None:
        try:
            self.http.receive_data(await self.channel.receive())
        except OSError as error:
            raise BridgeUnavailableError(f"lost the connection to the bridge: {error}") from error

    def next_event(self) -> object:
        try:
            return self.http.next_event()
        except h11.RemoteProtocolError as error:
            _, is_closed = self.http.trailing_data
            cause = "the bridge closed the connection" if is_closed else "the reply is not HTTP"
            raise BridgeUnavailableError(cause) from error

    def has_input(self) -> bool:
        with selectors.DefaultSelector() as selector:
            selector.register(self.channel.fileno(), selectors.EVENT_READ)
            return bool(selector.select(0))


async def _open_tunnel(channel: Channel, proxy: Proxy, address: Address) -> None:
    host = f"[{address.host}]" if ":" in address.host else address.host
    target = f"{host}:{address.port}"
    head = h11.Request(
        method="CONNECT", target=target, headers=[("Host", target), *proxy.headers.items()]
    )
    reply = await _Connection(channel).exchange(head, b"")
    if reply.status_code >= 300:
        raise ConnectionError(f"it answered with HTTP status {reply.status_code}")


async def _connect(io: Io, address: Address) -> _Connection:
    first_hop = address.proxy or address
    channel = await io.connect(first_hop.host, first_hop.port)
    try:
        if address.uses_tls:
            if address.proxy:
                await _open_tunnel(channel, address.proxy, address)
            await channel.start_tls(address.host)
    except BaseException:
        channel.close()
        raise
    return _Connection(channel)


class Response:
    """A reply whose body is still to be read. Leaving its `with` block early disconnects."""

    def __init__(self, pool: "Pool", connection: _Connection, head: h11.Response) -> None:
        self.status = head.status_code
        self._head = head
        self._pool = pool
        self._connection = connection

    def header(self, name: str) -> str | None:
        value = dict(self._head.headers).get(name.lower().encode())
        return None if value is None else value.decode("latin-1")

    async def read_some(self) -> bytes:
        """All of the body that has arrived, or nothing at its end."""
        connection = self._connection
        parts = []
        while connection.http.their_state is h11.SEND_BODY:
            event = connection.next_event()
            if type(event) is h11.Data:
                parts.append(event.data)
            elif event is h11.NEED_DATA:
                if parts:
                    break
                await connection.receive()
        return b"".join(parts)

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
        http = self._connection.http
        is_finished = http.our_state is http.their_state is h11.DONE
        if is_finished and self.status < 400 and http.trailing_data == (b"", False):
            http.start_next_cycle()
            self._pool.keep(self._connection)
        else:
            self._connection.channel.close()


class Pool:
    """Idle connections to one bridge. Any number of threads or tasks may share it."""

    def __init__(self, io: Io) -> None:
        self._io = io
        self._idle: list[_Connection] = []
        self._pid = os.getpid()

    def keep(self, connection: _Connection) -> None:
        if len(self._idle) < _MAX_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.channel.close()

    def _take_idle(self) -> _Connection | None:
        try:
            return self._idle.pop()
        except IndexError:
            return None

    def close(self) -> None:
        while idle := self._take_idle():
            idle.channel.close()

    async def _take(self, address: Address, must_be_open: bool) -> _Connection:
        if self._pid != os.getpid():
            # After a fork, the parent goes on using these.
            self._idle, self._pid = [], os.getpid()
        while idle := self._take_idle():
            if idle.channel.can_be_used_here() and not (must_be_open and idle.has_input()):
                return idle
            idle.channel.close()
        try:
            return await _connect(self._io, address)
        except OSError as error:
            proxy = address.proxy
            way = f" through the proxy {proxy.host}:{proxy.port}" if proxy else ""
            raise NotSentError(f"cannot reach the bridge at {address.url}{way}: {error}") from error

    async def send(self, address: Address, request: Request) -> Response:
        head = _head(request, address)
        connection = await self._take(address, must_be_open=not request.repeatable)
        try:
            return Response(self, connection, await connection.exchange(head, request.body))
        except BaseException:
            connection.channel.close()
            raise
