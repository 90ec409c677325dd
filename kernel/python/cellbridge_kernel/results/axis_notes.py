"""What a plot forgets of its data, noted as it is made: time zones, and the unit of durations."""

import functools
from typing import Any

_DURATIONS = "cellbridge_durations"
_TIMES = "cellbridge_times"


def duration_dtypes(axis: Any) -> list[Any]:
    """The numpy dtypes of plotted durations, which matplotlib plots as bare counts."""
    return [notes[_DURATIONS] for notes in _shared(axis) if _DURATIONS in notes]


def plotted_times(axis: Any) -> list[Any]:
    """Each array of times that pandas has plotted. It plots a regular one without its zone."""
    return [times for notes in _shared(axis) for times in notes.get(_TIMES, ())]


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
                _own(axes.xaxis).setdefault(_TIMES, []).append(times.array)

    plots_module.MPLPlot.generate = note_times


def _noting_durations(method: Any) -> Any:
    @functools.wraps(method)
    def note_durations(axis: Any, data: Any) -> Any:
        dtype: Any = getattr(data, "dtype", None)
        if getattr(dtype, "kind", None) == "m":
            _own(axis).setdefault(_DURATIONS, getattr(dtype, "numpy_dtype", dtype))
        return method(axis, data)

    return note_durations


def _shared(axis: Any) -> list[dict[str, Any]]:
    axes = axis.axes
    if axis is axes.xaxis:
        return [_own(each.xaxis) for each in axes.get_shared_x_axes().get_siblings(axes)]
    return [_own(each.yaxis) for each in axes.get_shared_y_axes().get_siblings(axes)]


def _own(axis: Any) -> dict[str, Any]:
    # Clearing an axis replaces its callbacks, and the notes must go then too. They are pickled with
    # the figure, so they hold no type of ours.
    notes: dict[str, Any] = vars(axis.callbacks)
    return notes
