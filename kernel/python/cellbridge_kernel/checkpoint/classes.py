"""Classes that cells defined, where cloudpickle would run their code again or drop their state.

The names of the private functions here are part of the stored format.
"""

import enum
from collections.abc import Iterator
from typing import Any

_METACLASS_HOOKS = ("__prepare__", "__new__", "__init__")


def amend(kind: type, reduced: tuple[Any, ...]) -> tuple[Any, ...]:
    """Improve on how cloudpickle has reduced the class."""
    if len(reduced) == 2:
        return reduced  # A built-in type, which it only names.
    make, arguments, state, _, _, set_state = reduced
    if hooks := list(_hooks(kind)):
        make, arguments = _make_quietly, (hooks, make, arguments)
    if issubclass(kind, enum.Enum):
        members = {name: _own_attributes(member) for name, member in kind.__members__.items()}
        set_state, state = _set_enum_state, (set_state, state, members)
    return make, arguments, state, None, None, set_state


def delegates(kind: type) -> bool:
    """Whether a cell's __getattr__ would run when pickle asks a blank one for __setstate__."""
    has_fallback = any(_is_from_cell(base) and "__getattr__" in vars(base) for base in kind.__mro__)
    return has_fallback and not hasattr(kind, "__setstate__")


def reduce_delegating(obj: Any) -> Any:
    reduced = obj.__reduce_ex__(5)
    has_plain_state = isinstance(reduced, tuple) and len(reduced) == 5 and type(reduced[2]) is dict
    return (*reduced, _set_dict) if has_plain_state else reduced


def _is_from_cell(kind: type) -> bool:
    return kind.__module__ == "__main__"


def _hooks(kind: type) -> Iterator[tuple[type, str]]:
    """What ran when the class was made. All that it did is saved with the rest."""
    inherited = [(base, "__init_subclass__") for base in kind.__mro__[1:]]
    metaclass: type = type(kind)
    inherited += [(meta, name) for meta in metaclass.__mro__ for name in _METACLASS_HOOKS]
    return (hook for hook in inherited if _is_from_cell(hook[0]) and hook[1] in vars(hook[0]))


def _own_attributes(member: enum.Enum) -> dict[str, object]:
    return {name: value for name, value in vars(member).items() if not name.endswith("_")}


def _make_quietly(hooks: list[tuple[type, str]], make: Any, arguments: tuple[object, ...]) -> Any:
    # An owner that holds this class among its attributes has none of them yet.
    present = {(owner, name): vars(owner)[name] for owner, name in hooks if name in vars(owner)}
    for owner, name in present:
        delattr(owner, name)
    try:
        return make(*arguments)
    finally:
        for (owner, name), hook in present.items():
            setattr(owner, name, hook)


def _set_enum_state(kind: Any, saved: tuple[Any, object, dict[str, dict[str, object]]]) -> None:
    set_state, state, members = saved
    set_state(kind, state)
    for name, attributes in members.items():
        _set_dict(kind[name], attributes)


def _set_dict(obj: object, attributes: dict[str, object]) -> None:
    vars(obj).update(attributes)
