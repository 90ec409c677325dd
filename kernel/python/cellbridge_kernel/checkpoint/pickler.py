"""cloudpickle, made to keep what it would silently change, or else to refuse it.

The names of the private functions here and in arrays.py are part of the stored format.
"""

import functools
import gc
import io
import marshal
import os
import pickle
import types
from collections.abc import Callable
from typing import Any

import cloudpickle

from ..code_objects import nested_code
from . import anchors, arrays, classes, stdlib
from .losses import NotKeptError

Reducer = Callable[[Any], Any]

_FUNCTION_ATTRIBUTES = (
    "__annotations__",
    "__defaults__",
    "__dict__",
    "__doc__",
    "__kwdefaults__",
    "__module__",
    "__qualname__",
)
_FILE_TYPES = (io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO)


class Pickler(cloudpickle.Pickler):
    """Successive dumps share one memo, so objects that variables share are written once."""

    def __init__(self, file: Any, anchored: dict[str, object]) -> None:
        self.buffers: list[pickle.PickleBuffer] = []
        self._cell_code: list[types.CodeType] = []
        super().__init__(file, protocol=5, buffer_callback=self.buffers.append)
        self.memo = anchors.memo(anchored)
        self._namespace = anchored["namespace"]
        self._reducers: dict[type, Reducer | None] = {
            types.FunctionType: self._reduce_function,
            **_REDUCERS,
        }

    def source_files(self) -> set[str]:
        """The cells that defined the functions dumped so far."""
        return {code.co_filename for code in self._cell_code}

    def global_names(self) -> set[str]:
        """Every name that those functions might look up in the namespace."""
        codes = (each for code in self._cell_code for each in (code, *nested_code(code)))
        return {name for code in codes for name in code.co_names}

    def reducer_override(self, obj: Any) -> Any:
        kind = type(obj)
        if kind not in self._reducers:
            is_class = issubclass(kind, type)
            self._reducers[kind] = self._reduce_class if is_class else _reducer_for(kind)
        reducer = self._reducers[kind]
        return reducer(obj) if reducer else super().reducer_override(obj)

    def _reduce_class(self, kind: type) -> Any:
        reduced = super().reducer_override(kind)
        return reduced if reduced is NotImplemented else classes.amend(kind, reduced)

    def _reduce_function(self, function: types.FunctionType) -> Any:
        """A cell's function keeps the live namespace as its globals, and shares its closure."""
        if function.__globals__ is not self._namespace:
            return super().reducer_override(function)
        self._cell_code.append(function.__code__)
        arguments = (function.__code__, self._namespace, function.__name__, function.__closure__)
        state = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        return _make_function, arguments, state, None, None, _set_attributes


def _reducer_for(kind: type) -> Reducer | None:
    if kind in _FILE_TYPES:
        return _reduce_file
    if hasattr(kind, "fileno") and not issubclass(kind, io.StringIO | io.BytesIO):
        return _refuse_descriptor
    reducer = stdlib.reducer_for(kind) or arrays.reducer_for(kind)
    return reducer or (classes.reduce_delegating if classes.delegates(kind) else None)


def _reduce_file(file: Any) -> Any:
    if not file.closed:
        raise NotKeptError("an open file")
    # `with open(...) as f` leaves one of these behind, and it is no loss worth reporting.
    return _make_closed_file, (file.name, file.mode, isinstance(file, io.FileIO))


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


def _reduce_dict_view(view: Any) -> Any:
    (mapping,) = gc.get_referents(view)
    return getattr(dict, type(view).__name__.removeprefix("dict_")), (mapping,)


def _reduce_cached_function(function: Any) -> Any:
    if function.__module__ != "__main__":
        return NotImplemented
    return _make_cached_function, (function.__wrapped__, function.cache_parameters())


def _reduce_cached_property(descriptor: Any) -> Any:
    # Before Python 3.12 it holds a lock, which would cost the whole class.
    return functools.cached_property, (descriptor.func,), {"attrname": descriptor.attrname}


def _make_function(code: Any, namespace: Any, name: str, closure: Any) -> types.FunctionType:
    return types.FunctionType(code, namespace, name, None, closure)


def _make_cell() -> types.CellType:
    return types.CellType()


def _make_cached_function(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _make_closed_file(name: object, mode: str, unbuffered: bool) -> Any:
    def open_nothing(_path: str, _flags: int) -> int:
        return os.open(os.devnull, os.O_RDWR)

    with open(str(name), mode, 0 if unbuffered else -1, opener=open_nothing) as file:
        return file


def _set_attributes(obj: object, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(obj, name, value)


_REDUCERS: dict[type, Reducer] = {
    types.CellType: _reduce_cell,
    types.CodeType: _reduce_code,
    memoryview: _refuse_memoryview,
    functools.cached_property: _reduce_cached_property,
    type(functools.cache(print)): _reduce_cached_function,
    type({}.keys()): _reduce_dict_view,
    type({}.values()): _reduce_dict_view,
    type({}.items()): _reduce_dict_view,
}
