"""The state of a context's process: its folder, environment, import path and random state."""

import __future__

import contextlib
import importlib
import os
import random
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from IPython.core.getipython import get_ipython

from .. import environment
from .losses import Losses, reason_for

State = dict[str, Any]


class Origin(NamedTuple):
    """The kernel as it was before its first cell."""

    environment: dict[bytes, bytes]
    module_count: int
    time: float


class Settings:
    origin = Origin({}, 0, 0)
    _cells_modules = 0
    _cells_variables: tuple[bytes, ...] = ()

    @contextlib.contextmanager
    def as_first_cell(self) -> Iterator[None]:
        """For imports that are made ahead of a cell, and that the next kernel will lack."""
        count, names = len(sys.modules), set(environment.raw())
        yield
        self._cells_modules = len(sys.modules) - count
        self._cells_variables = tuple(environment.raw().keys() - names)

    def note_environment(self) -> None:
        """Only later changes are saved, so that a forked sandbox keeps what it was given."""
        given = environment.raw().copy()
        for name in self._cells_variables:
            given.pop(name, None)
        self.origin = Origin(given, len(sys.modules) - self._cells_modules, time.time())

    def capture(self) -> State:
        """JSON-ready state. Call it before forking, which reseeds the random generators."""
        changed = environment.changed_since(self.origin.environment)
        state: State = {
            "environment": {name: os.getenv(name) for name in changed},
            "future annotations": bool(_compiler().flags & __future__.annotations.compiler_flag),
            "import path": [os.fspath(folder) for folder in sys.path],
            "random state": random.getstate(),
            "umask": _umask(),
        }
        with contextlib.suppress(FileNotFoundError):
            state["working folder"] = os.getcwd()
        if numpy_random := sys.modules.get("numpy.random"):
            state["numpy random state"] = numpy_random.get_state(legacy=False)
            inner = state["numpy random state"]["state"]
            inner.update(
                {key: item.tolist() for key, item in inner.items() if type(item) is not int}
            )
        # Last, as a low one would stop the others from being applied.
        state["recursion limit"] = sys.getrecursionlimit()
        return state

    @staticmethod
    def apply(state: State) -> Losses:
        losses = {}
        for name, value in state.items():
            try:
                _SETTERS[name](value)
            except Exception as error:
                losses[f"({name})"] = reason_for(error)
        return losses


def _compiler() -> Any:
    shell: Any = get_ipython()
    return shell.compile


def _umask() -> int:
    # os.umask cannot read it without changing it, for the other threads too.
    with open("/proc/self/status", "rb") as status:
        return next((int(line[6:], 8) for line in status if line.startswith(b"Umask:")), 0o022)


def _set_environment(changes: dict[str, str | None]) -> None:
    environment.change(changes)
    if "TZ" in changes:
        time.tzset()


def _set_future_annotations(is_on: bool) -> None:
    if is_on:
        _compiler().flags |= __future__.annotations.compiler_flag


def _set_import_path(folders: list[str]) -> None:
    sys.path[:] = folders


def _set_random_state(state: list[Any]) -> None:
    version, words, next_gauss = state
    random.setstate((version, tuple(words), next_gauss))


def _set_numpy_random_state(state: dict[str, Any]) -> None:
    importlib.import_module("numpy.random").set_state(state)


_SETTERS: dict[str, Any] = {
    "environment": _set_environment,
    "future annotations": _set_future_annotations,
    "import path": _set_import_path,
    "random state": _set_random_state,
    "recursion limit": sys.setrecursionlimit,
    "numpy random state": _set_numpy_random_state,
    "umask": os.umask,
    "working folder": os.chdir,
}
