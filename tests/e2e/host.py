"""A sandbox as its host sees it: its folder, processes and cgroups, and ways to disturb them."""

import fnmatch
import os
import re
import signal
import socket
import struct
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import harness
from harness import Bridge, run, wait_until

CHECKPOINTS = "/var/lib/cellbridge/checkpoints"
CGROUPS = Path("/sys/fs/cgroup")


def folder(sandbox):
    return sandbox.bridge.state_dir / "sandboxes" / sandbox.id


def sockets(sandbox):
    """The folder in which its supervisor and its init can be dialled."""
    return folder(sandbox) / ("gvisor" if harness.ISOLATION == "gvisor" else "")


def has_images(sandbox):
    return (folder(sandbox) / "files.ext4").exists()


def files(sandbox):
    """Where the host sees what a running or frozen sandbox has written."""
    if not has_images(sandbox):
        return folder(sandbox) / "files"
    if harness.ISOLATION == "gvisor":
        return Path(f"/proc/{child_of_shim(sandbox, 'cb-gvisor')}/root/guest/sandbox")
    return Path(f"/proc/{init_pid(sandbox)}/root")


def is_attached(image):
    """Whether a loop device holds that image."""
    return bool(subprocess.check_output(["/sbin/losetup", "--associated", image]))


@contextmanager
def stored_files(sandbox, image="files"):
    """The writable layer of a hibernated sandbox, or with "checkpoints" their folder."""
    if not has_images(sandbox):
        yield folder(sandbox) / "files" / ("" if image == "files" else CHECKPOINTS[1:])
        return
    path = folder(sandbox) / f"{image}.ext4"
    wait_until(lambda: not is_attached(path), "the image to be let go")
    # In a namespace of its own, which no sandbox that starts meanwhile gets a copy of.
    script = 'mount -o loop "$0" /mnt && echo && cat'
    command = ["unshare", "--mount", "sh", "-c", script, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield Path(f"/proc/{holder.pid}/root/mnt/files")
    wait_until(lambda: not is_attached(path), "the image to be let go")


def listener_pid(path):
    """The process that listens on that socket, or None."""
    try:
        with (
            open(os.open(path, os.O_PATH), "rb", buffering=0) as file,
            socket.socket(socket.AF_UNIX) as probe,
        ):
            probe.connect(f"/proc/self/fd/{file.fileno()}")
            credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            return struct.unpack("3i", credentials)[0]
    except (ConnectionError, FileNotFoundError):
        return None


def supervisor_pid(sandbox):
    return listener_pid(sockets(sandbox) / "supervisor.sock")


def shim_pid(sandbox):
    """The privileged parent of the sandbox's init and network program."""
    return listener_pid(sandbox.bridge.state_dir / "shims" / sandbox.id)


def status_of(pid):
    """A live process's state and parent, or None."""
    with suppress(FileNotFoundError, ProcessLookupError):
        letter, parent = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[:2]
        return None if letter == "Z" else (letter, int(parent))
    return None


def descendants(pid):
    parents = {int(p.name): status_of(p.name) for p in Path("/proc").glob("[0-9]*")}
    found = [pid]
    for ancestor in found:
        found += [child for child, status in parents.items() if status and status[1] == ancestor]
    return found[1:]


def child_of_shim(sandbox, name):
    shim = shim_pid(sandbox)
    children = [pid for pid in descendants(shim) if (status_of(pid) or (0, 0))[1] == shim]
    return next(pid for pid in children if Path(f"/proc/{pid}/comm").read_text() == f"{name}\n")


def init_pid(sandbox):
    return child_of_shim(sandbox, "init")


def find(top, pattern):
    """Like Path.rglob, which fails if a folder goes while it looks."""
    return [
        Path(parent, name)
        for parent, folders, others in os.walk(top)
        for name in fnmatch.filter(folders + others, pattern)
    ]


def cgroups_of(sandbox):
    return list(map(str, find(CGROUPS, f"*{sandbox.id}*")))


def kill_and_wait(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not status_of(pid), f"process {pid} to end")


def reboot(bridge, *sandboxes):
    """Does to a bridge and its sandboxes what a reboot does, and starts the bridge again."""
    pids = [pid for one in sandboxes for pid in (supervisor_pid(one), shim_pid(one)) if pid]
    bridge.signal(signal.SIGKILL)
    for pid in pids:
        kill_and_wait(pid)
    bridge.start()


def kill_supervisor(sandbox):
    """As a power cut would. Returns once the sandbox answers again."""
    kill_and_wait(supervisor_pid(sandbox))
    wait_until(lambda: sandbox.request("GET", "/contexts").status == 200, "the sandbox to wake")


def status_field(status, field):
    """A number in the text of /proc/PID/status. Sizes are in KiB."""
    return int(re.search(rf"^{field}:\s*(\d+)", status, re.MULTILINE)[1])


def process_status(pid, field):
    return status_field(Path(f"/proc/{pid}/status").read_text(), field)


@contextmanager
def suspended(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


@contextmanager
def bridge_on_small_disk(disk, size_mb, *arguments, **options):
    """A bridge whose state folder is on a file system of that size, mounted at `disk`."""
    run("mount", "-t", "tmpfs", "-o", f"size={size_mb}m", "small", disk)
    try:
        bridge = Bridge(*arguments, **options)
        bridge.state_dir = disk / "state"
        with bridge:
            yield bridge
    finally:
        run("umount", "--lazy", disk)
