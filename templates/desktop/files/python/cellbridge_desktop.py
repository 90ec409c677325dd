"""The sandbox's desktop, for its own cells.

page = await cellbridge_desktop.page()
await page.goto("https://example.com")
cellbridge_desktop.screenshot()
"""

import asyncio
import json
import socket
import struct
import time
import urllib.request
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from IPython.display import Image
    from playwright.async_api import Browser, Page

_BROWSER_URL = "http://127.0.0.1:9222"
_BROWSER_TIMEOUT_S = 60
# As in lib/ipc/frame.h.
_INIT_SOCKET = "\0cellbridge-sudo"
_HEADER = struct.Struct("=IHH")
_JSON, _DATA, _END, _ERROR = 1, 2, 3, 4
_REFUSALS = {
    "person_has_controls": "a person has the controls of the desktop: wait until they hand back",
    "desktop_restarted": "the desktop was started again, so nothing was done: look at it first",
}

_browser: "Browser | None" = None


class DesktopError(RuntimeError):
    """The desktop could not do as it was asked."""


def _call(name: str, **fields: object) -> tuple[Any, bytes]:
    request = json.dumps({"op": "desktop", "call": name, **fields}).encode()
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.connect(_INIT_SOCKET)
        connection.sendall(_HEADER.pack(len(request), _JSON, 0) + request)
        data = b""
        while header := replies.read(_HEADER.size):
            length, kind, _ = _HEADER.unpack(header)
            payload = replies.read(length)
            if kind == _END:
                return json.loads(payload), data
            if kind == _ERROR:
                raise DesktopError(payload[1:].decode(errors="replace"))
            data += payload
    raise DesktopError("the desktop ended before it answered")


def person_has_controls() -> bool:
    """Whether a person has taken over in the console. Playwright does not notice that itself."""
    return bool(_call("status")[0]["personHasControls"])


def act(*actions: dict[str, object]) -> None:
    """Uses the mouse and keyboard, as in `act({"type": "press", "keys": "enter"})`."""
    if refusal := _call("actions", actions=actions)[0].get("refusal"):
        raise DesktopError(_REFUSALS[refusal])


def screenshot() -> "Image":
    """The whole screen, which shows as a cell's result. Its `data` is a PNG."""
    from IPython.display import Image

    return Image(_call("screenshot")[1], format="png")


def _ask_browser(path: str) -> Any:
    """None if the browser is not running."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{_BROWSER_URL}/json/{path}", timeout=_BROWSER_TIMEOUT_S) as reply:
            return json.load(reply)
    except OSError:
        return None


def _tabs() -> list[Any]:
    """The one that was used last comes first."""
    return [target for target in _ask_browser("list") or [] if target["type"] == "page"]


def browser_url() -> str:
    """Opens the visible browser if need be, and gives the address for `connect_over_cdp`."""
    _call("start")
    if person_has_controls():
        raise DesktopError(_REFUSALS["person_has_controls"])
    if not _tabs():
        act({"type": "launch", "application": "chromium"})
    deadline = time.monotonic() + _BROWSER_TIMEOUT_S
    while not _tabs():
        if time.monotonic() > deadline:
            raise DesktopError(f"the browser did not answer at {_BROWSER_URL}")
        time.sleep(0.05)
    return str(_ask_browser("version")["webSocketDebuggerUrl"])


async def page() -> "Page":
    """Playwright's page for the tab that is on the screen, with all that browser's logins."""
    from playwright.async_api import async_playwright

    global _browser
    url = await asyncio.to_thread(browser_url)
    if _browser is None or not _browser.is_connected():
        chromium = (
            _browser.browser_type if _browser else (await async_playwright().start()).chromium
        )
        # By default Playwright would take the downloads for itself.
        _browser = await chromium.connect_over_cdp(url, no_defaults=True)
    context = _browser.contexts[0]
    in_front = [tab["id"] for tab in (await asyncio.to_thread(_tabs))[:1]]
    for tab in context.pages:
        session = await context.new_cdp_session(tab)
        target = await session.send("Target.getTargetInfo")
        await session.detach()
        if target["targetInfo"]["targetId"] in in_front:
            return tab
    return await context.new_page()


def save_cookies() -> None:
    """Has the browser write its cookies to disk, which it otherwise does every 30 seconds."""
    from websockets.sync.client import connect

    # It writes them out after any deletion, and no site has this name.
    nothing = {"origin": "http://nothing.invalid", "storageTypes": "cookies"}
    for tab in _tabs()[:1]:
        with connect(tab["webSocketDebuggerUrl"], proxy=None) as page:
            page.send(
                json.dumps({"id": 1, "method": "Storage.clearDataForOrigin", "params": nothing})
            )
            page.recv()
