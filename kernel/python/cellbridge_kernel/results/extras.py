"""The formats that only agents get: chart data, table data, JSON, and images of Altair charts."""

import io
import sys
from typing import Any

from ..loaded import loaded_class
from . import audience, tables
from .encoding import RawJson, encode

_PANDAS_TABLES = [("pandas", "DataFrame"), ("pandas", "Series")]
_ARROW_TABLES = [
    ("polars", "DataFrame"),
    ("polars", "Series"),
    ("pyarrow", "Table"),
    ("pyarrow", "RecordBatch"),
    ("duckdb", "DuckDBPyRelation"),
]


def for_value(value: object) -> dict[str, RawJson]:
    """The extra formats of `value`. A failure here costs only those."""
    try:
        return _extras(value)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        print(f"[the data of {type(value).__name__} was left out: {cause}]", file=sys.stderr)
        return {}


def explain_missing_picture(value: Any) -> None:
    """Pillow passes over a failure to make one in silence."""
    if _is_pillow_image(value):
        try:
            value.save(io.BytesIO(), "PNG")
        except Exception as error:
            print(f"[the image could not be shown: {error}]", file=sys.stderr)


def _is_pillow_image(value: object) -> bool:
    return isinstance(value, loaded_class("PIL.Image", "Image"))


def is_figure(value: object) -> bool:
    return isinstance(value, loaded_class("matplotlib.figure", "Figure"))


def _is_one_of(value: object, classes: list[tuple[str, str]]) -> bool:
    return any(isinstance(value, loaded_class(*each)) for each in classes)


def _extras(value: Any) -> dict[str, RawJson]:
    if isinstance(value, list | dict):
        return _json(value)
    if audience.wants_table_data() or audience.wants_table_files():
        if _is_one_of(value, _PANDAS_TABLES):
            return tables.bundle_of_pandas(value)
        if _is_one_of(value, _ARROW_TABLES):
            return tables.bundle_of_arrow(value)
    if is_figure(value):
        from . import charts

        return charts.bundle(value)
    if isinstance(value, loaded_class("altair", "TopLevelMixin")):
        from . import spec_charts

        return spec_charts.bundle_of_altair(value)
    return {}


def _json(value: object) -> dict[str, RawJson]:
    try:
        return {"application/json": RawJson(encode(value))}
    except (TypeError, ValueError, RecursionError):
        # Holding something that JSON cannot is ordinary, and the text says it all.
        return {}
