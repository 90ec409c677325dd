"""The Python kernel's parts, put together and served."""

import asyncio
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
    queries,
    results,
    spare_packages,
    streams,
    tracebacks,
    wire,
    workers,
)
from .cells import CellRunner, Interrupts
from .event_loop import EventLoop, adapt_asyncio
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
        "supported_features": [],
    }
    return wire.dumps(info)


class Kernel:
    """Making one opens nothing and starts no thread, so a zygote can do that before it forks."""

    def __init__(self) -> None:
        self.shell: Shell = Shell.instance()
        results.install(self.shell)
        workers.install()
        self.loop = self.shell.loop = EventLoop()
        self.shell.loop_runner = self.loop.run_cell
        adapt_asyncio(self.loop)
        self._widgets = self.shell.kernel = comms.WidgetHost()  # type: ignore[attr-defined]
        self._imports = imports.SecondLook()
        self._interrupts = Interrupts(self.shell)
        self.cells = CellRunner(self.shell, self._interrupts, self._imports)
        self._info = _info()
        self._handlers: dict[str, Callable[[Content, Reply], None]] = {}
        for msg_type, answer in queries.ANSWERS.items():
            self._answer_with(msg_type, functools.partial(answer, self.shell))
        self._answer_with("comm_info_request", self._widgets.describe)
        self._settings = checkpoint.install(self.shell, self._handlers.__setitem__)

    def _answer_with(self, msg_type: str, answer: Callable[[Content], Content]) -> None:
        def handler(content: Content, reply: Reply) -> None:
            reply({"status": "ok", **self._interrupts.call(answer, content)})

        self._handlers[msg_type] = handler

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
                [*map(os.fsencode, arguments)], self._info, self.cells.execute, self._on_request
            )
        except OSError as error:
            sys.exit(f"cellbridge_kernel: {error}")
        try:
            self._settle_in()
            self._serve()
        finally:
            _native.stop()

    def _settle_in(self) -> None:
        """All that belongs to this process and its sandbox, and so cannot come from a zygote."""
        shell = self.shell
        shell.starting_dir = os.getcwd()
        shell.history_manager.dir_hist[:] = [Path(shell.starting_dir)]
        self._settings.note_environment()
        self.loop.open()
        spare_packages.announce()

    def _serve(self) -> None:
        loop = self.loop
        while True:
            try:
                wait_ms = loop.wait_ms()
                event = _native.step(loop.wake_fd, wait_ms)
                if event == _native.SHUTDOWN:
                    return
                if event == _native.WOKEN or wait_ms == 0:
                    asyncio.set_event_loop(loop)
                    loop.run_one_turn()
            except BaseException as error:
                # Raised by a background task, or by the handler of a signal that a cell set up.
                print(tracebacks.plain(error, error.__traceback__), file=sys.__stderr__)

    def _on_request(
        self,
        msg_type: str,
        header: bytes,
        metadata: bytes,
        content: bytes,
        buffers: list[bytes],
        handle: object,
    ) -> bool:
        def reply(fields: Content) -> None:
            _native.reply(handle, wire.dumps(fields))

        try:
            if msg_type in comms.MESSAGE_TYPES:
                message = comms.parse(header, metadata, content, buffers)
                results.agent_mode(False)
                self._interrupts.call(self._widgets.deliver, msg_type, message)
            elif handler := self._handlers.get(msg_type):
                handler(json.loads(content), reply)
                # A restored checkpoint brings its count.
                _native.set_execution_count(self.shell.execution_count - 1)
            else:
                return False
        except BaseException as error:
            name, value = type(error).__name__, tracebacks.describe(error)
            reply({"status": "error", "ename": name, "evalue": value, "traceback": []})
        return True
