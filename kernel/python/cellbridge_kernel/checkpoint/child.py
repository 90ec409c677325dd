"""The processes that write a checkpoint, cut off from all that the kernel has open.

The kernel's fork only watches. It forks a worker to do the writing, and when some object crashes
or hangs the worker, it gives that variable up and forks another.
"""

import contextlib
import dataclasses
import functools
import io
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from . import forking, snapshot
from .container import StorageError
from .losses import reason_for
from .snapshot import Snapshot

Report = dict[str, Any]

_RECURSION_LIMIT = 20_000
# The part of the deadline that one variable may use.
_VARIABLE_SHARE = 0.25


class _GaveUpError(Exception):
    """The checkpoint as a whole has failed."""


@dataclasses.dataclass(frozen=True)
class Job:
    path: Path
    deadline_s: float
    kernel: socket.socket
    fork: Callable[[], int]


def run(job: Job, take: Callable[[], Snapshot]) -> NoReturn:
    """Write the file and send the kernel one line of JSON. Stops early if the kernel hangs up."""
    try:
        try:
            forking.detach(keep=job.kernel.fileno())
            sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
            state = take()
            # The originals stay anchored; a __reduce__ that prints must not reach the caller.
            sys.stdout = sys.stderr = io.StringIO()
            report = _supervise(job, state)
        except (_GaveUpError, OSError) as error:
            report = {"error": str(error)}
        if "error" in report:
            with contextlib.suppress(OSError):
                job.path.unlink()
        workers = resource.getrusage(resource.RUSAGE_CHILDREN)
        report["cpu_s"] = time.process_time() + workers.ru_utime + workers.ru_stime
        job.kernel.sendall(json.dumps(report).encode() + b"\n")
    finally:
        os._exit(0)


def _supervise(job: Job, state: Snapshot) -> Report:
    job.path.parent.mkdir(parents=True, exist_ok=True)
    give_up_at = time.monotonic() + job.deadline_s
    variable_s = job.deadline_s * _VARIABLE_SHARE
    while True:
        with open(os.memfd_create("progress"), "r+b", buffering=0) as progress:
            work = functools.partial(_work, state, job.path, variable_s, progress.fileno())
            status = _run_worker(job, work, give_up_at)
            progress.seek(0)
            last_word = json.loads(progress.read().partition(b"\n")[0] or b"null")
        if isinstance(last_word, dict):
            return last_word
        if status == -signal.SIGKILL:
            raise _GaveUpError("the process that wrote it was killed, probably for lack of memory")
        if last_word is None:
            raise _GaveUpError(f"the process that wrote it ended with status {status}")
        too_slow = status == -signal.SIGALRM
        problem = f"took more than {variable_s:g} s" if too_slow else "crashed the process"
        state.give_up(last_word, f"saving it {problem}")


def _run_worker(job: Job, work: Callable[[], None], give_up_at: float) -> int:
    """Return the worker's exit status, or minus the signal that ended it."""
    pid = job.fork()
    if pid == 0:
        try:
            job.kernel.close()
            work()
        finally:
            os._exit(1)
    worker = os.pidfd_open(pid)
    events = select.poll()
    events.register(worker, select.POLLIN)
    events.register(job.kernel, select.POLLIN)
    ready = dict(events.poll(max(0, give_up_at - time.monotonic()) * 1000))
    os.close(worker)
    if worker not in ready:
        os.kill(pid, signal.SIGKILL)
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    if job.kernel.fileno() in ready or worker not in ready:
        raise _GaveUpError("it was cancelled" if ready else "it was not written by its deadline")
    return status


def _work(state: Snapshot, path: Path, variable_s: float, progress_fd: int) -> None:
    """Keep in `progress_fd` the name of the variable in hand, and at the end the report."""

    def say(word: object) -> None:
        os.pwrite(progress_fd, json.dumps(word).encode() + b"\n", 0)

    def begin(name: str | None) -> None:
        say(name)
        signal.setitimer(signal.ITIMER_REAL, 0 if name is None else variable_s)

    try:
        say(snapshot.write(state, path, begin))
    except (StorageError, OSError) as error:
        say({"error": f"cannot write {path.parent}: {getattr(error, 'strerror', error)}"})
    except Exception as error:
        say({"error": reason_for(error)})
