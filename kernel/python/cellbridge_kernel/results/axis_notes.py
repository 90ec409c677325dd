"""What a plot forgets of its data, noted as it is made: time zones, and the unit of durations."""

import dataclasses
import functools
from typing import Any


@dataclasses.dataclass
class Notes:
    # The numpy dtype of the first durations on the axis, which matplotlib plots as bare counts.
    durations: Any = None
    # Each array of times that pandas has plotted. A regular one is plotted without its zone.
    times: list[Any] = dataclasses.field(default_factory=list)


def of(axis: Any) -> list[Notes]:
    """The notes of `axis`, and of those that share its limits."""
    return [_own(each) for each in axis._get_shared_axis()]


def watch_matplotlib(axis_module: Any) -> None:
    # seaborn shows its data only to the second.
    for name in ("update_units", "convert_units"):
        setattr(axis_module.Axis, name, _noting_durations(getattr(axis_module.Axis, name)))


def watch_pandas(plots_module: Any) -> None:
    generate = plots_module.MPLPlot.generate

    @functools.wraps(generate)
    def note_times(plot: Any) -> None:
        generate(plot)
        is_scatter = isinstance(plot, plots_module.ScatterPlot)
        times = plot.data[plot.x] if is_scatter else plot.data.index
        if times.ndim == 1 and times.dtype.kind == "M":
            for axes in plot.axes:
                _own(axes.xaxis).times.append(times.array)

    plots_module.MPLPlot.generate = note_times


def _noting_durations(method: Any) -> Any:
    @functools.wraps(method)
    def note_durations(axis: Any, data: Any) -> Any:
        dtype: Any = getattr(data, "dtype", None)
        if getattr(dtype, "kind", None) == "m" and _own(axis).durations is None:
            _own(axis).durations = getattr(dtype, "numpy_dtype", dtype)
        return method(axis, data)

    return note_durations


def _own(axis: Any) -> Notes:
    # Clearing an axis replaces its callbacks, and the notes must go then too.
    notes: Notes = vars(axis.callbacks).setdefault("cellbridge_notes", Notes())
    return notes
