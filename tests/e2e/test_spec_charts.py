"""The `chart` and the image of Altair and Plotly charts."""

import base64
import io
import json

import numpy as np
import pandas as pd
import plotly.express as px
import plotly.graph_objects as go
import pytest
from e2b_code_interpreter.models import Result
from PIL import Image

from cellbridge_kernel.results.encoding import encode
from cellbridge_kernel.results.spec_charts import plotly_traces
from supervised import interrupt

pytestmark = pytest.mark.unsanitized

TABLE = """pd.DataFrame({
    "shop": list("zyxz"), "sold": [1, -2, 3, 4.5], "kind": list("ppqq"),
    "day": pd.date_range("2024-01-30", periods=4),
})"""
SALES = eval(TABLE, {"pd": pd})


def rows(chart):
    """Its elements as tuples, once E2B's SDK has accepted it."""
    assert Result(chart=chart).chart is not None
    return [tuple(element.values()) for element in chart["elements"]]


def read(figure):
    return json.loads(encode(plotly_traces.read(json.loads(figure.to_json()))))


@pytest.fixture(scope="module")
def box(bridge):
    with bridge.create(allow_internet_access=False) as sandbox:
        sandbox.run(f"import altair as alt, pandas as pd, plotly.express as px; sales = {TABLE}")
        yield sandbox


def picture(result):
    return Image.open(io.BytesIO(base64.b64decode(result["png"]))).convert("RGB")


def test_altair_gives_an_image_and_the_values_that_it_drew(box):
    code = """
        base = alt.Chart(sales)
        round_bars = base.mark_bar(cornerRadiusEnd=3)
        positive = base.transform_filter("datum.sold > 0")
        spread = pd.DataFrame({"g": list("aaaaaabbb"), "v.x": [1, 2, 3, 4, 5, 99, 7, 8, 9]})
        alt.hconcat(
            base.mark_bar().encode(x="shop", y=alt.Y("sum(sold)", title="Sold (kg)"), color="kind"),
            base.mark_bar(color="red").encode(y="month(day):O", x="mean(sold)")
                .properties(title="Mean"),
            round_bars.encode(alt.X("sold").bin(step=4), y="count()", color="kind"),
            base.mark_bar().encode(x="kind", y=alt.Y("count()").stack("normalize"), color="shop"),
            base.mark_line(point=True).encode(x="day", y="sold", color="kind").interactive(),
            base.mark_arc().encode(theta="count()", color="shop"),
            alt.Chart(spread).mark_boxplot().encode(x="g", y=r"v\\.x:Q"),
            base.mark_rect().encode(x="shop", y="kind", color="sold"),
            positive.mark_point().encode(x="sold", y="shop", row="kind"),
            title="All",
        ).resolve_scale(color="independent")
    """
    execution = box.run(code)
    assert execution.stderr == ""
    assert (255, 0, 0) in {colour for _, colour in picture(execution.main).getcolors(2**24)}
    chart = execution.main["chart"]
    assert (chart["type"], chart["title"], len(rows(chart))) == ("superchart", "All", 10)
    stack, means, bins, shares, lines, pie, boxes, heat, *facets = chart["elements"]
    assert rows(stack) == [("x", "q", 3), ("y", "p", -2), ("z", "p", 1), ("z", "q", 4.5)]
    assert (stack["x_label"], stack["y_label"], stack["y_unit"]) == ("shop", "Sold (kg)", "kg")
    assert rows(means) == [("Jan", "Group 0", -0.5), ("Feb", "Group 0", 3.75)]
    assert (means["title"], means["x_label"], means["x_unit"]) == ("Mean", "day (month)", None)
    assert rows(bins) == [
        ("-4 to 0", "p", 1),
        ("0 to 4", "p", 1),
        ("0 to 4", "q", 1),
        ("4 to 8", "q", 1),
    ]
    assert [share for *_, share in rows(shares)] == [0.5] * 4
    assert rows(lines) == [
        ("p", [["2024-01-30T00:00:00", 1], ["2024-01-31T00:00:00", -2]]),
        ("q", [["2024-02-01T00:00:00", 3], ["2024-02-02T00:00:00", 4.5]]),
    ]
    assert (lines["type"], lines["x_scale"], 0 in lines["y_ticks"]) == ("line", "datetime", True)
    assert rows(pie) == [("x", 90, 1), ("y", 90, 1), ("z", 180, 1)]
    assert rows(boxes) == [("a", 1, 2.25, 3.5, 4.75, 5, [99]), ("b", 7, 7.5, 8, 8.5, 9, [])]
    assert (heat["type"], heat["y_label"]) == ("unknown", "kind")
    assert [(each["title"], rows(each)[0][1]) for each in facets] == [
        ("kind = p", [[1, "z"]]),
        ("kind = q", [[3, "x"], [4.5, "z"]]),
    ]


def test_an_altair_chart_whose_data_is_out_of_reach_is_not_drawn_empty(box):
    execution = box.run("alt.Chart('http://127.0.0.1:1/a.csv').mark_bar().encode(x='a:N')")
    assert "no rows came from http://127.0.0.1:1/a.csv" in execution.stderr
    assert not execution.main.keys() & {"png", "chart"}
    ((mime_type, spec),) = execution.main["extra"].items()
    assert (mime_type[:26], spec["mark"]) == ("application/vnd.vegalite.v", {"type": "bar"})


def test_an_altair_chart_of_too_many_rows_says_why_it_has_no_image(box):
    execution = box.run("alt.Chart(pd.DataFrame({'x': range(5001)})).mark_tick().encode(x='x')")
    assert "left out: MaxRowsError" in execution.stderr
    assert "png" not in execution.main


@pytest.mark.parametrize("ending", ["", ".show()"])
def test_without_a_chromium_plotly_gives_its_data_alone(box, ending):
    code = f"px.bar(sales, 'shop', 'sold', title='Sales'){ending}"
    execution = box.run(code, env_vars={"BROWSER_PATH": "/none"})
    (result,) = execution.results
    assert (execution.stderr, result.get("png"), result["chart"]["title"]) == ("", None, "Sales")
    assert result["extra"]["application/vnd.plotly.v1+json"]["data"][0]["x"] == list("zyxz")


@pytest.mark.full
def test_plotly_is_drawn_and_saved_offline(box):
    count = "__import__('psutil').net_io_counters(True)['eth0'].packets_sent"
    sent = box.value(count)
    code = "fig = px.bar(sales, 'shop', 'sold', width=400, height=300)"
    execution = box.run(f"{code}; fig.update_traces(marker_color='red').show()")
    (result,) = execution.results
    assert (execution.stderr, picture(result).size, len(rows(result["chart"]))) == (
        "",
        (400, 300),
        4,
    )
    assert (255, 0, 0) in {colour for _, colour in picture(result).getcolors(2**24)}
    assert box.value(count) == sent
    box.run("fig.write_image('a.png')")
    assert box.value("PIL.Image.open('a.png').size", "import PIL.Image") == [400, 300]


@pytest.mark.full
def test_an_interrupt_ends_the_exporter_and_its_browser(box):
    browsers = "pgrep -c '[c]hromium$' || true"
    with box.stream("px.bar(sales, 'shop', 'sold')") as stream:
        context = stream.until("execution")["context_id"]
        box.run(f"until (($({browsers}))); do sleep 0.02; done", language="bash", timeout_ms=60_000)
        interrupt(box, context)
        assert stream.until("error")["name"] == "KeyboardInterrupt"
    box.run(f"while (($({browsers}))); do sleep 0.05; done", language="bash", timeout_ms=30_000)


@pytest.mark.full
def test_histograms_have_the_bins_that_plotly_draws(box):
    setup = """
import json, kaleido, numpy as np, plotly.graph_objects as go
from cellbridge_kernel.results.spec_charts import plotly_statistics
random = np.random.default_rng(1)
samples = [np.arange(10.0), np.arange(0, 5, 0.5)]
for n in range(120):
    middle, spread = random.normal(0, 50), 10 ** random.uniform(-2, 3)
    values = random.normal(middle, spread, random.integers(2, 400))
    samples.append(values.round([9, 0, 1, -1][n % 4]))
# Among other histograms, one of a single value borrows their bins.
samples = [each for each in samples if np.ptp(each)]
limits = [7 * (n % 3 == 0) for n in range(len(samples))]
traces = [go.Histogram(x=x, nbinsx=n) for x, n in zip(samples, limits)]
figure = go.Figure(traces, {"barmode": "overlay"})
full = json.loads(kaleido.calc_fig_sync(figure, {"format": "json"}, kopts={"mathjax": False}))
theirs = [[trace["xbins"][name] for name in ("start", "end", "size")] for trace in full["data"]]
edges = [plotly_statistics.bin_edges(x, n, {}).tolist() for x, n in zip(samples, limits)]
ours = [[each[0], each[-1], each[1] - each[0]] for each in edges]
"""
    ours, theirs = box.value("[ours, theirs]", setup)
    assert [pair for pair in zip(ours, theirs, strict=True) if not np.allclose(*pair)] == []


SPREAD = [1, 2, 3, 4, 5, 6, 99]
PLOTLY = {
    "bars": (
        lambda: px.bar(SALES, "sold", "shop", color="kind"),
        [("z", "p", 1), ("y", "p", -2), ("x", "q", 3), ("z", "q", 4.5)],
    ),
    "bars with no places": (
        lambda: go.Figure(go.Bar(y=[4, None])),
        [("0", "Group 0", 4), ("1", "Group 0", None)],
    ),
    "levels": (lambda: go.Figure(go.Bar(x=[["a"], ["b"]], y=[1])), [("a, b", "Group 0", 1)]),
    "days": (
        lambda: px.line(SALES[:2], "day", "sold", color="kind"),
        [("p", [["2024-01-30T00:00:00", 1], ["2024-01-31T00:00:00", -2]])],
    ),
    "gaps": (lambda: px.scatter(x=[1, 2], y=[np.nan, 0.1]), [("Series 0", [[1, None], [2, 0.1]])]),
    "hidden": (
        lambda: go.Figure([go.Bar(y=[1], visible="legendonly"), go.Bar(y=[2], name="b")]),
        [("0", "b", 2)],
    ),
    "pie": (
        lambda: px.pie(SALES, names="kind", values=[1, 0, 1, 2]),
        [("q", 270, 1), ("p", 90, 1)],
    ),
    "box": (lambda: px.box(x=["a"] * 7, y=SPREAD), [("a", 1, 2.25, 4, 5.75, 6, [99])]),
    "exclusive box": (
        lambda: go.Figure(go.Box(x=SPREAD, name="b", quartilemethod="exclusive", boxpoints=False)),
        [("b", 1, 2, 4, 6, 99, [])],
    ),
    "counts": (
        lambda: px.histogram(SALES, "kind", "sold"),
        [("p", "Group 0", -1), ("q", "Group 0", 7.5)],
    ),
    "bins": (
        lambda: go.Figure(
            go.Histogram(x=[0, 0.1, 0.15, 0.3], xbins={"start": 0, "end": 0.2, "size": 0.1})
        ),
        [("0 to 0.1", "Group 0", 1), ("0.1 to 0.2", "Group 0", 2)],
    ),
    "running shares": (
        lambda: px.histogram(SALES, y="shop", histnorm="percent", cumulative=True),
        [("z", "Group 0", 50), ("y", "Group 0", 75), ("x", "Group 0", 100)],
    ),
    "heat map": (lambda: px.imshow([[1, 2]]), []),
}


@pytest.mark.parametrize("name", PLOTLY)
def test_plotly_gives_the_values_that_it_draws(name):
    make, elements = PLOTLY[name]
    assert rows(read(make())) == elements


def test_plotly_facets_are_a_superchart_with_their_titles_and_axes():
    labels = {"sold": "Sold (kg)"}
    chart = read(
        px.scatter(SALES, "shop", "sold", facet_col="kind", labels=labels, title="<b>A</b> &amp; B")
    )
    assert (chart["type"], chart["title"]) == ("superchart", "A & B")
    assert [
        (each["title"], each["y_unit"], each["x_tick_labels"]) for each in chart["elements"]
    ] == [
        ("kind=p", "kg", ["z", "y"]),
        ("kind=q", "kg", ["x", "z"]),
    ]


def test_a_line_over_plotly_bars_is_an_overlay():
    chart = read(go.Figure([go.Scatter(y=[5], name="goal"), go.Bar(y=[4])]))
    assert (chart["type"], rows(chart["overlays"][0])) == ("bar", [("goal", [[0, 5]])])
