"""A matplotlib figure as a PNG: the pixels of `savefig(bbox_inches="tight")`, packed sooner."""

import base64
import functools
import io
import sys
from typing import Any

import matplotlib
import numpy as np
from IPython.core.getipython import get_ipython
from IPython.core.pylabtools import print_figure
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.typing import NDArray

from . import audience, charts, png
from .libraries import INLINE_MODULE

_DEFAULT_OPTIONS = {"fmt": "png", "base64": True, "bbox_inches": "tight"}


class _PixelSink(io.BytesIO):
    """A file to save raw pixels to, which keeps their shape."""

    pixels: NDArray[np.uint8]

    def write(self, buffer: Any) -> int:
        self.pixels = np.array(buffer)
        return self.pixels.size


def wants_default_png(figure: Figure, png_formatter: Any) -> bool:
    """Whether there is a picture, and the user has left the inline backend's options alone."""
    # IPython draws no figure without axes, even one that holds text or an image.
    has_picture = figure.axes or (audience.is_agent() and figure.get_children() != [figure.patch])
    if not (png_formatter.enabled and has_picture):
        return False
    if type(figure) not in png_formatter:
        return INLINE_MODULE not in sys.modules
    printer = png_formatter.lookup(figure)
    return (
        isinstance(printer, functools.partial)
        and printer.func is print_figure
        and printer.keywords == _DEFAULT_OPTIONS
    )


def png_base64(figure: Figure) -> str:
    output = _PixelSink()
    figure.canvas.print_figure(
        output,
        format="rgba",
        backend="agg",
        dpi=figure.dpi,
        facecolor=figure.get_facecolor(),
        edgecolor=figure.get_edgecolor(),
        bbox_inches="tight",
    )
    return base64.b64encode(png.encode(output.pixels, figure.dpi)).decode()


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
