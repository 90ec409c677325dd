"""What every library's charts have in common as E2B's `chart`."""

import re
from typing import Any

Chart = dict[str, Any]

CHART_TYPE = "e2b/chart"
MAX_POINTS = 1_000_000
# matplotlib may work out a pie's angles in single precision.
ANGLE_DECIMALS = 4

_UNIT = re.compile(r"\s\((.*?)\)|\[(.*?)\]")


def unit_in(label: str) -> str | None:
    unit = _UNIT.search(label)
    return (unit[1] or unit[2]) if unit else None


def number_text(number: float) -> str:
    return f"{number + 0.0:.12g}"


def too_many_points(count: int) -> str:
    return f"points were left out: {count:,} are over the limit of {MAX_POINTS:,}"
