"""What holds for JSON wherever a caller sends it."""

import json
import struct

import pytest

import harness
from host import process_status
from jupyter_clients import Channels
from supervised import default_context

CROWD = "[" + "{}," * 2_500_000 + "{}]"
REFUSAL = "limit of 100000 values"


def peak_mb(process):
    return process_status(process.pid, "VmHWM") // 1024


@pytest.fixture(scope="module")
def bridge():
    """Its peak of memory is these tests' alone."""
    with harness.Bridge() as own:
        yield own


def test_millions_of_values_are_refused_before_they_take_memory(bridge, sandbox):
    before = peak_mb(bridge.process)
    body = f'{{"code": "1", "id": {CROWD}}}'.encode()
    assert REFUSAL in sandbox.request("POST", "/execute", body).expect(413).json["message"]
    assert REFUSAL in bridge.request("POST", "/mcp", body).expect(400).json["error"]["message"]
    assert REFUSAL in sandbox.request("POST", "/filesystem.Filesystem/Stat", body).json["message"]
    envelope = struct.pack(">BI", 0, len(body)) + body
    for method in ("Start", "StreamInput"):
        reply = sandbox.request("POST", f"/process.Process/{method}", envelope)
        assert REFUSAL.encode() in reply.body
    # Their tree takes over 500 MB.
    assert peak_mb(bridge.process) - before < 250


def test_a_jupyter_request_has_the_same_limit(bridge, sandbox):
    with Channels(bridge, default_context(sandbox)) as channels:
        channels.send("execute_request", {"code": "1", "user_expressions": [0] * 100_001})
        assert REFUSAL in channels.until("execute_reply")["content"]["evalue"]
        assert channels.text("1 + 1") == "2"


def test_deep_nesting_is_refused_and_harms_nothing(sandbox):
    for depth in (2000, 40_000):
        nest = b"[" * depth + b"]" * depth
        sandbox.request("POST", "/execute", b'{"code": %b}' % nest).expect(400)
        sandbox.request("POST", "/filesystem.Filesystem/Stat", b'{"path": %b}' % nest).expect(400)
    assert sandbox.run("1 + 1").text == "2"


def test_text_in_a_string_is_not_counted_as_values(sandbox):
    text = json.dumps([{"a\\": '"'}] * 120_000)
    assert sandbox.run(f"len({text!r})").text == str(len(text))


@pytest.mark.parametrize("number", ["60.0", "6e1"])
def test_a_whole_number_may_be_written_as_a_float(bridge, sandbox, number):
    body = f'{{"code": "1", "timeout_ms": {number.replace("6", "6000")}}}'.encode()
    assert b'"status":"ok"' in sandbox.request("POST", "/execute", body).expect(200).body
    sandbox.request("GET", f"/executions?limit={number}").expect(200)
    sandbox.request("POST", "/execute", b'{"code": "1", "timeout_ms": 60.5}').expect(400)


def test_a_body_may_start_with_a_byte_order_mark(sandbox):
    sandbox.request("POST", "/execute", '{"code": "1"}'.encode("utf-8-sig")).expect(200)
