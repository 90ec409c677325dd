"""The parts of an execution as compact, bounded text for a language model."""

import itertools
import re
from collections.abc import Iterator

from .charts import Bar, Box, Chart, Series, Slice
from .results import OutputMessage, Result

MIN_CHARS = 200
_MAX_LISTED = 12
_TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def fit(sections: list[str], max_chars: int) -> str:
    """Joins them, sharing the room so that a flood in one cannot push out another."""
    if max_chars < MIN_CHARS:
        raise ValueError(f"max_chars must be at least {MIN_CHARS}")
    sections = [section for section in sections if section] or ["[no output]"]

    room = max_chars - (len(sections) - 1)
    shortest_first = sorted(range(len(sections)), key=lambda index: len(sections[index]))
    for done, index in enumerate(shortest_first):
        sections[index] = _shorten(sections[index], room // (len(sections) - done))
        room -= len(sections[index])
    return "\n".join(sections)


def _shorten(text: str, limit: int) -> str:
    """Keeps the start and the end."""
    if len(text) <= limit:
        return text
    marker = "\n[{:,} characters left out]\n"
    kept = limit - len(marker.format(len(text)))
    head, tail = text[: kept // 2], text[len(text) - (kept - kept // 2) :]
    return head + marker.format(len(text) - kept) + tail


def _as_seen(text: str) -> str:
    """Without colours, and with only the last state of a line that was redrawn."""
    text = _TERMINAL_CODES.sub("", text).rstrip("\n")
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def _is_value(output: OutputMessage | Result) -> bool:
    return isinstance(output, Result) and output.is_main_result


def _kind(output: OutputMessage | Result) -> str:
    if isinstance(output, Result):
        return "display"
    return "stderr" if output.is_stderr else "stdout"


def outputs_text(outputs: list[OutputMessage | Result]) -> str:
    parts: list[str] = []
    shown = itertools.filterfalse(_is_value, outputs)
    for kind, run in itertools.groupby(shown, _kind):
        pieces = (_describe(one) + "\n" if isinstance(one, Result) else one for one in run)
        needs_heading = kind == "stderr" or (kind == "stdout" and parts)
        parts.append((f"[{kind}]\n" if needs_heading else "") + _as_seen("".join(pieces)))
    return "\n".join(parts)


def value_text(results: list[Result]) -> str:
    return "\n".join(_describe(result) for result in results if result.is_main_result)


def _describe(result: Result) -> str:
    if result.image_format:
        about = f": {_describe_chart(result.chart)}" if result.chart else ""
        return f"[{result.image_format} image{about}]"
    return result.markdown or result.text or f"[{', '.join(result.formats())}]"


def listed(items: Iterator[str], count: int) -> str:
    more = f", and {count - _MAX_LISTED:,} more" if count > _MAX_LISTED else ""
    return ", ".join(itertools.islice(items, _MAX_LISTED)) + more


def _describe_chart(chart: Chart) -> str:
    facts = [f"{chart.type} chart" + (f" {chart.title!r}" if chart.title else "")]
    facts += [
        f"{axis}: {label}" for axis, label in (("x", chart.x_label), ("y", chart.y_label)) if label
    ]
    is_grouped = len({bar.group for bar in chart.elements if isinstance(bar, Bar)}) > 1
    elements = (_describe_element(element, is_grouped) for element in chart.elements)
    facts.append(listed(elements, len(chart.elements)))
    facts += [f"with {_describe_chart(overlay)}" for overlay in chart.overlays]
    return "; ".join(filter(None, facts))


def _describe_element(element: Series | Bar | Slice | Box | Chart, is_grouped: bool) -> str:
    match element:
        case Series():
            return f"{element.label} ({len(element.points):,} points)"
        case Bar():
            group = f"/{element.group}" if is_grouped else ""
            return f"{element.label}{group}={element.value}"
        case Slice():
            return f"{element.label}={element.angle / 360:.1%}"
        case Box():
            return f"{element.label} (median {element.median})"
        case Chart():
            return f"({_describe_chart(element)})"


def error_text(name: str, value: str, traceback: str) -> str:
    traceback = _as_seen(traceback)
    ending = "" if name in traceback else f"\n{name}: {value}"
    return f"[error]\n{(traceback + ending).strip()}"
