"""Positions along an axis of dates, as ISO 8601 text."""

import datetime
import sys
from typing import Any

import numpy as np
import orjson
from matplotlib import dates
from matplotlib.axis import Axis

from .. import axis_notes


def of_days(axis: Axis, days: Any) -> list[str]:
    """matplotlib counts days in UTC, and keeps the data's zone as the axis's units."""
    # A float count of days is good to some microseconds only.
    milliseconds = np.round(days * dates.SEC_PER_DAY * 1000).astype("timedelta64[ms]")
    times = np.datetime64(dates.get_epoch()) + milliseconds
    # pandas 2 hands it a scatter's times without their zone.
    zones = {getattr(times, "tz", None) for times in axis_notes.plotted_times(axis)}
    zone = axis.get_units() or (zones.pop() if len(zones) == 1 else None)
    if not isinstance(zone, datetime.tzinfo):
        return _without_zone(times)
    return [
        each.replace(tzinfo=datetime.UTC).astimezone(zone).isoformat() for each in times.tolist()
    ]


def of_periods(axis: Axis, counts: Any, period: Any) -> list[str]:
    """pandas plots a regular series as counts of periods, in local time."""
    pandas = sys.modules["pandas"]
    dtype = pandas.PeriodDtype(period)
    periods = pandas.PeriodIndex(pandas.arrays.PeriodArray(counts.astype(np.int64), dtype=dtype))
    if periods.freqstr.startswith("W"):
        # A weekly series is dated by each week's last day.
        periods = periods.asfreq("D", "end")
    local = periods.to_timestamp().array
    zoned = _put_in_zone(local, axis_notes.plotted_times(axis))
    if zoned is None:
        return _without_zone(local.to_numpy())

    from ..columns import encode_column

    texts: list[str] = orjson.loads(encode_column(zoned))
    return texts


def _put_in_zone(local: Any, plotted: list[Any]) -> Any:
    """None unless it is certain which zone these times came from."""
    zoned = [times for times in plotted if getattr(times, "tz", None)]
    # Only the data itself can tell which of an hour that comes twice was meant.
    same = [times for times in plotted if zoned and np.array_equal(_local(times), local)]
    zones = {getattr(times, "tz", None) for times in same or plotted}
    if len(zones) != 1 or None in zones:
        return None
    if same:
        return same[0]
    repeated = sys.modules["pandas"].Index(local).duplicated()
    return local.tz_localize(zones.pop(), ~repeated, nonexistent="shift_forward")


def _local(times: Any) -> Any:
    return times.tz_localize(None) if getattr(times, "tz", None) else times


def _without_zone(times: Any) -> list[str]:
    seconds = times.astype("datetime64[s]")
    texts: list[str] = np.datetime_as_string(
        seconds if (seconds == times).all() else times
    ).tolist()
    return texts
