"""The same cells through each interface that users call."""

import asyncio
import contextlib
import os
import subprocess
import sys

import e2b_code_interpreter

import cellbridge
import harness
import ours
import peers
from callers import HttpCaller, WebSocketCaller
from cells import PEER, checked
from measure import Row, medians_in_turns
from startup import FIRST_CELL, cold_ipykernel, first_result_ms

SMALL = ("`1+1`", "1+1", "2", 1000)
LARGE = ("100,000 lines", "for n in range(100_000): print(n)", "99999", 5)
HUGE = ("20 MB of output", "print('row, text ' * 2_000_000 + 'end')", "text end", 5)
OUR_KERNEL = [sys.executable, "-m", "cellbridge_kernel"]
RUNTIME = {"PYTHONPATH": str(harness.BUILD / "lib/cellbridge/runtime/python")}


def compare(name, caller, peer_name, peer, targets, most_samples=1000):
    for (work, code, expected, count), target in zip((SMALL, LARGE, HUGE), targets, strict=False):
        actions = [checked(each, code, expected) for each in (caller, peer)]
        mine, theirs = medians_in_turns(actions, min(count, most_samples))
        yield Row(f"{name}: {work}", mine, peer_name, theirs, target)


def text_of(execution):
    return "".join(execution.logs.stdout) + (execution.text or "")


def sdk_caller(run):
    return lambda code: text_of(run(code))


def async_caller(loop, sandbox):
    # Only the text leaves the task: a Runner takes the whole repr of any other result.
    async def call(code):
        return text_of(await sandbox.notebook.exec_cell(code))

    return lambda code: loop.run(call(code))


def mcp_caller(bridge):
    http = HttpCaller(bridge)
    revision = "2026-07-28"
    http.headers += "Accept: application/json, text/event-stream\r\nMcp-Method: tools/call\r\n"
    http.headers += f"Mcp-Name: exec_cell\r\nMCP-Protocol-Version: {revision}\r\n"
    meta = {"protocolVersion": revision, "clientCapabilities": {}}
    meta = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}

    def call(code):
        params = {"name": "exec_cell", "arguments": {"code": code}, "_meta": meta}
        request = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return http.post("/mcp?sandbox=bench", request).decode().partition('"text":')[2]

    return call


@contextlib.contextmanager
def our_new_sandbox():
    with cellbridge.CodeInterpreter() as sandbox:
        yield sdk_caller(sandbox.notebook.exec_cell)


@contextlib.contextmanager
def e2b_new_sandbox():
    with e2b_code_interpreter.Sandbox.create() as sandbox:
        yield sdk_caller(sandbox.run_code)


def first_results():
    theirs = first_result_ms(cold_ipykernel, FIRST_CELL, "42", 5)
    for name, start in (("our client", our_new_sandbox), ("E2B's Python SDK", e2b_new_sandbox)):
        mine = first_result_ms(start, FIRST_CELL, "42", 21)
        yield Row(f"{name}: create, to a cell with pandas", mine, "cold ipykernel", theirs, 2)


def over_http(bridge, peer):
    with our_new_sandbox() as call:
        yield from compare("our client", call, PEER, peer, (2, 2, 2))
    with asyncio.Runner() as loop:
        sandbox = loop.run(cellbridge.AsyncCodeInterpreter().__aenter__())
        call = async_caller(loop, sandbox)
        yield from compare("our async client", call, PEER, peer, (2, 2, 2))
        loop.run(sandbox.kill())
    with e2b_new_sandbox() as call:
        yield from compare("E2B's Python SDK", call, PEER, peer, (2, 2, 2))
    yield from compare("MCP over HTTP", mcp_caller(bridge), PEER, peer, (2, 2))
    kernel = bridge.request(
        "POST", "/api/kernels", {}, {"Authorization": f"token {bridge.api_key}"}
    )
    with contextlib.closing(WebSocketCaller(bridge.port, bridge.api_key, kernel.json["id"])) as ws:
        yield from compare("the gateway's WebSocket", ws, PEER, peer, (5, 2, 2))


def over_zeromq(bridge):
    with bridge.create() as sandbox, peers.kernel(peers.IPYKERNEL, bare=False) as peer:
        path = bridge.cli("connection-file", sandbox.id).stdout.strip()
        with contextlib.closing(peers.attach(path)) as attached:
            yield from compare("jupyter_client, bridged", attached, "ipykernel", peer, (3, 2, 1.5))
    # xeus-python never reports the end of a cell that prints very many lines.
    with (
        peers.kernel(OUR_KERNEL, RUNTIME, bare=False) as alone,
        peers.kernel(peers.XEUS_PYTHON, bare=False) as peer,
    ):
        yield from compare("jupyter_client, our kernel alone", alone, "xeus-python", peer, (2,))


def command_line(bridge):
    def mine(code):
        return bridge.cli("exec", "-c", code).stdout

    def theirs(code):
        argv = [sys.executable, "-m", "IPython", "--HistoryManager.enabled=False", "-c", code]
        return subprocess.check_output(argv, env=peers.ENV, text=True)

    def alone(code):
        env = {
            "CELLBRIDGE_STATE_DIR": peers.ENV["HOME"],
            "CELLBRIDGE_TEMPLATE_DIR": str(harness.TEMPLATES),
        }
        return subprocess.check_output([harness.BINARY, "exec", "-c", code], env=env, text=True)

    yield from compare("`cellbridge exec`, new sandbox", mine, "`ipython -c`", theirs, (2, 2), 10)
    yield from compare(
        "`cellbridge exec`, no bridge running", alone, "`ipython -c`", theirs, (None,), 10
    )


def rows():
    with ours.bridge() as bridge:
        os.environ.update(bridge.env)
        yield from first_results()
        with peers.jupyter_server() as server, contextlib.closing(server.new_caller()) as peer:
            yield from over_http(bridge, peer)
        yield from over_zeromq(bridge)
        yield from command_line(bridge)
