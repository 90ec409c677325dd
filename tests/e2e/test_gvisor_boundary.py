"""gVisor from the outside: it is confined as a sandbox is, and nothing stands in for it."""

import os
import shutil
from pathlib import Path

import pytest

import host
from harness import BINARY, BUILD, Bridge, run
from lifetime_helpers import LIGHT, connect, hibernate, new
from supervised import wait_for_checkpoint

pytestmark = pytest.mark.full

GVISOR = ("--isolation", "gvisor")
MEMORY_MB = 256
EXTRA_MEMORY_MB = 512


@pytest.fixture(scope="module")
def gvisor():
    limits = ["--default-memory-mb", MEMORY_MB, "--default-cpu-count", 1, "--max-processes", 64]
    with Bridge(*LIGHT, *GVISOR, *limits) as bridge:
        yield bridge


def processes_of(sandbox):
    return host.descendants(host.shim_pid(sandbox))


def cgroup_setting(sandbox, *names):
    files = [Path(folder, name) for folder in host.cgroups_of(sandbox) for name in names]
    (value,) = [int(file.read_text().split()[0]) for file in files if file.exists()]
    return value


def refusal(bridge):
    reply = bridge.request("POST", "/sandboxes", {"templateID": "base", "isolation": "gvisor"})
    assert reply.status >= 400 and bridge.sandbox_ids() == set()
    return reply.json["message"]


def test_gvisor_has_no_privilege_and_none_of_the_hosts_network(gvisor):
    with new(gvisor) as one, new(gvisor) as other:
        users = []
        for sandbox in (one, other):
            assert "gVisor" in sandbox.shell("dmesg")[1]
            pids = processes_of(sandbox)
            users.append({host.process_status(pid, "Uid") for pid in pids})
            for pid in pids:
                process = Path(f"/proc/{pid}")
                assert sandbox.id in (process / "cgroup").read_text()
                assert not (process / "root" / gvisor.home.relative_to("/")).exists()
                for kind in ("user", "net", "pid", "mnt"):
                    assert not (process / "ns" / kind).samefile(f"/proc/self/ns/{kind}")
        assert 0 not in users[0] | users[1] and not users[0] & users[1]


def test_the_sandboxs_root_reaches_neither_its_supervisor_nor_its_limits(gvisor):
    with new(gvisor) as sandbox:
        sandbox.run("x = 1")
        hibernate(sandbox)
        connect(sandbox)
        names = sandbox.shell("sudo sh -c 'cat /proc/[0-9]*/comm'")[1].split()
        assert "init" in names and not [name for name in names if "visor" in name]
        for attempt in (
            "ls /folder",
            "python -c \"import os; os.chroot('/tmp'); os.stat('../' * 9 + 'folder')\"",
            "mount -t tmpfs none /mnt",
            "mount -t cgroup2 none /mnt",
            "touch /.cellbridge/planted",
            "touch /usr/planted",
        ):
            assert sandbox.shell(f"sudo {attempt}")[0] != 0, attempt
        assert sandbox.shell("sudo touch /etc/planted") == (0, "")


def test_linux_holds_the_limits_whatever_gvisor_does(gvisor):
    with new(gvisor) as sandbox:
        sandbox.run("open('kept', 'w').write('yes')")
        limit = cgroup_setting(sandbox, "memory.max", "memory.limit_in_bytes")
        assert limit == (MEMORY_MB + EXTRA_MEMORY_MB) << 20
        assert cgroup_setting(sandbox, "cpu.max", "cpu.cfs_quota_us") == 100_000
        assert cgroup_setting(sandbox, "pids.max") < 1000
        # One system call takes all of it, so nothing in gVisor gets a turn to stop it.
        greedy = "import mmap; mmap.mmap(-1, 4 << 30, mmap.MAP_SHARED | mmap.MAP_POPULATE).read()"
        assert sandbox.execute(greedy).error["name"] == "OutOfMemory"
        assert sandbox.value("open('kept').read()") == "yes"


def test_a_library_of_the_host_that_changed_is_never_mapped_in_its_place(start_bridge, tmp_path):
    library = tmp_path / "library"
    library.write_text("first")
    tmp_path.chmod(0o755)
    wrapper = ["unshare", "--mount", "sh", "-c", f'mount --bind {tmp_path} /usr/src && exec "$@"']
    sandbox = new(start_bridge(*LIGHT, *GVISOR, wrapper=[*wrapper, "sh"]))
    sandbox.run("import mmap, os; x = 1")
    sandbox.run("m = mmap.mmap(os.open('/usr/src/library', 0), 0, prot=mmap.PROT_READ)")
    wait_for_checkpoint(sandbox)  # Hibernation waits only a moment for one.
    hibernate(sandbox)
    library.unlink()
    library.write_text("second")
    assert "/usr/src/library" in connect(sandbox).json["notKept"][0]["reason"]
    assert sandbox.execute("pass").error["name"] == "ContextRestored"
    assert sandbox.value("[x, 'm' in globals()]") == [1, False]


def test_the_ptrace_platform_runs_and_hibernates(start_bridge):
    sandbox = new(start_bridge(*LIGHT, *GVISOR, "--gvisor-platform", "ptrace"))
    sandbox.run("numbers = (n for n in range(9)); next(numbers)")
    assert any(host.process_status(pid, "TracerPid") for pid in processes_of(sandbox))
    hibernate(sandbox)
    connect(sandbox)
    assert sandbox.value("next(numbers)") == 1


def test_without_a_usable_runsc_nothing_runs_and_the_error_says_what_to_install(tmp_path):
    bridge = Bridge("--preload", "none")
    shutil.copytree(BUILD / "lib", bridge.home / "lib")
    bridge.command = [shutil.copy(BINARY, bridge.home)]
    programs = bridge.home / "programs"
    programs.mkdir()
    others = [path for path in os.get_exec_path() if not Path(path, "runsc").exists()]
    bridge.own_env["PATH"] = os.pathsep.join([str(programs), *others])
    with bridge:
        assert "runsc was not found: install" in refusal(bridge)
        # Debian 12's is from 2022.
        run("apt-get", "download", "runsc", cwd=tmp_path)
        run("dpkg", "--extract", *tmp_path.glob("*.deb"), tmp_path)
        shutil.copy(tmp_path / "usr/bin/runsc", programs)
        assert "runsc is too old: install" in refusal(bridge)


def test_a_bridge_that_cannot_run_it_says_why(start_bridge):
    few_files = ["prlimit", "--nofile=1024"]
    assert "ulimit -Hn" in refusal(start_bridge("--preload", "none", wrapper=few_files))
    assert "runs as root" in refusal(start_bridge("--preload", "none", ordinary_user=True))
