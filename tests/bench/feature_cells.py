"""What cells give: output for a model, tables, results through E2B's SDK, and widgets."""

import contextlib
from functools import partial

import e2b_code_interpreter
import pandas as pd

import ours
import peers
from callers import WebSocketCaller
from cellbridge import CodeInterpreter
from cells import PEER
from feature_inputs import mixed_table, ragged_lines
from feature_trials import SEED, WITH_INPUTS, compare, teams
from mcp_clients import Conversation
from measure import timed
from template_builds import Builder

PREPARE_OUTPUT = """
import html, sys
from IPython.display import HTML, display
lines = ragged_lines(SEED, {0})
page = HTML(mixed_table(SEED, {0} // 100).to_html())
"""
OUTPUT = """
for n, line in enumerate(lines):
    print(line)
    if n % 10 == 0: print(f'\\r\\x1b[32m{n} done\\x1b[0m', end='', file=sys.stderr)
    if n % 50 == 0: display(HTML(f'<p><b>{html.escape(line)}</b></p>'))
display(page)
print(f'\\n{len(lines)} lines in all')
"""
# As E2B's server does, but for times, which JSON lacks.
PEER_TABLES = """
from IPython.core.formatters import BaseFormatter
formatters = get_ipython().display_formatter
formatter = BaseFormatter(parent=formatters, format_type='e2b/data', print_method='_unused_')
formatter._return_type = dict
formatter.for_type(pd.DataFrame, lambda frame: frame.astype(
    {name: str for name in frame.select_dtypes('datetime')}).to_dict(orient='list'))
formatters.formatters['e2b/data'] = formatter
formatters.active_types = [*formatters.active_types, 'e2b/data']
"""
WIDGETS = """
import ipywidgets
field, label = ipywidgets.Text(), ipywidgets.Label()
field.observe(lambda change: setattr(label, 'value', change.new[::-1]), 'value')
print(field.model_id)
"""


class Interfaces:
    """One sandbox, as each kind of caller has it."""

    def __init__(self, team, stack):
        self.team = team
        self.http = stack.enter_context(ours.caller(team))
        self.id = self.http.sandbox.id
        self.client = CodeInterpreter.reconnect(self.id, url=team.url, api_key=team.api_key)
        self.sdk = e2b_code_interpreter.Sandbox.connect(self.id, **Builder(team).options)
        self.mcp = Conversation(team, self.id)
        self.run = self.http.sandbox.run
        self.run(WITH_INPUTS)

    def by_http(self, code):
        path = f"/executions/{self.http.events(code)[0]['id']}/rendering"
        return self.http.sandbox.request("GET", path).expect(200).json["text"]

    def by_client(self, code):
        return self.client.notebook.exec_cell(code).to_llm(max_chars=16_000)

    def by_mcp(self, code):
        return self.mcp.text("exec_cell", code=code)

    def by_command(self, code):
        return self.team.cli("exec", "--for-model", "-s", self.id, "-c", code).stdout


def for_model(render, sandbox, count):
    sandbox.run(PREPARE_OUTPUT.format(count))
    first = ragged_lines(SEED, count)[0]
    while True:
        taken_ms, text = timed(partial(render, sandbox, OUTPUT))
        assert first in text and f"{count} lines in all" in text and "\x1b" not in text, text
        assert len(text) <= 16_001
        yield taken_ms


def not_rendered(peer, count):
    assert peer(PREPARE_OUTPUT.format(count)) == ""
    while True:
        taken_ms, text = timed(partial(peer, OUTPUT))
        assert f"{count} lines in all" in text
        yield taken_ms


def to_pandas(sandbox, rows):
    sandbox.run(f"frame = mixed_table(SEED, {rows})")
    wanted, run = mixed_table(SEED, rows), sandbox.client.notebook.exec_cell
    while True:
        taken_ms, frame = timed(lambda: run("frame", data=False).results[0].to_pandas())
        # The sandbox's pandas may have other types for text and times than the caller's.
        assert frame.astype(wanted.dtypes).equals(wanted)
        yield taken_ms


def through_json(fetch, run, rows):
    run(f"frame = mixed_table(SEED, {rows})")
    wanted = mixed_table(SEED, rows)
    while True:
        taken_ms, frame = timed(lambda: pd.DataFrame(fetch()))
        assert frame.shape == wanted.shape and frame.count7.equals(wanted.count7)
        assert frame.kind7.tolist() == wanted.kind7.tolist()
        yield taken_ms


def sdk_table(sandbox, rows):
    return through_json(lambda: sandbox.sdk.run_code("frame").results[0].data, sandbox.run, rows)


def peer_table(peer, rows):
    def fetch():
        return next(each["data"] for each in peer.contents("frame") if "data" in each)["e2b/data"]

    return through_json(fetch, peer, rows)


def short_cells(run, count):
    lines = ragged_lines(SEED, count)
    while True:
        taken_ms, texts = timed(lambda: [run(f"print({line!r}, end='')") for line in lines])
        assert texts == lines
        yield taken_ms


def sdk_cells(sandbox, count):
    return short_cells(lambda code: "".join(sandbox.sdk.run_code(code).logs.stdout), count)


def edit_widget(kernel, comm_id, text):
    """Sets a value as a front end does, and returns the last one that the kernel sets in turn."""
    data = {"method": "update", "state": {"value": text}, "buffer_paths": []}
    contents = kernel.exchange("comm_msg", {"comm_id": comm_id, "data": data}, has_reply=False)
    return contents[-1]["data"]["state"]["value"]


def widget_edits(kernel, count):
    comm_id, lines = kernel(WIDGETS).strip(), ragged_lines(SEED, count)
    while True:
        taken_ms, labels = timed(lambda: [edit_widget(kernel, comm_id, line) for line in lines])
        assert labels == [line[::-1] for line in lines]
        yield taken_ms


def gateway_kernel(team):
    kernel_id = team.request("POST", "/api/kernels", {}).expect(201).json["id"]
    return contextlib.closing(WebSocketCaller(team.port, team.api_key, kernel_id))


def rows():
    with teams() as both, peers.jupyter_server() as server, contextlib.ExitStack() as stack:
        peer = stack.enter_context(contextlib.closing(server.new_caller()))
        sandboxes = [Interfaces(team, stack) for team in both]
        assert peer(WITH_INPUTS + PEER_TABLES) == ""
        for how, render in {
            "over HTTP": Interfaces.by_http,
            "by `to_llm()`": Interfaces.by_client,
            "over MCP": Interfaces.by_mcp,
            "by `exec --for-model`": Interfaces.by_command,
        }.items():
            work = f"{{}} lines with displays, for a model, {how}"
            trial = partial(for_model, render)
            yield from compare(work, 1000, trial, sandboxes, (PEER, not_rendered, peer), count=3)
        work = "a mixed table of {} rows and 48 columns, by `to_pandas()`"
        yield from compare(work, 2000, to_pandas, sandboxes, (PEER, peer_table, peer), count=3)
        work = "E2B's SDK: such a table of {} rows"
        yield from compare(work, 500, sdk_table, sandboxes, (PEER, peer_table, peer), count=3)
        work = "E2B's SDK: {} short cells"
        yield from compare(work, 10, sdk_cells, sandboxes, (PEER, short_cells, peer), count=3)
        kernels = [stack.enter_context(gateway_kernel(team)) for team in both]
        work = "the gateway: {} edits of a widget, each answered"
        yield from compare(work, 20, widget_edits, kernels, (PEER, widget_edits, peer), count=3)
