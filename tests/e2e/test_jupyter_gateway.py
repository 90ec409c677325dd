"""Jupyter's kernel API, over REST and WebSocket."""

import contextlib
import datetime
import signal
import struct

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

import harness
from harness import JS, NODE, run
from host import supervisor_pid, suspended
from jupyter_clients import V1, Channels
from lifetime_helpers import post
from supervised import default_context

both_framings = pytest.mark.parametrize("protocol", [None, V1], ids=["legacy", "v1"])


def kernels(bridge):
    return {model["id"]: model for model in bridge.request("GET", "/api/kernels").expect(200).json}


@pytest.fixture
def open_channels(sandbox):
    return lambda protocol=None: Channels(sandbox.bridge, default_context(sandbox), protocol)


@pytest.mark.parametrize("framing", ["legacy", "v1"])
def test_jupyterlab_services_drives_a_kernel(bridge, framing):
    done = run(NODE, JS / "gateway.mjs", bridge.url, bridge.api_key, framing, timeout=100)
    assert done.stdout.endswith("done\n"), done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "code"), [("python3", "!echo $KERNEL_A"), ("bash", "echo $KERNEL_A")]
)
def test_a_kernel_has_a_sandbox_of_its_own_until_it_is_deleted(bridge, name, code):
    body = {"name": name, "env": {"KERNEL_A": "given"}}
    model = bridge.request("POST", "/api/kernels", body).expect(201).json
    datetime.datetime.strptime(model["last_activity"], "%Y-%m-%dT%H:%M:%S.%fZ")
    with Channels(bridge, model["id"]) as channels:
        assert channels.execute(code)["stream"][0]["text"].strip() == "given"
        listed = [k for k in kernels(bridge).values() if k["sandbox_id"] == model["sandbox_id"]]
        assert [(k["id"], k["name"], k["connections"]) for k in listed] == [(model["id"], name, 1)]

        bridge.request("DELETE", f"/api/kernels/{model['id']}").expect(204)
        with pytest.raises(ConnectionClosed):
            channels.until("nothing")
    bridge.request("GET", f"/api/kernels/{model['id']}").expect(404)
    bridge.request("GET", f"/sandboxes/{model['sandbox_id']}").expect(404)


def test_a_kernel_in_an_agents_sandbox_shares_its_files_and_leaves_it(bridge, sandbox):
    sandbox.run("open('note', 'w').write('by agent')")
    body = {"env": {"KERNEL_SANDBOX": sandbox.id}}
    kernel_id = bridge.request("POST", "/api/kernels", body).expect(201).json["id"]
    with Channels(bridge, kernel_id) as channels:
        assert channels.text("open('note').read()") == "'by agent'"
    bridge.request("DELETE", f"/api/kernels/{kernel_id}").expect(204)
    assert kernel_id not in kernels(bridge) and default_context(sandbox) in kernels(bridge)


def test_a_hibernated_context_is_found_by_a_new_server(start_bridge):
    bridge = start_bridge()
    model = bridge.request("POST", "/api/kernels", {}).expect(201).json
    with Channels(bridge, model["id"]) as channels:
        channels.execute("kept = 7")
    bridge.request("POST", f"/sandboxes/{model['sandbox_id']}/hibernate").expect(200, 204)
    bridge.signal(signal.SIGTERM)
    bridge.start()
    assert list(kernels(bridge)) == [model["id"]]
    with Channels(bridge, model["id"]) as channels:
        assert channels.text("kept") == "7"


def test_a_fork_is_reached_by_naming_its_sandbox(bridge, sandbox):
    path = f"/api/kernels/{default_context(sandbox)}"
    forked = post(sandbox, "fork").expect(201).json[0]["sandbox"]
    with harness.Sandbox(bridge, forked) as fork:
        assert bridge.request("GET", path).json["sandbox_id"] == sandbox.id
        assert bridge.request("GET", f"{path}?sandbox={fork.id}").json["sandbox_id"] == fork.id


@pytest.mark.parametrize("how", ["fork", "snapshots"])
def test_a_kernels_id_never_reaches_a_copy_of_its_sandbox(bridge, how):
    model = bridge.request("POST", "/api/kernels", {}).expect(201).json
    path = f"/api/kernels/{model['id']}"
    with Channels(bridge, model["id"]) as channels:
        channels.execute("x = 5")
    reply = bridge.request("POST", f"/sandboxes/{model['sandbox_id']}/{how}", {}).expect(201).json
    with (
        harness.Sandbox(bridge, reply[0]["sandbox"])
        if how == "fork"
        else bridge.create(templateID=reply["snapshotID"])
    ) as copy:
        bridge.request("DELETE", path).expect(204)
        bridge.request("GET", f"/sandboxes/{model['sandbox_id']}").expect(404)
        (own_id,) = (k["id"] for k in kernels(bridge).values() if k["sandbox_id"] == copy.id)
        for call in ("DELETE ", "GET ", "POST /restart", "POST /interrupt", "GET /channels"):
            method, suffix = call.split(" ")
            bridge.request(method, path + suffix).expect(404)

        assert bridge.request("GET", f"{path}?sandbox={copy.id}").json["id"] == own_id
        with Channels(bridge, own_id) as channels:
            assert channels.text("x") == "5"
        assert bridge.request("POST", f"/api/kernels/{own_id}/restart").json["id"] == own_id
        bridge.request("DELETE", f"/api/kernels/{own_id}").expect(204)
        bridge.request("GET", copy.path).expect(200)
    if how == "snapshots":
        bridge.request("DELETE", f"/templates/{reply['snapshotID']}").expect(204)


@both_framings
def test_clients_and_agents_share_a_context(sandbox, open_channels, protocol):
    sandbox.run("by_agent = 2")
    with open_channels(protocol) as asker, open_channels() as other:
        cell = asker.send("execute_request", {"code": "n = input()", "allow_stdin": True})
        assert asker.until("input_request")["channel"] == "stdin"
        asker.send("input_reply", {"value": "21"}, "stdin")
        assert asker.finish(cell)["execute_reply"][0]["status"] == "ok"
        assert other.until("execute_input")["content"]["code"] == "n = input()"
        assert other.text("by_agent * int(n)") == "42"
        assert sandbox.run("print('to all'); n").text == "21"
        assert asker.until("stream")["content"]["text"] == "to all\n"


@both_framings
def test_a_large_output_arrives_whole(open_channels, protocol):
    with open_channels(protocol) as channels:
        parts = channels.execute("print('é' * 3_000_000)")["stream"]
        assert "".join(part["text"] for part in parts) == "é" * 3_000_000 + "\n"


def test_a_replay_is_dropped_but_two_clients_may_send_the_same(open_channels):
    with open_channels() as first, open_channels() as second:
        first.execute("runs = 0")
        request = first.frame("execute_request", {"code": "runs += 1"}, msg_id="1")
        question = first.frame("kernel_info_request", {}, msg_id="2")
        for client in (first, second):
            for frame in (request, request, question):
                client.socket.send(frame)
            replies = {client.receive()["msg_type"]}
            while not {"execute_reply", "kernel_info_reply"} <= replies:
                replies.add(client.receive()["msg_type"])
        assert second.text("runs") == "2"


@pytest.mark.parametrize(
    ("protocol", "frame", "cause"),
    [
        (None, "{broken", "not a JSON object"),
        (None, '{"header": {}}', "msg_id"),
        (None, '{"channel": "iopub", "header": {"msg_id": "1", "msg_type": "stream"}}', "channel"),
        (None, b"\xff\xff\xff\xff", "count of offsets"),
        (V1, struct.pack("<7Q", 6, 56, 99, 0, 0, 0, 0), "an offset"),
    ],
)
def test_a_malformed_message_closes_only_its_socket(open_channels, protocol, frame, cause):
    with open_channels() as bystander, open_channels(protocol) as offender:
        offender.socket.send(frame)
        with pytest.raises(ConnectionClosed, match=f"1007.*{cause}"):
            offender.until("nothing")
        assert bystander.text("1 + 1") == "2"


def test_an_oversized_message_is_refused_from_its_first_bytes(open_channels):
    with open_channels() as bystander, open_channels() as offender:
        offender.socket.socket.sendall(struct.pack(">BBQ", 0x82, 0xFF, 1 << 40) + bytes(100))
        with pytest.raises(ConnectionClosed, match="1009"):
            offender.until("nothing")
        assert bystander.text("1 + 1") == "2"


@pytest.mark.full
def test_a_client_that_stops_reading_is_dropped_and_stalls_nobody(open_channels):
    with open_channels(V1) as stalled, open_channels(V1) as reader:
        for _ in range(18):
            parts = reader.execute("print('x' * (20 << 20))")["stream"]
            assert sum(len(part["text"]) for part in parts) == (20 << 20) + 1
        with pytest.raises(ConnectionClosed, match="fell too far behind"):
            stalled.until("nothing")


@pytest.mark.full
def test_many_clients_that_stop_reading_do_not_cost_the_variables(open_channels):
    with contextlib.ExitStack() as stack, open_channels(V1) as reader:
        for _ in range(6):
            stack.enter_context(open_channels(V1))
        reader.execute("kept = 1")
        for _ in range(18):
            reader.execute("print('x' * (20 << 20))")
        assert reader.execute("print(kept)")["stream"][0]["text"] == "1\n"


def test_bad_requests_get_jupyters_error_shape(bridge, sandbox):
    cases = [
        ("GET", "/api/kernels", None, {"X-API-Key": None, "Authorization": "token no"}, 401, "key"),
        ("GET", "/api/kernels", None, sandbox.headers, 401, "key"),
        ("GET", "/api/kernels/nope", None, {}, 404, "kernel nope"),
        ("GET", "/api/kernelspecs/cobol", None, {}, 404, "cobol"),
        ("POST", "/api/kernels", {"name": "cobol"}, {}, 404, "cobol"),
        ("POST", "/api/kernels", {"env": {"A": 1}}, {}, 400, "env"),
        ("POST", "/api/kernels", {"env": {"A=B": "1"}}, {}, 400, "name"),
        ("POST", "/api/kernels", {"env": {"KERNEL_SANDBOX": "nope"}}, {}, 404, "nope"),
    ]
    for method, path, body, headers, status, cause in cases:
        refusal = bridge.request(method, path, body, headers).expect(status).json
        assert cause in refusal["message"].lower() and "reason" in refusal


@pytest.mark.parametrize(
    ("token", "origin", "status"), [("wrong", None, 401), (None, "https://page.example", 403)]
)
def test_a_websocket_needs_the_key_and_no_foreign_origin(bridge, sandbox, token, origin, status):
    url = f"ws://127.0.0.1:{bridge.port}/api/kernels/{default_context(sandbox)}/channels"
    with pytest.raises(InvalidStatus, match=str(status)):
        connect(f"{url}?token={token or bridge.api_key}", origin=origin, proxy=None)


@pytest.mark.full
@pytest.mark.namespaces
def test_a_handshake_that_the_sandbox_never_answers_is_refused(sandbox):
    context_id = default_context(sandbox)
    with suspended(supervisor_pid(sandbox)), pytest.raises(InvalidStatus, match="504"):
        Channels(sandbox.bridge, context_id)
    with Channels(sandbox.bridge, context_id) as channels:
        assert channels.text("1 + 1") == "2"
