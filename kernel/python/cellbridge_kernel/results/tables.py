"""A DataFrame or Series as E2B's `data`, with its labels and any omission beside it."""

import importlib
import itertools
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from . import audience, infinities
from .columns import encode_column
from .encoding import RawJson, encode, encode_numbers, key_text

DATA_TYPE = "e2b/data"
TABLE_TYPE = "application/vnd.cellbridge.table+json"

MAX_CELLS = 20_000_000
# For all of a cell's tables, so that they leave room for its other output in the 256 MiB it has.
MAX_MIB = 224
# Sending a table holds its JSON several times over, which must not use up a small sandbox.
_MEMORY_SHARE = 8
_LEAST_MIB = 64
# A chunk this size stays in the processor's cache, and its memory is used again for the next.
_CHUNK_BYTES = 2**18
_CHUNK_GROWTH = 256
_FIRST_CHUNK_ROWS = 64
_FIRST_CHUNK_NUMBERS = 8192

_bytes_sent = audience.CellTally()


class _TooLargeError(Exception):
    pass


class _Writer:
    """Writes columns a chunk at a time, so that an oversized table is given up early."""

    def __init__(self, room: int) -> None:
        self.text = RawJson()
        self._room = room

    def add(self, text: bytes | memoryview) -> None:
        if len(self.text) + len(text) > self._room:
            others = " with that of the cell's earlier tables" if _bytes_sent.count else ""
            raise _TooLargeError(f"its JSON{others} is over the limit of {_limit_mib()} MiB")
        self.text += text

    def add_column(self, values: Any) -> None:
        self.add(b"[")
        start, count = 0, len(values)
        rows = _FIRST_CHUNK_NUMBERS if values.dtype.kind in "biufMm" else _FIRST_CHUNK_ROWS
        while start < count:
            chunk = encode_column(values[start : start + rows])
            self.add(b"," if start else b"")
            self.add(memoryview(chunk)[1:-1])
            start += rows
            rows = max(1, min(rows * _CHUNK_GROWTH, rows * _CHUNK_BYTES // len(chunk)))
        self.add(b"]")


def bundle(table: Any) -> dict[str, RawJson]:
    if isinstance(table, pd.Series):
        table = table.to_frame("value" if table.name is None else table.name)
    try:
        formats = _formats(table, (_limit_mib() << 20) - _bytes_sent.count)
    except _TooLargeError as error:
        about = {"shape": table.shape, "omitted": f"data was left out: {error}"}
        return {TABLE_TYPE: RawJson(encode(about))}
    _bytes_sent.add(sum(map(len, formats.values())))
    return formats


def warm_up() -> None:
    table = pd.DataFrame({"name": ["a", "b"], "count": [1, 2], "share": [0.5, 1.5]})
    repr(table)
    table._repr_html_()
    bundle(table.take([0, 1] * 500))
    if "matplotlib.pyplot" in sys.modules:
        importlib.import_module("pandas.plotting._matplotlib")


def _limit_mib() -> int:
    memory_mb = int(os.environ.get("CELLBRIDGE_MEMORY_MB", 0))
    return min(MAX_MIB, max(_LEAST_MIB, memory_mb // _MEMORY_SHARE)) if memory_mb else MAX_MIB


def _formats(table: Any, room: int) -> dict[str, RawJson]:
    if table.size > MAX_CELLS:
        raise _TooLargeError(f"{table.size:,} cells are over the limit of {MAX_CELLS:,}")
    data = _Writer(room)
    data.add(b"{")
    infinite = {}
    columns = (column.array for _, column in table.items())
    for number, (key, values) in enumerate(zip(_unique_keys(table.columns), columns, strict=True)):
        data.add(b"%b%b:" % (b"," if number else b"", encode(key)))
        data.add_column(values)
        if found := infinities.find(values):
            infinite[key] = found
    data.add(b"}")

    about = _Writer(room - len(data.text))
    about.add(encode({"shape": table.shape, "columns": table.columns.tolist()}, str)[:-1])
    about.add(b',"index":')
    _add_row_labels(about, table.index)
    _end_object(about, infinite)
    return {DATA_TYPE: data.text, TABLE_TYPE: about.text}


def _add_row_labels(writer: _Writer, index: Any) -> None:
    if isinstance(index, pd.RangeIndex) and (index.start, index.step, index.name) == (0, 1, None):
        writer.add(b"null")
        return
    # get_level_values would take a position for the name of another level.
    unnamed = index.set_names([None] * index.nlevels)
    for level, name in enumerate(index.names):
        label = encode(None if name is None else _label_text(name))
        writer.add(b'%b{"name":%b,"values":' % (b"," if level else b"[", label))
        values = unnamed.get_level_values(level).array
        writer.add_column(values)
        _end_object(writer, infinities.find(values))
    writer.add(b"]")


def _end_object(writer: _Writer, infinite: object) -> None:
    writer.add(b',"infinities":%b}' % encode_numbers(infinite) if infinite else b"}")


def _label_text(label: object) -> str:
    if isinstance(label, tuple):
        return ".".join(text for text in map(key_text, label) if text)
    return key_text(label)


def _unique_keys(labels: Iterable[object]) -> Iterator[str]:
    """Name repeated columns as pandas.read_csv does: a, a.1, a.2."""
    keys = [_label_text(label) for label in labels]
    taken = set(keys)
    counters: dict[str, Iterator[int]] = {}
    for key in keys:
        if key not in counters:
            counters[key] = itertools.count(1)
            yield key
            continue
        numbered = (f"{key}.{number}" for number in counters[key])
        free = next(candidate for candidate in numbered if candidate not in taken)
        taken.add(free)
        yield free
