"""What a fork inherits from the zygote, and a cold kernel would have of its own."""

import array
import os
import sys
import tempfile
from typing import Any

# OpenBLAS loads with one thread, since each child would start as many as the zygote had. A new
# thread then spins for 2**19 cycles, and not for 25 ms on a core that the first cell needs.
_WHILE_LOADING = {"OPENBLAS_NUM_THREADS": "1", "OPENBLAS_THREAD_TIMEOUT": "19"}
_THREAD_COUNTS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")


class ProcessState:
    def __init__(self) -> None:
        self._given = dict(os.environ)
        self._sizes_pools = not any(name in self._given for name in _THREAD_COUNTS)
        self._pools: list[Any] = []
        # Only C reads these, and os.environ is to stay as it was given.
        self._borrowed = [n for n in _WHILE_LOADING if self._sizes_pools and n not in self._given]
        for name in self._borrowed:
            os.putenv(name, _WHILE_LOADING[name])

    def note_preloaded(self) -> None:
        for name in self._borrowed:
            os.unsetenv(name)
        if self._sizes_pools:
            # Not sooner: importing it sets a variable, which must not count as given.
            import threadpoolctl

            self._pools = threadpoolctl.ThreadpoolController().lib_controllers
        _renew_secrets()  # so that its first-use costs are paid here

    def renew(self, environment: dict[str, str], cpu_count: int | None) -> None:
        self._set_environment(environment)
        available = len(os.sched_getaffinity(0))
        for pool in self._pools:
            pool.set_num_threads(min(cpu_count or available, available))
        _renew_secrets()
        tempfile.tempdir = None

    def _set_environment(self, environment: dict[str, str]) -> None:
        """Only the differences, so that what the preloaded modules set stays."""
        for name in self._given.keys() - environment.keys():
            os.environ.pop(name, None)
        for name, value in environment.items() - self._given.items():
            os.environ[name] = value


def _renew_secrets() -> None:
    """The `random` module reseeds itself after a fork. These do not."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(array.array("I", os.urandom(32)))
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
    # It notices a fork by its pid, which in another pid namespace can be the same.
    tempfile._name_sequence = None  # type: ignore[attr-defined]
