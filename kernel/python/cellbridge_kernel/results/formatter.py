"""IPython's display formatter, with our figures and the extra formats that agents get."""

from __future__ import annotations

import contextlib
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from IPython.core.formatters import DisplayFormatter

from . import audience, extras
from .rich_formats import RichFormats
from .text_formatter import SCALARS, ReprError, TextFormatter

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

Bundle = dict[str, Any]
Filter = Collection[str] | None


class ResultFormatter(DisplayFormatter):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(parent=shell)
        self._shell = shell
        self._text = self.formatters["text/plain"] = TextFormatter(parent=self)
        self._rich = RichFormats(self)
        self._notebook_seq_length = self._text.max_seq_length
        audience.follow(self._abbreviate_for_notebooks)

    def format(
        self, obj: Any, include: Filter = None, exclude: Filter = None
    ) -> tuple[Bundle, Bundle]:
        data, metadata, error = self.format_with_error(obj, include, exclude)
        if error is not None:
            if audience.is_agent():
                raise error
            self._shell.showtraceback((type(error), error, error.__traceback__))
        return data, metadata

    def format_with_error(
        self, obj: Any, include: Filter = None, exclude: Filter = None
    ) -> tuple[Bundle, Bundle, Exception | None]:
        """The formats of `obj`, their metadata, and what its __repr__ raised."""
        if not (include or exclude) and type(obj) in SCALARS and not self._rich.may_apply(obj):
            # A huge integer has no text, and that is dealt with below.
            with contextlib.suppress(ReprError):
                return {"text/plain": self._text(obj)}, {}, None
        is_drawn = extras.is_figure(obj) and _is_wanted("image/png", include, exclude)
        ready = self._figure_formats(obj) if is_drawn else {}
        skipped, error = {*(exclude or ()), *ready}, None
        try:
            data, metadata = self._ipython_formats(obj, include, skipped)
        except ReprError as failure:
            error = failure.cause
            data, metadata = self._ipython_formats(obj, include, {*skipped, "text/plain"})
        data.update(ready)
        if data and audience.is_agent():
            if "image/png" not in data and "image/jpeg" not in data:
                extras.explain_missing_picture(obj)
            for mime_type, value in extras.for_value(obj).items():
                if _is_wanted(mime_type, include, exclude):
                    data.setdefault(mime_type, value)
        return data, metadata, error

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
