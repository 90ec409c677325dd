"""Objects that every kernel has its own of. A checkpoint refers to them, and holds no copy.

They take the first places in the pickle memo, and are named there by persistent ids.
"""

from __future__ import annotations

import importlib
import pickle
import sys
from typing import TYPE_CHECKING

from .user_modules import Modules, globals_of

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_MODULE_ATTRIBUTES = (
    "argparse:SUPPRESS",
    "builtins:__dict__",
    "matplotlib:rcParams",
    "numpy.random.mtrand:_rand",
    "os:environ",
    "random:_inst",
    "sys:argv",
    "sys:modules",
    "sys:path",
    "sys:stderr",
    "sys:stdin",
    "sys:stdout",
)


def find(shell: InteractiveShell, modules: Modules) -> dict[str, object]:
    """The anchors that exist now, by name. No two are the same object."""
    loaded = [name for name in _MODULE_ATTRIBUTES if name.partition(":")[0] in sys.modules]
    own = [f"{part} {label}" for label in modules for part in ("module", "globals")]
    names = ("namespace", "shell", *loaded, *own)
    anchors = {name: resolve(shell, modules, name) for name in names}
    return dict({id(anchor): (name, anchor) for name, anchor in anchors.items()}.values())


def resolve(shell: InteractiveShell, modules: Modules, name: str) -> object:
    """The object that a persistent id stands for."""
    match name.split(" ", 1):
        case ["namespace"]:
            return shell.user_ns
        case ["shell"]:
            return shell
        case ["module", label]:
            return modules[label]
        case ["globals", label]:
            return globals_of(modules[label])
        case ["nan", sign_and_identity]:
            return float(f"{sign_and_identity[0]}nan")
    module, _, attribute = name.partition(":")
    return getattr(importlib.import_module(module), attribute)


def memo(anchors: dict[str, object]) -> dict[int, tuple[int, object]]:
    """The memo that a pickler starts with."""
    return {id(anchor): (place, anchor) for place, anchor in enumerate(anchors.values())}


def prelude(anchors: dict[str, object]) -> bytes:
    """A pickle that leaves the same memo in an unpickler, through its `persistent_load`."""
    steps = (
        pickle.UNICODE
        + name.encode("raw-unicode-escape")
        + b"\n"
        + pickle.BINPERSID
        + pickle.MEMOIZE
        for name in anchors
    )
    return pickle.MARK + b"".join(steps) + pickle.POP_MARK + pickle.NONE + pickle.STOP
