"""Calls to the bridge: refusals become exceptions, and a restart of the bridge is waited out."""

import contextlib
import copy
import json
import math
import time
from collections.abc import Mapping
from typing import Any, NotRequired, TypedDict
from urllib.parse import quote, urlencode

from . import errors
from ._http import NotSentError, Pool, Request, Response
from ._io import BlockingIo, Io, run_to_end
from ._settings import find_address
from .errors import BridgeUnavailableError, CellbridgeError, InvalidRequestError

Json = Any

JSON_HEADERS = {"Content-Type": "application/json"}
_DEFAULT_RECONNECT_TIMEOUT_S = 60.0
_LONGEST_PAUSE_S = 0.5
_PROXY_FAILURES = (502, 503, 504)

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class ConnectionOptions(TypedDict):
    """Where the bridge is. On the bridge's own machine none of these is needed."""

    url: NotRequired[str | None]
    api_key: NotRequired[str | None]
    # Seconds to wait for a bridge that has gone away to come back.
    reconnect_timeout: NotRequired[float]


def asyncio_io() -> Io:
    from ._asyncio_io import AsyncioIo

    return AsyncioIo()


def check_options(given: Mapping[str, object], known: type) -> None:
    """Refuses keywords that a TypedDict does not have, as a plain signature would."""
    for name in given:
        if name not in known.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")


def milliseconds(timeout: float | None) -> int | None:
    if timeout is not None and timeout < 0:
        raise InvalidRequestError("a timeout cannot be negative")
    return math.ceil(timeout * 1000) if timeout else None


def without_none(fields: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def encode_with_nulls(fields: Mapping[str, object]) -> bytes:
    return _encode(fields).encode()


def encode_json(fields: Mapping[str, object]) -> bytes:
    return encode_with_nulls(without_none(fields))


def segment(name: str) -> str:
    if not name.strip("."):
        raise InvalidRequestError(f"{name!r} is not an id")
    return quote(name, safe="")


def with_query(path: str, /, **fields: object) -> str:
    query = urlencode(without_none(fields), quote_via=quote, errors="surrogateescape")
    return f"{path}?{query}" if query else path


async def _refusal(response: Response) -> CellbridgeError:
    with response:
        body = await response.read()
    try:
        said = json.loads(body)
        return errors.from_status(response.status, said["message"], said.get("error_code", ""))
    except (ValueError, KeyError, TypeError):
        # This is a proxy speaking, perhaps for a bridge that is restarting.
        kind = BridgeUnavailableError if response.status in _PROXY_FAILURES else CellbridgeError
        return kind(f"the server answered with HTTP status {response.status}", response.status)


class Patience:
    """Pauses that grow longer, up to a deadline."""

    def __init__(self, io: Io, seconds: float) -> None:
        self._io = io
        self._deadline = time.monotonic() + seconds
        self._pause = 0.0

    async def wait_or_raise(self, error: BridgeUnavailableError) -> None:
        # The first retry is free: a kept connection may simply have been closed.
        if self._pause and time.monotonic() > self._deadline:
            raise error
        await self._io.sleep(self._pause)
        self._pause = min(2 * self._pause + 0.01, _LONGEST_PAUSE_S)


class Api:
    def __init__(self, io: Io, options: ConnectionOptions, has_answered: bool = False) -> None:
        self.io = io
        self.reconnect_timeout = options.get("reconnect_timeout", _DEFAULT_RECONNECT_TIMEOUT_S)
        self._chosen = options.get("url"), options.get("api_key")
        self.address = find_address(*self._chosen)
        self._pool = Pool(io)
        self._has_answered = has_answered

    def close(self) -> None:
        self._pool.close()

    def patience(self) -> Patience:
        """A bridge that has never answered is not waited for."""
        return Patience(self.io, self.reconnect_timeout if self._has_answered else 0)

    async def _send_once(self, request: Request) -> Response:
        response = await self._pool.send(self.address, request)
        if response.status >= 300:
            raise await _refusal(response)
        self._has_answered = True
        return response

    async def send(self, request: Request) -> Response:
        patience = None
        while True:
            try:
                return await self._send_once(request)
            except BridgeUnavailableError as error:
                if not request.repeatable and not isinstance(error, NotSentError):
                    raise
                self._pool.close()
                patience = patience or self.patience()
                await patience.wait_or_raise(error)
            # A bridge that was found through its state folder may come back on another port.
            with contextlib.suppress(CellbridgeError):
                self.address = find_address(*self._chosen)

    async def fetch(self, request: Request) -> Json:
        with await self.send(request) as response:
            body = await response.read()
        return json.loads(body) if body else None

    def read_blocking(self, request: Request) -> bytes:
        """For a method that is a plain function in the asyncio client too."""
        twin = copy.copy(self)
        twin.io = BlockingIo()
        twin._pool = Pool(twin.io)
        with contextlib.closing(twin), run_to_end(twin.send(request)) as response:
            return run_to_end(response.read())

    async def call(
        self,
        method: str,
        target: str,
        fields: Mapping[str, object] | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = True,
    ) -> Json:
        body = b"" if fields is None else encode_json(fields)
        all_headers = {**JSON_HEADERS, **(headers or {})}
        return await self.fetch(Request(method, target, body, all_headers, repeatable))

    async def get_pages(self, path: str, **query: object) -> list[Json]:
        rows: list[Json] = []
        token = None
        while True:
            request = Request("GET", with_query(path, **query, nextToken=token))
            with await self.send(request) as response:
                rows += json.loads(await response.read())
            if not (token := response.header("X-Next-Token")):
                return rows
