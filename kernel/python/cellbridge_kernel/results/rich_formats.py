"""Whether a number or string has any format but text. Asking each formatter is half of a cell."""

from typing import Any

from .text_formatter import names_builtins

_TABLES = ("singleton_printers", "type_printers", "deferred_printers")


class _Table(dict[Any, Any]):
    """Equal to no other, since a trait tells its observers only of a value that differs."""

    def __eq__(self, other: object) -> bool:
        return self is other


class RichFormats:
    """Holds the formatters' own tables of printers, because reading them as traits is slow.

    A printer that is added to a table is seen at once. After any other change, to a formatter or
    to the set of them, every value may have a rich format.
    """

    def __init__(self, display: Any) -> None:
        self._formatters = dict(display.formatters)
        self._live_formatters = display.formatters = _Table(display.formatters)
        rich = [each for name, each in self._formatters.items() if name != "text/plain"]
        rich += [display.mimebundle_formatter, display.ipython_display_formatter]
        for each in rich:
            for name in _TABLES:
                setattr(each, name, _Table(getattr(each, name)))
        self._tables = [[getattr(each, name) for name in _TABLES] for each in rich]
        self._is_changed = False
        for each in (display, *rich):
            each.observe(self._note_change)

    def may_apply(self, value: object) -> bool:
        if self._is_changed or self._live_formatters.items() != self._formatters.items():
            return True
        kinds = type(value).__mro__
        for singletons, types, deferred in self._tables:
            if singletons or (types and not types.keys().isdisjoint(kinds)):
                return True
            if deferred and names_builtins(deferred):
                return True
        return False

    def _note_change(self, change: object) -> None:
        self._is_changed = True
