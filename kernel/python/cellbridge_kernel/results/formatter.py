"""IPython's display formatter, with fast paths and the extra formats that agents get."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from IPython.core.formatters import DisplayFormatter

from . import audience, extras
from .plain_text import PlainText
from .printers import Printers

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Bundle = dict[str, Any]
Filter = Collection[str] | None


class ResultFormatter(DisplayFormatter):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(parent=shell)
        self._shell = shell
        self._text = self.formatters["text/plain"]
        self._notebook_seq_length = self._text.max_seq_length
        self._printers = Printers(self)
        self._plain_text = PlainText(self._text, self._printers)
        audience.follow(self._abbreviate_for_notebooks)

    def format(
        self, obj: Any, include: Filter = None, exclude: Filter = None
    ) -> tuple[Bundle, Bundle]:
        if not (include or exclude) and (text := self._plain_text.of_scalar(obj)):
            return {"text/plain": text}, {}
        ready = self._fast_formats(obj, include, exclude)
        data, metadata = self._ipython_formats(obj, include, {*(exclude or ()), *ready})
        data.update(ready)
        if data and audience.is_agent():
            for mime_type, value in extras.for_value(obj).items():
                if _is_wanted(mime_type, include, exclude):
                    data.setdefault(mime_type, value)
        return data, metadata

    def _fast_formats(self, obj: Any, include: Filter, exclude: Filter) -> Bundle:
        """The formats of `obj` that we make sooner than IPython would."""
        if extras.is_figure(obj) and _is_wanted("image/png", include, exclude):
            return self._figure_formats(obj)
        if not _is_wanted("text/plain", include, exclude):
            return {}
        text = self._plain_text.of_long_container(obj)
        return {"text/plain": text} if text else {}

    def _figure_formats(self, figure: Any) -> Bundle:
        from . import figures

        if not figures.wants_default_png(figure, self.formatters["image/png"]):
            return {}
        try:
            return {"image/png": figures.png_base64(figure)}
        except Exception:
            # An agent must not take the cell for a success. IPython will tell a notebook.
            if audience.is_agent():
                raise
            return {}

    def _ipython_formats(
        self, obj: Any, include: Filter, exclude: set[str]
    ) -> tuple[Bundle, Bundle]:
        include = include or self._printers.possible_formats(obj)
        formats: tuple[Bundle, Bundle]
        try:
            formats = super().format(obj, include, exclude or None)
        except AssertionError:
            # The one failure that IPython lets cost every format: _repr_json_ gave a string.
            self._shell.showtraceback()
            formats = super().format(obj, include, {*exclude, "application/json"})
        return formats

    def _abbreviate_for_notebooks(self, agent: bool) -> None:
        if self._text.max_seq_length in (0, self._notebook_seq_length):
            self._text.max_seq_length = 0 if agent else self._notebook_seq_length


def _is_wanted(mime_type: str, include: Filter, exclude: Filter) -> bool:
    return (not include or mime_type in include) and not (exclude and mime_type in exclude)
