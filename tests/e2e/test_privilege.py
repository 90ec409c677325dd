"""Whatever reads hostile bytes has no privilege, sees little, and counts against its sandbox."""

import os
import re
import signal
from pathlib import Path

import psutil
import pytest

import harness
from host import CGROUPS, find, folder, process_status, shim_pid, status_of, supervisor_pid
from lifetime_helpers import LIGHT, new
from template_store import Store

# These look into processes that only root can.
pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def bridge(ordinary_user):
    with harness.Bridge(*LIGHT, ordinary_user=ordinary_user) as started:
        started.is_root = not ordinary_user
        yield started


def network_pid(sandbox):
    """The packet is for the host's loopback, which is closed: it goes nowhere."""
    sandbox.run("import socket; socket.socket(type=socket.SOCK_DGRAM).sendto(b'', ('10.0.2.2', 9))")

    def is_filtered(child):
        return child.name() == "cellbridge-network" and process_status(child.pid, "Seccomp")

    children = psutil.Process(shim_pid(sandbox)).children
    return harness.wait_until(lambda: [one.pid for one in children() if is_filtered(one)])[0]


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {name: value.split() for name, value in (line.split(":", 1) for line in lines)}


def memory_cgroup(pid):
    lines = Path(f"/proc/{pid}/cgroup").read_text().splitlines()
    return next((line for line in lines if ":memory:" in line), lines[-1])


def test_none_has_root_or_a_capability_and_each_has_a_filter(bridge):
    with new(bridge) as one, new(bridge) as other:
        pids = [bridge.process.pid, supervisor_pid(one), supervisor_pid(other), network_pid(one)]
        for fields in map(status, pids):
            assert "0" not in fields["Uid"] + fields["Gid"] + fields["Groups"]
            assert {int(fields[name][0], 16) for name in ("CapPrm", "CapEff", "CapAmb")} == {0}
            assert (fields["NoNewPrivs"], fields["Seccomp"]) == (["1"], ["2"])
        uids = {status(pid)["Uid"][0] for pid in pids[:3]}
        assert len(uids) == (3 if bridge.is_root else 1)


def test_a_supervisor_reaches_only_its_own_folder_and_network(bridge):
    with new(bridge) as sandbox:
        sandbox.run("1")
        process = Path(f"/proc/{supervisor_pid(sandbox)}")
        for way_in in ("root", "cwd"):
            assert (process / way_in).samefile(folder(sandbox))
        folders = [fd for fd in (process / "fd").iterdir() if fd.is_dir()]
        assert all(
            fd.samefile(folder(sandbox)) or sandbox.id in str(fd.readlink()) for fd in folders
        )
        inside = sandbox.value("os.readlink('/proc/self/ns/net')", "import os")
        assert str((process / "ns/net").readlink()) == inside


def test_the_network_program_sees_no_state(bridge):
    with new(bridge) as sandbox:
        root = Path(f"/proc/{network_pid(sandbox)}/root")
        assert (root / "usr").is_dir()
        assert not (root / bridge.home.relative_to("/")).exists()


def test_roots_server_sees_its_state_folder_and_no_template_in_it():
    bridge = harness.Bridge("--preload", "none")
    store = bridge.state_dir / "templates"
    (store / "canary").mkdir(parents=True)
    bridge.own_env["CELLBRIDGE_TEMPLATE_DIR"] = str(store)
    with bridge:
        root = Path(f"/proc/{bridge.process.pid}/root")
        assert sorted(os.listdir(root)) == ["proc", "sys", "var"]
        assert os.listdir(root / bridge.home.relative_to("/")) == ["state"]
        assert os.listdir(root / store.relative_to("/")) == []
        assert (bridge.state_dir / "state.db").stat().st_uid == 0


def test_the_server_follows_no_link_to_another_sandbox(bridge):
    with new(bridge) as taken_over, new(bridge) as neighbour:
        for name in ("init.sock", "supervisor.sock"):
            (folder(taken_over) / name).unlink()
            (folder(taken_over) / name).symlink_to(f"../{neighbour.id}/{name}")
        assert taken_over.request("POST", "/process.Process/List", {}).status == 502
        assert taken_over.request("GET", "/contexts").status == 502
        assert neighbour.value("1") == 1


def test_the_helpers_share_their_sandboxs_memory_limit_and_not_its_freezer(start_bridge):
    with new(start_bridge(*LIGHT)) as sandbox:
        for pid in (supervisor_pid(sandbox), network_pid(sandbox)):
            assert sandbox.id in memory_cgroup(pid)
        sandbox.bridge.request("POST", f"{sandbox.path}/pause").expect(204)
        sandbox.bridge.request("POST", f"{sandbox.path}/connect", {}).expect(201)


def test_the_server_ends_with_its_monitor_and_sandboxes_go_on(start_bridge):
    bridge = start_bridge(*LIGHT)
    sandbox = new(bridge)
    sandbox.run("x = 1")
    (monitor,) = psutil.Process(bridge.process.pid).children()
    monitor.kill()
    assert bridge.process.wait(60) == 1 and "monitor_lost" in bridge.log
    assert bridge.start() and sandbox.value("x") == 1


def test_a_sandbox_ends_with_its_shim_and_starts_again(bridge):
    with new(bridge) as sandbox:
        sandbox.run("open('file', 'w').write('kept')")
        pids = [supervisor_pid(sandbox), network_pid(sandbox)]
        pids += [child.pid for child in psutil.Process(shim_pid(sandbox)).children(recursive=True)]
        os.kill(shim_pid(sandbox), signal.SIGKILL)
        harness.wait_until(lambda: not any(map(status_of, pids)), "its processes to end")
        harness.wait_until(lambda: sandbox.request("GET", "/files?path=file").body == b"kept")


HOARD = "hoard = [b'x' * 2**20 for _ in range({})]; import time; time.sleep(3)"


def test_a_build_step_cannot_pass_its_memory_limit():
    with Store() as store:
        recipe = store.recipe("greedy", f'setup: python -c "{HOARD.format(400)}"')
        done = store.cli("build", recipe, env={"CELLBRIDGE_BUILD_MEMORY_MB": "300"})
        assert done.returncode == 1 and "memory limit of 300 MB" in done.stderr
        done = store.cli("build", recipe, env={"CELLBRIDGE_BUILD_MEMORY_MB": "4G"})
        assert done.returncode == 1 and "a whole number of MB, not '4G'" in done.stderr
        store.build(recipe, env={"CELLBRIDGE_BUILD_MEMORY_MB": "600"})


def test_a_zygote_has_limits_and_cannot_fill_the_log():
    with Store() as store:
        recipe = """
            setup: |
              cd /opt/venv/lib/python*/site-packages
              echo 'import os; os.write(2, b"x" * 2**23); cgroup = open("/proc/self/cgroup").read()' > noisy.py
            preload: [noisy]
        """  # noqa: E501
        store.build(store.recipe("noisy", recipe))
        with store.bridge() as bridge:
            sandbox = bridge.create(templateID="noisy")
            cgroups = sandbox.value("sys.modules['noisy'].cgroup", "import sys")
            assert 2**20 <= (bridge.state_dir / "keepers.log").stat().st_size < 2**21
            name = re.search(r"cellbridge-zygote-\w+", cgroups)[0]
            names = ("memory.max", "memory.limit_in_bytes")
            files = [group / each for group in find(CGROUPS, name) for each in names]
            (limit,) = filter(Path.exists, files)
            assert 4096 <= int(limit.read_text()) >> 20 < 5000
        assert not limit.exists()
