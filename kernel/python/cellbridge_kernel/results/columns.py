"""One pandas array, of any dtype, as a JSON array.

The usual dtypes never become Python objects, which would cost several times the encoding.
"""

import datetime
import sys
from typing import Any

import numpy as np
import orjson
import pandas as pd

from .encoding import duration_text, encode, encode_numbers, plain

# orjson writes no array with gaps, so these stand in for them, and their text is then replaced.
_LOWEST_INTEGER = np.int64(-(2**63))
_EARLIEST = np.datetime64("0001-01-01T00:00:00", "us")
# orjson writes the times between those two.
_LATEST = np.datetime64("9999-12-30T00:00:00", "us")

# So few are sooner made into objects than joined by Arrow.
_FEW_STRINGS = 256
# Its class has had two names.
NUMPY_BACKED: Any = type(pd.Series([0]).array)
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)


def encode_column(values: Any) -> bytes:
    dtype = values.dtype
    if isinstance(values, NUMPY_BACKED) and dtype.kind in "biuf":
        return _numbers(np.asarray(values))
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return _arrow(values)
    if isinstance(values, _MASKED):
        return _nullable(values)
    if isinstance(dtype, pd.CategoricalDtype):
        return _categories(values)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return _zoned_times(values)
    if isinstance(values, pd.arrays.DatetimeArray):
        return _times(values.to_numpy())
    if isinstance(values, pd.arrays.TimedeltaArray):
        codes, distinct = pd.factorize(pd.Index(values))
        return _chosen(_duration_texts(distinct), codes)
    if isinstance(dtype, pd.PeriodDtype):
        codes, distinct = pd.factorize(pd.Index(values))
        return _chosen(distinct.astype(str).tolist(), codes)
    if isinstance(dtype, pd.IntervalDtype) and dtype.subtype.kind in "iuf":
        return _number_intervals(values)
    return _objects(values)


def describe(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _objects(values: Any) -> bytes:
    return encode(np.asarray(values, dtype=object).tolist(), describe)


def _numbers(array: Any) -> bytes:
    dtype = np.float64 if array.itemsize > 8 else array.dtype.newbyteorder("=")
    return encode_numbers(np.ascontiguousarray(array, dtype))


def _chosen(labels: list[Any], codes: Any) -> bytes:
    """The label for each code, or null for -1."""
    return orjson.dumps(np.fromiter([*labels, None], object, len(labels) + 1)[codes].tolist())


def _with_nulls(items: list[Any], missing: Any) -> bytes:
    for position in np.flatnonzero(missing).tolist():
        items[position] = None
    return orjson.dumps(items)


def _with_placeholder(array: Any, missing: Any, placeholder: Any) -> bytes:
    if not missing.any():
        return _numbers(array)
    text = encode_numbers(np.where(missing, placeholder, array))
    return text.replace(encode_numbers(placeholder), b"null")


def _nullable(values: Any) -> bytes:
    """Numbers or booleans, with a mask for the missing ones."""
    if values.dtype.kind == "f":
        return _numbers(values.to_numpy(np.float64, na_value=np.nan))
    zero = False if values.dtype.kind == "b" else 0
    return _with_gaps(values.to_numpy(values.dtype.numpy_dtype, na_value=zero), values.isna())


def _with_gaps(array: Any, missing: Any) -> bytes:
    """Integers or booleans."""
    if not missing.any():
        return _numbers(array)
    if array.dtype in (bool, np.uint64) or array.min() == _LOWEST_INTEGER:
        return _with_nulls(array.tolist(), missing)
    return _with_placeholder(array.astype(np.int64), missing, _LOWEST_INTEGER)


def _arrow(values: Any) -> bytes:
    types = sys.modules["pyarrow"].types
    array = values.__arrow_array__()
    kind = array.type
    if types.is_string(kind) or types.is_large_string(kind):
        joined = len(array) > _FEW_STRINGS and _plain_strings(array)
        return joined or orjson.dumps(array.to_pylist())
    if types.is_floating(kind):
        return _numbers(array.to_numpy().astype(np.float64, copy=False))
    if types.is_integer(kind) or types.is_boolean(kind):
        filled = array.fill_null(False if types.is_boolean(kind) else 0)
        return _with_gaps(filled.to_numpy(), values.isna())
    if types.is_timestamp(kind):
        return encode_column(array.to_pandas().array)
    return encode(array.to_pylist(), describe)


def _plain_strings(strings: Any) -> bytes | None:
    """Arrow strings joined where they lie; None if one has a character that JSON escapes."""
    import pyarrow as pa
    import pyarrow.compute as pc

    # The mark for a gap is itself such a character, so that no string can be taken for one.
    gaps = strings.null_count
    filled = (strings.fill_null("\0") if gaps else strings).combine_chunks()
    as_list = pa.LargeListArray.from_arrays([0, len(filled)], filled)
    joined = pc.binary_join(as_list, pa.scalar('","', filled.type))[0].as_buffer()
    codes = np.frombuffer(joined, np.uint8)
    special = np.count_nonzero((codes < ord(" ")) | (codes == ord('"')) | (codes == ord("\\")))
    if special != 2 * (len(filled) - 1) + gaps:
        return None
    text = b"".join((b'["', joined, b'"]'))
    return text.replace(b'"\0"', b"null") if gaps else text


def _categories(values: Any) -> bytes:
    categories = values.categories.array
    if isinstance(categories.dtype, pd.StringDtype):
        return encode_column(categories.take(values.codes, allow_fill=True))
    codes, used = pd.factorize(values.codes)
    codes[values.codes < 0] = -1
    labels = values.categories.take(used.clip(0)) if len(categories) else ()
    return _chosen([plain(label, describe) for label in labels], codes)


def _number_intervals(values: Any) -> bytes:
    opening, closing = "[" if values.closed_left else "(", "]" if values.closed_right else ")"
    ends = zip(values.left.tolist(), values.right.tolist(), strict=True)
    return _with_nulls([f"{opening}{low}, {high}{closing}" for low, high in ends], values.isna())


def _times(array: Any) -> bytes:
    missing = np.isnat(array)
    micros = array.astype("datetime64[us]", copy=False)
    if not np.all(missing | ((micros == array) & (micros > _EARLIEST) & (micros < _LATEST))):
        return _with_nulls(np.datetime_as_string(array).tolist(), missing)
    return _with_placeholder(micros, missing, _EARLIEST)


def _zoned_times(values: Any) -> bytes:
    local = values.tz_localize(None).to_numpy()
    codes, offsets = pd.factorize((local - values.tz_convert(None).to_numpy())[~np.isnat(local)])
    suffixes = [_offset_text(offset).encode() for offset in offsets.astype("m8[s]").tolist()]
    # With a comma after the last time too, each one ends in the same way.
    texts = _times(local)[:-1] + b","
    if len(suffixes) == 1:
        texts = texts.replace(b'",', suffixes[0] + b'",')
    else:
        texts = texts.replace(b'",', b'%b",') % tuple(np.array(suffixes, object)[codes].tolist())
    return texts[:-1] + b"]"


def _offset_text(offset: datetime.timedelta) -> str:
    return datetime.time(tzinfo=datetime.timezone(offset)).isoformat().removeprefix("00:00:00")


def _duration_texts(values: Any) -> list[str]:
    nanoseconds = values.microseconds.astype(np.int64) * 1000 + values.nanoseconds
    parts = (values.days.tolist(), values.seconds.tolist(), nanoseconds.tolist())
    return list(map(duration_text, *parts))
