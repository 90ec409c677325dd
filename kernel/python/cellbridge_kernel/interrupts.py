"""Where an interrupt lands."""

import _signal
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import _native, subshells


class Interrupts:
    """SIGINT raises KeyboardInterrupt in the user's code, or runs the handler that a cell has set.

    Everywhere else it is ignored.
    """

    def __init__(self) -> None:
        self._handler = self._on_signal
        self._cells_handler: Any = None

    def install(self) -> None:
        # The `signal` module's wrapper spends microseconds on each call looking for an enum.
        if _signal.getsignal(_signal.SIGINT) is not self._handler:
            _signal.signal(_signal.SIGINT, self._handler)
        _signal.pthread_sigmask(_signal.SIG_UNBLOCK, (_signal.SIGINT,))

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        parent = subshells.parent
        if parent.is_armed and not parent.loop.interrupt_gently(frame):
            raise KeyboardInterrupt

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        subshell = subshells.running.subshell
        if subshell.is_armed:
            return function(*args)
        try:
            subshell.is_armed = True
            if _native.interrupted():
                raise KeyboardInterrupt
            if subshell.id is not None:
                return function(*args)
            if self._cells_handler is not None:
                _signal.signal(_signal.SIGINT, self._cells_handler)
            try:
                return function(*args)
            finally:
                self._keep_cells_handler()
        finally:
            subshell.is_armed = False
            if subshell.id is None:
                # The user's code may also have ignored or blocked the signal, which must not last.
                self.install()

    def _keep_cells_handler(self) -> None:
        handler = _signal.getsignal(_signal.SIGINT)
        is_usual = handler is self._handler or handler is _signal.default_int_handler
        self._cells_handler = handler if callable(handler) and not is_usual else None
