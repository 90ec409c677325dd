"""The pickler of checkpoints. It also notes what loading must check, and what it will import."""

import collections
import math
import sys
import types
from collections.abc import Callable, Collection
from typing import Any

from . import classes, fingerprint
from .pickler import Pickler

# In each variable. Instances of one class lose the same things, so a sample of them will do.
_CHECKED_INSTANCES = 200
_FINGERPRINT_NODES = 100_000


class CheckedPickler(Pickler):
    def __init__(
        self,
        file: Any,
        anchored: dict[str, object],
        user_modules: Collection[str],
        values: set[int],
        reduce_in_library: Callable[[object], Any],
    ) -> None:
        """`values` has the id() of all the variables that will be dumped."""
        super().__init__(file, anchored, user_modules)
        self.modules: set[str] = set()
        self._reduce_in_library = reduce_in_library
        self._values = values
        self.fingerprint_counts: dict[str, int] = {}
        self._saved: set[int] = set()
        self._to_check: dict[str, list[tuple[object, object]]] = collections.defaultdict(list)
        self._instances = collections.Counter[int]()
        self._variable = ""
        numpy = sys.modules.get("numpy")
        self._nans = {id(math.nan): "math:nan", id(getattr(numpy, "nan", None)): "numpy:nan"}

    def dump_variable(self, name: str, value: object) -> None:
        self._variable = name
        self._instances.clear()
        self.dump(value)

    def variables_to_check(self) -> list[str]:
        return list(self._to_check)

    def dump_fingerprints(self, name: str) -> None:
        """Once all variables are dumped: a pickle for each object to check."""
        taker = fingerprint.Taker(self._is_saved, self._values, _FINGERPRINT_NODES)
        pairs = [
            (obj, taker.take(obj, reduced))
            for obj, reduced in self._to_check[name]
            if taker.budget > 0
        ]
        for pair in pairs:
            self.dump(pair)
        self.fingerprint_counts[name] = len(pairs)

    def _is_saved(self, key: int) -> bool:
        return key in self._saved or self._is_whole(key)

    def _is_whole(self, key: int) -> bool:
        return key in self._values or super()._is_whole(key)

    def persistent_id(self, obj: object) -> str | None:
        """pickle makes a new float of every one, but a NaN is found in a set only by identity."""
        if type(obj) is float and obj != obj:
            return self._nans.get(id(obj)) or f"nan {math.copysign(1, obj):+.0f} {id(obj)}"
        return None

    def reducer_override(self, obj: Any) -> Any:
        self._saved.add(id(obj))
        if type(obj) is types.ModuleType:
            self.modules.add(vars(obj).get("__name__", ""))
        elif issubclass(type(obj), type | types.FunctionType | types.BuiltinFunctionType):
            self.modules.add(str(getattr(obj, "__module__", None)))
        return super().reducer_override(obj)

    def _ask_to_reduce(self, obj: Any) -> Any:
        is_users = self.is_users(classes.pickling_author(type(obj)))
        reduced = obj.__reduce_ex__(5) if is_users else self._reduce_in_library(obj)
        self._instances[id(type(obj))] += 1
        if self._instances[id(type(obj))] <= _CHECKED_INSTANCES and not isinstance(reduced, str):
            self._to_check[self._variable].append((obj, reduced))
        return reduced
