"""Writes a context's state into a checkpoint file. This runs in a fork, never in the kernel."""

from __future__ import annotations

import dataclasses
import linecache
import sys
import types
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import anchors, module_state
from .container import StorageError, Writer
from .losses import Losses, reason_for, rows
from .pickler import Pickler
from .settings import State

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# Told the name of each variable as its turn comes, and None after the last.
Progress = Callable[[str | None], None]


@dataclasses.dataclass
class Snapshot:
    execution_count: int
    settings: State
    anchored: dict[str, object]
    variables: dict[str, object]
    losses: Losses = dataclasses.field(default_factory=dict)

    def give_up(self, name: str, reason: str) -> None:
        self.losses[name] = reason

    def kept(self) -> dict[str, object]:
        return {name: value for name, value in self.variables.items() if name not in self.losses}


class Nowhere:
    def write(self, data: object) -> None:
        pass


def take(shell: InteractiveShell, settings: State) -> Snapshot:
    hidden, absent = shell.user_ns_hidden, object()
    variables = in_load_order(
        (name, value)
        for name, value in shell.user_ns.items()
        if isinstance(name, str) and hidden.get(name, absent) is not value
    )
    options, losses = module_state.capture()
    anchored = anchors.find(shell)
    return Snapshot(shell.execution_count - 1, settings, anchored, variables | options, losses)


def write(snapshot: Snapshot, path: Path, progress: Progress) -> dict[str, Any]:
    """Write and sync `path`, and return the fields of the reply."""
    with path.open("wb") as file:
        writer = Writer(file)
        while (pickler := _dump_variables(snapshot, writer, progress)) is None:
            writer.restart()
        kept = snapshot.kept()
        manifest = {
            "execution_count": snapshot.execution_count,
            "settings": snapshot.settings,
            "submodules": submodules(kept.values()),
            "sources": {file: linecache.getlines(file) for file in pickler.source_files()},
            "names": list(kept),
            "not_kept": snapshot.losses,
        }
        size = writer.finish(pickler.buffers, manifest)
    return {
        "execution_count": snapshot.execution_count,
        "not_kept": rows(snapshot.losses),
        "bytes": size,
    }


def in_load_order(variables: Iterable[tuple[str, object]]) -> dict[str, object]:
    """Loading an instance may run its methods, which use the modules and functions around them."""
    return dict(sorted(variables, key=lambda variable: _load_order(type(variable[1]))))


def _load_order(kind: type) -> int:
    if issubclass(kind, types.ModuleType):
        return 0
    return 1 if issubclass(kind, types.FunctionType | type) else 2


def _dump_variables(snapshot: Snapshot, writer: Writer, progress: Progress) -> Pickler | None:
    """Dump them all, or return None having given up every one that cannot be dumped."""
    writer.write(anchors.prelude(snapshot.anchored))
    pickler = first_pickler = Pickler(writer, snapshot.anchored)
    for name, value in snapshot.kept().items():
        progress(name)
        try:
            pickler.dump(value)
        except StorageError:
            raise
        except BaseException as error:
            snapshot.give_up(name, reason_for(error))
            # The memo now lists objects that were never finished, so the stream is of no use.
            pickler = Pickler(Nowhere(), snapshot.anchored)
    progress(None)
    return pickler if pickler is first_pickler else None


def submodules(values: Iterable[object]) -> list[str]:
    """After `import a.b` the variable holds only `a`, and importing that may not bring `b`."""
    modules = (value for value in values if type(value) is types.ModuleType)
    prefixes = tuple(f"{module.__name__}." for module in modules)
    return [name for name in sys.modules if name.startswith(prefixes) and "._" not in name]
