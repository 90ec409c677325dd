"""The package's systemd unit, by the table in docs/reference/install.md."""

from pathlib import Path

import psutil

from harness import run, wait_until
from host import cgroups_of
from lifetime_helpers import connect, post, state

# Only a process that lived on can go on counting.
COUNT = "numbers = (n for n in range(9)); next(numbers)"


def main_pid(service):
    return int(service.systemctl("show", "--property=MainPID", "--value"))


def test_installing_enables_the_service_and_its_first_start_succeeds(service):
    assert service.systemctl("is-enabled") == "enabled"
    assert service.systemctl("is-active") == "active"
    steps = service.systemctl("show", "--property=ExecStartPre").splitlines()
    assert steps and all("status=0" in step for step in steps)


def test_sandboxes_live_through_a_restart_a_stop_and_a_crash(service):
    with service.create() as running, service.create() as paused:
        running.run(COUNT)
        paused.run(COUNT)
        post(paused, "pause").expect(204)
        assert all("/cellbridge.slice/" in cgroup for cgroup in cgroups_of(running))

        first = main_pid(service)
        service.systemctl("restart")
        service.await_health()
        assert main_pid(service) != first
        assert running.value("next(numbers)") == 1

        service.systemctl("stop")
        assert not service.is_healthy()
        service.systemctl("start")
        service.await_health()
        assert running.value("next(numbers)") == 2

        crashed = main_pid(service)
        psutil.Process(crashed).kill()
        wait_until(lambda: main_pid(service) not in (0, crashed), "systemd to restart it")
        service.await_health()
        assert running.value("next(numbers)") == 3

        connect(paused)
        assert paused.value("next(numbers)") == 1
        assert running.execute("held = b'x' * 2**29").error["name"] == "OutOfMemory"


def test_a_shutdown_hibernates_sandboxes_before_their_scope_is_stopped(service):
    sandbox = service.create(autoCheckpoint=False)
    sandbox.run("answer = 42")
    # In one transaction, as at shutdown.
    everything = ["cellbridge.slice", "cellbridge.service", "cellbridge-sandboxes.service"]
    Path("/run/systemd/system/halt-cellbridge.target").write_text(
        f"[Unit]\nConflicts={' '.join(everything)}\nAfter={' '.join(everything)}\n"
    )
    run("systemctl", "start", "halt-cellbridge.target")
    service.systemctl("start")
    service.await_health()
    with sandbox:
        assert state(sandbox) == "hibernated"
        connect(sandbox)
        assert sandbox.value("answer") == 42


def test_removing_the_package_hibernates_and_leaves_no_process(service):
    sandbox = service.create()
    sandbox.run("answer = 42")
    run("dpkg", "--remove", "--no-triggers", "cellbridge")
    members = Path("/sys/fs/cgroup/cellbridge.slice/cgroup.events")
    wait_until(lambda: "populated 0" in members.read_text(), "every process to end")

    service.install()
    with sandbox:
        assert state(sandbox) == "hibernated"
        connect(sandbox)
        # The first cell may only tell of the restore.
        sandbox.execute("pass")
        assert sandbox.value("answer") == 42
