"""Loads a branch: a copy of the zygote that has made the imports with which some first cells begin.

Nothing is hidden or undone. A fork of it is given only to a cell that is about to make those very
imports. What a fork could not inherit faithfully makes the branch give up.
"""

import contextlib
import importlib
import importlib.util
import os
import random
import signal
import sys
from collections.abc import Iterator

from ..loaded import loaded_class
from . import first_imports

_PATIENCE_S = 120
# What statsmodels imports, less the packages that a fork could not inherit.
_NEEDS_TO_LOAD = ("scipy", "patsy", "formulaic", "joblib")


class UnfitError(Exception):
    """These imports are left to each kernel."""


def could_help() -> bool:
    missing = {name.partition(".")[0] for name in first_imports.MODULES if name not in sys.modules}
    return any(map(importlib.util.find_spec, missing))


def load(key: str) -> None:
    processors, modules = first_imports.read_key(key)
    generators = _random_generators()
    signal.alarm(_PATIENCE_S)
    with _silence_required(), _as_if_on(processors):
        for module in modules:
            if module in first_imports.LEFT_TO_THE_CELL:
                _import_needs_of(module)
            else:
                importlib.import_module(module)
        if "plotly.express" in modules:
            _finish_loading_plotly()
    signal.alarm(0)
    if _has_threads():
        raise UnfitError("a thread is left running")
    if _random_generators() - generators:
        raise UnfitError("every fork would draw the same random numbers")


def _import_needs_of(module: str) -> None:
    """Those depend on the installed version, so a fork imports the module to find them."""
    # Freshness notes the search, and so minds a sandbox's own file of that name.
    importlib.util.find_spec(module.partition(".")[0])
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(_PATIENCE_S)
            importlib.import_module(module)
            with open(writer, "w") as pipe:
                pipe.write(" ".join(sys.modules))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        names = pipe.read().split()
    os.waitpid(child, 0)
    if not names:
        raise UnfitError(f"{module} cannot be imported")
    for name in names:
        if name.partition(".")[0] in _NEEDS_TO_LOAD:
            importlib.import_module(name)


def _finish_loading_plotly() -> None:
    """Any first figure loads its schema, its default template and a class for each part of that.

    No figure is made here, as that would read a variable which the cell has yet to set.
    """
    plotly = sys.modules["plotly"]
    plotly.graph_objs.Layout(template=plotly.io.templates[plotly.io.templates.default])
    # Plotly reads tables through narwhals, which likewise loads its part for pandas at first use.
    if (narwhals := sys.modules.get("narwhals.stable.v1")) and "pandas" in sys.modules:
        narwhals.from_native(sys.modules["pandas"].DataFrame())


def _has_threads() -> bool:
    """Other than those that a library stops for a fork and starts again, as OpenBLAS does."""
    if (child := os.fork()) == 0:
        os._exit(0)
    os.waitpid(child, 0)
    return len(os.listdir("/proc/self/task")) > 1


def _random_generators() -> set[int]:
    """Those that are a module's variables."""
    numpy_kinds = (loaded_class("numpy.random", name) for name in ("Generator", "RandomState"))
    kinds = {random.Random, *numpy_kinds}
    scopes = (getattr(module, "__dict__", {}) for module in list(sys.modules.values()))
    ids = set(map(id, kinds))
    return {id(value) for scope in scopes for value in scope.values() if id(type(value)) in ids}


@contextlib.contextmanager
def _silence_required() -> Iterator[None]:
    """A warning belongs in the cell's output."""
    log, caught = os.dup(2), os.memfd_create("output")
    try:
        os.dup2(caught, 1)
        os.dup2(caught, 2)
        yield
        sys.stdout.flush()
        sys.stderr.flush()
        if text := os.pread(caught, 200, 0):
            raise UnfitError(f"it printed {text!r}")
    finally:
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)
        os.close(caught)


@contextlib.contextmanager
def _as_if_on(processors: int) -> Iterator[None]:
    """OpenMP and scipy.fft count the processors as they load, and must find the sandbox's."""
    affinity, cpu_count = os.sched_getaffinity(0), os.cpu_count
    is_loading = True
    # It stays right for a library that keeps the function itself.
    os.cpu_count = lambda: processors if is_loading else cpu_count()
    os.sched_setaffinity(0, sorted(affinity)[:processors])
    yield
    is_loading, os.cpu_count = False, cpu_count
    os.sched_setaffinity(0, affinity)
