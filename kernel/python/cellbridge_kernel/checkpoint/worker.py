"""A fork that runs users' objects, and may therefore crash or hang, and how it is watched."""

import contextvars
import dataclasses
import enum
import json
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

_TICK_MS = 20
# How many ticks it must sleep through, using no CPU time, to be taken for stalled.
_STALLED_TICKS = 5
_STACK_BYTES = 128 * 1024 * 1024


class GaveUpError(Exception):
    """The checkpoint as a whole has failed."""


class Ending(enum.Enum):
    REPORTED = enum.auto()
    CRASHED = enum.auto()
    KILLED = enum.auto()
    TOO_SLOW = enum.auto()
    STALLED = enum.auto()


@dataclasses.dataclass
class Outcome:
    ending: Ending = Ending.CRASHED
    # The variable that it had in hand.
    name: str | None = None
    report: Any = None


@dataclasses.dataclass(frozen=True)
class Line:
    """The worker's end of its pipe."""

    descriptor: int

    def progress(self, name: str | None) -> None:
        self._say({"name": name})

    def report(self, report: object) -> None:
        self._say({"report": report})

    def _say(self, fields: dict[str, object]) -> None:
        with open(self.descriptor, "wb", closefd=False) as pipe:
            pipe.write(json.dumps(fields).encode() + b"\n")


@dataclasses.dataclass(frozen=True)
class Watcher:
    fork: Callable[[], int]
    # It turns readable when the kernel cancels the save.
    kernel: socket.socket
    give_up_at: float
    variable_s: float

    def run(self, work: Callable[[Line], None], may_stall: Callable[[], bool]) -> Outcome:
        """It is ended as stalled only at a time when `may_stall` says so."""
        reader, writer = os.pipe()
        pid = self.fork()
        if pid == 0:
            self.kernel.close()
            os.close(reader)
            _work_and_exit(lambda: work(Line(writer)))
        os.close(writer)
        outcome = Outcome()
        try:
            self._watch(pid, reader, outcome, may_stall)
        finally:
            os.close(reader)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        return outcome

    def _watch(self, pid: int, pipe: int, outcome: Outcome, may_stall: Callable[[], bool]) -> None:
        events = select.poll()
        events.register(pipe, select.POLLIN)
        events.register(self.kernel, select.POLLIN)
        unread, began = b"", time.monotonic()
        samples: list[object] = []
        while outcome.ending is Ending.CRASHED:
            ready = dict(events.poll(_TICK_MS))
            if self.kernel.fileno() in ready:
                raise GaveUpError("it was cancelled")
            if time.monotonic() > self.give_up_at:
                raise GaveUpError("it was not written by its deadline")
            if pipe in ready and (data := os.read(pipe, 1 << 20)):
                *lines, unread = (unread + data).split(b"\n")
                vars(outcome).update(json.loads(lines[-1]) if lines else {})
                began, samples = time.monotonic(), []
                outcome.ending = Ending.CRASHED if outcome.report is None else Ending.REPORTED
            elif ended := os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                was_killed = (ended.si_code, ended.si_status) == (os.CLD_KILLED, signal.SIGKILL)
                # Its last words may have come since the poll.
                if not dict(events.poll(0)).get(pipe, 0) & select.POLLIN:
                    outcome.ending = Ending.KILLED if was_killed else Ending.CRASHED
                    return
            elif outcome.name is not None and time.monotonic() - began > self.variable_s:
                outcome.ending = Ending.TOO_SLOW
            elif pipe in ready:
                time.sleep(0.001)  # It has closed the pipe, and is about to end.
            else:
                samples = [*samples[-_STALLED_TICKS:], may_stall() and _sleeping_since(pid)]
                if samples[0] and samples.count(samples[0]) > _STALLED_TICKS:
                    outcome.ending = Ending.STALLED


def _work_and_exit(work: Callable[[], None]) -> None:
    """OpenMP gives a new thread a new pool. The forking thread's own has lost its threads."""
    try:
        threading.stack_size(_STACK_BYTES)
        thread = threading.Thread(target=contextvars.copy_context().run, args=[work])
        thread.start()
        thread.join()
    finally:
        os._exit(1)


def _sleeping_since(pid: int) -> list[list[bytes]] | None:
    """The CPU times of its threads, if all of them are asleep."""
    try:
        files = Path(f"/proc/{pid}/task").glob("*/stat")
        threads = [file.read_bytes().rpartition(b")")[2].split() for file in files]
    except OSError:
        return None
    return [each[11:13] for each in threads] if all(each[0] == b"S" for each in threads) else None
