"""The state of a context's process: its folder, environment, import path and random state."""

import contextlib
import importlib
import os
import random
import sys
import time
from typing import Any

from .losses import Losses, reason_for

State = dict[str, Any]


class Settings:
    def __init__(self) -> None:
        # Only changes are saved, so that a forked sandbox keeps the variables it was given.
        self._first_environment = dict(os.environ)

    def capture(self) -> State:
        """JSON-ready state. Call it before forking, which reseeds the random generators."""
        names = {*self._first_environment, *os.environ}
        changed = (name for name in names if os.getenv(name) != self._first_environment.get(name))
        state: State = {
            "environment": {name: os.getenv(name) for name in changed},
            "import path": [os.fspath(folder) for folder in sys.path],
            "random state": random.getstate(),
            "recursion limit": sys.getrecursionlimit(),
        }
        with contextlib.suppress(FileNotFoundError):
            state["working folder"] = os.getcwd()
        if numpy_random := sys.modules.get("numpy.random"):
            state["numpy random state"] = numpy_random.get_state(legacy=False)
            inner = state["numpy random state"]["state"]
            inner.update(
                {key: item.tolist() for key, item in inner.items() if type(item) is not int}
            )
        return state

    def apply(self, state: State) -> Losses:
        losses = {}
        for name, value in state.items():
            try:
                _SETTERS[name](value)
            except Exception as error:
                losses[f"({name})"] = reason_for(error)
        return losses


def _set_environment(changes: dict[str, str | None]) -> None:
    for name, value in changes.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if "TZ" in changes:
        time.tzset()


def _set_import_path(folders: list[str]) -> None:
    sys.path[:] = folders


def _set_random_state(state: list[Any]) -> None:
    version, words, next_gauss = state
    random.setstate((version, tuple(words), next_gauss))


def _set_numpy_random_state(state: dict[str, Any]) -> None:
    importlib.import_module("numpy.random").set_state(state)


_SETTERS: dict[str, Any] = {
    "environment": _set_environment,
    "import path": _set_import_path,
    "random state": _set_random_state,
    "recursion limit": sys.setrecursionlimit,
    "numpy random state": _set_numpy_random_state,
    "working folder": os.chdir,
}
