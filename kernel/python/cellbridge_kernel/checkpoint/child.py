"""The process that makes a checkpoint, cut off from all that the kernel has open.

The kernel's fork only watches. It forks one worker to write the file, and another to try loading
it. When some object crashes or hangs a worker, or does not load, it gives that variable up and
begins again.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import io
import json
import os
import resource
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from . import forking, snapshot, trial
from .container import StorageError
from .losses import Losses, reason_for
from .settings import Origin, State
from .snapshot import Snapshot
from .thread_pools import Reductions
from .worker import Ending, GaveUpError, Line, Outcome, Watcher

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Report = dict[str, Any]

_RECURSION_LIMIT = 20_000
_BACKGROUND_NICENESS = 5
# The part of the deadline that one variable may use.
VARIABLE_SHARE = 0.25


@dataclasses.dataclass(frozen=True)
class Job:
    shell: InteractiveShell
    settings: State
    origin: Origin
    reductions: Reductions
    path: Path
    deadline_s: float
    verify: bool
    kernel: socket.socket
    fork: Callable[[], int]


def run(job: Job) -> NoReturn:
    """Write the file and send the kernel one line of JSON. Stops early if the kernel hangs up.

    That is the reply's fields, an `error`, or the class on which saving has `stalled`.
    """
    try:
        try:
            handlers = forking.detach(keep=job.kernel.fileno())
            # A caller waits for a verified save, and on a busy host it would miss its deadline.
            os.nice(0 if job.verify else _BACKGROUND_NICENESS)
            sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
            state = snapshot.take(job.shell, job.settings, handlers)
            # The originals stay anchored; a __reduce__ that prints must not reach the caller.
            sys.stdout = sys.stderr = io.StringIO()
            report = _save(job, state)
        except (GaveUpError, OSError) as error:
            report = {"error": str(error)}
        except Exception as error:
            report = {"error": reason_for(error)}
        if "bytes" not in report:
            with contextlib.suppress(OSError):
                job.path.unlink()
        workers = resource.getrusage(resource.RUSAGE_CHILDREN)
        report["cpu_s"] = time.process_time() + workers.ru_utime + workers.ru_stime
        job.kernel.sendall(json.dumps(report).encode() + b"\n")
    finally:
        os._exit(0)


def _save(job: Job, state: Snapshot) -> Report:
    job.path.parent.mkdir(parents=True, exist_ok=True)
    give_up_at = time.monotonic() + job.deadline_s
    watcher = Watcher(job.fork, job.kernel, give_up_at, job.deadline_s * VARIABLE_SHARE)
    while True:
        job.reductions.forget_class_in_hand()
        work = functools.partial(_write, job, state)
        outcome = watcher.run(work, lambda: bool(job.reductions.class_in_hand()))
        if outcome.ending is Ending.STALLED:
            return {"stalled": job.reductions.class_in_hand()}
        if outcome.ending is Ending.KILLED:
            raise GaveUpError("the process that wrote it was killed, probably for lack of memory")
        if outcome.ending is not Ending.REPORTED:
            state.losses |= _blame(outcome, "saving", watcher)
            continue
        report: Report = outcome.report
        state.losses |= report.pop("losses", {})
        modules = set(report.pop("modules", ()))
        if "error" in report or not job.verify:
            return report
        losses = _verify(job, state, watcher, modules)
        if losses.keys() <= state.losses.keys():
            return report
        state.losses |= losses


def _write(job: Job, state: Snapshot, line: Line) -> None:
    try:
        fields, modules = snapshot.write(state, job.path, line.progress, job.reductions.reduce)
        line.report({**fields, "modules": list(modules), "losses": state.losses})
    except (StorageError, OSError) as error:
        line.report(
            {"error": f"cannot write {job.path.parent}: {getattr(error, 'strerror', error)}"}
        )
    except Exception as error:
        line.report({"error": reason_for(error)})


def _verify(job: Job, state: Snapshot, watcher: Watcher, modules: set[str]) -> Losses:
    """What would not come back. A fork is far quicker than a new interpreter, where it will do."""
    outcome = None
    if trial.can_use_fork(job.origin, modules - state.user_modules.keys()):
        work = functools.partial(trial.run_in_fork, job.shell, list(state.variables), job.path)
        outcome = watcher.run(work, lambda: True)
    if outcome is None or outcome.ending in (Ending.STALLED, Ending.KILLED):
        outcome = watcher.run(functools.partial(trial.run_afresh, job.origin, job.path), bool)
    if outcome.ending is Ending.KILLED:
        return {}  # For lack of memory, of which the next kernel will have more.
    losses: Losses = outcome.report
    return losses if outcome.ending is Ending.REPORTED else _blame(outcome, "loading", watcher)


def _blame(outcome: Outcome, activity: str, watcher: Watcher) -> Losses:
    if outcome.name is None:
        raise GaveUpError(f"{activity} it crashed the process")
    too_slow = outcome.ending is Ending.TOO_SLOW
    problem = f"took more than {watcher.variable_s:.0f} s" if too_slow else "crashed the process"
    return {outcome.name: f"{activity} it {problem}"}
