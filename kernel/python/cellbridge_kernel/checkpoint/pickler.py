"""A pickler that saves by value whatever a fresh kernel could not import, and refuses what it
would bring back changed. cloudpickle supplies the lesser built-in types.

The names of the `_make_*` and `_set_*` functions are part of the stored format.
"""

import copyreg
import dis
import enum
import functools
import importlib
import io
import marshal
import os
import pickle
import sys
import types
from collections.abc import Callable, Collection
from typing import Any

import cloudpickle

from ..code_objects import nested_code
from . import anchors, arrays, classes, libraries, stdlib, tensors, type_hints
from .classes import Call
from .losses import NotKeptError
from .user_modules import globals_of

Reducer = Callable[[Any], Any]

_FUNCTION_ATTRIBUTES = (
    "__defaults__",
    "__dict__",
    "__doc__",
    "__kwdefaults__",
    "__module__",
    "__qualname__",
    *(["__type_params__"] if sys.version_info >= (3, 12) else []),
)
_FILE_TYPES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)


class Pickler(cloudpickle.Pickler):
    """Successive dumps share one memo, so objects that variables share are written once."""

    def __init__(
        self, file: Any, anchored: dict[str, object], user_modules: Collection[str] = ()
    ) -> None:
        self.buffers: list[pickle.PickleBuffer] = []
        self._cell_code: list[types.CodeType] = []
        super().__init__(file, protocol=5, buffer_callback=self.buffers.append)
        self.memo = anchors.memo(anchored)
        self._namespace = anchored["namespace"]
        self._user_modules = {"__main__", *user_modules}
        self._anchors = {id(anchor) for anchor in anchored.values()}
        self._partial_globals: dict[int, dict[str, object]] = {}
        self._alias_parameters: dict[int, tuple[object, int]] = {}
        self._exported: dict[int, tuple[str, str, str]] = {}
        self._reducers: dict[int, Reducer | None] = {}

    def source_files(self) -> set[str]:
        """The cells that defined the functions dumped so far."""
        return {code.co_filename for code in self._cell_code}

    def global_names(self) -> set[str]:
        """Every name that those functions might look up in the namespace."""
        codes = (each for code in self._cell_code for each in (code, *nested_code(code)))
        return {name for code in codes for name in code.co_names}

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if id(kind) not in self._reducers:
            self._reducers[id(kind)] = self._reducer_for(kind)
            self._exported |= {} if self.is_users(kind) else _exported_instances(kind)
        if id(obj) in self._exported:
            return _make_exported, self._exported[id(obj)]
        reducer = self._reducers[id(kind)]
        return reducer(obj) if reducer else NotImplemented

    def is_users(self, definition: Any) -> bool:
        return getattr(definition, "__module__", None) in self._user_modules

    def _is_whole(self, key: int) -> bool:
        """Whether the object with this id() comes back whether or not anything else holds it."""
        return key in self._anchors

    def _reducer_for(self, kind: type) -> Reducer | None:
        if issubclass(kind, type):
            return None if kind in copyreg.dispatch_table else self._reduce_class
        if kind is types.FunctionType:
            return self._reduce_function
        if kind is type_hints.ALIAS or kind in type_hints.VARIABLES:
            return self._reduce_type_hint
        if kind is functools._lru_cache_wrapper:
            return self._reduce_cached_function
        if kind in _FILE_TYPES:
            return _reduce_file
        if hasattr(kind, "fileno") and not issubclass(kind, io.StringIO | io.BytesIO):
            return _refuse_descriptor
        if kind in _REDUCERS:
            return _REDUCERS[kind]
        for family in (stdlib, arrays, tensors, libraries):
            if reducer := family.reducer_for(kind):
                return reducer  # type: ignore[no-any-return]
        if issubclass(kind, enum.Enum):
            return None if self._is_importable(kind) else classes.reduce_instance
        return None if kind in self.dispatch_table else self._instance_reducer(kind)

    def _instance_reducer(self, kind: type) -> Reducer | None:
        base = classes.native_base(kind)
        if classes.pickling_author(kind):
            return self._reduce_as_its_class_says
        if base is object and not self.is_users(kind):
            return self._reduce_library_instance
        if not classes.is_transparent(base):
            # The standard library's and numpy's own classes are known to be pickled whole.
            home = str(kind.__module__).partition(".")[0]
            is_known = not self.is_users(kind) and (
                home in sys.stdlib_module_names or home == "numpy"
            )
            return None if is_known else self._reduce_as_its_class_says
        if base is kind:
            return None
        # pickle would call the subclass's constructor or __setitem__, and may drop its attributes.
        is_changed = self.is_users(kind) and classes.runs_code_when_loaded(kind)
        return classes.reduce_instance if is_changed or classes.is_container(base) else None

    def _is_importable(self, definition: Any) -> bool:
        home = getattr(definition, "__module__", None)
        if not isinstance(home, str) or home in self._user_modules or home not in sys.modules:
            return False
        found = sys.modules[home]
        for name in getattr(definition, "__qualname__", definition.__name__).split("."):
            found = getattr(found, name, None)  # type: ignore[assignment]
        return found is definition

    def _reduce_as_its_class_says(self, obj: Any) -> Any:
        reduced = self._ask_to_reduce(obj)
        is_users_global = isinstance(reduced, str) and self.is_users(obj)
        can_copy = classes.is_transparent(classes.native_base(type(obj)))
        return classes.reduce_instance(obj) if is_users_global and can_copy else reduced

    def _ask_to_reduce(self, obj: Any) -> Any:
        return obj.__reduce_ex__(5)

    def _reduce_library_instance(self, obj: Any) -> Any:
        if classes.attributes(obj) or classes.slots(obj):
            is_awkward = classes.may_fail_to_unpickle(type(obj))  # type: ignore[arg-type]
            return classes.reduce_instance(obj) if is_awkward else NotImplemented
        # One that has no state matters by its identity, as dataclasses.MISSING.
        place = self._library_globals.get(id(obj))
        return (getattr, place) if place else NotImplemented

    @functools.cached_property
    def _library_globals(self) -> dict[int, tuple[types.ModuleType, str]]:
        """By id(). Of several holders, the first to have been imported is the one that made it."""
        return {
            id(value): (module, name)
            for home, module in reversed(sys.modules.copy().items())
            if type(module) is types.ModuleType and home not in self._user_modules
            if id(module) not in self._anchors and vars(module) is not self._namespace
            if home != "builtins"
            for name, value in vars(module).items()
            if type(value) is object or type(value).__module__ == home
        }

    def _reduce_class(self, kind: type) -> Any:
        if self._is_importable(kind):
            return NotImplemented
        if classes.is_native(kind):
            reduced = super().reducer_override(kind)
            # cloudpickle knows where to find some built-in ones, and would imitate the others.
            return reduced if reduced is NotImplemented or len(reduced) == 2 else NotImplemented
        return classes.reduce_class(kind)

    def _reduce_type_hint(self, hint: Any) -> Any:
        if id(hint) in self._alias_parameters:
            return type_hints.reduce_parameter(*self._alias_parameters[id(hint)])
        if self._is_importable(hint):
            return getattr, (sys.modules[hint.__module__], hint.__name__)
        if type(hint) is not type_hints.ALIAS:
            return type_hints.reduce_variable(hint)
        for place, parameter in enumerate(hint.__type_params__):
            self._alias_parameters[id(parameter)] = (hint, place)
        return type_hints.reduce_alias(hint)

    def _reduce_cached_function(self, function: Any) -> Any:
        if self._is_importable(function):
            return NotImplemented
        arguments = (function.__wrapped__, function.cache_parameters())
        own = {k: v for k, v in vars(function).items() if k != "cache_parameters"}
        return _make_cached_function, arguments, own

    def _reduce_function(self, function: types.FunctionType) -> Any:
        """It keeps the live globals of its cell or module, and shares its closure."""
        if self._is_importable(function):
            return NotImplemented
        if function.__globals__ is self._namespace:
            self._cell_code.append(function.__code__)
        state = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        # From Python 3.14 annotations are evaluated at their first use, which may be yet to come.
        annotations = (
            "__annotate__" if getattr(function, "__annotate__", None) else "__annotations__"
        )
        state[annotations] = getattr(function, annotations)
        scope, used = self._globals_for(function)
        arguments = (function.__code__, scope, function.__name__, _closure_of(function))
        return _make_function, arguments, (state, used), None, None, _set_function_state

    def _globals_for(self, function: types.FunctionType) -> tuple[object, dict[str, object]]:
        """What to save as its globals, and what to put into those once the function exists."""
        scope = function.__globals__
        if self._is_whole(id(scope)):
            return scope, {}
        module = sys.modules.get(scope.get("__name__", ""))
        if isinstance(module, types.ModuleType) and globals_of(module) is scope:
            return Call(vars, (Call(importlib.import_module, (scope["__name__"],)),)), {}
        # Code that a library made with exec may have been given a copy of all the user's globals.
        codes = (function.__code__, *nested_code(function.__code__))
        steps = (step for code in codes for step in dis.get_instructions(code))
        names = {step.argval for step in steps if step.opname.endswith(("_GLOBAL", "_GLOBALS"))}
        used = {name: scope[name] for name in names | {"__name__"} if name in scope}
        return self._partial_globals.setdefault(id(scope), {}), used


def _exported_instances(kind: type) -> dict[int, tuple[str, str, str]]:
    """By id(): those that a package offers under a name, as mpmath.mp. A copy would be no use."""
    home = str(kind.__module__).partition(".")[0]
    if home == "builtins" or home not in sys.modules or issubclass(kind, type):
        return {}
    return {
        id(value): (home, name, kind.__name__)
        for name, value in classes.attributes(sys.modules[home]).items()
        if type(value) is kind and not name.startswith("_")
    }


def _closure_of(function: types.FunctionType) -> tuple[types.CellType, ...] | None:
    """A lazy annotation holds the whole dictionary of its class, and needs only what it names."""
    code = function.__code__
    if not function.__closure__ or "__classdict__" not in code.co_freevars:
        return function.__closure__
    cells, place = list(function.__closure__), code.co_freevars.index("__classdict__")
    whole = cells[place].cell_contents
    cells[place] = types.CellType({name: whole[name] for name in code.co_names if name in whole})
    return tuple(cells)


def _reduce_file(file: Any) -> Any:
    if not file.closed:
        raise NotKeptError("an open file")
    # `with open(...) as f` leaves one of these behind, and it is no loss worth reporting.
    # One that wraps another stream, as gzip.open's does, may lack either.
    name, mode = getattr(file, "name", ""), getattr(file, "mode", "r")
    return _make_closed_file, (name, mode, isinstance(file, io.FileIO))


def _refuse_descriptor(obj: object) -> Any:
    raise NotKeptError(f"{type(obj).__name__} holds a file or a connection")


def _refuse_memoryview(_: memoryview) -> Any:
    raise NotKeptError("a memoryview")


def _reduce_code(code: types.CodeType) -> Any:
    # cloudpickle drops the file name, by which a traceback finds the cell's lines.
    return marshal.loads, (marshal.dumps(code),)


def _reduce_cell(cell: types.CellType) -> Any:
    try:
        return _make_cell, (), {"cell_contents": cell.cell_contents}, None, None, _set_attributes
    except ValueError:
        return _make_cell, ()


def _reduce_cached_property(descriptor: Any) -> Any:
    # Before Python 3.12 it holds a lock, which would cost the whole class.
    return functools.cached_property, (descriptor.func,), {"attrname": descriptor.attrname}


def _make_function(code: Any, namespace: Any, name: str, closure: Any) -> types.FunctionType:
    return types.FunctionType(code, namespace, name, None, closure)


def _make_exported(module: str, name: str, type_name: str) -> object:
    value = getattr(importlib.import_module(module), name)
    if type(value).__name__ != type_name:
        raise NotKeptError(f"{module}.{name} is no longer a {type_name}")
    return value


def _make_cell() -> types.CellType:
    return types.CellType()


def _make_cached_function(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _make_closed_file(name: object, mode: str, unbuffered: bool) -> Any:
    null = os.open(os.devnull, os.O_RDWR)
    # The mode is the original's, so that it is of the same class. No file of that name is touched.
    with open(null, mode, 0 if unbuffered else -1) as file:
        binary: Any = getattr(file, "buffer", file)
        getattr(binary, "raw", binary).name = name
        return file


def _set_function_state(function: Any, state: tuple[dict[str, object], dict[str, object]]) -> None:
    _set_attributes(function, state[0])
    function.__globals__.update(state[1])


def _set_attributes(obj: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(obj, name, value)


_REDUCERS: dict[type, Reducer] = {
    types.CellType: _reduce_cell,
    types.CodeType: _reduce_code,
    Call: Call.__reduce__,
    memoryview: _refuse_memoryview,
    functools.cached_property: _reduce_cached_property,
}
