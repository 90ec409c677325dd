"""A table's Arrow file as a pyarrow table, and that as the DataFrame that was shown."""

import base64
import contextlib
import json
from typing import Any

import pyarrow as pa

from .errors import CellbridgeError


def read(content: bytes) -> Any:
    try:
        table = pa.ipc.open_file(content).read_all()
        # A sandbox wrote it, and pyarrow trusts the offsets in a table that was not checked.
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise CellbridgeError(f"the table's Arrow file is damaged: {error}") from None
    return table


def to_pandas(table: Any) -> Any:
    metadata = table.schema.metadata or {}
    if b"cellbridge" in metadata:
        return _as_it_was(table, json.loads(metadata[b"cellbridge"]))
    frame = table.to_pandas()
    if b"pandas" not in metadata:
        for name, column in zip(table.column_names, table.columns, strict=True):
            if pa.types.is_integer(column.type) and column.null_count:
                frame[name] = _nullable_integers(column)
            elif pa.types.is_nested(column.type):
                frame[name] = column.to_pandas(integer_object_nulls=True)
    return frame


def _nullable_integers(column: Any) -> Any:
    """pyarrow would make floats of them, which round large ones."""
    import pandas as pd

    values = column.fill_null(0).to_numpy()
    return pd.arrays.IntegerArray(values, column.is_null().to_numpy(), copy=True)


def _as_it_was(table: Any, about: dict[str, Any]) -> Any:
    import pandas as pd

    columns = dict(
        zip(table.column_names, map(_series, table.columns, about["columns"]), strict=True)
    )
    levels = table.schema.pandas_metadata["index_columns"]
    if isinstance(levels[0], dict):
        index = pd.RangeIndex(levels[0]["start"], levels[0]["stop"], levels[0]["step"])
    else:
        parts = [
            pd.Index(part, part.dtype, copy=True, tupleize_cols=False)
            for part in map(columns.pop, levels)
        ]
        index = pd.MultiIndex.from_arrays(parts) if about["is_multi_index"] else parts[0]
    index.names = [tuple(name) if isinstance(name, list) else name for name in about["index_names"]]
    if about["freq"]:
        # Some frequencies are named differently by other versions of pandas, or have no name.
        with contextlib.suppress(ValueError):
            index.freq = about["freq"]
    # A copy, since Arrow's memory cannot be written to.
    frame = pd.DataFrame(columns, copy=True) if columns else pd.DataFrame(index=index, columns=[])
    frame.index = index
    if about["labels"]:
        frame.columns = _unpacked(about["labels"])
    return frame


def _unpacked(text: str) -> Any:
    return to_pandas(read(base64.b64decode(text))).index


def _series(column: Any, about: dict[str, Any]) -> Any:
    import pandas as pd

    if "categories" in about:
        codes = column.combine_chunks().indices.fill_null(-1).to_numpy()
        labels = _unpacked(about["categories"])
        return pd.Series(pd.Categorical.from_codes(codes, labels, column.type.ordered))
    if about.get("objects"):
        objects = pd.Series(_objects(column), dtype=object)
        with contextlib.suppress(TypeError, ValueError):
            return objects.astype(about["dtype"])
        return objects
    if about.get("dtype") == "arrow":
        return pd.Series(pd.arrays.ArrowExtensionArray(column))
    # The dtype may be one that only another version of pandas has, or another library.
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        return pd.Series(pd.api.types.pandas_dtype(about["dtype"]).__from_arrow__(column))
    return column.to_pandas()


def _objects(column: Any) -> list[Any]:
    if not pa.types.is_union(column.type):
        return list(column.to_pylist())
    names = [member.name for member in column.type]
    return [
        _object(item.as_py(), names[item.type_code]) if item.is_valid else None for item in column
    ]


def _object(value: Any, member: str) -> Any:
    if member == "tuple":
        return tuple(json.loads(value))
    return json.loads(value) if member == "json" else value
