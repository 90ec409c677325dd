"""The `text/plain` of a value, which unlike its other formats must not fail unnoticed."""

import inspect
from typing import Any

from IPython.core.formatters import PlainTextFormatter

SCALARS: frozenset[type] = frozenset({int, float, bool, str, type(None)})
_PRINTED_BY_REPR = SCALARS - {float}
# IPython's own shows what a __repr__ raised, and goes on as if nothing had.
_format_or_raise = inspect.unwrap(PlainTextFormatter.__call__)


def names_builtins(deferred_printers: dict[tuple[str, str], object]) -> bool:
    return "builtins" in dict(deferred_printers.keys())


class ReprError(Exception):
    def __init__(self, cause: Exception) -> None:
        super().__init__(cause)
        self.cause = cause


class TextFormatter(PlainTextFormatter):
    type_printers: Any
    deferred_printers: Any

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._first_printers = dict(self.type_printers)
        self._first_singleton_printers = dict(self.singleton_printers)

    def __call__(self, obj: Any) -> Any:
        try:
            if type(obj) in _PRINTED_BY_REPR and self._has_first_printers({type(obj)}):
                return repr(obj)
            return self._of_long_container(obj) or _format_or_raise(self, obj)
        except Exception as error:
            raise ReprError(error) from None

    def _of_long_container(self, value: Any) -> str | None:
        """The text of a flat list or dict, for which IPython's printer takes microseconds an item.

        With more items than a line has columns, each item is sure to get a line of its own.
        """
        if type(value) not in (list, dict) or len(value) <= self.max_width:
            return None
        settings = (self.pprint, self.max_seq_length, self.float_format, self.newline)
        kinds = set(map(type, value))
        if type(value) is dict:
            kinds.update(map(type, value.values()))
        if settings != (True, 0, "%r", "\n") or not kinds <= SCALARS:
            return None
        if not self._has_first_printers({type(value), *kinds}):
            return None
        if type(value) is dict:
            return "{" + ",\n ".join(map("%r: %r".__mod__, value.items())) + "}"
        return "[" + ",\n ".join(map(repr, value)) + "]"

    def _has_first_printers(self, kinds: set[type]) -> bool:
        printers, first = self.type_printers, self._first_printers
        return (
            self.enabled
            and [*map(printers.get, kinds)] == [*map(first.get, kinds)]
            and self.singleton_printers == self._first_singleton_printers
            and not names_builtins(self.deferred_printers)
        )
