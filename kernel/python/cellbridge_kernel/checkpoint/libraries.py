"""Everyday objects that their own pickling would change.

The names of the `_make_*` functions are part of the stored format.
"""

from collections.abc import Callable
from typing import Any

from ..loaded import loaded_class
from . import classes

_PLOTLY = "plotly.basedatatypes"
_COLOUR_FOLLOWERS = {"cm": "ScalarMappable", "colorbar": "Colorbar", "colorizer": "Colorizer"}


def reducer_for(kind: type) -> Callable[[Any], Any] | None:
    if _is_evaluated_when_loaded(kind):
        return _reduce_expression
    if kind is loaded_class("matplotlib.cbook", "CallbackRegistry"):
        return _reduce_callbacks
    # Their own pickling turns arrays into base64, and parts a trace from its figure.
    if issubclass(kind, loaded_class(_PLOTLY, "BasePlotlyType")):
        return classes.reduce_instance
    if issubclass(kind, loaded_class(_PLOTLY, "BaseFigure")):
        is_widget = issubclass(kind, loaded_class("ipywidgets", "Widget"))
        return None if is_widget else classes.reduce_instance
    return None


def _reduce_callbacks(registry: Any) -> Any:
    """matplotlib drops those by which a colour bar follows its image, and it would then mislead."""
    followers = tuple(loaded_class(f"matplotlib.{m}", n) for m, n in _COLOUR_FOLLOWERS.items())
    make, arguments, state, *_ = registry.__reduce_ex__(5)
    for signal, references in registry.callbacks.items():
        for number, reference in references.items():
            if isinstance(getattr(reference(), "__self__", None), followers):
                state["callbacks"].setdefault(signal, {})[number] = reference()
    return make, arguments, state


def _is_evaluated_when_loaded(kind: type) -> bool:
    if not str(kind.__module__).startswith("sympy."):
        return False
    is_operation = any(kind is loaded_class("sympy", name) for name in ("Add", "Mul", "Pow"))
    is_function = issubclass(kind, loaded_class("sympy", "Function"))
    is_elementary = is_function and kind.__module__.startswith("sympy.functions.elementary.")
    return is_operation or is_elementary or issubclass(kind, loaded_class("sympy", "Rel"))


def _reduce_expression(expression: Any) -> Any:
    """sympy would evaluate it again, and so multiply out what `factor` gave."""
    return _make_expression, (type(expression), expression.args)


def _make_expression(kind: Any, arguments: tuple[object, ...]) -> Any:
    return kind(*arguments, evaluate=False)
