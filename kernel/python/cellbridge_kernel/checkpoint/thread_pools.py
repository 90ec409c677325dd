"""Objects whose pickling waits for a pool of threads, which a fork does not have.

A fork that stalls in a library's __reduce__ names the class. From then on, the kernel itself
reduces that class's instances, just before it forks.
"""

import _thread
import contextlib
import gc
import mmap
import pkgutil
import re
from pathlib import Path
from typing import Any

from .losses import NotKeptError

_NAME_BYTES = 1024


class Reductions:
    """What the kernel has reduced for one save, and which class a fork is reducing."""

    def __init__(self, class_names: set[str], patience_s: float) -> None:
        self.class_names = class_names
        self._results: dict[int, tuple[object, Any]] = {}
        self._in_hand = mmap.mmap(-1, _NAME_BYTES)
        if class_names and _has_room_for_copies():
            # On a thread, so that the kernel goes on if this waits for something else after all.
            done = _thread.allocate_lock()
            done.acquire()
            _thread.start_new_thread(self._reduce_instances, (done,))
            done.acquire(timeout=patience_s)

    def reduce(self, obj: object) -> Any:
        """For the fork that writes."""
        if id(obj) in self._results:
            return self._results[id(obj)][1]
        name = _name_of(type(obj))
        if name in self.class_names:
            raise NotKeptError(
                f"{type(obj).__name__} must be copied in the kernel, which failed or had no room"
            )
        self._note(name)
        try:
            return obj.__reduce_ex__(5)
        finally:
            self._note("")

    def class_in_hand(self) -> str:
        """For the fork that watches."""
        return self._in_hand[:].partition(b"\0")[0].decode(errors="replace")

    def forget_class_in_hand(self) -> None:
        self._note("")

    def _note(self, name: str) -> None:
        text = name.encode()[: _NAME_BYTES - 1] + b"\0"
        self._in_hand[: len(text)] = text

    def _reduce_instances(self, done: _thread.LockType) -> None:
        for name in list(self.class_names):
            with contextlib.suppress(Exception):
                kind = pkgutil.resolve_name(name)
                for obj in gc.get_referrers(kind):
                    with contextlib.suppress(BaseException):
                        if type(obj) is kind:
                            self._results[id(obj)] = (obj, obj.__reduce_ex__(5))
        done.release()


def _name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def _has_room_for_copies() -> bool:
    """A save must never get the kernel killed, and it may hold little else than these objects.

    Pickling may copy each twice. In a sandbox, MemAvailable is the whole limit.
    """
    text = Path("/proc/meminfo").read_text() + Path("/proc/self/status").read_text()
    sizes = dict(re.findall(r"(MemAvailable|RssAnon):\s*(\d+)", text))
    return int(sizes["MemAvailable"]) > 3 * int(sizes.get("RssAnon", 0))
