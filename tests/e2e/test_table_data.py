"""The `data` of DataFrames and the `json` of plain values."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from cellbridge_kernel.results import audience, extras, table_limits, tables
from harness import strict_json

pytestmark = pytest.mark.unsanitized

DAY = datetime.date(2020, 2, 29)
TIMES = pd.Series(pd.to_datetime(["2020-01-01 10:00", None, "2020-07-01 10:00"]))


@pytest.fixture(autouse=True)
def new_cell():
    audience.begin_cell(audience.is_agent())


def encoded(table):
    bundle = {name: strict_json(raw.decode()) for name, raw in extras.for_value(table).items()}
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
    "lowest int": ([-(2**63), None], "Int64", [-(2**63), None]),
    "small ints": ([-128, None], "Int8", [-128, None]),
    "nullable uint64": ([2**64 - 1, None], "UInt64", [2**64 - 1, None]),
    "plain strings": (["", "é,", None, "null"], "str", ["", "é,", None, "null"]),
    "strings like a gap": (["\0", None], "str", ["\0", None]),
    "strings like two": (['a","b'], "str", ['a","b']),
    "backslash": (["a\\"], "str", ["a\\"]),
    "no strings": ([None], "str", [None]),
    "no categories": ([None], "category", [None]),
    "no zoned times": ([None], "datetime64[us, UTC]", [None]),
    "arrow strings": (["a", None], pd.ArrowDtype(pa.string()), ["a", None]),
    "arrow bools": ([False, None], "bool[pyarrow]", [False, None]),
    "arrow floats": ([0.1, None], "double[pyarrow]", [0.1, None]),
    "arrow times": (
        [datetime.datetime(2020, 7, 1, 10, 0, 0, 5, datetime.UTC), None],
        pd.ArrowDtype(pa.timestamp("us", "Europe/Oslo")),
        ["2020-07-01T12:00:00.000005+02:00", None],
    ),
    "empty": ([], float, []),
}


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("repeats", [1, 4500])
def test_every_dtype(name, repeats):
    values, dtype, expected = COLUMNS[name]
    column = pd.Series(values, dtype=dtype, name="x")
    repeated = column.array[np.tile(np.arange(len(column)), repeats)]
    data, _ = encoded(pd.Series(repeated, dtype=column.dtype, name="x"))
    assert data == {"x": expected * repeats}


def test_strings_in_several_arrow_chunks_arrive_in_order():
    words = pd.Series([f"w{n}" for n in range(1000)], dtype="str")
    column = pd.concat([words[300:], words[:0], words[:300]], ignore_index=True)
    assert encoded(column)[0] == {"value": column.tolist()}


@pytest.mark.parametrize(
    "dtype", ["float64", "float32", "Float64", "double[pyarrow]", "Sparse", "category", object]
)
def test_infinity_is_told_from_a_missing_value(dtype):
    column = pd.Series([np.inf, 1.5, np.nan, -np.inf, np.inf]).astype(dtype)
    data, about = encoded(pd.DataFrame({"x": column, "finite": 0.5}))
    assert data["x"] == [None, 1.5, None, None, None]
    assert about["infinities"] == {"x": {"positive": [0, 4], "negative": [3]}}


def test_an_infinite_decimal_is_told_and_a_huge_one_is_not():
    _, about = encoded(pd.Series(list(map(decimal.Decimal, ["1e999", "-Infinity", "NaN"]))))
    assert about["infinities"] == {"value": {"positive": [], "negative": [1]}}


def test_infinite_row_labels_are_told_too():
    _, about = encoded(pd.Series([1, 2], [0.5, -np.inf]))
    assert "infinities" not in about
    assert about["index"][0]["infinities"] == {"positive": [], "negative": [1]}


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


def test_a_million_rows_are_whole_and_exact():
    values = np.random.default_rng(1).integers(0, 99, (1_000_000, 5)) / [1, 1, 1, 1, 7]
    data, _ = encoded(pd.DataFrame(values, copy=False))
    assert np.array_equal(list(data.values()), values.T)


@pytest.mark.parametrize(
    ("make", "memory_mb", "limit"),
    [
        (lambda: pd.DataFrame(np.zeros(table_limits.MAX_CELLS + 1, bool)), 4096, "20,000,000"),
        (lambda: pd.DataFrame(["x" * 1_000_000] * 10_000, dtype=object), 4096, "224 MiB"),
        (lambda: pd.DataFrame(["x" * 150] * 1_000_000, dtype=object), 1024, "128 MiB"),
        (lambda: pd.DataFrame(["x" * 100] * 1_000_000, dtype=object), 256, "64 MiB"),
    ],
)
def test_a_table_past_a_limit_leaves_a_marker(make, memory_mb, limit, monkeypatch):
    monkeypatch.setenv("CELLBRIDGE_MEMORY_MB", str(memory_mb))
    table = make()
    data, about = encoded(table)
    assert data is None
    assert about["shape"] == list(table.shape)
    assert limit in about["omitted"]


def test_the_tables_of_one_cell_share_the_limit(monkeypatch):
    monkeypatch.setattr(table_limits, "MAX_JSON_MIB", 1)
    large = pd.Series(["x" * 600_000])
    assert encoded(large)[0]
    assert "earlier tables" in encoded(large)[1]["omitted"]
    assert encoded(pd.Series([1]))[0] == {"value": [1]}
    audience.begin_cell(audience.is_agent())
    assert encoded(large)[0]


def test_json_is_exact():
    value = [1, 0.1, {"a": None, 2: (DAY, np.float64(0.3))}, 2**70, float("nan")]
    expected = b'[1,0.1,{"a":null,"2":["2020-02-29",0.3]},1180591620717411303424,null]'
    assert extras.for_value(value) == {"application/json": expected}


def test_a_value_that_json_cannot_hold_has_none():
    loop = []
    loop.append(loop)
    assert extras.for_value(loop) == extras.for_value([object()]) == {}
