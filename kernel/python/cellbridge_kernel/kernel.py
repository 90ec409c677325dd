"""The Python kernel's parts, put together and served."""

import asyncio
import contextlib
import functools
import json
import os
import platform
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import IPython

from . import (
    _native,
    checkpoint,
    comms,
    imports,
    parents,
    queries,
    results,
    spare_packages,
    streams,
    subshells,
    tracebacks,
    wire,
    workers,
)
from .cells import CellRunner, choose_audience
from .event_loop import adapt_asyncio
from .interrupts import Interrupts
from .shell import Shell

Content = dict[str, Any]
Reply = Callable[[Content], None]


def _info() -> bytes:
    version = platform.python_version()
    language = {
        "name": "python",
        "version": version,
        "mimetype": "text/x-python",
        "file_extension": ".py",
        "pygments_lexer": "ipython3",
        "codemirror_mode": {"name": "ipython", "version": 3},
        "nbconvert_exporter": "python",
    }
    info = {
        "implementation": "cellbridge",
        "implementation_version": _native.VERSION,
        "language_info": language,
        "banner": f"Python {version} and IPython {IPython.__version__} on cellbridge\n",
        "help_links": [],
        "debugger": True,
        "supported_features": ["debugger", "kernel subshells"],
    }
    return wire.dumps(info)


class Kernel:
    """Making one opens nothing and starts no thread, so a zygote can do that before it forks."""

    def __init__(self) -> None:
        self.shell: Shell = Shell.instance()
        results.install(self.shell)
        workers.install()
        self.loop = subshells.parent.loop
        adapt_asyncio(subshells.own_loop)
        self._widgets = self.shell.kernel = comms.WidgetHost()  # type: ignore[attr-defined]
        self._imports = imports.SecondLook()
        self._interrupts = Interrupts()
        self.cells = CellRunner(self.shell, self._interrupts, self._imports)
        self._info = _info()
        self._handlers: dict[str, Callable[[Content, Reply], None]] = {}
        for msg_type, answer in queries.ANSWERS.items():
            self._answer_with(msg_type, functools.partial(answer, self.shell))
        self._answer_with("comm_info_request", self._widgets.describe)
        self._parents_handlers = self._handlers.copy()
        self.settings = checkpoint.install(self.shell, self._parents_handlers.__setitem__)
        self._control_handlers = self._handlers | {"debug_request": self._debug}

    @functools.cached_property
    def _debugger(self) -> Any:
        from .debugger import Debugger

        return Debugger(self.shell)

    def _debug(self, content: Content, reply: Reply) -> None:
        reply(self._debugger.answer(content))

    def _answer_with(self, msg_type: str, answer: Callable[[Content], Content]) -> None:
        def handler(content: Content, reply: Reply) -> None:
            reply({"status": "ok", **self._interrupts.call(answer, content)})

        self._handlers[msg_type] = handler

    def answer_bridge(self, msg_type: str, answer: Callable[[Content], Content]) -> None:
        """Take one more kind of request, on the main thread."""
        self._parents_handlers[msg_type] = lambda content, reply: reply(
            {"status": "ok", **answer(content)}
        )

    def take_over(self) -> None:
        """Make the interpreter a cell's. Call it after the last import of our own."""
        streams.install()
        sys.argv = [""]
        imports.add_working_folder()
        sys.meta_path.append(self._imports)
        self._interrupts.install()

    def run(self, arguments: list[str]) -> None:
        """Serve until a client asks for shutdown."""
        try:
            _native.start(
                [*map(os.fsencode, arguments)],
                self._info,
                self.cells.execute,
                self._on_request,
                self._start_child,
                parents.current.get,
            )
        except OSError as error:
            sys.exit(f"cellbridge_kernel: {error}")
        try:
            self._settle_in()
            self._serve(subshells.parent)
        finally:
            _native.stop()

    def _settle_in(self) -> None:
        """All that belongs to this process and its sandbox, and so cannot come from a zygote."""
        shell = self.shell
        shell.starting_dir = os.getcwd()
        shell.history_manager.dir_hist[:] = [Path(shell.starting_dir)]
        self.settings.note_environment()
        self.loop.open()
        spare_packages.announce()

    def _start_child(self, handle: object, subshell_id: str) -> None:
        subshells.ChildThread(handle, subshell_id, self._serve).start()

    def _serve(self, subshell: subshells.Subshell) -> None:
        loop = subshell.loop
        while True:
            try:
                wait_ms = loop.wait_ms()
                event = _native.step(loop.wake_fd, wait_ms)
                if event == _native.SHUTDOWN:
                    return
                if event == _native.CHILDREN_INTERRUPTED:
                    subshells.interrupt_children()
                if event == _native.WOKEN or wait_ms == 0:
                    asyncio.set_event_loop(loop)
                    loop.run_one_turn()
                if subshells.children:
                    subshells.wake_others()
            except BaseException as error:
                # Raised by a background task, or by the handler of a signal that a cell set up.
                print(tracebacks.plain(error, error.__traceback__), file=sys.__stderr__)

    def _on_request(
        self, msg_type: str, request: parents.Request, buffers: list[bytes], handle: object
    ) -> bool:
        def reply(fields: Content) -> None:
            _native.reply(handle, wire.dumps(fields))

        subshell = subshells.running.subshell
        handlers = {None: self._parents_handlers, "": self._control_handlers}
        try:
            if msg_type in comms.MESSAGE_TYPES:
                self._deliver(msg_type, request, buffers)
            elif handler := handlers.get(subshell.id, self._handlers).get(msg_type):
                handler(json.loads(request[2]), reply)
                if msg_type == "restore_request":
                    _native.set_execution_count(subshell.execution_count - 1)
            else:
                return False
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt):
                # It was meant for the cell, if one awaits while this request is handled.
                subshell.loop.end_cell(error)
            name, value = type(error).__name__, tracebacks.describe(error)
            reply({"status": "error", "ename": name, "evalue": value, "traceback": []})
        return True

    def _deliver(self, msg_type: str, request: parents.Request, buffers: list[bytes]) -> None:
        message = parents.parse(request, buffers)
        choose_audience(agent=False)
        reported, token = self.shell.reported, parents.current.set(request)
        try:
            with self.shell.debug_session or contextlib.nullcontext():
                self._interrupts.call(self._widgets.deliver, msg_type, message)
        finally:
            parents.current.reset(token)
            self.shell.reported = reported
