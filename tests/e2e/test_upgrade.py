"""State that the release before this one really made. It is built from the project's history."""

import os
import signal

import pytest

from harness import BINARY, BUILD, ROOT, Bridge, run, wait_until
from host import folder, has_images, reboot, shim_pid, status_of, supervisor_pid
from lifetime_helpers import LIGHT, connect, download, fork, hibernate, new, post, state, upload
from supervised import ending, replay
from teams import get, new_team
from test_fork import AWKWARD_FILES, SURVEY

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

RELEASE = "575bdae"
STATE = "x = [1, 2]; open('file', 'w').write('kept'); print('logged')"


@pytest.fixture(scope="session")
def release():
    source = BUILD / f"release-{RELEASE}"
    source.mkdir(exist_ok=True)
    archive = run("git", "-C", ROOT, "archive", RELEASE, text=False).stdout
    run("tar", "-x", "-C", source, input=archive, text=False)
    plain = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    run("make", "-C", source, f"-j{os.cpu_count()}", "programs", "CFLAGS=-O0", env=plain)
    return source / "build/cellbridge"


@pytest.fixture
def old_bridge(release):
    bridge = Bridge(*LIGHT)
    bridge.command = [str(release)]
    with bridge:
        yield bridge


def with_state(bridge):
    sandbox = new(bridge)
    sandbox.first_execution = sandbox.run(STATE).events[0]["id"]
    return sandbox


def assert_whole(sandbox, variables):
    first = sandbox.run("x")
    assert (first.text, ending(first)["variables"]) == ("[1, 2]", variables)
    assert download(sandbox, "file").body == b"kept"


def test_what_it_stored_opens_whole(old_bridge):
    bridge = old_bridge
    hibernated, parked, crashed = (with_state(bridge) for _ in range(3))
    snapshot = post(hibernated, "snapshots").expect(201).json["snapshotID"]
    hibernate(hibernated)
    assert post(parked, "park").expect(200).json["state"] == "hibernated"
    post(crashed, "pause").expect(204)
    connect(crashed)
    with crashed.stream("x = 0; print(x, flush=True); import time; time.sleep(1000)") as stream:
        stream.until("stdout")
        bridge.command = [str(BINARY)]
        reboot(bridge, crashed)

    team = new_team(bridge)
    assert {row["team"] for row in get(bridge, "/v2/sandboxes")} == {"operator"}
    assert get(team, "/v2/sandboxes") == get(team, "/snapshots") == []
    assert_whole(new(bridge, templateID=snapshot), "restored")
    assert_whole(fork(hibernated)[0], "restored")
    for sandbox in (hibernated, parked):
        connect(sandbox).expect(201)
        assert_whole(sandbox, "restored")
        assert replay(sandbox, sandbox.first_execution).stdout == "logged\n"
    assert crashed.execute("").error["name"] == "ContextRestored"
    assert_whole(crashed, "kept")


def test_its_files_become_a_layer_unchanged(old_bridge):
    bridge = old_bridge
    source = new(bridge)
    source.run("outside, owns_template = '/', True")
    source.run(AWKWARD_FILES)
    source.run("shutil.move('/opt/venv/bin', '/opt/venv/moved')")
    look = "[survey(), sorted(os.listdir('/opt/venv/moved'))]"
    expected = source.value(look, SURVEY)
    source.run("os.symlink('moved', '/opt/venv/bin')")
    snapshot = post(source, "snapshots").expect(201).json["snapshotID"]
    hibernate(source)
    bridge.signal(signal.SIGTERM)
    bridge.command = [str(BINARY)]
    bridge.start()

    for copy in (new(bridge, templateID=snapshot), new(bridge, templateID=snapshot), *fork(source)):
        assert copy.value(look) == expected
    assert not any(bridge.state_dir.glob("snapshots/*/files"))


def test_what_it_left_running_is_saved_and_started_again_under_todays_guards(old_bridge):
    bridge = old_bridge
    running, paused = with_state(bridge), with_state(bridge)
    post(paused, "pause").expect(204)
    old_supervisors = [supervisor_pid(running), supervisor_pid(paused)]
    bridge.signal(signal.SIGTERM)
    bridge.command = [str(BINARY)]
    bridge.start()

    wait_until(lambda: not any(map(status_of, old_supervisors)), "the old supervisors to end")
    wait_until(lambda: state(paused) == "hibernated")
    connect(paused).expect(201)
    for sandbox in (running, paused):
        assert sandbox.execute("x = 0").error["name"] == "ContextRestored"
        assert_whole(sandbox, "kept")
        assert shim_pid(sandbox)


def test_a_sandbox_that_it_left_over_its_disk_limit_opens_whole(old_bridge):
    bridge = old_bridge
    sandbox = new(bridge, diskSizeMB=8)
    sandbox.run(STATE)
    hibernate(sandbox)
    home = folder(sandbox) / "files/home/user"
    (home / "big").write_bytes(bytes(30 << 20))
    os.chown(home / "big", *(home / "file").stat()[4:6])
    bridge.command = [str(BINARY)]
    reboot(bridge)

    (copy,) = fork(sandbox)
    connect(sandbox)
    for each in (sandbox, copy):
        assert_whole(each, "restored")
        assert len(download(each, "big").body) == 30 << 20
        upload(each, "more", bytes(12 << 20)).expect(507)
    assert (has_images(sandbox), has_images(copy)) == (False, True)
