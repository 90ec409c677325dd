"""What a cell puts out: pieces of text, and results in all the formats that they came in."""

import base64
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from .charts import Chart, parse_chart
from .errors import CellbridgeError

# Each field's MIME type and file extensions.
_FORMATS: dict[str, tuple[str, tuple[str, ...]]] = {
    "png": ("image/png", (".png",)),
    "jpeg": ("image/jpeg", (".jpg", ".jpeg")),
    "svg": ("image/svg+xml", (".svg",)),
    "pdf": ("application/pdf", (".pdf",)),
    "html": ("text/html", (".html", ".htm")),
    "markdown": ("text/markdown", (".md",)),
    "latex": ("text/latex", (".tex",)),
    "javascript": ("application/javascript", (".js",)),
    "text": ("text/plain", (".txt",)),
}
_BASE64_FORMATS = ("png", "jpeg", "pdf")
_IMAGE_FORMATS = ("png", "jpeg", "svg", "pdf")
_INERT_FORMATS = ("png", "jpeg", "text")
_PLAIN_FIELDS = frozenset((*_FORMATS, "json", "data", "extra", "is_main_result"))

ReadFile = Callable[[str], bytes]


class OutputMessage(str):
    """A piece of standard output or error. It need not be exactly one line."""

    is_stderr: bool
    # Nanoseconds since the epoch.
    timestamp: int

    @property
    def line(self) -> str:
        return str(self)


@dataclass(slots=True)
class Table:
    """What `Result.data` cannot say of a DataFrame."""

    # The rows of a query that was too large to run to its end are None.
    shape: tuple[int | None, int]
    # The original labels, of which the keys of `data` are unique text forms.
    columns: list[Any]
    # The row labels, as one (name, values) for each level. Empty for plain row numbers.
    index: list[tuple[str | None, list[Any]]]
    # Why `data` was left out, if it was.
    omitted: str | None
    # Infinity is None in `data`. By column, its rows: {"positive": [0, 4], "negative": []}.
    infinities: dict[str, dict[str, list[int]]] = field(default_factory=dict)
    # The same for the index, by the position of the level.
    index_infinities: dict[int, dict[str, list[int]]] = field(default_factory=dict)


class _HasReader:
    """Keeps the way to the sandbox out of `vars(result)`, which is plain data."""

    __slots__ = ("_read_file",)


@dataclass(repr=False)
class Result(_HasReader):
    """A cell's value, or something that it displayed. `png`, `jpeg` and `pdf` are base64."""

    text: str | None = None
    html: str | None = None
    markdown: str | None = None
    svg: str | None = None
    png: str | None = None
    jpeg: str | None = None
    pdf: str | None = None
    latex: str | None = None
    javascript: str | None = None
    json: Any = None
    # A DataFrame, as {column: [values]}.
    data: dict[str, list[Any]] | None = None
    # Other formats, by MIME type.
    extra: dict[str, Any] = field(default_factory=dict)
    is_main_result: bool = False
    # The event as the bridge sent it.
    raw: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_event(cls, event: dict[str, Any], read_file: ReadFile | None = None) -> "Result":
        result = cls(raw=event, **{name: event[name] for name in event.keys() & _PLAIN_FIELDS})
        object.__setattr__(result, "_read_file", read_file)
        return result

    def __getstate__(self) -> dict[str, Any]:
        """The way to the sandbox holds its credentials, and so is not pickled."""
        return vars(self)

    @cached_property
    def chart(self) -> Chart | None:
        return parse_chart(self.raw["chart"]) if self.raw.get("chart") else None

    @cached_property
    def table(self) -> Table | None:
        if not (about := self.raw.get("table")):
            return None
        levels = about.get("index") or ()
        rows, columns = about["shape"]
        return Table(
            (rows, columns),
            about.get("columns", []),
            [(level["name"], level["values"]) for level in levels],
            about.get("omitted"),
            about.get("infinities", {}),
            {n: level["infinities"] for n, level in enumerate(levels) if "infinities" in level},
        )

    def to_arrow(self) -> Any:
        """The table as it was when it was shown, as a `pyarrow.Table`.

        The first call fetches it from the sandbox, and blocks even in the asyncio client.
        """
        return self._arrow

    def to_pandas(self) -> Any:
        """The same as a new DataFrame, with its dtypes, index and column labels."""
        from . import _arrow

        return _arrow.to_pandas(self._arrow)

    @cached_property
    def _arrow(self) -> Any:
        file = (self.raw.get("table") or {}).get("arrow")
        if not file:
            raise ValueError(
                f"this result is no table from a Python cell that this client ran with "
                f"arrow=True; it has {', '.join(self.formats())}"
            )
        if "omitted" in file:
            raise CellbridgeError(f"the table was not kept: {file['omitted']}")
        read_file: ReadFile | None = getattr(self, "_read_file", None)
        if read_file is None:
            raise ValueError("a copy of a result cannot fetch its table; call to_arrow() first")
        from . import _arrow

        return _arrow.read(read_file(file["path"]))

    def formats(self) -> list[str]:
        own = [name for name in (*_FORMATS, "json", "data") if getattr(self, name) is not None]
        return own + [name for name in ("chart", "table") if self.raw.get(name)] + list(self.extra)

    @property
    def image_format(self) -> str | None:
        """The first of png, jpeg, svg and pdf that it has."""
        return next((name for name in _IMAGE_FORMATS if getattr(self, name)), None)

    def content(self, format: str) -> bytes:
        """One format, as the bytes of a file."""
        value: str | None = getattr(self, format) if format in _FORMATS else None
        if value is None:
            raise ValueError(f"this result has no {format}; it has {', '.join(self.formats())}")
        return base64.b64decode(value) if format in _BASE64_FORMATS else value.encode()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Writes the format that the file's extension names."""
        path = Path(path)
        for name, (_, extensions) in _FORMATS.items():
            if path.suffix.lower() in extensions:
                path.write_bytes(self.content(name))
                return path
        raise ValueError(f"no format has the extension of {path.name!r}")

    def show(self) -> None:
        """Opens the PNG or JPEG in this machine's viewer."""
        import webbrowser

        # Never SVG or HTML: a sandbox's scripts must not run outside it.
        format = "jpeg" if self.jpeg and not self.png else "png"
        content = self.content(format)
        with tempfile.NamedTemporaryFile(suffix=f".{format}", delete=False) as file:
            file.write(content)
        webbrowser.open(Path(file.name).as_uri())

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """Lets a Jupyter notebook show it, in the formats that cannot hold a script."""
        values = {_FORMATS[name][0]: getattr(self, name) for name in _INERT_FORMATS}
        return {mime: value for mime, value in values.items() if value is not None}

    def __str__(self) -> str:
        return self.text or ""

    def __repr__(self) -> str:
        return f"Result({self.text!r:.80}, formats={self.formats()})"
