"""The console, in Chromium."""

import json
import re
import socket

import pytest
from playwright.sync_api import expect

from browser import browser  # noqa: F401
from supervised import wait_for

pytestmark = pytest.mark.full
expect.set_options(timeout=60_000)

MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


@pytest.fixture
def own_bridge(start_bridge):
    return start_bridge()


@pytest.fixture
def page(browser):  # noqa: F811
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        errors = []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        assert errors == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def sign_in(page, bridge, sandbox=None):
    page.goto(f"{bridge.url}/console#{sandbox.path if sandbox else '/'}")
    page.get_by_label("API key").fill(bridge.api_key)
    button(page, "Sign in").click()


def run_cell(page, code):
    page.get_by_label("Code").fill(code)
    page.get_by_label("Code").press("Shift+Enter")
    expect(page.get_by_label("Code")).to_have_value("")


def test_it_needs_the_key(page, bridge, sandbox):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(f"{bridge.url}/console")
    page.get_by_label("API key").fill("e2b_00")
    button(page, "Sign in").click()
    expect(page.get_by_text("not this bridge's key")).to_be_visible()
    sign_in(page, bridge)
    expect(page.get_by_title(sandbox.id)).to_be_visible()
    button(page, "Sign out").click()
    page.reload()
    expect(page.get_by_label("API key")).to_be_visible()
    assert all(url.startswith(bridge.url) and bridge.api_key not in url for url in requested)


def test_the_life_of_a_sandbox(page, own_bridge):
    sign_in(page, own_bridge)
    expect(page.get_by_text("No sandboxes yet")).to_be_visible()
    button(page, "New sandbox").click()
    page.get_by_label("Name").fill("first")
    button(page, "Create").click()
    run_cell(page, "numbers = (n for n in 'ab'); 6 * 7")
    expect(page.locator(".outputs")).to_have_text("42")
    page.get_by_role("link", name="All sandboxes").click()

    row = page.get_by_role("row").filter(has_text="name: first")
    for action, state in [("Pause", "paused"), ("Resume", "running"), ("Hibernate", "hibernated")]:
        button(row, action).click()
        expect(row.locator(".badge")).to_have_text(state)
    expect(page.get_by_text("could not keep: numbers")).to_be_visible()
    button(row, "Fork").click()
    expect(page.get_by_text("1 running · 1 hibernated")).to_be_visible()

    page.get_by_label("Search").fill("HIBERNATED")
    expect(page.locator("tbody tr")).to_have_count(1)
    for answer, left in [("Cancel", 2), ("Kill", 1)]:
        button(page.locator("tbody"), "Kill").click()
        button(page.get_by_role("dialog"), answer).click()
        expect(page.locator("tbody tr")).to_have_count(left - 1)
        assert len(own_bridge.request("GET", "/v2/sandboxes").json) == left


def test_the_first_cell_after_a_rebuild_says_so(page, bridge, sandbox):
    sandbox.run("x = 1")
    for action in ("hibernate", "connect"):
        bridge.request("POST", f"{sandbox.path}/{action}", {}).expect(200, 201)
    sign_in(page, bridge, sandbox)
    run_cell(page, "x")
    expect(page.get_by_text("starts afresh")).to_be_visible()


def test_a_thousand_sandboxes_draw_one_page_and_can_all_be_found(page, bridge, sandbox):
    info = bridge.request("GET", sandbox.path).json
    many = [info | {"sandboxID": f"id{n}", "metadata": {"job": f"n{n}x"}} for n in range(1000)]
    page.route("**/v2/sandboxes?*", lambda route: route.fulfill(json=many))
    sign_in(page, bridge)
    expect(page.locator("tbody tr")).to_have_count(50)
    button(page, "Show more (950 left)").click()
    expect(page.locator("tbody tr")).to_have_count(100)
    page.get_by_label("Search").fill("job=n999x")
    expect(page.locator("tbody tr")).to_have_text([re.compile("id999")])


def test_an_agents_cells_stream_in(page, bridge, sandbox):
    sandbox.run("import pandas as pd; pd.DataFrame({'city': ['Oslo'], 'n': [3]})")
    sandbox.run("pd.Series([1, 2]).plot();")
    sandbox.run("for n in range(3): print(f'\\r\\x1b[1m{n}%', end='', flush=True)")
    sign_in(page, bridge, sandbox)
    cells = page.locator(".cell")
    expect(cells.nth(0).frame_locator("iframe").get_by_role("cell", name="Oslo")).to_be_visible()
    expect(cells.nth(1).locator("img")).not_to_have_js_property("naturalWidth", 0)
    expect(cells.nth(2).locator(".stdout")).to_have_text("2%")

    with sandbox.stream("import time; print('working'); time.sleep(999)") as stream:
        expect(cells.nth(3).locator(".stdout")).to_have_text("working")
        page.get_by_role("link", name="All sandboxes").click()
        expect(page.get_by_role("row").filter(has_text=sandbox.id[-10:])).to_contain_text("sleep")
        page.go_back()
        button(page, "Interrupt").click()
        assert stream.until("error")["name"] == "KeyboardInterrupt"
    expect(cells.nth(3).locator(".traceback")).to_contain_text("KeyboardInterrupt")

    with page.expect_download() as download:
        button(page, "Export .ipynb").click()
    assert len(json.loads(download.value.path().read_text())["cells"]) == 4


def test_markdown_is_set_and_its_markup_stays_text(page, bridge, sandbox):
    lines = ["## Top", "a **b** `c_*d*` e_f_g, 2 * 3 * 4", MARKUP, "- one", "- *two*", "3. three"]
    lines += ["|k|v|", "|-|-:|", "|x|1|", "```py", "# code", "```", "[site](javascript:1)"]
    sandbox.run(f"display({{'text/markdown': {chr(10).join(lines)!r}}}, raw=True)")
    sign_in(page, bridge, sandbox)
    shown = page.locator(".markdown")
    expect(shown.get_by_role("heading")).to_have_text("Top")
    expect(shown.locator("p").first).to_have_text(f"a b c_*d* e_f_g, 2 * 3 * 4 {MARKUP}")
    expect(shown.locator("strong, em")).to_have_text(["b", "two"])
    expect(shown.locator("ol[start='3'] li")).to_have_text("three")
    expect(shown.locator("td")).to_have_text(["x", "1"])
    expect(shown.locator("pre")).to_have_text("# code")
    assert shown.locator("img, b, a").count() == 0


def test_a_running_cell_is_followed_across_a_restart_of_the_bridge(page, own_bridge):
    sandbox = own_bridge.create()
    sign_in(page, own_bridge, sandbox)
    run_cell(page, f"print('before')\n{wait_for('go')}print('after')")
    expect(page.locator(".stdout")).to_have_text("before")
    own_bridge.signal(9)
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    own_bridge.start()
    sandbox.run("open('go', 'w')", context_id=sandbox.new_context())
    expect(page.locator(".stdout")).to_have_text("before after")


def test_looking_does_not_wake_a_sandbox(page, bridge):
    with bridge.create(autoPause=True, autoResume={"enabled": True}) as sandbox:
        sandbox.run("print('earlier')")
        sign_in(page, bridge, sandbox)
        button(page, "Pause").click()
        expect(button(page, "Run")).to_be_hidden()
        expect(page.locator(".stdout")).to_have_text("earlier")
        page.get_by_role("tab", name="Files").click()
        expect(page.get_by_text("This sandbox is paused")).to_be_visible()
        assert bridge.request("GET", sandbox.path).json["lifecycleState"] == "paused"


def test_files_and_processes(page, bridge, sandbox):
    sandbox.run("import os, subprocess; os.mkdir('a b&#'); subprocess.Popen(['sleep', '999'])")
    sign_in(page, bridge, sandbox)
    page.get_by_role("tab", name="Processes").click()
    expect(page.get_by_role("cell", name="sleep")).to_be_visible()

    page.get_by_role("tab", name="Files").click()
    button(page, "a b&#/").click()
    expect(page.get_by_text("This folder is empty")).to_be_visible()
    upload = {"name": "é+1.bin", "mimeType": "text/html", "buffer": bytes(range(256))}
    page.locator("input[type=file]").set_input_files(upload)
    with page.expect_download() as download:
        button(page, "é+1.bin").click()
    assert download.value.path().read_bytes() == bytes(range(256))
    assert sandbox.value("os.listdir('a b&#')") == ["é+1.bin"]
    page.locator("input[type=file]").set_input_files(upload)
    expect(page.get_by_role("dialog")).to_contain_text("Replace é+1.bin?")


def test_a_flood_of_output_stays_bounded(page, bridge, sandbox):
    sandbox.run("for n in range(1000): display(n)\nprint('x' * 1_000_000, 'end')")
    sign_in(page, bridge, sandbox)
    expect(page.locator(".stdout")).to_contain_text("end")
    assert page.locator(".outputs > *").count() <= 201
    assert len(page.locator(".stdout").text_content()) < 201_000


def test_text_from_a_sandbox_stays_text(page, bridge):
    with bridge.create(metadata={MARKUP: MARKUP}) as sandbox:
        name = MARKUP.replace("/", "")
        sandbox.run(f"open({name!r}, 'w'); print({MARKUP!r}); {MARKUP!r}")
        sandbox.execute(f"raise type({MARKUP!r}, (Exception,), {{}})({MARKUP!r})")
        injected = page.locator("main img, main b")
        sign_in(page, bridge)
        expect(page.get_by_text(f"{MARKUP}: {MARKUP}")).to_be_visible()
        assert injected.count() == 0
        page.get_by_title(sandbox.id).click()
        expect(page.locator(".stdout")).to_have_text(MARKUP)
        expect(page.locator(".traceback")).to_contain_text(MARKUP)
        assert injected.count() == 0
        page.get_by_role("tab", name="Files").click()
        expect(button(page, name)).to_be_visible()
        assert injected.count() == 0


def test_html_and_svg_reach_neither_the_key_nor_the_network(page, bridge, sandbox):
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
        bundles = [{"text/html": html}, {"image/svg+xml": svg}, {"application/javascript": script}]
        sandbox.run(f"for bundle in {bundles!r}: display(bundle, raw=True)")
        sign_in(page, bridge, sandbox)
        frame = page.locator("iframe").element_handle().content_frame()
        button(frame, "send").click()
        frame.get_by_text("leave").click()
        expect(frame.get_by_text("shown")).to_be_visible()
        expect(page.locator(".outputs img")).to_have_js_property("naturalWidth", 9)

        assert "ran" not in (page.title(), frame.title())
        for reach in ("sessionStorage.length", "parent.document.title"):
            with pytest.raises(Exception, match="SecurityError"):
                frame.evaluate(reach)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_nothing_overflows_a_phone(page, bridge):
    page.set_viewport_size({"width": 360, "height": 700})
    with bridge.create(metadata={"note": "long" * 50}) as sandbox:
        sandbox.run(f"print('{'wide' * 100}')")
        sign_in(page, bridge)
        expect(page.get_by_title(sandbox.id)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        page.get_by_title(sandbox.id).click()
        expect(page.locator(".stdout")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
