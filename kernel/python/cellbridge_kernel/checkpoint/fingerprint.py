"""Finds out whether a class's own pickling has lost something.

A fingerprint is the tree of an object's attributes and items, as they were at the save. It stops at
objects that are in the checkpoint anyway, and is pickled with the same memo, so that there it comes
to hold their copies. After loading, the copy of the object is mended from it, where that can be
done, and compared with it.

A node is the list [type, value, {name: node}]. A leaf is the tuple (object, whether it is shared).
"""

import collections
import contextlib
import enum
import functools
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import xxhash

from ..loaded import loaded_class
from . import classes

Node = list[Any]
IsUsers = Callable[[type], bool]

_MAX_DEPTH = 30
_MAX_ITEMS = 1000
_MAX_TEXT_LENGTH = 64
_MAX_PLAIN_DEPTH = 3
_MAX_PLAIN_ITEMS = 30
_MAX_PLAIN_BYTES = 10_000
_ATOMS = (type(None), bool, int, float, complex, str, bytes)
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.BuiltinFunctionType, types.MethodType)
# An integer as large as this is an address or a hash.
_ADDRESS = 2**40
_ABSENT = object()


class Taker:
    def __init__(self, is_saved: Callable[[int], bool], variables: set[int], budget: int) -> None:
        """The first two go by id(). `budget` is the most nodes that all its fingerprints have."""
        self._is_saved = is_saved
        self._variables = variables
        self.budget = budget

    def take(self, obj: object, reduced: object) -> Node:
        handed_over = {id(part) for part in _within(reduced)}
        root: dict[str, Any] = {}
        visited = set()
        queue = collections.deque[tuple[Any, str, object, int]]([(root, "", obj, 0)])
        while queue and self.budget > 0:
            parent, name, part, depth = queue.popleft()
            key = id(part)
            self.budget -= 1
            is_saved = type(part) not in _ATOMS and (key in handed_over or self._is_saved(key))
            if depth and is_saved:
                parent[name] = (part, key in self._variables or key not in handed_over)
            elif depth == 1 and self._is_plain(part, _MAX_PLAIN_DEPTH):
                parent[name] = (part, False)
            elif key not in visited and depth < _MAX_DEPTH:
                kind, value, parts = _describe(part)
                parent[name] = node = [kind, value, {}]
                visited.update([key] if parts else [])
                queue += ((node[2], *each, depth + 1) for each in parts.items())
        return root[""]  # type: ignore[no-any-return]

    def _is_plain(self, obj: Any, depth: int) -> bool:
        """Whether it is little, and sure to be pickled as it is."""
        if type(obj) in _ATOMS:
            return sys.getsizeof(obj) < _MAX_PLAIN_BYTES and _value_of(obj) is not ...
        is_small = type(obj) in (list, tuple, set, dict) and len(obj) <= _MAX_PLAIN_ITEMS
        if is_small and depth and not self._is_saved(id(obj)):
            parts = (*obj, *obj.values()) if type(obj) is dict else obj
            return all(self._is_plain(part, depth - 1) for part in parts)
        return self._is_saved(id(obj)) and not _is_mutable(obj)


def put_back(fingerprint: Node, obj: object, is_users: IsUsers) -> None:
    """Give `obj` the attributes that its pickling dropped, where the fingerprint holds them."""
    own = classes.attributes(obj)
    for path, leaf in fingerprint[2].items():
        name = path[1:]
        is_ours_to_set = is_users(type(obj)) or not name.startswith("_")
        if not (path.startswith(".") and type(leaf) is tuple and is_ours_to_set):
            continue
        # An integer that gave way to None may have been a file descriptor.
        is_dropped = name not in own or (own[name] is None and type(leaf[0]) is not int)
        if is_dropped and name not in classes.slots(obj):
            with contextlib.suppress(AttributeError):
                vars(obj)[name] = leaf[0]


def difference(fingerprint: Node, obj: object, is_users: IsUsers) -> str | None:
    """How `obj` differs from the object of which the fingerprint was taken."""
    visited: set[tuple[int, int]] = set()
    queue = collections.deque[tuple[str, Any, object, _Standing]]()
    queue.append((type(obj).__name__, fingerprint, obj, _Standing.USERS))
    while queue:
        path, expected, actual, standing = queue.popleft()
        if type(expected) is tuple:
            original, is_shared = expected
            if original is actual or (id(original), id(actual)) in visited:
                continue
            if is_shared and type(original) is type(actual) and _is_mutable(original):
                return f"{path} would become a separate copy"
            kind, value, parts = _describe(original)
            visited.update([(id(original), id(actual))] if parts else [])
            expected = [kind, value, {name: (part, False) for name, part in parts.items()}]
        kind, value, parts = _describe(actual)
        # A library's missing entries are judged one by one, as its attributes are.
        has_fewer = kind == expected[0] and isinstance(actual, dict) and value < expected[1]
        if [kind, value] != expected[:2] and not (has_fewer and standing is not _Standing.USERS):
            is_dropped = actual is _ABSENT or actual is None
            if standing.minds(expected[0], kind, is_dropped, is_entry=path.endswith("']")):
                return f"{path} would {'be lost' if is_dropped else 'change'}"
            continue
        for name, part in expected[2].items():
            below = standing.below(name, is_users(type(actual)))
            queue.append((path + name, part, parts.get(name, _ABSENT), below))
    return None


class _Standing(enum.Enum):
    """Whose part of an object this is, and so which differences there are losses."""

    USERS = enum.auto()
    # A library that drops an attribute, such as an open file, means the object to do without.
    PUBLIC = enum.auto()
    # Here it also keeps counters, and what it can work out again. Only its numbers are data.
    PRIVATE = enum.auto()

    def below(self, name: str, holder_is_users: bool) -> "_Standing":
        if self is _Standing.PRIVATE or not name.startswith("."):
            return self
        if holder_is_users:
            return _Standing.USERS
        return _Standing.PRIVATE if name.startswith("._") else _Standing.PUBLIC

    def minds(self, old_type: str, new_type: str, is_dropped: bool, *, is_entry: bool) -> bool:
        """`is_entry` says that it is a dictionary's value under a name, and so no counter."""
        if self is _Standing.PRIVATE:
            if old_type == "ndarray":
                return not is_dropped
            is_data = old_type.startswith(("float", "complex")) or (is_entry and old_type == "int")
            return old_type == new_type and is_data
        return self is _Standing.USERS or not (is_dropped or old_type == "NoneType")


def _is_mutable(obj: object) -> bool:
    kind: Any = type(obj)
    is_compared_by_value = kind.__hash__ not in (None, object.__hash__)
    return not issubclass(kind, _OPAQUE) and (
        hasattr(kind, "__setitem__") or not is_compared_by_value
    )


def _within(reduced: object) -> Iterator[object]:
    """What pickle saves as it is, when it is given this result of __reduce__."""
    level = [reduced]
    for _ in range(4):
        holders = (each for each in level if type(each) in (tuple, list, dict))
        parts = (each.values() if type(each) is dict else each for each in holders)
        level = list(itertools.islice(itertools.chain.from_iterable(parts), 10 * _MAX_ITEMS))  # type: ignore[arg-type]
        yield from level


def _describe(obj: Any) -> tuple[str, object, dict[str, object]]:
    """Its type, what it holds that is no object, and its parts by their names."""
    kind = type(obj)
    if kind in _ATOMS:
        return kind.__name__, _value_of(obj), {}
    if obj is _ABSENT or issubclass(kind, _OPAQUE):
        return kind.__name__, None, {}
    own = classes.attributes(obj) | classes.slots(obj)
    parts = {f".{name}": part for name, part in own.items() if not _is_cache(kind, name)}
    value, items = _content(obj, classes.native_base(kind))
    return kind.__name__, value, parts | dict(itertools.islice(items, _MAX_ITEMS))


def _is_cache(kind: type, name: object) -> bool:
    if not isinstance(name, str) or "cache" in name.lower():
        return True
    return isinstance(getattr(kind, name, None), functools.cached_property)


def _content(obj: Any, base: Any) -> tuple[object, Iterator[tuple[str, object]]]:
    if issubclass(base, dict):
        items = [(_label(k), v) for k, v in itertools.islice(base.items(obj), _MAX_ITEMS)]
        uses = collections.Counter(label for label, _ in items)
        return base.__len__(obj), ((f"[{k}]", v) for k, v in items if uses[k] == 1 and k != "...")
    if base in (list, tuple, collections.deque):
        return base.__len__(obj), _numbered(base.__iter__(obj))
    if base in (set, frozenset):
        return base.__len__(obj), iter(())
    if base in _ATOMS:
        return _value_of(base.__getnewargs__(obj)[0]), iter(())
    if issubclass(base, (loaded_class("numpy", "ndarray"), loaded_class("numpy", "generic"))):
        array = sys.modules["numpy"].asarray(obj)
        layout = f"{array.dtype} {array.shape}"
        if array.dtype.hasobject:
            return layout, _numbered(array.flat if array.dtype == object else iter(()))
        # Evenly spread items, which is enough to show that it was computed anew.
        sample = array.flat[:: array.size // _MAX_ITEMS + 1]
        # Not its bytes: those of a record or a long double include padding.
        return (layout, _value_of(repr(sample.tolist()))), iter(())
    return None, iter(())


def _label(key: Any) -> str:
    """What a dictionary's key is known by in the copy, whose order may be another."""
    if type(key) in _ATOMS:
        return "..." if _value_of(key) is ... else repr(key)
    parts = key if type(key) is tuple else classes.attributes(key).values()
    return f"{type(key).__name__}({', '.join(_label(p) for p in parts if type(p) in _ATOMS)})"


def _numbered(items: Iterator[object]) -> Iterator[tuple[str, object]]:
    return ((f"[{place}]", item) for place, item in enumerate(items))


def _value_of(atom: Any) -> object:
    if type(atom) is int:
        return atom if abs(atom) < _ADDRESS else ...
    if type(atom) in (str, bytes) and len(atom) > _MAX_TEXT_LENGTH:
        data = atom if type(atom) is bytes else atom.encode(errors="surrogatepass")
        return xxhash.xxh3_64_intdigest(data)
    return repr(atom)
