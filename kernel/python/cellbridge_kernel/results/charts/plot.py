"""One set of axes being read: its labels, its legend, and the artists not yet accounted for."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import Collection
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ..chart_format import Chart, unit_in
from ..encoding import valid_text
from .scales import Scale


class Plot:
    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.x = Scale(axes.xaxis)
        self.y = Scale(axes.yaxis)
        self._claimed: set[Artist] = set()

    def unclaimed(self) -> list[Any]:
        """The visible data artists that no reader has taken, in the order they were added."""
        data = {*self.axes.lines, *self.axes.patches, *self.axes.collections} - self._claimed
        return [each for each in self.axes.get_children() if each in data and each.get_visible()]

    def claim(self, artists: Iterable[Artist]) -> None:
        self._claimed.update(artists)

    def chart(self, kind: str, elements: list[Any]) -> Chart:
        titles = (self.axes.get_title(), self.axes.get_title("left"), self.axes.get_title("right"))
        title = next((valid_text(title) for title in titles if title), None)
        return {"type": kind, "title": title, "elements": elements}

    def chart_2d(self, kind: str, elements: list[Any], *, horizontal: bool = False) -> Chart:
        """In a horizontal chart `x` still describes the categories, and `y` the values."""
        sides = [(self.axes.get_xlabel(), self.x), (self.axes.get_ylabel(), self.y)]
        chart = self.chart(kind, elements)
        for name, (text, scale) in zip("yx" if horizontal else "xy", sides, strict=True):
            label = valid_text(text)
            chart[f"{name}_label"] = label or None
            chart[f"{name}_unit"] = scale.unit or unit_in(label)
        return chart

    def name_of(self, artist: Artist) -> str | None:
        """The artist's own label, or else that of the legend entry that looks like it."""
        names = self.legend
        return own_label(artist) or names.get(_colour(artist)) or names.get(_stroke(artist))

    @cached_property
    def legend(self) -> dict[str | None, str | None]:
        """Legend texts by colour and by stroke; None for one that several entries share."""
        entries: dict[str | None, str | None] = {}
        legend = self.axes.get_legend() or next(iter(self.axes.figure.legends), None)
        if legend is not None:
            # matplotlib 3.7 renamed it.
            name = "legend_handles" if hasattr(legend, "legend_handles") else "legendHandles"
            for handle, text in zip(getattr(legend, name), legend.get_texts(), strict=False):
                for look in filter(None, (_colour(handle), _stroke(handle))):
                    entries[look] = None if look in entries else valid_text(text.get_text())
        return entries


def own_label(artist: Any) -> str | None:
    label = str(artist.get_label() or "")
    return valid_text(label) if label and not label.startswith("_") else None


def _stroke(artist: Any) -> str | None:
    if not isinstance(artist, Line2D):
        return None
    dashes = artist._unscaled_dash_pattern  # type: ignore[attr-defined]
    return f"{_colour(artist)} {dashes} {artist.get_marker()}"


def _colour(artist: Artist | None) -> str | None:
    if isinstance(artist, Line2D):
        is_marker = artist.get_linestyle() == "None"
        return to_hex(artist.get_markerfacecolor() if is_marker else artist.get_color())
    if isinstance(artist, Patch):
        return to_hex(artist.get_facecolor() if artist.get_fill() else artist.get_edgecolor())
    if isinstance(artist, Collection):
        colours: Any = artist.get_facecolor()
        return to_hex(colours[0]) if len(colours) == 1 else None
    return None
