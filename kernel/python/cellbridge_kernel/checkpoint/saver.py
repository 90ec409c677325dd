"""Starts checkpoints and commits them, without holding up the kernel's main thread.

A fork writes a file of its own. Only the living kernel renames it into place, so a save that was
overtaken or orphaned can never replace a checkpoint.
"""

from __future__ import annotations

import _thread
import contextlib
import contextvars
import dataclasses
import json
import os
import signal
import socket
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import subshells
from . import child, forking
from .losses import reason_for
from .settings import Settings
from .thread_pools import Reductions

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Reply = Callable[[dict[str, Any]], None]

# How long after its deadline a child that cannot even say so is killed.
_GRACE_S = 5


@dataclasses.dataclass
class _Request:
    path: Path
    give_up_at: float
    verify: bool
    replies: list[Reply]
    cpu_s: float = 0


@dataclasses.dataclass
class _Save:
    request: _Request
    draft: Path
    pid: int
    channel: socket.socket
    has_background: bool
    # numpy's print options and decimal's context are in here.
    context: contextvars.Context


class Saver:
    def __init__(self, shell: InteractiveShell, settings: Settings) -> None:
        self._shell: Any = shell
        self._settings = settings
        self._lock = threading.Lock()
        self._oldest_child = threading.Lock()
        self._request: _Request | None = None
        self._channel: socket.socket | None = None
        self._stalling_classes: set[str] = set()

    def start(self, path: Path, deadline_s: float, verify: bool, reply: Reply) -> None:
        """Begin a save. It takes the place of one in progress, and answers for both."""
        request = _Request(path, time.monotonic() + deadline_s, verify, [reply])
        with self._lock:
            if overtaken := self._request:
                request.replies[:0] = overtaken.replies
                request.verify |= overtaken.verify
            if self._channel:
                self._channel.shutdown(socket.SHUT_WR)
            self._request = request
            self._attempt(request)

    def _attempt(self, request: _Request) -> None:
        self._channel = None
        try:
            save = self._fork(request)
        except Exception as error:
            self._answer(request, {"error": reason_for(error)})
            return
        self._channel = save.channel
        # Not a threading.Thread, which the user's code could list and join.
        _thread.start_new_thread(self._await_child, (save,))

    def _attempt_again(self, request: _Request) -> None:
        """The loop calls this, as it must be on the main thread. A cell may be running the loop."""
        run_cell = type(self._shell).run_cell.__code__
        is_in_cell = any(frame.f_code is run_cell for frame, _ in traceback.walk_stack(None))
        with self._lock:
            if self._request is request and is_in_cell:
                self._answer(request, {"error": "it had to begin again, and a cell was running"})
            elif self._request is request:
                self._attempt(request)

    def _fork(self, request: _Request) -> _Save:
        started = time.process_time()
        settings = self._settings.capture()
        has_background = self._has_background()
        patience_s = max(0, request.give_up_at - time.monotonic()) * child.VARIABLE_SHARE
        reductions = Reductions(self._stalling_classes, patience_s)
        deadline_s = max(0, request.give_up_at - time.monotonic())
        draft = request.path.with_name(f"{request.path.name}.draft-{time.monotonic_ns()}")
        ours, theirs = socket.socketpair()
        ours.settimeout(deadline_s + _GRACE_S)
        # The user may have set a default timeout for new sockets.
        theirs.settimeout(None)
        fork = forking.choose_fork()
        with theirs:
            pid = fork()
            if pid == 0:
                state = (self._shell, settings, self._settings.origin, reductions)
                child.run(child.Job(*state, draft, deadline_s, request.verify, theirs, fork))
        request.cpu_s += time.process_time() - started
        return _Save(request, draft, pid, ours, has_background, contextvars.copy_context())

    def _has_background(self) -> bool:
        """Whether a thread or a task could change variables with no cell running."""
        return subshells.has_background_threads() or subshells.parent.loop.has_tasks()

    def _await_child(self, save: _Save) -> None:
        # Once we have answered, no process of ours is left to be taken for the user's.
        with self._oldest_child:
            report = _read_report(save)
            # The user's own os.wait() may have got there first.
            with contextlib.suppress(ChildProcessError):
                os.waitpid(save.pid, 0)
        request = save.request
        request.cpu_s += report.pop("cpu_s", 0)
        with self._lock:
            save.channel.close()
            if self._request is request:
                self._channel = None
                self._conclude(save, report)
        with contextlib.suppress(OSError):
            save.draft.unlink()

    def _conclude(self, save: _Save, report: child.Report) -> None:
        if "stalled" in report:
            self._stalling_classes.add(report["stalled"])
            self._shell.loop.call_soon_threadsafe(
                self._attempt_again, save.request, context=save.context
            )
        else:
            self._answer(save.request, report if "error" in report else _commit(save, report))

    def _answer(self, request: _Request, report: child.Report) -> None:
        self._request = None
        if "error" in report:
            content = {"status": "error", "ename": "CheckpointFailed", "evalue": report["error"]}
        else:
            content = {"status": "ok", **report}
        for reply in request.replies:
            reply({**content, "cpu_ms": round(request.cpu_s * 1000)})


def _read_report(save: _Save) -> child.Report:
    try:
        with save.channel.makefile("rb") as lines:
            report: child.Report = json.loads(lines.readline())
            return report
    except TimeoutError:
        os.kill(save.pid, signal.SIGKILL)
        return {"error": "it was not written by its deadline"}
    except (OSError, ValueError):
        return {"error": "its process was killed"}


def _commit(save: _Save, report: child.Report) -> child.Report:
    try:
        save.draft.replace(save.request.path)
        _sync_folder(save.draft.parent)
    except OSError as error:
        return {"error": str(error)}
    return {**report, "has_background": save.has_background}


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
