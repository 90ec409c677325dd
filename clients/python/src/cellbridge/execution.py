"""All that one cell produced."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from . import _rendering
from .results import OutputMessage, Result


@dataclass(slots=True)
class Logs:
    stdout: list[OutputMessage]
    stderr: list[OutputMessage]


@dataclass(slots=True)
class ExecutionError:
    """The cell's exception, or the bridge's account of why it ended, such as `OutOfMemory`."""

    name: str
    value: str
    traceback: str


@dataclass(slots=True)
class ChangedFile:
    path: str
    size: int


@dataclass(slots=True)
class NotKept:
    """Something that a checkpoint could not hold. With no name, the reason says what it is."""

    name: str | None
    reason: str

    @classmethod
    def from_rows(cls, rows: Iterable[Mapping[str, Any]]) -> list["NotKept"]:
        return [cls(row.get("name"), row["reason"]) for row in rows]


@dataclass(slots=True)
class Execution(_rendering.HasOrigin):
    id: str
    kernel_id: str = ""
    execution_count: int | None = None
    # Text and results, in the order that they came.
    outputs: list[OutputMessage | Result] = field(default_factory=list)
    error: ExecutionError | None = None
    # What became of the kernel's variables. If restored, they are as they were after the cell
    # numbered `restored_to`, but for those in `not_kept`, and state inside libraries starts afresh.
    variables: Literal["kept", "restored", "lost"] = "kept"
    restored_to: int | None = None
    not_kept: list[NotKept] = field(default_factory=list)
    # More than that list holds, if it was cut.
    not_kept_total: int = 0
    # The same in words, if the cell ran after that had happened. Else its error tells.
    notice: str | None = None
    # What the cell made or changed in the working folder, and whether that is all of it.
    files: list[ChangedFile] = field(default_factory=list)
    files_are_complete: bool = True
    # Output past the bridge's limit for one execution.
    omitted_bytes: int = 0
    duration_ms: float | None = None

    @property
    def results(self) -> list[Result]:
        return [output for output in self.outputs if isinstance(output, Result)]

    @property
    def logs(self) -> Logs:
        messages = [output for output in self.outputs if isinstance(output, OutputMessage)]
        return Logs(
            stdout=[message for message in messages if not message.is_stderr],
            stderr=[message for message in messages if message.is_stderr],
        )

    @property
    def stdout(self) -> str:
        return "".join(self.logs.stdout)

    @property
    def stderr(self) -> str:
        return "".join(self.logs.stderr)

    @property
    def text(self) -> str | None:
        """The text of the cell's value, if it has one."""
        for output in reversed(self.outputs):
            if isinstance(output, Result) and output.is_main_result:
                return output.text
        return None

    @property
    def images(self) -> list[Result]:
        return [result for result in self.results if result.image_format]

    def save_images(self, folder: str | os.PathLike[str] = ".") -> list[Path]:
        """Writes each image as figure-N with its extension, overwriting nothing."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        numbers = itertools.count(1)
        saved = []
        for image in self.images:
            paths = (Path(folder, f"figure-{number}.{image.image_format}") for number in numbers)
            saved.append(image.save(next(path for path in paths if not path.exists())))
        return saved

    def to_llm(self, max_chars: int = 4000) -> str:
        """Plain text for a language model, of at most `max_chars`. What is left out is marked.

        The bridge renders it, so that must be running. The sandbox need not be.
        """
        return str(self._render(max_chars, wants_images=False)["text"]).removesuffix("\n")

    def to_llm_content(self, max_chars: int = 4000) -> list[dict[str, str]]:
        """The same for a model that sees images: a text and then images, as MCP has them."""
        rendering = self._render(max_chars, wants_images=True)
        images = [{"type": "image", **image} for image in rendering["images"]]
        return [{"type": "text", "text": rendering["text"]}, *images]

    def _render(self, max_chars: int, wants_images: bool) -> Any:
        origin = getattr(self, "_origin", _rendering.Origin())
        return _rendering.render(origin, self._events(wants_images), max_chars, wants_images)

    def _events(self, wants_images: bool) -> Iterator[dict[str, Any]]:
        if self.execution_count is not None:
            yield {"type": "number_of_executions", "execution_count": self.execution_count}
        yield from (_rendering.output_event(output, wants_images) for output in self.outputs)
        if self.error:
            yield {"type": "error", **asdict(self.error)}
        yield {
            "type": "end_of_execution",
            "variables": self.variables,
            "restored_to": self.restored_to,
            "not_kept": [asdict(loss) for loss in self.not_kept],
            "not_kept_total": self.not_kept_total,
            "notice": self.notice,
            "files": [asdict(file) for file in self.files],
        }
