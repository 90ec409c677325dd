"""Which of IPython's formatters could have anything to say about a value. Asking each is slow."""

import functools
from typing import Any

_REMEMBERED_TYPES = 256


class Printers:
    def __init__(self, display_formatter: Any) -> None:
        self._formatters = display_formatter.formatters
        rich = {mime: each for mime, each in self._formatters.items() if mime != "text/plain"}
        general = (
            display_formatter.mimebundle_formatter,
            display_formatter.ipython_display_formatter,
        )
        self._rich = [*rich.values(), *general]
        self._methods = {mime: each.print_method for mime, each in rich.items()}
        self._general_methods = [each.print_method for each in general]
        # Reading a trait is slow, so we hold on to the tables, and look only when one has grown.
        self._tables = [self._formatters]
        for each in self._rich:
            self._tables += each.type_printers, each.deferred_printers, each.singleton_printers
        self._first_formatter_count = len(self._formatters)
        self._table_sizes = 0
        self._has_none = functools.lru_cache(_REMEMBERED_TYPES)(self._look_for_none)

    def has_none_for(self, kind: type) -> bool:
        """Whether nobody has registered a format besides text for this type."""
        sizes = sum(map(len, self._tables))
        if sizes != self._table_sizes:
            self._table_sizes = sizes
            self._has_none.cache_clear()
        return self._has_none(kind)

    def possible_formats(self, value: object) -> list[str] | None:
        """Those that `value` has a method for, or None if it might have any."""
        try:
            is_general = any(hasattr(value, method) for method in self._general_methods)
            if is_general or not self.has_none_for(value.__class__):
                return None
            own = (mime for mime, method in self._methods.items() if hasattr(value, method))
            return ["text/plain", *own]
        except Exception:
            # IPython copes with an object whose attributes raise.
            return None

    def _look_for_none(self, kind: type) -> bool:
        return len(self._formatters) == self._first_formatter_count and not any(
            kind in each or each.singleton_printers for each in self._rich
        )
