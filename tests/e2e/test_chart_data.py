"""Chart data from real figures, held against E2B's own extractor where that is right."""

import datetime
import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import seaborn as sns
from e2b_charts import chart_figure_to_dict
from e2b_code_interpreter.charts import _deserialize_chart

from cellbridge_kernel.results import charts
from cellbridge_kernel.results.charts import points

pytestmark = [pytest.mark.unsanitized, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

SAMPLES = [[1, 2, 3, 4, 5, 6, 30], [2, 4, 6, 8, 10, 12, 14]]
SALES = pd.DataFrame(
    {
        "shop": ["a", "a", "b", "b"] * 2,
        "year": ["old", "new"] * 4,
        "sold": [1, 2, 3, 4, 3, 4, 5, 6],
        "day": [1, 1, 2, 2, 3, 3, 4, 4],
    }
)


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    yield plt.subplots()[1]
    plt.close("all")


def chart_of(ax):
    chart = json.loads(charts.bundle(ax.figure)["e2b/chart"])
    assert _deserialize_chart(chart).type == chart["type"]
    return chart


def bars_of(chart):
    assert chart["type"] == "bar"
    return [(bar["group"], bar["label"], bar["value"]) for bar in chart["elements"]]


def series_of(chart):
    return {series["label"]: series["points"] for series in chart["elements"]}


def several_axes(ax):
    ax.plot([1, 2, 3])
    ax.figure.add_subplot(2, 2, 2).bar(["u", "v"], [4, 9])
    ax.figure.add_subplot(2, 2, 3).scatter([1, 2], [3, 5], label="dots")
    ax.figure.suptitle("All")


def log_line(ax):
    ax.plot([1, 10, 100], [0.1, 0.2, 3000], label="growth")
    ax.set(xscale="log", yscale="log")


ORACLE_IS_RIGHT = {
    "lines": lambda ax: (ax.plot([0.1, 0.2, 0.7], label="a"), ax.plot([3, 1, 2]), ax.axhline(1)),
    "log": log_line,
    "dates": lambda ax: ax.plot([datetime.date(2020, 2, d) for d in (1, 9, 29)], [1, 2, 4]),
    "datetime64": lambda ax: ax.plot(np.arange("2020-01", "2020-04", dtype="M8[M]"), [1, 2, 4]),
    "categories": lambda ax: ax.plot(["x", "y", "z"], [1, 5, 2]),
    "scatter": lambda ax: (ax.scatter([1, 2], [3, 4], label="a"), ax.scatter([5], [6])),
    "bar": lambda ax: ax.bar(["u", "v"], [4, 9], label="Books"),
    "barh": lambda ax: ax.barh(["u", "v"], [4, 9]),
    "stacked": lambda ax: (ax.bar(["u", "v"], [4, 9]), ax.bar(["u", "v"], [1, 2], bottom=[4, 9])),
    "grouped": lambda ax: pd.DataFrame({"p": [1, 2], "q": [3, 4]}, ["u", "v"]).plot.bar(ax=ax),
    "pie": lambda ax: ax.pie([15, 85], labels=["no", "yes"], autopct="%d", startangle=90),
    "box": lambda ax: ax.boxplot(SAMPLES, tick_labels=["a", "b"], patch_artist=True),
    "superchart": several_axes,
    "heatmap": lambda ax: ax.imshow([[1, 2], [3, 4]]),
}


@pytest.mark.parametrize("name", ORACLE_IS_RIGHT)
def test_agrees_with_e2b(ax, name):
    ORACLE_IS_RIGHT[name](ax)
    ax.set(title="Title", xlabel="Time (s)", ylabel="Speed [m/s]")
    assert chart_of(ax) == json.loads(json.dumps(chart_figure_to_dict(ax.figure)))


def test_a_blank_figure_has_no_chart(ax):
    assert charts.bundle(ax.figure) == {}


def test_whole_numbers_stay_floats(ax):
    ax.plot([1, 2], [3, 5])
    assert b'"points":[[1.0,3.0],[2.0,5.0]]' in charts.bundle(ax.figure)["e2b/chart"]


@pytest.mark.parametrize(
    ("draw", "labels", "values"),
    [
        (lambda ax: ax.bar(["u", "v"], [4, 9], yerr=[0.3, 0.6], capsize=3), "u v", [4, 9]),
        (lambda ax: ax.bar(["u", "v"], [5, 5]), "u v", [5, 5]),
        (lambda ax: ax.bar(["only"], [-7]), "only", [-7]),
        (lambda ax: ax.bar(["u", "v"], [1, np.nan], width=1), "u v", [1, None]),
        (lambda ax: ax.bar([2019, 2021], [1, 2]), "2019 2021", [1, 2]),
        (lambda ax: ax.bar([datetime.date(2020, 2, 29)], [3]), "2020-02-29", [3]),
        (lambda ax: ax.bar(["u"], [0.2], bottom=[0.1]), "u", [0.2]),
        (lambda ax: (ax.bar(list("abc"), [1, 2, 3]), ax.set_xticks([0, 2])), "a b c", [1, 2, 3]),
        (lambda ax: (ax.barh([0, 1], [1, 2]), ax.set_yticks([0, 1], "pq")), "p q", [1, 2]),
        (lambda ax: (ax.bar(["u"], [2]), ax.axhline(1), ax.axvspan(0, 1)), "u", [2]),
        (lambda ax: sns.barplot(SALES, x="shop", y="sold", capsize=0.2), "a b", [2.5, 4.5]),
        (lambda ax: ax.bar(["u", "v"], [1, 2], 1, align="edge"), "u v", [1, 2]),
        (lambda ax: ax.hist([[1, 3], [3, 3]], bins=2), "1.5 2.5 1.5 2.5", [1, 1, 0, 2]),
        (lambda ax: sns.countplot(SALES, y="shop"), "a b", [4, 4]),
    ],
)
def test_bars(ax, draw, labels, values):
    draw(ax)
    chart = chart_of(ax)
    assert [bar[1:] for bar in bars_of(chart)] == list(zip(labels.split(), values, strict=True))
    assert "overlays" not in chart


def test_seaborn_hues_name_the_groups(ax):
    sns.barplot(SALES, x="shop", y="sold", hue="year")
    expected = [("old", "a", 2), ("old", "b", 4), ("new", "a", 3), ("new", "b", 5)]
    assert bars_of(chart_of(ax)) == expected


def test_two_horizontal_groups_swap_the_axis_labels_once(ax):
    pd.DataFrame({"p": [1, 2], "q": [3, 4]}).plot.barh(ax=ax, xlabel="value", ylabel="kind")
    chart = chart_of(ax)
    assert (chart["x_label"], chart["y_label"]) == ("kind", "value")


@pytest.mark.parametrize("orientation", ["vertical", "horizontal"])
@pytest.mark.parametrize("histtype", ["bar", "step", "stepfilled"])
def test_histograms_are_labelled_by_bin(ax, histtype, orientation):
    bins = [0, 0.1, 0.2, 0.5]
    ax.hist([0.05, 0.3, 0.4], bins, label="n", histtype=histtype, orientation=orientation)
    expected = [("n", "0 to 0.1", 1), ("n", "0.1 to 0.2", 0), ("n", "0.2 to 0.5", 2)]
    assert bars_of(chart_of(ax)) == expected


def test_a_stacked_histogram_has_each_layers_own_counts(ax):
    ax.hist([[1, 3], [1, 1, 3]], 2, stacked=True, histtype="stepfilled", label=["a", "b"])
    values = {(group, label): value for group, label, value in bars_of(chart_of(ax))}
    assert values == {
        ("a", "1 to 2"): 1,
        ("a", "2 to 3"): 1,
        ("b", "1 to 2"): 2,
        ("b", "2 to 3"): 1,
    }


@pytest.mark.parametrize("draw", [lambda ax: ax.axhline(1), lambda ax: sns.violinplot(SAMPLES)])
def test_guides_and_violins_are_not_taken_for_lines(ax, draw):
    draw(ax)
    assert chart_of(ax)["type"] == "unknown"


def test_stacked_areas_have_each_layers_own_heights(ax):
    ax.stackplot([1, 2], [1, 2], [3, 5], labels=["a", "b"])
    assert series_of(chart_of(ax)) == {"a": [[1, 1], [2, 2]], "b": [[1, 3], [2, 5]]}


def test_a_filled_area_is_data_and_a_band_is_not(ax):
    ax.fill_between([1, 2], [3, 4], label="area")
    ax.fill_between([1, 2], [7, 8], [9, 9], label="band")
    assert series_of(chart_of(ax)) == {"area": [[1, 3], [2, 4]]}


def test_a_histogram_of_filled_steps_has_bars(ax):
    sns.histplot([0, 1, 1, 2], bins=2, element="step")
    assert bars_of(chart_of(ax)) == [("Group 0", "0 to 1", 1), ("Group 0", "1 to 2", 3)]


def test_a_point_plots_error_bars_are_not_series(ax):
    sns.pointplot(SALES, x="shop", y="sold", hue="year", errorbar="sd")
    assert series_of(chart_of(ax)) == {"old": [[0, 2], [1, 4]], "new": [[0, 3], [1, 5]]}


def test_seaborn_styles_become_series(ax):
    sns.lineplot(SALES, x="day", y="sold", style="year")
    assert list(series_of(chart_of(ax))) == ["old", "new"]


def test_a_line_over_named_rows_is_categorical(ax):
    SALES.groupby("shop")["sold"].sum().plot(ax=ax)
    assert chart_of(ax)["x_scale"] == "categorical"


def test_a_curve_over_a_histogram_is_an_overlay(ax):
    sns.histplot(SALES["sold"], kde=True)
    chart = chart_of(ax)
    assert sum(value for *_, value in bars_of(chart)) == len(SALES)
    assert [overlay["type"] for overlay in chart["overlays"]] == ["line"]


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax: ax.boxplot(SAMPLES, tick_labels=["a", "b"]),
        lambda ax: ax.boxplot(SAMPLES, tick_labels=["a", "b"], orientation="horizontal"),
        lambda ax: ax.boxplot(SAMPLES, tick_labels=["a", "b"], notch=True, showmeans=True),
        lambda ax: ax.boxplot(SAMPLES, tick_labels="ab", showcaps=False, showmeans=True),
        lambda ax: ax.boxplot(SAMPLES, tick_labels="ab", meanline=True, showmeans=True),
        lambda ax: pd.DataFrame(dict(zip("ab", SAMPLES, strict=True))).boxplot(ax=ax),
        lambda ax: sns.boxplot(dict(zip("ab", SAMPLES, strict=True))),
        lambda ax: sns.boxplot(dict(zip("ab", SAMPLES, strict=True)), orient="h"),
    ],
)
def test_box_plots(ax, draw):
    draw(ax)
    chart = chart_of(ax)
    assert chart["type"] == "box_and_whisker"
    assert "overlays" not in chart
    assert [list(box.values()) for box in chart["elements"]] == [
        ["a", 1, 2.5, 4, 5.5, 6, [30]],
        ["b", 2, 5, 8, 11, 14, []],
    ]


def test_a_box_keeps_every_outlier_and_may_be_flat(ax):
    ax.boxplot([[5] * 9 + [-1, 20, 30], [7]])
    first, second = chart_of(ax)["elements"]
    assert (first["median"], first["outliers"], second["max"]) == (5, [-1, 20, 30], 7)


def test_a_pie_with_a_shadow_takes_labels_from_its_legend(ax):
    wedges = ax.pie([1, 3], shadow=True)[0]
    ax.legend(wedges, ["few", "many"])
    assert [(w["label"], w["angle"]) for w in chart_of(ax)["elements"]] == [
        ("few", 90),
        ("many", 270),
    ]


def test_a_flat_line_of_two_points_is_data_and_a_gap_is_null(ax):
    ax.plot([1, 2], [5, 5], label="flat")
    ax.errorbar([1, 2], [np.nan, 1], yerr=0.1, capsize=2, label="gap")
    ax.fill_between([1, 2], 0, 1)
    assert series_of(chart_of(ax)) == {"flat": [[1, 5], [2, 5]], "gap": [[1, None], [2, 1]]}


@pytest.mark.parametrize(
    "draw",
    [
        lambda ax, days: pd.Series([1, 2, 3], days).plot(ax=ax),
        lambda ax, days: pd.Series([1, 2, 3], days).plot(ax=ax, x_compat=True),
        lambda ax, days: sns.lineplot(x=days, y=[1, 2, 3]),
        lambda ax, days: ax.scatter(days, [1, 2, 3]),
        lambda ax, days: ax.plot(days, [1, 2, 3]),
    ],
)
@pytest.mark.parametrize("frequency", ["D", "W", "MS", "h"])
def test_dates_arrive_as_dates(ax, draw, frequency):
    days = pd.date_range("2020-02-01", periods=3, freq=frequency)
    draw(ax, days)
    chart = chart_of(ax)
    assert chart["x_scale"] == "datetime"
    assert chart["elements"][0]["points"] == [[d.isoformat(), n + 1] for n, d in enumerate(days)]
    assert {tick[:6] for tick in chart["x_ticks"]} == {"2020-0"}
    assert len(chart["x_tick_labels"]) == len(chart["x_ticks"]) and any(chart["x_tick_labels"])


@pytest.mark.parametrize(("draw", "kind"), [(sns.scatterplot, "scatter"), (sns.lineplot, "line")])
def test_seaborn_hues_become_series(ax, draw, kind):
    draw(SALES, x="day", y="sold", hue="year")
    chart = chart_of(ax)
    assert chart["type"] == kind
    assert series_of(chart) == {
        "old": [[1, 1], [2, 3], [3, 3], [4, 5]],
        "new": [[1, 2], [2, 4], [3, 4], [4, 6]],
    }


def test_a_scatter_keeps_its_fitted_line_and_ignores_its_colour_bar(ax):
    ax.figure.colorbar(ax.scatter([1, 2], [2, 4], c=[0, 1], label="seen"))
    ax.plot([0, 3], [0, 6], label="fit")
    chart = chart_of(ax)
    assert (chart["type"], list(series_of(chart))) == ("scatter", ["seen", "fit"])


def test_too_many_points_leave_a_marker(ax):
    ax.plot(np.zeros(points.MAX_POINTS + 1))
    chart = chart_of(ax)
    assert chart["elements"] == []
    assert "1,000,001" in chart["omitted"]
