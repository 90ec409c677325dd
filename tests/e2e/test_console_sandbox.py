"""One sandbox in the console, in Chromium: its notebook, files and terminal."""

import json
import re
import signal

import pytest
from playwright.sync_api import expect

import console_pages
from browser import browser  # noqa: F401
from console_pages import (
    HAS_PICTURE,
    SLEEP,
    button,
    open_tab,
    pointer_of,
    run_cell,
    sign_in,
    start,
)
from harness import wait_until
from lifetime_helpers import state
from supervised import open_gate, wait_for

pytestmark = pytest.mark.full
page = console_pages.page


@pytest.fixture
def sandbox(bridge):
    with bridge.create(templateID="base", autoPause=True, autoResume={"enabled": True}) as new:
        yield new


def test_a_bridge_that_freezes_or_dies_is_told_of_and_followed_on(page, start_bridge):
    bridge = start_bridge("--preload", "none")
    sandbox = bridge.create(templateID="base")
    for _ in range(3):
        sandbox.run("print('line\\n' * 99); open('a.txt', 'w')")
    sign_in(page, bridge, sandbox)
    run_cell(page, f"print('before')\n{wait_for('go')}print('after')")
    expect(page.locator(".stdout").last).to_have_text("before")
    expect(page.get_by_role("heading", level=1)).not_to_be_in_viewport()
    warning = page.get_by_text("The bridge is not answering")

    bridge.process.send_signal(signal.SIGSTOP)
    try:
        expect(warning).to_be_in_viewport()
        expect(page.locator(".cell .running")).to_have_css("text-decoration-line", "line-through")
    finally:
        bridge.signal(signal.SIGKILL)
    open_tab(page, "Files")
    bridge.start()
    expect(button(page, "a.txt")).to_be_visible()
    expect(warning).to_be_hidden()
    open_tab(page, "Notebook")
    open_gate(sandbox, "go")
    expect(page.locator(".stdout").last).to_have_text("before after")


@pytest.mark.namespaces
def test_a_hibernated_notebook_is_read_and_exported_asleep(page, bridge, sandbox):
    sandbox.run("x = 1; print('earlier')")
    bridge.request("POST", f"{sandbox.path}/hibernate", {}).expect(200)
    sign_in(page, bridge, sandbox)
    expect(page.locator(".stdout")).to_have_text("earlier")
    expect(button(page, "Run")).to_be_disabled()
    with page.expect_download() as download:
        button(page, "Export .ipynb").click()
    assert len(json.loads(download.value.path().read_text())["cells"]) == 1
    for name in ("Terminal", "Files", "Processes"):
        open_tab(page, name)
        expect(page.get_by_text("This sandbox is hibernated")).to_be_visible()
    assert state(sandbox) == "hibernated"

    open_tab(page, "Notebook")
    button(page, "Resume").click()
    run_cell(page, "x")
    expect(page.get_by_text("starts afresh")).to_be_visible()


def test_the_draft_and_its_context_last(page, bridge, sandbox):
    bash = sandbox.new_context(language="bash")
    sign_in(page, bridge, sandbox)
    page.get_by_label("Context").select_option(bash)
    page.get_by_label("Code").fill("echo half")
    sandbox.run("'an agent goes on'")
    for name in ("Files", "Notebook"):
        open_tab(page, name)
    for action in ("Pause", "Resume"):
        button(page, action).click()
    expect(button(page, "Pause")).to_be_enabled()
    for _ in range(2):
        expect(page.get_by_label("Code")).to_have_value("echo half")
        expect(page.get_by_label("Context")).to_have_value(bash)
        page.reload()
    button(page, "Run").click()
    expect(page.locator(".stdout")).to_have_text("half")
    page.get_by_label("Only its cells").check()
    expect(page.locator(".cell")).to_have_count(1)


def test_a_cell_whose_reply_is_lost_runs_once(page, bridge, sandbox):
    def lose_reply(route):
        route.fetch()
        route.abort()

    sandbox.run("runs = 0")
    page.route("**/execute", lose_reply, times=1)
    sign_in(page, bridge, sandbox)
    page.get_by_label("Code").fill("runs += 1")
    button(page, "Run").click()
    expect(page.get_by_text("did not answer")).to_be_visible()
    button(page, "Run").click()
    expect(page.get_by_label("Code")).to_have_value("")
    assert sandbox.value("runs") == 1
    run_cell(page, "runs += 1")
    assert sandbox.value("runs") == 2


def test_seven_tabs_on_a_running_cell_can_interrupt_it(page, bridge, sandbox):
    with sandbox.stream(SLEEP) as stream:
        for tab in [page, *(page.context.new_page() for _ in range(6))]:
            sign_in(tab, bridge, sandbox)
            expect(tab.locator(".stdout")).to_have_text("working")
        button(tab, "Interrupt").click()
        assert stream.until("error")["name"] == "KeyboardInterrupt"
    expect(page.locator(".traceback")).to_contain_text("KeyboardInterrupt")


def test_what_runs_is_in_view_whatever_its_context_and_its_queue(page, bridge, sandbox):
    sandbox.run("'first'")
    sign_in(page, bridge, sandbox)
    expect(page.locator(".cell")).to_have_count(1)
    start(sandbox, "echo in bash; sleep 999", language="bash")
    for number in range(22):
        start(sandbox, f": {number}", language="bash")
    expect(page.get_by_text("22 cells waiting")).to_be_visible()
    expect(page.locator(".stdout")).to_have_text("in bash")
    expect(page.get_by_text("'first'")).to_be_visible()
    expect(button(page, "Interrupt")).to_be_in_viewport()
    button(page, "Interrupt").click()
    expect(page.get_by_text("cells waiting")).to_be_hidden()


def test_a_cell_that_ignores_interrupt_can_be_ended_by_a_restart(page, bridge, sandbox):
    start(sandbox, f"import signal; signal.signal(2, signal.SIG_IGN); {SLEEP}")
    sign_in(page, bridge, sandbox)
    expect(page.locator(".stdout")).to_have_text("working")
    button(page, "Interrupt").click()
    button(page, "Restart context").click()
    button(page.get_by_role("dialog"), "Restart").click()
    expect(page.locator(".cell .badge")).to_have_text("ContextRestarting")


def test_files_and_processes(page, bridge, sandbox):
    sandbox.run("import os, subprocess; os.mkdir('a b&#'); subprocess.Popen(['sleep', '999'])")
    sign_in(page, bridge, sandbox)
    open_tab(page, "Processes")
    expect(page.get_by_role("cell", name="sleep")).to_be_visible()

    open_tab(page, "Files")
    button(page, "a b&#/").click()
    expect(page.get_by_text("This folder is empty")).to_be_visible()
    upload = {"name": "é+1.bin", "mimeType": "text/html", "buffer": bytes(range(256))}
    page.locator("input[type=file]").set_input_files(upload)
    with page.expect_download() as download:
        button(page, "é+1.bin").click()
    assert download.value.path().read_bytes() == bytes(range(256))
    assert sandbox.value("os.listdir('a b&#')") == ["é+1.bin"]


@pytest.mark.parametrize("moment", ["before the upload", "during the upload"])
def test_an_upload_asks_before_it_replaces_an_agents_file(page, bridge, sandbox, moment):
    def write():
        sandbox.run("open('report.csv', 'w').write('agent')")

    sign_in(page, bridge, sandbox)
    open_tab(page, "Files")
    expect(page.get_by_label("Folder")).to_contain_text("user")
    if moment == "before the upload":
        write()
    else:
        page.route("**/files?*", lambda route: (write(), route.continue_()), times=1)
    upload = {"name": "report.csv", "mimeType": "text/csv", "buffer": b"person"}
    page.locator("input[type=file]").set_input_files(upload)
    expect(page.get_by_role("dialog")).to_contain_text("Replace report.csv?")
    assert sandbox.value("open('report.csv').read()") == "agent"
    button(page, "Replace").click()
    expect(page.get_by_text("Uploaded report.csv")).to_be_visible()
    assert sandbox.value("open('report.csv').read()") == "person"


def test_a_large_upload_shows_its_progress_and_can_be_cancelled(page, bridge, sandbox, tmp_path):
    with (tmp_path / "large.bin").open("wb") as large:
        large.truncate(400 << 20)
    sign_in(page, bridge, sandbox)
    open_tab(page, "Files")
    slowly = {"offline": False, "latency": 0, "downloadThroughput": -1, "uploadThroughput": 4 << 20}
    devtools = page.context.new_cdp_session(page)
    devtools.send("Network.enable")
    devtools.send("Network.emulateNetworkConditions", slowly)
    page.locator("input[type=file]").set_input_files(tmp_path / "large.bin")
    expect(page.locator(".transfer")).to_contain_text(re.compile(r"MiB of 400 MiB"))
    assert 0 < page.get_by_role("progressbar").evaluate("bar => bar.value") < 1
    button(page, "Cancel").click()
    expect(page.locator(".transfer")).to_be_hidden()
    sandbox.request("GET", "/files?path=large.bin").expect(404)


def test_a_shell_lasts_through_other_tabs_and_a_reload(page, bridge, sandbox):
    sign_in(page, bridge, sandbox)
    open_tab(page, "Terminal")
    screen = page.locator(".xterm-rows")
    expect(screen).to_contain_text("$")
    screen.click(force=True)
    page.keyboard.type("kept=$((6 * 7)); echo is $kept\n")
    expect(screen).to_contain_text("is 42")
    page.keyboard.press("Shift+Escape")
    expect(button(page, "End shell")).to_be_focused()
    for leave in (lambda: open_tab(page, "Files"), page.reload):
        leave()
        open_tab(page, "Terminal")
        screen.click(force=True)
        page.keyboard.type("clear; echo next $((++kept)) $(stty size)\n")
        expect(screen).to_contain_text(re.compile(r"next 4\d \d\d \d\d"))
    expect(screen).to_contain_text("next 44")
    button(page, "End shell").click()
    button(page, "New shell").click()
    page.keyboard.type("echo new ${kept:-shell}\n")
    expect(screen).to_contain_text("new shell")


@pytest.fixture
def desktop(bridge):
    with bridge.create(templateID="desktop", allow_internet_access=False) as new:
        yield new


def test_a_person_watches_the_desktop_takes_over_and_hands_back(page, bridge, desktop):
    def holder():
        return desktop.request("GET", "/desktop/controls").expect(200).json["holder"]

    def point_at(share):
        box = canvas.bounding_box()
        page.mouse.move(box["x"] + share * box["width"], box["y"] + share * box["height"])

    sign_in(page, bridge, desktop)
    open_tab(page, "Desktop")
    expect(page.get_by_text("View only. The agent has the controls")).to_be_visible()
    canvas = page.locator(".screen canvas")
    wait_until(lambda: canvas.evaluate(HAS_PICTURE), "a picture")
    at_first = pointer_of(desktop)
    point_at(0.1)
    button(page, "Take over").press("Enter")
    expect(page.get_by_text("You have the controls")).to_be_visible()
    assert (holder(), pointer_of(desktop)) == ("person", at_first)
    point_at(0.2)
    wait_until(lambda: pointer_of(desktop) != at_first, "the pointer to move")
    page.keyboard.press("Shift+Escape")
    expect(button(page, "Hand back")).to_be_focused()
    page.keyboard.press("Enter")
    expect(button(page, "Take over")).to_be_enabled()
    assert holder() == "agent"

    button(page, "Take over").click()
    expect(button(page, "Hand back")).to_be_visible()
    open_tab(page, "Notebook")
    wait_until(lambda: holder() == "agent", "the controls to go back")
