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


def screenshot() -> "Image":
    """The whole screen, which shows as a cell's result. Its `data` is a PNG."""
    from IPython.display import Image

    return Image(_call("screenshot")[1], format="png")  # type: ignore[no-untyped-call]


def _browser_socket_url() -> str | None:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"{_BROWSER_URL}/json/version", timeout=_BROWSER_TIMEOUT_S) as reply:
            return str(json.load(reply)["webSocketDebuggerUrl"])
    except OSError:
        return None


def browser_url() -> str:
    """Opens the visible browser if need be, and gives the address for `connect_over_cdp`."""
    _call("start")
    if person_has_controls():
        raise DesktopError("a person has the controls of the desktop: wait until they hand back")
    if not _browser_socket_url():
        _call("actions", actions=[{"type": "launch", "application": "chromium"}])
    deadline = time.monotonic() + _BROWSER_TIMEOUT_S
    while not (url := _browser_socket_url()):
        if time.monotonic() > deadline:
            raise DesktopError(f"the browser did not answer at {_BROWSER_URL}")
        time.sleep(0.05)
    return url


async def page() -> "Page":
    """Playwright's page for the tab that is on the screen, with all that browser's logins."""
    from playwright.async_api import async_playwright

    global _browser
    url = await asyncio.to_thread(browser_url)
    if _browser is None or not _browser.is_connected():
        chromium = (
            _browser.browser_type if _browser else (await async_playwright().start()).chromium
        )
        # By default Playwright would take the downloads, and have every tab claim to be in front.
        _browser = await chromium.connect_over_cdp(url, no_defaults=True)
    context = _browser.contexts[0]
    for tab in reversed(context.pages):
        if await tab.evaluate("document.visibilityState") == "visible":
            return tab
    return await context.new_page()


def save_cookies() -> None:
    """Has the browser write its cookies to disk, which it otherwise does every 30 seconds."""
    from websockets.sync.client import connect

    if url := _browser_socket_url():
        # It writes them out after any deletion, and no site has this name.
        nothing = {"origin": "http://nothing.invalid", "storageTypes": "cookies"}
        with connect(url, proxy=None) as browser:
            browser.send(json.dumps({"id": 1, "method": "Target.getTargets"}))
            targets = json.loads(browser.recv())["result"]["targetInfos"]
        for target in [each for each in targets if each["type"] == "page"][:1]:
            with connect(
                f"ws://127.0.0.1:9222/devtools/page/{target['targetId']}", proxy=None
            ) as tab:
                tab.send(
                    json.dumps({"id": 1, "method": "Storage.clearDataForOrigin", "params": nothing})
                )
                tab.recv()
