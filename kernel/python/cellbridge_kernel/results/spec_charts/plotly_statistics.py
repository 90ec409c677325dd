"""The figures that Plotly works out in the browser: a histogram's bins and a box's quartiles."""

import math
from typing import Any

import numpy as np

MAX_BINS = 100_000
_FENCE = 1.5
# Of a bin's width.
_NEAR = 0.01
_ROUNDING = 1e-9


def bin_edges(values: Any, most_bins: int | None, chosen: dict[str, Any]) -> Any:
    low, high = values.min(), values.max()
    size = float(chosen.get("size") or _round_up(_rough_size(values, most_bins)))
    start = float(chosen["start"]) if "start" in chosen else _first_edge(values, size)
    if "end" in chosen:
        count = math.ceil((float(chosen["end"]) - start) / size - _ROUNDING)
    else:
        count = 1 + math.floor((max(low, high, start) - start) / size + _ROUNDING)
    if count > MAX_BINS:
        raise ValueError(f"{count:,} bins are over the limit of {MAX_BINS:,}")
    return start + size * np.arange(count + 1)


def bin_numbers(values: Any, edges: Any) -> Any:
    return np.floor((values - edges[0]) / (edges[1] - edges[0]) + _ROUNDING)


def _rough_size(values: Any, most_bins: int | None) -> float:
    distinct = np.unique(values)
    if len(distinct) == 1:
        return 0.9
    if most_bins:
        return float(np.ptp(values) / most_bins)
    # No bin is narrower than the step between values, or some would always be empty.
    step = np.diff(distinct).min()
    power = 10 ** math.floor(math.log10(step) + _ROUNDING)
    least = power * max(each for each in (0.9, 1.9, 4.9, 9.9) if each <= step / power)
    return float(max(least, 2 * values.std() / len(values) ** 0.4))


def _round_up(size: float) -> float:
    power = 10.0 ** math.floor(math.log10(size))
    return power * next((each for each in (2, 5) if each > size / power), 10)


def _first_edge(values: Any, size: float) -> float:
    """A multiple of the size, moved where that keeps values off the edges."""
    low = float(values.min())
    start: float = (math.ceil((low - 1e-4 * np.ptp(values)) / size) - 1) * size

    def is_near_edge(positions: Any) -> Any:
        return ((positions - start) / size + _NEAR) % 1 < 2 * _NEAR

    if (values % 1 == 0).all():
        if size < 1:
            return low - size / 2
        return start - 0.5 + (size if start - 0.5 + size < low else 0)
    are_on_edges = (
        is_near_edge(values).mean() > 0.3 or is_near_edge(np.array([low, values.max()])).any()
    )
    if are_on_edges and is_near_edge(values + size / 2).mean() < 0.1:
        return start + (size / 2 if start + size / 2 < low else -size / 2)
    return start


def heights(bins: Any, count: int, amounts: Any, width: float, trace: dict[str, Any]) -> Any:
    """`bins` has the number of each row's bin, and `amounts` what `histfunc` takes of it."""
    function = trace.get("histfunc", "count") if amounts is not None else "count"
    inside = (bins >= 0) & (bins < count)
    if function != "count":
        inside &= ~np.isnan(amounts)
    bins = bins[inside].astype(int)
    totals = counts = np.bincount(bins, minlength=count).astype(float)
    with np.errstate(all="ignore"):
        if function in ("sum", "avg"):
            totals = np.bincount(bins, amounts[inside], count) / (
                counts if function == "avg" else 1
            )
        elif function != "count":
            totals = np.full(count, np.nan)
            (np.fmin if function == "min" else np.fmax).at(totals, bins, amounts[inside])
        norm, cumulative = trace.get("histnorm") or "", trace.get("cumulative", {})
        if norm not in ("", "density"):
            totals = totals / np.nansum(totals) * (100 if norm == "percent" else 1)
    if not cumulative.get("enabled"):
        return totals / width if "density" in norm else totals
    step = -1 if cumulative.get("direction") == "decreasing" else 1
    own_share = {"half": 0.5, "exclude": 0}.get(cumulative.get("currentbin"), 1)
    return np.nancumsum(totals[::step])[::step] - (1 - own_share) * totals


def box(values: Any, trace: dict[str, Any]) -> tuple[list[float], list[float]]:
    """The five figures, and the outliers."""
    values = np.sort(values)
    first, median, third = np.quantile(values, [0.25, 0.5, 0.75], method="hazen")
    method = trace.get("quartilemethod", "linear")
    if method != "linear" and len(values) % 2 and len(values) > 1:
        half = len(values) // 2 + (method == "inclusive")
        first, third = np.median(values[:half]), np.median(values[-half:])
    reach = math.inf if trace.get("boxpoints") is False else _FENCE * (third - first)
    inside = (values >= first - reach) & (values <= third + reach)
    figures = [min(first, values[inside][0]), first, median, third, max(third, values[inside][-1])]
    return list(map(float, figures)), values[~inside].tolist()
