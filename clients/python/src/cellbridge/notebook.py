"""Cells, and the kernels that run them."""

import contextlib
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Unpack

from ._api import Json, Patience, encode_json, milliseconds, segment, with_query
from ._events import Callbacks, Collector, EventReader
from ._http import Request
from ._session import ASLEEP_POLL_S, Session
from .errors import BridgeUnavailableError, CellbridgeError, NotFoundError, SandboxNotRunningError
from .execution import Execution


@dataclass(slots=True)
class Kernel:
    """A context. One that is dormant starts on first use."""

    id: str
    language: str
    cwd: str
    state: Literal["dormant", "starting", "idle", "busy"]
    # Whether its language's cells run here when they name no kernel.
    is_default: bool


@dataclass(slots=True)
class PastExecution:
    id: str
    kernel_id: str
    state: Literal["queued", "running", "ok", "error"]
    # Long code is cut short, which `code_is_whole` tells.
    code: str
    code_is_whole: bool


class AsyncNotebook:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._headers = session.headers()

    async def exec_cell(
        self,
        code: str,
        kernel_id: str | None = None,
        *,
        language: str | None = None,
        env_vars: Mapping[str, str] | None = None,
        timeout: float | None = None,
        detach: bool = False,
        data: bool = True,
        arrow: bool = True,
        **callbacks: Unpack[Callbacks],
    ) -> Execution:
        """Runs a cell in a kernel, or in a language's default one, and waits for its end.

        A cell that fails, or passes `timeout` seconds, gives an execution with an `error`.
        Leaving the call, by Ctrl-C or cancellation, interrupts the cell unless it is detached.
        If the bridge restarts, the call carries on, and loses and repeats nothing.
        With `data=False` a table's rows are sent only if `to_pandas` or `to_arrow` is called.
        With `arrow=False` those two cannot be called, and the kernel keeps no table for them.
        """
        collector = Collector(str(uuid.uuid4()), self._session.origin, callbacks, self._read_table)
        submission = self._submission(
            collector.execution.id,
            code,
            kernel_id,
            language,
            env_vars,
            timeout,
            detach,
            data,
            arrow,
        )
        await self._read_to_end(collector, submission, interrupts=not detach)
        return collector.execution

    async def start_cell(
        self,
        code: str,
        kernel_id: str | None = None,
        *,
        language: str | None = None,
        env_vars: Mapping[str, str] | None = None,
        timeout: float | None = None,
        data: bool = True,
        arrow: bool = True,
    ) -> str:
        """Queues a cell that goes on by itself, and returns the id to `follow` it by."""
        execution_id = str(uuid.uuid4())
        submission = self._submission(
            execution_id, code, kernel_id, language, env_vars, timeout, True, data, arrow
        )
        with await self._session.api.send(submission) as response:
            await response.read_some()
        return execution_id

    async def follow(self, execution_id: str, **callbacks: Unpack[Callbacks]) -> Execution:
        """Replays an execution from its start, and waits for its end."""
        collector = Collector(execution_id, self._session.origin, callbacks, self._read_table)
        await self._read_to_end(collector, self._rest_of(collector), interrupts=False)
        return collector.execution

    def _submission(
        self,
        execution_id: str,
        code: str,
        kernel_id: str | None,
        language: str | None,
        env_vars: Mapping[str, str] | None,
        timeout: float | None,
        detach: bool,
        data: bool,
        arrow: bool,
    ) -> Request:
        """It can be repeated: the bridge runs an execution id only once."""
        fields = {
            "code": code,
            "execution_id": execution_id,
            "context_id": kernel_id,
            "language": language,
            "env_vars": dict(env_vars) if env_vars else None,
            "timeout_ms": milliseconds(timeout),
            "detach": detach or None,
        }
        target = f"/execute?table_files={bool(arrow)}&table_data={bool(data)}".lower()
        return Request("POST", target, encode_json(fields), self._headers)

    def _read_table(self, path: str) -> bytes:
        request = Request("GET", with_query("/files", path=path), headers=self._headers)
        try:
            return self._session.api.read_blocking(request)
        except NotFoundError as error:
            raise NotFoundError(
                f"the table is gone, as a sandbox keeps only its latest while it lasts: {error}",
                error.status,
            ) from None

    def _rest_of(self, collector: Collector) -> Request:
        target = f"/executions/{segment(collector.execution.id)}?after={collector.event_count}"
        return Request("GET", target, headers=self._headers)

    async def _read_to_end(self, collector: Collector, first: Request, interrupts: bool) -> None:
        failure = await self._read(collector, first)
        patience: Patience | None = None
        try:
            while not collector.has_ended:
                patience = patience or self._session.api.patience()
                await patience.wait_or_raise(
                    failure or BridgeUnavailableError("the cell's output broke off")
                )
                seen = collector.event_count
                failure = await (
                    self._read_rest(collector) if seen else self._read(collector, first)
                )
                if collector.event_count > seen:
                    patience = None
        except BaseException as error:
            # The bridge interrupts only when the cell's first connection is left.
            is_running = collector.execution.execution_count and not collector.has_ended
            if interrupts and is_running and not isinstance(error, CellbridgeError):
                with contextlib.suppress(CellbridgeError):
                    await self.interrupt(collector.execution.kernel_id)
            raise

    async def _read_rest(self, collector: Collector) -> BridgeUnavailableError | None:
        """Waits for the wake of a sandbox that was hibernated with the cell in it."""
        while True:
            try:
                return await self._read(collector, self._rest_of(collector))
            except SandboxNotRunningError:
                if not self._session.keeps_processes or await self._session.is_gone():
                    raise
            await self._session.api.io.sleep(ASLEEP_POLL_S)

    async def _read(self, collector: Collector, request: Request) -> BridgeUnavailableError | None:
        """Reads one reply, and returns what broke it off, if anything did."""
        with await self._session.api.send(request) as response:
            reader = EventReader(response)
            while True:
                try:
                    events = await reader.read()
                except BridgeUnavailableError as error:
                    return error
                if not events:
                    return None
                for event in events:
                    await collector.take(event)

    async def history(self, kernel_id: str | None = None, limit: int = 100) -> list[PastExecution]:
        """The latest executions, oldest first."""
        target = with_query("/executions", context_id=kernel_id, limit=limit)
        return [
            PastExecution(
                row["id"], row["context_id"], row["state"], row["code"], not row["code_truncated"]
            )
            for row in await self._session.call("GET", target)
        ]

    async def create_kernel(self, language: str | None = None, *, cwd: str | None = None) -> str:
        """Starts a kernel with variables of its own, and returns its id."""
        fields = {"language": language, "cwd": cwd}
        context = await self._session.call("POST", "/contexts", fields, repeatable=False)
        return str(context["id"])

    async def list_kernels(self) -> list[Kernel]:
        return [
            Kernel(row["id"], row["language"], row["cwd"], row["state"], row["default"])
            for row in await self._session.call("GET", "/contexts")
        ]

    async def _default_kernel(self) -> str:
        for kernel in await self.list_kernels():
            if kernel.is_default and kernel.language == "python":
                return kernel.id
        raise NotFoundError("the default Python kernel was shut down; the next cell starts one")

    async def _call_kernel(self, method: str, kernel_id: str | None, action: str) -> Json:
        if kernel_id is None:
            kernel_id = await self._default_kernel()
        return await self._session.call(method, f"/contexts/{segment(kernel_id)}{action}")

    async def interrupt(self, kernel_id: str | None = None) -> None:
        """Stops the running cell. Here and below, no id means the default Python kernel."""
        await self._call_kernel("POST", kernel_id, "/interrupt")

    async def restart_kernel(self, kernel_id: str | None = None) -> None:
        """Clears the kernel's variables and its checkpoint. Files stay."""
        await self._call_kernel("POST", kernel_id, "/restart")

    async def shutdown_kernel(self, kernel_id: str | None = None) -> None:
        await self._call_kernel("DELETE", kernel_id, "")

    async def export(self, kernel_id: str | None = None) -> Json:
        """All that ran in a kernel, with outputs, as the JSON of an .ipynb file."""
        return await self._call_kernel("GET", kernel_id, "/notebook")
