"""Writes a context's state into a checkpoint file. This runs in a fork, never in the kernel."""

from __future__ import annotations

import dataclasses
import linecache
import sys
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import anchors, module_state, user_modules
from .checked_pickler import CheckedPickler
from .container import StorageError, Writer
from .losses import Losses, reason_for, reply_fields
from .settings import State

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# Told the name of each variable as its turn comes, and None after the last.
Progress = Callable[[str | None], None]
Reduce = Callable[[object], Any]

# IPython hides these, and also whatever %pylab imports, which is the user's.
_IPYTHONS_NAMES = ("In", "Out", "get_ipython", "exit", "quit", "open")


@dataclasses.dataclass
class Snapshot:
    execution_count: int
    settings: State
    anchored: dict[str, object]
    # The keys in sys.modules of each of the user's modules.
    user_modules: dict[str, list[str]]
    variables: dict[str, object]
    losses: Losses = dataclasses.field(default_factory=dict)

    def give_up(self, name: str, reason: str) -> None:
        self.losses[name] = reason

    def kept(self) -> dict[str, object]:
        return {name: value for name, value in self.variables.items() if name not in self.losses}


class Nowhere:
    def write(self, data: object) -> None:
        pass


def take(shell: InteractiveShell, settings: State, signal_handlers: dict[int, object]) -> Snapshot:
    hidden, absent = shell.user_ns_hidden, object()
    own = {
        name: value
        for name, value in shell.user_ns.items()
        if isinstance(name, str)
        if hidden.get(name, absent) is not value or not _is_ipythons(name)
    }
    modules = user_modules.find(shell.user_ns)
    variables = in_load_order((user_modules.variables(modules) | own).items())
    options, losses = module_state.capture(variables.values())
    options |= module_state.capture_signals(signal_handlers, {"__main__", *modules})
    anchored, names = anchors.find(shell, modules), user_modules.import_names(modules)
    count = shell.execution_count - 1
    return Snapshot(count, settings, anchored, names, variables | options, losses)


def _is_ipythons(name: str) -> bool:
    return name.startswith("_") or name in _IPYTHONS_NAMES


def write(
    snapshot: Snapshot, path: Path, progress: Progress, reduce_in_library: Reduce
) -> tuple[dict[str, Any], set[str]]:
    """Write and sync `path`. Returns the fields of the reply, and the modules that it names."""
    with path.open("wb") as file:
        writer = Writer(file)
        while not (pickler := _dump(snapshot, writer, progress, reduce_in_library)):
            writer.restart()
        progress(None)
        kept = snapshot.kept()
        manifest = {
            "execution_count": snapshot.execution_count,
            "settings": snapshot.settings,
            "user_modules": snapshot.user_modules,
            "submodules": submodules(kept.values()),
            "sources": {file: linecache.getlines(file) for file in pickler.source_files()},
            "names": list(kept),
            "fingerprints": pickler.fingerprint_counts,
            "not_kept": snapshot.losses,
        }
        size = writer.finish(pickler.buffers, manifest)
    fields = {"execution_count": snapshot.execution_count, "bytes": size}
    return fields | reply_fields(snapshot.losses), pickler.modules


def in_load_order(variables: Iterable[tuple[str, object]]) -> dict[str, object]:
    """Loading an instance may run its methods, which use the modules and functions around them."""
    return dict(sorted(variables, key=lambda variable: _load_order(type(variable[1]))))


def _load_order(kind: type) -> int:
    if issubclass(kind, types.ModuleType) or kind in (bool, int, float, str, type(None)):
        return 0
    if issubclass(kind, types.FunctionType):
        return 1
    return 2 if issubclass(kind, type) else 3


def _dump(
    snapshot: Snapshot, writer: Writer, progress: Progress, reduce_in_library: Reduce
) -> CheckedPickler | None:
    """Dump the variables and their fingerprints, or return None having given some of them up."""
    kept = snapshot.kept()
    imported = {name for names in snapshot.user_modules.values() for name in names}
    values = set(map(id, kept.values()))

    def new_pickler(file: object) -> CheckedPickler:
        return CheckedPickler(file, snapshot.anchored, imported, values, reduce_in_library)

    def succeeds(name: str, action: Callable[[str], object]) -> bool:
        progress(name)
        try:
            action(name)
        except StorageError:
            raise
        except BaseException as error:
            snapshot.give_up(name, reason_for(error))
        return name not in snapshot.losses

    writer.write(anchors.prelude(snapshot.anchored))
    pickler = first_pickler = new_pickler(writer)
    for name in kept:
        if not succeeds(name, lambda name: pickler.dump_variable(name, kept[name])):  # noqa: B023
            # The memo now lists objects that were never finished, so the stream is of no use.
            pickler = new_pickler(Nowhere())
    if pickler is not first_pickler:
        return None
    for name in pickler.variables_to_check():
        if not succeeds(name, pickler.dump_fingerprints):
            return None
    return pickler


def submodules(values: Iterable[object]) -> list[str]:
    """After `import a.b` the variable holds only `a`, and importing that may not bring `b`."""
    modules = (value for value in values if type(value) is types.ModuleType)
    prefixes = tuple(f"{vars(module).get('__name__')}." for module in modules)
    return [name for name in sys.modules if name.startswith(prefixes) and "._" not in name]
