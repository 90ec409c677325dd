"""The routes that take the API key: creating, listing and describing sandboxes, and who may."""

import base64
import hashlib
import json
import re
import stat
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote, urlencode

import pytest

from harness import wait_until
from host import folder
from lifetime_helpers import LIGHT, connect, info, new, post, seconds_left, upload

NO_KEY = {"X-API-Key": None}


def refusal(reply, status):
    assert reply.expect(status).json["code"] == status
    return reply.json["message"]


def listed(bridge, **query):
    reply = bridge.request("GET", f"/v2/sandboxes?{urlencode(query)}").expect(200)
    return [row["sandboxID"] for row in reply.json], reply.headers["X-Next-Token"]


def test_a_sandbox_is_described_and_then_killed_without_a_trace(bridge):
    sandbox = new(bridge, timeout=100, metadata={"job": "é 1"}, envVars={"GREETING": "a'b\n"})
    details = info(sandbox)
    assert re.fullmatch("[a-z0-9]{40}", sandbox.id)
    assert (details["templateID"], details["state"]) == ("base", "running")
    assert details["metadata"] == {"job": "é 1"}
    assert 50 < seconds_left(sandbox) <= 100
    assert sandbox.value("os.environ['GREETING']", "import os") == "a'b\n"
    sandbox.request("GET", "/health").expect(204)

    bridge.request("DELETE", sandbox.path).expect(204)
    assert not folder(sandbox).exists()
    assert sandbox.id in refusal(bridge.request("DELETE", sandbox.path), 404)
    assert "was not found" in refusal(sandbox.request("GET", "/health"), 502)
    assert "was not found" in refusal(sandbox.request("POST", "/execute", {"code": "1"}), 502)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"templateID": ', 400, "JSON"),
        (b"[]", 400, "object"),
        ({"templateID": "nowhere"}, 404, "nowhere"),
        ({"templateID": "../base"}, 404, "base"),
        ({"timeout": -1}, 400, "timeout"),
        ({"timeout": 2**62}, 400, "timeout"),
        ({"metadata": {"a": 1}}, 400, "metadata"),
        ({"envVars": {"A=B": "c"}}, 400, "A=B"),
        ({"envVars": {"BIG": "x" * 200_000}}, 400, "BIG"),
        ({"cpuCount": 100_000}, 400, "cpuCount"),
        ({"memoryMB": 2**30}, 400, "memoryMB"),
        ({"network": {"denyOut": ["300.1.1.1"]}}, 400, "300.1.1.1"),
        ({"network": []}, 400, "network"),
        ({"network": {"maskRequestHost": "x"}}, 501, "maskRequestHost"),
        ({"volumeMounts": [{"name": "v", "path": "/v"}]}, 400, "volume 'v' was not found"),
        ({"volumeMounts": [{"name": "v", "path": "/proc"}]}, 400, "/proc"),
        ({"volumeMounts": [{"path": "/v"}]}, 400, "name"),
        ({"autoPauseMemory": False, "autoResume": {"enabled": True}}, 400, "autoResume"),
        ({"metadata": {"a": "x" * 600_000}}, 413, "limit"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_order_is_refused_with_its_cause(bridge, body, status, cause):
    before = bridge.sandbox_ids()
    assert cause in refusal(bridge.request("POST", "/v2/sandboxes", body), status)
    assert bridge.sandbox_ids() <= before


def test_routes_that_we_lack_are_named(bridge):
    assert "GET /unstable/x" in refusal(bridge.request("GET", "/unstable/x"), 501)
    assert "template-api.md" in refusal(bridge.request("GET", "/default-templates"), 501)
    assert "GET /nothing" in refusal(bridge.request("GET", "/nothing"), 404)
    assert "PATCH" in refusal(bridge.request("PATCH", "/sandboxes"), 405)


def test_every_route_but_health_and_the_console_page_needs_a_credential(bridge):
    with new(bridge) as sandbox:
        routes = [row.split() for row in json.loads(bridge.cli("serve", "--list-routes").stdout)]
        assert len(routes) > 50
        for method, pattern in routes:
            if pattern in ("/health", "/ready") or pattern.startswith("/console"):
                continue
            path = re.sub(r"\{.*?\}", sandbox.id, pattern)
            for key in (None, "", bridge.api_key[:-1], bridge.api_key + "0"):
                headers = {"X-API-Key": key, "E2b-Sandbox-Id": sandbox.id}
                assert bridge.request(method, path, None, headers).status == 401, (method, path)
    assert bridge.api_key[:-1] not in bridge.log


def test_a_token_opens_its_own_sandbox_alone(bridge):
    with new(bridge) as mine, new(bridge) as other:
        access, traffic = mine.info["envdAccessToken"], mine.info["trafficAccessToken"]

        def status(path, sandbox, **credential):
            headers = NO_KEY | {"E2b-Sandbox-Id": sandbox.id}
            headers |= {name.replace("_", "-"): value for name, value in credential.items()}
            return bridge.request("GET", path, None, headers).status

        assert status("/contexts", mine, X_Access_Token=access) == 200
        assert status("/contexts", mine, E2B_Traffic_Access_Token=traffic) == 200
        assert status("/contexts", other, Authorization=f"Bearer {bridge.api_key}") == 200
        assert status("/contexts", other, X_Access_Token=access) == 401
        assert status("/contexts", other, E2B_Traffic_Access_Token=traffic) == 403
        assert status("/files?path=/etc/passwd", mine, E2B_Traffic_Access_Token=traffic) == 401
        assert status(mine.path, mine, X_Access_Token=access) == 401
        assert access not in bridge.log


def test_a_signed_url_allows_one_operation_on_one_path_until_it_expires(bridge):
    with new(bridge) as sandbox:
        upload(sandbox, "a b", b"signed").expect(200)

        def get(path, signed_path, operation, expiry):
            token = sandbox.info["envdAccessToken"]
            digest = hashlib.sha256(f"{signed_path}:{operation}::{token}:{expiry}".encode())
            signature = "v1_" + base64.b64encode(digest.digest()).decode().rstrip("=")
            query = {"path": path, "signature": signature, "signature_expiration": expiry}
            return bridge.request("GET", f"/files?{urlencode(query)}", None, NO_KEY)

        later, earlier = int(time.time()) + 1000, int(time.time()) - 10
        assert get("a b", "a b", "read", later).expect(200).body == b"signed"
        assert refusal(get("a b", "a b", "read", earlier), 401) == "signature is already expired"
        get("a b", "a b", "write", later).expect(401)
        get("/etc/passwd", "a b", "read", later).expect(401)


def test_an_idempotency_key_gives_one_sandbox(bridge):
    def create(timeout=50):
        body = {"templateID": "base", "timeout": timeout, "autoPause": False}
        return bridge.request("POST", "/v2/sandboxes", body, {"Idempotency-Key": "once"})

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda _: create().expect(201).json, range(4)))
    assert all(reply == replies[0] for reply in replies)
    assert "different request" in refusal(create(timeout=51), 409)
    bridge.request("DELETE", f"/sandboxes/{replies[0]['sandboxID']}").expect(204)


def test_lists_are_filtered_ordered_and_paged(start_bridge):
    bridge = start_bridge(*LIGHT)
    odd = "a&b=c +%41é"
    made = [new(bridge, metadata={"n": str(n), odd: odd * (n % 2)}) for n in range(5)]
    ids = [sandbox.id for sandbox in made]
    post(made[1], "pause").expect(204)
    post(made[2], "hibernate").expect(200)

    assert listed(bridge) == (ids[::-1], None)
    assert listed(bridge, state="paused")[0] == [ids[2], ids[1]]
    assert listed(bridge, state="running,hibernated", order="asc")[0] == [ids[0], *ids[2:]]
    assert listed(bridge, metadata=urlencode({quote(odd): quote(odd)}))[0] == [ids[3], ids[1]]
    assert listed(bridge, metadata="n=4", template="base")[0] == [ids[4]]
    assert listed(bridge, template="code-interpreter-v1")[0] == []
    assert listed(bridge, startedAfter=info(made[3])["startedAt"])[0] == [ids[4], ids[3]]
    assert len(bridge.request("GET", "/sandboxes").json) == 3

    first, token = listed(bridge, limit=2)
    made[3].kill()
    second, token = listed(bridge, limit=2, nextToken=token)
    assert (first, second) == ([ids[4], ids[3]], [ids[2], ids[1]])
    assert listed(bridge, limit=2, nextToken=token) == ([ids[0]], None)
    for query in ("state=asleep", "limit=0", "nextToken=x", "startedAfter=today", "metadata=n"):
        name = query.split("=")[0]
        assert name in refusal(bridge.request("GET", f"/v2/sandboxes?{query}"), 400)


def test_connect_only_lengthens_a_life_and_timeout_sets_it(bridge):
    century = 100 * 365 * 86400
    with new(bridge, timeout=30 * 86400) as sandbox:
        connect(sandbox, timeout=60).expect(200)
        assert seconds_left(sandbox) > 29 * 86400
        connect(sandbox, timeout=century)
        assert century - 100 < seconds_left(sandbox) <= century
        post(sandbox, "timeout", timeout=200).expect(204)
        connect(sandbox, keepDeadline=True)
        assert 100 < seconds_left(sandbox) <= 200
        connect(sandbox, timeout=0)
        connect(sandbox, timeout=60)
        assert not info(sandbox)["hasDeadline"]


def test_metrics_show_what_a_sandbox_uses(bridge):
    with new(bridge) as sandbox:
        sandbox.run("held = b'x' * 80_000_000; open('big', 'wb').write(held[:30_000_000])")

        def latest():
            return bridge.request("GET", f"{sandbox.path}/metrics").expect(200).json[-1]

        sample = latest()
        assert 80e6 < sample["memUsed"] < sample["memTotal"]
        assert 0 < sample["cpuUsedPct"] <= 100
        wait_until(lambda: latest()["diskUsed"] >= 30e6, "the file to be counted")
        assert bridge.request("GET", f"{sandbox.path}/metrics?end=1").json == []
        several = bridge.request("GET", f"/sandboxes/metrics?sandbox_ids={sandbox.id}").json
        assert list(several["sandboxes"]) == [sandbox.id]
        history = bridge.request("GET", f"{sandbox.path}/metrics").body
        written = [row["cpuUsedPct"] for row in json.loads(history, parse_float=str)]
        assert written == [str(round(float(figure), 2)) for figure in written]


def test_a_full_host_answers_429_until_a_place_is_free(start_bridge):
    bridge = start_bridge(*LIGHT, "--max-sandboxes", 2, "--default-memory-mb", 300)
    first, second = new(bridge), new(bridge)
    assert info(first)["memoryMB"] == 300
    order = {"templateID": "base"}
    assert "--max-sandboxes" in refusal(bridge.request("POST", "/sandboxes", order), 429)
    post(first, "hibernate").expect(200)
    made, refused = post(second, "fork", count=2).expect(201).json
    assert "sandbox" in made and refused["error"]["code"] == 429
    post(first, "connect").expect(429)
    second.kill()
    connect(first).expect(201)

    exported = bridge.request("GET", "/metrics").expect(200).body.decode()
    values = dict(line.split() for line in exported.splitlines() if not line.startswith("#"))
    assert values['cellbridge_sandboxes{state="running"}'] == "2"
    assert values["cellbridge_refused_as_full_total"] == "3"
    assert values["cellbridge_creation_seconds_count"] == "3"
    events = [json.loads(line) for line in bridge.log.splitlines() if line.startswith("{")]
    changes = [
        event["to"] for event in events if event.get("sandbox") == first.id and "to" in event
    ]
    assert changes == ["hibernated", "running"]


def test_old_sandboxes_are_measured_and_pruned(start_bridge):
    bridge = start_bridge(*LIGHT)
    old, running = new(bridge), new(bridge)
    upload(old, "big", b"x" * 5_000_000).expect(200)
    post(old, "hibernate").expect(200)
    sizes = {
        row["sandboxID"]: row["bytes"] for row in bridge.request("GET", "/disk").json["sandboxes"]
    }
    assert sizes[running.id] < 5e6 <= sizes[old.id]

    def prune(**body):
        report = bridge.request("POST", "/disk/prune", body).expect(200).json
        return [row["sandboxID"] for row in report["sandboxes"]]

    assert "olderThanSeconds" in refusal(bridge.request("POST", "/disk/prune", {}), 400)
    assert prune(olderThanSeconds=3600) == []
    assert prune(olderThanSeconds=0, dryRun=True) == [old.id] and folder(old).exists()
    assert prune(olderThanSeconds=0) == [old.id] and not folder(old).exists()
    assert listed(bridge)[0] == [running.id]


def test_templates_are_listed(bridge):
    rows = {row["templateID"]: row for row in bridge.request("GET", "/templates").json}
    assert "python" in rows["base"]["languages"]
    assert "code-interpreter-v1" in rows["data-analysis"]["aliases"]
    assert "built on the host" in refusal(bridge.request("DELETE", "/templates/base"), 501)


def test_secrets_on_disk_are_the_owners_alone(bridge):
    for name in (".", "api-key", "state.db", "state.db-wal"):
        assert stat.S_IMODE((bridge.state_dir / name).stat().st_mode) & 0o077 == 0, name
