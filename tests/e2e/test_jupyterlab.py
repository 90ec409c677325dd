"""JupyterLab itself, in Chromium."""

import contextlib
import json
import re
import subprocess
import sys
import urllib.request

import nbformat
import pytest
from playwright.sync_api import expect

import harness
from browser import browser  # noqa: F401
from console_pages import button, sign_in
from jupyter_clients import install_kernelspecs

pytestmark = [pytest.mark.full, pytest.mark.timeout(300)]
expect.set_options(timeout=90_000)

TOKEN = "for-the-test"
# JupyterLab draws only the cells that are in view.
TALL = {"width": 1280, "height": 1200}
OFFLINE = [
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
    "--ServerApp.jpserver_extensions=jupyter_lsp=False",
]


TO_DEBUG = [
    "def double(n):\n    twice = n * 2\n    return twice + 1\nprint('defined é')",
    "answer = double(617)\nanswer",
]


class Lab:
    def __init__(self, url, page):
        self.url = url
        self.page = page

    def get(self, path):
        with urllib.request.urlopen(f"{self.url}{path}?token={TOKEN}") as reply:
            return json.load(reply)

    def is_up(self):
        with contextlib.suppress(OSError):
            return self.get("/api/status")

    def run_cell(self, index):
        cell = self.page.locator(".jp-CodeCell").nth(index)
        cell.locator(".cm-content").click()
        self.page.keyboard.press("Control+Enter")
        return cell.locator(".jp-OutputArea")


@pytest.fixture
def open_notebook(browser, bridge, tmp_path):  # noqa: F811
    """Starts JupyterLab on a notebook, or on one of the given cells, and waits for its kernel."""

    def start(kernel_name, cells, *options, env=None):
        book = cells
        if isinstance(cells, list):
            book = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
            book.metadata.kernelspec = {"name": kernel_name, "display_name": kernel_name}
        nbformat.write(book, tmp_path / "test.ipynb")
        port = harness.free_port()
        command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", *OFFLINE]
        command += ["--ip=127.0.0.1", f"--port={port}", f"--IdentityProvider.token={TOKEN}"]
        env = bridge.env | {"HOME": str(tmp_path)} | (env or {})
        server = stack.enter_context(subprocess.Popen([*command, *options], cwd=tmp_path, env=env))
        stack.callback(server.terminate)

        page = stack.enter_context(browser.new_context(viewport=TALL)).new_page()
        page.set_default_timeout(90_000)
        lab = Lab(f"http://127.0.0.1:{port}", page)
        harness.wait_until(lab.is_up, "JupyterLab")
        page.goto(f"{lab.url}/lab/tree/test.ipynb?token={TOKEN}")
        expect(page.locator("#jp-main-statusbar")).to_contain_text(
            re.compile(r"cellbridge\) \| Idle")
        )
        return lab

    with contextlib.ExitStack() as stack:
        yield start


def debug_a_function(lab):
    """Its cell has run before the debugger starts."""
    page = lab.page
    expect(lab.run_cell(2)).to_contain_text("defined")
    page.locator(".jp-DebuggerBugButton").click()
    expect(page.locator(".jp-DebuggerBugButton")).to_have_attribute("aria-pressed", "true")
    defining = page.locator(".jp-CodeCell").nth(2)
    defining.locator(".cm-gutter.cm-breakpoint-gutter .cm-gutterElement:visible").nth(1).click()
    expect(page.locator(".jp-DebuggerBreakpoint")).to_have_count(1)

    output = lab.run_cell(3)
    current_line = defining.locator(".jp-DebuggerEditor-highlight")
    variables = page.locator(".jp-DebuggerVariables-body:visible")
    expect(current_line).to_contain_text("twice = n * 2")
    expect(variables).to_contain_text("617")
    page.locator('[data-command="debugger:next"]').first.click()
    expect(current_line).to_contain_text("return twice")
    expect(variables).to_contain_text("1234")
    page.locator('[data-command="debugger:continue"]').first.click()
    expect(output).to_contain_text("1235")
    expect(variables).to_contain_text("answer")


def test_the_gateway_gives_a_chart_an_agents_variable_and_the_debugger(bridge, open_notebook):
    cells = ["import matplotlib.pyplot as plt; plt.plot([1, 4, 9]);", "by_agent * 2"]
    env = {"JUPYTER_GATEWAY_AUTH_TOKEN": bridge.api_key}
    lab = open_notebook("python3", cells + TO_DEBUG, f"--gateway-url={bridge.url}", env=env)
    chart = lab.run_cell(0).locator("img")
    expect(chart).to_have_js_property("complete", True)
    assert chart.evaluate("image => image.naturalWidth") > 300

    kernel_id = lab.get("/api/sessions")[0]["kernel"]["id"]
    sandbox_id = bridge.request("GET", f"/api/kernels/{kernel_id}").json["sandbox_id"]
    bridge.cli("exec", "--sandbox", sandbox_id, "--context", kernel_id, "-c", "by_agent = 2021")
    expect(lab.run_cell(1)).to_contain_text("4042")
    debug_a_function(lab)


def test_a_kernelspec_gives_live_widgets_and_the_debugger(open_notebook, tmp_path):
    cells = [
        "import ipywidgets; slider = ipywidgets.IntSlider(40)\n"
        "echo = ipywidgets.Label()\n"
        "slider.observe(lambda change: setattr(echo, 'value', f'kernel saw {slider.value}'))\n"
        "ipywidgets.VBox([slider, echo])",
        "from tqdm.notebook import tqdm\nfor _ in tqdm(range(3)): pass\n"
        "import time\nwhile slider.value < 42: time.sleep(0.01)\nprint('moved meanwhile')",
    ]
    settings = tmp_path / ".jupyter/lab/user-settings/@jupyterlab/apputils-extension"
    settings.mkdir(parents=True)
    over_subshells = '{"commsOverSubshells": "perCommTarget"}'
    (settings / "kernels-settings.jupyterlab-settings").write_text(over_subshells)
    env = {"JUPYTER_PATH": str(install_kernelspecs(tmp_path / ".prefix"))}
    lab = open_notebook("cellbridge-python", cells + TO_DEBUG, env=env)
    output = lab.run_cell(0)
    output.locator(".noUi-handle").press("ArrowRight")
    expect(output).to_contain_text("kernel saw 41")
    expect(lab.run_cell(1).locator(".widget-hbox")).to_contain_text("3/3")
    output.locator(".noUi-handle").press("ArrowRight")
    expect(lab.page.locator(".jp-OutputArea").nth(1)).to_contain_text("moved meanwhile")
    debug_a_function(lab)


def test_a_notebook_exported_from_the_console_opens(
    browser,  # noqa: F811
    bridge,
    sandbox,
    open_notebook,
    tmp_path,
):
    sandbox.run("import pandas as pd; df = pd.DataFrame({'city': ['Oslo'], 'n': [3]}); df")
    sandbox.run("df.plot();")
    sandbox.run("from IPython.display import Markdown; Markdown('*said*')")
    sandbox.execute("1 / 0")
    bridge.request("POST", f"{sandbox.path}/hibernate", {}).expect(200)
    with browser.new_page() as page:
        sign_in(page, bridge, sandbox)
        with page.expect_download() as download:
            button(page, "Export .ipynb").click()
        book = nbformat.read(download.value.path(), as_version=4)
    env = {"JUPYTER_PATH": str(install_kernelspecs(tmp_path / ".prefix"))}
    outputs = open_notebook(None, book, env=env).page.locator(".jp-OutputArea")
    expect(outputs.get_by_role("cell", name="Oslo")).to_be_visible()
    expect(outputs.locator("img")).not_to_have_js_property("naturalWidth", 0)
    expect(outputs.locator("em")).to_have_text("said")
    expect(outputs.last).to_contain_text("ZeroDivisionError")
