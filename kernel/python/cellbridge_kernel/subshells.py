"""What each subshell has to itself. All else, the variables first of all, they share.

The parent subshell has the main thread. A client may ask for children, each of which gets a thread,
and the control channel gets one too. A thread that a cell starts counts as the
parent's.
"""

import asyncio
import os
import threading
from collections.abc import Callable
from typing import Any

from IPython.core.payload import PayloadManager

from . import _native
from .event_loop import EventLoop


class Subshell:
    def __init__(self, subshell_id: str | None) -> None:
        self.id = subshell_id  # None for the parent, and empty for the control channel
        self.thread_id = threading.get_ident()
        self.loop = EventLoop()
        self.is_armed = False  # the user's code is running, and may be interrupted
        self.interrupt_fd = -1  # a child's eventfd, which ends its wait for input
        self.cell_number = 0
        self.execution_count = 1
        self.exec_result: Any = None
        self.reported: BaseException | None = None
        self.payload_manager = PayloadManager()


parent = Subshell(None)
children: set[Subshell] = set()
_leaving = threading.Lock()


class _Running(threading.local):
    subshell = parent


running = _Running()


class ChildThread(threading.Thread):
    def __init__(self, handle: object, subshell_id: str, serve: Callable[[Subshell], None]) -> None:
        super().__init__(name=f"subshell-{subshell_id}" if subshell_id else "control", daemon=True)
        self._subshell_handle = handle
        self._serve = serve
        self._subshell = Subshell(subshell_id)
        self._subshell.loop.open()
        self._subshell.interrupt_fd = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)

    def run(self) -> None:
        child = running.subshell = self._subshell
        child.thread_id = threading.get_ident()
        asyncio.set_event_loop(child.loop)
        children.add(child)
        _native.enter_subshell(self._subshell_handle)
        try:
            self._serve(child)
        finally:
            with _leaving:
                children.remove(child)
            child.loop.dispose()
            os.close(child.interrupt_fd)
            _native.leave_subshell()


def own(name: str) -> Any:
    """A property that stands for this attribute of the running subshell."""
    return property(
        lambda _: getattr(running.subshell, name),
        lambda _, value: setattr(running.subshell, name, value),
    )


def own_loop() -> EventLoop | None:
    """The loop of the subshell whose thread this is, if it is one's."""
    subshell = running.subshell
    return subshell.loop if subshell.thread_id == threading.get_ident() else None


def wake_others() -> None:
    """JupyterLab sends comm messages to a child, whose callbacks resolve the parent's futures."""
    for subshell in (parent, *children):
        if subshell is not running.subshell:
            subshell.loop.wake()


def interrupt_children() -> None:
    """No signal reaches another thread's Python code, so each stops at its next line."""
    with _leaving:
        for child in list(children):
            if child.is_armed:
                _native.interrupt_thread(child.thread_id)
                # Woken any earlier, it would find nothing and wait again.
                os.eventfd_write(child.interrupt_fd, 1)
                child.loop.call_soon_threadsafe(int)


def has_background_threads() -> bool:
    """Whether a thread other than the main one could change variables with nobody asking."""
    others = [t for t in threading.enumerate() if t is not threading.main_thread()]
    children_work = (child.is_armed or child.loop.has_tasks() for child in list(children))
    return any(map(_is_users, others)) or any(children_work)


def _is_users(thread: threading.Thread) -> bool:
    """debugpy marks its own threads, and gets the saver's listed as dummies."""
    is_ours = isinstance(thread, ChildThread | threading._DummyThread)
    return not is_ours and not getattr(thread, "is_pydev_daemon_thread", False)
