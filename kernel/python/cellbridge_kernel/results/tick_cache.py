"""Spares one draw of a figure from working out each axis's ticks four or five times.

matplotlib places and measures the ticks anew for the title, the axis label, each spine and the
ticks themselves. Within one draw they change only if the layout moves the axes.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from matplotlib.figure import Figure

_METHODS = ("_update_ticks", "_get_ticklabel_bboxes")


@contextlib.contextmanager
def ticks_placed_once(figure: Figure) -> Iterator[None]:
    flat = [axes for axes in figure.axes if axes.name == "rectilinear"]
    targets = [
        (axis, name)
        for axes in flat
        for axis in (axes.xaxis, axes.yaxis)
        for name in _METHODS
        if hasattr(axis, name) and name not in vars(axis)
    ]
    for axis, name in targets:
        setattr(axis, name, _until_moved(axis.axes, getattr(axis, name)))
    try:
        yield
    finally:
        for axis, name in targets:
            delattr(axis, name)


def _until_moved(axes: Any, method: Callable[..., Any]) -> Callable[..., Any]:
    """`method`, called again only when the axes have another place or other limits."""
    last: dict[bytes, Any] = {}

    def cached(*args: Any) -> Any:
        geometry = axes.bbox.get_points().tobytes() + axes.viewLim.get_points().tobytes()
        if geometry not in last:
            last.clear()
            last[geometry] = method(*args)
        return last[geometry]

    return cached
