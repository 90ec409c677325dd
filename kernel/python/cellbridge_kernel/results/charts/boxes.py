"""Box plots.

matplotlib keeps no record of one, but always adds a box's artists in the same order: the outline,
two whiskers, two caps, the median, the mean, the outliers. Caps, mean and outliers are optional.
"""

from typing import Any, NamedTuple

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch

from ..chart_format import Chart
from .plot import Plot

_MOST_ARTISTS = 8
_OUTLINE_LENGTHS = (5, 6, 11, 12)


class _Box(NamedTuple):
    artists: list[Any]
    horizontal: bool
    position: float
    figures: dict[str, object]


def read(plot: Plot) -> Chart | None:
    artists = [each for each in plot.unclaimed() if isinstance(each, Line2D | PathPatch)]
    boxes = []
    for start in range(len(artists)):
        run = artists[start : start + _MOST_ARTISTS]
        if box := _match(run, horizontal=False) or _match(run, horizontal=True):
            boxes.append(box)
    if not boxes:
        return None
    scale, along = (plot.y, plot.x) if boxes[0].horizontal else (plot.x, plot.y)
    elements = []
    for box in boxes:
        plot.claim(box.artists)
        (label,) = scale.names_at([box.position])
        group = plot.name_of(box.artists[0])
        named = label if group in (None, label) else f"{label}, {group}"
        figures = {name: along.amounts(figure) for name, figure in box.figures.items()}
        elements.append({"label": named, **figures})
    return plot.chart_2d("box_and_whisker", elements, horizontal=boxes[0].horizontal)


def _coordinates(artist: Any, horizontal: bool) -> tuple[Any, Any]:
    """An artist's points, as positions across the box and values along it."""
    is_line = isinstance(artist, Line2D)
    points = np.asarray(artist.get_xydata() if is_line else artist.get_path().vertices)
    return (points[:, 1], points[:, 0]) if horizontal else (points[:, 0], points[:, 1])


def _match(run: list[Any], horizontal: bool) -> _Box | None:
    if len(run) < 4:
        return None
    _, outline = _coordinates(run[0], horizontal)
    (low_at, low), (high_at, high) = (_coordinates(each, horizontal) for each in run[1:3])
    is_box = (
        len(outline) in _OUTLINE_LENGTHS
        and len(low) == len(high) == 2
        and np.ptp([*low_at, *high_at]) == 0
        and np.isclose(outline, low[0]).any()
        and np.isclose(outline, high[0]).any()
    )
    if not is_box:
        return None
    levels, marks = _centred_lines(run[3:], horizontal, low_at[0])
    if not levels:
        return None
    has_caps = len(levels) > 2
    figures = {
        "min": float(low[1]),
        "first_quartile": float(low[0]),
        "median": levels[2 if has_caps else 0],
        "third_quartile": float(high[0]),
        "max": float(high[1]),
        "outliers": [mark for mark in (marks or [[]])[-1] if not low[1] <= mark <= high[1]],
    }
    return _Box(run[: 3 + len(levels) + len(marks)], horizontal, float(low_at[0]), figures)


def _centred_lines(
    lines: list[Any], horizontal: bool, centre: float
) -> tuple[list[float], list[list[float]]]:
    """The levels of the cross-lines that lead `lines`, and the values of each set of markers."""
    levels, marks = [], []
    for line in lines:
        across, along = _coordinates(line, horizontal)
        if not isinstance(line, Line2D):
            break
        if line.get_linestyle() == "None" and np.allclose(across, centre):
            marks.append(along.tolist())
        elif len(along) == 2 and along[0] == along[1] and min(across) <= centre <= max(across):
            levels.append(float(along[0]))
        else:
            break
    return levels, marks
