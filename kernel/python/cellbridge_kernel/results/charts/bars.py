"""Bar charts and histograms."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.container import BarContainer
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon, StepPatch

from ..chart_format import Chart, number_text
from . import areas
from .plot import Plot, own_label
from .scales import Scale

# A gap this small a part of a bar's width is rounding error.
_NOISE = 1e-6


class _Group(NamedTuple):
    name: str | None
    horizontal: bool
    starts: Any
    ends: Any
    values: Any


def read(plot: Plot) -> Chart | None:
    groups = [*_rectangles(plot), *_outlines(plot), *_stepped_areas(plot)]
    if not groups:
        return None
    _claim_error_lines(plot, groups)
    scale, along = (plot.y, plot.x) if groups[0].horizontal else (plot.x, plot.y)
    cluster = _cluster(groups)
    elements = [
        {"label": label, "group": group.name or f"Group {number}", "value": float(value)}
        for number, group in enumerate(groups)
        for label, value in zip(
            _labels(scale, cluster or group), along.amounts(group.values), strict=True
        )
    ]
    return plot.chart_2d("bar", elements, horizontal=groups[0].horizontal)


def _rectangles(plot: Plot) -> Iterator[_Group]:
    for container in plot.axes.containers:
        if not isinstance(container, BarContainer) or not container.patches:
            continue
        horizontal = container.orientation == "horizontal"
        bounds = np.array(
            [(*bar.get_xy(), bar.get_width(), bar.get_height()) for bar in container], float
        ).T
        starts, bases, widths, values = bounds[[1, 0, 3, 2]] if horizontal else bounds
        if bases.any():
            # matplotlib finds a stacked bar's height as (base + value) - base.
            values = [float(number_text(value)) for value in values]
        one_colour = len({bar.get_facecolor() for bar in container}) == 1
        name = own_label(container) or (plot.name_of(container[0]) if one_colour else None)
        yield _Group(name, horizontal, starts, starts + widths, values)


def _outlines(plot: Plot) -> Iterator[_Group]:
    """Histograms drawn as one outline: by stairs(), or by hist() with a step type."""
    for patch in plot.unclaimed():
        if isinstance(patch, StepPatch):
            values, edges, _ = patch.get_data()
            horizontal = patch.orientation == "horizontal"
            yield _Group(plot.name_of(patch), horizontal, edges[:-1], edges[1:], values)
        elif isinstance(patch, Polygon) and patch.get_data_transform() is plot.axes.transData:
            for horizontal in (False, True):
                if steps := _steps(*patch.get_xy().T[:: -1 if horizontal else 1]):
                    yield _Group(plot.name_of(patch), horizontal, *steps)
                    break


def _stepped_areas(plot: Plot) -> Iterator[_Group]:
    """Histograms that seaborn has drawn as filled steps."""
    for artist, xs, heights in areas.find(plot):
        starts, ends, values = xs[:-1:2], xs[1::2], heights[:-1:2]
        if np.array_equal(ends, xs[2::2]) and np.array_equal(values, heights[1::2]):
            yield _Group(plot.name_of(artist), False, starts, ends, values)
            plot.claim([artist])


def _steps(along: Any, up: Any) -> tuple[Any, Any, Any] | None:
    """The starts, ends and heights of a staircase of several steps, as hist() draws one."""
    count = int(np.argmax(along)) // 2
    starts, ends = along[1 : 2 * count : 2], along[2 : 2 * count + 1 : 2]
    heights = up[1 : 2 * count : 2]
    is_staircase = (
        count > 1
        and np.array_equal(along[0 : 2 * count : 2], starts)
        and np.array_equal(up[2 : 2 * count + 1 : 2], heights)
        and (starts < ends).all()
    )
    if not is_staircase:
        return None
    # A filled outline comes back along its base, which in a stack is the one beneath.
    bases = up[2 * count + 1 : 4 * count + 1 : 2][::-1]
    return starts, ends, heights - bases if len(bases) == count else heights


def _cluster(groups: list[_Group]) -> _Group | None:
    """If the groups' bars stand side by side, the extent of each cluster: they share its label."""
    pairs = list(itertools.pairwise(groups))
    side_by_side = all(
        len(left.ends) == len(right.starts) > 1
        and _touch(left.ends, right.starts, right.ends - right.starts)
        for left, right in pairs
    )
    if not pairs or not side_by_side:
        return None
    first, last = groups[0], groups[-1]
    # With no gap between clusters, these may as well be single bars of alternating colours.
    is_spaced = (first.starts[1:] - last.ends[:-1] > _NOISE * (last.ends - last.starts)[1:]).all()
    return first._replace(ends=last.ends) if is_spaced else None


def _touch(ends: Any, starts: Any, widths: Any) -> bool:
    return bool((np.abs(starts - ends) <= _NOISE * np.abs(widths)).all())


def _labels(scale: Scale, group: _Group) -> list[str]:
    centres = np.round((group.starts + group.ends) / 2, 12)
    widths = group.ends - group.starts
    touching = len(centres) > 1 and _touch(group.ends[:-1], group.starts[1:], widths[1:])
    on_ticks = scale.has_tick_for_each(centres.tolist())
    on_integers = np.allclose(widths, 1) and (centres == np.round(centres)).all()
    if not touching or on_ticks or on_integers:
        return scale.names_at(np.nan_to_num(centres).tolist())
    edges = [*group.starts, group.ends[-1]]
    if scale.is_dates:
        texts = scale.names_at(edges)
    else:
        # Enough digits to tell the narrowest bin's edges apart, and no float noise.
        digits = 3 - int(np.log10(scale.amounts(np.abs(widths).min()) or 1))
        texts = [number_text(round(edge, max(digits, 0))) for edge in scale.amounts(edges)]
    return [f"{start} to {end}" for start, end in itertools.pairwise(texts)]


def _claim_error_lines(plot: Plot, groups: list[_Group]) -> None:
    """seaborn draws each error bar as a plain line, no wider than its bar."""
    width = max(np.nanmax(np.abs(group.ends - group.starts)) for group in groups)
    across = 1 if groups[0].horizontal else 0
    for line in plot.unclaimed():
        if isinstance(line, Line2D) and not own_label(line):
            positions = np.asarray(line.get_xydata())[:, across]
            positions = positions[np.isfinite(positions)]
            if not positions.size or np.ptp(positions) <= width:
                plot.claim([line])
