"""The formats of a table: `data`, and `table` with its labels, its Arrow file and any omission."""

import importlib
import sys
from typing import Any

from . import audience
from .encoding import RawJson, encode
from .table_limits import TooLargeError

DATA_TYPE = "e2b/data"
TABLE_TYPE = "application/vnd.cellbridge.table+json"


def bundle_of_pandas(table: Any) -> dict[str, RawJson]:
    if table.ndim == 1:
        table = table.to_frame("value" if table.name is None else table.name)

    def as_arrow() -> Any:
        from . import arrow_frames

        return arrow_frames.from_pandas(table)

    return _bundle(table.shape, lambda: table, as_arrow)


def bundle_of_arrow(source: Any) -> dict[str, RawJson]:
    """For what polars, pyarrow and DuckDB make."""
    try:
        from . import arrow_sources

        table = arrow_sources.read(source)
    except (TooLargeError, ImportError) as error:
        cause = error

        def refuse() -> Any:
            raise cause

        # Only running all of a query would tell how many rows it has.
        is_query = hasattr(source, "sql_query")
        shape = (None, len(source.columns)) if is_query else (*source.shape, 1)[:2]
        return _bundle(shape, refuse, refuse)
    return _bundle(table.shape, lambda: arrow_sources.as_pandas(table), lambda: table)


def _bundle(shape: object, as_pandas: Any, as_arrow: Any) -> dict[str, RawJson]:
    formats = {TABLE_TYPE: RawJson(encode({"shape": shape}))}
    more: dict[str, object] = {}
    if audience.wants_table_data():
        try:
            frame = as_pandas()
            from . import table_json

            formats[DATA_TYPE], formats[TABLE_TYPE] = table_json.write(frame)
        except (TooLargeError, ImportError) as error:
            more["omitted"] = f"data was left out: {error}"
    if audience.wants_table_files():
        # The caller may never ask for the file, so its failure must cost nothing else.
        try:
            from . import table_files

            more["arrow"] = {"path": table_files.write(as_arrow())}
        except Exception as error:
            more["arrow"] = {"omitted": str(error)}
    if more:
        formats[TABLE_TYPE][-1:] = b"," + encode(more)[1:]
    return formats


def warm_up() -> None:
    from . import table_json

    table = sys.modules["pandas"].DataFrame({"name": ["a", "b"], "n": [1, 2], "share": [0.5, 1.5]})
    repr(table)
    table._repr_html_()
    table_json.write(table.take([0, 1] * 500))
    if "pyarrow" in sys.modules:
        from . import arrow_frames

        arrow_frames.from_pandas(table)
        importlib.import_module(".table_files", __package__)
    if "matplotlib.pyplot" in sys.modules:
        importlib.import_module("pandas.plotting._matplotlib")
