"""Pausing, hibernating, deadlines and parking."""

import http.client

import pytest

from harness import Execution, wait_until
from host import files, supervisor_pid
from lifetime_helpers import (
    SLEEPER,
    await_state,
    connect,
    download,
    info,
    new,
    post,
    seconds_left,
    state,
)


@pytest.fixture
def sandbox(bridge):
    with new(bridge) as light:
        yield light


@pytest.mark.parametrize("rounds", [6, pytest.param(50, marks=pytest.mark.full)])
def test_files_and_variables_last_through_every_sleep(sandbox, rounds):
    sandbox.run("import os; n = 0")
    for number in range(1, rounds + 1):
        sandbox.run("n += 1; open(f'/tmp/round-{n}', 'w').close()")
        for action in (["pause"], ["hibernate"], ["pause", "hibernate"])[number % 3]:
            post(sandbox, action).expect(200, 204)
        connect(sandbox).expect(201)
        files = "sum(name.startswith('round-') for name in os.listdir('/tmp'))"
        assert sandbox.value(f"[n, {files}]") == [number, number]


def test_a_pause_freezes_a_running_cell_and_keeps_it(sandbox):
    code = (
        "import os, time\nprint('began', flush=True)\n"
        "while not os.path.exists('go'): open('ticks', 'a').write('.'); time.sleep(0.001)\n'ended'"
    )
    ticks = files(sandbox) / "home/user/ticks"
    with sandbox.stream(code) as stream:
        stream.until("stdout")
        wait_until(ticks.exists)
        post(sandbox, "pause").expect(204)
        frozen_at = ticks.stat().st_size
        post(sandbox, "pause").expect(409)
        post(sandbox, "timeout", timeout=5).expect(409)
        sandbox.request("GET", "/health").expect(502)
        assert "paused" in download(sandbox, "ticks").expect(502).json["message"]
        assert ticks.stat().st_size == frozen_at
        connect(sandbox)
        sandbox.request("POST", "/files?path=go", b"").expect(200)
        assert Execution(stream).text == "ended"


@pytest.mark.parametrize("paused_first", [False, True])
def test_hibernation_frees_everything_and_names_what_it_lost(sandbox, paused_first):
    sandbox.run(f"{SLEEPER}; kept = 7; lost = (n for n in range(3))")
    if paused_first:
        post(sandbox, "pause").expect(204)
    report = post(sandbox, "hibernate").expect(200).json
    assert [loss["name"] for loss in report["notKept"]] == ["lost", None]
    assert report["notKept"][1]["reason"] == "1 background process was ended"
    assert supervisor_pid(sandbox) is None
    assert (info(sandbox)["state"], state(sandbox)) == ("paused", "hibernated")
    connect(sandbox)
    assert sandbox.value("[kept, 'lost' in globals()]") == [7, False]


def test_hibernation_tells_of_the_files_that_were_only_in_memory(sandbox):
    sandbox.run("open('/dev/shm/scratch', 'w').close()")
    (loss,) = post(sandbox, "hibernate").expect(200).json["notKept"]
    assert loss["reason"] == "the files in /dev/shm were lost"


def test_each_sandbox_meets_its_deadline_as_it_asked(bridge):
    parked, busy = new(bridge), new(bridge)
    paused, killed = new(bridge, autoPause=True), new(bridge, autoPause=False)
    emptied = new(bridge, autoPause=True, autoPauseMemory=False)
    forgotten = new(bridge, pausedRetentionSeconds=1)
    with parked, busy, paused, emptied:
        for sandbox in (parked, paused, emptied):
            sandbox.run("x = 1; open('file', 'w').close()")
        with busy.stream("import time; print(flush=True); time.sleep(1000)") as stream:
            stream.until("stdout")
            for sandbox in (parked, busy, paused, killed, emptied, forgotten):
                post(sandbox, "timeout", timeout=1).expect(204)
            await_state(busy, "paused")
        await_state(parked, "paused")
        await_state(paused, "paused")
        assert (info(parked)["parked"], info(paused)["parked"]) == (True, False)
        await_state(killed, "killed")
        await_state(emptied, "hibernated")
        connect(paused, timeout=1).expect(201)
        await_state(paused, "paused")
        await_state(forgotten, "killed")
        for sandbox, remembers in ((parked, True), (paused, True), (emptied, False)):
            connect(sandbox)
            assert sandbox.value("'x' in globals()") == remembers
            download(sandbox, "file").expect(200)


def test_a_timeout_of_zero_expires_now_and_leaves_the_last_one_for_the_next_wake(sandbox):
    post(sandbox, "timeout", timeout=60.0).expect(204)
    assert 30 < seconds_left(sandbox) <= 60
    post(sandbox, "timeout", timeout=0).expect(204)
    await_state(sandbox, "paused")
    post(sandbox, "connect", keepDeadline=True).expect(201)
    assert 30 < seconds_left(sandbox) <= 60
    sandbox.bridge.request("DELETE", f"{sandbox.path}/timeout").expect(204)
    assert not info(sandbox)["hasDeadline"]


@pytest.mark.parametrize("sleep", ["pause", "hibernate"])
def test_traffic_wakes_a_sandbox_with_auto_resume(bridge, sleep):
    with new(bridge, timeout=100, autoPause=True, autoResume={"enabled": True}) as sandbox:
        sandbox.run("x = 3")
        post(sandbox, sleep).expect(200, 204)
        wrong = {"X-Access-Token": "0" * 64}
        sandbox.request("POST", "/execute", {"code": "x"}, wrong).expect(401)
        assert state(sandbox) != "running"
        assert sandbox.value("x") == 3
        assert 200 < seconds_left(sandbox) <= 300


def test_memory_can_be_left_behind_on_pause_or_on_connect(sandbox):
    for pausing, connecting in (({"memory": False}, {}), ({}, {"memory": False})):
        sandbox.run("x = 1; open('file', 'w').close()")
        post(sandbox, "pause", **pausing).expect(204)
        connect(sandbox, **connecting).expect(201)
        assert sandbox.value("'x' in globals()") is False
        download(sandbox, "file").expect(200)


@pytest.mark.parametrize("paused", [False, True])
def test_a_kill_cuts_a_stream_off(sandbox, paused):
    with sandbox.stream("import time; print(flush=True); time.sleep(1000)") as stream:
        stream.until("stdout")
        if paused:
            post(sandbox, "pause").expect(204)
        sandbox.kill()
        with pytest.raises((http.client.IncompleteRead, ConnectionError)):
            stream.response.read()
