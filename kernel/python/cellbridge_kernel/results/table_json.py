"""A DataFrame as E2B's `data`, and the labels that go beside it."""

from typing import Any

import pandas as pd

from . import audience, infinities
from .columns import encode_column
from .encoding import RawJson, encode, encode_numbers
from .labels import label_text, levels_of, unique_keys
from .table_limits import MAX_CELLS, TooLargeError, json_mib

# A chunk this size stays in the processor's cache, and its memory is used again for the next.
_CHUNK_BYTES = 2**18
_CHUNK_GROWTH = 256
_FIRST_CHUNK_ROWS = 64
_FIRST_CHUNK_NUMBERS = 8192

_bytes_sent = audience.CellTally()


class _Writer:
    """Writes columns a chunk at a time, so that an oversized table is given up early."""

    def __init__(self, room: int) -> None:
        self.text = RawJson()
        self._room = room

    def add(self, text: bytes | memoryview) -> None:
        if len(self.text) + len(text) > self._room:
            others = " with that of the cell's earlier tables" if _bytes_sent.count else ""
            raise TooLargeError(f"its JSON{others} is over the limit of {json_mib()} MiB")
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


def write(table: Any) -> tuple[RawJson, RawJson]:
    """The `data` and the `table` of a result."""
    if table.size > MAX_CELLS:
        raise TooLargeError(f"{table.size:,} cells are over the limit of {MAX_CELLS:,}")
    room = (json_mib() << 20) - _bytes_sent.count
    data = _Writer(room)
    data.add(b"{")
    infinite = {}
    columns = (column.array for _, column in table.items())
    for number, (key, values) in enumerate(zip(unique_keys(table.columns), columns, strict=True)):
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
    _bytes_sent.add(len(data.text) + len(about.text))
    return data.text, about.text


def _add_row_labels(writer: _Writer, index: Any) -> None:
    if isinstance(index, pd.RangeIndex) and (index.start, index.step, index.name) == (0, 1, None):
        writer.add(b"null")
        return
    for number, (name, level) in enumerate(zip(index.names, levels_of(index), strict=True)):
        label = encode(None if name is None else label_text(name))
        writer.add(b'%b{"name":%b,"values":' % (b"," if number else b"[", label))
        values = level.array
        writer.add_column(values)
        _end_object(writer, infinities.find(values))
    writer.add(b"]")


def _end_object(writer: _Writer, infinite: object) -> None:
    writer.add(b',"infinities":%b}' % encode_numbers(infinite) if infinite else b"}")
