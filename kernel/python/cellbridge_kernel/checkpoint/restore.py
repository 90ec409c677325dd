"""Brings a checkpoint back into a fresh kernel."""

from __future__ import annotations

import contextlib
import functools
import gc
import glob
import importlib
import linecache
import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import anchors, crashes, module_state
from .container import DamagedError, Reader
from .losses import Losses, rows
from .salvage import Gate, SalvagingUnpickler
from .settings import Settings

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell


def restore(shell: InteractiveShell, settings: Settings, path: Path, wary: bool) -> dict[str, Any]:
    """Return the fields of the reply. `wary` says that a kernel has died loading this file."""
    _remove_drafts(path)
    try:
        reader = Reader(path)
    except FileNotFoundError:
        return {"outcome": "absent"}
    except (DamagedError, OSError) as error:
        with contextlib.suppress(OSError):
            path.replace(path.with_name(f"{path.name}.damaged"))
        return {"outcome": "damaged", "reason": str(error)}

    manifest = reader.manifest
    losses: Losses = manifest["not_kept"]
    usual_recursion_limit = sys.getrecursionlimit()
    losses |= settings.apply(manifest["settings"])
    with _collector_paused(), _recursion_limit_at_least(usual_recursion_limit):
        if not wary or crashes.survives(lambda: _load_variables(shell, reader)):
            losses |= _load_variables(shell, reader)
        else:
            losses |= _load_around_crashes(shell, reader)
        losses |= module_state.apply(shell.user_ns)
    for file, lines in manifest["sources"].items():
        linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    shell.execution_count = manifest["execution_count"] + 1
    return {
        "outcome": "restored",
        "execution_count": manifest["execution_count"],
        "not_kept": rows(losses),
    }


def _remove_drafts(path: Path) -> None:
    """Remove what saves had half written when their sandbox stopped."""
    for draft in path.parent.glob(f"{glob.escape(path.name)}.draft-*"):
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def _recursion_limit_at_least(least: int) -> Iterator[None]:
    """A cell may have lowered it after its imports, which go deep."""
    chosen = sys.getrecursionlimit()
    sys.setrecursionlimit(max(chosen, least))
    try:
        yield
    finally:
        sys.setrecursionlimit(chosen)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    # A collection for every few hundred new objects would find nothing, slowly.
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def import_submodules(names: list[str]) -> None:
    for name in names:
        if name not in sys.modules:
            # A package that has gone is reported by the variable that held it.
            with contextlib.suppress(BaseException):
                importlib.import_module(name)


def _load_variables(shell: InteractiveShell, reader: Reader) -> Losses:
    import_submodules(reader.manifest["submodules"])
    try:
        _load(shell, reader, pickle.Unpickler)
    except BaseException:
        return _salvage(shell, reader, lambda _pickle, _step: None)
    return {}


def _load_around_crashes(shell: InteractiveShell, reader: Reader) -> Losses:
    salvage = functools.partial(_salvage, shell, reader)
    losses = salvage(crashes.find(salvage))
    # Only now, as it may be importing their package that crashes.
    names = reader.manifest["submodules"]
    import_submodules([name for name in names if name.partition(".")[0] in sys.modules])
    return losses


def _salvage(shell: InteractiveShell, reader: Reader, gate: Gate) -> Losses:
    unpickler = _load(shell, reader, SalvagingUnpickler, gate=gate)
    faults = {name: unpickler.fault_in(shell.user_ns[name]) for name in reader.manifest["names"]}
    losses = {name: fault for name, fault in faults.items() if fault}
    for name in losses:
        del shell.user_ns[name]
    return losses


def _load(shell: InteractiveShell, reader: Reader, base: Any, **options: Any) -> Any:
    class Unpickler(base):
        def persistent_load(self, name: str) -> object:
            return anchors.resolve(shell, name)

    unpickler = Unpickler(reader.pickles(), buffers=reader.buffers(), **options)
    unpickler.load()  # The prelude.
    for name in reader.manifest["names"]:
        shell.user_ns[name] = unpickler.load()
    return unpickler
