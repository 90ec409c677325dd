"""Starts checkpoints and commits them, without holding up the kernel's main thread.

A fork writes a file of its own. Only the living kernel renames it into place, so a save that was
overtaken or orphaned can never replace a checkpoint.
"""

from __future__ import annotations

import _thread
import contextlib
import dataclasses
import json
import os
import socket
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import child, snapshot
from .losses import reason_for
from .settings import Settings

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Reply = Callable[[dict[str, Any]], None]


@dataclasses.dataclass
class _Save:
    path: Path
    draft: Path
    pid: int
    channel: socket.socket
    fork_cpu_s: float
    replies: list[Reply]


class Saver:
    def __init__(self, shell: InteractiveShell, settings: Settings) -> None:
        self._shell = shell
        self._settings = settings
        self._lock = threading.Lock()
        self._current: _Save | None = None

    def start(self, path: Path, deadline_s: float, reply: Reply) -> None:
        """Begin a save. It takes the place of one in progress, and answers for both."""
        with self._lock:
            replies = [*self._cancel(), reply]
            try:
                self._current = self._fork(path, deadline_s, replies)
            except Exception as error:
                _answer(replies, {"error": reason_for(error)})
                return
            # Not a threading.Thread, which the user's code could list and join.
            _thread.start_new_thread(self._await_child, (self._current,))

    def _cancel(self) -> list[Reply]:
        save, self._current = self._current, None
        if save is None:
            return []
        save.channel.shutdown(socket.SHUT_WR)
        return save.replies

    def _fork(self, path: Path, deadline_s: float, replies: list[Reply]) -> _Save:
        started = time.thread_time()
        settings = self._settings.capture()
        draft = path.with_name(f"{path.name}.draft-{time.monotonic_ns()}")
        ours, theirs = socket.socketpair()
        # The user may have set a default timeout for new sockets.
        ours.setblocking(True)
        theirs.setblocking(True)
        with theirs, warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            pid = os.fork()
            if pid == 0:
                child.run(lambda: snapshot.take(self._shell, settings), draft, deadline_s, theirs)
        return _Save(path, draft, pid, ours, time.thread_time() - started, replies)

    def _await_child(self, save: _Save) -> None:
        with save.channel.makefile("rb") as lines:
            line = lines.readline()
        report: child.Report = {"error": "its process was killed"}
        if line.endswith(b"\n"):
            report = json.loads(line)
        report["cpu_s"] = report.get("cpu_s", 0) + save.fork_cpu_s
        with self._lock:
            save.channel.close()
            if self._current is save:
                self._current = None
                _answer(save.replies, report if "error" in report else _commit(save, report))
        with contextlib.suppress(OSError):
            save.draft.unlink()
        # The user's own os.wait() may have got there first.
        with contextlib.suppress(ChildProcessError):
            os.waitpid(save.pid, 0)


def _commit(save: _Save, report: child.Report) -> child.Report:
    try:
        save.draft.replace(save.path)
        _sync_folder(save.path.parent)
    except OSError as error:
        return {"error": str(error), "cpu_s": report["cpu_s"]}
    return report


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _answer(replies: list[Reply], report: child.Report) -> None:
    cpu_ms = round(report.pop("cpu_s", 0) * 1000)
    if "error" in report:
        content = {"status": "error", "ename": "CheckpointFailed", "evalue": report["error"]}
    else:
        content = {"status": "ok", **report}
    for reply in replies:
        reply({**content, "cpu_ms": cpu_ms})
