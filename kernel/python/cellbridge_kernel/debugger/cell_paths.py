"""The paths by which a debugging client knows cells.

It works out a cell's path from a hash of the text, and takes it for a file. Here there is no such
file. Each run of a cell is compiled under a name of its own, and the two are translated, so
breakpoints also work in what was defined before the debugger started.
"""

import struct

from ..source import Compiler

HASH_SEED = 0x6A757079
PREFIX = "/cellbridge/cells/"
SUFFIX = ".py"

_MAX_REMEMBERED = 1000
_FACTOR = 0x5BD1E995
_MASK = 0xFFFFFFFF


def _murmur2(data: bytes) -> int:
    whole = len(data) - len(data) % 4
    state = HASH_SEED ^ len(data)
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        mixed = word * _FACTOR & _MASK
        state = (state * _FACTOR ^ (mixed ^ mixed >> 24) * _FACTOR) & _MASK
    if tail := data[whole:]:
        state = (state ^ int.from_bytes(tail, "little")) * _FACTOR & _MASK
    state = (state ^ state >> 13) * _FACTOR & _MASK
    return state ^ state >> 15


class CellPaths:
    def __init__(self, compiler: Compiler) -> None:
        self._compiler = compiler
        self._paths: dict[str, str] = {}

    def add(self, code: str) -> str:
        path = self._paths.get(code)
        if path is None:
            if len(self._paths) >= _MAX_REMEMBERED:
                self._paths.clear()
            hashed = _murmur2(code.encode(errors="replace"))
            path = self._paths[code] = f"{PREFIX}{hashed}{SUFFIX}"
        return path

    def path_of(self, name: str) -> str | None:
        code = self._compiler.typed_code(name)
        return None if code is None else self.add(code)

    def names_at(self, path: str) -> list[str]:
        return [name for name in self._compiler.cell_names() if self.path_of(name) == path]

    def code_at(self, path: str) -> str:
        for code, known in self._paths.copy().items():
            if known == path:
                return code
        raise FileNotFoundError(f"no cell has the path {path}")
