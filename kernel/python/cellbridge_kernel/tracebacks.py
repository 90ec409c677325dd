"""Errors as a caller reads them: the cell's own lines, and none of the kernel's frames."""

import codeop
import linecache
import os
import re
import sys
import traceback
from types import TracebackType

import IPython.core

from . import _native, wire
from .streams import to_utf8

_OUR_FOLDER = os.path.dirname(__file__) + os.sep
_SHELL_FILES = (os.path.dirname(IPython.core.__path__[0]) + os.sep, codeop.__file__)
_CELL_FILE = re.compile(r'File "<ipython-input-(\d+)-[0-9a-f]+>"')
_CELL_NAME = re.compile(r"<ipython-input-(\d+)-[0-9a-f]+>")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def user_frames(start: TracebackType | None) -> TracebackType | None:
    """A copy of the traceback without our frames, and without those that lead to the cell."""
    kept: list[TracebackType] = []
    while start:
        file = start.tb_frame.f_code.co_filename
        if not file.startswith(_OUR_FOLDER) and (kept or not file.startswith(_SHELL_FILES)):
            kept.append(start)
        start = start.tb_next
    copy = None
    for entry in reversed(kept):
        copy = TracebackType(copy, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return copy


def stack(frames: TracebackType | None) -> traceback.StackSummary:
    return traceback.extract_tb(user_frames(frames))


def plain(error: BaseException, frames: TracebackType | None) -> str:
    if isinstance(error, SyntaxError) and not error.text and error.filename and error.lineno:
        # The compiler, unlike the parser, looks for the line only in a real file.
        error.text = linecache.getline(error.filename, error.lineno) or None
    summary = traceback.TracebackException(type(error), error, frames, compact=True)
    pending = [summary]
    while pending:
        current = pending.pop()
        current.stack[:] = [
            frame
            for frame in current.stack
            if not frame.filename.startswith((_OUR_FOLDER, *_SHELL_FILES))
        ]
        related = (current.__cause__, current.__context__, *(current.exceptions or ()))
        pending += filter(None, related)
    return _CELL_FILE.sub(r"Cell In[\1]", "".join(summary.format())).rstrip("\n")


def is_group(error: BaseException | None) -> bool:
    """Whether an exception group is involved, which IPython cannot format."""
    seen = set()
    while error and id(error) not in seen and not isinstance(error, BaseExceptionGroup):
        seen.add(id(error))
        error = error.__context__
    return isinstance(error, BaseExceptionGroup)


def describe(error: BaseException) -> str:
    try:
        text = str(error)
    except Exception:
        return f"<a {type(error).__name__} whose str() fails>"
    return _CELL_NAME.sub(r"In[\1]", text) if isinstance(error, SyntaxError) else text


def report(error: BaseException, lines: list[str]) -> None:
    name, value = type(error).__name__, describe(error)
    if not _native.fail(to_utf8(name), to_utf8(value), wire.dumps(lines)):
        print(*lines, sep="\n", file=sys.stderr)
