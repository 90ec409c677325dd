"""IPython's display formatter, with fast paths and the extra formats that agents get."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from IPython.core.formatters import DisplayFormatter

from . import audience, extras
from .plain_text import PlainText

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Bundle = dict[str, Any]
Filter = Collection[str] | None


class _Failures(threading.local):
    """The errors of the formatters that this thread is running, while they are held back."""

    held: list[Any] | None = None


class ResultFormatter(DisplayFormatter):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(parent=shell)
        self._text = self.formatters["text/plain"]
        self._notebook_seq_length = self._text.max_seq_length
        self._plain_text = PlainText(self)
        self._failures = _Failures()
        # IPython's formatters catch their own errors, and hand them to this method.
        self._show_traceback: Callable[..., None] = shell.showtraceback
        shell.showtraceback = self._show_or_hold_traceback  # type: ignore[method-assign]
        audience.follow(self._abbreviate_for_notebooks)

    def format(
        self, obj: Any, include: Filter = None, exclude: Filter = None
    ) -> tuple[Bundle, Bundle]:
        if not (include or exclude) and (text := self._plain_text.of_scalar(obj)):
            return {"text/plain": text}, {}
        if not audience.is_agent():
            return self._standard_formats(obj, include, exclude)

        outer, failures = self._failures.held, list[Any]()
        self._failures.held = failures
        try:
            data, metadata = self._standard_formats(obj, include, exclude)
        finally:
            self._failures.held = outer
        self._report(failures, obj, data)
        if data:
            for mime_type, value in extras.for_value(obj).items():
                if _is_wanted(mime_type, include, exclude):
                    data.setdefault(mime_type, value)
        return data, metadata

    def _standard_formats(
        self, obj: Any, include: Filter, exclude: Filter
    ) -> tuple[Bundle, Bundle]:
        ready = self._fast_formats(obj, include, exclude)
        skipped = {*(exclude or ()), *ready}
        try:
            data, metadata = super().format(obj, include, skipped if ready else exclude)
        except AssertionError:
            # The one error that IPython lets through: _repr_json_ returned a string.
            self._show_or_hold_traceback(sys.exc_info())
            data, metadata = super().format(obj, include, {*skipped, "application/json"})
        data.update(ready)
        return data, metadata

    def _fast_formats(self, obj: Any, include: Filter, exclude: Filter) -> Bundle:
        """The formats of `obj` that we make sooner than IPython would."""
        # After an error here IPython meets the same one, and reports it as it would have.
        with contextlib.suppress(Exception):
            if extras.is_figure(obj) and _is_wanted("image/png", include, exclude):
                from . import figures

                if figures.wants_default_png(obj, self.formatters["image/png"]):
                    return {"image/png": figures.png_base64(obj)}
            if _is_wanted("text/plain", include, exclude):
                text = self._plain_text.of_long_list(obj)
                return {"text/plain": text} if text else {}
        return {}

    def _abbreviate_for_notebooks(self, agent: bool) -> None:
        if self._text.max_seq_length in (0, self._notebook_seq_length):
            self._text.max_seq_length = 0 if agent else self._notebook_seq_length

    def _show_or_hold_traceback(self, *args: Any, **kwargs: Any) -> None:
        if self._failures.held is not None and args and args[0]:
            self._failures.held.append(args[0])
        else:
            self._show_traceback(*args, **kwargs)

    def _report(self, failures: list[Any], obj: Any, data: Bundle) -> None:
        """A lost format is a warning. It is an error only when it was the point of the result."""
        for failure in failures:
            if "text/plain" not in data or extras.is_figure(obj):
                self._show_traceback(failure)
                return
            extras.warn_left_out(f"one format of {type(obj).__name__}", failure[1])


def _is_wanted(mime_type: str, include: Filter, exclude: Filter) -> bool:
    return (not include or mime_type in include) and not (exclude and mime_type in exclude)
