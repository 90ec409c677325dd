"""The options that cells commonly set in modules, such as rcParams and the decimal context.

They may hold any object, so each is pickled as a variable, under a name that no variable can have.
Those names are part of the stored format. No module is imported only to be asked for its options.
"""

import decimal
import functools
import importlib
import logging
import operator
import sys
import threading
import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ..loaded import loaded_class
from ..results import audience
from ..results.libraries import AGENT_TABLE_OPTIONS, INLINE_MODULE
from .losses import Losses, reason_for

Namespace = dict[str, Any]

_LOGGING = "(logging settings)"
_SIGNALS = "(signal handlers)"


class _Kind(NamedTuple):
    module: str
    # Takes the module, and gives nothing if there is nothing to keep.
    read: Callable[[Any], Any] | None
    write: Callable[[Any, Any], object]


def capture(values: Iterable[object]) -> tuple[Namespace, Losses]:
    """`values` are those of the variables, among which may be loggers."""
    states, losses = {}, {}
    loggers = {logging.root, *(each for each in values if type(each) is logging.Logger)}
    handlers = [handler for logger in loggers for handler in logger.handlers]
    if others := {type(each).__name__ for each in handlers if not _recipe(each)}:
        losses["(logging handlers)"] = f"these are not saved: {', '.join(sorted(others))}"
    states[_LOGGING] = [_read_logger(logger) for logger in loggers]
    for name, kind in _KINDS.items():
        try:
            if kind.read and (module := sys.modules.get(kind.module)):
                states[name] = kind.read(module)
        except Exception as error:
            losses[name] = reason_for(error)
    return {name: state for name, state in states.items() if state}, losses


def capture_signals(handlers: dict[int, object], homes: set[str]) -> Namespace:
    """Those that were defined in these modules. A library's is part of its own state."""
    own = {n: each for n, each in handlers.items() if getattr(each, "__module__", None) in homes}
    return {_SIGNALS: own} if own else {}


def apply(namespace: Namespace) -> Losses:
    """Take what `capture` gave out of the restored namespace, and put it into effect."""
    losses = {}
    for name, kind in _KINDS.items():
        try:
            if state := namespace.pop(name, None):
                kind.write(importlib.import_module(kind.module), state)
        except Exception as error:
            losses[name] = reason_for(error)
    return losses


def _read_matplotlib(matplotlib: Any) -> Namespace:
    # As plain dicts, since asking rcParams for the backend would start it.
    first = dict(dict.items(matplotlib.rcParamsOrig))
    changed = {
        key: value for key, value in dict.items(matplotlib.rcParams) if value is not first[key]
    }
    # The inline backend sets these two itself.
    changed.pop("interactive", None)
    if str(changed.get("backend")).removeprefix("module://") in (INLINE_MODULE, "inline"):
        del changed["backend"]
    return changed


def _write_matplotlib(matplotlib: Any, changed: Namespace) -> None:
    backend = changed.pop("backend", None)
    matplotlib.rcParams.update(changed)
    if isinstance(backend, str):
        matplotlib.use(backend)


def _read_pandas(pandas: Any) -> Namespace:
    config = pandas._config.config
    changed = {}
    for key, option in config._registered_options.items():
        # get_option would warn of each deprecated one.
        value = functools.reduce(operator.getitem, key.split("."), config._global_config)
        # What those are when nobody has set them depends on the audience.
        if value != option.defval or key in AGENT_TABLE_OPTIONS:
            changed[key] = value
    return changed


def _write_pandas(pandas: Any, changed: Namespace) -> None:
    for key, value in changed.items():
        pandas.set_option(key, value)


def _write_numpy(numpy: Any, state: tuple[Namespace, Namespace]) -> None:
    numpy.set_printoptions(**state[0])
    numpy.seterr(**state[1])


def _read_sklearn(sklearn: Any) -> Any:
    config = sklearn.get_config()
    return config != sklearn._config._global_config and config


def _write_signals(signal: Any, handlers: dict[int, object]) -> None:
    # A trial load is not on the main thread, and needs no handlers.
    if threading.current_thread() is threading.main_thread():
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _read_torch(torch: Any) -> tuple[Any, ...]:
    return torch.get_rng_state(), torch.get_default_dtype(), torch.is_grad_enabled()


def _write_torch(torch: Any, state: tuple[Any, ...]) -> None:
    torch.set_rng_state(state[0])
    torch.set_default_dtype(state[1])
    torch.set_grad_enabled(state[2])


def _read_warnings(_: object) -> list[Any]:
    """Categories go by name: a filter is no reason to import a library, which adds its own."""
    return [
        (action, message, kind.__module__, kind.__name__, module, line)
        for action, message, kind, module, line in warnings.filters
        if isinstance(kind, type)
    ]


def _write_warnings(_: object, filters: list[Any]) -> None:
    warnings.resetwarnings()
    vars(warnings)["filters"] += [
        (action, message, kind, module, line)
        for action, message, home, name, module, line in filters
        if isinstance(kind := loaded_class(home, name), type)
    ]


def _read_logger(logger: logging.Logger) -> tuple[Any, ...]:
    recipes = list(filter(None, map(_recipe, logger.handlers)))
    return logger, logger.level, logger.propagate, recipes


def _recipe(handler: logging.Handler) -> Any:
    """How to make the handler again: it holds a lock, and so cannot be pickled."""
    make: Callable[[], logging.Handler]
    if type(handler) is logging.FileHandler:
        make = functools.partial(logging.FileHandler, handler.baseFilename, "a", handler.encoding)
    elif type(handler) is logging.StreamHandler and handler.stream in (sys.stdout, sys.stderr):
        make = functools.partial(logging.StreamHandler, handler.stream)
    elif type(handler) is logging.NullHandler:
        make = logging.NullHandler
    else:
        return None
    return make, handler.level, handler.formatter, handler.filters


def _write_loggers(_: object, loggers: list[Any]) -> None:
    for logger, level, propagate, recipes in loggers:
        logger.setLevel(level)
        logger.propagate = propagate
        # Any that it has now come from an import, which had added them before as well.
        for make, handler_level, formatter, filters in recipes[len(logger.handlers) :]:
            handler = make()
            handler.level, handler.formatter, handler.filters = handler_level, formatter, filters
            logger.addHandler(handler)


_KINDS = {
    # First, as a change of audience changes pandas's options.
    "(audience)": _Kind(
        audience.__name__,
        lambda _: [audience.is_agent()],
        lambda _, state: audience.begin_cell(*state),
    ),
    "(decimal context)": _Kind(
        "decimal", lambda _: decimal.getcontext(), lambda _, context: decimal.setcontext(context)
    ),
    _LOGGING: _Kind("logging", None, _write_loggers),
    "(matplotlib settings)": _Kind("matplotlib", _read_matplotlib, _write_matplotlib),
    "(mpmath precision)": _Kind(
        "mpmath",
        lambda mpmath: mpmath.mp.prec != sys.float_info.mant_dig and mpmath.mp.prec,
        lambda mpmath, bits: setattr(mpmath.mp, "prec", bits),
    ),
    "(numpy settings)": _Kind(
        "numpy", lambda numpy: (numpy.get_printoptions(), numpy.geterr()), _write_numpy
    ),
    "(pandas options)": _Kind("pandas", _read_pandas, _write_pandas),
    "(plotly template)": _Kind(
        "plotly.io._templates",
        lambda module: module.templates.default,
        lambda module, name: setattr(module.templates, "default", name),
    ),
    "(scikit-learn settings)": _Kind(
        "sklearn", _read_sklearn, lambda sklearn, config: sklearn.set_config(**config)
    ),
    _SIGNALS: _Kind("signal", None, _write_signals),
    "(torch settings)": _Kind("torch", _read_torch, _write_torch),
    "(warning filters)": _Kind("warnings", _read_warnings, _write_warnings),
}
