"""Rich results as a caller of /execute gets them."""

import base64
import io
import textwrap

import pytest
from PIL import Image

from lone_kernel import LoneKernel


@pytest.fixture(scope="module")
def shared(bridge):
    with bridge.create() as sandbox:
        sandbox.run("import matplotlib.pyplot as plt, numpy as np, pandas as pd")
        yield sandbox


def image_of(result):
    return Image.open(io.BytesIO(base64.b64decode(result["png"], validate=True)))


def test_a_table_has_html_data_and_row_labels(shared):
    table = shared.run("""
        from datetime import date
        pd.DataFrame({'on': [date(2020, 2, 29), None], 'v': [1.5, np.nan]}, ['p', 'q'])
    """).main
    assert table["data"] == {"on": ["2020-02-29", None], "v": [1.5, None]}
    assert table["table"]["index"] == [{"name": None, "values": ["p", "q"]}]
    assert "<td>2020-02-29</td>" in table["html"]


def test_the_text_of_a_wide_table_hides_no_column(shared):
    names = [f"column_{n}" for n in range(60)]
    execution = shared.run(f"wide = pd.DataFrame([range(60)], columns={names}); print(wide); wide")
    assert execution.text.splitlines()[0].split() == names
    assert execution.stdout == execution.text + "\n"


def test_a_million_rows_of_five_columns_have_data(shared):
    data = shared.run("pd.DataFrame(np.ones((1_000_000, 5), int))").main["data"]
    assert [sum(column) for column in data.values()] == [1_000_000] * 5


def test_a_huge_table_keeps_its_preview_and_says_that_data_is_missing(shared):
    table = shared.run("pd.DataFrame(np.zeros((5_000_000, 5), bool))").main
    assert "data" not in table
    assert "over the limit" in table["table"]["omitted"]
    assert "[5000000 rows x 5 columns]" in table["text"]


def test_lists_and_dicts_are_json_and_are_not_abbreviated(shared):
    assert shared.run("[1, 0.1, {'a': None}]").main["json"] == [1, 0.1, {"a": None}]
    for length in (1000, 1001, 5000):
        result = shared.run(f"list(range({length}))").main
        assert result["json"] == list(range(length))
        assert result["text"] == str(result["json"]).replace(", ", ",\n ")


@pytest.mark.parametrize("length", [26, 79, 80, 400])
def test_flat_lists_and_dicts_read_as_ipython_prints_them(shared, length):
    shared.run(f"""
        import random
        from IPython.lib.pretty import pretty
        draw = random.Random({length})
        scalars = [None, True, '', "it's", 'a\\nb', 'é' * 90, 0.1, float('inf'), -7, 2**70]
        items = [draw.choice(scalars) for _ in range({length})]
        table = {{draw.choice([n, str(n), n + .5]): item for n, item in enumerate(items)}}
    """)
    for name in ("items", "table", f"[0] * {length}"):
        assert shared.run(name).text == shared.value(f"pretty({name}, max_seq_length=0)")


@pytest.mark.parametrize("ending", ["plt.show()", "pass", "plt.savefig('c.png')"])
def test_a_figure_is_drawn_for_the_caller_once(shared, ending):
    (result,) = shared.run(f"plt.bar(['u', 'v'], [4, 9], yerr=[.3, .6]); {ending}").results
    assert image_of(result).width > 400
    assert [bar["value"] for bar in result["chart"]["elements"]] == [4, 9]


def test_a_figure_that_was_not_shown_is_drawn_no_more_than_a_saved_one(shared):
    count = "draws = []; plt.plot([1, 2]); plt.gcf().canvas.mpl_connect('draw_event', draws.append)"
    shared.run(f"{count}; plt.savefig('a.png', bbox_inches='tight'); plt.close()")
    when_saved = shared.value("len(draws)")
    shared.run(count)
    assert 0 < shared.value("len(draws)") <= when_saved


def test_a_figure_without_axes_is_shown_unless_it_is_empty(shared):
    assert image_of(shared.run("plt.figure().text(.5, .5, 'Total');").results[0]).width > 40
    assert "png" not in shared.run("plt.figure();").results[0]


def test_a_failed_extraction_keeps_the_image(shared):
    execution = shared.run("plt.plot([1, 2]); plt.gca().has_data = None; plt.show()")
    assert image_of(execution.results[0]).width > 400
    assert "data of Figure was left out" in execution.stderr


def test_a_figure_that_cannot_be_drawn_is_an_error(shared):
    error = shared.execute(r"plt.title(r'$\nonsense$'); plt.show()").error
    assert "nonsense" in error["value"]
    assert "cellbridge_kernel" not in error["traceback"]


def test_the_inline_backend_can_be_configured(sandbox):
    sandbox.run("%matplotlib inline\n%config InlineBackend.figure_formats = ['svg']")
    (result,) = sandbox.run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()").results
    assert ("<svg" in result["svg"], "png" in result) == (True, False)
    assert result["chart"]["type"] == "line"


def test_a_figure_made_without_pyplot_has_an_image(shared):
    code = "from matplotlib.figure import Figure; f = Figure(); f.add_subplot().plot([1]); f"
    assert image_of(shared.run(code).main).width > 400


def test_child_processes_do_not_inherit_the_inline_backend(shared):
    command = "python -c 'import matplotlib; print(matplotlib.get_backend())'"
    assert shared.shell(command) == (0, "agg")


@pytest.mark.parametrize("ending", ["image", "image.show()", "image.save('a.jpg')"])
def test_pillow_images(shared, ending):
    code = f"from PIL import Image; image = Image.new('RGB', (3, 2), 'red'); {ending}"
    (result,) = shared.run(code).results
    assert image_of(result).getpixel((2, 1)) == (255, 0, 0)


def test_a_pillow_image_that_has_no_picture_says_why(shared):
    execution = shared.run("from PIL import Image; Image.new('F', (3, 2))")
    assert execution.stderr == "[the image could not be shown: cannot write mode F as PNG]\n"
    assert "mode=F" in execution.text


def test_a_batch_of_saved_images_is_not_all_shown(shared):
    code = "from PIL import Image\nfor n in range(50): Image.new('L', (1, 1)).save(f'/tmp/{n}.png')"
    execution = shared.run(code)
    assert len(execution.results) == 20
    assert execution.stderr == "[only the first 20 saved images are shown]\n"


@pytest.mark.parametrize(
    "method",
    [
        "def _repr_png_(self): 1 / 0",
        "def _repr_mimebundle_(self, **options): 1 / 0",
        "def _ipython_display_(self): 1 / 0",
        "def _repr_json_(self): return 'text'",
    ],
)
def test_a_failing_format_costs_only_itself(shared, method):
    execution = shared.run(f"class A:\n {method}\n def _repr_html_(self): return '<b>'\nA()")
    assert execution.main["html"] == "<b>"
    assert execution.stderr.count("Error: ") == 1


@pytest.mark.parametrize("shown", ["A()", "[A()]", "display(A())"])
@pytest.mark.parametrize("name", ["KeyError", "NotImplementedError", "AssertionError"])
def test_a_repr_that_raises_is_an_error(shared, shown, name):
    ended = shared.execute(f"class A:\n def __repr__(self): raise {name}\n{shown}")
    (error,) = ended.of_type("error")
    assert (error["name"], ended.stderr) == (name, "")
    assert "line 2, in __repr__" in error["traceback"]
    assert "File" not in error["traceback"]


def test_a_repr_that_raises_leaves_the_other_formats(shared):
    ended = shared.execute("class A:\n __repr__ = None\n def _repr_html_(self): return '<b>'\nA()")
    assert (ended.main["html"], ended.error["name"]) == ("<b>", "TypeError")


def test_a_format_that_takes_anothers_place_is_used(sandbox):
    sandbox.run("html = get_ipython().display_formatter.formatters['text/html']")
    sandbox.run("html.for_type(bytes, repr); 255")
    assert sandbox.run("html.pop(bytes); html.for_type(int, hex); 255").main["html"] == "0xff"


def test_formats_set_for_plain_types_are_used(sandbox):
    code = "get_ipython().display_formatter.formatters['text/html'].for_type(int, hex); 255"
    assert sandbox.run(code).main["html"] == "0xff"
    assert sandbox.run("%precision 2\n1 / 3").text == "0.33"
    sandbox.run("""
        text = get_ipython().display_formatter.formatters['text/plain']
        text.for_type(str, lambda value, printer, cycle: printer.text(value.upper()))
    """)
    assert sandbox.run("'loud'").text == "LOUD"


def test_results_need_no_data_library(bridge):
    with bridge.create(templateID="base") as sandbox:
        sandbox.run("open('pandas.py', 'w').write('mine = 1'); import pandas")
        assert sandbox.run("[pandas.mine, 2**70]").main["json"] == [1, 2**70]


def test_a_notebook_gets_no_extras_even_between_an_agents_cells(tmp_path):
    code = (
        "import pandas as pd; wide = pd.DataFrame([range(60)]); wide[0].plot(); display([1], wide)"
    )
    with LoneKernel(tmp_path) as kernel:
        for agent in (True, False, True):
            bundles = [
                each["data"] for each in kernel.run(code, agent=agent).of_type("display_data")
            ]
            types = {mime_type for bundle in bundles for mime_type in bundle}
            assert types >= {"text/plain", "text/html", "image/png"}
            assert len(types) == (7 if agent else 3)
            assert ("..." in bundles[1]["text/plain"]) is not agent


def test_a_script_that_chooses_agg_still_shows_each_figure_once(sandbox):
    sandbox.run("import matplotlib; matplotlib.use('Agg'); import matplotlib.pyplot as plt")
    for title in "ab":
        (shown,) = sandbox.run(
            f"plt.figure(); plt.plot([1]); plt.title({title!r}); plt.show()"
        ).results
        assert shown["png"]
        assert shown["chart"]["title"] == title


def test_a_figure_that_fails_at_the_end_of_its_cell_is_that_cells_error(sandbox):
    broken = r"import matplotlib.pyplot as plt; plt.title(r'$\nosuch$');"
    ended = sandbox.execute(broken)
    assert "Unknown symbol" in ended.error["value"] and ended.stderr == ""
    assert sandbox.run("pass").stderr == ""
    assert sandbox.execute(f"{broken} 1 / 0").error["name"] == "ZeroDivisionError"


def chart_from(sandbox, code):
    setup = """
        import seaborn as sns
        v = [1, 2, 3]
        zoned = pd.date_range("2020-10-25 01:00", periods=3, freq="h", tz="Europe/Oslo")
        spans = pd.to_timedelta([0, 90, 180], "min")
    """
    (result,) = sandbox.run(f"{textwrap.dedent(setup)}{code}; plt.show()").results
    return result["chart"]


@pytest.mark.parametrize(
    "code",
    [
        "pd.Series(v, zoned).plot()",
        "pd.DataFrame({'t': zoned, 'v': v}).plot.scatter('t', 'v')",
        "pd.Series(v, zoned.tz_convert('UTC')).plot(); pd.Series(v, zoned).plot()",
        "plt.scatter(zoned, v)",
        "sns.lineplot(x=zoned, y=v)",
    ],
)
def test_plotted_times_keep_their_offset_through_an_hour_that_comes_twice(shared, code):
    assert chart_from(shared, code)["elements"][-1]["points"] == [
        ["2020-10-25T01:00:00+02:00", 1],
        ["2020-10-25T02:00:00+02:00", 2],
        ["2020-10-25T02:00:00+01:00", 3],
    ]


@pytest.mark.parametrize(
    "code",
    [
        "pd.Series(v, spans).plot()",
        "plt.plot(spans.as_unit('ns'), v)",
        "plt.scatter(spans.to_numpy().astype('m8[m]'), v)",
        "sns.lineplot(x=spans, y=v)",
    ],
)
def test_plotted_durations_are_seconds(shared, code):
    chart = chart_from(shared, code)
    assert chart["elements"][0]["points"] == [[0, 1], [5400, 2], [10800, 3]]
    assert (chart["x_unit"], chart["y_unit"]) == ("s", None)
    assert 10_000 <= max(chart["x_ticks"]) < 20_000


def test_bars_and_boxes_of_durations_are_seconds(shared):
    bars = chart_from(shared, "pd.Series(spans).plot.barh()")
    assert ([bar["value"] for bar in bars["elements"]], bars["y_unit"]) == ([0, 5400, 10800], "s")
    assert chart_from(shared, "sns.boxplot(y=spans)")["elements"][0]["median"] == 5400


def test_cleared_axes_forget_zones_and_durations(shared):
    code = "pd.Series(spans, zoned).plot(); plt.cla(); pd.Series(v, zoned.tz_localize(None)).plot()"
    assert chart_from(shared, code)["elements"][0]["points"][0] == ["2020-10-25T01:00:00", 1]


def test_a_polar_plot_has_its_points(shared):
    chart = chart_from(shared, "plt.polar([0, 1], [2, 3])")
    assert chart["elements"][0]["points"] == [[0, 2], [1, 3]]


def test_a_pickled_figure_loads_outside_the_sandbox(shared):
    chart_from(shared, "figure = pd.Series(spans, zoned).plot().figure")
    assert not shared.value("b'cellbridge_kernel' in pickle.dumps(figure)", "import pickle")


@pytest.mark.parametrize(
    "change",
    [
        "html.type_printers = {}; html.for_type(int, hex)",
        "html.for_type_by_name('builtins', 'int', hex)",
        "html.print_method = '__str__'",
        "html = display.formatters['text/html'] = type(html)(); html.for_type(int, hex)",
    ],
)
def test_a_number_follows_any_change_to_the_formatters(sandbox, change):
    sandbox.run("display = get_ipython().display_formatter; html = display.formatters['text/html']")
    assert "html" not in sandbox.run("255").main
    assert sandbox.run(f"{change}; 255").main["html"] in ("0xff", "255")
