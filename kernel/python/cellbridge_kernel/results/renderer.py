"""matplotlib's Agg renderer, made to notice text that is cut off and to measure a text once."""

import math
import weakref
from collections.abc import Callable
from typing import Any

from matplotlib.backends.backend_agg import RendererAgg, get_hinting_flag
from matplotlib.font_manager import FontProperties

_Extent = tuple[float, float, float]

_REMEMBERED_TEXTS = 2000
# By font, which stands for its files, its fallbacks and the settings that it was opened with.
_extents = weakref.WeakKeyDictionary[object, dict[object, _Extent]]()


class Renderer(RendererAgg):
    # Whether some text lay partly or wholly off the canvas.
    lost_text = False

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> _Extent:
        """matplotlib measures anew for each figure, and most tick labels have been seen before."""
        measure: Callable[..., _Extent] = super().get_text_width_height_descent
        if ismath:
            return measure(s, prop, ismath)
        known = _extents.setdefault(self._prepare_font(prop), {})
        key = (s, prop.get_size_in_points(), self.dpi, get_hinting_flag())
        if key not in known:
            if len(known) == _REMEMBERED_TEXTS:
                known.clear()
            known[key] = measure(s, prop, ismath)
        return known[key]

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        super().draw_text(gc, x, y, s, prop, angle, ismath, mtext)
        clipped_by_axes = gc.get_clip_rectangle() is not None or gc.get_clip_path()[0] is not None
        if self.lost_text or clipped_by_axes:
            return
        # Measuring costs as much as drawing, and most text is plainly far from the edges.
        size = self.points_to_pixels(prop.get_size_in_points())
        if not self._holds(x, y, angle, size * len(s), size, size / 2):
            width, height, descent = self.get_text_width_height_descent(s, prop, ismath)
            self.lost_text = not self._holds(x, y, angle, width, height - descent, descent)

    def _holds(
        self, x: float, y: float, angle: float, width: float, ascent: float, descent: float
    ) -> bool:
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        return all(
            0 <= x + along * cos - up * sin <= self.width
            and 0 <= y - along * sin - up * cos <= self.height
            for along in (0, width)
            for up in (-descent, ascent)
        )
