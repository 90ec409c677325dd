"""Loads a checkpoint's variables, and leaves out each that does not come back as it was."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import importlib
import pickle
import sys
import types
from typing import TYPE_CHECKING, Any

from ..loaded import loaded_class
from . import anchors, fingerprint, user_modules
from .container import Reader
from .losses import Losses, reason_for
from .salvage import Gate, SalvagingUnpickler
from .snapshot import Progress

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

# Run as a cell is: a formula takes its globals and compiler flags from a frame of whoever loads it.
# It guesses how far up that frame is, so there are several.
_LOAD = "(lambda _load: (lambda _load: (lambda _load: _load())(_load))(_load))(_load)"


def import_submodules(names: list[str]) -> None:
    for name in names:
        if name not in sys.modules:
            # A package that has gone is reported by the variable that held it.
            with contextlib.suppress(BaseException):
                importlib.import_module(name)


class Loader:
    def __init__(self, shell: InteractiveShell, reader: Reader, progress: Progress) -> None:
        self._shell = shell
        self._reader = reader
        self._progress = progress
        self._modules = user_modules.make_empty(reader.manifest["user_modules"])
        self._values: dict[str, Any] = {}
        self._to_check: list[tuple[str, Any]] = []

    def load(self) -> Losses:
        try:
            self._read(pickle.Unpickler)
        except BaseException:
            return self.salvage(lambda _pickle, _step: None)
        return self._leave_out(self._find_changed())

    def salvage(self, gate: Gate) -> Losses:
        unpickler = self._read(SalvagingUnpickler, gate=gate)
        self._to_check = [each for each in self._to_check if not unpickler.fault_in(each[1])]
        faults = {name: unpickler.fault_in(value) for name, value in self._values.items()}
        return self._leave_out(self._find_changed() | {k: v for k, v in faults.items() if v})

    def _read(self, base: Any, **options: Any) -> Any:
        class Unpickler(base):
            # An id stands for the same object every time.
            persistent_load = staticmethod(
                functools.cache(functools.partial(anchors.resolve, self._shell, self._modules))
            )

        manifest = self._reader.manifest
        unpickler = Unpickler(self._reader.pickles(), buffers=self._reader.buffers(), **options)
        unpickler.load()  # The prelude.
        code = compile(_LOAD, "<checkpoint>", "eval", self._shell.compile.flags, dont_inherit=True)
        for name in manifest["names"]:
            self._progress(name)
            self._assign(name, eval(code, self._shell.user_ns, {"_load": unpickler.load}))
        counts = manifest["fingerprints"].items()
        self._to_check = [(name, unpickler.load()) for name, count in counts for _ in range(count)]
        return unpickler

    def _assign(self, name: str, value: Any) -> None:
        self._values[name] = value
        namespace, key = self._place_of(name)
        if key == "__class__" and namespace is not self._shell.user_ns:
            with contextlib.suppress(TypeError):  # The class did not load, and will be named.
                self._modules[name.rpartition(".")[0]].__class__ = value
        else:
            namespace[key] = value
        if type(value) is types.ModuleType:
            prefix = f"{vars(value).get('__name__')}."
            names = self._reader.manifest["submodules"]
            import_submodules([each for each in names if each.startswith(prefix)])

    def _place_of(self, name: str) -> tuple[dict[str, Any], str]:
        label, _, attribute = name.rpartition(".")
        if label in self._modules:
            return user_modules.globals_of(self._modules[label]), attribute
        return self._shell.user_ns, name

    def _leave_out(self, losses: Losses) -> Losses:
        self._progress(None)
        for name in losses:
            namespace, key = self._place_of(name)
            namespace.pop(key, None)
        return losses

    def _find_changed(self) -> Losses:
        changed: dict[int, str] = {}
        losses: Losses = {}
        for name, (obj, expected) in self._to_check:
            self._progress(name)
            try:
                fingerprint.put_back(expected, obj, self._is_users)
                how = fingerprint.difference(expected, obj, self._is_users)
            except Exception as error:
                how = reason_for(error)
            if how:
                changed[id(obj)] = reason = f"its class does not pickle all of it: {how}"
                losses.setdefault(name, reason)
        if changed:
            self._spread_to_holders(changed)
        return losses | {k: changed[id(v)] for k, v in self._values.items() if id(v) in changed}

    def _is_users(self, kind: type) -> bool:
        return kind.__module__ == "__main__" or kind.__module__ in self._modules

    def _spread_to_holders(self, reasons: dict[int, str]) -> None:
        holders: dict[int, list[int]] = collections.defaultdict(list)
        modules = (*sys.modules.values(), *self._modules.values())
        # Everything can be reached through these, and none of it is a variable's own.
        visited = {id(self._shell), id(self._shell.user_ns), *map(id, modules)}
        visited |= {id(user_modules.globals_of(m)) for m in modules if type(m) is types.ModuleType}
        pending = list(self._values.values())
        while pending:
            holder = pending.pop()
            if id(holder) not in visited:
                visited.add(id(holder))
                for part in self._parts(holder):
                    holders[id(part)].append(id(holder))
                    pending.append(part)
        spreading = list(reasons)
        while spreading:
            key = spreading.pop()
            spreading += (holder for holder in holders[key] if holder not in reasons)
            reasons.update(
                {holder: reasons[key] for holder in holders[key] if holder not in reasons}
            )

    def _parts(self, holder: Any) -> list[object]:
        kind = type(holder)
        if issubclass(kind, type) and not self._is_users(holder):
            return []
        holds_objects = (
            issubclass(kind, loaded_class("numpy", "ndarray")) and holder.dtype == object
        )
        parts = holder.flat if holds_objects else gc.get_referents(holder)
        return [part for part in parts if type(part) not in (str, int, float)]
