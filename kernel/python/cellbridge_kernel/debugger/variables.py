"""The variables while no thread is stopped, when debugpy has no frame to show."""

import itertools
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from ..shell import Shell

Variable = dict[str, Any]

_MAX_CHILDREN = 1000
# Clear of debugpy's own references, which count from 1.
_FIRST_REFERENCE = 1 << 30
_PLAIN = (bool, bytes, complex, float, int, str, type(None))
_SEQUENCES = (list, tuple, set, frozenset)

_short = reprlib.Repr()
_short.maxstring = _short.maxother = _short.maxlong = 200


def is_users(shell: Shell, name: str) -> bool:
    hidden = shell.user_ns_hidden
    is_ipythons = name in hidden and hidden[name] is shell.user_ns.get(name)
    return not is_ipythons and not (name.startswith("__") and name.endswith("__"))


def _children(value: object) -> Iterable[tuple[str, object]]:
    if isinstance(value, Mapping):
        return ((_short.repr(key), child) for key, child in value.items())
    if isinstance(value, _SEQUENCES):
        return ((str(index), child) for index, child in enumerate(value))
    # Only what is stored: a property could do anything.
    return sorted(getattr(value, "__dict__", {}).items())


class Variables:
    def __init__(self) -> None:
        self._numbers = itertools.count(_FIRST_REFERENCE)
        self._shown: dict[int, object] = {}

    def forget(self) -> None:
        self._shown.clear()

    def has(self, reference: int) -> bool:
        return reference in self._shown

    def describe(self, name: str, value: object) -> Variable:
        reference = 0
        if type(value) not in _PLAIN:
            reference = next(self._numbers)
            self._shown[reference] = value
        return {
            "name": name,
            "evaluateName": name,
            "value": _short.repr(value),
            "type": type(value).__name__,
            "variablesReference": reference,
        }

    def list_globals(self, shell: Shell) -> list[Variable]:
        self.forget()
        values = shell.user_ns.copy()
        return [self.describe(n, values[n]) for n in sorted(values) if is_users(shell, n)]

    def list_children(self, reference: int) -> list[Variable]:
        if not self.has(reference):
            raise LookupError("that variable is no longer on show")
        children = list(itertools.islice(_children(self._shown[reference]), _MAX_CHILDREN + 1))
        found = [self.describe(name, child) for name, child in children[:_MAX_CHILDREN]]
        if len(children) > _MAX_CHILDREN:
            found.append(self.describe("…", f"only the first {_MAX_CHILDREN} are shown"))
        return found
