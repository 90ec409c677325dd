"""The server, a supervisor or the whole host goes away; `cellbridge stop`; a full disk."""

import fcntl
import http.client
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from harness import BINARY, BUILD, Bridge, Execution, wait_until
from host import (
    bridge_on_small_disk,
    cgroups_of,
    descendants,
    files,
    folder,
    kill_and_wait,
    reboot,
    shim_pid,
    status_of,
    supervisor_pid,
    suspended,
)
from lifetime_helpers import LIGHT, await_state, connect, download, info, new, post, state, upload


@pytest.fixture
def bridge(start_bridge):
    return start_bridge(*LIGHT)


def failed_start(bridge):
    arguments = ("serve", *LIGHT, "--listen", "127.0.0.1:0", "--state-dir", bridge.state_dir)
    done = bridge.cli(*arguments, check=False)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_new_server_finds_everything_as_it_was(bridge, ending):
    running, paused, hibernated = new(bridge, timeout=5000), new(bridge), new(bridge)
    for sandbox in (running, paused, hibernated):
        sandbox.run("x = 1")
    running.run("import subprocess; child = subprocess.Popen(['sleep', '1000'])")
    post(paused, "pause").expect(204)
    post(hibernated, "hibernate").expect(200)
    before = [info(sandbox) for sandbox in (running, paused, hibernated)]
    code = (
        "import os, time\nn = 0\n"
        "while not os.path.exists('go'):\n"
        "    print(n, flush=True); n += 1; open('ticks', 'a').write('.'); time.sleep(0.002)\nn"
    )
    ticks = files(running) / "home/user/ticks"
    with running.stream(code) as stream:
        execution_id = stream.until("execution")["id"]
        wait_until(ticks.exists)
        bridge.signal(ending)
    at_death = ticks.stat().st_size
    wait_until(lambda: ticks.stat().st_size > at_death + 10, "output while no server runs")
    bridge.start()

    assert [info(sandbox) for sandbox in (running, paused, hibernated)] == before
    upload(running, "go", b"").expect(200)
    with running.follow(f"/executions/{execution_id}") as stream:
        replay = Execution(stream)
    assert replay.stdout.split() == [str(n) for n in range(int(replay.text))]
    assert running.value("child.poll()") is None
    for sandbox in (paused, hibernated):
        connect(sandbox).expect(201)
        assert sandbox.value("x") == 1


def test_a_reboot_keeps_files_and_checkpointed_variables(start_bridge, ordinary_user):
    bridge = start_bridge(*LIGHT, ordinary_user=ordinary_user)
    running, paused = new(bridge, autoCheckpoint=False), new(bridge)
    for sandbox in (running, paused):
        sandbox.run("x = 'saved'; open('file', 'w').write('kept')")
        post(sandbox, "pause").expect(204)
    connect(running)
    running.run("x = 'unsaved'")
    reboot(bridge, running, paused)

    assert (state(running), state(paused)) == ("running", "hibernated")
    connect(paused).expect(201)
    for sandbox in (running, paused):
        assert sandbox.execute("ran = True").error["name"] == "ContextRestored"
        assert sandbox.value("[x, 'ran' in globals()]") == ["saved", False]
        assert download(sandbox, "file").body == b"kept"


def test_a_running_sandbox_keeps_its_programs_when_the_installed_ones_are_replaced():
    bridge = Bridge()
    bridge.command = [shutil.copy(BINARY, bridge.home)]
    shutil.copytree(BUILD / "lib", bridge.home / "lib")
    # A cold kernel, which has yet to import what encodes tables.
    with bridge, bridge.create(envVars={"OMP_NUM_THREADS": "1"}) as sandbox:
        sandbox.run("import pandas")
        for path in (bridge.home / "lib/cellbridge/runtime").rglob("*.py"):
            path.unlink()
            path.write_text("raise ImportError('another version')")
        assert sandbox.run("pandas.DataFrame({'a': [1]})").main["data"] == {"a": [1]}


def test_a_deadline_that_passed_while_no_server_ran_is_met(bridge):
    sandbox = new(bridge, autoPause=False)
    post(sandbox, "timeout", timeout=1).expect(204)
    bridge.signal(signal.SIGKILL)
    time.sleep(1)
    bridge.start()
    await_state(sandbox, "killed")
    wait_until(lambda: not folder(sandbox).exists(), "its files to go")


def test_a_sandbox_outlives_its_supervisor_and_its_keeper(bridge):
    running, paused = new(bridge), new(bridge)
    for sandbox in (running, paused):
        sandbox.run("x = 1")
        post(sandbox, "pause").expect(204)
    connect(running)
    kill_and_wait(supervisor_pid(paused))
    await_state(paused, "hibernated")
    kill_and_wait(status_of(shim_pid(running))[1])
    wait_until(lambda: bridge.log.count("supervisor_lost") == 2, "the server to notice")
    connect(paused)
    for sandbox in (running, paused):
        assert sandbox.execute("x = 2").error["name"] == "ContextRestored"
        assert sandbox.value("x") == 1


def test_a_launch_that_outlasts_its_server_gives_way(bridge):
    sandbox = new(bridge)
    sandbox.run("x = 1")
    keeper = status_of(shim_pid(sandbox))[1]
    post(sandbox, "hibernate").expect(200)
    with suspended(keeper), closing(http.client.HTTPConnection("127.0.0.1", bridge.port)) as waking:
        waking.request("POST", f"{sandbox.path}/connect", None, {"X-API-Key": bridge.api_key})
        wait_until(lambda: b"places_taken 1" in bridge.request("GET", "/metrics").body)
        bridge.signal(signal.SIGKILL)
        bridge.start()
    wait_until(lambda: not status_of(keeper), "the old keeper's last supervisor to end")
    connect(sandbox).expect(201)
    assert sandbox.value("x") == 1


def test_a_supervisor_that_hangs_does_not_hold_up_other_sandboxes(bridge):
    stuck, other = new(bridge), new(bridge)
    with closing(http.client.HTTPConnection("127.0.0.1", bridge.port)) as connection:
        with suspended(supervisor_pid(stuck)):
            connection.request("POST", f"{stuck.path}/pause", None, {"X-API-Key": bridge.api_key})
            assert other.value("1") == 1
        assert connection.getresponse().status == 204


@pytest.mark.parametrize("server_runs", [True, False])
def test_stop_leaves_no_process_or_cgroup_and_loses_nothing(bridge, server_runs):
    running, paused = new(bridge), new(bridge)
    for sandbox in (running, paused):
        sandbox.run("x = 1; lost = (n for n in [])")
    post(paused, "pause").expect(204)
    keeper = status_of(shim_pid(running))[1]
    processes = [keeper, *descendants(keeper)]
    assert len(processes) >= 6
    if not server_runs:
        bridge.signal(signal.SIGKILL)
    done = bridge.cli("stop", "--state-dir", bridge.state_dir)
    assert "Hibernated 2 sandboxes" in done.stdout and "lost" in done.stderr
    assert bridge.process.wait(60) == (0 if server_runs else -signal.SIGKILL)
    wait_until(lambda: not any(map(status_of, processes)), "every process to end")
    assert cgroups_of(running) == cgroups_of(paused) == []

    bridge.start()
    for sandbox in (running, paused):
        connect(sandbox).expect(201)
        assert sandbox.value("x") == 1


def test_stop_waits_for_a_monitor_that_is_slow_to_start():
    bridge = Bridge(*LIGHT)
    bridge.command = [shutil.copy(BINARY, bridge.home)]
    shutil.copytree(BUILD / "lib", bridge.home / "lib")
    monitor, started = bridge.home / "lib/cellbridge/cellbridge-monitor", bridge.home / "started"
    with bridge:
        real = monitor.rename(monitor.with_name("real"))
        monitor.write_text(f'#!/bin/sh\nsleep 0.3; touch {started}; exec {real} "$@"')
        monitor.chmod(0o755)
        # Reading its output to the end would wait for the monitor too.
        bridge.cli("stop", "--state-dir", bridge.state_dir, capture_output=False)
        assert started.exists()


def test_two_bridges_cannot_share_a_state_folder(bridge):
    assert f"process {bridge.process.pid}" in failed_start(bridge)
    assert (bridge.state_dir / "url").read_text().strip() == bridge.url


def test_a_key_is_made_once_and_kept_out_of_the_output(start_bridge):
    bridge = start_bridge(*LIGHT, env={"CELLBRIDGE_API_KEY": ""})
    bridge.api_key = (bridge.state_dir / "api-key").read_text().strip()
    assert re.fullmatch("e2b_[0-9a-f]{40}", bridge.api_key)
    bridge.signal(signal.SIGTERM)
    bridge.start()
    bridge.request("GET", "/sandboxes").expect(200)
    assert f"E2B_API_URL={bridge.url}" in bridge.log and bridge.api_key not in bridge.log


def test_a_log_that_nobody_reads_does_not_stop_the_server(start_bridge, tmp_path):
    os.mkfifo(tmp_path / "log")
    with open(os.open(tmp_path / "log", os.O_RDWR), "rb") as unread:
        fcntl.fcntl(unread, fcntl.F_SETPIPE_SZ, 4096)
        script = f'[ "$2" = serve ] && exec 2>{tmp_path}/log; exec "$@"'
        bridge = start_bridge("--preload", "none", wrapper=("sh", "-c", script, "sh"))
        for _ in range(100):
            bridge.request("GET", "/sandboxes", None, {"X-API-Key": "wrong"}).expect(401)
        assert b"request_refused" in unread.read1()


def test_a_folder_that_no_record_names_is_removed(bridge):
    kept = new(bridge)
    bridge.signal(signal.SIGKILL)
    strays = [bridge.state_dir / group / ("a" * 40) for group in ("sandboxes", "snapshots")]
    for stray in strays:
        (stray / "files").mkdir(parents=True)
    bridge.start()
    wait_until(lambda: not any(stray.exists() for stray in strays), "the strays to go")
    assert kept.value("1") == 1


def test_a_store_that_is_lost_or_newer_costs_no_files(bridge):
    sandbox = new(bridge)
    upload(sandbox, "file", b"precious").expect(200)
    bridge.cli("stop", "--state-dir", bridge.state_dir)
    store, backup = bridge.state_dir / "state.db", bridge.home / "backup.db"
    with closing(sqlite3.connect(store)) as database:
        (record,) = database.execute("SELECT body FROM records WHERE kind = 'sandbox'").fetchone()
    assert json.loads(record)["origin"] == "base"
    shutil.copy(store, backup)

    with closing(sqlite3.connect(store)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "format 99" in failed_start(bridge)
    store.unlink()
    assert "state.db is missing" in failed_start(bridge)
    for leftover in bridge.state_dir.glob("state.db*"):
        leftover.unlink()
    shutil.copy(backup, store)
    bridge.start()
    connect(sandbox)
    assert download(sandbox, "file").body == b"precious"


@pytest.fixture
def small_disk(tmp_path):
    with bridge_on_small_disk(tmp_path, 64, *LIGHT) as started:
        yield started


def fill_disk(bridge):
    """Returns the file that takes the room."""
    ballast = bridge.state_dir.parent / "ballast"
    subprocess.run(["dd", "if=/dev/zero", f"of={ballast}", "bs=4k"], capture_output=True)
    return ballast


@pytest.mark.full
def test_a_pause_on_a_full_disk_is_exact_and_a_crash_says_what_came_back(small_disk):
    sandbox = new(small_disk)
    sandbox.run("x = 'saved'")
    post(sandbox, "pause").expect(204)
    connect(sandbox)
    ballast = fill_disk(small_disk)
    sandbox.run("x = 'unsaved'")
    post(sandbox, "pause").expect(204)
    connect(sandbox)
    assert sandbox.value("x") == "unsaved"
    post(sandbox, "pause").expect(204)

    ballast.unlink()
    reboot(small_disk, sandbox)
    connect(sandbox)
    error = sandbox.execute("1").error
    assert error["name"] == "ContextRestored" and "after cell 1." in error["value"], error
    assert sandbox.value("x") == "saved"


@pytest.mark.full
def test_a_full_disk_fails_single_requests_and_loses_nothing(small_disk):
    bridge = small_disk
    sandbox, doomed = new(bridge), new(bridge)
    sandbox.run("x = 'saved'")
    upload(sandbox, "file", b"whole").expect(200)
    post(sandbox, "pause").expect(204)
    connect(sandbox)
    sandbox.run("big = bytes(range(256)) * 300_000; x = 'too big to save'")
    assert "space" in post(sandbox, "hibernate").expect(500, 507).json["message"]
    assert sandbox.value("x") == "too big to save"

    ballast = fill_disk(bridge)
    upload(sandbox, "file", b"x" * 1_000_000).expect(507)
    bridge.request("POST", "/sandboxes", {"templateID": "base"}).expect(507)
    post(sandbox, "fork").expect(507)
    post(sandbox, "snapshots").expect(507)
    post(sandbox, "timeout", timeout=5000).expect(204)
    bridge.request("DELETE", doomed.path).expect(204)

    ballast.unlink()
    reboot(bridge, sandbox)
    assert sandbox.execute("1").error["name"] == "ContextRestored"
    assert (sandbox.value("x"), download(sandbox, "file").body) == ("saved", b"whole")
    assert os.listdir(bridge.state_dir / "sandboxes") == [sandbox.id]
