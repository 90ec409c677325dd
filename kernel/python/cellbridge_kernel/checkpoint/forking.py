"""Forks of the kernel that run a user's objects, and must not disturb it."""

import gc
import os
import resource
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path

from .. import _native


def choose_fork() -> Callable[[], int]:
    """OpenBLAS's fork handler hangs the caller if another thread is computing.

    So with threads about we skip the C libraries' handlers. At worst the child then finds some
    library's lock held and misses its deadline, which costs a checkpoint and not the kernel.
    """
    return _native.fork_without_handlers if len(sys._current_frames()) > 1 else _fork_alone


def _fork_alone() -> int:
    # From 3.12 Python warns of the kernel's C threads, whose locks the handlers do take.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        return os.fork()


def detach(keep: int = -1) -> dict[int, object]:
    """Call this first in a fork. Only the descriptor `keep` stays usable.

    Returns the signal handlers, which it has taken out.
    """
    # Collecting would run finalizers that remove the kernel's temporary files.
    gc.disable()
    # An interrupt goes to members of the kernel's process group.
    os.setsid()
    signal.set_wakeup_fd(-1)
    handlers: dict[int, object] = {
        int(number): signal.signal(number, signal.SIG_DFL)
        for number in signal.valid_signals()
        if callable(signal.getsignal(number)) or number == signal.SIGCHLD
    }
    _drop_descriptors(keep)
    Path("/proc/self/oom_score_adj").write_text("1000")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return handlers


def _drop_descriptors(keep: int) -> None:
    """Leave each number taken by something unusable, so that no object can read a wrong file."""
    inherited = {int(name) for name in os.listdir("/proc/self/fd")}
    unusable, null = os.open("/", os.O_PATH), os.open(os.devnull, os.O_RDWR)
    for descriptor in inherited - {keep, unusable, null}:
        os.dup2(null if descriptor <= 2 else unusable, descriptor)
