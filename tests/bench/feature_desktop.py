"""Typing in several scripts into a page, and a screenshot of that."""

import contextlib
from functools import partial

from cellbridge import CodeInterpreter
from desktops import await_title
from feature_inputs import vocabulary
from feature_trials import SEED, compare, teams
from measure import timed

# Its title is the sum of the code points in the field, each times its place.
PAGE = """<meta charset=utf-8><title>sum 0</title>
<textarea autofocus spellcheck=false rows=30 cols=90 oninput="document.title = 'sum ' +
  [...value].reduce((sum, each, n) => sum + (n + 1) * each.codePointAt(0), 0)"></textarea>"""


def type_and_look(desktop, text):
    desktop.type(text)
    return desktop.screenshot()


def typing(client, count):
    text = " ".join(vocabulary(SEED))[:count]
    while True:
        taken_ms, screenshot = timed(partial(type_and_look, client.desktop, text))
        assert screenshot.png.startswith(b"\x89PNG")
        await_title(client, f"sum {sum(n * ord(each) for n, each in enumerate(text, 1))}")
        client.desktop.press("ctrl+a")
        client.desktop.press("BackSpace")
        await_title(client, "sum 0")
        yield taken_ms


def rows():
    with teams("--preload", "desktop") as both, contextlib.ExitStack() as stack:
        clients = []
        for team in both:
            options = {"url": team.url, "api_key": team.api_key, "allow_internet_access": False}
            clients.append(client := stack.enter_context(CodeInterpreter("desktop", **options)))
            client.filesystem.write("page.html", PAGE)
            client.desktop.open("page.html")
            await_title(client, "sum 0")
            client.desktop.screenshot(settle=10)
        work = "the desktop: type {} characters, and take a screenshot"
        yield from compare(work, 30, typing, clients, count=1)
