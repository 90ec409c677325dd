"""Regions that fill_between has drawn up from zero, or stacked on others that were."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from matplotlib.collections import PolyCollection

from .plot import Plot


class Area(NamedTuple):
    artist: PolyCollection
    xs: Any
    heights: Any


def find(plot: Plot) -> Iterator[Area]:
    edges = {artist: found for artist in plot.unclaimed() if (found := _edges(plot, artist))}
    tops = [top for _, _, top in edges.values()]
    for artist, (xs, base, top) in edges.items():
        others = (each for each in tops if each is not top and len(each) == len(base))
        if not base.any() or any(np.allclose(base, each) for each in others):
            yield Area(artist, xs, top - base)


def _edges(plot: Plot, artist: Any) -> tuple[Any, Any, Any] | None:
    """The outline goes out along one edge and back along the other, with three joining points."""
    if not isinstance(artist, PolyCollection) or len(artist.get_paths()) != 1:
        return None
    outline = np.asarray(artist.get_paths()[0].vertices)
    count = (len(outline) - 3) // 2
    out, back = outline[1 : count + 1], outline[count + 2 : -1][::-1]
    in_data = artist.get_transform() is plot.axes.transData
    if not in_data or count < 2 or not np.array_equal(out[:, 0], back[:, 0]):
        return None
    # fill_between(x, y) has zero as its second edge.
    base, top = (out, back) if back[:, 1].any() else (back, out)
    return out[:, 0], base[:, 1], top[:, 1]
