"""Tables that reach the client as Arrow, and the tables of polars, pyarrow and DuckDB."""

import asyncio
import datetime
import decimal
import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import cellbridge
from cellbridge import AsyncCodeInterpreter, CodeInterpreter, _arrow
from cellbridge_kernel.results import arrow_frames, table_files, table_limits
from test_table_data import COLUMNS

DAYS = pd.date_range("2024-03-30", periods=3, tz="Europe/Oslo", name="day")
SALES = pd.DataFrame({"shop": list("aab"), "year": [2023, 2024, 2024], "sold": [1, 2, 3]})
MIXED = [1, "a", 2.5, None, True, 2**70, {"k": [1]}, DAYS[0], b"\xff", decimal.Decimal("0.10")]

FRAMES = {
    "a range with a step": SALES[::-2].rename_axis("row"),
    "no rows": SALES[:0],
    "no columns": pd.DataFrame(index=DAYS, columns=[]),
    "no rows of categories": SALES.astype("category")[:0],
    "zoned days": SALES.set_index(DAYS),
    "periods": SALES.set_index(pd.period_range("2024", periods=3, freq="M")),
    "levels on both sides": SALES.groupby(["shop", "year"]).agg({"sold": ["sum", "max"]}),
    "labels of mixed types": SALES.assign(again=SALES.year).pivot_table(
        "sold", "year", "again", margins=True
    ),
    "repeated labels": pd.concat([SALES, SALES], axis=1),
    "an index named as a column": SALES.set_index("shop", drop=False),
    "a nullable index": SALES.set_index(pd.Index([1, None, 2**60 + 1], "Int64", name=("a", 1))),
    "bins": SALES.groupby(pd.cut(SALES.sold, 2), observed=False)[["year"]].sum(),
    "times as labels": SALES.set_index(DAYS).T,
    "numbers as labels": pd.DataFrame(np.eye(2)),
    "a summary": SALES.describe(include="all"),
    "mixed values": pd.DataFrame({"v": pd.Series(MIXED, dtype=object), "n": range(len(MIXED))}),
    "dicts and lists": pd.DataFrame({"d": [{"a": 1}, {"b": "x"}], "l": [[1, 2], [1.5]]}),
    "integers and gaps as objects": pd.DataFrame({"n": [2**60 + 1, None]}, dtype=object),
    "several zones": pd.DataFrame({"t": [DAYS[0], datetime.datetime(2020, 1, 1)]}, dtype=object),
    "tuples": pd.DataFrame(
        {"t": [(1, "a"), (2, 3)]}, pd.Index([(1,), (2, 3)], tupleize_cols=False)
    ),
    "one level": SALES.set_index(pd.MultiIndex.from_arrays([SALES.shop])),
}
# The first is kept as the caller's pandas keeps strings, and Arrow cannot hold all of the others.
CHANGED = {"string", "objects", "other objects"}


def round_trip(frame):
    table = arrow_frames.from_pandas(frame)
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return _arrow.to_pandas(_arrow.read(sink.getvalue().to_pybytes()))


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", FRAMES)
def test_a_frame_comes_back_with_its_labels_and_values(name):
    pd.testing.assert_frame_equal(round_trip(FRAMES[name]), FRAMES[name], check_exact=True)


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", sorted(COLUMNS.keys() - CHANGED))
def test_a_column_keeps_its_dtype(name):
    values, dtype, _ = COLUMNS[name]
    frame = pd.Series(values, dtype=dtype).to_frame("a")
    pd.testing.assert_frame_equal(round_trip(frame), frame, check_exact=True)


@pytest.mark.unsanitized
def test_what_arrow_cannot_hold_comes_as_it_does_in_data():
    frame = pd.DataFrame({"a": [range(2), {(1, 2): {3}}, pd.NA, 7]})
    assert round_trip(frame)["a"].tolist() == ["range(0, 2)", {"[1,2]": [3]}, None, 7]


@pytest.mark.unsanitized
def test_objects_that_are_equal_to_others_come_back_as_themselves():
    times = [
        datetime.datetime.fromisoformat(f"2024-01-01T09:00{at}") for at in ("+02:00", "-05:00")
    ]
    frame = pd.DataFrame({"t": times, "v": [np.array([1.5], "f4"), None]}, dtype=object)
    assert repr(round_trip(frame).to_dict()) == repr(frame.to_dict())


@pytest.mark.unsanitized
def test_integers_beside_gaps_are_not_rounded_within_lists_and_structs():
    columns = {"l": [[2**62 + 1, None], []], "s": [{"a": 2**62 + 1}, {"a": None}]}
    frame = _arrow.to_pandas(pa.table(columns))
    assert list(map(list, frame["l"])) == columns["l"] and list(frame["s"]) == columns["s"]


@pytest.mark.unsanitized
def test_plain_pyarrow_finds_the_index():
    frame = FRAMES["levels on both sides"]
    assert arrow_frames.from_pandas(frame).to_pandas().index.equals(frame.index)


@pytest.mark.unsanitized
def test_one_long_string_many_times_over_is_refused_early(monkeypatch):
    monkeypatch.setenv("CELLBRIDGE_MEMORY_MB", "256")
    with pytest.raises(table_limits.TooLargeError, match="64 MiB"):
        arrow_frames.from_pandas(pd.DataFrame({"a": ["x" * 100_000] * 100_000}, dtype=object))


@pytest.fixture(scope="module")
def box(bridge):
    with CodeInterpreter(url=bridge.url, api_key=bridge.api_key) as sandbox:
        sandbox.notebook.exec_cell("import duckdb, pandas as pd, polars as pl, pyarrow as pa")
        yield sandbox


def shown(box, code, **options):
    execution = box.notebook.exec_cell(code, **options)
    assert (execution.error, execution.stderr) == (None, "")
    return execution.results[-1]


def test_a_frame_is_fetched_as_it_was_shown_whatever_has_happened_since(bridge):
    make = """pd.DataFrame({
        "n": pd.array([1, None], "Int8"), "kind": pd.Categorical(["b", "a"], ["b", "a"], True),
        "x": [0.1, float("inf")], "at": pd.to_datetime([0, 1], utc=True), "word": ["é", None],
    }, pd.Index([7, 9], name="id"))"""
    with CodeInterpreter(url=bridge.url, api_key=bridge.api_key) as sandbox:
        code = f"import pandas as pd; df = {make}; display(df); df.loc[7, 'x'] = 5"
        result = shown(sandbox, code, data=False)
        assert (result.data, result.table.shape) == (None, (2, 5))
        sandbox.notebook.restart_kernel()
        sandbox.hibernate()
        sandbox.resume()
        sandbox.notebook.start_cell("import time; time.sleep(600)")
        frame = result.to_pandas()
    pd.testing.assert_frame_equal(frame, eval(make))
    frame.iloc[0] = frame.iloc[1]
    pd.testing.assert_frame_equal(result.to_pandas(), eval(make))
    assert result.to_arrow().column_names == ["n", "kind", "x", "at", "word", "id"]


def test_rows_are_sent_only_when_asked_for(box):
    result = shown(box, "pd.Series(range(100_000))", data=False)
    assert len(json.dumps(vars(result))) < 2000
    assert result.to_pandas()["value"].sum() == 4_999_950_000


def test_a_caller_who_declines_arrow_leaves_no_file(box):
    shown(box, "pd.Series([1])")
    listing = f"import os; sorted(os.listdir({table_files.FOLDER!r}))"
    before = shown(box, listing).json
    result = shown(box, "pd.Series([2])", arrow=False)
    assert (result.data, shown(box, listing).json) == ({"value": [2]}, before)
    with pytest.raises(ValueError, match="arrow=True"):
        result.to_pandas()


def test_other_callers_leave_no_files(sandbox):
    assert "arrow" not in sandbox.run("import pandas; pandas.Series([1])").main["table"]
    assert not sandbox.value(f"os.path.exists({table_files.FOLDER!r})", "import os")


ROWS = "{'n': [2**60 + 1, None], 'word': ['a', 'b']}"


@pytest.mark.parametrize(
    "code",
    [
        f"pl.DataFrame({ROWS})",
        f"pa.table({ROWS})",
        f"pa.record_batch({ROWS})",
        f"source = pa.table({ROWS}); duckdb.sql('from source')",
    ],
)
def test_other_libraries_tables_have_data(box, code):
    result = shown(box, code)
    assert result.data == eval(ROWS)
    assert (result.table.shape, result.table.columns) == ((2, 2), ["n", "word"])
    assert result.to_arrow().to_pydict() == eval(ROWS)
    assert result.to_pandas()["n"].tolist() == [2**60 + 1, pd.NA]


@pytest.mark.parametrize(
    ("code", "data"),
    [
        ("pl.Series([1.5, float('nan')])", {"value": [1.5, None]}),
        ("pl.Series('c', ['x', None], pl.Categorical)", {"c": ["x", None]}),
        ("pl.Series('o', [1j, None], pl.Object)", {"o": ["1j", None]}),
        ("pl.DataFrame({'s': [{'l': [pd.Timedelta('1D')]}]})", {"s": [{"l": ["P1DT0H0M0S"]}]}),
        ("duckdb.sql('select 1 a, sum(2) a, 1.50 d')", {"a": [1], "a.1": [2], "d": [1.5]}),
        ("duckdb.sql(\"select date '2024-02-29' as t where false\")", {"t": []}),
        ("duckdb.sql(\"select timestamp '2024-02-29' as t\")", {"t": ["2024-02-29T00:00:00"]}),
    ],
)
def test_their_own_types_are_written_as_those_of_pandas_are(box, code, data):
    result = shown(box, code)
    assert result.data == data
    assert list(result.to_pandas()) == list(data)


@pytest.mark.full  # memoryMB needs a cgroup.
def test_a_query_with_no_end_is_given_up(bridge):
    with CodeInterpreter(url=bridge.url, api_key=bridge.api_key, memory_mb=512) as small:
        result = shown(small, "import duckdb; duckdb.sql('from range(10_000_000_000_000)')")
    assert (result.data, result.table.shape) == (None, (None, 1))
    assert "over the limit" in result.table.omitted
    with pytest.raises(cellbridge.CellbridgeError, match="over the limit"):
        result.to_arrow()


def test_a_table_that_cannot_be_fetched_says_why(box):
    with pytest.raises(ValueError, match="no table"):
        shown(box, "[1]").to_pandas()
    result = shown(box, "pd.Series([1])")
    with pytest.raises(ValueError, match="copy"):
        pickle.loads(pickle.dumps(result)).to_arrow()
    path = result.raw["table"]["arrow"]["path"]
    box.filesystem.write(path, box.filesystem.read_bytes(path)[:-20])
    with pytest.raises(cellbridge.CellbridgeError, match="damaged"):
        result.to_arrow()
    box.filesystem.remove(table_files.FOLDER)
    with pytest.raises(cellbridge.NotFoundError, match="the table is gone"):
        result.to_arrow()
    assert shown(box, "pd.Series([2])").to_arrow().num_rows == 1


@pytest.mark.unsanitized
def test_a_file_that_points_outside_itself_is_refused():
    table, sink = pa.table({"a": ["xy", "z" * 77]}), pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    offsets, wrong = (np.array([0, n, 79], "<i4").tobytes() for n in (2, 2**30))
    with pytest.raises(cellbridge.CellbridgeError, match="damaged"):
        _arrow.read(sink.getvalue().to_pybytes().replace(offsets, wrong))


@pytest.mark.unsanitized
@pytest.mark.parametrize("limit", ["files", "bytes", "disk"])
def test_the_oldest_files_make_way(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(table_files, "FOLDER", str(tmp_path))
    if limit == "disk":
        usage = shutil.disk_usage(tmp_path)

        def left(_):
            return usage._replace(free=10**6 - sum(f.stat().st_size for f in tmp_path.iterdir()))

        monkeypatch.setattr(shutil, "disk_usage", left)
    else:
        monkeypatch.setattr(table_files, f"MAX_{limit.upper()}", 2 if limit == "files" else 250_000)
    table, paths = pa.table({"a": np.zeros(100_000, "int8")}), []
    for _ in range(2):
        # As in a new kernel, which finds the files of the one before.
        table_files._files.cache_clear()
        paths += [table_files.write(table) for _ in range(3)]
    assert sorted(map(str, tmp_path.iterdir())) == paths[-2:]


def test_the_asyncio_client_fetches_tables_too(box, bridge):
    async def fetch():
        same = await AsyncCodeInterpreter.reconnect(box.id, url=bridge.url, api_key=bridge.api_key)
        async with same:
            (result,) = (await same.notebook.exec_cell("pd.Series([3], name='n')")).results
            return await asyncio.to_thread(result.to_pandas)

    assert asyncio.run(fetch()).to_dict("list") == {"n": [3]}
