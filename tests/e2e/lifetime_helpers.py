"""What the tests of sandboxes' lifetimes share."""

import os
import signal
import socket
import struct
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode

from harness import Sandbox, wait_until

# A bridge that starts no zygote but the quick one of the `base` template.
LIGHT = ("--preload", "base")


def new(bridge, **fields):
    return bridge.create(**{"templateID": "base"} | fields)


def post(sandbox, action, **body):
    return sandbox.bridge.request("POST", f"{sandbox.path}/{action}", body)


def connect(sandbox, **body):
    return post(sandbox, "connect", **{"timeout": 0} | body).expect(200, 201)


def fork(sandbox, **body):
    rows = post(sandbox, "fork", **{"timeout": 0} | body).expect(201).json
    return [Sandbox(sandbox.bridge, row["sandbox"]) for row in rows]


def info(sandbox):
    return sandbox.bridge.request("GET", sandbox.path).expect(200).json


def state(sandbox):
    reply = sandbox.bridge.request("GET", sandbox.path).expect(200, 404)
    return reply.json.get("lifecycleState", "killed")


def await_state(sandbox, wanted):
    wait_until(lambda: state(sandbox) == wanted, f"the sandbox to be {wanted}")


def seconds_left(sandbox):
    return datetime.fromisoformat(info(sandbox)["endAt"]).timestamp() - datetime.now().timestamp()


def upload(sandbox, path, content):
    headers = {"Content-Type": "application/octet-stream"}
    return sandbox.request("POST", f"/files?{urlencode({'path': path})}", content, headers)


def download(sandbox, path):
    return sandbox.request("GET", f"/files?{urlencode({'path': path})}")


def folder(sandbox):
    return sandbox.bridge.state_dir / "sandboxes" / sandbox.id


def supervisor_pid(sandbox):
    """The process that listens on the sandbox's socket, or None."""
    directory = os.open(folder(sandbox), os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as probe:
            probe.connect(f"/proc/self/fd/{directory}/supervisor.sock")
            credentials = probe.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
            return struct.unpack("3i", credentials)[0]
    except (ConnectionError, FileNotFoundError):
        return None
    finally:
        os.close(directory)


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


def kill_and_wait(pid):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not status_of(pid), f"process {pid} to end")


def reboot(bridge, *sandboxes):
    """Does to a bridge and its sandboxes what a reboot does, and starts the bridge again."""
    supervisors = [pid for sandbox in sandboxes if (pid := supervisor_pid(sandbox))]
    bridge.signal(signal.SIGKILL)
    for pid in supervisors:
        kill_and_wait(pid)
    bridge.start()


def cgroups_of(sandbox):
    root = Path("/sys/fs/cgroup")
    return [top for top, _, _ in os.walk(root) if sandbox.id in Path(top).name]
