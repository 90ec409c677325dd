"""Folds the events of an execution into an `Execution`, across any number of connections."""

import json
from typing import NotRequired, TypedDict

from ._api import Json, check_options
from ._http import Response
from ._rendering import Origin
from ._session import Callback, notify
from .execution import ChangedFile, Execution, ExecutionError, NotKept
from .results import OutputMessage, ReadFile, Result


class Callbacks(TypedDict):
    """Each is called as the output arrives. With the asyncio client it may be `async`."""

    on_stdout: NotRequired[Callback[OutputMessage]]
    on_stderr: NotRequired[Callback[OutputMessage]]
    on_result: NotRequired[Callback[Result]]
    on_error: NotRequired[Callback[ExecutionError]]


class EventReader:
    """Whole events from one reply. A line that the connection cuts short is never seen."""

    def __init__(self, response: Response) -> None:
        self._response = response
        self._unfinished: list[bytes] = []

    async def read(self) -> list[Json]:
        """One or more events, or none at the end."""
        while data := await self._response.read_some():
            lines, line_break, rest = data.rpartition(b"\n")
            if not line_break:
                self._unfinished.append(rest)
                continue
            text = b"".join([b"[", *self._unfinished, lines.replace(b"\n", b","), b"]"])
            self._unfinished = [rest]
            events: list[Json] = json.loads(text.decode())
            return events
        return []


class Collector:
    def __init__(
        self, execution_id: str, origin: Origin, callbacks: Callbacks, read_file: ReadFile
    ) -> None:
        check_options(callbacks, Callbacks)
        self._read_file = read_file
        self.execution = Execution(execution_id)
        self.execution._set_origin(origin)
        self.event_count = 0
        self.has_ended = False
        self._on_stdout = callbacks.get("on_stdout")
        self._on_stderr = callbacks.get("on_stderr")
        self._on_result = callbacks.get("on_result")
        self._on_error = callbacks.get("on_error")
        self._next_display_id: str | None = None
        self._position_of_display: dict[str, int] = {}

    async def take(self, event: Json) -> None:
        kind = event["type"]
        if kind == "keepalive":
            return
        self.event_count += 1
        if kind in ("stdout", "stderr"):
            message = OutputMessage(event["text"])
            message.is_stderr = kind == "stderr"
            message.timestamp = event["timestamp"]
            self.execution.outputs.append(message)
            await notify(self._on_stderr if message.is_stderr else self._on_stdout, message)
        elif kind == "result":
            result = Result.from_event(event, self._read_file)
            self._place(result)
            await notify(self._on_result, result)
        elif kind == "error":
            self.execution.error = ExecutionError(event["name"], event["value"], event["traceback"])
            await notify(self._on_error, self.execution.error)
        else:
            self._note(kind, event)

    def _place(self, result: Result) -> None:
        """A result with a display id that was seen before takes the earlier one's place."""
        outputs = self.execution.outputs
        position = len(outputs)
        if self._next_display_id is not None:
            position = self._position_of_display.setdefault(self._next_display_id, position)
            self._next_display_id = None
        outputs[position : position + 1] = [result]

    def _note(self, kind: str, event: Json) -> None:
        execution = self.execution
        if kind == "execution":
            execution.kernel_id = event["context_id"]
        elif kind == "number_of_executions":
            execution.execution_count = event["execution_count"]
        elif kind == "end_of_execution":
            self._end(event)
        elif kind == "display":
            self._next_display_id = event["display_id"]
        elif kind == "clear_output":
            execution.outputs.clear()
            self._position_of_display.clear()
        elif kind == "omitted":
            execution.omitted_bytes += event["bytes"]

    def _end(self, event: Json) -> None:
        self.has_ended = True
        execution = self.execution
        execution.variables = event["variables"]
        execution.duration_ms = event.get("duration_ms")
        execution.restored_to = event.get("restored_to")
        execution.not_kept = NotKept.from_rows(event.get("not_kept", ()))
        execution.not_kept_total = event.get("not_kept_total", len(execution.not_kept))
        execution.notice = event.get("notice")
        execution.files = [ChangedFile(one["path"], one["size"]) for one in event.get("files", ())]
        execution.files_are_complete = not event.get("files_incomplete")
