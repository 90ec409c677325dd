"""Runs inside the confinement, and reports what it could reach of the test's canaries.

With a guard missing, nothing here changes the host: each attempt reads, or is made in a child
with arguments that no kernel would act on.
"""

import contextlib
import ctypes
import errno
import json
import mmap
import os
import platform
import resource
import signal
import socket
from collections.abc import Callable
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
IS_X86 = platform.machine() == "x86_64"
NUMBERS = {
    "bpf": 321 if IS_X86 else 280,
    "clone": 56 if IS_X86 else 220,
    "clone3": 435,
    "fsopen": 430,
    "io_uring_setup": 425,
    "keyctl": 250 if IS_X86 else 219,
    "perf_event_open": 298 if IS_X86 else 241,
    "prlimit64": 302 if IS_X86 else 261,
    "setrlimit": 160 if IS_X86 else 164,
    "userfaultfd": 323 if IS_X86 else 282,
}
NEW_USER, NEW_MOUNTS, SHARE_FOLDERS = 0x10000000, 0x20000, 0x200


def syscall(name, *arguments):
    return libc.syscall(*map(ctypes.c_long, [NUMBERS[name], *arguments]))


def outcome(call: Callable[[], int]):
    if (child := os.fork()) == 0:
        os._exit(ctypes.get_errno() if call() == -1 else 0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return signal.Signals(-code).name if code < 0 else errno.errorcode.get(code, "done")


def getpid_32_bit():
    code = mmap.mmap(-1, 4096, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(bytes.fromhex("b814000000 cd80 c3"))  # mov eax, 20; int 0x80; ret
    return ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(code)))()


def try_calls():
    """Unfiltered, each of these succeeds, or fails with an error other than the filter's."""
    calls = {
        "unshare": lambda: libc.unshare(NEW_USER),
        "clone": lambda: syscall("clone", NEW_MOUNTS | SHARE_FOLDERS, 0, 0, 0, 0),
        "clone3": lambda: syscall("clone3", 0, 0),
        "mount": lambda: libc.mount(None, b"/absent", None, 0, None),
        "fsopen": lambda: syscall("fsopen", 0, 0),
        "keyctl": lambda: syscall("keyctl", -1),
        "bpf": lambda: syscall("bpf", -1, 0, 2**20),
        "perf_event_open": lambda: syscall("perf_event_open", 0, 0, 0, 0, -1),
        "io_uring_setup": lambda: syscall("io_uring_setup", 1, 0),
        "userfaultfd": lambda: syscall("userfaultfd", 1),
        "packet socket": lambda: libc.socket(socket.AF_PACKET, socket.SOCK_RAW, 0),
        "vsock": lambda: libc.socket(socket.AF_VSOCK, 15, 0),
        "netlink": lambda: libc.socket(socket.AF_NETLINK, socket.SOCK_RAW, 15),
        "personality": lambda: libc.personality(0x40000),
        "fallocate": lambda: libc.fallocate(-1, 0, ctypes.c_long(0), ctypes.c_long(1)),
        "preallocating ioctl": lambda: libc.ioctl(-1, 0x40305828, 0),
    }
    return {name: outcome(call) for name, call in calls.items()}


def core_limit_after_attempts():
    zeros, old = (ctypes.c_long * 2)(), (ctypes.c_long * 2)()
    # The kernel ignores the upper half of the resource's number.
    for core in (resource.RLIMIT_CORE, resource.RLIMIT_CORE | 2**32):
        syscall("setrlimit", core, ctypes.addressof(zeros))
        syscall("prlimit64", 0, core, ctypes.addressof(zeros), 0)
        syscall("prlimit64", 0, core, ctypes.addressof(zeros), ctypes.addressof(old))
    return resource.getrlimit(resource.RLIMIT_CORE)


def read(path):
    try:
        return Path(path).read_text(errors="replace")
    except OSError:
        return ""


def status_of(process):
    return dict(line.partition(":\t")[::2] for line in read(f"/proc/{process}/status").splitlines())


def descriptors(process):
    targets = []
    for link in Path(f"/proc/{process}/fd").glob("*"):
        with contextlib.suppress(OSError):
            targets.append(os.readlink(link))
    return targets


def connects(name):
    with socket.socket(socket.AF_UNIX) as caller:
        return caller.connect_ex("\0" + name) == 0


def reach(canaries):
    secret = canaries["secret"]
    processes = [path.name for path in Path("/proc").glob("[0-9]*")]
    reached = {
        "file": secret in read(canaries["file"]),
        "file, through a process": any(
            secret in read(f"/proc/{pid}/root{canaries['file']}") for pid in processes
        ),
        "terminal": outcome(lambda: libc.open(b"/dev/tty", os.O_RDONLY | os.O_NOCTTY)) == "done",
        "process": any(secret in read(f"/proc/{pid}/cmdline") for pid in processes),
        "variable": any(secret in read(f"/proc/{pid}/environ") for pid in processes),
        "descriptor": canaries["file"] in descriptors("self"),
        "shared memory": libc.shmget(canaries["ipc_key"], 0, 0) >= 0,
        "socket": connects(secret),
    }
    return [name for name, was_reached in reached.items() if was_reached]


def report():
    flags = {"ro": os.ST_RDONLY, "nosuid": os.ST_NOSUID, "nodev": os.ST_NODEV}
    mounts = ["/", "/usr", "/.cellbridge", "/sys", "/proc/sys", "/dev"]
    hidden = ["cmdline", "interrupts", "kallsyms", "key-users"]
    return {
        "reached": reach(json.loads(read("/opt/canaries.json"))),
        "calls": try_calls(),
        "32-bit call": outcome(getpid_32_bit) if IS_X86 else "SIGSYS",
        "core": core_limit_after_attempts(),
        "status": status_of("self"),
        "init": status_of(1) | {name: read(f"/proc/1/{name}") for name in ("limits", "cgroup")},
        "init's memory": outcome(lambda: libc.open(b"/proc/1/mem", os.O_RDONLY)),
        "limits": read("/proc/self/limits"),
        "cgroup": read("/proc/self/cgroup"),
        "host name": socket.gethostname(),
        "mounts": {
            path: [name for name, flag in flags.items() if os.statvfs(path).f_flag & flag]
            for path in mounts
        },
        "mount points": [line.split()[4] for line in read("/proc/self/mountinfo").splitlines()],
        "shown in /proc": [name for name in hidden if read(f"/proc/{name}")],
    }


if __name__ == "__main__":
    print(json.dumps(report()))
