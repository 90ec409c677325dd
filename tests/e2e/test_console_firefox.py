"""The parts of the console that depend most on the browser, in Firefox and in the dark."""

import pytest

from console_pages import HAS_PICTURE, PHONE, SLEEP, hostile_outputs, pointer_of, show_rich_outputs
from firefox import ENTER, ESCAPE, SHIFT, Document, running_firefox
from harness import wait_until

pytestmark = pytest.mark.full

TALL = {"width": 1280, "height": 1400}


@pytest.fixture(scope="module")
def send(tmp_path_factory):
    with running_firefox(tmp_path_factory.mktemp("firefox")) as function:
        yield function


@pytest.fixture
def tab(send):
    opened = Document(send, send("browsingContext.create", type="tab")["context"])
    yield opened
    opened.command("browsingContext.close")


def sign_in(tab, sandbox, viewport=TALL):
    tab.command("browsingContext.setViewport", viewport=viewport)
    url = f"{sandbox.bridge.url}/console#{sandbox.path}"
    tab.command("browsingContext.navigate", url=url, wait="complete")
    tab.click("input")
    tab.type(sandbox.bridge.api_key + ENTER)


def drawn_frames(tab, count):
    sized = "document.querySelectorAll('iframe[style]').length"
    wait_until(lambda: tab.value(sized) == count == len(tab.frames()), "the frames")
    return tab.frames()


def test_charts_latex_and_markdown_are_drawn(tab, sandbox):
    show_rich_outputs(sandbox)
    sign_in(tab, sandbox)
    markdown, latex, plotly, altair = drawn_frames(tab, 4)
    markdown.find("blockquote", "quote")
    latex.find(".katex .mfrac")
    wait_until(lambda: latex.value("[...document.fonts].some((f) => f.status === 'loaded')"))
    plotly.find(".xtick text", "Oslo")
    altair.find(".mark-text text", "42")


def test_outputs_reach_neither_the_key_nor_the_network(tab, sandbox):
    with hostile_outputs(sandbox):
        sign_in(tab, sandbox)
        tab.find("p", "outputs cannot reach the network")
        frames = drawn_frames(tab, 3)
        frames[0].click("button", "send")
        frames[0].click("a", "leave")
        tab.click("dialog button", "Cancel")
        for document in (tab, *frames):
            assert document.value("document.title") != "ran"
        for reach in ("sessionStorage.length", "parent.document.title"):
            with pytest.raises(AssertionError, match="SecurityError"):
                frames[0].value(reach)


def test_a_cell_a_shell_a_file_and_a_pause_on_a_phone(tab, sandbox, tmp_path):
    sign_in(tab, sandbox, PHONE)
    tab.find(".composer", "python")
    tab.click("textarea")
    tab.type(SLEEP)
    tab.press(SHIFT, ENTER)
    tab.find(".stdout", "working")
    tab.click("button", "Interrupt")
    tab.find(".traceback", "KeyboardInterrupt")
    assert not tab.value("document.documentElement.scrollWidth > innerWidth")

    tab.click("[role=tab]", "Terminal")
    tab.find(".xterm-rows", "$")
    tab.click(".xterm")
    tab.type("expr 40 + 2" + ENTER)
    tab.find(".xterm-rows", "42")
    tab.press(SHIFT, ESCAPE)
    tab.find(":focus", "End shell")

    tab.click("[role=tab]", "Files")
    (tmp_path / "a.csv").write_text("1")
    picker = {"sharedId": tab.evaluate("document.querySelector('[type=file]')")["sharedId"]}
    tab.command("input.setFiles", element=picker, files=[str(tmp_path / "a.csv")])
    tab.find("td button", "a.csv")
    tab.click("button", "Pause")
    tab.find("button:focus", "Resume")


def test_the_desktop_is_watched_and_taken_over(tab, bridge):
    with bridge.create(templateID="desktop", allow_internet_access=False) as sandbox:
        sign_in(tab, sandbox)
        tab.click("[role=tab]", "Desktop")
        tab.click("button", "Take over")
        tab.find("button", "Hand back")
        wait_until(lambda: tab.value(f"({HAS_PICTURE})(document.querySelector('canvas'))"))
        at_first = pointer_of(sandbox)
        origin = {"type": "element", "element": tab.find("canvas")}
        tab.act("pointer", {"type": "pointerMove", "x": 90, "y": 90, "origin": origin})
        wait_until(lambda: pointer_of(sandbox) != at_first, "the pointer to move")
