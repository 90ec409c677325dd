"""Our screenshots and input beside E2B's desktop SDK's, in one sandbox that shows a page."""

import contextlib
import itertools
import statistics

import e2b_desktop
import psutil

import harness
import host
import ours
from cellbridge import CodeInterpreter
from measure import Bound, Row, medians_in_turns, settle, timed_ms

PAGE = "<title>page</title><h1>A page</h1>" + "".join(
    f"<p style='background: hsl({n * 37}, 60%, 90%)'>"
    + " ".join(str(n * word * 7919 % 99991) for word in range(1, 70))
    for n in range(1, 30)
)


def memory_mb(bridge, client):
    """Of all its processes. A page that others have too counts in part."""
    info = {"sandboxID": client.id, "envdAccessToken": "", "trafficAccessToken": ""}
    shim = psutil.Process(host.shim_pid(harness.Sandbox(bridge, info)))
    total = 0
    for process in shim.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total / 2**20


def show_page(client):
    client.filesystem.write("page.html", PAGE)
    client.desktop.open("page.html")
    harness.wait_until(lambda: client.desktop.windows()[0].title.startswith("page -"), "the page")


def start_once(bridge, isolation):
    made = []

    def to_first_screenshot():
        options = {"url": bridge.url, "api_key": bridge.api_key, "allow_internet_access": False}
        made.append(CodeInterpreter("desktop", isolation=isolation, **options))
        made[0].desktop.screenshot()

    settle()
    usable_ms = timed_ms(to_first_screenshot)
    with made[0] as client:
        bare_mb = memory_mb(bridge, client)
        browser_ms = timed_ms(lambda: show_page(client))
        client.desktop.screenshot(settle=10)
        return usable_ms, browser_ms, bare_mb, memory_mb(bridge, client)


def start_rows(bridge, isolation):
    runs = [start_once(bridge, isolation) for _ in range(3)]
    usable_ms, browser_ms, bare_mb, browser_mb = map(statistics.median, zip(*runs, strict=True))
    yield Bound(f"`{isolation}`: create, to a usable desktop", usable_ms, None, "ms")
    yield Bound(f"`{isolation}`: then a page in the browser", browser_ms, None, "ms")
    yield Bound(f"`{isolation}`: memory of the desktop", bare_mb, None, "MB")
    yield Bound(f"`{isolation}`: memory with the browser", browser_mb, None, "MB")


def race_rows(bridge):
    where = {"api_url": bridge.url, "sandbox_url": bridge.url, "api_key": bridge.api_key}
    with (
        e2b_desktop.Sandbox.create(allow_internet_access=False, timeout=900, **where) as theirs,
        CodeInterpreter.reconnect(
            theirs.sandbox_id, url=bridge.url, api_key=bridge.api_key
        ) as mine,
    ):
        show_page(mine)
        mine.desktop.screenshot(settle=10)
        shots = medians_in_turns([mine.desktop.screenshot, theirs.screenshot], 30)
        yield Row("Screenshot of a page, 1024x768", shots[0], "E2B's SDK, `scrot`", shots[1], 3)
        # xdotool waits for the pointer to move, so each click is somewhere else.
        xs = itertools.cycle(range(500, 900, 50))
        clicks = [
            lambda: mine.desktop.click(next(xs), 110),
            lambda: theirs.left_click(next(xs), 110),
        ]
        times = medians_in_turns(clicks, 30)
        yield Row("Click", times[0], "E2B's SDK, `xdotool`", times[1], 3)


def rows():
    with ours.bridge("--preload", "desktop") as bridge:
        yield from race_rows(bridge)
        for isolation in ["namespaces", "gvisor"][: 1 + harness.IS_ROOT]:
            yield from start_rows(bridge, isolation)
