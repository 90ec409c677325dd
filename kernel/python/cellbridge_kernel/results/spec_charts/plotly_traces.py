"""The data of a Plotly figure, from its JSON. This needs no browser."""

import base64
import contextlib
import datetime
import html
import math
import re
from collections import defaultdict
from typing import Any

import numpy as np

from ..chart_format import Chart, unit_in
from . import panels, plotly_statistics
from .panels import Axis, Panel, text_of

Json = dict[str, Any]

_DATE = re.compile(r"\d{4}-\d\d?(-\d\d?([T ][\d:.]+(Z|[+-][\d:]+)?)?)?")
_TAG = re.compile(r"</?(b|i|em|strong|sub|sup|span|a)\b[^>]*>")
_SCALES = {"date": "datetime", "category": "categorical", "multicategory": "categorical"}
_DATA_TYPES = ("scatter", "scattergl", "bar", "histogram", "box")


def read(spec: Json) -> Chart | None:
    layout = spec.get("layout", {})
    by_place = defaultdict(list)
    for number, trace in enumerate(spec.get("data", ())):
        if trace.get("visible", True) is True:
            place = (trace.get("xaxis", "x"), trace.get("yaxis", "y"))
            is_apart = trace.get("type") == "pie"
            by_place[number if is_apart else place].append({"type": "scatter"} | trace)
    return panels.figure(_title(layout), [_panel(each, spec) for each in by_place.values()])


def _panel(traces: list[Json], spec: Json) -> Panel:
    first, layout = traces[0], spec.get("layout", {})
    if first["type"] == "pie":
        panel = Panel(_title(first) or _heading(layout, first.get("domain", {})))
        _slices(panel, first)
        return panel
    x, y = (layout.get(f"{s}axis{first.get(f'{s}axis', s)[1:]}", {}) for s in "xy")
    known = [trace for trace in traces if trace["type"] in _DATA_TYPES]
    heading = _heading(layout, {"x": x.get("domain"), "y": y.get("domain")})
    panel = Panel(heading, _axis("x", x, known, layout), _axis("y", y, known, layout))
    histograms = [trace for trace in known if trace["type"] == "histogram"]
    for number, trace in enumerate(known):
        group = _plain(trace.get("name")) or f"Group {number}"
        if trace["type"] == "bar":
            _bars(panel, trace, group)
        elif trace["type"] == "histogram":
            _histogram(panel, trace, group, _bin_sharers(trace, histograms, spec))
        elif trace["type"] == "box":
            _boxes(panel, trace, number)
        elif trace.get("mode") != "text":
            is_line = "lines" in trace.get("mode", "lines") or "stackgroup" in trace
            points = zip(_along(panel.x, trace, "x"), _along(panel.y, trace, "y"), strict=False)
            panel.add_points(
                "line" if is_line else "scatter", _plain(trace.get("name")), list(points)
            )
    if left_out := sorted({trace["type"] for trace in traces} - {*_DATA_TYPES}):
        panel.omitted = f"traces of the type {', '.join(left_out)} have no elements"
    return panel


def _array(value: Any) -> list[Any]:
    """Plotly sends numpy's arrays as base64, and levels of categories as several lists."""
    if isinstance(value, dict):
        array = np.frombuffer(base64.b64decode(value["bdata"]), value["dtype"].removesuffix("c"))
        shape = [int(length) for length in str(value.get("shape", -1)).split(",")]
        value = array.reshape(shape).tolist()
    if value and isinstance(value[0], list):
        return [", ".join(map(text_of, levels)) for levels in zip(*value, strict=False)]
    return list(value or ())


def _numbers(values: list[Any]) -> Any:
    def number(value: Any) -> float:
        try:
            return float(value)
        except (TypeError, ValueError):
            return math.nan

    return np.array(list(map(number, values)), float)


def _plain(text: object) -> str | None:
    return html.unescape(_TAG.sub("", text_of(text).replace("<br>", "\n"))) or None


def _title(owner: Json) -> str | None:
    return _plain(owner.get("title", {}).get("text"))


def _heading(layout: Json, domain: Json) -> str | None:
    """A subplot's or facet's title is an annotation above its middle, or turned beside it."""
    (left, right), (bottom, top) = (domain.get(side) or (0, 1) for side in "xy")
    above, beside = [], []
    for note in layout.get("annotations", ()):
        if note.get("xref") == note.get("yref") == "paper" and not note.get("showarrow", True):
            x, y, text = note.get("x", 0), note.get("y", 0), _plain(note.get("text")) or ""
            if note.get("textangle") == 90 and math.isclose(y, (bottom + top) / 2):
                beside.append(text)
            elif math.isclose(x, (left + right) / 2) and y > top - 1e-9:
                above.append((y, text))
    return ", ".join([text for _, text in sorted(above)[:1]] + beside) or None


def _axis(side: str, own: Json, traces: list[Json], layout: Json) -> Axis:
    # Facets leave the title to the axis that they match.
    matched = layout.get(f"{side}axis{own['matches'][1:]}", {}) if "matches" in own else {}
    values = [value for trace in traces for value in _array(trace.get(side)) if value is not None]
    kind: str = own.get("type", "-")
    if kind == "-":
        texts = [value for value in values[:1000] if isinstance(value, str)]
        kind = "linear" if not texts else "date" if all(map(_DATE.fullmatch, texts)) else "category"
    axis = Axis(_title(own) or _title(matched), _SCALES.get(kind, kind))
    axis.unit = unit_in(axis.label or "")
    if axis.scale == "categorical":
        axis.tick_labels = list(dict.fromkeys(map(text_of, values)))
        axis.ticks = list(range(len(axis.tick_labels)))
    elif axis_ticks := _array(own.get("tickvals")):
        axis.ticks = axis_ticks
        axis.tick_labels = list(map(text_of, _array(own.get("ticktext")) or axis_ticks))
    return axis


def _along(axis: Axis, trace: Json, side: str) -> list[Any]:
    values = _array(trace.get(side))
    if side not in trace:
        start, step = trace.get(f"{side}0", 0), trace.get(f"d{side}", 1)
        count = len(_array(trace.get("y" if side == "x" else "x")))
        values = [start if isinstance(start, str) else start + step * n for n in range(count)]
    if axis.scale == "datetime":
        return [None if value is None else _time(value) for value in values]
    return (
        [None if v is None else text_of(v) for v in values]
        if axis.scale == "categorical"
        else values
    )


def _time(value: Any) -> str:
    if not isinstance(value, str):
        return panels.time_text(value)
    with contextlib.suppress(ValueError):
        return datetime.datetime.fromisoformat(value).isoformat()
    return value


def _sides(panel: Panel, trace: Json, lone_side: str) -> tuple[str, str]:
    """Across its bars or boxes, and along them. It is horizontal if it has only `lone_side`."""
    is_alone = [side for side in "xy" if side in trace] == [lone_side]
    panel.is_horizontal = trace.get("orientation", "h" if is_alone else "v") == "h"
    return ("y", "x") if panel.is_horizontal else ("x", "y")


def _labels(panel: Panel, trace: Json, side: str) -> list[str]:
    return [panels.without_midnight(text_of(v)) for v in _along(getattr(panel, side), trace, side)]


def _bars(panel: Panel, trace: Json, group: str) -> None:
    across, along = _sides(panel, trace, "x")
    values = _numbers(_array(trace.get(along)))
    values /= panels.MS_PER_DAY if getattr(panel, along).scale == "datetime" else 1
    for label, value in zip(_labels(panel, trace, across), values.tolist(), strict=False):
        panel.add_bar(label, group, value)


def _bin_sharers(trace: Json, histograms: list[Json], spec: Json) -> list[Json]:
    if bin_group := trace.get("bingroup"):
        return [each for each in spec["data"] if each.get("bingroup") == bin_group]
    return [trace] if spec.get("layout", {}).get("barmode") == "overlay" else histograms


def _histogram(panel: Panel, trace: Json, group: str, sharers: list[Json]) -> None:
    across, along = _sides(panel, trace, "y")
    axis, values = getattr(panel, across), _array(trace.get(across))
    if axis.scale == "datetime":
        panel.omitted = "a histogram of dates has no elements, as Plotly bins them in the browser"
        return
    if axis.scale == "categorical":
        labels, width = axis.tick_labels, 1.0
        places = {label: number for number, label in enumerate(labels)}
        bins = np.array([-1 if value is None else places[text_of(value)] for value in values], int)
    else:
        shared = _numbers([value for each in sharers for value in _array(each.get(across))])
        if not (shared := shared[np.isfinite(shared)]).size:
            return
        chosen = {k: v for each in sharers[::-1] for k, v in each.get(f"{across}bins", {}).items()}
        most_bins = max(each.get(f"nbins{across}", 0) for each in sharers)
        edges = plotly_statistics.bin_edges(shared, most_bins, chosen)
        # Adding up steps leaves traces of rounding, most plainly at zero.
        shown = np.round(edges, 10 - math.floor(math.log10(width := edges[1] - edges[0])))
        labels = list(map(panels.bin_label, shown, shown[1:]))
        bins = plotly_statistics.bin_numbers(_numbers(values), edges)
    amounts = _numbers(_array(trace[along])) if along in trace else None
    heights = plotly_statistics.heights(bins, len(labels), amounts, width, trace)
    for label, height in zip(labels, heights.tolist(), strict=True):
        panel.add_bar(label, group, height)


def _boxes(panel: Panel, trace: Json, number: int) -> None:
    across, along = _sides(panel, trace, "y" if "q1" in trace else "x")
    name = _plain(trace.get("name"))

    def label_at(place: str | None) -> str:
        return ", ".join(dict.fromkeys(filter(None, (place, name)))) or f"Group {number}"

    places = _labels(panel, trace, across) if across in trace else None
    if "q1" in trace:
        low, high = trace.get("lowerfence", trace["q1"]), trace.get("upperfence", trace["q3"])
        given = map(_array, (low, trace["q1"], trace["median"], trace["q3"], high))
        for n, figures in enumerate(zip(*given, strict=False)):
            panel.add_box(label_at(places[n] if places else str(n)), list(figures), [])
        return
    values = _numbers(_array(trace.get(along))).tolist()
    by_place = defaultdict(list)
    for place, value in zip(places or [""] * len(values), values, strict=False):
        if math.isfinite(value):
            by_place[place].append(value)
    for place, samples in by_place.items():
        panel.add_box(label_at(place), *plotly_statistics.box(samples, trace))


def _slices(panel: Panel, trace: Json) -> None:
    labels = _array(trace.get("labels"))
    values = _numbers(_array(trace["values"])).tolist() if "values" in trace else [1] * len(labels)
    totals: dict[str, float] = defaultdict(float)
    for label, value in zip(labels or range(len(values)), values, strict=False):
        if math.isfinite(value):
            totals[text_of(label)] += value
    shown = [(label, total) for label, total in totals.items() if total >= 0]
    whole = sum(total for _, total in shown)
    if trace.get("sort", True):
        shown.sort(key=lambda pair: -pair[1])
    for label, total in shown if whole else ():
        panel.add_slice(label, total / whole)
