"""The `data` of DataFrames and the `json` of plain values."""

import datetime
import decimal
import json
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cellbridge_kernel.results import extras, tables

pytestmark = pytest.mark.unsanitized

DAY = datetime.date(2020, 2, 29)
TIMES = pd.Series(pd.to_datetime(["2020-01-01 10:00", None, "2020-07-01 10:00"]))


def strict(raw):
    return json.loads(raw.decode(), parse_constant=pytest.fail)


def encoded(table):
    bundle = {name: strict(raw) for name, raw in tables.bundle(table).items()}
    return bundle.get(tables.DATA_TYPE), bundle[tables.TABLE_TYPE]


COLUMNS = {
    "float": ([0.1, 1 / 3, 5e-324, np.nan, -np.inf], None, [0.1, 1 / 3, 5e-324, None, None]),
    "float16": ([0.5], "float16", [0.5]),
    "float32": ([0.1], "float32", [0.1]),
    "longdouble": ([1.5], np.longdouble, [1.5]),
    "big-endian": (np.array([1, 2], ">i4"), None, [1, 2]),
    "uint64": ([2**64 - 1], "uint64", [2**64 - 1]),
    "bool": ([True, False], None, [True, False]),
    "complex": ([1 + 2j], None, ["(1+2j)"]),
    "nullable int": ([2**62 + 1, None], "Int64", [2**62 + 1, None]),
    "nullable float": ([0.1, None], "Float64", [0.1, None]),
    "nullable bool": ([True, None], "boolean", [True, None]),
    "str": (['a"\n\0€', None], "str", ['a"\n\0€', None]),
    "string": (["a", None], "string[python]", ["a", None]),
    "category": (["b", None, "a", "b"], "category", ["b", None, "a", "b"]),
    "category of ints": ([7, None, 9], "category", [7, None, 9]),
    "cut": (pd.cut([1, 9], [0, 5, 10]), None, ["(0, 5]", "(5, 10]"]),
    "interval": ([pd.Interval(0.5, 1, "left"), None], "interval", ["[0.5, 1.0)", None]),
    "sparse": ([0, 1.5, np.nan], "Sparse[float]", [0, 1.5, None]),
    "dates": ([DAY, None], None, ["2020-02-29", None]),
    "times": (TIMES, None, ["2020-01-01T10:00:00", None, "2020-07-01T10:00:00"]),
    "nanoseconds": ([1, None], "datetime64[ns]", ["1970-01-01T00:00:00.000000001", None]),
    "year one": (np.array(["0001-01-01", "NaT"], "M8[s]"), None, ["0001-01-01T00:00:00", None]),
    "zoned": (
        TIMES.dt.tz_localize("America/St_Johns"),
        None,
        ["2020-01-01T10:00:00-03:30", None, "2020-07-01T10:00:00-02:30"],
    ),
    "utc": (TIMES[:1].dt.tz_localize("UTC"), None, ["2020-01-01T10:00:00+00:00"]),
    "period": (TIMES.dt.to_period("Q"), None, ["2020Q1", None, "2020Q3"]),
    "duration": (pd.to_timedelta(["25h 1.5s", None]), None, ["P1DT1H0M1.5S", None]),
    "arrow lists": ([[1, 2], None], pd.ArrowDtype(pa.list_(pa.int64())), [[1, 2], None]),
    "arrow ints": ([2**62 + 1, None], "int64[pyarrow]", [2**62 + 1, None]),
    "objects": (
        [10**30, decimal.Decimal("1.10"), b"a\xff", "\ud800", {(1, 2): {3}}, np.arange(2), pd.NA],
        object,
        [10**30, 1.1, "a\\xff", "\ufffd", {"[1,2]": [3]}, [0, 1], None],
    ),
    "other objects": (
        [pd.NaT, pd.Timestamp(DAY), np.int8(3), uuid.UUID(int=0), range(2), datetime.time(1)],
        object,
        [None, "2020-02-29T00:00:00", 3, str(uuid.UUID(int=0)), "range(0, 2)", "01:00:00"],
    ),
    "empty": ([], float, []),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_every_dtype(name):
    values, dtype, expected = COLUMNS[name]
    data, _ = encoded(pd.Series(values, dtype=dtype, name="x").to_frame())
    assert data == {"x": expected}


def test_row_labels_travel_beside_the_data():
    table = pd.DataFrame({"k": ["a", "b"], "on": [DAY, DAY], "v": [1, 2]})
    assert encoded(table)[1]["index"] is None
    data, about = encoded(table.groupby(["k", "on"]).agg(["sum", "max"]))
    assert data == {"v.sum": [1, 2], "v.max": [1, 2]}
    assert about == {
        "shape": [2, 2],
        "columns": [["v", "sum"], ["v", "max"]],
        "index": [
            {"name": "k", "values": ["a", "b"]},
            {"name": "on", "values": ["2020-02-29"] * 2},
        ],
    }


def test_columns_of_one_name_all_arrive():
    data, about = encoded(pd.DataFrame([range(5)], columns=["a", "a", "a.1", 1, "1"]))
    assert data == {"a": [0], "a.2": [1], "a.1": [2], "1": [3], "1.1": [4]}
    assert about["columns"] == ["a", "a", "a.1", 1, "1"]


def test_a_series_is_a_table_of_one_column():
    data, about = encoded(pd.Series([1, 2], ["x", "y"]))
    assert (data, about["index"][0]["values"]) == ({"value": [1, 2]}, ["x", "y"])


def test_a_table_at_the_limit_is_whole_and_exact():
    values = np.random.default_rng(1).standard_normal((tables.MAX_CELLS // 2, 2))
    data, _ = encoded(pd.DataFrame(values, columns=["a", "b"], copy=False))
    assert np.array_equal([data["a"], data["b"]], values.T)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: pd.DataFrame(np.zeros(tables.MAX_CELLS + 1)), "2,000,000"),
        (lambda: pd.DataFrame(["x" * 100] * 1_000_000, dtype=object), "64 MiB"),
        (lambda: pd.DataFrame(["x" * 1_000_000] * 10_000, dtype=object), "64 MiB"),
    ],
)
def test_a_table_past_a_limit_leaves_a_marker(make, limit):
    table = make()
    data, about = encoded(table)
    assert data is None
    assert about["shape"] == list(table.shape)
    assert limit in about["omitted"]


def test_json_is_exact():
    value = [1, 0.1, {"a": None, 2: (DAY, np.float64(0.3))}, 2**70, float("nan")]
    expected = b'[1,0.1,{"a":null,"2":["2020-02-29",0.3]},1180591620717411303424,null]'
    assert extras.for_value(value) == {"application/json": expected}


def test_a_value_that_json_cannot_hold_has_none():
    loop = []
    loop.append(loop)
    assert extras.for_value(loop) == extras.for_value([object()]) == {}
