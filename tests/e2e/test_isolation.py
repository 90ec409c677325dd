"""What code in a sandbox can see and do, with the bridge run by root and by an ordinary user."""

import errno
import os
import signal
import socket
from pathlib import Path

import pytest

import harness
from host import files, stored_files
from lifetime_helpers import connect, post

SECRET = "canary-3f9a1c"
STATUS = "dict(line.rstrip().partition(':\\t')[::2] for line in open('/proc/self/status'))"
# A variable that Python reads at start-up makes the kernel start cold.
COLD = {"PYTHONHASHSEED": "7"}


@pytest.fixture(scope="module")
def bridge(ordinary_user):
    with harness.Bridge(env={"HOST_SECRET": SECRET}, ordinary_user=ordinary_user) as started:
        started.has_uids = harness.IS_ROOT and not ordinary_user
        yield started


@pytest.mark.namespaces
def test_every_namespace_is_its_own(bridge, sandbox):
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts"]
    listing = f"[os.readlink('/proc/self/ns/' + kind) for kind in {kinds}]"
    with bridge.create() as other:
        seen = sandbox.value(listing, "import os") + other.value(listing, "import os")
    seen += [os.readlink(f"/proc/self/ns/{kind}") for kind in kinds]
    assert len(set(seen)) == 3 * len(kinds)


@pytest.mark.parametrize("env", [{}, COLD], ids=["forked", "cold"])
def test_code_runs_as_user_with_no_privilege(bridge, env):
    with bridge.create(envVars=env) as sandbox:
        status = sandbox.value(STATUS)
        assert sandbox.shell("echo $(id -un) $PWD $(uname -n)") == (0, "user /home/user sandbox")
    assert set(status["Uid"].split()) == {"1000"}
    assert {int(value, 16) for key, value in status.items() if key.startswith("Cap")} == {0}
    assert status["NoNewPrivs"] == "1"
    assert status["Seccomp"] == "2" or harness.ISOLATION == "gvisor"


def test_host_files_and_other_sandboxes_are_out_of_sight(bridge, sandbox):
    canary = bridge.home / "canary"
    canary.write_text(SECRET)
    canary.chmod(0o644)
    with bridge.create() as other:
        other.run("for path in 'note', '/tmp/note', '/dev/shm/note': open(path, 'w').close()")
        hidden = [canary, bridge.state_dir, harness.ROOT / "Makefile", "/etc/machine-id"]
        hidden += ["note", "/tmp/note", "/dev/shm/note", "/etc/shadow", "/etc/ssl/private"]
        found = f"[path for path in {list(map(str, hidden))} if os.path.exists(path)]"
        assert sandbox.value(found, "import os") == []
    assert sandbox.value("os.listdir('/home')", "import os") == ["user"]


def test_the_root_is_writable_and_lies_on_disk(bridge, sandbox):
    sandbox.run("import os; os.mkdir('/data'); open('/tmp/kept', 'w').write('here')")
    post(sandbox, "hibernate").expect(200)
    with stored_files(sandbox) as stored:
        assert (stored / "tmp/kept").read_text() == "here"
        assert (stored / "data").is_dir()
    connect(sandbox)


@pytest.mark.parametrize("folder", ["/usr", "/.cellbridge", "/sys", "/proc/sys"])
@pytest.mark.namespaces
def test_borrowed_folders_are_read_only(sandbox, folder):
    assert sandbox.value(f"os.statvfs({folder!r}).f_flag & os.ST_RDONLY", "import os") == 1


def test_the_zygotes_interpreter_cannot_be_changed(sandbox):
    assert sandbox.value("os.statvfs('/proc/self/exe').f_flag & os.ST_RDONLY", "import os") == 1


@pytest.mark.namespaces
def test_host_uids(bridge, sandbox):
    def owner_on_host(box):
        box.run("open('/tmp/mine', 'w').close()")
        return (files(box) / "tmp/mine").stat().st_uid

    with bridge.create() as other:
        owners = {owner_on_host(sandbox), owner_on_host(other)}
    assert 0 not in owners
    assert len(owners) == (2 if bridge.has_uids else 1)


@pytest.mark.namespaces
def test_dev_proc_and_sys_are_minimal(sandbox):
    devices = "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero"
    assert sandbox.value("sorted(os.listdir('/dev'))", "import os") == devices.split()
    assert sandbox.value("sorted(os.listdir('/sys'))") == ["devices", "fs"]
    assert sandbox.value("open('/proc/cmdline').read() + open('/proc/kallsyms').read()") == ""
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    assert sandbox.value(f"open('{boot_id}').read()") != boot_id.read_text()
    assert sandbox.shell("cat /proc/[0-9]*/comm | grep -c -e cellbridge -e cb-")[1] == "0"


@pytest.mark.parametrize("env", [{}, COLD], ids=["forked", "cold"])
def test_no_variable_or_descriptor_of_the_bridge_gets_in(bridge, env):
    with bridge.create(envVars=env) as sandbox:
        _, environments = sandbox.shell("cat /proc/[0-9]*/environ | tr '\\0' '\\n'; env")
        _, targets = sandbox.shell("readlink /proc/$PPID/fd/*")
    assert "PATH=" in environments
    assert SECRET not in environments and bridge.api_key not in environments
    assert "pipe:" in targets
    harmless = ("pipe:", "socket:", "anon_inode:", "/dev/", "/memfd:", "/home/user", "/opt/")
    harmless += ("/proc/loadavg",)  # the kernel reads the sandbox's newest pid there
    assert [line for line in targets.split("\n") if not line.startswith(harmless)] == []


def test_the_zygote_keeps_nothing_of_another_sandbox(bridge):
    search = """
import re
needle = re.compile(b'tenant-secret-[0-9]{6}')
found = set()
with open('/proc/self/mem', 'rb', 0) as memory:
    for fields in map(str.split, open('/proc/self/maps').readlines()):
        if fields[1] == 'rw-p' and fields[5:] in ([], ['[heap]']):
            start, end = (int(edge, 16) for edge in fields[0].split('-'))
            try:
                memory.seek(start)
                found.update(needle.findall(memory.read(min(end - start, 2**26))))
            except OSError:
                pass
"""
    with bridge.create(envVars={"TOKEN": "tenant-secret-111111"}) as first:
        first.run("1")
        with bridge.create(envVars={"TOKEN": "tenant-secret-222222"}) as second:
            assert second.value("[each.decode() for each in found]", search) == [
                "tenant-secret-222222"
            ]


def test_host_sockets_are_out_of_reach(sandbox):
    name = f"\0cellbridge-test-{sandbox.id}"
    with socket.create_server(("127.0.0.1", 0)) as tcp, socket.socket(socket.AF_UNIX) as unix:
        unix.bind(name)
        unix.listen()
        attempts = f"""[socket.socket().connect_ex({tcp.getsockname()!r}),
                        socket.socket(socket.AF_UNIX).connect_ex({name!r})]"""
        assert sandbox.value(attempts, "import socket") == [errno.ECONNREFUSED] * 2


def test_real_work_still_runs(sandbox):
    sandbox.run("""
import multiprocessing, pty, socket
from multiprocessing import shared_memory
block = shared_memory.SharedMemory(create=True, size=2**20)
block.close(); block.unlink()
with multiprocessing.get_context('spawn').Pool(1) as pool:
    assert pool.map(abs, [-1, -2]) == [1, 2]
pty.openpty()
socket.create_server(('0.0.0.0', 80)).close()
""")
    build = "echo 'int main(){return 42;}' | gcc -x c -o answer - && git init -q repo && ./answer"
    assert sandbox.shell(build) == (42, "")


def test_a_link_left_at_a_mount_point_is_not_followed(bridge, sandbox):
    sandbox.run("1")
    post(sandbox, "hibernate").expect(200)
    with stored_files(sandbox) as stored:
        (stored / "dev").symlink_to(bridge.home)
    reply = post(sandbox, "connect")
    assert reply.status >= 400 and "mount /dev" in reply.json["message"]
    assert not Path(bridge.home / "shm").exists()


def test_without_namespaces_no_code_runs_and_the_error_says_what_to_change(start_bridge):
    forbid = 'echo 1 > /proc/sys/user/max_user_namespaces && exec "$@"'
    as_user = ["unshare", "--map-user=1000", "--map-group=1000"]
    wrapper = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh", *as_user]
    bridge = start_bridge(wrapper=wrapper)
    reply = bridge.request("POST", "/sandboxes", {})
    assert reply.status >= 500
    assert "user.max_user_namespaces" in reply.json["message"]
    assert bridge.request("GET", "/v2/sandboxes").json == []


def test_the_state_folder_is_shut_to_the_hosts_other_users(start_bridge):
    bridge = start_bridge("--preload", "none")
    bridge.signal(signal.SIGTERM)
    bridge.state_dir.chmod(0o755)
    assert bridge.start().state_dir.stat().st_mode & 0o777 == 0o700


@pytest.mark.full
def test_a_state_folder_that_sandboxes_could_read_is_refused():
    bridge = harness.Bridge("--preload", "none")
    bridge.state_dir.mkdir()
    # To the bridge alone, its state folder is a link to /usr/src.
    script = f"mount --bind {bridge.state_dir} /usr/src && mount -t tmpfs cover {bridge.home}"
    script += f' && ln -s /usr/src {bridge.state_dir} && exec "$@"'
    bridge.command[:0] = ["unshare", "--mount", "sh", "-c", script, "sh"]
    with bridge:
        reply = bridge.request("POST", "/sandboxes", {"templateID": "base"})
        assert "sandboxes can read" in reply.json["message"]
