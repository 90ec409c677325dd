"""What one team can see of another, and what is left of a key that has ended."""

import contextlib
import http.client
import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from urllib.parse import quote, urlsplit

import pytest
from e2b import Sandbox as E2bSandbox
from websockets.exceptions import ConnectionClosed

from browser import browser  # noqa: F401
from cellbridge import Bridge, CapacityError, CodeInterpreter
from harness import BINARY, BUILD, ROOT, Sandbox, run, wait_until
from jupyter_clients import Attached, Channels
from lifetime_helpers import LIGHT, download, new, post, upload
from supervised import default_context
from teams import bridge, get, make_team, mcp, new_team, new_volume, revoke, with_key  # noqa: F401

# ruff: noqa: F811

ECHO_SERVER = r"""
import socket, threading
def echo(client):
    head = client.recv(65536)
    if b"Upgrade" not in head:
        client.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + head)
        return client.close()
    client.sendall(b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
    while data := client.recv(100):
        client.sendall(data)
def serve(listener=socket.create_server(("127.0.0.1", 8123))):
    while True:
        threading.Thread(target=echo, args=listener.accept()[:1], daemon=True).start()
threading.Thread(target=serve, daemon=True).start()
"""


def routes():
    return [route.split() for route in json.loads(run(BINARY, "serve", "--list-routes").stdout)]


def port_host(sandbox):
    return f"8123-{sandbox.id}.{sandbox.info['domain']}"


def furnish(owner):
    """One of each kind of thing, and everything by which a caller could name them."""
    volume = new_volume(owner, "ledgers").expect(201).json
    owner.request("PUT", f"/volumecontent/{volume['volumeID']}/file?path=f", b"1").expect(201)
    sandbox = new(owner, volumeMounts=[{"name": "ledgers", "path": "/mnt/v"}])
    sandbox.run("kept = 42")
    snapshot = post(sandbox, "snapshots", name="prepared").expect(201).json["snapshotID"]
    (kernel,) = (row["id"] for row in get(owner, f"/api/kernels?sandbox={sandbox.id}"))
    secret = owner.request("POST", "/secrets", {"name": "ledgers", "value": "1"}).expect(201).json
    names = [sandbox.id, volume["volumeID"], "ledgers", snapshot, "prepared", kernel]
    return sandbox, [*names, secret["secretID"]]


def ask(caller, method, pattern, name):
    """The answers of the route, with that name in every place where a name can go."""
    escaped = quote(name, safe="")
    path = re.sub(r"{[\w.]+}", escaped, pattern)
    fields = ("sandbox", "sandboxID", "sandbox_ids", "name", "team", "template", "keyID")
    query = "&".join(f"{field}={escaped}" for field in fields)
    replies = [
        caller.request(method, f"{path}?path=f&{more}", None, {"E2b-Sandbox-Id": name})
        for more in ("", query)
    ]
    return [(reply.status, reply.body.decode(errors="replace")) for reply in replies]


def without(name, replies):
    return [(status, body.replace(name, "NAME")) for status, body in replies]


@pytest.mark.parametrize("victim_is_operator", [False, True])
def test_no_route_tells_anothers_things_from_things_that_do_not_exist(
    bridge, make_team, victim_is_operator
):
    victim = bridge if victim_is_operator else make_team()
    sandbox, names = furnish(victim)
    names += [] if victim_is_operator else [victim.team, victim.key_id]
    # Its quotas are used up, so that the routes which make things leave nothing behind.
    prier = make_team(maxStoredSandboxes=1)
    new(prier)
    told_apart = set()
    for method, pattern in routes():
        for name in names if "{" in pattern else names[:1]:
            absent = name.translate(str.maketrans("0123456789e", "1234567890f"))
            seen = without(name, ask(prier, method, pattern, name))
            expected = without(absent, ask(prier, method, pattern, absent))
            assert [status for status, _ in seen] == [status for status, _ in expected], pattern
            assert not [n for n in names for _, body in seen if n in body], (method, pattern)
            if "{" in pattern or seen[0][0] >= 400:
                assert seen == expected, (method, pattern)
            if method == "GET" and "export" not in pattern:
                own = ask(victim, method, pattern, name)
                if own[0][0] == 200 and seen[0][0] != 200:
                    told_apart.add(pattern)
    # The same calls do find the things for their owner.
    assert len(told_apart) >= 12, told_apart
    assert sandbox.value("[kept, open('/mnt/v/f').read()]") == [42, "1"]
    assert names[3] in [row["snapshotID"] for row in get(victim, "/snapshots")]
    # Lists that take no name show nothing of them either.
    for _, pattern in (route for route in routes() if route[0] == "GET" and "{" not in route[1]):
        body = prier.request("GET", pattern).body.decode(errors="replace")
        assert not [name for name in names if name in body], pattern
    sandbox.kill()
    victim.request("DELETE", "/volumes/ledgers").expect(204)
    victim.request("DELETE", "/secrets/ledgers").expect(204)
    victim.request("DELETE", "/templates/prepared").expect(204)


@pytest.mark.unsanitized
def test_only_routing_and_the_check_of_credentials_can_reach_the_whole_registry():
    server = ROOT / "bridge/server"
    below = ("sandboxes", "teams", "store", "http")
    sources = [
        path for path in server.glob("*/**/*.c") if path.relative_to(server).parts[0] not in below
    ]
    objects = [BUILD / "host" / path.relative_to(ROOT).with_suffix(".o") for path in sources]
    used = run("nm", "--print-file-name", "--undefined-only", *objects).stdout
    # A cluster's nodes choose where a request goes before its credential is checked there.
    routing = {"destination", "drain", "node_routes", "router", "token_search"}
    assert set(re.findall(r"(\w+)\.o: +U registry_", used)) == {"auth", *routing}


def test_names_in_a_body_find_nothing_of_another_team(bridge, make_team):
    owner, other = make_team(), make_team()
    sandbox, (_, _, _, snapshot, *_) = furnish(owner)
    for origin in (snapshot, "prepared"):
        other.request("POST", "/sandboxes", {"templateID": origin}).expect(404)
    mounts = {"templateID": "base", "volumeMounts": [{"name": "ledgers", "path": "/mnt/v"}]}
    assert b"was not found" in other.request("POST", "/sandboxes", mounts).expect(400).body
    other.request("POST", "/api/kernels", {"env": {"KERNEL_SANDBOX": sandbox.id}}).expect(404)
    for result in (mcp(other, "1", f"sandbox={sandbox.id}"), mcp(other, "1", sandbox=sandbox.id)):
        assert result["isError"] and "was not found" in json.dumps(result)
    assert other.request("POST", "/disk/prune", {"olderThanSeconds": 0}).json["sandboxes"] == []
    other.request("GET", "/v2/sandboxes", None, {"Cellbridge-Team": owner.team}).expect(404)
    # Its own token, sent for another's sandbox, learns no more than its key does.
    own = new(other)
    own.request("GET", "/contexts", None, {"E2b-Sandbox-Id": sandbox.id}).expect(502)

    metrics = other.request("GET", "/metrics").expect(200).body.decode()
    assert 'cellbridge_sandboxes{state="running"} 1\n' in metrics
    assert "cellbridge_snapshots 0\n" in metrics and "places" not in metrics
    assert {sandbox.id, own.id} <= bridge.sandbox_ids()
    assert get(bridge, sandbox.path)["team"] == owner.team
    as_owner = bridge.request("GET", "/v2/sandboxes", None, {"Cellbridge-Team": owner.team})
    assert [row["sandboxID"] for row in as_owner.json] == [sandbox.id]


def test_each_team_has_names_of_its_own(bridge, make_team):
    callers = [make_team(), make_team(), bridge]
    for number, caller in enumerate(callers):
        volume = new_volume(caller, "same").expect(201).json["volumeID"]
        assert get(caller, "/volumes/same")["volumeID"] == volume
        body, key = {"templateID": "base"}, {"Idempotency-Key": "once"}
        made = [caller.request("POST", "/sandboxes", body, key).expect(201).json for _ in "12"]
        assert made[0] == made[1]
        with Sandbox(caller, made[0]) as sandbox:
            assert get(caller, sandbox.path)["team"] == getattr(caller, "team", "operator")
            upload(sandbox, "mark", str(number).encode()).expect(200)
            post(sandbox, "snapshots", name="same", memory=False).expect(201)
        assert "False" in json.dumps(mcp(caller, "print('x' in dir()); x = 1"))
    for number, caller in enumerate(callers):
        with caller.create(templateID="same") as sandbox:
            assert download(sandbox, "mark").body == str(number).encode()


def test_a_team_cannot_cancel_anothers_mcp_call(make_team):
    owner, other = make_team(), make_team()
    sandbox = new(owner)
    code = "import os, time\nopen('begun', 'w')\nwhile not os.path.exists('go'): time.sleep(0.01)"

    def send(caller, **message):
        body, session = {"jsonrpc": "2.0"} | message, {"Mcp-Session-Id": "shared"}
        return caller.request("POST", f"/mcp?sandbox={sandbox.id}", body, session)

    with ThreadPoolExecutor() as pool:
        params = {"name": "exec_cell", "arguments": {"code": code}}
        call = pool.submit(send, owner, id=1, method="tools/call", params=params)
        wait_until(lambda: download(sandbox, "begun").status == 200, "the cell")
        send(other, method="notifications/cancelled", params={"requestId": 1}).expect(202)
        upload(sandbox, "go", b"").expect(200)
        assert b'"isError":false' in call.result().body


def test_a_team_cannot_reach_the_host_or_the_operators_routes(start_bridge, tmp_path):
    own = start_bridge(*LIGHT, "--allow-mount", tmp_path)
    team = new_team(own)
    mounts = [{"hostPath": str(tmp_path), "path": "/mnt/host"}]
    refusal = team.request("POST", "/sandboxes", {"templateID": "base", "mounts": mounts})
    assert b"only the operator can mount" in refusal.expect(403).body
    assert "only the operator" in json.dumps(mcp(team, "1", f"mounts={quote(json.dumps(mounts))}"))
    archive = own.request("GET", f"{new(own, mounts=mounts).path}/export?identity=true").body
    team.request("POST", "/imports?identity=true", archive).expect(403)
    imported = team.request("POST", "/imports", archive).expect(201).json["sandboxID"]
    assert get(team, f"/sandboxes/{imported}")["mounts"] == []
    team.request("GET", f"/sandboxes/{imported}/export?identity=true").expect(403)

    team.request("POST", "/teams", {"name": "mine"}).expect(403)
    team.request("PATCH", f"/teams/{team.team}", {"maxSandboxes": None}).expect(403)
    team.request("POST", "/keys", {"team": team.team}).expect(403)
    team.request("GET", "/keys").expect(403)
    assert [row["name"] for row in get(team, "/teams")] == [team.team]


def test_a_teams_ports_need_its_token_unless_it_made_them_public(make_team):
    owner, other = make_team(), make_team()
    private, public = new(owner), new(owner, network={"allowPublicTraffic": True})

    def visit(caller, sandbox, **headers):
        return caller.request("GET", "/", None, {"Host": port_host(sandbox)} | headers)

    for sandbox in (private, public):
        sandbox.run(ECHO_SERVER)
    visit(owner, private, **{"X-API-Key": None}).expect(403)
    assert b"was not found" in visit(other, private).expect(502).body
    visit(owner, public, **{"X-API-Key": None}).expect(200)
    # No credential goes on to the code inside.
    for reply in (visit(owner, private), visit(private, private), visit(other, public)):
        secrets = [owner.api_key, other.api_key, *filter(None, list(private.headers.values())[1:])]
        assert not [secret for secret in secrets if secret.encode() in reply.expect(200).body]


def open_tunnel(sandbox):
    tunnel = socket.create_connection(("127.0.0.1", sandbox.bridge.port), 60)
    head = f"GET / HTTP/1.1\r\nHost: {port_host(sandbox)}\r\nConnection: Upgrade\r\n"
    head += f"Upgrade: websocket\r\nE2B-Traffic-Access-Token: {sandbox.info['trafficAccessToken']}"
    tunnel.sendall(f"{head}\r\n\r\n".encode())
    assert b" 101 " in tunnel.recv(1000)
    return tunnel


def signed_path(sandbox, path):
    team = sandbox.bridge
    options = {"api_url": team.url, "sandbox_url": team.url, "api_key": team.api_key}
    url = urlsplit(E2bSandbox.connect(sandbox.id, **options).download_url(path))
    return f"{url.path}?{url.query}"


def test_revoking_a_key_ends_all_that_it_opened_and_nothing_else(bridge, make_team):
    stays = make_team()
    goes = with_key(bridge, stays.team)
    sandbox = new(goes)
    same = Sandbox(stays, stays.request("POST", f"{sandbox.path}/connect", {}).expect(200).json)
    sandbox.run(ECHO_SERVER)
    upload(sandbox, "f", b"content").expect(200)
    volume = new_volume(goes).expect(201).json
    listing = f"/volumecontent/{volume['volumeID']}/dir?path=/"
    by_token = {"X-API-Key": None, "Authorization": f"Bearer {volume['token']}"}
    signed = signed_path(sandbox, "f")
    uses = {
        "key": lambda: goes.request("GET", "/v2/sandboxes"),
        "key in a query": lambda: goes.request(
            "GET", f"/api/kernels?token={goes.api_key}", None, {"X-API-Key": None}
        ),
        "access token": lambda: download(sandbox, "f"),
        "traffic token": lambda: sandbox.request("GET", "/", None, {"Host": port_host(sandbox)}),
        "health": lambda: sandbox.request("GET", "/health"),
        "signed URL": lambda: goes.request("GET", signed, None, {"X-API-Key": None}),
        "volume token": lambda: goes.request("GET", listing, None, by_token),
    }
    assert {name for name, use in uses.items() if use().status >= 300} == set()
    env = goes.env | {"XDG_RUNTIME_DIR": str(bridge.home)}
    link = goes.cli("connection-file", sandbox.id, env=env).stdout.strip()
    with Attached(link) as client:
        client.execute("1")
    with (
        Channels(goes, default_context(sandbox)) as channels,
        open_tunnel(sandbox) as tunnel,
        open_tunnel(same) as other_tunnel,
        sandbox.stream("print(1, flush=True); import time; time.sleep(600)") as stream,
    ):
        stream.until("stdout")
        revoke(goes)
        with contextlib.suppress(http.client.IncompleteRead, ConnectionError):
            assert "end_of_execution" not in [event["type"] for event in stream]
        with pytest.raises(ConnectionClosed):
            channels.until("nothing")
        assert tunnel.recv(100) == b""
        other_tunnel.sendall(b"still here")
        assert other_tunnel.recv(100) == b"still here"
    wait_until(lambda: not any(row["connections"] for row in get(same, "/contexts")), "the link")
    assert {name for name, use in uses.items() if use().status < 400} == set()
    assert b"has been revoked" in uses["access token"]().expect(401).body
    assert download(same, "f").body == b"content"


def test_a_key_expires_with_its_streams(bridge, make_team):
    team = make_team()
    sandbox = new(team)
    sandbox.run("1")
    brief = with_key(bridge, team.team, expiresInSeconds=2)
    with Channels(brief, default_context(sandbox)) as channels, pytest.raises(ConnectionClosed):
        channels.until("nothing")
    assert b"has expired" in brief.request("GET", "/volumes").expect(401).body
    assert [row["state"] for row in get(bridge, f"/keys?team={team.team}")] == ["active", "expired"]


def test_deleting_a_team_takes_what_it_owns_only_when_asked(bridge):
    team = new_team(bridge)
    sandbox, names = furnish(team)
    bridge.request("DELETE", f"/teams/{team.team}").expect(409)
    assert sandbox.value("kept") == 42
    bridge.cli("team", "delete", team.team, "--force")
    team.request("GET", "/volumes").expect(401)
    sandbox.request("GET", "/contexts").expect(502)
    assert not [names[i] for i in (0, 1, 3) if names[i] in json.dumps(get(bridge, "/disk"))]
    assert team.team not in bridge.cli("team", "list").stdout
    bridge.request("POST", "/teams", {"name": team.team}).expect(409)
    bridge.request("POST", "/keys", {"team": team.team}).expect(409)
    assert get(bridge, f"/usage?team={team.team}")[0]["cells"] == 2


def test_teams_keys_and_owners_outlive_the_server_and_come_back_from_a_backup(start_bridge):
    first = start_bridge(*LIGHT)
    first.cli("team", "create", "acme", "--max-sandboxes", 3, "--deny-out", "203.0.113.0/24")
    revoked = first.cli("key", "create", "acme", "--name", "leaked").stdout.strip()
    first.cli("key", "revoke", revoked)
    team, other = with_key(first, "acme", expiresInSeconds=3600), new_team(first)
    sandbox, names = furnish(team)
    first.signal(signal.SIGKILL)
    stored = b"".join(path.read_bytes() for path in first.state_dir.glob("state.db*"))
    assert team.key_id.encode() in stored
    assert team.api_key[-48:].encode() not in stored + first.log.encode()
    first.start()
    first.cli("backup", first.home / "backup", "--no-templates")
    second = start_bridge(*LIGHT)
    second.cli("restore", first.home / "backup", "--no-templates")

    for each in (first, second):
        team.port = other.port = each.port
        assert re.search(r"acme +1/3 ", each.cli("team", "list").stdout)
        assert get(team, "/teams/acme")["network"] == {"denyOut": ["203.0.113.0/24"]}
        assert [row["volumeID"] for row in get(team, "/volumes")] == [names[1]]
        assert [row["snapshotID"] for row in get(team, "/snapshots")] == ["acme/prepared:default"]
        assert download(sandbox, "/mnt/v/f").expect(200).body == b"1"
        assert (
            get(other, "/v2/sandboxes") == get(other, "/snapshots") == get(other, "/volumes") == []
        )
        team.request("GET", "/volumes", None, {"X-API-Key": revoked}).expect(401)
        assert get(each, "/keys?team=acme")[-1]["expiresAt"]
    assert re.search(r"acme +revoked .* leaked", first.cli("key", "list").stdout)


def test_a_backup_has_usage_the_audit_record_and_secrets_that_need_their_key(start_bridge):
    env = {"CELLBRIDGE_SECRETS_KEY": "1" * 32}
    first = start_bridge(*LIGHT, env=env)
    team, value = new_team(first), "the value of the secret"
    secret = {"name": "crm", "value": value, "randomizedPlaceholder": True}
    placeholder = team.request("POST", "/secrets", secret).expect(201).json["placeholder"]
    first.request("POST", "/secrets", secret).expect(201)
    with new(team) as sandbox:
        sandbox.run("1")
    backup = first.home / "backup"
    first.cli("backup", backup, "--no-templates")
    assert not [path for path in backup.iterdir() if value.encode() in path.read_bytes()]
    entries = [json.loads(line) for line in (backup / "audit.jsonl").read_text().splitlines()]
    of_team = [entry for entry in entries if entry["team"] == team.team]
    assert of_team and all(
        entry in of_team for entry in get(team, f"/audit?sandboxID={sandbox.id}")
    )
    (usage,), secrets = get(team, "/usage"), get(first, "/secrets")

    # A restore replaces nothing that has changed since, and counts nothing twice.
    team.request("POST", "/secrets/crm", {"value": "newer"}).expect(200)
    with new(team) as sandbox:
        sandbox.run("2")
    first.cli("restore", backup, "--no-templates", check=False)
    assert get(team, "/usage")[0]["cells"] == 2
    assert get(team, "/secrets/crm")["currentVersion"] == 2

    rules = {"api.test": [{"transform": {"headers": {"Key": placeholder}}}]}
    for key, status in [("1", 201), ("2", 409)]:
        second = start_bridge(*LIGHT, env={"CELLBRIDGE_SECRETS_KEY": key * 32})
        done = second.cli("restore", backup, "--no-templates")
        assert ("another key" in done.stderr) == (key == "2"), done.stderr
        team.port = second.port
        assert get(team, "/usage")[0] | {"end": None} == usage | {"end": None}
        assert sorted(get(second, "/secrets"), key=str) == sorted(secrets, key=str)
        order = {"templateID": "base", "network": {"rules": rules}}
        team.request("POST", "/sandboxes", order).expect(status)


@pytest.mark.parametrize(
    "records",
    [{"secrets": [{"id": "sec_1"}]}, {"secrets": {}}, {"usage": {"other/0/0": {"version": 1}}}],
)
def test_damaged_records_are_not_restored(bridge, make_team, records):
    bridge.request(
        "POST", f"/teams/{make_team().team}/import", {"secrets": [], "usage": {}} | records
    ).expect(400)


def test_tls_is_inspected_only_together_with_a_list(bridge, make_team):
    name = make_team().team
    with Bridge(api_key=bridge.api_key, url=bridge.url) as operator:
        assert operator.teams.update(name, allow_out=["api.test"], inspect_tls=True).inspect_tls
        # Alone, it would replace the policy with one that opens everything.
        with pytest.raises(ValueError, match="allow_out"):
            operator.teams.update(name, inspect_tls=True)
        assert (
            "--allow-out" in bridge.cli("team", "update", name, "--inspect-tls", check=False).stderr
        )
        assert operator.teams.get(name).allow_out == ["api.test"]


def test_bogus_signed_urls_are_cheap_and_shut_out_no_true_one(bridge, make_team):
    team = make_team()
    bogus = "/files?path=f&signature=v1_" + "A" * 43
    # Each token that is tried would be hashed with all of it.
    team.request("GET", f"{bogus}&signature_expiration={'0' * 4000}1").expect(400)
    with CodeInterpreter("base", api_key=team.api_key, url=bridge.url) as sandbox:
        sandbox.filesystem.write("f", "content")
        true = "/files?" + urlsplit(sandbox.filesystem.signed_url("f")).query
        with ThreadPoolExecutor(8) as pool:
            statuses = pool.map(lambda url: team.request("GET", url).status, [bogus, true] * 50)
        assert list(statuses) == [401, 200] * 50


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"name": "Acme"}, 400, "lower-case"),
        ({"name": "../up"}, 400, "lower-case"),
        ({"name": "operator"}, 409, "exists already"),
        ({"name": "a", "maxSandboxes": 0}, 400, "maxSandboxes"),
        ({"name": "a", "maxSandbox": 1}, 501, "maxSandbox"),
        ({"name": "a", "isolation": "vm"}, 400, "isolation"),
        ({"name": "a", "network": {"denyOut": ["1.2.3.4/99"]}}, 400, "1.2.3.4/99"),
        ({"name": "a", "network": []}, 400, "network"),
    ],
)
def test_a_team_that_makes_no_sense_is_refused(bridge, body, status, words):
    assert words in bridge.request("POST", "/teams", body).expect(status).json["message"]


def test_the_python_client_manages_teams(bridge):
    with Bridge(url=bridge.url, api_key=bridge.api_key) as admin:
        admin.teams.create("py", max_sandboxes=1, max_disk_mb=999, deny_out=["203.0.113.0/24"])
        team = admin.teams.update("py", max_disk_mb=None)
        assert (team.quotas, team.deny_out) == ({"max_sandboxes": 1}, ["203.0.113.0/24"])
        key = admin.teams.create_key("py", name="app", expires_in=timedelta(days=1))
        assert admin.teams.list_keys("py") == [key] and key.key not in repr(key)
        with CodeInterpreter("base", url=bridge.url, api_key=key.key) as sandbox:
            sandbox.notebook.exec_cell("1")
            with pytest.raises(CapacityError, match="maxSandboxes"):
                CodeInterpreter("base", url=bridge.url, api_key=key.key)
            assert admin.teams.get("py").in_use["max_sandboxes"] == 1
            assert {row.id: row.team for row in admin.list_sandboxes()}[sandbox.id] == "py"
        assert sum(row.cells for row in admin.teams.usage("py", period="day")) == 1
        (last,) = admin.teams.audit(sandbox_id=sandbox.id, limit=1)
        assert (last.key_id, last.status) == (key.id, 204)
        admin.teams.revoke_key(key.id)
        assert admin.teams.list_keys("py")[0].state == "revoked"
        admin.teams.delete("py")
        assert "py" not in [team.name for team in admin.teams.list()]


@pytest.mark.full
def test_the_console_shows_a_team_its_own(browser, make_team):
    team = make_team()
    own, others = new(team), new(make_team())
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(f"{team.url}/console")
        page.get_by_label("API key").fill(team.api_key)
        page.get_by_role("button", name="Sign in").click()
        page.get_by_title(own.id).wait_for()
        assert others.id not in page.content()
        page.goto(f"{team.url}/console#{own.path}")
        page.get_by_label("Code").fill("6 * 707")
        page.get_by_label("Code").press("Shift+Enter")
        page.get_by_text("4242").wait_for()
        page.goto(f"{team.url}/console#{others.path}")
        page.get_by_text("does not exist").wait_for()
