"""Has the bridge render an execution for a model, from the events that the client kept."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from ._api import Api, ConnectionOptions, Json, with_query
from ._http import Request
from ._io import BlockingIo, run_to_end
from .results import OutputMessage, Result

MIN_CHARS = 200
_SHOWN = (
    "text",
    "svg",
    "png",
    "jpeg",
    "pdf",
    "html",
    "markdown",
    "latex",
    "json",
    "javascript",
    "extra",
)


@dataclass(frozen=True)
class Origin:
    """Where an execution ran. With no address, it is the bridge that a new client would find."""

    url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    sandbox_id: str | None = None
    isolation: str | None = None
    reconnect_timeout: float = 0

    def __deepcopy__(self, memo: object) -> "Origin":
        return self

    def __reduce__(self) -> tuple[object, ...]:
        """A saved execution must not hold the key."""
        return Origin, (self.url, None, self.sandbox_id, self.isolation)


class HasOrigin:
    """Keeps the origin out of a dataclass's fields, which are plain data."""

    __slots__ = ("_origin",)
    _origin: Origin

    def _set_origin(self, origin: Origin) -> None:
        self._origin = origin


def output_event(output: OutputMessage | Result, wants_images: bool) -> Json:
    if isinstance(output, OutputMessage):
        return {"type": "stderr" if output.is_stderr else "stdout", "text": output}
    event: Json = {"type": "result", "is_main_result": output.is_main_result}
    event |= {name: value for name in _SHOWN if (value := getattr(output, name)) is not None}
    event["chart"] = output.raw.get("chart")
    if not wants_images:
        event |= {name: "" for name in ("png", "jpeg", "pdf") if name in event}
    return event


def render(origin: Origin, events: Iterable[Json], max_chars: int, wants_images: bool) -> Json:
    """Blocks, in the asyncio client too."""
    if max_chars < MIN_CHARS:
        raise ValueError(f"max_chars must be at least {MIN_CHARS}")
    target = with_query(
        "/render",
        max_chars=max_chars,
        images=json.dumps(wants_images),
        sandbox=origin.sandbox_id,
        isolation=origin.isolation,
    )
    body = "\n".join(json.dumps(event, separators=(",", ":")) for event in events).encode()
    options = ConnectionOptions(
        url=origin.url, api_key=origin.api_key, reconnect_timeout=origin.reconnect_timeout
    )
    api = Api(BlockingIo(), options, has_answered=True)
    try:
        return run_to_end(api.fetch(Request("POST", target, body, {})))
    finally:
        api.close()
