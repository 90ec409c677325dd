"""What teams have used, and which key did what."""

import datetime
import json
import signal
import sqlite3
import time
from urllib.parse import urlsplit

import pytest
from e2b.api.client import AuthenticatedClient
from e2b.api.client.api.sandboxes import get_sandboxes_sandbox_id_logs as logs
from e2b.api.client.api.sandboxes import get_v_2_sandboxes_sandbox_id_logs as logs_v2
from e2b.api.client.models import LogLevel, LogsDirection

from harness import wait_until
from jupyter_clients import Channels
from lifetime_helpers import LIGHT, connect, fork, hibernate, new, post, upload
from supervised import default_context
from teams import bridge, get, make_team, mcp, new_team, revoke, with_key  # noqa: F401
from test_openapi import OPERATIONS, validate

# ruff: noqa: F811

# Time is metered in whole milliseconds.
ROUNDING = 0.001
BURN = "import time\nend = time.process_time() + 0.3\nwhile time.process_time() < end: pass"


def used(team):
    (row,) = get(team, "/usage")
    return row


def trail(team, query=""):
    return get(team, f"/audit?limit=1000&{query}")[::-1]


@pytest.mark.full  # memoryMB needs a cgroup.
def test_usage_counts_each_teams_own_through_sleep_forks_and_kills(bridge, make_team):
    team, idle = make_team(), make_team()
    began = time.time()
    sandbox = new(team, memoryMB=300)
    made = time.time()
    sandbox.run(BURN)
    upload(sandbox, "big", bytes(range(256)) * 2**14).expect(200)
    with Channels(team, default_context(sandbox)) as channels:
        channels.execute("1")
    ran = time.time() - made
    hibernate(sandbox)
    asleep = used(team)
    assert ran - ROUNDING <= asleep["sandboxSeconds"] <= time.time() - began
    assert asleep["memoryMBSeconds"] == pytest.approx(300 * asleep["sandboxSeconds"])
    assert 0.3 <= asleep["cpuSeconds"] < 10
    assert asleep["diskBytes"] >= 2**22
    assert (asleep["cells"], asleep["bytesOut"]) == (2, 0)
    assert used(team) | {"end": 0} == asleep | {"end": 0}

    connect(sandbox)
    (copy,) = fork(sandbox)
    for each in (sandbox, copy):
        each.run(BURN)
        each.kill()
    assert used(team)["cells"] == 4
    assert used(team)["cpuSeconds"] >= asleep["cpuSeconds"] + 0.6
    assert get(idle, "/usage") == []
    assert used(team)["cells"] in [
        r["cells"] for r in get(bridge, "/usage") if r["team"] == team.team
    ]


def test_usage_and_audit_survive_a_killed_server_and_count_nothing_twice(start_bridge):
    own = start_bridge(*LIGHT)
    team = new_team(own)
    sandbox = new(team)
    made = time.time()
    sandbox.run(BURN)
    before = used(team)
    sandbox.run("'not yet counted'")
    own.signal(signal.SIGKILL)
    own.start()
    ran = time.time() - made
    after = used(team)
    assert after["cells"] == 2
    at_most = before["sandboxSeconds"] + time.time() - made
    assert ran - ROUNDING <= after["sandboxSeconds"] <= at_most
    assert 0 <= after["cpuSeconds"] - before["cpuSeconds"] < before["cpuSeconds"]
    assert [row["action"] for row in trail(team)].count("POST /execute") == 2

    # Hours of another year, as two earlier servers would have left them.
    own.signal(signal.SIGTERM)
    with sqlite3.connect(own.state_dir / "state.db") as store:
        for run, moment in enumerate(["01-31T22", "01-31T22", "01-31T23", "02-01T00", "02-29T23"]):
            hour = int(datetime.datetime.fromisoformat(f"2024-{moment}:00Z").timestamp())
            record = {"version": 1, "hour_s": hour, "cells": 10**run, "disk_bytes": 9 - run}
            row = (f"{team.team}/{hour:012}/{run}", json.dumps(record))
            store.execute("INSERT INTO records VALUES ('usage', ?, ?)", row)
    store.close()
    own.start()

    def report(*options):
        rows = json.loads(team.cli("usage", "--json", "--until", "2025-01-01", *options).stdout)
        return [(r["start"][5:13], r["end"][5:13], r["cells"], r["diskBytes"]) for r in rows]

    assert report("--period", "month") == [
        ("01-01T00", "02-01T00", 111, 9),
        ("02-01T00", "03-01T00", 11000, 6),
    ]
    assert [row[2] for row in report("--period", "day")] == [111, 1000, 10000]
    assert [row[2] for row in report("--period", "hour")] == [11, 100, 1000, 10000]
    assert report("--since", "2024-02-01") == [("02-01T00", "01-01T00", 11000, 6)]
    assert team.team in own.cli("usage", "--since", "1h").stdout
    assert "'2023-02-29' is not" in own.cli("usage", "--until", "2023-02-29", check=False).stderr


def test_the_record_says_which_key_did_what_and_outlives_the_sandbox(bridge, make_team):
    team, other = make_team(), make_team()
    second = with_key(bridge, team.team)
    sandbox = new(team, envVars={"PASSWORD": "hunter2"})
    sandbox.run("'hunter2'")
    upload(sandbox, "notes.txt", b"hunter2").expect(200)
    get(team, sandbox.path)
    second.request("POST", f"{sandbox.path}/pause").expect(204)
    second.request("POST", f"{sandbox.path}/pause").expect(409)
    other.request("DELETE", sandbox.path).expect(404)
    bridge.request("DELETE", sandbox.path).expect(204)

    rows = trail(team, f"sandboxID={sandbox.id}")
    assert [(row.get("keyID"), row["action"], row.get("status")) for row in rows] == [
        (None, "created", None),
        (team.key_id, "POST /sandboxes", 201),
        (team.key_id, "POST /execute", None),
        (team.key_id, "POST /files", None),
        (None, "paused", None),
        (second.key_id, "POST /sandboxes/{sandbox}/pause", 204),
        (second.key_id, "POST /sandboxes/{sandbox}/pause", 409),
        (None, "killed", None),
        ("operator", "DELETE /sandboxes/{sandbox}", 204),
    ]
    assert rows[3]["detail"] == "notes.txt"
    assert trail(bridge, f"sandboxID={sandbox.id}") == rows
    assert trail(team, f"keyID={second.key_id}") == rows[5:7]
    assert [(row["status"], "sandboxID" in row) for row in trail(other)] == [(404, False)]
    assert "notes.txt" in team.cli("audit", "--sandbox", sandbox.id, "--since", "1h").stdout

    pages, token = [], ""
    while token is not None:
        reply = bridge.request("GET", f"/audit?limit=4&sandboxID={sandbox.id}{token}").expect(200)
        pages += reply.json
        token = reply.headers["X-Next-Token"] and f"&nextToken={reply.headers['X-Next-Token']}"
    assert pages == rows[::-1]

    # Secrets in the wrong places, and a key that goes on trying after its end.
    bridge.request("DELETE", f"/keys/{second.api_key}").expect(404)
    team.request("DELETE", f"/sandboxes/{team.api_key}?token={team.api_key}").expect(404)
    revoke(second)
    for _ in range(3):
        second.request("GET", "/volumes").expect(401)
    assert [row["status"] for row in trail(team, f"keyID={second.key_id}")] == [204, 409, 401]
    assert f"/keys/{second.key_id}" in [row.get("detail") for row in trail(bridge, "team=operator")]
    files = list(bridge.state_dir.glob("audit/*/*.jsonl"))
    text = "".join(path.read_text() for path in files)
    secrets = ["hunter2", team.api_key, second.api_key, sandbox.info["envdAccessToken"]]
    assert sandbox.id in text and not [secret for secret in secrets if secret in text]

    for route in ("/audit", "/usage", "/teams", "/keys"):
        answer = OPERATIONS[f"GET {route}"]["responses"]["200"]
        validate(get(bridge, route), answer["content"]["application/json"]["schema"])


def test_the_record_names_the_sandbox_of_mcp_and_gateway_calls(make_team):
    team = make_team()
    sandbox = new(team)
    mcp(team, "1", f"sandbox={sandbox.id}")
    with Channels(team, default_context(sandbox)) as channels:
        channels.execute("1")
    rows = trail(team, f"sandboxID={sandbox.id}&keyID={team.key_id}")
    calls = [(row["action"], row.get("detail")) for row in rows]
    assert ("POST /mcp", "exec_cell") in calls
    assert ("GET /api/kernels/{id}/channels", None) in calls


def test_the_record_holds_no_upload_token(make_team):
    team = make_team()
    template = team.request("POST", "/v3/templates", {"name": "app"}).expect(202).json["templateID"]
    offer = team.request("GET", f"/templates/{template}/files/{'0' * 64}").expect(201).json
    path = urlsplit(offer["url"]).path
    team.request("PUT", path, bytes(1024), {"X-API-Key": None}).expect(200)
    (row,) = (row for row in trail(team) if row["action"].startswith("PUT"))
    assert row["keyID"] == team.key_id and path[-32:] not in json.dumps(row)


def test_e2b_reads_a_sandboxes_logs(make_team):
    team = make_team()
    with new(team) as sandbox:
        post(sandbox, "timeout").expect(400)
    client = AuthenticatedClient(team.url, team.api_key, prefix="", auth_header_name="X-API-Key")
    with client:
        whole = logs.sync(sandbox.id, client=client)
        assert whole.logs[0].line == "created: base"
        assert whole.log_entries[1].fields["keyID"] == team.key_id

        def messages(**options):
            return [row.message for row in logs_v2.sync(sandbox.id, client=client, **options).logs]

        assert messages() == [row.line for row in whole.logs]
        assert messages(direction=LogsDirection.BACKWARD, limit=2) == messages()[:-3:-1]
        assert messages(level=LogLevel.WARN) == ["POST /sandboxes/{sandbox}/timeout"]
        assert messages(search="killed") == ["killed"]
        assert messages(cursor=int(time.time() * 1000) + 1000) == []
        assert logs_v2.sync_detailed("0" * 40, client=client).status_code == 404


def test_old_days_go_and_a_flood_pushes_nothing_out(start_bridge):
    own = start_bridge(*LIGHT, "--audit-days", 3)
    team = new_team(own)
    own.signal(signal.SIGTERM)
    folder = own.state_dir / "audit" / team.team
    folder.mkdir()
    today = datetime.datetime.now(datetime.UTC).date()
    days = [folder / f"{today - datetime.timedelta(age)}.jsonl" for age in (4, 3, 0)]
    for day in days:
        entry = {"timestamp": f"{day.stem}T00:00:00.000000Z", "team": team.team, "action": "old"}
        day.write_text(json.dumps(entry, separators=(",", ":")) + '\n{"timestamp":"torn')
    with days[-1].open("ab") as full:
        full.truncate(64 * 2**20)
    own.start()
    wait_until(lambda: not days[0].exists(), "the oldest day to go")
    for _ in range(5):
        team.request("DELETE", "/volumes/none").expect(404)
    team.request("DELETE", "/sandboxes/none").expect(404)
    assert [(row["action"], row.get("repeatsOmitted")) for row in trail(team)] == [
        ("old", None),
        ("old", None),
        ("DELETE /volumes/{volume}", True),
        ("DELETE /sandboxes/{sandbox}", True),
    ]
