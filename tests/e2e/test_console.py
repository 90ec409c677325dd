"""The console's list of sandboxes and its other pages, in Chromium."""

import datetime
import json
import re

import pytest
from playwright.sync_api import expect

import console_pages
from browser import browser  # noqa: F401
from console_pages import (
    MARKUP,
    PHONE,
    SLEEP,
    button,
    open_tab,
    overflows,
    run_cell,
    sign_in,
    start,
)
from harness import Sandbox
from lifetime_helpers import state
from template_builds import Builder

pytestmark = pytest.mark.full
page = console_pages.page


@pytest.fixture
def own_bridge(start_bridge):
    return start_bridge("--preload", "none")


def small(bridge, **fields):
    return bridge.create(templateID="base", **fields)


def row_of(page, sandbox):
    return page.get_by_role("row").filter(has=page.get_by_title(sandbox.id))


def test_it_needs_the_key_and_loads_no_library_unasked(page, bridge):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    with small(bridge) as sandbox:
        sign_in(page, bridge, key="e2b_00")
        expect(page.get_by_text("not this bridge's key")).to_be_visible()
        sign_in(page, bridge)
        page.get_by_title(sandbox.id).click()
        run_cell(page, "display({'text/html': '<p>shown</p>'}, raw=True)")
        expect(page.frame_locator("iframe").get_by_text("shown")).to_be_visible()
    button(page, "Sign out").click()
    page.reload()
    expect(page.get_by_label("API key")).to_be_visible()
    assert all(url.startswith((bridge.url, "blob:")) for url in requested)
    assert not [url for url in requested if bridge.api_key in url or "/lib/" in url]


def test_the_life_of_a_sandbox(page, own_bridge):
    sign_in(page, own_bridge)
    expect(page.get_by_text("No sandboxes yet")).to_be_visible()
    button(page, "New sandbox").click()
    page.get_by_role("textbox", name="Name").fill("first")
    page.get_by_label("Template").select_option("base")
    page.get_by_label("CPUs").fill("999")
    button(page, "Create").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text(re.compile("cpu", re.I))
    page.get_by_label("CPUs").fill("1")
    page.get_by_label("CPUs").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("first")
    expect(page.locator(".isolation")).to_have_text(re.compile("namespaces|gvisor"))
    run_cell(page, "import socket; line = socket.socket(); 6 * 7")
    expect(page.locator(".outputs")).to_have_text("42")
    page.get_by_role("link", name="All sandboxes").click()

    row = page.get_by_role("row").filter(has_text="first").filter(has_not_text="fork of")
    steps = [("Pause", "paused"), ("Hibernate", "hibernated"), ("Resume", "running")]
    for action, wanted in steps:
        button(row, action).dblclick()
        expect(row.locator(".badge")).to_have_text(wanted)
    expect(page.get_by_text("could not keep: line")).to_be_visible()
    button(row, "Fork").dblclick()
    # A person's second click can also come after the first has been carried out.
    expect(page.get_by_text("Forked as")).to_be_visible()
    expect(button(row, "Fork")).to_be_enabled()
    button(row, "Fork").dispatch_event("click", {"detail": 2})
    expect(button(row, "Fork")).to_be_enabled()
    expect(page.locator(".summary")).to_have_text("2 running")

    for answer, left in [("Cancel", 2), ("Kill", 1)]:
        button(row, "Kill").click()
        button(page.get_by_role("dialog"), answer).click()
        page.get_by_label("Search").click()
        expect(page.locator("tbody tr")).to_have_count(left)
        assert len(own_bridge.sandbox_ids()) == left


def test_no_row_moves_under_the_pointer(page, own_bridge):
    aimed_at, above = small(own_bridge), small(own_bridge, metadata={"note": "wide" * 20})
    sign_in(page, own_bridge)
    target = button(row_of(page, aimed_at), "Hibernate")
    target.hover()
    place = target.bounding_box()
    above.kill()
    newer = small(own_bridge)
    start(aimed_at, SLEEP)
    expect(row_of(page, newer)).to_be_visible()
    expect(row_of(page, above).locator(".badge")).to_have_text("killed")
    expect(row_of(page, aimed_at)).to_contain_text("sleep")
    assert target.bounding_box() == pytest.approx(place, abs=1)
    page.mouse.down()
    page.mouse.up()
    expect(row_of(page, aimed_at).locator(".badge")).to_have_text("hibernated")
    assert state(newer) == "running"
    page.get_by_label("Search").click()
    expect(page.locator("tbody code")).to_have_text([f"…{s.id[-10:]}" for s in (newer, aimed_at)])


def test_a_thousand_rows_draw_one_page_and_are_found_as_they_are_shown(page, bridge):
    with small(bridge) as sandbox:
        info = bridge.request("GET", sandbox.path).json
    many = [info | {"sandboxID": f"{n:040x}", "metadata": {"job": f"n{n}x"}} for n in range(1000)]
    many[700]["metadata"] = {"team": "search", "name": "Night crawl"}
    many[701]["metadata"] = {"team": "ads", "task": "search"}
    page.route("**/v2/sandboxes?*", lambda route: route.fulfill(json=many))
    sign_in(page, bridge)
    expect(page.locator("tbody tr")).to_have_count(50)
    button(page, "Show more (950 left)").click()
    expect(page.locator("tbody tr")).to_have_count(100)
    queries = {"job=n999x": 999, "team: search": 700, f"…{998:010x}": 998, "NIGHT crawl": 700}
    for query, number in queries.items():
        page.get_by_label("Search").fill(query)
        expect(page.locator("tbody code")).to_have_text([f"…{number:010x}"])


def test_by_keyboard_alone(page, own_bridge):
    def tab_to(locator):
        expect(locator).to_be_visible()
        for _ in range(40):
            if locator.evaluate("element => element === document.activeElement"):
                return
            page.keyboard.press("Tab")
        raise AssertionError(f"Tab does not reach {locator}")

    sandbox = small(own_bridge)
    page.goto(f"{own_bridge.url}/console")
    expect(page.get_by_label("API key")).to_be_focused()
    page.keyboard.type(own_bridge.api_key + "\n")
    row = row_of(page, sandbox)
    tab_to(button(row, "Pause"))
    for after in ("Resume", "Pause"):
        page.keyboard.press("Enter")
        expect(button(row, after)).to_be_enabled()
        expect(button(row, after)).to_be_focused()
    tab_to(button(row, "Fork"))
    page.keyboard.press("Space")
    expect(page.locator("tbody tr")).to_have_count(2)
    expect(button(row, "Fork")).to_be_focused()

    tab_to(row.get_by_role("link"))
    page.keyboard.press("Enter")
    tab_to(page.get_by_role("tab", name="Notebook"))
    moves = [("ArrowLeft", "Processes"), ("ArrowLeft", "Files"), ("End", "Processes")]
    for key, name in [*moves, ("ArrowRight", "Notebook")]:
        page.keyboard.press(key)
        expect(page.get_by_role("tab", name=name, selected=True)).to_be_focused()
    tab_to(page.get_by_label("Code"))
    expect(button(page, "Run")).to_be_enabled()
    page.keyboard.type("6 * 7")
    page.keyboard.press("Shift+Enter")
    expect(page.locator(".outputs")).to_have_text("42")


def test_lineage_snapshots_and_export(page, own_bridge):
    parent = small(own_bridge)
    parent.run("x = 42")
    sign_in(page, own_bridge, parent)
    button(page, "Fork").click()
    lineage = page.get_by_role("region", name="Lineage")
    lineage.get_by_role("link").click()
    expect(lineage.get_by_title(parent.id)).to_be_visible()

    button(page, "Snapshot").click()
    page.get_by_label("Name").fill("cleaned")
    button(page, "Take").click()
    button(page.get_by_role("region", name="Snapshots"), "New sandbox").click()
    button(page, "Create").click()
    expect(page.locator(".facts")).to_contain_text("cleaned")

    with page.expect_download() as download:
        button(page, "Export").click()
    imported = own_bridge.cli("import", download.value.path()).stdout.strip()
    tokens = own_bridge.request("POST", f"/sandboxes/{imported}/connect", {"timeout": 0}).json
    assert Sandbox(own_bridge, tokens).value("x") == 42


def test_the_operator_makes_a_team_which_sees_only_its_own(page, own_bridge):
    others = small(own_bridge)
    sign_in(page, own_bridge)
    page.get_by_role("link", name="Teams").click()
    button(page, "New team").click()
    page.get_by_label("Name").fill("red")
    page.get_by_label("Running").fill("3")
    button(page, "Create").click()
    button(page, "New key").click()
    button(page, "Create").click()
    key = page.get_by_label("Key", exact=True).input_value()
    button(page, "Done").click()
    button(page, "Sign out").click()

    made = own_bridge.request("POST", "/sandboxes", {"templateID": "base"}, {"X-API-Key": key})
    own = Sandbox(own_bridge, made.expect(201).json)
    own.run("import subprocess; subprocess.Popen('python -m http.server 8000'.split())")
    own.run("open('index.html', 'w').write('<h1>served</h1>')")
    # test_team_network.py has a real connection refused, in a network of its own.
    now = datetime.datetime.now(datetime.UTC)
    time = f"{now:%Y-%m-%dT%H:%M:%S.%fZ}"
    entry = {"timestamp": time, "team": "red", "action": "connection refused", "sandboxID": own.id}
    entry["detail"] = f"tcp blocked.example port 443 at {time}: not allowed"
    with (own_bridge.state_dir / f"audit/red/{now:%Y-%m-%d}.jsonl").open("a") as record:
        print(json.dumps(entry, separators=(",", ":")), file=record)

    sign_in(page, own_bridge, key=key)
    expect(page.get_by_label("Pages").get_by_role("link")).to_have_text(["Sandboxes", "Usage"])
    page.get_by_title(own.id).wait_for()
    assert page.get_by_title(others.id).count() == 0
    page.get_by_role("link", name="Usage").click()
    expect(page.locator(".quota").first).to_have_text("1 of 3")
    expect(page.get_by_role("region", name="Usage").locator("td").last).to_have_text("2")
    expect(page.get_by_text("tcp blocked.example port 443: not allowed")).to_be_visible()

    # A team's ports need a token, which a browser cannot send.
    page.get_by_title(own.id).click()
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Port 8000").click()
    expect(popup.value.get_by_role("heading")).to_have_text("served")
    assert "pass" not in popup.value.url + popup.value.evaluate("document.cookie")

    (listed,) = own_bridge.request("GET", "/keys").json
    own_bridge.request("DELETE", f"/keys/{listed['keyID']}").expect(204)
    expect(page.get_by_label("API key")).to_be_visible()


def test_the_operator_sees_build_logs_and_volumes(page, own_bridge):
    builder = Builder(own_bridge)
    step = {"type": "RUN", "args": ["echo step $((6 * 7)); exit 3"]}
    builder.finish(builder.request("broken"), fromTemplate="base", steps=[step])
    sign_in(page, own_bridge)
    page.get_by_role("link", name="Templates").click()
    expect(page.get_by_role("region", name="Templates")).to_contain_text("data-analysis")
    button(page.get_by_role("row").filter(has_text="broken"), "Log").click()
    expect(page.get_by_role("log")).to_contain_text("step 42")
    button(page, "Close").click()

    page.get_by_role("link", name="Volumes").click()
    button(page, "New volume").click()
    page.get_by_label("Name").fill("shared")
    page.get_by_label("Size").fill("16")
    button(page, "Create").click()
    button(page.get_by_role("row").filter(has_text="16 MiB"), "Delete").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("No volumes yet")).to_be_visible()


def test_text_from_a_sandbox_stays_text_and_fits_a_phone(page, bridge):
    page.set_viewport_size(PHONE)
    with small(bridge, metadata={"name": MARKUP * 3, MARKUP: MARKUP}) as sandbox:
        name = MARKUP.replace("/", "")
        sandbox.run(f"open({name!r}, 'w'); print({MARKUP!r}); {MARKUP!r} * 9")
        sandbox.execute(f"raise type({MARKUP!r}, (Exception,), {{}})({MARKUP!r})")

        def check(shown):
            expect(shown).to_be_visible()
            assert page.locator("main img, main b").count() == 0
            assert not overflows(page)

        sign_in(page, bridge)
        check(page.get_by_text(f"{MARKUP}: {MARKUP}"))
        page.get_by_title(sandbox.id).click()
        expect(page.locator(".stdout")).to_have_text(MARKUP)
        check(page.locator(".traceback").filter(has_text=MARKUP))
        open_tab(page, "Files")
        check(button(page, name))
        for label in ("Usage", "Teams", "Templates", "Volumes"):
            page.get_by_role("link", name=label).click()
            expect(page.get_by_text("Loading")).to_have_count(0)
            check(page.get_by_role("heading", name=label, level=1))
