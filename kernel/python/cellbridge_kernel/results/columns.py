"""One pandas array, of any dtype, as a JSON array."""

import datetime
from typing import Any

import numpy as np
import orjson
import pandas as pd

from .encoding import duration_text, encode, encode_numbers, plain

# The times that orjson can write. The first stands in for NaT, which it cannot.
_EARLIEST = np.datetime64("0001-01-01T00:00:00", "us")
_LATEST = np.datetime64("9999-12-30T00:00:00", "us")


def encode_column(values: Any) -> bytes:
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return _categories(values)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _zoned_times(values)
    if isinstance(values, pd.arrays.DatetimeArray):
        return _times(values.to_numpy())
    if isinstance(values, pd.arrays.TimedeltaArray):
        return _durations(values)
    if isinstance(dtype, pd.PeriodDtype):
        return _with_nulls(values.astype(str).tolist(), values.isna())
    if isinstance(dtype, pd.IntervalDtype) and dtype.subtype.kind in "iuf":
        return _number_intervals(values)
    if isinstance(values, pd.arrays.NumpyExtensionArray) and dtype.kind in "biuf":
        return _numbers(values.to_numpy())
    if isinstance(dtype, pd.ArrowDtype):
        return encode(values.__arrow_array__().to_pylist(), _describe)
    return encode(np.asarray(values, dtype=object).tolist(), _describe)


def _describe(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _numbers(array: Any) -> bytes:
    dtype = np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("=")
    return encode_numbers(np.ascontiguousarray(array, dtype))


def _with_nulls(items: list[Any], missing: Any) -> bytes:
    for position in np.flatnonzero(missing).tolist():
        items[position] = None
    return orjson.dumps(items)


def _categories(values: Any) -> bytes:
    used, positions = np.unique(values.codes, return_inverse=True)
    labels = np.full(len(used), None)
    present = values.categories.take(used[used >= 0])
    for position, label in enumerate(present, start=len(used) - len(present)):
        labels[position] = plain(label, _describe)
    return orjson.dumps(labels[positions].tolist())


def _number_intervals(values: Any) -> bytes:
    opening, closing = "[" if values.closed_left else "(", "]" if values.closed_right else ")"
    ends = zip(values.left.tolist(), values.right.tolist(), strict=True)
    return _with_nulls([f"{opening}{low}, {high}{closing}" for low, high in ends], values.isna())


def _times(array: Any) -> bytes:
    missing = np.isnat(array)
    micros = array.astype("datetime64[us]")
    if not np.all(missing | ((micros == array) & (micros > _EARLIEST) & (micros < _LATEST))):
        return _with_nulls(np.datetime_as_string(array).tolist(), missing)
    if not missing.any():
        return encode_numbers(micros)
    micros[missing] = _EARLIEST
    return encode_numbers(micros).replace(b'"0001-01-01T00:00:00"', b"null")


def _zoned_times(values: Any) -> bytes:
    local = values.tz_localize(None).to_numpy()
    offsets = (local - values.tz_convert(None).to_numpy()).astype("timedelta64[s]").tolist()
    suffixes = {offset: _offset_text(offset) for offset in set(offsets) - {None}}
    texts = orjson.loads(_times(local))
    return orjson.dumps(
        [text and text + suffixes[offset] for text, offset in zip(texts, offsets, strict=True)]
    )


def _offset_text(offset: datetime.timedelta) -> str:
    return datetime.time(tzinfo=datetime.timezone(offset)).isoformat().removeprefix("00:00:00")


def _durations(values: Any) -> bytes:
    known = values.fillna(pd.Timedelta(0))
    nanoseconds = known.microseconds.astype(np.int64) * 1000 + known.nanoseconds
    texts = map(duration_text, known.days.tolist(), known.seconds.tolist(), nanoseconds.tolist())
    return _with_nulls(list(texts), values.isna())
