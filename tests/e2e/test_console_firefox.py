"""The parts of the console that depend most on the browser, in Firefox."""

import pytest
from playwright.sync_api import expect

from browser import firefox  # noqa: F401
from console_pages import (
    PHONE,
    SLEEP,
    button,
    check_outputs_are_shut_in,
    check_rich_outputs,
    check_terminal,
    open_tab,
    overflows,
    run_cell,
    sign_in,
    watched_page,
)

pytestmark = pytest.mark.full


@pytest.fixture
def page(firefox):  # noqa: F811
    yield from watched_page(firefox)


@pytest.mark.parametrize("check", [check_rich_outputs, check_outputs_are_shut_in, check_terminal])
def test_as_in_chromium(page, bridge, sandbox, check):
    check(page, bridge, sandbox)


def test_a_cell_a_file_and_a_pause_on_a_phone(page, bridge, sandbox):
    page.set_viewport_size(PHONE)
    sign_in(page, bridge)
    page.get_by_title(sandbox.id).click()
    run_cell(page, SLEEP)
    expect(page.locator(".stdout")).to_have_text("working")
    button(page, "Interrupt").click()
    expect(page.locator(".traceback")).to_contain_text("KeyboardInterrupt")
    assert not overflows(page)

    open_tab(page, "Files")
    upload = {"name": "a.csv", "mimeType": "text/csv", "buffer": b"1"}
    page.locator("input[type=file]").set_input_files(upload)
    expect(button(page, "a.csv")).to_be_visible()
    button(page, "Pause").press("Enter")
    expect(button(page, "Resume")).to_be_focused()
