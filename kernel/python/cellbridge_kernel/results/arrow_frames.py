"""Any DataFrame as an Arrow table, from which the client makes the same frame again.

pyarrow's own conversion refuses repeated labels and columns of mixed types, and changes dicts and
large integers. docs/internals/formats.md gives the format.
"""

import base64
import contextlib
import datetime
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from .columns import describe
from .encoding import encode, plain
from .labels import label_text, levels_of, unique_keys
from .table_limits import ArrowRoom

_REFUSALS = (pa.ArrowException, OverflowError, TypeError, ValueError)
_CHUNK_BYTES = 2**22
_CHUNK_GROWTH = 256
_FIRST_CHUNK_ROWS = 64
# A union has at most 128 members.
_MAX_TYPES = 100


def from_pandas(frame: Any) -> Any:
    index, room = frame.index, ArrowRoom()
    levels = [] if isinstance(index, pd.RangeIndex) else levels_of(index)
    level_labels = (
        f"__index_level_{n}__" if name is None else name
        for n, name in enumerate(index.names[: len(levels)])
    )
    own_keys = list(unique_keys(frame.columns))
    keys = list(unique_keys([*own_keys, *map(label_text, level_labels)]))
    columns = [*(column for _, column in frame.items()), *levels]

    converted = [_column(column, room) for column in columns]
    about = {
        "columns": [about for _, about in converted],
        "index_names": plain(list(index.names), str),
        "freq": getattr(index, "freqstr", None) if index.dtype.kind in "Mm" else None,
        "is_multi_index": isinstance(index, pd.MultiIndex),
        "labels": None if _are_plain(frame.columns, own_keys) else _packed(frame.columns, room),
    }
    standard = _standard_metadata(index, own_keys, keys[len(own_keys) :])
    metadata = {"pandas": encode(standard), "cellbridge": encode(about)}
    return pa.Table.from_arrays([array for array, _ in converted], keys, metadata=metadata)


def _standard_metadata(index: Any, keys: list[str], level_keys: list[str]) -> dict[str, object]:
    """Enough of it for any reader to tell the index from the columns."""
    names = [None if name is None else label_text(name) for name in index.names]
    fields = [*zip(keys, keys, strict=True), *zip(level_keys, names, strict=False)]
    untyped = {"pandas_type": "object", "numpy_type": "object", "metadata": None}
    index_columns: list[Any] = level_keys or [
        {
            "kind": "range",
            "name": names[0],
            "start": index.start,
            "stop": index.stop,
            "step": index.step,
        }
    ]
    columns = [{"field_name": key, "name": name, **untyped} for key, name in fields]
    return {"index_columns": index_columns, "column_indexes": [], "columns": columns}


def _are_plain(labels: Any, keys: list[str]) -> bool:
    is_text = labels.inferred_type in ("string", "empty") and labels.dtype != "category"
    return is_text and labels.names == [None] and list(labels) == keys


def _packed(labels: Any, room: ArrowRoom) -> str:
    """An Index, as that of a table with no columns."""
    table = from_pandas(pd.DataFrame(index=labels, columns=pd.Index([], object)))
    room.take(table.nbytes)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return base64.b64encode(sink.getvalue()).decode()


def _column(column: Any, room: ArrowRoom) -> tuple[Any, dict[str, object]]:
    """The Arrow array, and what its type does not say of the dtype."""
    dtype = column.dtype
    with contextlib.suppress(*_REFUSALS):
        if isinstance(dtype, pd.CategoricalDtype):
            return _categories(column.array, room)
        if not pd.api.types.is_object_dtype(dtype):
            room.take(column.nbytes)
            if isinstance(dtype, np.dtype):
                # pyarrow takes longer to look a short Series over than to convert it.
                return pa.array(column.to_numpy(), from_pandas=True), {}
            name = "arrow" if isinstance(dtype, pd.ArrowDtype) else str(dtype)
            is_implied = isinstance(dtype, pd.DatetimeTZDtype)
            return pa.array(column, from_pandas=True), {} if is_implied else {"dtype": name}
        if pd.api.types.infer_dtype(values := column.to_numpy()) == "string":
            return pa.chunked_array(_string_chunks(values, room), pa.string()), {}
    room.take(int(column.memory_usage(deep=True)))
    items = column.astype(object).tolist()
    array = _object_array(items)
    # pyarrow makes numpy arrays of a column of lists.
    if pa.types.is_list(array.type) and any(isinstance(item, np.ndarray) for item in items):
        return array, {}
    return array, {"dtype": str(dtype), "objects": True}


def _categories(values: Any, room: ArrowRoom) -> tuple[Any, dict[str, object]]:
    room.take(values.nbytes)
    labels = values.categories
    # pandas cannot read intervals and the like from a dictionary, nor has an empty table any.
    is_plain = labels.inferred_type == "string" and len(values) > 0
    is_numbers = isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "biuf"
    shown = pa.array(labels) if is_numbers else pa.array(labels.astype(str), pa.string())
    array = pa.DictionaryArray.from_arrays(
        pa.array(values.codes, mask=values.codes < 0), shown, ordered=values.ordered
    )
    return array, {} if is_plain else {"categories": _packed(labels, room)}


def _string_chunks(values: Any, room: ArrowRoom) -> Iterable[Any]:
    """A frame may hold one long string many times over, and Arrow has a copy for each."""
    start, rows = 0, _FIRST_CHUNK_ROWS
    while start < len(values):
        chunk = pa.array(values[start : start + rows], pa.string(), from_pandas=True)
        room.take(chunk.nbytes)
        yield chunk
        start += rows
        rows = max(1, min(rows * _CHUNK_GROWTH, rows * _CHUNK_BYTES // chunk.nbytes))


def _kind(item: Any) -> tuple[type, str]:
    """An Arrow array has one zone, and would move other times to it."""
    return type(item), str(item.tzinfo) if isinstance(item, datetime.datetime) else ""


def _object_array(items: list[Any]) -> Any:
    """Of one type if the items are, and else a union with a member for each type."""
    kinds = set(map(_kind, items)) - {_kind(None)}
    if len(kinds) <= 1 and (array := _exact_array(items)) is not None:
        return array
    rows_by_kind: dict[tuple[type, str], list[int]] = {}
    for row, item in enumerate(items):
        key = _kind(item) if len(kinds) < _MAX_TYPES else (object, "")
        rows_by_kind.setdefault(key, []).append(row)
    members, names = [], []
    codes, offsets = np.empty(len(items), np.int8), np.empty(len(items), np.int32)
    for code, ((kind, _), rows) in enumerate(rows_by_kind.items()):
        same = [items[row] for row in rows]
        member = None if kind is object else _exact_array(same)
        names.append("json" if member is None and kind is not tuple else kind.__name__)
        if member is None:
            member = pa.array([encode(item, describe).decode() for item in same], pa.large_string())
        members.append(member)
        codes[rows], offsets[rows] = code, np.arange(len(rows))
    return pa.UnionArray.from_dense(pa.array(codes), pa.array(offsets), members, names)


def _exact_array(items: list[Any]) -> Any:
    """None unless these items, which are of one type or None, would come back the same."""
    first = next((item for item in items if item is not None), None)
    try:
        if isinstance(first, tuple):
            return None
        if first is pd.NA or first is pd.NaT:
            return pa.nulls(len(items))
        array = pa.array(items)
        # NaN is not equal to itself, and arrays cannot be asked.
        is_exact = isinstance(first, float | np.floating | np.ndarray) or array.to_pylist() == items
    except _REFUSALS:
        return None
    return array if is_exact and isinstance(array, pa.Array) else None
