"""Outputs in the console, in Chromium."""

import io
import re

import pytest
from PIL import Image
from playwright.sync_api import expect

import console_pages
from browser import browser  # noqa: F401
from console_pages import (
    button,
    frame_of,
    hostile_outputs,
    show,
    show_rich_outputs,
    sign_in,
    start,
)
from supervised import open_gate, wait_for

pytestmark = pytest.mark.full
page = console_pages.page


def test_charts_latex_and_markdown_are_drawn(page, bridge, sandbox):
    show_rich_outputs(sandbox)
    sign_in(page, bridge, sandbox)
    prose = frame_of(page, 0)
    expect(prose.locator("em")).to_have_text("it")
    expect(prose.locator("p").first).to_contain_text("costs $5 and $9")
    expect(prose.locator(".katex")).to_have_count(1)
    expect(prose.locator("blockquote")).to_have_text("quote")
    prose.locator("li li").get_by_role("link").click()
    expect(page.get_by_role("link", name="Open")).to_have_attribute("href", "http://127.0.0.1:1/x")
    button(page, "Cancel").click()
    expect(frame_of(page, 1).locator(".katex .mfrac")).to_be_visible()
    expect(frame_of(page, 2).locator(".xtick")).to_have_text(["Oslo", "Rome"])
    expect(frame_of(page, 3).locator(".mark-text")).to_have_text("42")


def test_outputs_reach_neither_the_key_nor_the_network(page, bridge, sandbox):
    with hostile_outputs(sandbox):
        sign_in(page, bridge, sandbox)
        button(frame_of(page), "send").click()
        for position in range(3):
            frame_of(page, position).get_by_text("leave").press("Enter")
            button(page, "Cancel").click()
        page.locator(".outputs img").scroll_into_view_if_needed()
        expect(page.get_by_text("outputs cannot reach the network")).to_be_visible()
        expect(page.locator(".outputs img")).to_have_js_property("naturalWidth", 9)

        assert page.title() != "ran"
        for position in range(3):
            body = frame_of(page, position).locator("body")
            assert body.evaluate("() => document.title") != "ran"
            for reach in ("sessionStorage.length", "parent.document.title"):
                probe = f"() => {{ try {{ {reach} }} catch (error) {{ return error.name }} }}"
                assert body.evaluate(probe) == "SecurityError"


def test_what_the_libraries_themselves_give_is_drawn(page, bridge, sandbox):
    sandbox.run("import pandas as pd; df = pd.DataFrame({'city': ['Oslo'], 'n': [3]}); df.plot();")
    sandbox.run("import plotly.express as px; px.bar(df, x='city', y='n')")
    sandbox.run("import altair; chart = altair.Chart(df).mark_bar().encode(x='city'); chart")
    sandbox.run("display({'text/html': chart._repr_mimebundle_()['text/html']}, raw=True)")
    sign_in(page, bridge, sandbox)
    expect(page.locator(".cell img")).not_to_have_js_property("naturalWidth", 0)
    for position in range(3):
        expect(frame_of(page, position).locator("svg text", has_text="Oslo")).to_be_visible()


def test_progress_bars_update_in_place(page, bridge, sandbox):
    start(
        sandbox,
        "from tqdm import tqdm, notebook\n"
        "for i in tqdm(range(3), mininterval=0):\n"
        "    for j in tqdm(range(4), leave=False, mininterval=0): pass\n"
        "    print('fold', i, flush=True)\n"
        "for i in notebook.tqdm(range(2), leave=False): pass\n"
        "bar = notebook.tqdm(total=2, desc='a<b', mininterval=0); bar.update()\n"
        f"{wait_for('go')}bar.update(); bar.close()",
    )
    sign_in(page, bridge, sandbox)
    expect(page.locator(".widget")).to_have_text([re.compile(r"a<b.*1/2")])
    expect(page.get_by_role("progressbar")).to_have_js_property("value", 0.5)
    open_gate(sandbox, "go")
    expect(page.get_by_role("progressbar")).to_have_js_property("value", 1)
    expect(page.locator(".stderr")).to_have_text([re.compile(r"^100%[^\n]*3/3[^\n]*$")])
    expect(page.locator(".stdout")).to_have_text(["fold 0 fold 1 fold 2"])


def test_large_and_wide_tables_and_a_flood(page, bridge, sandbox):
    sandbox.run("import numpy as np, pandas as pd; pd.DataFrame(np.random.rand(100_000, 10))")
    sandbox.run("print(pd.DataFrame(np.random.rand(2, 20)))")
    sandbox.run("for n in range(1000): display(n)\nprint('x' * 1_000_000, 'end')")
    sign_in(page, bridge, sandbox)
    large, wide, flood = (page.locator(".cell").nth(position) for position in range(3))
    expect(flood.locator(".stdout")).to_contain_text("end")
    assert flood.locator(".outputs > *").count() <= 201
    assert len(flood.locator(".stdout").text_content()) < 201_000
    expect(frame_of(page).get_by_text("100000 rows")).to_be_visible()
    assert large.get_by_text("Load more").count() == 0
    size = wide.locator(".stdout").evaluate("e => [e.scrollWidth - e.clientWidth, e.clientHeight]")
    assert size[0] > 0 and size[1] < 4 * 20


def test_outputs_with_their_own_colours_can_be_read_in_the_dark(page, bridge, sandbox):
    sandbox.run("import pandas as pd; df = pd.DataFrame({'n': [8888, 1]}); df")
    sandbox.run("df.style.highlight_max()")
    sandbox.run(
        "from sklearn import pipeline, preprocessing\n"
        "pipeline.make_pipeline(preprocessing.Binarizer())"
    )
    page.emulate_media(color_scheme="dark")
    sign_in(page, bridge, sandbox)
    for position, text in [(0, "8888"), (1, "8888"), (2, "Pipeline"), (2, "Binarizer")]:
        shown = frame_of(page, position).get_by_text(text, exact=True).first
        darkest, lightest = Image.open(io.BytesIO(shown.screenshot())).convert("L").getextrema()
        assert lightest - darkest > 128, text


def test_without_its_library_an_output_is_text_and_says_why(page, bridge, sandbox):
    missing = {"code": 404, "message": "the console's libraries are missing"}
    page.route("**/console/lib/*", lambda route: route.fulfill(status=404, json=missing))
    show(sandbox, {"text/markdown": "*said*"})
    sign_in(page, bridge, sandbox)
    expect(page.locator(".result")).to_have_text(re.compile(r"\*said\*.*libraries are missing"))
