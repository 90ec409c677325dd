"""The data behind a matplotlib figure, in the shape of E2B's `chart`."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..chart_format import CHART_TYPE, Chart
from ..encoding import RawJson, encode_numbers, valid_text
from . import bars, boxes, pies, points
from .plot import Plot

# Each reader claims its artists, so that a whisker or an error bar is not also taken for a line.
# The first to find anything gives the chart its type.
_READERS = (boxes.read, bars.read, pies.read, points.read)


def bundle(figure: Figure) -> dict[str, RawJson]:
    panels = [axes for axes in figure.axes if _is_panel(axes)]
    if not any(axes.has_data() for axes in panels):
        return {}
    title = valid_text(_title(figure))
    chart: Chart
    if len(panels) > 1:
        chart = {"type": "superchart", "title": title, "elements": list(map(_read, panels))}
    else:
        chart = _read(panels[0])
        chart["title"] = chart["title"] or title or None
    return {CHART_TYPE: RawJson(encode_numbers(chart))}


def _title(figure: Figure) -> str:
    if hasattr(figure, "get_suptitle"):
        return figure.get_suptitle()
    # matplotlib before 3.8.
    text = vars(figure).get("_suptitle")
    return text.get_text() if text else ""


def _is_panel(axes: Axes) -> bool:
    is_colour_bar = hasattr(axes, "_colorbar")
    return axes.get_visible() and not is_colour_bar and (axes.axison or axes.has_data())


def _read(axes: Axes) -> Chart:
    plot = Plot(axes)
    if not axes.has_data():
        return points.chart(plot, "line", [])
    drawn: list[Chart] = []
    if axes.name != "3d":
        drawn = [part for read in _READERS if (part := read(plot))]
    if not drawn:
        return plot.chart("unknown", [])
    main, *overlays = drawn
    return {**main, "overlays": overlays} if overlays else main
