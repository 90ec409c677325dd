"""What the console's tests share."""

import contextlib
import socket

import pytest
from playwright.sync_api import expect

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
PHONE = {"width": 360, "height": 700}
HAS_PICTURE = "canvas => canvas.getContext('2d').getImageData(9, 9, 1, 1).data[3] > 0"
SLEEP = "import time; print('working'); time.sleep(999)"


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def sign_in(page, bridge, sandbox=None, key=None):
    page.goto(f"{bridge.url}/console#{sandbox.path if sandbox else '/'}")
    page.get_by_label("API key").fill(key or bridge.api_key)
    button(page, "Sign in").click()


def run_cell(page, code):
    page.get_by_label("Code").fill(code)
    expect(button(page, "Run")).to_be_enabled()
    page.get_by_label("Code").press("Shift+Enter")
    expect(page.get_by_label("Code")).to_have_value("")


def start(sandbox, code, **fields):
    """Sends a cell as an agent would, and does not wait for it."""
    with sandbox.stream(code, detach=True, **fields) as stream:
        stream.until("execution")


def show(sandbox, *bundles):
    sandbox.run(f"for bundle in {bundles!r}: display(bundle, raw=True)")


def frame_of(page, position=0):
    """Frames load when they come near the screen."""
    element = page.locator("iframe").nth(position)
    element.scroll_into_view_if_needed()
    return element.content_frame


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def show_rich_outputs(sandbox):
    """Markdown, LaTeX, a Plotly chart and an Altair chart."""
    markdown = "*it* costs $5 and $9, or $a_1$\n\n> quote\n\n- one\n  - [two](http://127.0.0.1:1/x)"
    bars = [{"type": "bar", "x": ["Oslo", "Rome"], "y": [1, 2]}]
    doubled = {"calculate": "datum.n * 2", "as": "twice"}
    altair = {"data": {"values": [{"n": 21}]}, "transform": [doubled], "mark": "text"}
    altair["encoding"] = {"text": {"field": "twice"}}
    show(
        sandbox,
        {"text/markdown": markdown},
        {"text/latex": r"$\displaystyle \frac{1}{3}$"},
        {"application/vnd.plotly.v1+json": {"data": bars, "layout": {"height": 200}}},
        {"application/vnd.vegalite.v6+json": altair},
    )


@contextlib.contextmanager
def hostile_outputs(sandbox):
    """Shows outputs that try to reach a listener, and checks in the end that none has."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        script = f"document.title='ran'; top.document.title='ran'; fetch('{url}')"
        html = (
            f'<script>{script}</script><img src="{url}/a" onerror="{script}">'
            f'<style>@import "{url}/b"; p {{ background: url({url}/c) }}</style>'
            f'<iframe src="{url}/d"></iframe><form action="{url}/e"><button>send</button></form>'
            f'<link rel="preconnect" href="{url}"><meta http-equiv="refresh" content="0;{url}">'
            f'<div><a href="{url}/f" target="_top">leave</a></div><p>shown</p>'
        )
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9" onload="{script}">'
            f'<image href="{url}/g"/></svg>'
        )
        layout = {"title": {"text": f'<a href="{url}/h">leave</a>'}, "height": 200}
        layout["images"] = [{"source": f"{url}/i", "sizex": 1, "sizey": 1}]
        show(
            sandbox,
            {"text/html": html},
            {"text/markdown": f"![x]({url}/j) $\\href{{{url}/k}}{{x}}$\n\n{html}"},
            {"application/vnd.plotly.v1+json": {"data": [{"y": [1]}], "layout": layout}},
            {"application/vnd.vegalite.v6+json": {"data": {"url": f"{url}/l"}, "mark": "bar"}},
            {"image/svg+xml": svg},
            {"application/javascript": script},
        )
        yield
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def pointer_of(sandbox):
    return sandbox.shell("DISPLAY=:0 xdotool getmouselocation")[1].split()[:2]
