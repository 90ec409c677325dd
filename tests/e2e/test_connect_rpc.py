"""The Connect protocol on the wire, where the SDKs hide it or never go."""

import base64
import json
import struct

import pytest

STREAM = {"Content-Type": "application/connect+json"}


def envelope(message, flag=0):
    text = json.dumps(message).encode()
    return struct.pack(">BI", flag, len(text)) + text


def shell(line, **fields):
    return envelope({"process": {"cmd": "sh", "args": ["-c", line]}, **fields})


@pytest.fixture
def stream(sandbox):
    """Makes a streaming call, and yields its messages as (flag, message)."""

    def call(method, body, headers=None):
        headers = sandbox.headers | STREAM | (headers or {})
        connection, response = sandbox.bridge.open("POST", f"/{method}", body, headers)
        assert (response.status, response.headers["Content-Type"]) == (200, STREAM["Content-Type"])
        while header := response.read(5):
            flag, length = struct.unpack(">BI", header)
            yield flag, json.loads(response.read(length))
        connection.close()

    return call


def test_a_tagged_command_takes_a_signal_that_it_can_handle(sandbox, stream):
    line = "trap 'echo bye; exit 4' TERM; echo ready; while :; do sleep 0.01; done 2> /dev/null"
    events = stream("process.Process/Start", shell(line, tag="worker"))
    assert "start" in next(events)[1]["event"]
    assert base64.b64decode(next(events)[1]["event"]["data"]["stdout"]) == b"ready\n"
    order = {"process": {"tag": "worker"}, "signal": "SIGNAL_SIGTERM"}
    assert sandbox.request("POST", "/process.Process/SendSignal", order).expect(200).json == {}
    end = {"exitCode": 4, "exited": True, "status": "exit status 4", "error": "exit status 4"}
    assert list(events) == [
        (0, {"event": {"data": {"stdout": base64.b64encode(b"bye\n").decode()}}}),
        (0, {"event": {"end": end}}),
        (2, {}),
    ]


def test_idle_streams_are_kept_alive(stream):
    every_second = {"Keepalive-Ping-Interval": "1"}
    command = stream("process.Process/Start", shell("sleep 100"), every_second)
    watch = stream("filesystem.Filesystem/WatchDir", envelope({"path": "/etc"}), every_second)
    assert "start" in next(command)[1]["event"]
    assert next(watch) == (0, {"start": {}})
    assert next(command) == (0, {"event": {"keepalive": {}}})
    assert next(watch) == (0, {"keepalive": {}})


def test_the_server_enforces_a_streams_timeout(stream):
    for method, body in [
        ("process.Process/Start", shell("sleep 100")),
        ("filesystem.Filesystem/WatchDir", envelope({"path": "/etc"})),
    ]:
        flag, ending = list(stream(method, body, {"Connect-Timeout-Ms": "50"}))[-1]
        assert (flag, ending["error"]["code"]) == (2, "deadline_exceeded")


def test_a_bad_stream_request_ends_with_its_cause(stream):
    for method, body, cause in [
        ("Start", envelope({}), "cmd must name a program"),
        ("Start", envelope({"process": {"cmd": "true", "args": [1]}}), "args[0]"),
        ("Start", envelope({"process": {"cmd": "true", "envs": {"A=B": ""}}}), "'A=B'"),
        ("Start", envelope({"process": {"cmd": "true", "nice": 1}}), "'nice' is not supported"),
        ("Connect", envelope({"process": {}}), "a pid or a tag"),
        ("StreamInput", envelope({"data": {"input": {"stdin": ""}}}), "begin with a start"),
        ("StreamInput", envelope({"keepalive": {}})[:-1], "middle of a message"),
    ]:
        ((flag, ending),) = stream(f"process.Process/{method}", body)
        assert flag == 2
        assert cause in ending["error"]["message"]


def test_a_bad_request_is_refused_with_its_cause(sandbox):
    stat, start = "/filesystem.Filesystem/Stat", "/process.Process/Start"
    for path, body, headers, code, cause in [
        (stat, b'{"path":', {}, "invalid_argument", "malformed JSON"),
        (stat, {"path": 1}, {}, "invalid_argument", "path must be a string"),
        (stat, {"follow": True}, {}, "unimplemented", "'follow'"),
        (stat, b"", {"Content-Type": "application/proto"}, "unimplemented", "application/json"),
        (stat, {}, {"Authorization": "Basic ?"}, "unauthenticated", "base64"),
        (stat, {}, {"Connect-Timeout-Ms": "soon"}, "invalid_argument", "Connect-Timeout-Ms"),
        (start, envelope({}, flag=1), STREAM, "invalid_argument", "uncompressed"),
        (start, envelope({}) * 2, STREAM, "invalid_argument", "exactly one"),
    ]:
        error = sandbox.request("POST", path, body, headers).json
        assert error["code"] == code
        assert cause in error["message"]
