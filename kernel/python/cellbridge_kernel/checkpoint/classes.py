"""Classes that cannot be imported, and instances, rebuilt with none of their Python code run.

All that a metaclass, `__init_subclass__` or a constructor did is in the attributes, which are saved
as they are. The names of the `_make_*` and `_set_*` functions are part of the stored format.
"""

import abc
import collections
import contextlib
import dataclasses
import functools
import inspect
import types
from collections.abc import Callable, Iterator
from typing import Any

_IMMUTABLE_TYPE = 1 << 8
_PICKLING_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
# Python reads these as it makes the class, or will not let them be set afterwards.
_BODY_NAMES = ("__module__", "__slots__", "__class__", "__dict__", "__name__")
_DESCRIPTORS = (types.MemberDescriptorType, types.GetSetDescriptorType)
_METHODS = (types.FunctionType, classmethod, staticmethod, property, type(None))
_VALUES = (int, float, complex, str, bytes, tuple)
_SEQUENCES = (list, set, frozenset, collections.deque)
_MAPPINGS = (dict, collections.defaultdict, collections.OrderedDict)


@dataclasses.dataclass
class Call:
    """Loads as the result of a call, which is made before whatever follows it is loaded."""

    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        return self.function, self.arguments


def is_native(kind: type) -> bool:
    has_native_new = isinstance(vars(kind).get("__new__"), types.BuiltinFunctionType)
    return has_native_new or bool(kind.__flags__ & _IMMUTABLE_TYPE)


def native_base(kind: type) -> Any:
    return next(filter(is_native, kind.__mro__))


def pickling_author(kind: type) -> type | None:
    """The class that says, in Python code, how this one's instances are pickled."""
    owners = (_owner(kind, name) for name in _PICKLING_HOOKS)
    return next((owner for owner in owners if owner and not is_native(owner)), None)


def is_container(base: type) -> bool:
    return base in _SEQUENCES or base in _MAPPINGS


def is_transparent(base: type) -> bool:
    """Whether `reduce_instance` can see all that an instance of this native class holds."""
    return base is object or base in _VALUES or is_container(base)


def runs_code_when_loaded(kind: type) -> bool:
    names = ("__new__", "__getattr__", "__getattribute__", "__setattr__")
    return any(owner and not is_native(owner) for owner in (_owner(kind, n) for n in names))


@functools.lru_cache(1024)
def may_fail_to_unpickle(kind: type) -> bool:
    """pickle gives `__new__` no arguments, and asks the empty instance for `__setstate__`."""
    if _owner(kind, "__getnewargs__") or _owner(kind, "__getnewargs_ex__"):
        return False
    if _owner(kind, "__new__") is object:
        return _owner(kind, "__getattr__") is not None
    try:
        inspect.signature(kind.__new__).bind(kind)
    except TypeError:
        return True
    return False


def attributes(obj: object) -> dict[str, Any]:
    """Those in `__dict__`, read with none of the object's code run."""
    try:
        return dict(object.__getattribute__(obj, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def slots(obj: object) -> dict[str, Any]:
    found = {}
    for name, slot in _slot_descriptors(type(obj)).items():  # type: ignore[arg-type]
        with contextlib.suppress(AttributeError):
            found[name] = slot.__get__(obj)
    return found


def reduce_class(kind: type) -> Any:
    own = {
        name: value
        for name, value in vars(kind).items()
        if not (type(value) in _DESCRIPTORS and value.__objclass__ is kind) and name != "_abc_impl"
    }
    # The public names are there only to keep their order.
    body = {k: v if k in _BODY_NAMES else None for k, v in own.items() if _goes_in_body(k)}
    body["__qualname__"] = kind.__qualname__
    # The other attributes may hold instances, whose loading needs __hash__ or __setstate__.
    early = {k: v for k, v in own.items() if k.startswith("__") or type(v) in _METHODS}
    has_registry = "_abc_impl" in vars(kind)
    virtual = [each() for each in abc._get_dump(kind)[0]] if has_registry else []  # type: ignore[attr-defined]
    state = (Call(_set_class_attributes, (kind, early)), own, virtual)
    arguments = (type(kind), kind.__name__, kind.__bases__, body)
    return _make_class, arguments, state, None, None, _set_class_state


def reduce_instance(obj: Any) -> Any:
    base = native_base(type(obj))
    arguments: Any = ()
    items = None
    if base in _VALUES:
        arguments = base.__getnewargs__(obj)
    elif base is frozenset:
        arguments = (list(base.__iter__(obj)),)
    elif base in _SEQUENCES:
        items = (list(base.__iter__(obj)), *([obj.maxlen] if base is collections.deque else []))
    elif base in _MAPPINGS:
        items = (list(base.items(obj)),)
    elif base is not object:
        arguments = base.__reduce__(obj)[1]  # Such as the date that an enum's member also is.
    state = (attributes(obj), slots(obj), items)
    return _make_instance, (type(obj), base, arguments), state, None, None, _set_instance_state


def _goes_in_body(name: str) -> bool:
    return name in _BODY_NAMES or not name.startswith("_")


def _owner(kind: type, name: str) -> type | None:
    return next((base for base in kind.__mro__ if name in vars(base)), None)


@functools.lru_cache(1024)
def _slot_descriptors(kind: type) -> dict[str, Any]:
    return {
        name: slot
        for base in reversed(kind.__mro__)
        for name, slot in vars(base).items()
        if type(slot) is types.MemberDescriptorType and name not in ("__dict__", "__weakref__")
        if not name.endswith("__") or not is_native(base)
    }


@contextlib.contextmanager
def _without(hooks: list[tuple[type, str]]) -> Iterator[None]:
    present = [(owner, name, vars(owner)[name]) for owner, name in hooks if name in vars(owner)]
    for owner, name, _ in present:
        type.__delattr__(owner, name)
    try:
        yield
    finally:
        for owner, name, hook in present:
            type.__setattr__(owner, name, hook)


def _make_class(metaclass: Any, name: str, bases: tuple[type, ...], body: dict[str, Any]) -> Any:
    inherited = {id(each): each for base in bases for each in base.__mro__ if not is_native(each)}
    native = native_base(metaclass)
    with _without([(base, "__init_subclass__") for base in inherited.values()]):
        kind = native.__new__(metaclass, name, bases, body)
    native.__init__(kind, name, bases, body)
    if issubclass(metaclass, abc.ABCMeta):
        abc._abc_init(kind)  # type: ignore[attr-defined]
    return kind


def _set_class_attributes(kind: type, own: dict[str, Any]) -> None:
    for name, value in own.items():
        if name not in _BODY_NAMES:
            native_base(type(kind)).__setattr__(kind, name, value)


def _set_class_state(kind: Any, state: tuple[None, dict[str, Any], list[type]]) -> None:
    _, own, virtual = state
    _set_class_attributes(kind, own)
    for subclass in filter(None, virtual):
        abc.ABCMeta.register(kind, subclass)


def _make_instance(kind: type, base: Any, arguments: tuple[object, ...]) -> Any:
    return base.__new__(kind, *arguments)


def _set_instance_state(obj: Any, state: tuple[dict[str, Any], dict[str, Any], Any]) -> None:
    own, in_slots, items = state
    if own:
        _set_dict(obj, own)
    for name, value in in_slots.items():
        _slot_descriptors(type(obj))[name].__set__(obj, value)  # type: ignore[arg-type]
    base = native_base(type(obj))
    if base in _MAPPINGS:
        for key, value in items[0]:
            base.__setitem__(obj, key, value)
    elif items:
        base.__init__(obj, *items)


def _set_dict(obj: object, own: dict[str, object]) -> None:
    object.__getattribute__(obj, "__dict__").update(own)


# Only files of format 1 call these two.


def _make_quietly(hooks: list[tuple[type, str]], make: Any, arguments: tuple[object, ...]) -> Any:
    with _without(hooks):
        return make(*arguments)


def _set_enum_state(kind: Any, saved: tuple[Any, object, dict[str, dict[str, object]]]) -> None:
    set_state, state, members = saved
    set_state(kind, state)
    for name, own in members.items():
        _set_dict(kind[name], own)
