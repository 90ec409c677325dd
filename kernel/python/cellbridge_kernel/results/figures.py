"""A matplotlib figure as a PNG, trimmed to its contents, in one draw where one is enough.

`bbox_inches="tight"` lays a figure out once to measure it and again to draw it. We draw at the
figure's own size and trim the pixels, and measure only when something reaches past the edge.
"""

import base64
import functools
import io
import math
import sys
from typing import Any

import matplotlib
import numpy as np
from IPython.core.getipython import get_ipython
from IPython.core.pylabtools import print_figure
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox
from numpy.typing import NDArray

from . import charts, png
from .libraries import INLINE_MODULE
from .renderer import Renderer
from .tick_cache import ticks_placed_once

_DEFAULT_OPTIONS = {"fmt": "png", "base64": True, "bbox_inches": "tight"}
# Inches times dpi may fall a hair short of a whole pixel.
_PIXEL_TOLERANCE = 1e-8


class _PixelSink(io.BytesIO):
    """A file to save raw pixels to, which keeps their shape."""

    pixels: NDArray[np.uint8]

    def write(self, buffer: Any) -> int:
        self.pixels = np.array(buffer)
        return self.pixels.size


def wants_default_png(figure: Figure, png_formatter: Any) -> bool:
    """Whether the user has left the inline backend's format and options alone."""
    if not png_formatter.enabled or not figure.axes:
        return False
    if type(figure) not in png_formatter:
        return INLINE_MODULE not in sys.modules
    printer = png_formatter.lookup(figure)
    return (
        isinstance(printer, functools.partial)
        and printer.func is print_figure
        and printer.keywords == _DEFAULT_OPTIONS
        and not matplotlib.rcParams["savefig.transparent"]
    )


def png_base64(figure: Figure) -> str:
    width, height = (int(length + _PIXEL_TOLERANCE) for length in figure.bbox.size)
    renderer = Renderer(width, height, figure.dpi)
    with ticks_placed_once(figure):
        figure.draw(renderer)
        pixels = np.asarray(renderer.buffer_rgba())
        contents = None if renderer.lost_text else _contents(figure, pixels)
        if contents is None:
            pixels = _redraw_larger(figure, renderer)
        else:
            pixels = _trim(pixels, contents.padded(_margin_inches() * figure.dpi))
    return base64.b64encode(png.encode(pixels, figure.dpi)).decode()


def warm_up() -> None:
    """Load the backend, fonts and lazily imported code that a first chart needs."""
    if get_ipython() is not None:
        # Loading the backend ties it to the shell, so this cannot be done before there is one.
        sys.modules["matplotlib.pyplot"].switch_backend(matplotlib.rcParams["backend"])
    figure = Figure()
    FigureCanvasAgg(figure)
    axes = figure.add_subplot(title="Title", xlabel="x", ylabel="y")
    axes.plot([1, 2], [3, 4], label="line")
    axes.bar([1, 2], [3, 4])
    axes.legend()
    figure.tight_layout()
    png_base64(figure)
    charts.bundle(figure)


def _margin_inches() -> float:
    return float(matplotlib.rcParams["savefig.pad_inches"])


def _contents(figure: Figure, pixels: NDArray[np.uint8]) -> Bbox | None:
    """The box, in display units, around the axes and all that was drawn; None if it is cut off."""
    height, width, _ = pixels.shape
    colours = pixels.view(np.uint32)[:, :, 0]
    ink = colours != colours[0, 0]
    rows, columns = np.flatnonzero(ink.any(axis=1)), np.flatnonzero(ink.any(axis=0))
    if not rows.size:
        return None
    inked = Bbox.from_extents(columns[0], height - rows[-1] - 1, columns[-1] + 1, height - rows[0])
    box = Bbox.union([inked, *(axes.bbox for axes in figure.axes if axes.get_visible())])
    return box if box.x0 > 0 and box.y0 > 0 and box.x1 < width and box.y1 < height else None


def _trim(pixels: NDArray[np.uint8], box: Bbox) -> NDArray[np.uint8]:
    height = len(pixels)
    top, bottom = max(0, math.floor(height - box.y1)), math.ceil(height - box.y0)
    return pixels[top:bottom, max(0, math.floor(box.x0)) : math.ceil(box.x1)]


def _redraw_larger(figure: Figure, renderer: Renderer) -> NDArray[np.uint8]:
    output = _PixelSink()
    # A layout engine runs again, and may move what this draw has measured.
    is_settled = figure.get_layout_engine() is None
    bounds = figure.get_tightbbox(renderer).padded(_margin_inches()) if is_settled else None
    figure.canvas.print_figure(
        output,
        format="rgba",
        backend="agg",
        dpi=figure.dpi,
        facecolor=figure.get_facecolor(),
        edgecolor=figure.get_edgecolor(),
        bbox_inches=bounds or "tight",
    )
    return output.pixels
