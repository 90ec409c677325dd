"""The screen, mouse and keyboard of a sandbox that has a desktop."""

import os
import struct
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from ._api import Json, milliseconds, with_query, without_none
from ._http import Request
from ._session import Session
from .errors import DeadlineError

Button: TypeAlias = Literal["left", "middle", "right"]
Direction: TypeAlias = Literal["up", "down", "left", "right"]

_PNG_SIZE_OFFSET = 16
_CONTROLS_CHECK_S = 0.25


@dataclass(slots=True)
class Screenshot:
    """The whole screen with the pointer, a pixel for each of the coordinates that input takes."""

    png: bytes = field(repr=False)
    width: int
    height: int
    person_has_controls: bool
    # The desktop has been started again since the last call, so its earlier windows are gone.
    restarted: bool

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self.png)

    def _repr_png_(self) -> bytes:
        return self.png


@dataclass(slots=True)
class Window:
    id: int
    title: str
    application: str
    x: int
    y: int
    width: int
    height: int
    active: bool

    @classmethod
    def from_row(cls, row: Json) -> "Window":
        return cls(**{name: row[name] for name in cls.__annotations__})


class AsyncDesktop:
    """The first call starts the desktop. Input raises `PersonHasControlsError` while a person has
    taken over, and is never sent twice."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def screenshot(self, *, settle: float = 0) -> Screenshot:
        """With `settle`, it first waits up to that many seconds for the picture to stand still."""
        target = with_query("/desktop/screenshot", settle_ms=milliseconds(settle))
        request = Request("GET", target, b"", self._session.headers())
        with await self._session.api.send(request) as response:
            png = await response.read()
        width, height = struct.unpack_from(">II", png, _PNG_SIZE_OFFSET)
        is_persons = response.header("Cellbridge-Controls") == "person"
        restarted = response.header("Cellbridge-Desktop-Restarted") == "true"
        return Screenshot(png, width, height, is_persons, restarted)

    async def act(self, actions: Sequence[Mapping[str, object]]) -> None:
        """Several of the API's actions in one request, with no other caller's in between."""
        fields = {"actions": [dict(action) for action in actions]}
        await self._session.call("POST", "/desktop/actions", fields, repeatable=False)

    async def _do(self, kind: str, **fields: object) -> None:
        await self.act([{"type": kind, **without_none(fields)}])

    async def move(self, x: int, y: int) -> None:
        await self._do("move", x=x, y=y)

    async def click(
        self,
        x: int | None = None,
        y: int | None = None,
        *,
        button: Button = "left",
        count: int = 1,
        keys: str | None = None,
    ) -> None:
        """With no place, it clicks where the pointer is. `keys` are held down meanwhile."""
        await self._do("click", x=x, y=y, button=button, count=count, keys=keys)

    async def drag(self, x: int, y: int, to_x: int, to_y: int, *, keys: str | None = None) -> None:
        await self._do("drag", x=x, y=y, to_x=to_x, to_y=to_y, keys=keys)

    async def scroll(
        self,
        direction: Direction = "down",
        amount: int = 3,
        *,
        x: int | None = None,
        y: int | None = None,
    ) -> None:
        """Turns the wheel by `amount` notches."""
        await self._do("scroll", direction=direction, amount=amount, x=x, y=y)

    async def type(self, text: str) -> None:
        """Types text in any script, and returns once the program has read it."""
        await self._do("type", text=text)

    async def press(self, keys: str, *, count: int = 1) -> None:
        """A key such as "enter", or several at once, such as "ctrl+shift+t"."""
        await self._do("press", keys=keys, count=count)

    async def open(self, target: str) -> None:
        """Shows a URL, or a file or folder of the sandbox, and returns once its window is up."""
        await self._do("open", target=target)

    async def launch(self, application: str, target: str | None = None) -> None:
        """Starts "chromium", "xfce4-terminal", "thunar" or another that has a desktop file."""
        await self._do("launch", application=application, target=target)

    async def focus(self, window: Window | int) -> None:
        await self._do("focus", window=window.id if isinstance(window, Window) else window)

    async def windows(self) -> list[Window]:
        """From the front to the back. It does not start the desktop."""
        status = await self._session.call("GET", "/desktop")
        return list(map(Window.from_row, status["windows"]))

    async def person_has_controls(self) -> bool:
        controls = await self._session.call("GET", "/desktop/controls")
        return bool(controls["holder"] == "person")

    async def wait_for_controls(self, timeout: float | None = None) -> None:
        """Returns once no person has the controls."""
        started = time.monotonic()
        while await self.person_has_controls():
            if timeout is not None and time.monotonic() - started >= timeout:
                raise DeadlineError(f"a person still has the controls after {timeout:g} s")
            await self._session.api.io.sleep(_CONTROLS_CHECK_S)
