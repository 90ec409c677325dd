"""Objects of the standard library that pickle refuses, or brings back changed.

The names of the private functions here are part of the stored format.
"""

import re
import types
import weakref
from collections.abc import Callable
from typing import Any

from .losses import NotKeptError


def reducer_for(kind: type) -> Callable[[Any], Any] | None:
    if issubclass(kind, BaseException) and _would_run_own_constructor(kind):
        return _reduce_exception
    return _REDUCERS.get(kind)


def _would_run_own_constructor(kind: type[BaseException]) -> bool:
    """pickle would pass it `args`, which are those that it gave to its base class."""
    methods = (kind.__init__, kind.__reduce__, kind.__reduce_ex__)
    return [isinstance(method, types.FunctionType) for method in methods] == [True, False, False]


def _reduce_exception(error: Any) -> Any:
    kind, arguments, *state = error.__reduce__()
    return _make_exception, (kind, arguments), *state


def _make_exception(kind: Any, arguments: tuple[object, ...]) -> Any:
    builtin: Any = next(
        base
        for base in kind.__mro__
        if base.__module__ == "builtins" and issubclass(base, BaseException)
    )
    error = builtin.__new__(kind, *arguments)
    builtin.__init__(error, *arguments)
    return error


def _reduce_match(match: re.Match[Any]) -> Any:
    """A call that finds the same again. One of finditer's comes back with its start as `pos`."""
    for start in (match.pos, match.start()):
        for find in (match.re.match, match.re.fullmatch):
            arguments = (match.string, start, match.endpos)
            if (again := find(*arguments)) and again.regs == match.regs:
                return find, arguments
    raise NotKeptError("a match that cannot be found again")


def _reduce_reference(reference: weakref.ref[Any]) -> Any:
    if reference.__callback__ is not None:
        raise NotKeptError("a weak reference with a callback")
    target = reference()
    return (_make_dead_reference, ()) if target is None else (weakref.ref, (target,))


def _make_dead_reference() -> weakref.ref[Any]:
    return weakref.ref(set[object]())


def _reduce_weak_mapping(mapping: Any) -> Any:
    return type(mapping), (), None, None, iter(list(mapping.items()))


_REDUCERS: dict[type, Callable[[Any], Any]] = {
    re.Match: _reduce_match,
    weakref.ref: _reduce_reference,
    weakref.WeakKeyDictionary: _reduce_weak_mapping,
    weakref.WeakValueDictionary: _reduce_weak_mapping,
}
