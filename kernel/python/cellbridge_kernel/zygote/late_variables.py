"""A variable that a cell sets before it imports a preloaded library, which has read it already."""

import builtins
import os
import re
import sys
from collections.abc import Callable
from typing import NamedTuple

from .. import _native, environment
from ..results.libraries import INLINE_MODULE

# In OpenBLAS's order of preference.
_THREAD_COUNTS = ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "OMP_NUM_THREADS")


def _thread_count(name: str) -> int:
    """As C reads it. 0 means that it is not set."""
    digits = re.match(r"\s*\+?([0-9]{1,9})", os.environ.get(name, ""))
    return int(digits[1]) if digits else 0


def _size_blas() -> bool:
    import threadpoolctl

    processors = len(os.sched_getaffinity(0))
    wanted = next(filter(None, map(_thread_count, _THREAD_COUNTS)), processors)
    for pool in threadpoolctl.ThreadpoolController().lib_controllers:
        if pool.internal_api == "openblas":
            pool.set_num_threads(min(wanted, processors))
        elif pool.internal_api == "openmp":
            pool.set_num_threads(_thread_count("OMP_NUM_THREADS") or processors)
    return True


def _choose_backend() -> bool:
    matplotlib = sys.modules["matplotlib"]
    backend = os.environ.get("MPLBACKEND") or "inline"
    if backend.removeprefix("module://") in ("inline", INLINE_MODULE):
        return True
    try:
        matplotlib.use(backend)
    except ImportError:
        return False
    matplotlib.interactive(False)  # the inline backend turned it on
    return True


class _Library(NamedTuple):
    importers: tuple[str, ...]  # other packages that import it, and may be preloaded too
    prefixes: tuple[str, ...]  # of the variables that it reads as it loads
    # Those that can still be put into effect, and what does so or says that it could not.
    settable: tuple[str, ...] = ()
    apply: Callable[[], bool] = bool


_LIBRARIES = {
    "numpy": _Library(
        ("matplotlib", "pandas", "pyarrow", "scipy", "seaborn", "sklearn", "statsmodels"),
        ("NPY_", "NUMPY_", "OPENBLAS_", *_THREAD_COUNTS),
        _THREAD_COUNTS,
        _size_blas,
    ),
    "matplotlib": _Library(
        ("seaborn",),
        ("MPLBACKEND", "MPLCONFIGDIR", "MATPLOTLIBRC"),
        ("MPLBACKEND",),
        _choose_backend,
    ),
    "pandas": _Library(("seaborn",), ("PANDAS_",)),
    "PIL": _Library(("matplotlib", "seaborn"), ("PILLOW_",)),
}


class LateVariables:
    """Acts at the first import of each library. As in a cold kernel, later is too late."""

    def __init__(self) -> None:
        self._waiting = {name: each for name, each in _LIBRARIES.items() if name in sys.modules}
        self._at_start: dict[bytes, bytes] | None = None
        importers = (name for each in self._waiting.values() for name in each.importers)
        if watched := {*self._waiting, *importers} & sys.modules.keys():
            builtins.__import__ = _native.wrap_import(__import__, watched, self._on_import)

    def note_environment(self) -> None:
        self._at_start = environment.raw().copy()

    def _on_import(self, package: str) -> None:
        for name, library in _LIBRARIES.items():
            is_imported = package == name or package in library.importers
            if is_imported and self._waiting.pop(name, None) is not None:
                self._catch_up(name, library)

    def _catch_up(self, name: str, library: _Library) -> None:
        # The fork that writes a checkpoint imports what it pickles, and has no thread pools.
        if self._at_start is None or _native.in_forked_child():
            return
        changed = environment.changed_since(self._at_start)
        unmet = {variable for variable in changed if variable.startswith(library.prefixes)}
        if unmet.intersection(library.settable) and library.apply():
            unmet.difference_update(library.settable)
        if unmet:
            print(
                f"[{name} was preloaded, so it has not seen {', '.join(sorted(unmet))}; "
                "give that in the sandbox's envVars instead]",
                file=sys.stderr,
            )
