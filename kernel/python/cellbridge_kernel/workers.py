"""Lets multiprocessing's workers see the functions and classes that cells defined."""

import functools
import io
import multiprocessing
import pickle
import sys
import types
from collections.abc import Iterator
from typing import Any

from .checkpoint import anchors, snapshot
from .checkpoint.loader import import_submodules
from .checkpoint.pickler import Pickler
from .import_hook import when_imported


def install() -> None:
    # From Python 3.14 workers start afresh by default, which takes far longer.
    # set_start_method would make the cell's own call to it fail.
    contexts: Any = multiprocessing.context
    contexts._default_context._default_context = multiprocessing.get_context("fork")
    when_imported("multiprocessing.spawn", _send_definitions_to_fresh_workers)


def _send_definitions_to_fresh_workers(spawn: Any) -> None:
    """A script's worker imports the script again. Here there is no file for it to import."""
    prepare = spawn.get_preparation_data

    @functools.wraps(prepare)
    def prepare_with_definitions(name: str) -> Any:
        data = prepare(name)
        if not data.keys() & {"init_main_from_name", "init_main_from_path"}:
            data["cellbridge"] = _Definitions(vars(sys.modules["__main__"]))
        return data

    spawn.get_preparation_data = prepare_with_definitions


class _Definitions:
    """Unpickling one puts the definitions, and the variables that they use, into __main__."""

    def __init__(self, namespace: dict[str, object]) -> None:
        anchored: dict[str, object] = {"namespace": namespace}
        variables = snapshot.in_load_order(_needed(namespace, anchored))
        file = io.BytesIO()
        file.write(anchors.prelude(anchored))
        pickler = Pickler(file, anchored)
        for value in variables.values():
            pickler.dump(value)
        buffers = [bytearray(buffer.raw()) for buffer in pickler.buffers]
        submodules = snapshot.submodules(variables.values())
        self._arguments = (sys.path, submodules, list(variables), file.getvalue(), buffers)

    def __reduce__(self) -> tuple[Any, ...]:
        return _define, self._arguments


def _needed(
    namespace: dict[str, object], anchored: dict[str, object]
) -> Iterator[tuple[str, object]]:
    """What cannot be pickled is left out, and the worker that uses it gets a NameError."""
    unseen = dict(namespace)
    pending = [name for name, value in unseen.items() if _is_definition(value)]
    while pending:
        if (name := pending.pop()) not in unseen:
            continue
        value = unseen.pop(name)
        trial = Pickler(snapshot.Nowhere(), anchored)
        try:
            trial.dump(value)
        except Exception:
            continue
        pending += trial.global_names()
        yield name, value


def _is_definition(value: object) -> bool:
    is_callable = isinstance(value, type | types.FunctionType | functools._lru_cache_wrapper)
    return is_callable and value.__module__ == "__main__"


def _define(
    path: list[str], submodules: list[str], names: list[str], pickles: bytes, buffers: list[Any]
) -> None:
    namespace = vars(sys.modules["__main__"])

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name: str) -> object:
            return namespace

    sys.path[:] = path
    import_submodules(submodules)
    unpickler = Unpickler(io.BytesIO(pickles), buffers=buffers)
    unpickler.load()  # The prelude.
    for name in names:
        namespace[name] = unpickler.load()
