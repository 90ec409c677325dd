"""Running one cell: its variables, its ending and its reply."""

import asyncio
import contextlib
import json
import os
from collections.abc import Iterator
from typing import Any

from IPython.core.interactiveshell import ExecutionResult

from . import _native, environment, parents, results, source, streams, subshells, tracebacks, wire
from .imports import SecondLook
from .interrupts import Interrupts
from .replaced_packages import ReplacedPackages
from .shell import Shell, is_clean_exit


@contextlib.contextmanager
def _variables(wanted: dict[str, str | None]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in wanted}
    try:
        environment.change(wanted)
        yield
    finally:
        environment.change(before)


def choose_audience(agent: bool, table_data: bool = True, table_files: bool = False) -> None:
    """The formatters are shared, so what runs beside a cell of the parent's leaves them alone."""
    if not subshells.parent.is_armed:
        results.agent_mode(agent, table_data, table_files)


def _cell_options(metadata: bytes) -> dict[str, Any]:
    """What IPython tells its event callbacks of a notebook's cell, as far as this version can."""
    fields = json.loads(metadata)
    fields.pop("cellbridge_turn", None)
    known = Shell.run_cell.__code__.co_varnames
    options = {"cell_id": fields.get("cellId"), "cell_meta": fields}
    return {name: value for name, value in options.items() if name in known}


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
        table_files: bool = False,
        request: parents.Request | None = None,
    ) -> tuple[bool, bytes]:
        shell = self._shell
        subshell = subshells.running.subshell
        parents.current.set(request)
        choose_audience(agent, table_data, table_files)
        self._imports.begin_cell()
        self._replaced.begin_cell()
        # asyncio.run leaves the thread without a loop.
        asyncio.set_event_loop(subshell.loop)
        subshell.cell_number = count if store_history else count + 1
        subshell.execution_count = count if store_history else count + self._count_lead
        fields: dict[str, Any] = {}
        try:
            options = _cell_options(request[1]) if request and not agent else {}
            error = self._interrupts.call(self._run, code, env_vars, store_history, silent, options)
            if user_expressions and error is None:
                expressions = json.loads(user_expressions)
                fields["user_expressions"] = self._interrupts.call(self._evaluate, expressions)
        except BaseException as escaped:
            error = escaped
        subshell.execution_count = count + 1
        if session := shell.debug_session:
            session.end_cell()
        succeeded = self._finish(subshell, error)
        if payload := subshell.payload_manager.read_payload():
            fields["payload"] = payload
            subshell.payload_manager.clear_payload()
        return succeeded, wire.dumps(fields) if fields else b"{}"

    def _run(
        self, code: str, env_vars: bytes, store_history: bool, silent: bool, options: dict[str, Any]
    ) -> BaseException | None:
        if env_vars:
            with _variables(json.loads(env_vars)):
                return self._run(code, b"", store_history, silent, options)
        result: ExecutionResult = self._shell.run_cell(code, store_history, silent, **options)
        if result.success and self._shell.reported and source.wraps_python(code):
            return subshells.running.subshell.reported
        return (
            result.error_in_exec if result.error_before_exec is None else result.error_before_exec
        )

    def _evaluate(self, expressions: dict[str, str]) -> object:
        return self._shell.user_expressions(expressions)

    def _finish(self, subshell: subshells.Subshell, error: BaseException | None) -> bool:
        succeeded = error is None or is_clean_exit(error)
        streams.end_cell()
        self._replaced.end_cell()
        if _native.in_forked_child() and isinstance(error, SystemExit):
            os._exit(error.code if isinstance(error.code, int) else not succeeded)
        if error is not None and not succeeded and subshell.reported is None:
            tracebacks.report(error, [tracebacks.plain(error, error.__traceback__)])
        subshell.reported = None
        self._shell.history_manager.exceptions.clear()
        return succeeded
