"""A cell's source: making it Python without moving a line, and keeping it while it is needed."""

import ast
import codeop
import linecache
import re
import warnings
import weakref
from collections import deque
from types import CodeType
from typing import Any

from IPython.core.compilerop import CachingCompiler
from IPython.core.inputtransformer2 import TransformerManager

from . import subshells
from .code_objects import nested_code

RECENT_CELLS = 20
_CELL_PREFIX = "<ipython-input-"

# Everything that IPython rewrites matches this. Most Python does not, and skips its tokenizer.
_MAY_BE_IPYTHON = re.compile(
    r"^[ \t\f]*(?:[%!?,;/]|>>>|\.\.\.|In \[|\[(?:nav|ins)\])|=[ \t]*[%!]|\?[ \t]*(?:#|$)",
    re.MULTILINE,
)
_FIRST_CODE_LINE = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)
_WRAPPER = re.compile(r"\s*%%(?:time|capture)\b.*\n")
_BLANK_LINES = re.compile(r"(?:[ \t\f]*\n)*")


def normalize(cell: str) -> str:
    """The cell as a file's lines would be read, and less the indentation of its first statement."""
    cell = cell.removeprefix("\ufeff")
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n")
    first = _FIRST_CODE_LINE.search(cell)
    if first and first[1]:
        cell = "\n".join(line.removeprefix(first[1]) for line in cell.split("\n"))
    return cell if cell.endswith("\n") else cell + "\n"


def wraps_python(cell: str) -> bool:
    """Whether it is a cell magic that compiles and runs its body by itself."""
    return bool(_WRAPPER.match(cell))


class Transformer(TransformerManager):
    """IPython's rewriting of magics, with every line left at its number."""

    def transform_cell(self, cell: str) -> str:
        if header := _WRAPPER.match(cell):
            cell = header[0] + "\n" * header[0].count("\n") + cell[header.end() :]
        return _leading_blank_lines(cell) + super().transform_cell(cell)

    def do_one_token_transform(self, lines: list[str]) -> tuple[bool, list[str]]:
        changed, rewritten = super().do_one_token_transform(lines)
        if joined := len(lines) - len(rewritten):
            after = next(n for n, line in enumerate(rewritten) if line != lines[n]) + 1
            rewritten[after:after] = ["\n"] * joined
        return changed, rewritten


def may_be_ipython(cell: str) -> bool:
    """Valid Python never is. IPython would rewrite it all the same, even inside its strings."""
    if not _MAY_BE_IPYTHON.search(cell):
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(cell)
    except (SyntaxError, ValueError):
        return True
    return False


def _leading_blank_lines(cell: str) -> str:
    blank = _BLANK_LINES.match(cell)
    return "\n" * blank[0].count("\n") if blank else ""


class _Source:
    """A cell's entry in linecache, which goes when this does."""

    def __init__(self, name: str, text: str, typed: str, number: int) -> None:
        self.typed = typed
        self.number = number
        self._name = name
        self._cache = linecache.cache
        lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
        self._cache[name] = (len(text), None, lines, name)

    def __del__(self) -> None:
        self._cache.pop(self._name, None)


def _release(source: _Source) -> None:
    """A finalizer whose only work was to hold `source`."""


class Compiler(CachingCompiler):
    """Keeps the source of recent cells, and of any cell whose functions still exist."""

    def __init__(self) -> None:
        super().__init__()
        # A cell is whole. As a console's input, an open bracket would be "incomplete input".
        self.flags &= ~codeop.PyCF_ALLOW_INCOMPLETE_INPUT  # type: ignore[attr-defined]
        self._timed_cell: str | None = None
        self._sources = weakref.WeakValueDictionary[str, _Source]()
        self._recent = deque[_Source](maxlen=RECENT_CELLS)

    def cache(self, transformed_code: str, number: int = 0, raw_code: str | None = None) -> str:
        # IPython would give code that a cell runs the number of the next one.
        number = subshells.running.subshell.cell_number
        name = self.get_code_name(raw_code or transformed_code, transformed_code, number)
        text, self._timed_cell = transformed_code, None
        if raw_code and wraps_python(raw_code):
            text, self._timed_cell = normalize(raw_code), name
        source = self._sources.get(name)
        if source is None:
            source = self._sources[name] = _Source(name, text, raw_code or text, number)
        self._recent.append(source)
        return name

    def cell_names(self) -> list[str]:
        """Those of a restored checkpoint's functions are among them."""
        return [name for name in list(linecache.cache) if name.startswith(_CELL_PREFIX)]

    def typed_code(self, name: str) -> str | None:
        """The cell of that name as it was sent, as far as that is still known."""
        if source := self._sources.get(name):
            return source.typed
        is_cell = name.startswith(_CELL_PREFIX)
        return "".join(linecache.getlines(name)).removesuffix("\n") if is_cell else None

    def format_code_name(self, name: str) -> tuple[str, str] | None:
        source = self._sources.get(name)
        return ("Cell", f"In[{source.number}]") if source else None

    def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> CodeType:
        if self._timed_cell and filename in ("<timed exec>", "<timed eval>"):
            filename = self._timed_cell
        code: CodeType = super().__call__(source, filename, symbol, **options)
        for function_code in nested_code(code):
            if kept := self._sources.get(filename):
                weakref.finalize(function_code, _release, kept).atexit = False
        return code
