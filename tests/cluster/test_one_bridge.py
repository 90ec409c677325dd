"""To its callers a cluster is one bridge, whichever node answers."""

import concurrent.futures
import contextlib
import json
import os
import socket
import time
import urllib.parse
import urllib.request
import uuid

import pytest
import websocket
from e2b import Sandbox as E2BSandbox
from e2b import Template

from harness import Bridge, Sandbox, wait_until

SERVER = """
import http.server, threading
class Echo(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(str(self.headers).encode())
server = http.server.HTTPServer(('', 8000), Echo)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""


def new_team(node, **quotas):
    name = "t" + uuid.uuid4().hex[:8]
    node.request("POST", "/teams", {"name": name} | quotas).expect(201)
    key = node.request("POST", "/keys", {"team": name}).expect(201).json
    return name, key, {"X-API-Key": key["key"]}


def use(monkeypatch, node):
    for name, value in node.env.items():
        monkeypatch.setenv(name, value)


def test_a_warm_cell_passes_to_its_owner_with_no_query(pair, isolation):
    owner, other = pair
    with other.reach(owner.create(isolation=isolation)) as sandbox:
        sandbox.run("x = 0")
        before = [owner.queries(), other.queries(), other.metric("forwarded_requests_total") + 20]
        assert [sandbox.run("x += 1; x").text for _ in range(20)][-1] == "20"
        assert [
            owner.queries(),
            other.queries(),
            other.metric("forwarded_requests_total"),
        ] == before
        wrong = sandbox.request("POST", "/execute", {"code": "1"}, {"X-Access-Token": "0" * 64})
        wrong.expect(401)


def test_queries_per_operation(pair):
    """The guide's table."""
    owner, other = pair
    counted = {}

    def count(name, action):
        before = owner.queries() + other.queries()
        result = action()
        counted[name] = owner.queries() + other.queries() - before
        return result

    def post(suffix, body=None):
        return lambda: other.request("POST", sandbox.path + suffix, body).expect(200, 201, 204)

    *_, limited = new_team(owner, maxSandboxes=2)
    sandbox = count("create", owner.create)
    count("describe", lambda: other.request("GET", sandbox.path).expect(200))
    count("list", other.sandbox_ids)
    count("timeout", post("/timeout", {"timeout": 600}))
    count("pause", post("/pause"))
    count("resume", post("/connect"))
    count("first hibernation", post("/hibernate"))
    count("wake", post("/connect"))
    count("hibernate", post("/hibernate"))
    count("kill", sandbox.kill)
    order = ["POST", "/sandboxes", {"templateID": "base"}]
    count("create with a key", lambda: owner.request(*order, {"Idempotency-Key": "k"}).expect(201))
    count("create under a quota", lambda: owner.request(*order, limited).expect(201))
    assert counted == {
        "create": 1,
        "describe": 0,
        "list": 1,
        "timeout": 1,
        "pause": 1,
        "resume": 1,
        "first hibernation": 3,
        "wake": 2,
        "hibernate": 2,
        "kill": 1,
        "create with a key": 2,
        "create under a quota": 2,
    }


def test_files_commands_ports_and_signed_urls_through_another_node(pair, monkeypatch):
    owner, other = pair
    use(monkeypatch, other)
    with other.reach(owner.create()) as sandbox:
        sdk = E2BSandbox.connect(sandbox.id)
        content = os.urandom(5 << 20)
        sdk.files.write("large", content)
        assert sdk.files.read("large", format="bytes") == content
        assert sdk.commands.run("wc -c < large").stdout.strip() == str(len(content))
        with urllib.request.urlopen(sdk.download_url("large")) as download:
            assert download.read() == content
        other.request("GET", "/files?path=large&signature=v1_" + "A" * 43).expect(401)

        sandbox.run(SERVER)
        host = {"Host": f"8000-{sandbox.id}.ports.test", "X-API-Key": None}
        other.request("GET", "/", None, host).expect(403)
        seen = other.request("GET", "/", None, host | sandbox.headers).expect(200).body.decode()
        assert "ports.test" in seen
        assert "Cellbridge" not in seen
        assert sandbox.info["envdAccessToken"] not in seen


def test_the_gateway_finds_a_kernel_on_another_node(pair):
    owner, other = pair
    started = owner.request("POST", "/api/kernels", {"env": {"KERNEL_TEMPLATE": "base"}})
    kernel = started.expect(201).json["id"]
    assert kernel in [model["id"] for model in other.request("GET", "/api/kernels").json]
    url = f"ws://127.0.0.1:{other.port}/api/kernels/{kernel}/channels?token={other.api_key}"
    channels = websocket.create_connection(url, timeout=60, suppress_origin=True)
    header = {"msg_id": "1", "msg_type": "execute_request", "session": "s", "version": "5.3"}
    message = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
    channels.send(json.dumps(message | {"content": {"code": "6 * 7", "silent": False}}))
    replies = (json.loads(channels.recv()) for _ in range(100))
    result = next(reply for reply in replies if reply["header"]["msg_type"] == "execute_result")
    channels.close()
    assert result["content"]["data"]["text/plain"] == "42"
    other.request("DELETE", f"/api/kernels/{kernel}").expect(204)
    for node in pair:
        node.request("GET", f"/api/kernels/{kernel}").expect(404)


def test_mcp_means_one_sandbox_by_a_name_or_a_token_on_every_node(pair):
    def call(node, code, query, headers=None):
        parameters = {"name": "exec_cell", "arguments": {"code": code}}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": parameters}
        result = node.request("POST", f"/mcp?{query}", body, headers).expect(200).json["result"]
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    named = "sandbox=shared&template=base"
    with concurrent.futures.ThreadPoolExecutor() as pool:
        list(pool.map(lambda node: call(node, "n = globals().get('n', 0) + 1", named), pair * 2))
    for node in pair:
        call(node, "n", named)
    before = sum(node.queries() for node in pair)
    assert ["4" in call(node, "n", named) for node in pair] == [True, True]
    assert sum(node.queries() for node in pair) == before
    with pair[0].create() as sandbox:
        sandbox.run("secret = 12345")
        token = {"X-API-Key": None, "Authorization": f"Bearer {sandbox.info['envdAccessToken']}"}
        assert "12345" in call(pair[1], "secret", "", token)


def test_lists_are_the_clusters_and_page_in_order(pair):
    label = {"batch": "a \u00e9 ' \\ " + uuid.uuid4().hex}
    made = [pair[i % 2].create(metadata=label).id for i in range(3)]
    pair[0].request("POST", f"/sandboxes/{made[1]}/pause").expect(204)
    query = "/v2/sandboxes?" + urllib.parse.urlencode({"metadata": urllib.parse.urlencode(label)})
    first = pair[0].request("GET", f"{query}&limit=2").expect(200)
    rest = pair[1].request("GET", f"{query}&limit=2&nextToken={first.headers['X-Next-Token']}")
    assert [row["sandboxID"] for row in first.json + rest.json] == made[::-1]
    assert "X-Next-Token" not in rest.headers
    paused = pair[0].request("GET", f"{query}&state=paused").json
    assert [row["sandboxID"] for row in paused] == [made[1]]
    assert set(made) <= set(pair[0].request("GET", "/sandboxes/metrics").json["sandboxes"])
    assert set(made) <= {
        row["sandboxID"] for row in pair[1].request("GET", "/disk").json["sandboxes"]
    }


def test_an_idempotency_key_gives_one_sandbox_on_every_node(pair):
    order = ["POST", "/sandboxes", {"templateID": "base"}, {"Idempotency-Key": uuid.uuid4().hex}]
    assert len({node.request(*order).expect(201).json["sandboxID"] for node in pair}) == 1


def test_teams_keys_quotas_usage_and_audit_are_the_clusters(pair):
    first, second = pair
    name, key, as_team = new_team(first, maxSandboxes=3)

    def create(node):
        return node.request("POST", "/sandboxes", {"templateID": "base"}, as_team).expect(201, 429)

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(create, pair * 4))
    made = [Sandbox(second, reply.json) for reply in replies if reply.status == 201]
    assert len(made) == 3
    assert "maxSandboxes" in create(second).json["message"]
    assert len(second.request("GET", "/v2/sandboxes", None, as_team).json) == 3
    *_, as_stranger = new_team(second)
    for node in pair:
        node.request("GET", made[0].path, None, as_stranger).expect(404)
        assert node.request("GET", "/v2/sandboxes", None, as_stranger).json == []

    made[0].run("1")
    first.request("POST", f"{made[0].path}/hibernate", None, as_team).expect(200)
    create(second).expect(201)
    first.request("POST", f"{made[0].path}/connect", {}, as_team).expect(429)
    for node in pair:
        assert sum(row["cells"] for row in node.request("GET", "/usage", None, as_team).json) == 1
        entries = node.request("GET", f"/audit?sandboxID={made[0].id}", None, as_team).json
        assert [entry["action"] for entry in entries].count("POST /execute") == 1

    first.request("DELETE", f"/keys/{key['keyID']}").expect(204)
    second.request("GET", "/v2/sandboxes", None, as_team).expect(401)
    second.request("DELETE", f"/teams/{name}").expect(409)
    second.request("DELETE", f"/teams/{name}?force=true").expect(204)
    wait_until(lambda: not {each.id for each in made} & first.sandbox_ids(), "its sandboxes' end")


def test_secrets_snapshots_and_volumes_are_the_clusters(pair):
    first, second = pair
    first.request("POST", "/secrets", {"name": "token", "value": "hidden-value"}).expect(201)
    second.request("POST", "/secrets", {"name": "token", "value": "other"}).expect(409)
    second.request("DELETE", "/secrets/token").expect(204)
    assert first.request("GET", "/secrets").json == []

    with first.create() as source:
        source.run("x = 9")
        second.request("POST", f"{source.path}/snapshots", {"name": "nine"}).expect(201)
    with second.create(templateID="nine") as copy:
        assert (second.owner_of(copy), copy.value("x")) == (second.id, 9)
    second.request("DELETE", "/templates/nine").expect(204)
    assert "nine:default" not in [
        row["snapshotID"] for row in first.request("GET", "/snapshots").json
    ]

    volume = first.request("POST", "/volumes", {"name": "both", "sizeMB": 16}).expect(201).json
    mounts = [{"name": "both", "path": "/data"}]
    with second.create(volumeMounts=mounts) as writer, first.create(volumeMounts=mounts) as reader:
        writer.run("open('/data/a', 'w').write('shared')")
        assert reader.value("open('/data/a').read()") == "shared"
        for node in pair:
            content = node.request("GET", f"/volumecontent/{volume['volumeID']}/file?path=a")
            assert content.expect(200).body == b"shared"
            node.request("DELETE", "/volumes/both").expect(409)
    first.request("DELETE", "/volumes/both").expect(204)
    assert "both" not in [row["name"] for row in second.request("GET", "/volumes").json]


def test_a_template_is_built_once_for_all_nodes(pair, monkeypatch, tmp_path):
    (tmp_path / "note").write_text("copied")
    recipe = Template(file_context_path=tmp_path).from_template("base").copy("note", "/srv/")
    for node, name in zip(pair, ("built", "again"), strict=True):
        use(monkeypatch, node)
        Template.build(recipe, name)
    for node in pair:
        with node.create(templateID="again") as sandbox:
            assert node.owner_of(sandbox) == node.id
            assert sandbox.value("open('/srv/note').read()") == "copied"


@pytest.mark.parametrize(
    "opening", [b"", b"cellbridge node 1\0" + bytes(64)], ids=["no greeting", "no proof"]
)
def test_the_nodes_port_serves_nobody_without_the_key(pair, opening):
    request = b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n" * 3
    with socket.create_connection(("127.0.0.1", pair[0].node_port), timeout=60) as stranger:
        stranger.sendall(opening + request)
        answer = b""
        with contextlib.suppress(ConnectionResetError):
            while b"HTTP" not in answer and (more := stranger.recv(4096)):
                answer += more
    assert b"HTTP" not in answer


def test_requests_for_unknown_sandboxes_share_their_queries(pair):
    node = pair[0]

    def ask(sandbox_id):
        headers = {"X-API-Key": None, "E2b-Sandbox-Id": sandbox_id, "X-Access-Token": "0" * 64}
        return node.request("GET", "/contexts", None, headers).status

    unknown = [node.id + uuid.uuid4().hex for _ in range(300)]
    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        began, before = time.monotonic(), node.queries()
        assert set(pool.map(ask, unknown)) == {ask("0")}
        assert node.queries() - before <= 50 * (time.monotonic() - began) + 10


def test_a_caller_cannot_pass_for_a_node(pair):
    owner, other = pair
    forged = {"Cellbridge-Node": "true", "Cellbridge-Hops": "end", "Host": "node"}
    with owner.create() as sandbox:
        for node in pair:
            for path in (f"/cluster/streams/{sandbox.id}/supervisor", "/cluster/catch-up"):
                reply = node.request("GET", path, None, forged | {"E2b-Sandbox-Id": sandbox.id})
                assert "there is no route GET" in reply.expect(404).json["message"]


def test_no_sandbox_reaches_the_cluster_even_through_an_opened_range(start_node, loopback_cluster):
    """All of this cluster is on loopback, which the option would show at 10.0.2.2."""
    node = start_node("--open-network", "127.0.0.0/8")
    ports = [
        node.port,
        node.node_port,
        loopback_cluster.database.port,
        loopback_cluster.bucket.port,
    ]
    setup = (
        "import socket; reaches = lambda port: socket.socket().connect_ex(('10.0.2.2', port)) == 0"
    )
    assert node.create().value(f"list(map(reaches, {ports}))", setup) == [False] * 4
    options = ["--open-network", "127.0.0.0/8", "--preload", "none"]
    with Bridge(*options, templates=loopback_cluster.templates) as alone:
        control = alone.create(templateID="base")
        assert control.value(f"list(map(reaches, {ports}))", setup) == [True] * 4
