"""The asyncio loop of a context, or of one of its child subshells.

It runs during a cell that awaits, and between cells. During any other cell it stands still, so
that asyncio.run and run_until_complete work there as they do in a script.
"""

import asyncio
import contextvars
import functools
import math
import selectors
from collections.abc import Callable, Coroutine
from types import FrameType
from typing import Any, TypeVar

from . import _native

T = TypeVar("T")

_MAX_WAIT_MS = 24 * 3600 * 1000
_MACHINERY = (*asyncio.__path__, selectors.__file__)


class EventLoop(asyncio.SelectorEventLoop):
    """Holds descriptors only from open() to dispose(), so that a zygote can make it."""

    _ready: Any
    _scheduled: Any
    _cell: asyncio.Task[Any] | None = None
    _ending: BaseException | None = None

    def __init__(self) -> None:
        self._closed = True

    def open(self) -> None:
        selector = selectors.EpollSelector()
        super().__init__(selector)
        self.wake_fd = selector.fileno()

    def wait_ms(self) -> int:
        """How long until there is work, unless wake_fd turns readable first; -1 for ever."""
        if self._ready:
            return 0
        if not self._scheduled:
            return -1
        seconds = self._scheduled[0].when() - self.time()
        return math.ceil(min(max(seconds * 1000, 0), _MAX_WAIT_MS))

    def has_tasks(self) -> bool:
        return bool(asyncio.all_tasks(self))

    def wake(self) -> None:
        """For after another thread has resolved a future, which does not wake the loop."""
        if self._ready:
            self.call_soon_threadsafe(int)

    def run_one_turn(self) -> None:
        self.stop()
        self.run_forever()

    def close(self) -> None:
        """Scripts end with this call, but later cells need the loop."""

    async def shutdown_default_executor(self, timeout: float | None = None) -> None:
        """Scripts end with this call too. The next cell that needs threads gets new ones."""
        await super().shutdown_default_executor()
        self._default_executor, self._executor_shutdown_called = None, False

    async def shutdown_asyncgens(self) -> None:
        await super().shutdown_asyncgens()
        self._asyncgens_shutdown_called = False

    def dispose(self) -> None:
        super().close()

    def run_cell(self, cell: Coroutine[Any, Any, T]) -> T:
        if self.is_running():
            cell.close()
            raise RuntimeError("a cell that awaits cannot start another that does")
        context = contextvars.copy_context()
        task = self.create_task(cell, context=context)
        self._cell = task
        task.add_done_callback(self._stop_after_cell)
        # The cell may be waiting for a widget.
        comm_fds = [fd for fd in _native.comm_fds() if fd >= 0]
        for fd in comm_fds:
            self.add_reader(fd, self._serve_comms_during, task)
        self.call_soon(self._serve_comms_during, task)
        try:
            while not task.done():
                try:
                    self.run_forever()
                except (KeyboardInterrupt, SystemExit) as ending:
                    self.end_cell(ending)
            return task.result()
        finally:
            self._cell = self._ending = None
            for fd in comm_fds:
                self.remove_reader(fd)
            # numpy's print options and decimal's context are such variables.
            for variable, value in context.items():
                variable.set(value)

    def _serve_comms_during(self, task: asyncio.Task[Any]) -> None:
        if not task.done():
            _native.serve_comms()

    def _stop_after_cell(self, task: asyncio.Task[Any]) -> None:
        if task is self._cell:
            self.stop()

    def end_cell(self, ending: BaseException) -> None:
        if self._cell:
            self._ending = ending
            self._cell.cancel()

    def interrupt_gently(self, frame: FrameType | None) -> bool:
        """Cancel the cell if the loop itself is running: raising there could lose a callback."""
        in_machinery = frame is not None and frame.f_code.co_filename.startswith(_MACHINERY)
        if not (self._cell and in_machinery and asyncio._get_running_loop() is self):
            return False
        self.call_soon_threadsafe(self.end_cell, KeyboardInterrupt())
        return True

    def true_cause(self, error: BaseException) -> BaseException:
        """What made us cancel the cell, in place of the cancellation."""
        if self._ending and isinstance(error, asyncio.CancelledError):
            return self._ending.with_traceback(error.__traceback__)
        return error


def adapt_asyncio(own_loop: Callable[[], EventLoop | None]) -> None:
    """Let create_task work in a cell that does not await, and run in one that does."""
    create_task, run = asyncio.create_task, asyncio.run

    @functools.wraps(create_task)
    def create_task_anywhere(coro: Any, **options: Any) -> Any:
        if asyncio._get_running_loop() is None and (loop := own_loop()):
            return loop.create_task(coro, **options)
        return create_task(coro, **options)

    @functools.wraps(run)
    def run_anywhere(main: Any, **options: Any) -> Any:
        if isinstance(loop := asyncio._get_running_loop(), EventLoop):
            return _call_outside(loop, lambda: run(main, **options))
        return run(main, **options)

    asyncio.create_task = create_task_anywhere
    asyncio.run = run_anywhere


def _call_outside(loop: EventLoop, function: Callable[[], T]) -> T:
    task = asyncio.current_task()
    if task:
        asyncio._leave_task(loop, task)
    asyncio._set_running_loop(None)
    try:
        return function()
    finally:
        asyncio._set_running_loop(loop)
        asyncio.set_event_loop(loop)
        if task:
            asyncio._enter_task(loop, task)
