"""MCP over HTTP and stdio, in the stateless revision and the 2025 ones, with the official SDKs."""

import asyncio
import base64
import http.client
import io
import json
import re
import signal
import subprocess

import pytest
from PIL import Image

import harness
from harness import BINARY, JS, NODE, wait_until
from lifetime_helpers import post
from mcp_clients import STATELESS, Conversation, connect, request, text_of

TOOLS = {
    "exec_cell",
    "run_command",
    "read_file",
    "write_file",
    "list_files",
    "share_file",
    "restart",
}
CHART = "import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.savefig('a.png'); plt.show()"


@pytest.fixture(scope="module")
def bridge():
    """MCP never kills its sandboxes, so these tests have a bridge of their own."""
    with harness.Bridge() as own:
        yield own


@pytest.fixture
def talk(bridge):
    return Conversation(bridge)


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(("mode", "version"), [("auto", STATELESS), ("legacy", "2025-11-25")])
def test_the_python_sdk(bridge, transport, mode, version):
    async def main():
        async with connect(bridge, transport, mode, f"?sandbox={mode}") as client:
            assert client.protocol_version == version
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools.keys() == TOOLS
            assert tools["exec_cell"].input_schema["required"] == ["code"]

            await text_of(client, "exec_cell", code="x = 6")
            assert await text_of(client, "exec_cell", code="print('é'); x * 7") == "é\n42\n"
            image = (await client.call_tool("exec_cell", {"code": CHART})).content[1]
            assert Image.open(io.BytesIO(base64.b64decode(image.data))).format == "PNG"
            failed = await client.call_tool("exec_cell", {"code": "print('before'); 1 / 0"})
            assert failed.is_error
            assert re.match(
                r"\[cell 4]\nbefore\n.*ZeroDivisionError", failed.content[0].text, re.DOTALL
            )

            code = "import time; open('started', 'w').close(); time.sleep(600)"
            endless = asyncio.create_task(client.call_tool("exec_cell", {"code": code}))
            wait = "until rm started 2>/dev/null; do sleep 0.02; done"
            await text_of(client, "run_command", command=wait, timeout_seconds=50)
            endless.cancel()
            assert await text_of(client, "exec_cell", code="x", timeout_seconds=50) == "6\n"

    asyncio.run(main())


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize("revision", ["stateless", "handshake"])
def test_the_typescript_sdk(bridge, revision, transport):
    command = [NODE, JS / "mcp_client.mjs", revision, transport, BINARY]
    seen = json.loads(subprocess.check_output(command, env=bridge.env, timeout=100))
    assert seen["version"] == (STATELESS if revision == "stateless" else None)
    assert set(seen["tools"]) == TOOLS
    assert seen["value"]["content"] == [{"type": "text", "text": "[cell 2]\n42\n"}]
    assert seen["failure"]["isError"]
    assert seen["failure"]["content"][0]["text"].startswith("[cell 3]\nbefore\n")
    assert seen["chart"]["content"][1]["mimeType"] == "image/png"


def test_conversations_have_separate_sandboxes(bridge):
    async def main():
        async with (
            connect(bridge, "http", "legacy") as one,
            connect(bridge, "http", "legacy") as two,
        ):
            await asyncio.gather(
                text_of(one, "exec_cell", code="a = 1"), text_of(one, "exec_cell", code="b = 2")
            )
            assert await text_of(one, "exec_cell", code="a + b") == "3\n"
            assert await text_of(two, "exec_cell", code="'a' in dir()") == "False\n"
            assert await text_of(one, "exec_cell", code="'a' in dir()", sandbox="x") == "False\n"

    asyncio.run(main())


def test_callers_that_show_only_text_do_not_have_a_tables_rows_encoded(bridge, talk, sandbox):
    def last_result():
        execution_id = sandbox.request("GET", "/executions?limit=1").json[0]["id"]
        with sandbox.follow(f"/executions/{execution_id}") as stream:
            return stream.until("result")

    code = "import pandas as pd; pd.DataFrame({'sold': [49]})"
    assert "49" in talk.text("exec_cell", code=code, sandbox=sandbox.id)
    assert last_result().keys() & {"html", "data", "table"} == {"html"}
    assert "49" in bridge.cli("exec", "-s", sandbox.id, "-c", code).stdout
    assert "data" not in last_result()
    bridge.cli("exec", "--json", "-s", sandbox.id, "-c", code)
    assert last_result()["data"] == {"sold": [49]}
    refusal = sandbox.request("POST", "/execute?table_data=no", {"code": code}).expect(400)
    assert "table_data" in refusal.json["message"]


def test_an_existing_sandbox_is_used_by_its_id_and_woken(bridge, talk, sandbox):
    sandbox.run("x = 5")
    post(sandbox, "hibernate").expect(200)
    text = talk.text("exec_cell", code="x", sandbox=sandbox.id)
    told = "had been paused" if harness.ISOLATION == "gvisor" else "variables were restored"
    assert "5" in text.splitlines() and told in text
    assert not bridge.request("GET", sandbox.path).json["hasDeadline"]
    sandbox.kill()
    assert "not found" in talk.text("exec_cell", fails=True, code="x", sandbox=sandbox.id)


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_model_cannot_leave_the_sandbox_that_its_connection_names(bridge, sandbox, transport):
    def ask(method, **params):
        body = request(method, **params)
        if transport == "http":
            return bridge.request("POST", f"/mcp?sandbox={pinned.id}", body).json["result"]
        reply = bridge.cli("mcp", "--sandbox", pinned.id, input=json.dumps(body)).stdout
        return json.loads(reply)["result"]

    def call(tool, **arguments):
        return ask("tools/call", name=tool, arguments=arguments)

    sandbox.run("x = 'secret'")
    with bridge.create() as pinned:
        pinned.run("x = 'own'")
        before = bridge.sandbox_ids()
        for tool in ask("tools/list")["tools"]:
            assert "sandbox" not in tool["inputSchema"]["properties"]
            arguments = dict.fromkeys(tool["inputSchema"]["required"], "x")
            for other in (sandbox.id, "new"):
                result = call(tool["name"], **arguments, sandbox=other)
                assert result["isError"] and "only one sandbox" in result["content"][0]["text"]
        for own in (None, "", pinned.id):
            assert call("exec_cell", code="x", sandbox=own)["content"][0]["text"].endswith("own\n")
    assert "not found" in call("exec_cell", code="1")["content"][0]["text"]
    assert bridge.sandbox_ids() == before - {pinned.id}


def test_a_damaged_id_makes_no_sandbox_without_limits(bridge, sandbox):
    before = bridge.sandbox_ids()
    body = request("tools/call", name="exec_cell", arguments={"code": "1"})
    for damaged in (sandbox.id.upper(), f"{sandbox.id}%0D", f"%20{sandbox.id}"):
        assert bridge.request("POST", f"/mcp?sandbox={damaged}", body).json["result"]["isError"]
    bridge.request("POST", "/mcp?sandbox=", body).expect(400)
    assert bridge.cli("mcp", "--sandbox", "", input="", check=False).returncode == 2
    assert bridge.sandbox_ids() == before


def test_state_outlives_the_bridge_and_a_killed_sandbox_is_replaced_but_not_by_a_fork(start_bridge):
    bridge = start_bridge("--preload", "none")
    talk = Conversation(bridge)
    talk.path += "&template=base"
    talk.text("exec_cell", code="x = 5")
    bridge.signal(signal.SIGKILL)
    bridge.start()
    assert talk.text("exec_cell", code="x") == "5\n"

    for _ in range(2):
        newest = bridge.cli("list", "-q").stdout.split()[0]
        bridge.cli("fork", newest)
        bridge.cli("kill", newest)
        failure = talk.text("exec_cell", fails=True, code="x")
        assert "NameError" in failure
        assert "new sandbox" in failure


def test_files_commands_and_restart(talk):
    talk.text("write_file", path="data/a.txt", content="π\n")
    talk.text("write_file", path="data/b.bin", content="AAEC", encoding="base64")
    assert talk.text("read_file", path="/home/user/data/a.txt") == "π\n"
    assert talk.text("list_files", path="data") == "a.txt\t3 bytes\nb.bin\t3 bytes\n"
    assert "data/\n" in talk.text("list_files")
    assert "not a UTF-8 text file" in talk.text("read_file", fails=True, path="data/b.bin")
    assert "absent" in talk.text("read_file", fails=True, path="absent")

    drawn = talk.text("exec_cell", code=CHART)
    assert re.fullmatch(r"\[image 1: line chart.*]\n\[files written: /home/user/a.png]\n", drawn)
    assert talk.call("read_file", path="a.png")["content"][1]["mimeType"] == "image/png"
    failed = talk.text("run_command", fails=True, command="cat data/a.txt; exit 3")
    assert failed == "π\n[exit status 3]\n"
    assert talk.text("exec_cell", code="echo $((6 * 7))", language="bash") == "42\n"

    assert talk.text("exec_cell", code="1", language="", timeout_seconds=30.0) == "1\n"
    talk.text("restart")
    assert "NameError" in talk.text("exec_cell", fails=True, code="plt")


def test_long_output_is_bounded_and_points_to_the_rest(talk):
    text = talk.text("exec_cell", fails=True, code="for n in range(9000): print(n, '€')\n1 / 0")
    assert len(text.encode()) < 16_500
    assert text.startswith("0 €\n")
    assert "ZeroDivisionError" in text
    assert "\ufffd" not in text

    start, path, offset = re.match(
        r"(.*)\n\[\d+ characters.* in (\S+):.* offset (\d+)", text, re.S
    ).groups()
    whole = start
    while offset:
        page = talk.text("read_file", path=path, offset=int(offset))
        part, offset = re.fullmatch(
            r"(.*?)(?:\n\[There is more.* (\d+)\.]\n)?", page, re.S
        ).groups()
        whole += part
    assert whole.startswith("".join(f"{n} €\n" for n in range(9000)))


def test_timeouts_and_cancelling_stop_the_work(bridge, talk):
    late = talk.text("exec_cell", fails=True, code="while True: pass", timeout_seconds=1)
    assert "DeadlineExceeded" in late

    body = request("tools/call", name="run_command", arguments={"command": "exec sleep 654"})
    connection = http.client.HTTPConnection("127.0.0.1", bridge.port)
    connection.request("POST", talk.path, json.dumps(body), {"X-API-Key": bridge.api_key})

    def is_sleeping():
        return not talk.call("run_command", command="grep -aqs '^sleep.654' /proc/*/cmdline")[
            "isError"
        ]

    wait_until(is_sleeping)
    connection.close()
    wait_until(lambda: not is_sleeping())


def test_in_a_session_a_disconnect_does_not_cancel(bridge):
    session = {"Mcp-Session-Id": "unsteady"}
    talk = Conversation(bridge, headers=session)
    code = "import os, time\nopen('started', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)"
    body = request("tools/call", name="exec_cell", arguments={"code": f"{code}\nended = 'whole'"})
    connection = http.client.HTTPConnection("127.0.0.1", bridge.port)
    connection.request("POST", talk.path, json.dumps(body), session | {"X-API-Key": bridge.api_key})
    wait_until(lambda: "started" in talk.text("list_files"))
    connection.close()
    talk.text("write_file", path="go", content="")
    assert talk.text("exec_cell", code="ended") == "whole\n"


@pytest.mark.full
def test_a_slow_call_reports_progress(bridge):
    async def main():
        async with connect(bridge, "stdio", "auto") as client:

            async def on_progress(*_):
                await text_of(client, "write_file", path="go", content="")

            arguments = {"command": "until [ -e go ]; do sleep 0.1; done; echo done"}
            result = await client.call_tool("run_command", arguments, progress_callback=on_progress)
            assert result.content[0].text == "done\n"

    asyncio.run(main())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "'code' is required"),
        ({"code": 1}, "must be a string"),
        ({"code": "1", "timeout": 5}, "no argument 'timeout'"),
        ({"code": "1", "timeout_seconds": 0}, "timeout_seconds"),
        ({"code": "1", "timeout_seconds": 1.5}, "whole number"),
        ({"code": "1", "language": "cobol"}, "python"),
        ({"code": "1", "sandbox": "x" * 500}, "128 bytes"),
    ],
)
def test_a_wrong_argument_is_a_tool_error(talk, arguments, message):
    assert message in talk.text("exec_cell", fails=True, **arguments)


def stateless_headers(method, version=STATELESS):
    return {"MCP-Protocol-Version": version, "Mcp-Method": method}


@pytest.mark.parametrize(
    ("body", "headers", "status", "code"),
    [
        (b"{", {}, 400, -32700),
        ([], {}, 400, -32600),
        ([request("ping")] * 65, {}, 400, -32600),
        ({"id": 1, "method": "ping"}, {}, 400, -32600),
        (request("nonesuch"), {}, 200, -32601),
        (request("tools/call", name="nonesuch"), {}, 200, -32602),
        (request("ping"), {"MCP-Protocol-Version": "1999-01-01"}, 400, -32022),
        (request("tools/list"), stateless_headers("tools/list"), 400, -32602),
        (request("tools/list", STATELESS), {}, 400, -32020),
        (
            request("tools/call", STATELESS, name="restart"),
            stateless_headers("tools/call"),
            400,
            -32020,
        ),
        (
            request("tools/list", "2099-01-01"),
            stateless_headers("tools/list", "2099-01-01"),
            400,
            -32022,
        ),
        (request("ping", STATELESS), stateless_headers("ping"), 404, -32601),
    ],
)
def test_a_wrong_message_gets_its_error(bridge, body, headers, status, code):
    assert (
        bridge.request("POST", "/mcp", body, headers).expect(status).json["error"]["code"] == code
    )


def test_a_name_may_come_in_base64(talk):
    def status(name):
        encoded = f"=?base64?{base64.b64encode(name).decode()}?="
        headers = stateless_headers("tools/call") | {"Mcp-Name": encoded}
        body = request("tools/call", STATELESS, name="exec_cell")
        return talk.bridge.request("POST", talk.path, body, headers).status

    assert (status(b"exec_cell"), status(b"restart")) == (200, 400)


def test_it_needs_the_key_and_refuses_web_pages(bridge):
    for key in (None, "wrong"):
        refusal = bridge.request("POST", "/mcp", request("ping"), {"X-API-Key": key}).expect(401)
        assert refusal.headers["WWW-Authenticate"].startswith("Bearer ")
    bridge.request("POST", "/mcp", request("ping"), {"Origin": "https://page.example"}).expect(403)


@pytest.mark.parametrize("version", ["2025-03-26", "2025-06-18", "2025-11-25"])
def test_the_handshake_keeps_a_2025_revision(bridge, version):
    reply = bridge.request("POST", "/mcp", request("initialize", protocolVersion=version))
    assert reply.json["result"]["protocolVersion"] == version


def run_stdio(env, *cells):
    calls = [request("tools/call", name="exec_cell", arguments={"code": code}) for code in cells]
    lines = "not JSON\n" + "\r\n".join(json.dumps(c | {"id": n}) for n, c in enumerate(calls))
    output = subprocess.check_output([BINARY, "mcp"], input=lines.encode(), env=env, timeout=100)
    return {reply["id"]: reply for reply in map(json.loads, output.splitlines())}


def test_stdio_needs_no_bridge_and_leaves_nothing(no_bridge):
    replies = run_stdio(no_bridge.env, "6 * 7", "\ud800")
    assert replies[None]["error"]["code"] == replies[1]["error"]["code"] == -32700
    assert replies[0]["result"]["content"][0]["text"] == "[cell 1]\n42\n"
    assert not list(no_bridge.folder.iterdir())
    wait_until(lambda: not no_bridge.processes(), "its processes to end")


def test_the_end_of_a_stdio_session_parks_its_sandbox(bridge):
    run_stdio(bridge.env, "x = 1")
    newest = bridge.request("GET", "/v2/sandboxes").json[0]["sandboxID"]
    wait_until(lambda: bridge.request("GET", f"/sandboxes/{newest}").json["state"] == "paused")


def test_cells_sent_together_on_stdio_run_in_order(bridge):
    replies = run_stdio(
        bridge.env, "seen = []", *(f"seen.append({n})" for n in range(20)), "print(seen)"
    )
    assert replies[21]["result"]["content"][0]["text"] == f"[cell 22]\n{list(range(20))}\n"


@pytest.mark.parametrize("transport", ["http", "stdio"])
def test_a_batch_is_served_in_order_and_answered_as_one(bridge, talk, transport):
    def send(batch):
        if transport == "http":
            reply = bridge.request("POST", talk.path, batch)
            return reply.expect(200 if reply.body else 202).body
        return bridge.cli("mcp", input=json.dumps(batch)).stdout

    notice = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    asked = [
        request("tools/call", name="write_file", arguments={"path": "a", "content": "b"}),
        request("ping"),
        request("tools/call", name="exec_cell", arguments={}),
        request("tools/call", name="exec_cell", arguments={"code": "open('a').read()"}),
    ]
    replies = json.loads(send([notice, *(one | {"id": n} for n, one in enumerate(asked)), []]))
    assert [reply["id"] for reply in replies] == [0, 1, 2, 3, None]
    assert replies[2]["result"]["isError"]
    assert replies[3]["result"]["content"][0]["text"] == "[cell 1]\nb\n"
    assert replies[4]["error"]["code"] == -32600
    assert not send([notice])


def test_stdio_passes_on_a_refusal(bridge):
    replies = run_stdio(bridge.env | {"CELLBRIDGE_API_KEY": "wrong"}, "1")
    assert "key" in replies[0]["error"]["message"]
