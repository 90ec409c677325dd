"""The text of the commonest results, without a pass through each of IPython's formatters."""

from typing import Any

_SCALARS: frozenset[type] = frozenset({int, float, bool, str, type(None)})
_LONG_LIST = 1000


class PlainText:
    """Each method gives exactly what IPython would, or None where it cannot be sure to.

    That includes a huge integer, which repr() refuses: IPython must be the one to say so.
    """

    def __init__(self, display_formatter: Any) -> None:
        self._formatters = display_formatter.formatters
        self._text = self._formatters["text/plain"]
        self._printers = self._text.type_printers
        self._first_printers = dict(self._printers)
        self._rich = [each for each in self._formatters.values() if each is not self._text]
        self._rich += (
            display_formatter.mimebundle_formatter,
            display_formatter.ipython_display_formatter,
        )
        # Reading a trait is slow, so we hold on to the tables, and look only when one has grown.
        self._tables = [self._formatters]
        for each in self._rich:
            self._tables += each.type_printers, each.deferred_printers, each.singleton_printers
        self._first_formatter_count = len(self._formatters)
        self._table_sizes = 0
        self._text_only: frozenset[type] = frozenset()

    def of_scalar(self, value: Any) -> str | None:
        """The text of a number or string that has no other format."""
        kind = type(value)
        if kind not in _SCALARS or kind not in self._text_only_types():
            return None
        if not self._has_first_printer(kind):
            return None
        if kind is float:
            return str(self._text.float_format % value)
        try:
            return repr(value)
        except ValueError:
            return None

    def of_long_list(self, value: Any) -> str | None:
        """The text of a flat list, for which IPython's printer takes microseconds an item."""
        if type(value) is not list or len(value) <= _LONG_LIST:
            return None
        settings = (self._text.pprint, self._text.max_seq_length, self._text.float_format)
        kinds = set(map(type, value))
        if settings != (True, 0, "%r") or not kinds <= _SCALARS:
            return None
        if not all(map(self._has_first_printer, {list, *kinds})):
            return None
        try:
            return "[" + ",\n ".join(map(repr, value)) + "]"
        except ValueError:
            return None

    def _has_first_printer(self, kind: type) -> bool:
        return self._printers.get(kind) is self._first_printers.get(kind)

    def _text_only_types(self) -> frozenset[type]:
        sizes = sum(map(len, self._tables))
        if sizes != self._table_sizes:
            self._table_sizes = sizes
            self._text_only = frozenset(filter(self._is_text_only, _SCALARS))
        return self._text_only

    def _is_text_only(self, kind: type) -> bool:
        return len(self._formatters) == self._first_formatter_count and not any(
            kind in each or each.singleton_printers for each in self._rich
        )
