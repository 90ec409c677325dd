"""What a model sees of a cell: the same over MCP and HTTP, in our client and from `exec`."""

import base64
import io
import json
import pickle
import re

import pytest
from PIL import Image

from cellbridge import CodeInterpreter
from harness import wait_until
from lifetime_helpers import post, state
from mcp_clients import Conversation, without_cell_number

SETUP = """
import io, sys, warnings
import numpy as np, pandas as pd, PIL.Image
from IPython.display import *

def file_of(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()

def show(mime_type, content):
    display({mime_type: __import__("base64").b64encode(content).decode()}, raw=True)

def red_and_blue(width=40, height=20):
    image = PIL.Image.new("RGB", (width, height), "red")
    image.paste("blue", (width // 2, 0, width, height))
    return image
"""
SVG = (
    '<svg xmlns="http://www.w3.org/2000/svg" width="40" height="20"><rect width="20" height="20" '
    'fill="red"/><rect x="20" width="20" height="20" fill="blue"/><text y="-9">label</text></svg>'
)
RED, BLUE = (255, 0, 0), (0, 0, 255)


@pytest.fixture(scope="module")
def shared(bridge):
    with bridge.create() as sandbox:
        sandbox.run(SETUP)
        yield sandbox


@pytest.fixture
def talk(bridge, shared):
    return Conversation(bridge, shared.id)


def seen(talk, code):
    text, *others = talk.call("exec_cell", code=code)["content"]
    files = [base64.b64decode(item["data"]) for item in others if item["type"] == "image"]
    assert all(len(file) <= 1_000_000 for file in files)
    return without_cell_number(text["text"]), [Image.open(io.BytesIO(file)) for file in files]


def is_red_and_blue(image):
    pixels = image.convert("RGB")
    halves = [pixels.getpixel((image.width * n // 4, image.height // 2)) for n in (1, 3)]
    return [*halves[0], *halves[1]] == pytest.approx([*RED, *BLUE], abs=12)


def test_every_interface_gives_the_same_text(bridge, shared, talk):
    code = "print('a\\rb'); display(HTML('<p>x<sup>2</sup></p>'), Latex('$y$')); {}['é']"
    with CodeInterpreter.reconnect(shared.id, url=bridge.url, api_key=bridge.api_key) as client:
        execution = client.notebook.exec_cell(code)
    route = shared.request("GET", f"/executions/{execution.id}/rendering").expect(200).json
    assert route["text"].startswith(f"[cell {execution.execution_count}]\nb\nx^2\n$y$\n")
    assert route["text"].endswith("KeyError: 'é'\n") and "\x1b" not in route["text"]
    texts = [
        route["text"],
        execution.to_llm() + "\n",
        talk.call("exec_cell", code=code)["content"][0]["text"],
        bridge.cli("exec", "--for-model", "-s", shared.id, "-c", code, check=False).stdout,
    ]
    assert len({re.sub(r"(cell |In\[)\d+", "", text) for text in texts}) == 1, texts
    streamed = bridge.cli("exec", "-s", shared.id, "-c", code, check=False)
    assert streamed.stdout.endswith("x^2\n$y$\n")


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("HTML('<b>Total: 42</b>')", "Total: 42\n"),
        (
            "HTML('<style>p {}</style><h2>A &amp; é</h2><ol><li>one<li><a href=//x.test>two</a>')",
            "## A & é\n1. one\n2. two (//x.test)\n",
        ),
        (
            "pd.DataFrame({'a': [0.5], 'b|': ['x']}).style.format({'a': '{:.0%}'})",
            "|  | a | b\\| |\n|---|---|---|\n| 0 | 50% | x |\n",
        ),
        (
            "HTML('<table><tr><td rowspan=2>a<td colspan=2>b<tr><td>c<td>d</table>')",
            "| a | b | b |\n| a | c | d |\n",
        ),
        ("HTML('<center>1</center><center>2</center><button>3</button>4')", "1\n2\n3 4\n"),
        (
            "HTML('<p style=display:flex><b>1</b><b>2</b></p><i style=padding:1em>3</i><i>4</i>5')",
            "1 2\n3 45\n",
        ),
        ("HTML('<del>10</del> 8 x<sup>n+1</sup> x<sup>-1</sup>')", "~~10~~ 8 x^(n+1) x^-1\n"),
        (
            "HTML('<math><mfrac><mn>1</mn><mrow><mi>a</mi><mo>+</mo><mn>2</mn></mrow></mfrac>')",
            "1 / ( a + 2 )\n",
        ),
        (
            "HTML('<input type=checkbox checked>a<input type=radio>b<input value=4>'"
            "'<input type=hidden value=5><progress value=3 max=10>')",
            "[x] a [ ] b [4] [3 of 10]\n",
        ),
        ("HTML('<p>a<iframe srcdoc=\"<h1>b &amp;lt; 1</h1>\"></iframe>c')", "a\n# b < 1\nc\n"),
        ("pd.DataFrame({'a': [1]})", "   a\n0  1\n"),
        (r"Latex(r'$\frac{1}{2}$')", "$\\frac{1}{2}$\n"),
        ("Markdown('**bold**')", "**bold**\n"),
        ("JSON({'é': [1, None]})", '{"é":[1,null]}\n'),
        (
            "h = display('old', display_id=True); print('kept'); h.update(HTML('new'))",
            "new\nkept\n",
        ),
        ("print('gone'); clear_output(); print('kept')", "kept\n"),
        ("pass", "[no output]\n"),
    ],
)
def test_a_result_is_readable_text(talk, code, text):
    assert talk.text("exec_cell", code=code) == text


def test_redraws_collapse_before_anything_is_cut(talk):
    loop = "for _ in tqdm(range(400), mininterval=0, miniters=1): pass\n"
    text = talk.text("exec_cell", code=f"from tqdm import tqdm\n{loop}print('result: 42')\n{loop}")
    first, result, second = text.splitlines()
    assert result == "result: 42" and "400/400" in first and "400/400" in second


def test_repeated_warnings_are_counted(talk):
    code = "import matplotlib.pyplot as plt; plt.title('a', fontname='Nonesuch'); plt.show()"
    text, (_,) = seen(talk, code)
    assert text.count("Nonesuch") == 1 and re.search(r"\[\d+ times]", text)

    code = (
        "with warnings.catch_warnings(action='always'):\n"
        "    for n in range(500): warnings.warn('careful'); print(n)"
    )
    text = talk.text("exec_cell", code=code)
    assert text.count("UserWarning: careful [500 times]") == 1
    assert re.findall(r"(?m)^\d+$", text) == [str(n) for n in range(500)]


@pytest.mark.parametrize(
    "code",
    [
        f"SVG({SVG!r})",
        f"HTML({SVG!r})",
        "Image(file_of(red_and_blue(), 'GIF', save_all=True, append_images=[red_and_blue(2, 2)]))",
        "Image(file_of(red_and_blue().convert('CMYK'), 'JPEG'))",
        "Image(file_of(red_and_blue().convert('P'), 'PNG'))",
        "show('image/webp', file_of(red_and_blue(), 'WEBP', lossless=True))",
        "png = __import__('base64').b64encode(file_of(red_and_blue(), 'PNG')).decode()\n"
        "HTML(f'<img src=\"data:image/png;base64,{png}\">')",
    ],
)
def test_an_image_of_any_format_is_shown(talk, code):
    text, (image,) = seen(talk, code)
    assert text.startswith("[image 1") and image.format in ("PNG", "JPEG")
    assert image.size == ((80, 40) if "svg" in code else (40, 20)) and is_red_and_blue(image)


def test_a_large_svg_keeps_its_shape(talk):
    wide = SVG.replace('width="40" height="20"', 'width="80000" height="40000" viewBox="0 0 40 20"')
    _, (image,) = seen(talk, f"SVG({wide!r})")
    assert image.size == (1568, 784) and is_red_and_blue(image)


def test_a_drawing_within_a_page_is_shown_and_an_icon_is_not(talk):
    drawing = SVG.replace('width="40" height="20"', 'width="80" height="40" viewBox="0 0 40 20"')
    _, (image,) = seen(talk, f"HTML({f'<div>{SVG}</div><div>{drawing}</div>'!r})")
    assert image.size == (160, 80) and is_red_and_blue(image)


def test_an_animation_gives_its_first_frame(talk):
    code = (
        "import matplotlib.pyplot as plt, matplotlib.animation\n"
        "figure = plt.figure(figsize=(1, 1)); plt.close()\n"
        "colour = lambda n: figure.figimage(PIL.Image.new('RGB', (99, 99), ['red', 'blue'][n]))\n"
        "HTML(matplotlib.animation.FuncAnimation(figure, colour, 2).to_jshtml())"
    )
    text, (image,) = seen(talk, code)
    assert "first frame" in text and image.convert("RGB").getpixel((50, 50)) == RED


def test_transparency_becomes_white(talk):
    _, (image,) = seen(talk, "PIL.Image.new('RGBA', (4, 4))")
    assert image.getpixel((0, 0)) == (255, 255, 255)


def test_a_large_image_is_scaled_and_never_dropped(talk):
    code = "Image(file_of(red_and_blue(7879, 5877).convert('P'), 'PNG', compress_level=1))"
    text, (image,) = seen(talk, code)
    assert "scaled from 7879 x 5877" in text
    assert image.size == (1568, 1170) and is_red_and_blue(image)

    code = (
        "noise = np.random.default_rng(0).integers(0, 256, (1200, 1200, 3), 'uint8')\n"
        "png = file_of(PIL.Image.fromarray(noise), 'PNG', compress_level=0)\n"
        "assert len(png) > 3 * 2**20; open('/tmp/noise.png', 'wb').write(png); Image(png)"
    )
    _, (image,) = seen(talk, code)
    assert image.size == (1200, 1200)
    _, read = talk.call("read_file", path="/tmp/noise.png")["content"]
    assert Image.open(io.BytesIO(base64.b64decode(read["data"]))).tobytes() == image.tobytes()


def test_a_damaged_result_costs_only_itself(talk):
    code = (
        "show('image/png', file_of(red_and_blue(), 'PNG')[:60])\n"
        "display({'image/svg+xml': '<svg'}, raw=True); red_and_blue()"
    )
    text, (image,) = seen(talk, code)
    assert "the PNG is damaged" in text and "the SVG cannot be drawn" in text
    assert is_red_and_blue(image)


def test_past_twenty_images_a_line_says_so(talk):
    text, images = seen(talk, "for _ in range(22): display(red_and_blue())")
    assert len(images) == 20 and "only the first 20 images" in text


@pytest.mark.full
def test_altair_and_plotly_charts_are_shown(talk):
    frame = "pd.DataFrame({'shop': ['north', 'south'], 'sold': [4, 9]})"
    text, (_,) = seen(
        talk, f"import altair; altair.Chart({frame}).mark_bar().encode(x='shop', y='sold')"
    )
    assert re.search(r"bar chart.*north=4.*south=9", text)
    text, _ = seen(
        talk, f"import plotly.express as px; px.bar({frame}, 'shop', 'sold', title='Sales')"
    )
    assert all(part in text for part in ("Sales", "shop", "sold", "north", "9"))


def render(bridge, *events, query=""):
    body = "\n".join(json.dumps(event) for event in events).encode()
    return bridge.request("POST", f"/render{query}", body).expect(200).json


def test_a_plotly_figure_with_no_image_gives_its_title_axes_and_data(bridge, shared):
    trace = {"type": "bar", "x": ["north", "south"], "y": {"dtype": "i1", "bdata": "BAk="}}
    layout = {"title": {"text": "Sales"}, "yaxis": {"title": {"text": "sold"}}}
    extra = {"application/vnd.plotly.v1+json": {"data": [trace], "layout": layout}}
    reply = render(bridge, {"type": "result", "extra": extra}, query=f"?sandbox={shared.id}")
    assert reply["text"] == (
        "Plotly figure: Sales\ny axis: sold\ntrace 1, bar\n  x: north, south\n  y: 4, 9\n"
    )


def test_a_missing_module_says_how_to_install_it_or_that_the_network_is_off(bridge, talk):
    assert "`%pip install biopython`" in talk.text("exec_cell", fails=True, code="import Bio")
    assert "install" not in talk.text("exec_cell", fails=True, code="import pandas.nonesuch")
    for module, advice in {"tkinter": None, "google": None, "pkg_resources": "setuptools"}.items():
        code = f"raise ModuleNotFoundError(\"No module named '{module}'\")"
        text = talk.text("exec_cell", fails=True, code=code)
        assert advice in text if advice else "pip" not in text
    with bridge.create(allow_internet_access=False) as offline:
        text = Conversation(bridge, offline.id).text("exec_cell", fails=True, code="import Bio")
        assert "network is off" in text and "pip" not in text
        failed = bridge.cli("exec", "-s", offline.id, "-c", "import Bio", check=False)
        assert "network is off" in failed.stderr
    with bridge.create(network={"allowOut": ["packages.test"]}) as limited:
        text = Conversation(bridge, limited.id).text("exec_cell", fails=True, code="import Bio")
        assert "only some hosts" in text


def test_results_are_rendered_after_their_sandbox_sleeps_or_is_gone(bridge, sandbox):
    connection = {"url": bridge.url, "api_key": bridge.api_key}
    with CodeInterpreter.reconnect(sandbox.id, **connection) as client:
        code = f"from IPython.display import *; display(HTML('<i>kept</i>'), SVG({SVG!r}))"
        execution = client.notebook.exec_cell(code)
    others = bridge.sandbox_ids() - {sandbox.id}
    post(sandbox, "pause").expect(200, 204)
    assert execution.to_llm() == "[cell 1]\nkept\n[svg image: label]"
    assert state(sandbox) == "paused"
    sandbox.kill()
    text, image = execution.to_llm_content()
    assert text == {"type": "text", "text": "[cell 1]\nkept\n[image 1]\n"}
    assert is_red_and_blue(Image.open(io.BytesIO(base64.b64decode(image["data"]))))
    assert bridge.api_key.encode() not in pickle.dumps(execution)
    wait_until(lambda: bridge.sandbox_ids() <= others, "the decoder's sandbox to go")


def test_the_route_takes_a_limit_and_refuses_a_wrong_one(bridge, shared):
    printed = {"type": "stdout", "text": "".join(f"{n} €\n" for n in range(1000))}
    text = render(bridge, printed, query="?max_chars=300")["text"]
    assert 280 < len(text) <= 300 and text.startswith("0 €\n") and text.endswith("999 €\n")
    for query in ("max_chars=199", "images=perhaps", "isolation=none"):
        bridge.request("POST", f"/render?{query}", b"").expect(400)
    shared.request("GET", "/executions/absent/rendering").expect(404)
