"""Every guard holds from the first instruction, by each way in which code comes to run."""

import ctypes
import json
import os
import secrets
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import pytest

import harness
from lifetime_helpers import connect, download, fork, hibernate, upload
from template_store import Store

PROBE = "python -m guard_probe"
RECIPE = f"""
    files: {{guard_probe.py: /opt/venv/probe/, canaries.json: /opt/}}
    setup: |
      cd /opt/venv/lib/python*/site-packages
      mv /opt/venv/probe/guard_probe.py .
      echo 'import guard_probe; report = guard_probe.report()' > zygote_probe.py
      {PROBE} > /opt/build.json
    preload: [zygote_probe]
    start: {PROBE} > /tmp/draft && mv /tmp/draft /tmp/start.json
"""
REFUSALS = {
    "EPERM": ["unshare", "clone", "mount", "keyctl", "bpf", "perf_event_open", "userfaultfd"],
    "ENOSYS": ["clone3", "fsopen", "io_uring_setup", "personality"],
    "EAFNOSUPPORT": ["packet socket", "vsock"],
    "EPROTONOSUPPORT": ["netlink"],
    "ENOTSUP": ["fallocate"],
    "ENOTTY": ["preallocating ioctl"],
}
# chown, dac_override, fowner, fsetid, kill, setgid, setuid, setpcap and sys_chroot
ROOTS_CAPABILITIES = 0x401FB
# sys_admin and sys_chroot, with which it enters sandboxes
ZYGOTES_CAPABILITIES = 0x240000


@pytest.fixture(scope="module")
def canaries():
    """Things of the host's, each open to any user, so that only a guard keeps code from them."""
    secret = f"canary-{secrets.token_hex(8)}"
    file = Path("/var/tmp") / secret
    file.write_text(secret)
    file.chmod(0o644)
    libc, key = ctypes.CDLL(None), secrets.randbits(30) + 1
    memory = libc.shmget(key, 4096, 0o3666)
    assert memory >= 0
    with (
        socket.socket(socket.AF_UNIX) as listener,
        subprocess.Popen([secret], executable="cat", stdin=subprocess.PIPE),
    ):
        listener.bind("\0" + secret)
        listener.listen()
        yield {"secret": secret, "file": str(file), "ipc_key": key}
    libc.shmctl(memory, 0, None)
    file.unlink()


@pytest.fixture(scope="module")
def careless(canaries):
    """Runs a command with a secret in its environment, and on a descriptor."""
    script = f'SECRET={canaries["secret"]} exec "$@" 9< {canaries["file"]}'
    # Root can also pass on the right to take the processor from everyone else.
    return ["sh", "-c", f"prlimit --pid $$ --rtprio=1 --nice=21 2> /dev/null; {script}", "sh"]


@pytest.fixture(scope="module")
def store(canaries, careless):
    with Store() as new:
        recipe = new.recipe("probed", RECIPE)
        shutil.copy(Path(__file__).with_name("guard_probe.py"), recipe)
        (recipe / "canaries.json").write_text(json.dumps(canaries))
        env = os.environ | {"CELLBRIDGE_TEMPLATE_DIR": str(new.path)}
        build = [*careless, harness.BINARY, "template", "build", recipe]
        # The operator's terminal is a canary too: whoever can open it can type there.
        controller, terminal = os.openpty()
        with open(controller), open(terminal):
            harness.run("setsid", "--ctty", "--wait", *build, env=env, stdin=terminal)
        yield new


@pytest.fixture(scope="module")
def bridge(store, careless, ordinary_user):
    options = {"wrapper": careless, "templates": store.path, "ordinary_user": ordinary_user}
    limits = ["--default-cpu-count", 1, "--max-processes", 200]
    with harness.Bridge("--preload", "none", *limits, **options) as started:
        started.has_uids = harness.IS_ROOT and not ordinary_user
        yield started


def in_kernel(sandbox, is_forked):
    report = sandbox.value("guard_probe.report()", "import guard_probe, sys")
    assert sandbox.value("'zygote_probe' in sys.modules") == is_forked
    return report


def in_command(sandbox, line=PROBE):
    request = json.dumps({"process": {"cmd": "sh", "args": ["-c", f"{line} > /tmp/report"]}})
    body = struct.pack(">BI", 0, len(request)) + request.encode()
    headers = {"Content-Type": "application/connect+json"}
    sandbox.request("POST", "/process.Process/Start", body, headers).expect(200)
    return download(sandbox, "/tmp/report").expect(200).json


def in_start_command(sandbox):
    harness.wait_until(lambda: download(sandbox, "/tmp/start.json").status == 200)
    return download(sandbox, "/tmp/start.json").json


def limit(process, name):
    line = next(line for line in process["limits"].splitlines() if line.startswith(f"Max {name}"))
    return [int(word) for word in line.split() if word.isdigit()]


def check_privilege(status, capabilities):
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert {int(status[name], 16) for name in ("CapPrm", "CapEff", "CapBnd")} == {capabilities}


def check_confined(report, capabilities=0, reached=()):
    assert report["reached"] == list(reached)
    assert report["calls"] == {call: error for error in REFUSALS for call in REFUSALS[error]}
    assert report["32-bit call"] == "SIGSYS"
    assert report["core"] == [1, 1]
    assert max(limit(report, "open files")) <= 65536
    assert limit(report, "realtime priority") == limit(report, "nice priority") == [0, 0]
    check_privilege(report["status"], capabilities)
    assert report["host name"] == "sandbox"
    assert report["shown in /proc"] == []
    assert report["mount points"].count("/") == 1
    for path, flags in report["mounts"].items():
        assert flags == ["ro", "nosuid", "nodev"][path in ("/", "/dev") :], path


def check_in_sandbox(sandbox, report, capabilities=0):
    check_confined(report, capabilities)
    init = report["init"]
    check_privilege(init, ROOTS_CAPABILITIES if sandbox.bridge.has_uids else 0)
    assert report["init's memory"] == "EACCES"
    assert limit(init, "core file size") == [1, 1]
    for process in (report["status"] | report, init):
        assert limit(process, "processes") == [200, 200]
        assert process["Cpus_allowed_list"].isdigit()
    assert report["cgroup"] == init["cgroup"]
    assert sandbox.id in report["cgroup"] or not sandbox.bridge.has_uids


@pytest.mark.namespaces
@pytest.mark.parametrize("kernel", ["forked", "cold"])
def test_the_start_command_a_kernel_and_a_command_are_confined_also_after_a_wake(bridge, kernel):
    # A variable that Python reads at start-up makes the kernel start cold.
    env = {"PYTHONHASHSEED": "7"} if kernel == "cold" else {}
    with bridge.create(templateID="probed", envVars=env) as sandbox:
        for is_awoken in (False, True):
            if is_awoken:
                sandbox.run("import os; os.remove('/tmp/start.json')")
                hibernate(sandbox)
                connect(sandbox)
            check_in_sandbox(sandbox, in_kernel(sandbox, kernel == "forked"))
            check_in_sandbox(sandbox, in_start_command(sandbox))
            check_in_sandbox(sandbox, in_command(sandbox))


@pytest.mark.namespaces
def test_a_kernel_that_init_starts_is_confined(bridge):
    with bridge.create(templateID="probed") as sandbox:
        check_in_sandbox(sandbox, json.loads(sandbox.run(PROBE, language="bash").stdout))


@pytest.mark.namespaces
def test_the_sandboxs_root_is_confined_or_absent(bridge):
    with bridge.create(templateID="probed") as sandbox:
        if bridge.has_uids:
            check_in_sandbox(sandbox, in_command(sandbox, f"sudo {PROBE}"), ROOTS_CAPABILITIES)
        else:
            assert "not run as root" in sandbox.shell("sudo true")[1]


@pytest.mark.namespaces
def test_a_preloaded_module_is_confined(bridge):
    with bridge.create(templateID="probed") as sandbox:
        report = sandbox.value("sys.modules['zygote_probe'].report", "import sys")
    check_confined(report, ZYGOTES_CAPABILITIES)


def test_no_socket_leads_around_the_network_policy_also_after_a_wake(bridge):
    with bridge.create(templateID="probed") as sandbox:
        for _ in ("first", "woken"):
            for command in [PROBE, f"sudo {PROBE}"][: 1 + bridge.has_uids]:
                report = in_command(sandbox, command)
                assert report["reached"] == []
                assert "done" not in (report["calls"]["packet socket"], report["calls"]["vsock"])
            hibernate(sandbox)
            connect(sandbox)


def test_a_build_step_is_confined_but_for_the_network(store):
    report = json.loads((store.current("probed") / "root/opt/build.json").read_text())
    check_confined(report, ROOTS_CAPABILITIES, reached=["socket"])
    assert limit(report, "processes")[1] <= 8192


def test_no_file_request_resolves_on_the_host(bridge, canaries):
    file = canaries["file"]
    with bridge.create(templateID="probed") as sandbox:
        sandbox.run(f"import os; os.symlink({file!r}, 'link'); os.symlink('/var/tmp', 'folder')")
        paths = ["link", f"folder/{canaries['secret']}", "../" * 20 + file, f"/proc/1/root{file}"]
        (copy,) = fork(sandbox)
        with copy:
            for path in paths:
                assert download(sandbox, path).status == download(copy, path).status >= 400
        for path in paths:
            upload(sandbox, path, b"overwritten")
    assert Path(file).read_text() == canaries["secret"]


@pytest.mark.namespaces
def test_a_forked_kernel_shares_no_memory_that_it_can_write_with_another_sandbox(bridge):
    shared = "[line.split()[3:5] for line in open('/proc/self/maps') if ' rw-s ' in line]"
    with bridge.create(templateID="probed") as one, bridge.create(templateID="probed") as other:
        ours, theirs = one.value(shared), other.value(shared)
    assert ours and not [mapping for mapping in ours if mapping in theirs]


@pytest.mark.full
def test_memory_that_a_preloaded_module_shares_does_not_join_sandboxes(store, start_bridge):
    recipe = """
        setup: |
          cd /opt/venv/lib/python*/site-packages
          echo 'import mmap; memory = mmap.mmap(-1, 1)' > sharer.py
        preload: [sharer]
    """
    store.build(store.recipe("sharing", recipe))
    bridge = start_bridge("--preload", "none", templates=store.path)
    bridge.create(templateID="sharing").run("import sharer; sharer.memory[0] = 1")
    assert bridge.create(templateID="sharing").value("sharer.memory[0]", "import sharer") == 0
