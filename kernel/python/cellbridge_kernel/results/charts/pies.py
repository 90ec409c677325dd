"""Pie charts."""

from matplotlib.patches import Wedge

from ..chart_format import ANGLE_DECIMALS, Chart
from .plot import Plot


def read(plot: Plot) -> Chart | None:
    elements = [
        {
            "label": plot.name_of(wedge) or "",
            "angle": round(abs(float(wedge.theta2) - float(wedge.theta1)), ANGLE_DECIMALS),
            "radius": float(wedge.r),
        }
        for wedge in plot.unclaimed()
        if isinstance(wedge, Wedge)
    ]
    return plot.chart("pie", elements) if elements else None
