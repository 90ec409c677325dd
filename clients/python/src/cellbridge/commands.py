"""Shell commands and terminals. They share the kernels' files and environment."""

import base64
import builtins
import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NotRequired, TypedDict, Unpack

from ._api import Json, check_options, milliseconds, without_none
from ._process_stream import CommandResult, ProcessStream
from ._session import Callback, Session
from .errors import CellbridgeError, DeadlineError, NotFoundError

_INPUT_CHUNK_BYTES = 1024 * 1024
# How long the output of a process that has ended is waited for. A slow callback can hold it up.
_LAST_OUTPUT_S = 5


class CommandOptions(TypedDict):
    cwd: NotRequired[str | None]
    env_vars: NotRequired[Mapping[str, str] | None]
    # "user" or "root".
    user: NotRequired[str | None]
    # Seconds after which the process is killed.
    timeout: NotRequired[float | None]
    on_stdout: NotRequired[Callback[str]]
    on_stderr: NotRequired[Callback[str]]


@dataclass(slots=True)
class ProcessInfo:
    pid: int
    argv: list[str]
    cwd: str | None

    @classmethod
    def from_row(cls, row: Json) -> "ProcessInfo":
        config = row["config"]
        return cls(row["pid"], [config["cmd"], *config.get("args", ())], config.get("cwd"))


def _size(rows: int, columns: int) -> Json:
    return {"size": {"rows": rows, "cols": columns}}


async def _list_processes(session: Session) -> list[Json]:
    reply = await session.call("POST", "/process.Process/List", {})
    return list(reply.get("processes", ()))


async def _signal(session: Session, selector: Json, name: str) -> bool:
    fields = {"process": selector, "signal": name}
    try:
        await session.call("POST", "/process.Process/SendSignal", fields)
    except NotFoundError:
        return False
    return True


class AsyncProcess:
    """A process in the background. Its output is read, and callbacks called, as it comes.

    It goes on running when this object, or this program, is gone.
    """

    def __init__(self, session: Session, stream: ProcessStream, is_terminal: bool) -> None:
        self.pid = stream.pid
        self._session = session
        self._stream = stream
        self._is_terminal = is_terminal
        self._outcome: CommandResult | Exception | None = None
        self._reader = session.api.io.start(self._read())

    async def _read(self) -> None:
        try:
            self._outcome = await self._stream.read_to_end()
        except Exception as error:
            self._outcome = error

    async def _call(self, method: str, **fields: object) -> None:
        fields["process"] = self._stream.selector
        target = f"/process.Process/{method}"
        await self._session.call("POST", target, fields, repeatable=method != "SendInput")

    async def _signal(self, name: str) -> bool:
        has_ended = isinstance(self._outcome, CommandResult)
        return not has_ended and await _signal(self._session, self._stream.selector, name)

    @property
    def stdout(self) -> str:
        """What it has written so far."""
        return str(self._stream.stdout)

    @property
    def stderr(self) -> str:
        return str(self._stream.stderr)

    async def wait(self, timeout: float | None = None) -> CommandResult:
        """Raises `DeadlineError` after `timeout` seconds, and leaves the process running."""
        await self._reader.wait(timeout)
        if isinstance(self._outcome, Exception):
            raise self._outcome
        if self._outcome is None:
            raise DeadlineError(f"process {self.pid} is still running")
        return self._outcome

    async def is_running(self) -> bool:
        if isinstance(self._outcome, CommandResult):
            return False
        if any(row["pid"] == self.pid for row in await _list_processes(self._session)):
            return True
        # The list travels on another connection, and can overtake the last of the output.
        await self._reader.wait(_LAST_OUTPUT_S)
        return False

    async def terminate(self) -> bool:
        """Sends SIGTERM. False if it had ended already."""
        return await self._signal("SIGNAL_SIGTERM")

    async def kill(self) -> bool:
        """Sends SIGKILL and waits for the end. False if it had ended already."""
        was_running = await self._signal("SIGNAL_SIGKILL")
        await self._reader.wait(_LAST_OUTPUT_S)
        return was_running

    async def send(self, data: str | bytes) -> None:
        """Writes to its standard input, or types on its terminal."""
        content = data.encode() if isinstance(data, str) else data
        for start in range(0, len(content), _INPUT_CHUNK_BYTES):
            text = base64.b64encode(content[start : start + _INPUT_CHUNK_BYTES]).decode()
            await self._call("SendInput", input={"pty" if self._is_terminal else "stdin": text})

    async def close_stdin(self) -> None:
        await self._call("CloseStdin")

    async def resize(self, rows: int, columns: int) -> None:
        await self._call("Update", pty=_size(rows, columns))


class AsyncCommands:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def _start(
        self, arguments: builtins.list[str], options: CommandOptions, **fields: object
    ) -> ProcessStream:
        check_options(options, CommandOptions)
        env = dict(options.get("env_vars") or {})
        if "pty" in fields:
            env.setdefault("TERM", "xterm-256color")
        process = {"cmd": "/bin/bash", "args": arguments, "envs": env, "cwd": options.get("cwd")}
        headers = self._session.headers(options.get("user"))
        if timeout_ms := milliseconds(options.get("timeout")):
            headers["Connect-Timeout-Ms"] = str(timeout_ms)
        stream = ProcessStream(self._session, options.get("on_stdout"), options.get("on_stderr"))
        await stream.start({"process": without_none(process), **fields}, headers)
        return stream

    async def run(self, command: str, **options: Unpack[CommandOptions]) -> CommandResult:
        """Runs a bash command with no input, and waits. A failure raises nothing.

        Leaving the call, by Ctrl-C or cancellation, kills the command.
        """
        stream = await self._start(["-l", "-c", command], options, stdin=False)
        try:
            return await stream.read_to_end()
        except BaseException as error:
            if not isinstance(error, CellbridgeError):
                with contextlib.suppress(CellbridgeError):
                    await _signal(self._session, stream.selector, "SIGNAL_SIGKILL")
            raise

    async def start(
        self, command: str, *, stdin: bool = False, **options: Unpack[CommandOptions]
    ) -> AsyncProcess:
        """Starts a bash command in the background. With `stdin`, it can be sent input."""
        stream = await self._start(["-l", "-c", command], options, stdin=stdin)
        return AsyncProcess(self._session, stream, is_terminal=False)

    async def start_terminal(
        self, rows: int = 24, columns: int = 80, **options: Unpack[CommandOptions]
    ) -> AsyncProcess:
        """Starts an interactive bash on a terminal."""
        stream = await self._start(["-i", "-l"], options, pty=_size(rows, columns))
        return AsyncProcess(self._session, stream, is_terminal=True)

    async def connect(
        self,
        pid: int,
        *,
        is_terminal: bool = False,
        on_stdout: Callback[str] = None,
        on_stderr: Callback[str] = None,
    ) -> AsyncProcess:
        """Follows a running command, or terminal, from the output that nobody has read."""
        stream = ProcessStream(self._session, on_stdout, on_stderr)
        await stream.connect({"pid": pid})
        return AsyncProcess(self._session, stream, is_terminal)

    async def list(self) -> builtins.list[ProcessInfo]:
        """The commands and terminals that are running."""
        return [ProcessInfo.from_row(row) for row in await _list_processes(self._session)]
