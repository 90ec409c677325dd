"""The data of an Altair chart, from the scene that exporter.py has had Vega make of it.

Vega has done all the aggregating, binning and filtering by then, so these are the values drawn.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ..chart_format import Chart, number_text, unit_in
from . import panels
from .panels import Axis, Panel, text_of

Json = dict[str, Any]

_DISCRETE = ("band", "point", "ordinal")
_TIMES = ("time", "utc")
_LOOKS = ("fill", "stroke", "offset", "shape", "strokeDash")
_POINT_KINDS = {"line": "line", "area": "line", "trail": "line", "symbol": "scatter"}
# These name or point at what the other marks show.
_GUIDES = ("text", "rule")
# Vega-Lite adds these to an axis's title, where they look like units.
_GROUPING = re.compile(r" \((binned|year|quarter|month|week|date|day|hours|minutes)(-\w+)*\)$")


@dataclass
class _Mark:
    type: str
    style: list[str]
    # By channel: its scale and field, and in each row its value.
    channels: Json
    rows: list[Json]

    def along(self, side: str) -> str | None:
        """The channel that places it along x or y."""
        return next((name for name in (side, f"{side}c") if name in self.channels), None)

    def scale(self, side: str) -> str | None:
        name = self.along(side)
        return name and self.channels[name]["scale"]

    def is_stacked(self, end: str, start: str) -> bool:
        fields: list[str] = [self.channels.get(name, {}).get("field", "") for name in (end, start)]
        return fields[0].endswith("_end") and fields[1] == fields[0].removesuffix("end") + "start"


class _Reader:
    def __init__(self, exported: Json) -> None:
        self._about: Json = exported["marks"]
        self._scales: Json = exported["scales"]
        self._root: Json = exported["scene"]["items"][0]

    def chart(self) -> Chart | None:
        shared_ticks = _ticks(self._root)
        found = []
        for cell in self._cells(self._root):
            ticks = shared_ticks | _ticks(cell)
            # Layers that have axes of their own are apart, as matplotlib's twins are.
            by_scales: dict[Any, list[_Mark]] = defaultdict(list)
            for mark in self._marks(cell, {}, {}):
                if mark.type not in _GUIDES or "boxplot-rule" in mark.style:
                    by_scales[mark.scale("x"), mark.scale("y")].append(mark)
            for (x, y), marks in by_scales.items():
                panel = Panel(_title(cell), self._axis(x, ticks), self._axis(y, ticks))
                _PanelReader(panel, self._scales, ticks).read(marks)
                found.append(panel)
        title = _title(self._root)
        if len(found) > 1:
            for panel in found:
                panel.title = None if panel.title == title else panel.title
        return panels.figure(title, found or [Panel()])

    def _cells(self, group: Json) -> Iterator[Json]:
        yield group
        for mark in filter(_is_cell, group.get("items", ())):
            for item in mark["items"]:
                yield from self._cells(item)

    def _marks(self, group: Json, channels: Json, values: Json) -> Iterator[_Mark]:
        """Bars with rounded corners take their place from a group around each stack."""
        for mark in group.get("items", ()):
            about = self._about.get(mark.get("name"))
            if not about or _is_cell(mark):
                continue
            own = channels | about["channels"]
            rows = [values | item.get("values", {}) for item in mark["items"]]
            if mark["marktype"] != "group":
                yield _Mark(mark["marktype"], about["style"], own, rows)
                continue
            pairs = zip(mark["items"], rows, strict=True)
            inner = [each for item, row in pairs for each in self._marks(item, own, row)]
            if inner and inner[0].type == "rect":
                inner = [replace(inner[0], rows=[row for each in inner for row in each.rows])]
            yield from inner

    def _axis(self, scale: str | None, ticks: Json) -> Axis:
        about = self._scales.get(scale or "", {})
        kind, values = about.get("type", "linear"), ticks.get(scale or "", {})
        axis = Axis(_joined(about.get("title")), kind, list(values), list(values.values()))
        axis.unit = unit_in(_GROUPING.sub("", axis.label or ""))
        if kind in _DISCRETE:
            axis.scale, axis.ticks = "categorical", list(range(len(values)))
        elif kind in _TIMES:
            axis.scale, axis.ticks = "datetime", list(map(panels.time_text, values))
        return axis


class _PanelReader:
    def __init__(self, panel: Panel, scales: Json, ticks: Json) -> None:
        self._panel, self._scales, self._ticks = panel, scales, ticks
        self._orders = {name: {v: n for n, v in enumerate(each)} for name, each in ticks.items()}

    def read(self, marks: list[_Mark]) -> None:
        box_parts = [mark for mark in marks if any("boxplot" in style for style in mark.style)]
        for mark in box_parts:
            if "boxplot-box" in mark.style:
                self._boxes(mark, box_parts)
        drawn: set[tuple[str | None, frozenset[Any]]] = set()
        for mark in marks:
            if any(style.startswith(("boxplot", "error")) for style in mark.style):
                continue
            if "bar" in mark.style:
                self._bars(mark)
            elif mark.type == "arc" and mark.is_stacked("startAngle", "endAngle"):
                self._slices(mark)
            elif mark.type in _POINT_KINDS and mark.along("x") and mark.along("y"):
                for name, points in self._series(mark).items():
                    # `point=True` and `line=True` draw the same series again.
                    if (same := (name, frozenset(points))) not in drawn:
                        drawn.add(same)
                        self._panel.add_points(_POINT_KINDS[mark.type], name, points)

    def _kind(self, mark: _Mark, channel: str | None) -> str | None:
        return self._scales[mark.channels[channel]["scale"]]["type"] if channel else None

    def _value(self, mark: _Mark, row: Json, side: str) -> Any:
        channel = mark.along(side)
        value, kind = row.get(channel or ""), self._kind(mark, channel)
        if value is None:
            return None
        if kind in _DISCRETE:
            return self._ticks.get(mark.scale(side) or "", {}).get(value) or text_of(value)
        if kind in _TIMES:
            return panels.time_text(value)
        return _own_part(row, side, f"{side}2") if mark.is_stacked(side, f"{side}2") else value

    def _group(self, mark: _Mark, row: Json) -> str | None:
        looks = (name for name in _LOOKS if name in mark.channels)
        names = {
            mark.channels[name]["field"]: text_of(row.get(name))
            for name in looks
            if self._kind(mark, name) in _DISCRETE
        }
        return ", ".join(names.values()) or None

    def _series(self, mark: _Mark) -> dict[str | None, list[Any]]:
        series = defaultdict(list)
        for row in mark.rows:
            point = (self._value(mark, row, "x"), self._value(mark, row, "y"))
            series[self._group(mark, row)].append(point)
        return series

    def _is_horizontal(self, mark: _Mark) -> bool:
        def is_amount(side: str) -> int:
            if self._kind(mark, mark.along(side)) in (None, *_DISCRETE):
                return 0
            is_from_zero = side in mark.channels and f"{side}2" not in mark.channels
            return 2 if is_from_zero or mark.is_stacked(side, f"{side}2") else 1

        return is_amount("x") > is_amount("y")

    def _bars(self, mark: _Mark) -> None:
        self._panel.is_horizontal = self._is_horizontal(mark)
        across, along = "yx" if self._panel.is_horizontal else "xy"
        bars = []
        for row in mark.rows:
            ends = [row[name] for name in (across, f"{across}2") if row.get(name) is not None]
            kind = self._kind(mark, mark.along(across))
            label = text_of(self._value(mark, row, across))
            if kind in _TIMES:
                label = panels.without_midnight(panels.time_text(min(ends)) if ends else label)
            elif len(ends) == 2:
                label = panels.bin_label(*sorted(ends))
            value = self._value(mark, row, along)
            if f"{along}2" in mark.channels and not mark.is_stacked(along, f"{along}2"):
                value = abs(row[f"{along}2"] - row[along])
                value /= panels.MS_PER_DAY if self._kind(mark, along) in _TIMES else 1
            place = self._place(mark, row, across)
            bars.append((place, label, self._group(mark, row) or "Group 0", value))
        for _, label, group, value in sorted(bars, key=lambda bar: bar[0]):
            self._panel.add_bar(label, group, value)

    def _place(self, mark: _Mark, row: Json, side: str) -> Any:
        """For sorting: rows come in the order of the data, and not of the axis."""
        channel = mark.along(side)
        value = row.get(channel or "")
        if self._kind(mark, channel) not in _DISCRETE:
            return value or 0
        return self._orders.get(mark.scale(side) or "", {}).get(value, 0)

    def _slices(self, mark: _Mark) -> None:
        rows = sorted(mark.rows, key=lambda row: row["endAngle"])
        total = sum(row["startAngle"] - row["endAngle"] for row in rows)
        for row in rows if total else ():
            self._panel.add_slice(row.get("fill"), (row["startAngle"] - row["endAngle"]) / total)

    def _boxes(self, boxes: _Mark, parts: list[_Mark]) -> None:
        is_horizontal = boxes.channels.get("x", {}).get("field", "").startswith("lower_box_")
        self._panel.is_horizontal = is_horizontal
        across, along = "yx" if is_horizontal else "xy"
        reaches, outliers = (defaultdict[Any, list[float]](list) for _ in range(2))
        for part in parts:
            found = outliers if "boxplot-outliers" in part.style else reaches
            for row in part.rows:
                found[_which_box(row)] += [
                    row[name] for name in (along, f"{along}2") if name in row
                ]
        for box in sorted(boxes.rows, key=lambda row: self._place(boxes, row, across)):
            names = (text_of(self._value(boxes, box, across)), self._group(boxes, box))
            reach = reaches[_which_box(box)]
            figures = [min(reach), box[along], box["median"], box[f"{along}2"], max(reach)]
            label = ", ".join(dict.fromkeys(filter(None, names)))
            self._panel.add_box(label, figures, sorted(outliers[_which_box(box)]))


def read(exported: Json) -> Chart | None:
    return _Reader(exported).chart()


def _own_part(row: Json, end: str, start: str) -> Any:
    """A stacked item's size: the data's own number, unless the stack was scaled to 100%."""
    given = row.get(f"{end} unstacked")
    if not isinstance(given, int | float):
        return None
    size = math.copysign(row[end] - row[start], given)
    is_same = math.isclose(size, given, abs_tol=1e-12 * abs(row[end]))
    return given if is_same else float(number_text(size))


def _which_box(row: Json) -> frozenset[Any]:
    return frozenset((name, value) for name, value in row.items() if name.startswith("box "))


def _is_cell(mark: Json) -> bool:
    return mark.get("marktype") == "group" and (mark.get("name") or "").endswith(("cell", "_group"))


def _with_role(node: Json, role: str) -> Iterator[Json]:
    for child in node.get("items", ()):
        if child.get("role") == role:
            yield child
        elif child.get("marktype") in (None, "group"):
            yield from _with_role(child, role)


def _ticks(group: Json) -> Json:
    """For each scale, the label of each value that has a tick."""
    ticks: Json = {}
    for labels in _with_role(group, "axis-label"):
        if items := labels["items"]:
            texts = {item["values"].get("value"): _joined(item.get("text")) or "" for item in items}
            ticks[items[0]["values"]["axis"]] = texts
    return ticks


def _title(group: Json) -> str | None:
    values = group.get("values", {})
    facets = [f"{name.removeprefix('facet ')} = {text_of(values[name])}" for name in values]
    titles = (mark for mark in group.get("items", ()) if mark.get("role") == "title")
    texts = (
        item.get("text")
        for mark in titles
        for each in _with_role(mark, "title-text")
        for item in each["items"]
    )
    return ", ".join(facets) or _joined(next(texts, None))


def _joined(lines: Any) -> str | None:
    return "\n".join(map(text_of, lines)) if isinstance(lines, list) else text_of(lines) or None
