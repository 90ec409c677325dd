"""One axis: its ticks, and what the numbers along it stand for."""

import bisect
import datetime
import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axis import Axis
from matplotlib.category import UnitData
from matplotlib.ticker import FixedLocator

from .. import axis_notes
from ..chart_format import number_text
from ..encoding import valid_text
from . import times

_DATE_CONVERTERS = ("DateConverter", "_SwitchableDateConverter")
_MIDNIGHT = re.compile(r"T00:00:00([+-].*)?$")
_NOT_A_TIME = float(-(2**63))


class Scale:
    def __init__(self, axis: Axis) -> None:
        self._axis = axis
        converter = axis.get_converter() if hasattr(axis, "get_converter") else axis.converter
        ancestry = {kind.__name__ for kind in type(converter).__mro__}
        self.is_dates = not ancestry.isdisjoint(_DATE_CONVERTERS)
        # pandas plots regular time series as counts of periods, and leaves their length here.
        self._period = getattr(axis, "freq", None) if "PeriodConverter" in ancestry else None
        units = axis.get_units()
        self._categories = list(units._mapping) if isinstance(units, UnitData) else []
        self._unit_seconds = None if self.is_dates else _unit_seconds(axis)
        self.unit = "s" if self._unit_seconds else None

    @cached_property
    def _major_ticks(self) -> Any:
        return self._axis.get_majorticklocs()

    @cached_property
    def _has_only_minor_ticks(self) -> bool:
        """pandas marks a few months within one year that way."""
        return self._period is not None and len(self._major_ticks) == 0

    @cached_property
    def ticks(self) -> list[float]:
        minor = self._has_only_minor_ticks
        return list(map(float, self._axis.get_minorticklocs() if minor else self._major_ticks))

    @cached_property
    def tick_labels(self) -> list[str]:
        minor = self._has_only_minor_ticks
        formatter = self._axis.get_minor_formatter() if minor else self._axis.get_major_formatter()
        labels = formatter.format_ticks(self.ticks)
        return [valid_text(str(label)) for label in labels]

    def describe(self, name: str) -> dict[str, object]:
        ticks = self.amounts(self.ticks)
        if self._period is not None:
            ticks = self.values(self.ticks)
        elif self.is_dates:
            ticks = [dates.num2date(tick).isoformat() for tick in self.ticks]
        return {
            f"{name}_ticks": ticks,
            f"{name}_tick_labels": self.tick_labels,
            f"{name}_scale": self._kind(),
        }

    def amounts(self, positions: Any) -> Any:
        """`positions` as they are, but durations in seconds."""
        if not self._unit_seconds:
            return positions
        counts = np.where(np.equal(positions, _NOT_A_TIME), np.nan, positions)
        return (counts * self._unit_seconds.numerator / self._unit_seconds.denominator).tolist()

    def values(self, positions: Any, given: Any = ()) -> Any:
        """The values at `positions`: floats, or text for dates and categories.

        `given` is the same data as the user passed it, where the artist has kept that.
        """
        positions = np.ma.filled(np.ma.asarray(positions, float), np.nan)
        first = next(iter(given), None)
        if isinstance(first, str):
            return [valid_text(str(value)) for value in given]
        if not self.is_dates:
            return self.amounts(positions)
        if isinstance(first, datetime.date):
            return [
                value.isoformat() if known else None
                for value, known in zip(given, np.isfinite(positions), strict=True)
            ]
        return self._time_texts(positions)

    def names_at(self, positions: Sequence[float]) -> list[str]:
        """What to call the bars or boxes of one series that stand at `positions`."""
        if self.is_dates:
            return [_MIDNIGHT.sub("", str(text)) for text in self.values(positions)]
        if self._categories and not self.has_tick_for_each(positions):
            return [self._category_at(round(position)) for position in positions]
        if not self.has_chosen_ticks:
            return [number_text(amount) for amount in self.amounts(positions)]
        if self.has_tick_for_each(positions):
            ticks = dict(zip(sorted(positions), self._sorted_ticks, strict=True))
            return [self._labels[ticks[position]] for position in positions]
        nearest = [self._nearest_tick(position) for position in positions]
        if len(set(nearest)) == len(set(positions)):
            return [self._labels[tick] for tick in nearest]
        # Ticks were thinned out, so most positions have none of their own.
        return [self._labels.get(each) or number_text(self.amounts(each)) for each in positions]

    def has_tick_for_each(self, positions: Sequence[float]) -> bool:
        """Whether chosen ticks pair off with `positions`, even if those are shifted aside."""
        is_one_each = 1 < len(self.ticks) == len(set(positions)) == len(positions)
        if not (self.has_chosen_ticks and is_one_each):
            return False
        shifts = np.abs(np.sort(positions) - self._sorted_ticks)
        return bool(shifts.max() < np.diff(self._sorted_ticks).min())

    @property
    def has_chosen_ticks(self) -> bool:
        chosen = isinstance(self._axis.get_major_locator(), FixedLocator) or self._categories
        return bool(chosen and self.ticks)

    @cached_property
    def _labels(self) -> dict[float, str]:
        return dict(zip(self.ticks, self.tick_labels, strict=True))

    @cached_property
    def _sorted_ticks(self) -> list[float]:
        return sorted(self.ticks)

    def _nearest_tick(self, position: float) -> float:
        after = bisect.bisect(self._sorted_ticks, position)
        neighbours = self._sorted_ticks[max(after - 1, 0) : after + 1]
        return min(neighbours, key=lambda tick: abs(tick - position))

    def _category_at(self, position: int) -> str:
        if label := self._labels.get(position):
            return label
        known = 0 <= position < len(self._categories)
        return valid_text(str(self._categories[position] if known else position))

    def _kind(self) -> str:
        if self.is_dates:
            return "datetime"
        scale = self._axis.get_scale()
        is_named = self._categories or self._has_named_positions()
        return "categorical" if scale == "linear" and is_named else scale

    def _has_named_positions(self) -> bool:
        named = {tick: label for tick, label in self._labels.items() if label}
        # pandas keeps the automatic ticks, and leaves blank those that fall on no row.
        on_rows = len(named) < len(self.ticks) and all(tick.is_integer() for tick in named)
        is_count = on_rows or list(named) == list(range(len(self.ticks)))
        return bool(named) and is_count and not any(map(_spells, named.values(), named))

    def _time_texts(self, positions: Any) -> list[str | None]:
        known = np.isfinite(positions)
        texts = np.full(len(positions), None)
        if self._period is None:
            texts[known] = times.of_days(self._axis, positions[known])
        else:
            texts[known] = times.of_periods(self._axis, positions[known], self._period)
        return list(texts)


def _unit_seconds(axis: Axis) -> Fraction | None:
    """The length of one step along an axis of durations."""
    for dtype in axis_notes.duration_dtypes(axis):
        # Months and years have no fixed length.
        if np.can_cast(dtype, "m8[ns]"):
            step = np.ones((), dtype).astype("m8[ns]")
            return Fraction(int(step.astype(np.int64)), 10**9)
    return None


def _spells(label: str, number: float) -> bool:
    try:
        return float(label) == number
    except ValueError:
        return False
