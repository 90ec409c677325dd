"""Running one cell: its variables, its interrupt, its ending and its reply."""

import _signal
import asyncio
import contextlib
import json
import os
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from IPython.core.interactiveshell import ExecutionResult

from . import _native, results, source, streams, tracebacks, wire
from .imports import SecondLook
from .replaced_packages import ReplacedPackages
from .shell import Shell, is_clean_exit


class Interrupts:
    """SIGINT raises KeyboardInterrupt in the user's code, or runs the handler that a cell has set.

    Everywhere else it is ignored.
    """

    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._armed = False
        self._handler = self._on_signal
        self._cells_handler: Any = None

    def install(self) -> None:
        # The `signal` module's wrapper spends microseconds on each call looking for an enum.
        if _signal.getsignal(_signal.SIGINT) is not self._handler:
            _signal.signal(_signal.SIGINT, self._handler)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, (_signal.SIGINT,))

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        loop = self._shell.loop
        if self._armed and not (loop and loop.interrupt_gently(frame)):
            raise KeyboardInterrupt

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            self._armed = True
            if _native.interrupted():
                raise KeyboardInterrupt
            if self._cells_handler is not None:
                _signal.signal(_signal.SIGINT, self._cells_handler)
            try:
                return function(*args)
            finally:
                self._keep_cells_handler()
        finally:
            self._armed = False
            # The user's code may also have ignored or blocked the signal, which must not last.
            self.install()

    def _keep_cells_handler(self) -> None:
        handler = _signal.getsignal(_signal.SIGINT)
        is_usual = handler is self._handler or handler is _signal.default_int_handler
        self._cells_handler = handler if callable(handler) and not is_usual else None


def _set_variables(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextlib.contextmanager
def _variables(wanted: dict[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in wanted}
    try:
        _set_variables(wanted)
        yield
    finally:
        _set_variables(before)


class CellRunner:
    def __init__(self, shell: Shell, interrupts: Interrupts, imports: SecondLook) -> None:
        self._shell = shell
        self._interrupts = interrupts
        self._imports = imports
        self._replaced = ReplacedPackages()
        # While a stored cell runs, newer IPythons hold the next cell's count, and older its own.
        self._count_lead = shell.execution_count - shell.displayhook.prompt_count

    def execute(
        self,
        code: str,
        env_vars: bytes,
        user_expressions: bytes,
        count: int,
        silent: bool,
        store_history: bool,
        agent: bool,
        table_data: bool = True,
    ) -> tuple[bool, bytes]:
        shell = self._shell
        results.agent_mode(agent, table_data)
        self._imports.begin_cell()
        self._replaced.begin_cell()
        # asyncio.run leaves the thread without a loop.
        asyncio.set_event_loop(shell.loop)
        shell.compile.cell_number = count if store_history else count + 1
        shell.execution_count = count if store_history else count + self._count_lead
        fields: dict[str, Any] = {}
        try:
            error = self._interrupts.call(self._run, code, env_vars, store_history, silent)
            if user_expressions and error is None:
                expressions = json.loads(user_expressions)
                fields["user_expressions"] = self._interrupts.call(self._evaluate, expressions)
        except BaseException as escaped:
            error = escaped
        shell.execution_count = count + 1
        succeeded = self._finish(error)
        if payload := shell.payload_manager.read_payload():
            fields["payload"] = payload
            shell.payload_manager.clear_payload()
        return succeeded, wire.dumps(fields) if fields else b"{}"

    def _run(
        self, code: str, env_vars: bytes, store_history: bool, silent: bool
    ) -> BaseException | None:
        if env_vars:
            with _variables(json.loads(env_vars)):
                return self._run(code, b"", store_history, silent)
        result: ExecutionResult = self._shell.run_cell(code, store_history, silent)
        if result.success and self._shell.reported and source.wraps_python(code):
            return self._shell.reported
        return (
            result.error_in_exec if result.error_before_exec is None else result.error_before_exec
        )

    def _evaluate(self, expressions: dict[str, str]) -> object:
        return self._shell.user_expressions(expressions)

    def _finish(self, error: BaseException | None) -> bool:
        shell = self._shell
        succeeded = error is None or is_clean_exit(error)
        streams.end_cell()
        self._replaced.end_cell()
        if _native.in_forked_child() and isinstance(error, SystemExit):
            os._exit(error.code if isinstance(error.code, int) else not succeeded)
        if error is not None and not succeeded and shell.reported is None:
            tracebacks.report(error, [tracebacks.plain(error, error.__traceback__)])
        shell.reported = None
        shell.history_manager.exceptions.clear()
        return succeeded
