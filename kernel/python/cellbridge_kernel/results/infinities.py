"""Where a pandas array holds infinity, for which JSON has only the null of a missing value.

`1e999` would do for Python and JavaScript, but other parsers refuse the whole event for it.
"""

import math
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from .columns import NUMPY_BACKED


def find(values: Any) -> dict[str, Any] | None:
    """The positions, by sign; None if there are none."""
    numbers = _floats(values)
    if numbers is None or not (rows := np.flatnonzero(np.isinf(numbers))).size:
        return None
    return {"positive": rows[numbers[rows] > 0], "negative": rows[numbers[rows] < 0]}


def _floats(values: Any) -> Any:
    """A numpy array with each infinity of `values` in its place; None if there can be none."""
    if isinstance(values, pd.Categorical):
        labels = _floats(values.categories.array)
        return None if labels is None else np.append(labels, np.nan)[values.codes]
    if isinstance(values, pd.arrays.ArrowExtensionArray):
        return values.__arrow_array__().to_numpy() if values.dtype.kind == "f" else None
    if not isinstance(values, NUMPY_BACKED):
        return values.to_numpy(float, na_value=np.nan) if values.dtype.kind == "f" else None
    array = np.asarray(values)
    if array.dtype.kind == "f":
        return array
    if array.dtype.kind != "O" or pd.api.types.infer_dtype(array) in ("string", "date", "boolean"):
        return None
    return np.array([each if _is_infinite(each) else 0 for each in array], float)


def _is_infinite(value: object) -> bool:
    if isinstance(value, Decimal):
        return value.is_infinite()
    return isinstance(value, float | np.floating) and math.isinf(value)
