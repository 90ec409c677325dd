"""What a viewer such as the console needs of the API: looking on, and changing nothing."""

import contextlib
import json
import struct

import nbformat
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from harness import Execution, Sandbox
from lifetime_helpers import state
from supervised import wait_for

ECHO_COOKIES = """
import http.server, threading
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers()
        self.wfile.write(str(self.headers['Cookie']).encode())
for port in (8001, 8002):
    server = http.server.HTTPServer(('127.0.0.1', port), Echo)
    threading.Thread(target=server.serve_forever, daemon=True).start()
"""


def get(sandbox, path):
    return sandbox.request("GET", path).expect(200).json


def replay(sandbox, execution_id, query=""):
    with sandbox.follow(f"/executions/{execution_id}{query}") as stream:
        return Execution(stream)


def socket_to(sandbox, path, token=None):
    protocols = ["cellbridge", f"token.{token or sandbox.info['envdAccessToken']}"]
    url = f"ws://127.0.0.1:{sandbox.bridge.port}{sandbox.path}/sockets/{path}"
    return connect(url, subprotocols=protocols, proxy=None, open_timeout=60)


def test_a_hibernated_sandbox_answers_as_it_did_awake(start_bridge, ordinary_user):
    bridge = start_bridge(ordinary_user=ordinary_user)
    sandbox = bridge.create(templateID="base", autoPause=True, autoResume={"enabled": True})
    first = sandbox.run("print('é' * 200_000); 6 * 7").events[0]
    sandbox.execute("1 / 0")

    def look():
        contexts = [(c["id"], c["language"], c["cwd"]) for c in get(sandbox, "/contexts")]
        book = get(sandbox, f"/contexts/{first['context_id']}/notebook")
        events = replay(sandbox, first["id"], "?after=1").events
        return contexts, get(sandbox, "/executions"), events, book

    awake = look()
    bridge.request("POST", f"{sandbox.path}/hibernate", {}).expect(200)
    assert look() == awake
    nbformat.validate(awake[-1])
    assert [cell["state"] for cell in awake[1]] == ["ok", "error"]
    sandbox.request("GET", "/contexts/none/notebook").expect(404)
    sandbox.request("GET", "/executions/none").expect(404)
    assert state(sandbox) == "hibernated"


@pytest.mark.full
def test_a_cell_that_sleeps_under_gvisor_is_shown_so_far_and_followed_on(bridge):
    with bridge.create(templateID="base", isolation="gvisor") as sandbox:
        with sandbox.stream(f"print('a')\n{wait_for('go')}print('b')", detach=True) as stream:
            cell = stream.until("execution")["id"]
            stream.until("stdout")
        bridge.request("POST", f"{sandbox.path}/hibernate", {}).expect(200)
        assert [row["state"] for row in get(sandbox, "/executions")] == ["running"]
        with sandbox.follow(f"/executions/{cell}") as stream:
            assert stream.until("stdout")["text"].strip() == "a"
            assert state(sandbox) == "hibernated"
            bridge.request("POST", f"{sandbox.path}/connect", {"timeout": 0}).expect(200, 201)
            sandbox.request("POST", "/files?path=go", b"").expect(200)
            assert Execution(stream).stdout.strip() == "b"


def test_a_preview_has_widgets_and_no_data(sandbox):
    code = "import ipywidgets, pandas; w = ipywidgets.Label('a'); w.value = 'b'; w.close()\n"
    whole = sandbox.run(code + "pandas.DataFrame({'n': [1]})")
    preview = replay(sandbox, whole.events[0]["id"], "?preview=true")
    assert "data" in whole.main and not whole.of_type("widget")
    assert preview.main.keys() == whole.main.keys() - {"data", "table"}
    states = [event["state"] for event in preview.of_type("widget")]
    assert states[-2:] == [{"value": "b"}, None]


def test_a_preview_does_not_stand_in_for_telling_the_caller(sandbox):
    sandbox.run("x = 1")
    with sandbox.stream(f"{wait_for('go')}import os; os._exit(1)", detach=True) as stream:
        cell = stream.until("execution")["id"]
    sandbox.request("POST", "/files?path=go", b"").expect(200)
    assert replay(sandbox, cell, "?preview=true").error["name"] == "KernelDied"
    assert sandbox.execute("x").error["name"] == "ContextRestored"


def test_cells_are_listed_by_state_and_followed_on_a_socket(bridge, sandbox):
    sandbox.run("'ended'")
    running = f"print('a')\n{wait_for('go')}"
    with sandbox.stream(running) as first, contextlib.ExitStack() as stack:
        cell = first.until("execution")["id"]
        first.until("stdout")
        stack.enter_context(sandbox.stream("'queued'")).until("execution")
        for wanted, code in [("ended", "'ended'"), ("running", running), ("queued", "'queued'")]:
            assert [row["code"] for row in get(sandbox, f"/executions?state={wanted}")] == [code]
        sandbox.request("GET", "/executions?state=odd").expect(400)

        with socket_to(sandbox, f"executions/{cell}?after=1") as socket:
            sandbox.request("POST", "/files?path=go", b"").expect(200)
            events = [json.loads(line) for line in b"".join(socket).splitlines()]
    assert events == replay(sandbox, cell).events[1:]

    with (
        socket_to(sandbox, "executions/none") as socket,
        pytest.raises(ConnectionClosed, match="not found"),
    ):
        socket.recv()
    with (
        bridge.create(templateID="base") as other,
        pytest.raises(InvalidStatus, match="401"),
        socket_to(sandbox, f"executions/{cell}", other.info["envdAccessToken"]),
    ):
        pass


def test_a_command_runs_on_sockets_which_wake_nothing(bridge):
    with bridge.create(templateID="base", autoPause=True, autoResume={"enabled": True}) as sandbox:
        with socket_to(sandbox, "process/Start") as output:
            order = {"process": {"cmd": "head", "args": ["-c3"]}, "stdin": True}
            output.send(json.dumps(order).encode())
            pid = json.loads(output.recv())["event"]["start"]["pid"]
            with socket_to(sandbox, "process/StreamInput") as typing:
                for event in (
                    {"start": {"process": {"pid": pid}}},
                    {"data": {"input": {"stdin": "YWJj"}}},
                ):
                    text = json.dumps(event).encode()
                    typing.send(struct.pack(">bI", 0, len(text)) + text)
                assert json.loads(list(output)[0])["event"]["data"] == {"stdout": "YWJj"}
        bridge.request("POST", f"{sandbox.path}/pause", {}).expect(204)
        with pytest.raises(InvalidStatus, match="409"), socket_to(sandbox, "process/Start"):
            pass


def test_a_pass_opens_one_port_to_a_browser_while_its_key_lasts(start_bridge):
    bridge = start_bridge()
    bridge.request("POST", "/teams", {"name": "red"}).expect(201)
    key = bridge.request("POST", "/keys", {"team": "red"}).expect(201).json
    as_team = {"X-API-Key": key["key"]}
    made = bridge.request("POST", "/sandboxes", {"templateID": "base"}, as_team).expect(201)
    sandbox = Sandbox(bridge, made.json)
    sandbox.run(ECHO_COOKIES)
    sandbox.run("import socket; hidden = socket.create_server(('127.0.0.2', 8003))")
    link, other = bridge.request("GET", f"{sandbox.path}/ports", None, as_team).expect(200).json
    assert (link["port"], other["port"]) == (8001, 8002)

    def visit(row, path="/", **headers):
        return bridge.request("GET", path, None, {"Host": row["host"], "X-API-Key": None} | headers)

    visit(link).expect(403)
    visit(other, link["path"]).expect(403)
    visit(link, link["path"].replace("=", "=9")).expect(403)
    cookie, *flags = visit(link, link["path"]).expect(303).headers["Set-Cookie"].split("; ")
    assert "HttpOnly" in flags
    assert visit(link, Cookie=f"a=1; {cookie}; b=2").expect(200).body == b"a=1; b=2"
    visit(other, Cookie=cookie).expect(403)
    visit(link, Cookie=cookie, Origin=f"http://{other['host']}").expect(403)
    visit(link, Cookie=cookie, **{"Sec-Fetch-Site": "same-site"}).expect(403)
    bridge.request("DELETE", f"/keys/{key['keyID']}").expect(204)
    visit(link, Cookie=cookie).expect(403)


def test_lineage_outlasts_a_restart_and_a_parent(start_bridge):
    bridge = start_bridge()
    family = [bridge.create(templateID="base").id]
    for _ in range(2):
        forks = bridge.request("POST", f"/sandboxes/{family[-1]}/fork", {"timeout": 0}).expect(201)
        family.append(forks.json[0]["sandbox"]["sandboxID"])
    bridge.signal(9)
    bridge.start()

    def lineage(sandbox_id):
        found = bridge.request("GET", f"/sandboxes/{sandbox_id}/lineage").expect(200).json
        return [[row["sandboxID"] for row in found[part]] for part in ("ancestors", "forks")]

    assert lineage(family[1]) == [family[:1], family[2:]]
    assert lineage(family[2]) == [family[:2], []]
    bridge.request("DELETE", f"/sandboxes/{family[0]}").expect(204)
    assert lineage(family[1]) == [[], family[2:]]
    assert bridge.request("GET", f"/sandboxes/{family[1]}").json["forkedFrom"] == family[0]


def test_an_upload_can_spare_a_file_that_appears_while_it_runs(sandbox):
    def body():
        yield b"the person's" * 100_000
        sandbox.run("open('report.csv', 'w').write('the agent')")
        yield b"end"

    sandbox.request("POST", "/files?path=report.csv&overwrite=false", body()).expect(409)
    assert sandbox.request("GET", "/files?path=report.csv").body == b"the agent"
    sandbox.request("POST", "/files?path=new.csv&overwrite=false", b"new").expect(200)


def test_polling_a_notebook_does_not_fill_the_audit_record(bridge, sandbox):
    for _ in range(3):
        get(sandbox, "/executions")
    sandbox.run("1")
    query = f"/audit?sandboxID={sandbox.id}&action=GET+/executions"
    assert [entry["action"] for entry in bridge.request("GET", query).json] == ["GET /executions"]
