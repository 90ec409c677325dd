"""The `Io` of the asyncio client. It is imported on first use: asyncio is slow to load."""

import asyncio
import contextlib
from collections.abc import Coroutine
from typing import Any

from ._io import CONNECT_TIMEOUT_S, RECEIVE_BYTES, SILENCE_TIMEOUT_S, Channel, Task, tls_context


class _Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._loop = asyncio.get_running_loop()

    async def start_tls(self, host: str) -> None:
        await self._writer.start_tls(
            tls_context(), server_hostname=host, ssl_handshake_timeout=CONNECT_TIMEOUT_S
        )

    async def send(self, data: bytes) -> None:
        self._writer.write(data)
        await self._writer.drain()

    async def receive(self) -> bytes:
        async with asyncio.timeout(SILENCE_TIMEOUT_S):
            return await self._reader.read(RECEIVE_BYTES)

    def fileno(self) -> int:
        number: int = self._writer.get_extra_info("socket").fileno()
        return number

    def can_be_used_here(self) -> bool:
        return self._loop is asyncio.get_running_loop() and not self._writer.is_closing()

    def close(self) -> None:
        # Its loop may have been closed first.
        with contextlib.suppress(RuntimeError):
            self._writer.transport.abort()


class _Task:
    def __init__(self, work: Coroutine[Any, Any, None]) -> None:
        self._task = asyncio.create_task(work)

    async def wait(self, timeout: float | None) -> None:
        if asyncio.current_task() is not self._task:
            await asyncio.wait([self._task], timeout=timeout)


class AsyncioIo:
    async def connect(self, host: str, port: int) -> Channel:
        async with asyncio.timeout(CONNECT_TIMEOUT_S):
            streams = await asyncio.open_connection(host, port)
        return _Channel(*streams)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def start(self, work: Coroutine[Any, Any, None]) -> Task:
        return _Task(work)
