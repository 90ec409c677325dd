"""Line and scatter charts."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import PathCollection, PolyCollection
from matplotlib.colors import same_color, to_hex
from matplotlib.container import ErrorbarContainer, StemContainer
from matplotlib.lines import Line2D

from ..chart_format import MAX_POINTS, Chart, too_many_points
from . import areas
from .plot import Plot, own_label


class _Series(NamedTuple):
    label: str
    positions: Any
    given_x: Any = ()
    given_y: Any = ()


def read(plot: Plot) -> Chart | None:
    """Lines and scattered points together, under the type of whichever came first."""
    container_labels = _claim_decorations(plot)
    artists = _without_error_lines([each for each in plot.unclaimed() if _holds_points(plot, each)])
    if _are_inside_violins(plot, artists):
        return None
    series = _areas(plot, artists)
    for artist in artists:
        if isinstance(artist, Line2D):
            default = str(artist.get_label()).replace("_child", "Line ")
            if default.startswith("_"):
                default = f"Line {len(series)}"
            label = container_labels.get(artist) or plot.name_of(artist) or default
            series.append(_Series(label, artist.get_xydata(), *artist.get_data()))
        else:
            series.extend(_scattered(plot, artist))

    if not series:
        return None
    kind = "scatter" if artists and isinstance(artists[0], PathCollection) else "line"
    count = sum(len(each.positions) for each in series)
    if count > MAX_POINTS:
        return chart(plot, kind, []) | {"omitted": too_many_points(count)}
    return chart(plot, kind, [_element(plot, each) for each in series])


def chart(plot: Plot, kind: str, elements: list[Any]) -> Chart:
    return plot.chart_2d(kind, elements) | plot.x.describe("x") | plot.y.describe("y")


def _claim_decorations(plot: Plot) -> dict[Line2D, str | None]:
    """Set aside error-bar caps and stem baselines; return the labels of the lines they adorn."""
    labels = {}
    for container in plot.axes.containers:
        if isinstance(container, ErrorbarContainer):
            line, caps, _ = container.lines
            plot.claim(caps)
            labels[line] = own_label(container)
        elif isinstance(container, StemContainer):
            plot.claim([container.baseline])
            labels[container.markerline] = own_label(container)
    return labels


def _holds_points(plot: Plot, artist: Any) -> bool:
    """False for guides such as axhline, and for the empty stand-ins behind seaborn's legends."""
    if isinstance(artist, Line2D):
        in_data = artist.get_transform() is plot.axes.transData
        finite = np.isfinite(artist.get_xydata())
        return in_data and bool((finite[:, 0] & finite[:, 1]).any())
    if isinstance(artist, PathCollection):
        in_data = artist.get_offset_transform() is plot.axes.transData
        return in_data and np.size(artist.get_offsets()) > 0
    return False


def _without_error_lines(artists: list[Any]) -> list[Any]:
    """seaborn's pointplot follows its line with a bare stroke through each point."""
    kept: list[Any] = []
    for artist in artists:
        if not (kept and _is_stroke_through(artist, kept[-1])):
            kept.append(artist)
    return kept


def _is_stroke_through(stroke: Any, line: Any) -> bool:
    if not (isinstance(stroke, Line2D) and isinstance(line, Line2D)) or own_label(stroke):
        return False
    ends, points = np.asarray(stroke.get_xydata()), np.asarray(line.get_xydata())
    is_bare = stroke.get_marker() == "None" != line.get_marker()
    if not is_bare or len(ends) != 2 or not (ends[0] == ends[1]).any():
        return False
    on_it = ((ends.min(axis=0) <= points) & (points <= ends.max(axis=0))).all(axis=1)
    return bool(on_it.sum() == 1 and same_color(stroke.get_color(), line.get_color()))


def _areas(plot: Plot, artists: list[Any]) -> list[_Series]:
    """Beside lines or points, an area only adorns them."""
    found = () if artists else areas.find(plot)
    return [
        _Series(plot.name_of(artist) or f"Area {number}", np.column_stack((xs, heights)))
        for number, (artist, xs, heights) in enumerate(found)
    ]


def _are_inside_violins(plot: Plot, artists: list[Any]) -> bool:
    """seaborn draws a violin's quartiles as short strokes, and its median as a single point."""
    if not any(isinstance(each, PolyCollection) for each in plot.axes.collections):
        return False
    lengths = {np.size(each.get_xydata(), 0) if isinstance(each, Line2D) else 0 for each in artists}
    return lengths == {1, 2}


def _scattered(plot: Plot, collection: Any) -> Iterator[_Series]:
    """One series, or one per colour where the legend names every colour, as with seaborn's hue."""
    positions, colours = collection.get_offsets(), collection.get_facecolor()
    if plot.legend and not own_label(collection) and len(colours) == len(positions):
        distinct, first_use, which = np.unique(
            colours, axis=0, return_index=True, return_inverse=True
        )
        names = [plot.legend.get(to_hex(colour)) for colour in distinct[: len(plot.legend) + 1]]
        if all(names) and len(names) == len(distinct):
            for colour in np.argsort(first_use):
                yield _Series(str(names[colour]), positions[which.ravel() == colour])
            return
    yield _Series(plot.name_of(collection) or collection.get_label(), positions)


def _element(plot: Plot, series: _Series) -> dict[str, object]:
    xs = plot.x.values(series.positions[:, 0], series.given_x)
    ys = plot.y.values(series.positions[:, 1], series.given_y)
    if isinstance(xs, list) or isinstance(ys, list):
        xs, ys = (each if isinstance(each, list) else each.tolist() for each in (xs, ys))
        return {"label": series.label, "points": list(zip(xs, ys, strict=True))}
    return {"label": series.label, "points": np.column_stack((xs, ys))}
