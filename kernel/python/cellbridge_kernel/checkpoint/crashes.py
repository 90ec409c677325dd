"""Finds the objects that kill whoever loads them, by loading a checkpoint in forks.

A place is a step of the salvaging unpickler: the number of its pickle, and its number in that.
"""

import mmap
import os
import signal
import struct
from collections import defaultdict
from collections.abc import Callable

from . import forking
from .salvage import Gate

_PLACE = struct.Struct("qq")
_NOT_STARTED = (-1, -1)
_FINISHED = (-2, -2)
# A list may hold a million such objects, so after this many the rest of a variable is given up.
_MOST_IN_A_VARIABLE = 3
# As long as the supervisor waits, so that a fork that hangs does not outlast its kernel.
_DEADLINE_S = 300


def survives(load: Callable[[], object]) -> bool:
    return _last_place(lambda _: load()) == _FINISHED


def find(load: Callable[[Gate], object]) -> Gate:
    """A gate that turns `load` away from each step that ended a fork."""
    fatal: dict[int, list[int]] = defaultdict(list)

    def gate(pickle: int, step: int) -> str | None:
        steps = fatal[pickle]
        is_fatal = step in steps or (len(steps) >= _MOST_IN_A_VARIABLE and step > steps[-1])
        return "loading it crashed the process" if is_fatal else None

    while True:
        place = _last_place(lambda note: load(lambda *at: note(*at) or gate(*at)))
        # A death at a step that was not taken has another cause, such as the sheer size.
        if place in (_FINISHED, _NOT_STARTED) or gate(*place):
            return gate
        fatal[place[0]].append(place[1])


def _last_place(load: Callable[[Gate], object]) -> tuple[int, int]:
    """Run `load` in a fork, with a gate that only notes how far it has come."""
    with mmap.mmap(-1, _PLACE.size) as shared:

        def note(pickle: int, step: int) -> None:
            _PLACE.pack_into(shared, 0, pickle, step)

        note(*_NOT_STARTED)
        pid = forking.choose_fork()()
        if pid == 0:
            try:
                forking.detach()
                signal.alarm(_DEADLINE_S)
                load(note)
                note(*_FINISHED)
            finally:
                os._exit(0)
        os.waitpid(pid, 0)
        return _PLACE.unpack_from(shared)
