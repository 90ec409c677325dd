"""Objects of the standard library that pickle refuses, or brings back changed.

The names of the private functions here are part of the stored format.
"""

import collections
import contextlib
import gc
import re
import types
import weakref
from collections.abc import Callable
from typing import Any

from . import classes
from .losses import NotKeptError

_EXCEPTION_LINKS = ("__cause__", "__context__", "__suppress_context__")


def reducer_for(kind: type) -> Callable[[Any], Any] | None:
    if issubclass(kind, BaseException) and not classes.pickling_author(kind):
        return _reduce_exception
    return _REDUCERS.get(kind)


def _reduce_exception(error: Any) -> Any:
    """pickle would pass the constructor `args`, which are those that it gave to its base class."""
    kind, arguments, *own = error.__reduce__()
    links = {name: getattr(error, name) for name in _EXCEPTION_LINKS}
    state = (own[0] if own else {}) | classes.slots(error) | links
    # Some would take an explicit None for a file name.
    state = {name: value for name, value in state.items() if value is not None}
    return _make_exception, (kind, arguments), state, None, None, _set_exception_state


def _set_exception_state(error: BaseException, state: dict[str, object]) -> None:
    for name, value in state.items():
        if getattr(error, name, None) is not value or name in _EXCEPTION_LINKS:
            with contextlib.suppress(AttributeError):  # Read-only, and so set from `args`.
                BaseException.__setattr__(error, name, value)


def _make_exception(kind: Any, arguments: tuple[object, ...]) -> Any:
    builtin = classes.native_base(kind)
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


def _reduce_view(view: Any) -> Any:
    """It goes on showing the changes to its dictionary."""
    (mapping,) = gc.get_referents(view)
    return _VIEWS[type(view)], (mapping,)


_VIEWS: dict[type, Any] = {types.MappingProxyType: types.MappingProxyType} | {
    type(make(mapping())): make
    for mapping in (dict, collections.OrderedDict)
    for make in (mapping.keys, mapping.values, mapping.items)
}
_REDUCERS: dict[type, Callable[[Any], Any]] = {
    **dict.fromkeys(_VIEWS, _reduce_view),
    re.Match: _reduce_match,
    weakref.ref: _reduce_reference,
    weakref.WeakKeyDictionary: _reduce_weak_mapping,
    weakref.WeakValueDictionary: _reduce_weak_mapping,
}
