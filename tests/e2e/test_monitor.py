"""The privileged program, asked directly, as a server that has been taken over would ask it."""

import json
import os
import re
import shutil
import socket
import struct
import subprocess
import tempfile
from pathlib import Path

import pytest

import harness
from lying_init import DATA, END, ERROR, JSON, frame

PROGRAM = harness.BUILD / "lib/cellbridge/cellbridge-monitor"
ID = "a" * 40
FOLDER = f"sandboxes/{ID}"
BASE = str((harness.TEMPLATES / "base/current").resolve())
LIMITS = {"cpu_count": 1, "memory_mb": 256, "max_processes": 64, "disk_mb": 100}


def answer(connection):
    """The result and the descriptors with it, or the error's text."""
    header, fds, _, _ = socket.recv_fds(connection, 8, 1)
    length, kind, _ = struct.unpack("=IHH", header)
    payload = connection.recv(length, socket.MSG_WAITALL)
    assert kind in (END, ERROR)
    return (json.loads(payload), fds) if kind == END else payload[1:].decode()


class Monitor:
    def __init__(self, home, calls):
        self.state, self.outside, self.calls = home / "state", home / "outside", calls

    def ask(self, op, **fields):
        ours, theirs = socket.socketpair()
        with ours, theirs:
            socket.send_fds(self.calls, [b"+"], [theirs.fileno()])
            ours.sendall(frame(JSON, json.dumps({"op": op, **fields}).encode()))
            return answer(ours)

    def ask_volume(self, **fields):
        """What a volume's service, or the monitor instead, says to a call."""
        channel, far_channel = socket.socketpair()
        ours, theirs = socket.socketpair()
        with channel, far_channel, ours, theirs:
            socket.send_fds(self.calls, [b"+"], [far_channel.fileno()])
            channel.sendall(frame(JSON, json.dumps({"op": "volume", **fields}).encode()))
            ours.sendall(frame(JSON, b'{"op": "stat"}') + frame(DATA, b"/"))
            socket.send_fds(channel, [b"+"], [theirs.fileno()])
            return answer(ours)

    def start(self, **fields):
        """What a new sandbox's supervisor, or its shim instead, says to the first call."""
        request = {"folder": FOLDER, "uid_slot": 15999, "limits": LIMITS, "env": {}}
        request |= {"network": {"offline": True}} | fields
        _, (keeper,) = self.ask("keeper", template_dir=BASE)
        ours, theirs = socket.socketpair()
        with ours, socket.socket(fileno=keeper) as starts, tempfile.TemporaryFile() as file:
            os.pwrite(file.fileno(), json.dumps(request).encode(), 0)
            with theirs:
                socket.send_fds(starts, [b"+"], [theirs.fileno(), file.fileno()])
            ours.sendall(frame(JSON, json.dumps({"op": "start", "limits": LIMITS}).encode()))
            outcome = answer(ours)
        if not isinstance(outcome, str):
            with socket.socket(socket.AF_UNIX) as shim:
                shim.connect(str(self.state / "shims" / ID))
                shim.sendall(frame(JSON, b'{"op": "stop"}'))
                assert shim.recv(1) == b""
        return outcome


@pytest.fixture
def monitor():
    """With a canary folder outside its state folder, which must stay as it is."""
    home = Path(tempfile.mkdtemp(prefix="cb-", dir="/var/tmp"))
    for folder in (f"state/{FOLDER}", "state/snapshots", "outside/files/cellbridge/checkpoints/x"):
        (home / folder).mkdir(parents=True)

    def describe():
        paths = [home / "outside", *(home / "outside").rglob("*")]
        return {path: (path.stat().st_mode, path.stat().st_uid) for path in paths}

    before = describe()
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [PROGRAM, home / "state", harness.TEMPLATES.resolve(), "--no-zygote"]
    with subprocess.Popen(command, stdin=theirs), ours, theirs:
        yield Monitor(home, ours)
    after = describe()
    harness.run("chmod", "-R", "u+rwX", home)
    shutil.rmtree(home)
    assert after == before


def test_a_good_request_is_carried_out(monitor):
    assert monitor.start() == ({}, [])
    copy = {"folder": f"snapshots/{ID}"}
    assert monitor.ask("copy", folder=FOLDER, uid_slot=15999, to=[copy], template_dir=BASE)[0] == {}
    assert (monitor.state / copy["folder"] / "layered").exists()
    assert monitor.ask("remove", **copy)[0] == {}
    assert os.listdir(monitor.state / "snapshots") == []


@pytest.mark.parametrize(
    "op", ["remove", "forget_variables", "disk_usage", "copy", "pack", "unpack", "sweep"]
)
def test_only_a_sandbox_or_a_snapshot_can_be_named(monitor, op):
    names = ["../outside", str(monitor.outside), f"{FOLDER}/../../../outside", "sandboxes/", ""]
    for name in names:
        assert "neither a sandbox's nor a snapshot's" in monitor.ask(op, folder=name)


def test_a_volume_is_one_real_folder_of_the_state_folder(monitor):
    name = f"volumes/{ID}"
    folder = monitor.state / name
    folder.mkdir(parents=True)
    assert "needs a volume's folder" in monitor.ask_volume(folder=FOLDER, size_mb=8)
    assert "nor a volume's" in monitor.ask_volume(folder="volumes/../../outside", size_mb=8)
    assert "a size" in monitor.ask_volume(folder=name)
    (folder / "content").symlink_to(monitor.outside)
    assert "symbolic links" in monitor.ask_volume(folder=name, size_mb=8)
    for op in ("pack_volume", "unpack_volume"):
        assert "symbolic links" in monitor.ask(op, folder=name, size_mb=8)
        assert "needs a volume's folder" in monitor.ask(op, folder=FOLDER, size_mb=8)
    (folder / "content").unlink()
    (folder / "volume.ext4").write_bytes(b"the server's own")
    assert "disk image" in monitor.ask_volume(folder=name, size_mb=8)
    (folder / "volume.ext4").unlink()
    assert monitor.ask_volume(folder=name, size_mb=8)[0]["type"] == "directory"
    assert monitor.ask("remove", folder=name)[0] == {}
    folder.symlink_to(monitor.outside)
    assert "symbolic links" in monitor.ask_volume(folder=name, size_mb=8)


def test_no_link_in_the_state_folder_is_followed(monitor):
    folder = monitor.state / FOLDER
    (folder / "files/var").mkdir(parents=True)
    (folder / "files/var/lib").symlink_to(monitor.outside / "files")
    assert monitor.ask("forget_variables", folder=FOLDER)[0] == {}
    shutil.rmtree(folder / "files")
    for name in ("files", "work"):
        (folder / name).symlink_to(monitor.outside)
        assert f"open folder {name}" in monitor.start()
        (folder / name).unlink()
        shutil.rmtree(folder / "work", ignore_errors=True)
        (folder / "files").mkdir(exist_ok=True)
    shutil.rmtree(folder)
    folder.symlink_to(monitor.outside)
    assert "open folder" in monitor.start()
    to = {"folder": f"snapshots/{ID}"}
    assert "open folder" in monitor.ask("copy", folder=FOLDER, to=[to], template_dir=BASE)
    assert monitor.ask("remove", folder=FOLDER)[0] == {}


def test_a_start_needs_its_limits(monitor):
    assert "memory_mb" in monitor.start(limits=LIMITS | {"memory_mb": 0})
    assert "uid_slot" in monitor.start(uid_slot=16000)
    assert "sandbox's folder" in monitor.start(folder=f"snapshots/{ID}")


@pytest.mark.full
def test_root_takes_no_template_that_the_server_could_have_made(monitor):
    forged = monitor.state / "forged"
    (forged / "root").mkdir(parents=True)
    shutil.copy(f"{BASE}/template.json", forged)
    for op in ("keeper", "manifest"):
        assert "not in the template store" in monitor.ask(op, template_dir=str(forged))
    assert "slot 0" in monitor.start(uid_slot=0)


@pytest.mark.unsanitized
def test_it_is_as_small_as_the_manual_says_and_has_no_parser_of_the_network():
    libraries = set(re.findall(r"\blib(\w+)\.so", harness.run("ldd", PROGRAM).stdout))
    assert libraries <= {"c", "m", "jansson", "nettle", "seccomp", "sodium", "uuid", "pthread"}
    units = harness.run("readelf", "--debug-dump=info", "--dwarf-depth=1", PROGRAM).stdout
    sources = set(re.findall(r" ((?:bridge|lib)/\S+\.c)$", units, re.MULTILINE))
    lines = sum((harness.ROOT / source).read_text().count("\n") for source in sources)
    manual = (harness.ROOT / "docs/internals/confinement.md").read_text()
    stated = int(re.search(r"under\s+([\d,]+)\s+lines", manual)[1].replace(",", ""))
    assert stated - 500 < lines < stated


def test_a_start_can_mount_only_what_the_operator_allowed(monitor):
    outside = {"hostPath": str(monitor.outside), "path": "/data"}
    assert "--allow-mount" in monitor.start(mounts=[outside])
    assert "needs /proc" in monitor.start(mounts=[outside | {"path": "/proc/sys"}])
    assert "at most" in monitor.start(mounts=[outside] * 33)
