"""One pair of axes and what is drawn on it, and a figure of these as a `chart`."""

import datetime
from dataclasses import dataclass, field
from typing import Any

from ..chart_format import ANGLE_DECIMALS, MAX_POINTS, Chart, number_text, too_many_points

MS_PER_DAY = 86_400_000

# As in matplotlib's charts, the first of these that a panel has gives it its type.
_KINDS = ("box_and_whisker", "bar", "pie", "points")


@dataclass
class Axis:
    label: str | None = None
    scale: str = "linear"
    ticks: list[Any] = field(default_factory=list)
    tick_labels: list[str] = field(default_factory=list)
    unit: str | None = None


@dataclass
class Panel:
    title: str | None = None
    x: Axis = field(default_factory=Axis)
    y: Axis = field(default_factory=Axis)
    # Whether its bars or boxes lie along x.
    is_horizontal: bool = False
    omitted: str | None = None
    _elements: dict[str, list[Chart]] = field(default_factory=dict)
    _points_type: str | None = None

    def add_points(self, kind: str, label: str | None, points: list[Any]) -> None:
        series = self._elements.setdefault("points", [])
        self._points_type = self._points_type or kind
        default = f"{'Line' if kind == 'line' else 'Series'} {len(series)}"
        series.append({"label": label or default, "points": points})

    def add_bar(self, label: object, group: str, value: float | None) -> None:
        bar = {"label": text_of(label), "group": group, "value": value}
        self._elements.setdefault("bar", []).append(bar)

    def add_box(self, label: str, figures: list[float], outliers: list[float]) -> None:
        names = ("min", "first_quartile", "median", "third_quartile", "max")
        box = {"label": label, **dict(zip(names, figures, strict=True)), "outliers": outliers}
        self._elements.setdefault("box_and_whisker", []).append(box)

    def add_slice(self, label: object, share: float) -> None:
        angle = round(360 * share, ANGLE_DECIMALS)
        wedge = {"label": text_of(label), "angle": angle, "radius": 1.0}
        self._elements.setdefault("pie", []).append(wedge)

    def chart(self) -> Chart:
        drawn = [self._part(kind) for kind in _KINDS if kind in self._elements]
        main, *overlays = drawn or [self._part("unknown")]
        if self.omitted:
            main["omitted"] = self.omitted
        return {**main, "overlays": overlays} if overlays else main

    def _part(self, kind: str) -> Chart:
        elements = self._elements.get(kind, [])
        chart: Chart = {"type": kind, "title": self.title, "elements": elements}
        if kind == "pie":
            return chart
        is_turned = self.is_horizontal and kind != "points"
        for name, axis in zip("yx" if is_turned else "xy", (self.x, self.y), strict=True):
            chart |= {f"{name}_label": axis.label, f"{name}_unit": axis.unit}
            if kind == "points":
                chart |= {
                    f"{name}_{k}": getattr(axis, k) for k in ("ticks", "tick_labels", "scale")
                }
        if kind == "points":
            chart["type"] = self._points_type
            if (count := sum(len(series["points"]) for series in elements)) > MAX_POINTS:
                chart |= {"elements": [], "omitted": too_many_points(count)}
        return chart


def figure(title: str | None, panels: list[Panel]) -> Chart | None:
    charts = [panel.chart() for panel in panels]
    if len(charts) > 1:
        return {"type": "superchart", "title": title or "", "elements": charts}
    return charts[0] | {"title": title or charts[0]["title"]} if charts else None


def text_of(value: object) -> str:
    if isinstance(value, float):
        return number_text(value)
    return "" if value is None else str(value)


def bin_label(start: float, end: float) -> str:
    return f"{number_text(start)} to {number_text(end)}"


def time_text(milliseconds: float) -> str:
    return (
        datetime.datetime(1970, 1, 1) + datetime.timedelta(milliseconds=milliseconds)
    ).isoformat()


def without_midnight(time: str) -> str:
    return time.removesuffix("T00:00:00")
