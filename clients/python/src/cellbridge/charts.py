"""The data behind a matplotlib figure."""

from dataclasses import dataclass, field, fields
from typing import Any

# Dates are ISO 8601 text.
Coordinate = float | str | None


@dataclass(slots=True)
class Series:
    """A line, or a set of scattered points."""

    label: str
    points: list[tuple[Coordinate, Coordinate]]

    def __post_init__(self) -> None:
        self.points = [(x, y) for x, y in self.points]


@dataclass(slots=True)
class Bar:
    label: str
    group: str
    value: float


@dataclass(slots=True)
class Slice:
    """A wedge of a pie. The angle is in degrees."""

    label: str
    angle: float
    radius: float


@dataclass(slots=True)
class Box:
    label: str
    min: float
    first_quartile: float
    median: float
    third_quartile: float
    max: float
    outliers: list[float]


@dataclass(slots=True)
class Chart:
    """`type` is line, scatter, bar, pie, box_and_whisker, unknown, or superchart, whose elements
    are the charts of a figure with several axes."""

    type: str
    title: str | None = None
    elements: "list[Series | Bar | Slice | Box | Chart]" = field(default_factory=list)
    x_label: str | None = None
    y_label: str | None = None
    x_unit: str | None = None
    y_unit: str | None = None
    x_scale: str | None = None
    y_scale: str | None = None
    x_ticks: list[Coordinate] | None = None
    y_ticks: list[Coordinate] | None = None
    x_tick_labels: list[str] | None = None
    y_tick_labels: list[str] | None = None
    # Charts of other kinds that were drawn on the same axes.
    overlays: "list[Chart]" = field(default_factory=list)
    # Why the elements were left out, if they were.
    omitted: str | None = None


_ELEMENT_TYPES: dict[str, type[Series | Bar | Slice | Box]] = {
    "line": Series,
    "scatter": Series,
    "bar": Bar,
    "pie": Slice,
    "box_and_whisker": Box,
}


def _known_fields(kind: type, values: dict[str, Any]) -> dict[str, Any]:
    return {known.name: values[known.name] for known in fields(kind) if known.name in values}


def parse_chart(values: dict[str, Any]) -> Chart:
    chart = Chart(**_known_fields(Chart, values))
    kind = _ELEMENT_TYPES.get(chart.type)
    chart.elements = [
        kind(**_known_fields(kind, element)) if kind else parse_chart(element)
        for element in values.get("elements", ())
    ]
    chart.overlays = [parse_chart(overlay) for overlay in values.get("overlays", ())]
    return chart
