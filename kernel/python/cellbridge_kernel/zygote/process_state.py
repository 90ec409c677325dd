"""What a fork inherits from the zygote, and a cold kernel would have of its own."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

# A child inherits the size of OpenBLAS's pool, and starts those threads when it first uses or
# resizes it. So OpenBLAS loads with one thread, and is then given the size of the usual sandbox.
# A new thread spins for 2**19 cycles, and not for 25 ms on a core that a cell needs.
_USUAL_CPU_COUNT = 4
_WHILE_LOADING = {"OPENBLAS_NUM_THREADS": "1", "OPENBLAS_THREAD_TIMEOUT": "19"}
_THREAD_COUNTS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS")


class ProcessState:
    def __init__(self) -> None:
        self._given = dict(os.environ)
        self._sizes_pools = not any(name in self._given for name in _THREAD_COUNTS)
        self._pools: list[Any] = []
        self._pool_size = 0

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        # Only C reads these, and os.environ is to stay as it was given.
        borrowed = [n for n in _WHILE_LOADING if self._sizes_pools and n not in self._given]
        for name in borrowed:
            os.putenv(name, _WHILE_LOADING[name])
        yield
        for name in borrowed:
            os.unsetenv(name)
        if self._sizes_pools:
            # Not sooner: importing it sets a variable, which must not count as given.
            import threadpoolctl

            self._pools = threadpoolctl.ThreadpoolController().lib_controllers
        self._pool_size = 0
        self._size_pools(_USUAL_CPU_COUNT)
        self._renew_secrets()  # so that its first-use costs are paid here

    def renew(self, environment: dict[str, str], cpu_count: int) -> None:
        self._set_environment(environment)
        self._size_pools(cpu_count)
        self._renew_secrets()
        tempfile.tempdir = None

    def _size_pools(self, cpu_count: int) -> None:
        size = min(cpu_count, len(os.sched_getaffinity(0)))
        if size != self._pool_size:
            self._pool_size = size
            for pool in self._pools:
                pool.set_num_threads(size)

    def _set_environment(self, environment: dict[str, str]) -> None:
        """Only the differences, so that what the preloaded modules set stays."""
        for name in self._given.keys() - environment.keys():
            os.environ.pop(name, None)
        for name, value in environment.items() - self._given.items():
            os.environ[name] = value

    def _renew_secrets(self) -> None:
        """The `random` module reseeds itself after a fork. These do not."""
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()
        if process := sys.modules.get("multiprocessing.process"):
            process.current_process().authkey = os.urandom(32)
        # It notices a fork by its pid, which in another pid namespace can be the same.
        tempfile._name_sequence = None  # type: ignore[attr-defined]
