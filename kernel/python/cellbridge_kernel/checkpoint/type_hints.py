"""Type variables and `type` aliases, which pickle takes for importable names.

The names of the `_make_*` and `_set_*` functions are part of the stored format.
"""

import contextlib
import operator
import typing
from typing import Any

from .classes import Call

ALIAS: Any = getattr(typing, "TypeAliasType", None)
VARIABLES = {typing.TypeVar: "", typing.TypeVarTuple: "*", typing.ParamSpec: "**"}

_OPTIONS = ("bound", "covariant", "contravariant", "infer_variance", "default")


def reduce_variable(variable: Any) -> Any:
    arguments = (variable.__name__, *getattr(variable, "__constraints__", ()))
    return _make_variable, (type(variable), arguments, _options(variable), variable.__module__)


def reduce_alias(alias: Any) -> Any:
    """Only the statement makes an alias that can refer to itself, so one is written for it.

    Its expressions are evaluated at their first use, and find their values in a list.
    """
    values = [alias.__value__]

    def later(value: object) -> str:
        values.append(value)
        return f"values[{len(values) - 1}]"

    parameters = []
    for variable in alias.__type_params__:
        text, options = VARIABLES[type(variable)] + variable.__name__, _options(variable)
        if constraints := getattr(variable, "__constraints__", ()):
            text += f": ({', '.join(map(later, constraints))})"
        elif "bound" in options:
            text += f": {later(options['bound'])}"
        parameters.append(f"{text} = {later(options['default'])}" if "default" in options else text)
    head = f"{alias.__name__}[{', '.join(parameters)}]" if parameters else alias.__name__
    scope = {"__name__": alias.__module__}
    arguments = (f"type {head} = values[0]", alias.__name__, scope)
    return _make_alias, arguments, (scope, values), None, None, _set_alias_values


def reduce_parameter(alias: Any, place: int) -> Any:
    """The statement makes an alias's parameters anew."""
    return operator.getitem, (Call(getattr, (alias, "__type_params__")), place)


def _options(variable: Any) -> dict[str, Any]:
    options = {name: getattr(variable, f"__{name}__", None) for name in _OPTIONS}
    unset = (None, False, getattr(typing, "NoDefault", None), type(None))
    return {k: v for k, v in options.items() if not any(v is each for each in unset)}


def _make_variable(kind: Any, arguments: Any, options: dict[str, Any], module: str) -> Any:
    variable = kind(*arguments, **options)
    with contextlib.suppress(AttributeError):
        variable.__module__ = module
    return variable


def _make_alias(statement: str, name: str, scope: dict[str, Any]) -> Any:
    made: dict[str, Any] = {}
    exec(statement, scope, made)
    return made[name]


def _set_alias_values(_: object, state: tuple[dict[str, Any], list[object]]) -> None:
    state[0]["values"] = state[1]
