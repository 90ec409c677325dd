"""Follows one process's events to its end, and keeps its output."""

import base64
import codecs
import uuid
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from . import _connect
from ._api import Json
from ._http import Request
from ._session import ASLEEP_POLL_S, Callback, Session, notify
from .errors import BridgeUnavailableError, DeadlineError, NotFoundError, SandboxNotRunningError

# Of each output of one process, the latest this many characters are kept.
MAX_KEPT_CHARS = 64 * 1024 * 1024
_KEEPALIVE_S = "50"
_ENDED_UNSEEN = "the process ended when the sandbox was hibernated, or while the bridge was away"


@dataclass(slots=True)
class CommandResult:
    # -1 if a signal or hibernation ended it.
    exit_code: int
    # A terminal's output counts as stdout.
    stdout: str
    stderr: str
    # In words, such as "exit status 1" or "signal: killed"; None on success.
    error: str | None
    timed_out: bool
    # False if some was not seen: before `connect`, during a restart, or past what is kept.
    output_is_complete: bool


class _Output:
    def __init__(self, callback: Callback[str]) -> None:
        self.was_cut = False
        self._callback = callback
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pieces: deque[str] = deque()
        self._size = 0

    async def add(self, data: bytes, is_last: bool = False) -> None:
        if not (text := self._decoder.decode(data, is_last)):
            return
        self._pieces.append(text)
        self._size += len(text)
        while self._size > MAX_KEPT_CHARS:
            self._size -= len(self._pieces.popleft())
            self.was_cut = True
        await notify(self._callback, text)

    def __str__(self) -> str:
        return "".join(self._pieces)


class ProcessStream:
    def __init__(
        self, session: Session, on_stdout: Callback[str], on_stderr: Callback[str]
    ) -> None:
        self.pid = 0
        # Names it in calls. After hibernation its pid may be another's, but its tag cannot be.
        self.selector: Json = None
        self.stdout = _Output(on_stdout)
        self.stderr = _Output(on_stderr)
        self._session = session
        self._has_gap = False
        self._end: Json = None
        self._messages: _connect.MessageReader

    async def start(self, fields: Mapping[str, object], headers: Mapping[str, str]) -> None:
        self.selector = {"tag": str(uuid.uuid4())}
        await self._open("Start", {**fields, **self.selector}, headers)

    async def connect(self, selector: Json) -> None:
        self.selector = selector
        self._has_gap = True
        await self._open("Connect", {"process": selector}, self._session.headers())

    async def _reconnect(self) -> None:
        while True:
            try:
                return await self.connect(self.selector)
            except NotFoundError:
                self._end = {"exitCode": -1, "error": _ENDED_UNSEEN}
                return
            except SandboxNotRunningError:
                if await self._session.is_gone():
                    raise
            await self._session.api.io.sleep(ASLEEP_POLL_S)

    async def _open(
        self, method: str, fields: Mapping[str, object], headers: Mapping[str, str]
    ) -> None:
        streaming = {"Content-Type": _connect.CONTENT_TYPE, "Keepalive-Ping-Interval": _KEEPALIVE_S}
        request = Request(
            "POST",
            f"/process.Process/{method}",
            _connect.envelope(fields),
            {**headers, **streaming},
            repeatable=method != "Start",
        )
        response = await self._session.api.send(request)
        self._messages = _connect.MessageReader(response)
        try:
            first: Json = await self._messages.read()
            self.pid = first["event"]["start"]["pid"]
        except BaseException:
            response.close()
            raise

    async def _read(self) -> None:
        with self._messages.response:
            while (message := await self._messages.read()) is not None:
                event = message.get("event", {})
                for name, text in event.get("data", {}).items():
                    output = self.stderr if name == "stderr" else self.stdout
                    await output.add(base64.b64decode(text))
                self._end = event.get("end", self._end)

    async def read_to_end(self) -> CommandResult:
        timed_out = False
        while self._end is None:
            try:
                await self._read()
            except DeadlineError as error:
                self._end, timed_out = {"exitCode": -1, "error": str(error)}, True
            except BridgeUnavailableError:
                pass
            if self._end is None:
                await self._reconnect()
        await self.stdout.add(b"", is_last=True)
        await self.stderr.add(b"", is_last=True)
        return CommandResult(
            exit_code=self._end.get("exitCode", 0),
            stdout=str(self.stdout),
            stderr=str(self.stderr),
            error=self._end.get("error"),
            timed_out=timed_out,
            output_is_complete=not (self._has_gap or self.stdout.was_cut or self.stderr.was_cut),
        )
