"""Warm cells over HTTP, beside Jupyter Server and ipykernel over WebSocket."""

import contextlib
import json
import statistics
import subprocess
import sys
from functools import partial

import ours
import peers
from measure import Row, in_turns, medians_in_turns, p99

PEER = "Jupyter Server"
SETUP = """
import numpy as np, pandas as pd, matplotlib.pyplot as plt
from IPython.display import HTML, display
random = np.random.default_rng(1)
def table(rows):
    return pd.DataFrame({
        'id': np.arange(rows), 'price': random.random(rows), 'count': random.integers(0, 99, rows),
        'city': random.choice(['Oslo', 'Lima', 'Pune'], rows), 'paid': random.random(rows) < .5})
small, usual, large = table(20), table(200_000), table(2_000_000)
"""
# The peer gives chart and table data as E2B's server does.
PEER_FORMATTERS = """
from e2b_charts import chart_figure_to_dict
from IPython.core.formatters import BaseFormatter
from matplotlib.figure import Figure
# Starting the inline backend clears every formatter's entry for Figure, so it comes first.
plt.close(plt.figure())
formatters = get_ipython().display_formatter
for name, kind, convert in (
    ('e2b/chart', Figure, chart_figure_to_dict),
    ('e2b/data', pd.DataFrame, lambda frame: frame.to_dict(orient='list')),
):
    formatter = BaseFormatter(parent=formatters, format_type=name, print_method='_unused_')
    formatter._return_type = dict
    formatter.for_type(kind, convert)
    formatters.formatters[name] = formatter
    formatters.active_types = [*formatters.active_types, name]
"""
CHART = "plt.plot(np.sin(np.arange({}) / 9)); plt.title('wave'); plt.show()"
DISPLAYS = "for n in range({}): display(HTML(f'<b>{{n}}</b>'))"
ALTERNATION = "import sys\nfor n in range(10_000): print(n); print(n, file=sys.stderr)"

# Work, code, text that the output must hold, samples, target.
WORKLOADS = [
    ("a cell that raises", "1 / 0", "ZeroDivisionError", 200, 3),
    ("`!true`", "!true", "", 30, 10),
    ("100,000 printed lines", "for n in range(100_000): print(n)", "99999\n", 10, 5),
    ("1,000,000 printed lines", "for n in range(1_000_000): print(n)", "999999\n", 3, 5),
    ("2,000 flushed lines", "for n in range(2000): print(n, flush=True)", "1999\n", 10, 10),
    ("20,000 flushed lines", "for n in range(20_000): print(n, flush=True)", "19999\n", 3, 10),
    ("20,000 lines, to stdout and stderr in turn", ALTERNATION, "9999\n", 10, 3),
    ("500 displays", DISPLAYS.format(500), "HTML", 10, 5),
    ("5,000 displays", DISPLAYS.format(5000), "HTML", 3, 5),
    ("20 MB of output", "print('row, text ' * 2_000_000 + 'end')", "text end", 10, 2),
    ("200 MB of output", "print('row, text ' * 20_000_000 + 'end')", "text end", 3, 2),
    ("20 MB of JSON lines", """print('{"id": "a1"}\\n' * 1_500_000 + 'end')""", "end", 5, 2),
    ("20 MB of Chinese", "print('数据分析结果，' * 1_000_000 + 'end')", "，end", 5, 2),  # noqa: RUF001
    ("one value of 10 MB", "'x' * 10_000_000", "xxx", 10, 2),
]
# The same, with the field that ours must have and the MIME type that the peer's must.
DATA_WORKLOADS = [
    ("a line chart of 100 points, with `chart`", CHART.format(100), "chart", 30, 1.8),
    ("a line chart of 10,000 points", CHART.format(10_000), "chart", 10, 1.8),
    ("a 20 x 5 DataFrame, with `data`", "small", "data", 100, 2),
    ("a 200,000 x 5 DataFrame", "usual", "data", 5, 8),
    ("a 2,000,000 x 5 DataFrame", "large", "data", 3, 8),
]
COMPUTE = {
    "a CPU-bound cell": "sum(n * n % 7 for n in range(3_000_000))",
    "numpy matrix multiplication": "matrix @ matrix",
}
TIMER = """
import time, numpy
matrix = numpy.ones((1500, 1500))
def once():
    start = time.perf_counter()
    {}
    return time.perf_counter() - start
print(min(once() for _ in range(5)) * 1000)
"""


def checked(caller, code, expected):
    def action():
        text = caller(code)
        assert expected in text, text[-2000:]

    return action


def with_data(http, peer, code, field):
    def mine():
        assert any(field in event for event in http.events(code))

    def theirs():
        assert any(f"e2b/{field}" in each.get("data", ()) for each in peer.contents(code))

    return mine, theirs


def small_cells(http, peer):
    for code, expected in (("1+1", "2"), ("print('hello')", "hello")):
        mine, theirs = in_turns([checked(each, code, expected) for each in (http, peer)], 2000)
        medians = statistics.median(mine), statistics.median(theirs)
        yield Row(f"warm `{code}`, median", medians[0], PEER, medians[1], 10)
        yield Row(f"warm `{code}`, p99", p99(mine), PEER, p99(theirs), 5)


def empty_cell(http, peer):
    """All that a warm cell costs apart from IPython's running it."""
    mine, theirs = medians_in_turns([partial(http, ""), checked(peer, "1+1", "2")], 2000)
    return Row("floor: an empty cell", mine, f"{PEER}'s `1+1`", theirs)


def decoding_alone(http, peer):
    """What the usual DataFrame would cost if the bridge and the kernel took no time."""
    reply = max(http.post("/execute", {"code": "usual"}).splitlines(), key=len).decode()
    _, whole = with_data(http, peer, "usual", "data")
    mine, theirs = medians_in_turns([partial(json.loads, reply), whole], 5)
    return Row("floor: the caller's decoding of 200,000 x 5", mine, f"{PEER}, in all", theirs)


def compute(http):
    def plain(script):
        return subprocess.check_output([sys.executable, "-c", script], env=peers.ENV)

    for work, statement in COMPUTE.items():
        script = TIMER.format(statement)
        pairs = [(float(http(script)), float(plain(script))) for _ in range(5)]
        mine, theirs = map(min, zip(*pairs, strict=True))
        yield Row(work, mine, "plain Python", theirs, 0.97)


def rows():
    with (
        ours.bridge() as bridge,
        ours.caller(bridge) as http,
        peers.jupyter_server() as server,
        contextlib.closing(server.new_caller()) as peer,
    ):
        yield from small_cells(http, peer)
        yield empty_cell(http, peer)
        for each in (http, peer):
            each("from IPython.display import HTML, display")
        for work, code, expected, count, target in WORKLOADS:
            actions = map(partial(checked, code=code, expected=expected), (http, peer))
            mine, theirs = medians_in_turns(list(actions), count)
            yield Row(work, mine, PEER, theirs, target)
        assert http(SETUP) == peer(SETUP + PEER_FORMATTERS) == ""
        for work, code, field, count, target in DATA_WORKLOADS:
            mine, theirs = medians_in_turns(with_data(http, peer, code, field), count)
            yield Row(work, mine, PEER, theirs, target)
        yield decoding_alone(http, peer)
        with ours.caller(bridge) as fresh:
            yield from compute(fresh)
