"""A cell's source: making it Python without moving a line, and keeping it while it is needed."""

import ast
import linecache
import re
import warnings
import weakref
from collections import deque
from collections.abc import Iterator
from types import CodeType
from typing import Any

from IPython.core.compilerop import CachingCompiler

RECENT_CELLS = 20

# Everything that IPython rewrites matches this. Most Python does not, and skips its tokenizer.
_MAY_BE_IPYTHON = re.compile(
    r"^[ \t\f]*(?:[%!?,;/]|>>>|\.\.\.|In \[|\[(?:nav|ins)\])|=[ \t]*[%!]|\?[ \t]*(?:#|$)",
    re.MULTILINE,
)
_FIRST_CODE_LINE = re.compile(r"^([ \t]*)[^\s#]", re.MULTILINE)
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


def leading_blank_lines(cell: str) -> str:
    blank = _BLANK_LINES.match(cell)
    return "\n" * blank[0].count("\n") if blank else ""


class _Source:
    """A cell's entry in linecache, which goes when this does."""

    def __init__(self, name: str, text: str, number: int) -> None:
        self.number = number
        self._name = name
        self._cache = linecache.cache
        lines = [line + "\n" for line in text.removesuffix("\n").split("\n")]
        self._cache[name] = (len(text), None, lines, name)

    def __del__(self) -> None:
        self._cache.pop(self._name, None)


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield constant
            yield from _nested_code(constant)


def _release(source: _Source) -> None:
    """A finalizer whose only work was to hold `source`."""


class Compiler(CachingCompiler):
    """Keeps the source of recent cells, and of any cell whose functions still exist."""

    def __init__(self) -> None:
        super().__init__()
        self._sources = weakref.WeakValueDictionary[str, _Source]()
        self._recent = deque[_Source](maxlen=RECENT_CELLS)

    def cache(self, transformed_code: str, number: int = 0, raw_code: str | None = None) -> str:
        name = self.get_code_name(raw_code or transformed_code, transformed_code, number)
        source = self._sources.get(name)
        if source is None:
            source = self._sources[name] = _Source(name, transformed_code, number)
        self._recent.append(source)
        return name

    def format_code_name(self, name: str) -> tuple[str, str] | None:
        source = self._sources.get(name)
        return ("Cell", f"In[{source.number}]") if source else None

    def __call__(self, source: Any, filename: str, symbol: str, **options: Any) -> CodeType:
        code: CodeType = super().__call__(source, filename, symbol, **options)
        for function_code in _nested_code(code):
            if kept := self._sources.get(filename):
                weakref.finalize(function_code, _release, kept).atexit = False
        return code
