"""The text of the commonest results, without a pass through each of IPython's formatters."""

from typing import Any

from .printers import Printers

_SCALARS: frozenset[type] = frozenset({int, float, bool, str, type(None)})


class PlainText:
    """Each method gives exactly what IPython would, or None where it cannot be sure to.

    That includes a huge integer, which repr() refuses: IPython must be the one to say so.
    """

    def __init__(self, text_formatter: Any, rich_printers: Printers) -> None:
        self._text = text_formatter
        self._rich_printers = rich_printers
        self._printers = self._text.type_printers
        self._first_printers = dict(self._printers)

    def of_scalar(self, value: Any) -> str | None:
        """The text of a number or string that has no other format."""
        kind = type(value)
        if kind not in _SCALARS or not self._rich_printers.has_none_for(kind):
            return None
        if not self._has_first_printer(kind):
            return None
        if kind is float:
            return str(self._text.float_format % value)
        try:
            return repr(value)
        except ValueError:
            return None

    def of_long_container(self, value: Any) -> str | None:
        """The text of a flat list or dict, for which IPython's printer takes microseconds an item.

        With more items than a line has columns, each item is sure to get a line of its own.
        """
        if type(value) not in (list, dict) or len(value) <= self._text.max_width:
            return None
        settings = (self._text.pprint, self._text.max_seq_length, self._text.float_format)
        kinds = set(map(type, value))
        if type(value) is dict:
            kinds.update(map(type, value.values()))
        if settings != (True, 0, "%r") or not kinds <= _SCALARS:
            return None
        if not all(map(self._has_first_printer, {type(value), *kinds})):
            return None
        try:
            if type(value) is dict:
                return "{" + ",\n ".join(map("%r: %r".__mod__, value.items())) + "}"
            return "[" + ",\n ".join(map(repr, value)) + "]"
        except ValueError:
            return None

    def _has_first_printer(self, kind: type) -> bool:
        return self._printers.get(kind) is self._first_printers.get(kind)
