"""The formats that only agents get: chart data, table data, JSON and Vega-Lite."""

import re
import sys
from typing import Any

from ..loaded import loaded_class
from . import audience
from .encoding import RawJson, encode


def for_value(value: object) -> dict[str, RawJson]:
    """The extra formats of `value`. A failure here costs only those."""
    try:
        return _extras(value)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        print(f"[the data of {type(value).__name__} was left out: {cause}]", file=sys.stderr)
        return {}


def is_figure(value: object) -> bool:
    return isinstance(value, loaded_class("matplotlib.figure", "Figure"))


def _extras(value: Any) -> dict[str, RawJson]:
    if isinstance(value, list | dict):
        return _json(value)
    if isinstance(value, (loaded_class("pandas", "DataFrame"), loaded_class("pandas", "Series"))):
        from . import tables

        return tables.bundle(value) if audience.wants_table_data() else {}
    if is_figure(value):
        from . import charts

        return charts.bundle(value)
    if isinstance(value, loaded_class("altair", "TopLevelMixin")):
        return _vega_lite(value)
    return {}


def _json(value: object) -> dict[str, RawJson]:
    try:
        return {"application/json": RawJson(encode(value))}
    except (TypeError, ValueError, RecursionError):
        # Holding something that JSON cannot is ordinary, and the text says it all.
        return {}


def _vega_lite(chart: Any) -> dict[str, RawJson]:
    spec = chart.to_dict()
    major_version = re.findall(r"/v(\d+)", spec["$schema"])[0]
    return {f"application/vnd.vegalite.v{major_version}+json": RawJson(encode(spec, str))}
