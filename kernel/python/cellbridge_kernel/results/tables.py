"""A DataFrame or Series as E2B's `data`, with its labels and any omission beside it."""

import importlib
import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
import pandas as pd

from .columns import encode_column
from .encoding import RawJson, encode, key_text

DATA_TYPE = "e2b/data"
TABLE_TYPE = "application/vnd.cellbridge.table+json"

MAX_CELLS = 2_000_000
MAX_BYTES = 64 * 2**20
_FIRST_CHUNK_ROWS = 64
_CHUNK_GROWTH = 32
_CHUNK_BYTES = 2**20


class _TooLargeError(Exception):
    pass


class _BoundedEncoder:
    """Encodes columns a chunk at a time, so that an oversized table is given up early."""

    def __init__(self) -> None:
        self._bytes_left = MAX_BYTES

    def column(self, values: Any) -> orjson.Fragment:
        chunks = []
        start, rows = 0, _FIRST_CHUNK_ROWS
        while start < len(values):
            chunk = encode_column(values[start : start + rows])
            start += rows
            rows = max(1, min(rows * _CHUNK_GROWTH, rows * _CHUNK_BYTES // len(chunk)))
            self._bytes_left -= len(chunk)
            if self._bytes_left < 0:
                raise _TooLargeError(f"its JSON is over the limit of {MAX_BYTES >> 20} MiB")
            chunks.append(memoryview(chunk)[1:-1])
        return orjson.Fragment(b"[%b]" % b",".join(chunks))


def bundle(table: Any) -> dict[str, RawJson]:
    if isinstance(table, pd.Series):
        table = table.to_frame("value" if table.name is None else table.name)
    about: dict[str, object] = {"shape": table.shape}
    try:
        data, labels = _encode(table)
    except _TooLargeError as error:
        about["omitted"] = f"data was left out: {error}"
        return {TABLE_TYPE: RawJson(encode(about))}
    return {DATA_TYPE: RawJson(data), TABLE_TYPE: RawJson(orjson.dumps(about | labels))}


def warm_up() -> None:
    table = pd.DataFrame({"name": ["a", "b"], "count": [1, 2], "share": [0.5, 1.5]})
    repr(table)
    table._repr_html_()
    bundle(table)
    if "matplotlib.pyplot" in sys.modules:
        importlib.import_module("pandas.plotting._matplotlib")


def _encode(table: Any) -> tuple[bytes, dict[str, object]]:
    if table.size > MAX_CELLS:
        raise _TooLargeError(f"{table.size:,} cells are over the limit of {MAX_CELLS:,}")
    encoder = _BoundedEncoder()
    columns = (encoder.column(column.array) for _, column in table.items())
    data = dict(zip(_unique_keys(table.columns), columns, strict=True))
    labels: dict[str, object] = {
        "columns": orjson.Fragment(encode(table.columns.tolist(), str)),
        "index": _row_labels(table.index, encoder),
    }
    return orjson.dumps(data), labels


def _row_labels(index: Any, encoder: _BoundedEncoder) -> list[object] | None:
    if isinstance(index, pd.RangeIndex) and (index.start, index.step, index.name) == (0, 1, None):
        return None
    # get_level_values would take a position for the name of another level.
    unnamed = index.set_names([None] * index.nlevels)
    return [
        {
            "name": None if name is None else _label_text(name),
            "values": encoder.column(unnamed.get_level_values(level).array),
        }
        for level, name in enumerate(index.names)
    ]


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
