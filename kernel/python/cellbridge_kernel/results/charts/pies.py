"""Pie charts."""

from matplotlib.patches import Wedge

from .plot import Chart, Plot

# matplotlib may work out the angles in single precision.
_ANGLE_DECIMALS = 4


def read(plot: Plot) -> Chart | None:
    elements = [
        {
            "label": plot.name_of(wedge) or "",
            "angle": round(abs(float(wedge.theta2) - float(wedge.theta1)), _ANGLE_DECIMALS),
            "radius": float(wedge.r),
        }
        for wedge in plot.unclaimed()
        if isinstance(wedge, Wedge)
    ]
    return plot.chart("pie", elements) if elements else None
