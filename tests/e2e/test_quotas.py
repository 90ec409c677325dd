"""Quotas: every way to get more is counted, and a refusal names the quota."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lifetime_helpers import connect, download, hibernate, info, new, post, state
from teams import bridge, change_rules, get, make_team, mcp, new_volume  # noqa: F401

# ruff: noqa: F811


def create(team, **fields):
    return team.request("POST", "/sandboxes", {"templateID": "base", "timeout": 0} | fields)


def refused(reply, quota):
    assert f"the quota {quota} of team" in reply.expect(429).json["message"]


def at_once(*calls):
    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda call: call(), calls))


def test_every_way_to_run_one_more_sandbox_is_counted(make_team):
    team = make_team(maxSandboxes=1)
    paused = new(team)
    post(paused, "pause").expect(204)
    hibernated = new(team, autoResume={"enabled": True})
    hibernate(hibernated)
    running = new(team)
    for reply in (
        create(team),
        post(paused, "connect"),
        post(hibernated, "connect"),
        download(hibernated, "/etc/hostname"),
        post(running, "fork"),
        post(paused, "fork"),
        team.request("POST", "/api/kernels", {"env": {"KERNEL_TEMPLATE": "base"}}),
    ):
        refused(reply, "maxSandboxes")
    assert "maxSandboxes" in json.dumps(mcp(team, "1"))
    assert [state(each) for each in (paused, hibernated)] == ["paused", "hibernated"]
    assert get(team, f"/teams/{team.team}")["inUse"]["maxSandboxes"] == 1

    running.kill()
    connect(paused).expect(201)
    change_rules(team, maxSandboxes=3)
    rows = post(paused, "fork", count=3).expect(201).json
    assert ["sandbox" in row for row in rows] == [True, True, False]
    assert "maxSandboxes" in rows[2]["error"]["message"]


def test_requests_that_race_cannot_pass_a_quota_together(make_team):
    team = make_team()
    sleepers = [new(team) for _ in range(3)]
    for each in sleepers:
        post(each, "pause", memory=False).expect(204)
    change_rules(team, maxSandboxes=2)
    wakes = [lambda each=each: post(each, "connect") for each in sleepers]
    replies = at_once(*wakes)
    assert sorted(reply.status for reply in replies) == [201, 201, 429]
    change_rules(team, maxSandboxes=4)
    replies = at_once(*[lambda: create(team)] * 8)
    assert sorted(reply.status for reply in replies) == [201] * 2 + [429] * 6
    assert len(get(team, "/sandboxes")) == 4


def test_stored_sandboxes_count_asleep_and_imported(make_team):
    team = make_team(maxStoredSandboxes=2)
    sandbox = new(team)
    hibernate(sandbox)
    archive = team.request("GET", f"{sandbox.path}/export").expect(200).body
    replies = at_once(*[lambda: team.request("POST", "/imports", archive)] * 2)
    refused(max(replies, key=lambda reply: reply.status), "maxStoredSandboxes")
    refused(create(team), "maxStoredSandboxes")
    connect(sandbox).expect(201)
    sandbox.kill()
    create(team).expect(201)


@pytest.mark.full  # memoryMB needs a cgroup.
def test_memory_and_processors_are_shared_out(make_team):
    team = make_team(maxMemoryMB=1024, maxCpuCount=2, maxSandboxes=2)
    refused(create(team, memoryMB=1025), "maxMemoryMB")
    first, second = new(team), new(team)
    assert (info(first)["memoryMB"], info(first)["cpuCount"]) == (512, 1)
    change_rules(team, maxSandboxes=None, maxMemoryMB=2048)
    refused(create(team), "maxCpuCount")
    change_rules(team, maxMemoryMB=1024)
    # A paused sandbox holds its memory; a parked one's is the host's to take back.
    post(first, "pause").expect(204)
    refused(create(team), "maxMemoryMB")
    post(second, "park").expect(200)
    third = new(team)
    if state(second) == "paused":
        refused(post(second, "pause"), "maxMemoryMB")
    third.kill()
    connect(second).expect(201)


def test_disk_counts_sandboxes_snapshots_and_volumes(make_team):
    team = make_team(maxDiskMB=600)
    refused(create(team, diskSizeMB=601), "maxDiskMB")
    sandbox = new(team)
    assert info(sandbox)["diskSizeMB"] == 256
    post(sandbox, "snapshots", name="one").expect(201)
    archive = team.request("GET", "/snapshots/one/export").expect(200).body
    refused(post(sandbox, "snapshots"), "maxDiskMB")
    refused(post(sandbox, "fork"), "maxDiskMB")
    refused(new_volume(team, size_mb=89), "maxDiskMB")
    new_volume(team, size_mb=88).expect(201)
    team.request("DELETE", "/templates/one").expect(204)
    refused(team.request("POST", "/imports?diskSizeMB=257", archive), "maxDiskMB")
    team.request("POST", "/imports", archive).expect(201)
    team.request("DELETE", "/volumes/data").expect(204)
    assert get(team, f"/teams/{team.team}")["inUse"]["maxDiskMB"] == 512


def test_files_that_forks_hand_on_count_as_measured(make_team):
    team = make_team(maxDiskMB=128)
    sandbox = new(team, diskSizeMB=64)
    for generation in range(8):
        sandbox.run(f"open('f{generation}', 'wb').write(__import__('os').urandom(30 * 2**20))")
        get(team, "/usage")
        reply = post(sandbox, "fork")
        if reply.status != 201:
            break
        sandbox.kill()
        sandbox = type(sandbox)(team, reply.json[0]["sandbox"])
    refused(reply, "maxDiskMB")


def test_the_rate_counts_keys_and_tokens_and_spares_other_teams(make_team):
    team, other = make_team(), make_team(maxRequestsPerSecond=1000)
    sandbox = new(team)
    change_rules(team, maxRequestsPerSecond=2)
    began = time.monotonic()
    replies = [
        call()
        for _ in range(10)
        for call in (
            lambda: team.request("GET", "/volumes"),
            lambda: sandbox.request("GET", "/contexts"),
        )
    ]
    allowed = sum(reply.status == 200 for reply in replies)
    assert 2 <= allowed <= 2 + 2 * (time.monotonic() - began)
    refusal = next(reply for reply in replies if reply.status != 200)
    refused(refusal, "maxRequestsPerSecond")
    get(other, "/volumes")
    time.sleep(int(refusal.headers["Retry-After"]))
    get(team, "/volumes")


def test_long_cells_do_not_hold_up_their_team(make_team):
    team = make_team()
    sandbox = new(team)
    with sandbox.stream("print(flush=True); import time; time.sleep(600)") as running:
        running.until("stdout")
        replies = at_once(*[lambda: sandbox.request("GET", "/contexts")] * 20)
    assert {reply.status for reply in replies} == {200}


@pytest.mark.namespaces
def test_a_team_is_held_to_its_isolation(make_team):
    team = make_team()
    sandbox = new(team, isolation="namespaces")
    change_rules(team, isolation="gvisor")
    assert state(sandbox) == "hibernated"
    for reply in (create(team, isolation="namespaces"), post(sandbox, "connect")):
        assert "may use only the isolation gvisor" in reply.expect(403).json["message"]
    change_rules(team, isolation=None)
    connect(sandbox).expect(201)


@pytest.mark.full
def test_a_team_that_is_held_to_gvisor_gets_it_unasked(make_team):
    team = make_team(isolation="gvisor")
    assert info(new(team))["isolation"] == "gvisor"
    mcp(team, "1")
    team.request("POST", "/api/kernels", {"env": {"KERNEL_TEMPLATE": "base"}}).expect(201)
    assert [row["isolation"] for row in get(team, "/v2/sandboxes")] == ["gvisor"] * 3
