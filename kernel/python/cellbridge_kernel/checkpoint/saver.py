"""Starts checkpoints and commits them, without holding up the kernel's main thread.

A fork writes a file of its own. Only the living kernel renames it into place, so a save that was
overtaken or orphaned can never replace a checkpoint.
"""

from __future__ import annotations

import _thread
import asyncio
import contextlib
import dataclasses
import json
import os
import signal
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import child, forking, snapshot
from .losses import reason_for
from .settings import Settings

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Reply = Callable[[dict[str, Any]], None]

# How long after its deadline a child that cannot even say so is killed.
_GRACE_S = 5


@dataclasses.dataclass
class _Save:
    path: Path
    draft: Path
    pid: int
    channel: socket.socket
    fork_cpu_s: float
    has_background: bool
    replies: list[Reply]


class Saver:
    def __init__(self, shell: InteractiveShell, settings: Settings) -> None:
        self._shell = shell
        self._settings = settings
        self._lock = threading.Lock()
        self._oldest_child = threading.Lock()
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
        has_background = self._has_background()
        draft = path.with_name(f"{path.name}.draft-{time.monotonic_ns()}")
        ours, theirs = socket.socketpair()
        ours.settimeout(deadline_s + _GRACE_S)
        # The user may have set a default timeout for new sockets.
        theirs.settimeout(None)
        job = child.Job(draft, deadline_s, theirs, forking.choose_fork())
        with theirs:
            pid = job.fork()
            if pid == 0:
                child.run(job, lambda: snapshot.take(self._shell, settings))
        return _Save(path, draft, pid, ours, time.thread_time() - started, has_background, replies)

    def _has_background(self) -> bool:
        """Whether a thread or a task could change variables with no cell running."""
        loop = getattr(self._shell, "loop", None)
        return threading.active_count() > 1 or bool(loop and asyncio.all_tasks(loop))

    def _await_child(self, save: _Save) -> None:
        # Once we have answered, no process of ours is left to be taken for the user's.
        with self._oldest_child:
            report = _read_report(save)
            # The user's own os.wait() may have got there first.
            with contextlib.suppress(ChildProcessError):
                os.waitpid(save.pid, 0)
        report["cpu_s"] = report.get("cpu_s", 0) + save.fork_cpu_s
        with self._lock:
            save.channel.close()
            if self._current is save:
                self._current = None
                _answer(save.replies, report if "error" in report else _commit(save, report))
        with contextlib.suppress(OSError):
            save.draft.unlink()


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
        save.draft.replace(save.path)
        _sync_folder(save.path.parent)
    except OSError as error:
        return {"error": str(error), "cpu_s": report["cpu_s"]}
    return {**report, "has_background": save.has_background}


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
