"""Objects that every kernel has its own of. A checkpoint refers to them, and holds no copy.

They take the first places in the pickle memo. `persistent_id` would do the same, at the price of
a Python call for every object saved.
"""

from __future__ import annotations

import importlib
import pickle
import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MODULE_ATTRIBUTES = (
    "builtins:__dict__",
    "matplotlib:rcParams",
    "numpy.random.mtrand:_rand",
    "os:environ",
    "random:_inst",
    "sys:modules",
    "sys:path",
    "sys:stderr",
    "sys:stdin",
    "sys:stdout",
)


def find(shell: InteractiveShell) -> dict[str, object]:
    """The anchors that exist now, by name. No two are the same object."""
    loaded = [name for name in _MODULE_ATTRIBUTES if name.partition(":")[0] in sys.modules]
    anchors = {name: resolve(shell, name) for name in ("namespace", "shell", *loaded)}
    return dict({id(anchor): (name, anchor) for name, anchor in anchors.items()}.values())


def resolve(shell: InteractiveShell, name: str) -> object:
    if name == "namespace":
        return shell.user_ns
    if name == "shell":
        return shell
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


def memo(anchors: dict[str, object]) -> dict[int, tuple[int, object]]:
    """The memo that a pickler starts with."""
    return {id(anchor): (place, anchor) for place, anchor in enumerate(anchors.values())}


def prelude(anchors: dict[str, object]) -> bytes:
    """A pickle that leaves the same memo in an unpickler, through its `persistent_load`."""
    steps = (
        pickle.UNICODE + name.encode() + b"\n" + pickle.BINPERSID + pickle.MEMOIZE
        for name in anchors
    )
    return pickle.MARK + b"".join(steps) + pickle.POP_MARK + pickle.NONE + pickle.STOP
