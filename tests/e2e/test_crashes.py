"""Kills the server, kernels and whole sandboxes at random moments, and checks what is left.

Each cell adds one to two variables, so a state that really existed has them equal. Each upload is
its version number over and over, so a whole file is one version throughout.
"""

import copy
import http.client
import json
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from harness import Execution, Sandbox, wait_until
from host import cgroups_of, descendants, kill_and_wait, reboot, shim_pid, supervisor_pid
from lifetime_helpers import LIGHT, download, new, post, upload

SEED = int(os.environ.get("CELLBRIDGE_SEED", "7"))
# A crash may cut one attempt off, and the next may be the one that is told of it.
MAX_ATTEMPTS = 5
CUT_OFF = (ConnectionError, http.client.HTTPException, json.JSONDecodeError)


def content(version):
    return b"%07d\n" % version * 40_000


class Ledger:
    """Acts on a sandbox, and keeps the bounds within which its state must then lie."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.cells_sent = self.cells_seen = self.cells_saved = 0
        self.version_sent = self.version_acknowledged = 0
        self.told_of_loss = False
        self.last_answer = None
        self.crashing = threading.Event()
        sandbox.run("count, tally = 0, []")
        self.upload()
        self.sleep("pause")

    def count_after(self, code):
        """Runs a cell and checks the variables after it. None if it did not run."""
        connection, response = self.sandbox.bridge.open(
            "POST", "/execute", {"code": f"{code}; print(count, len(tally))"}, self.sandbox.headers
        )
        try:
            body = response.read()
        finally:
            connection.close()
        self.last_answer = body
        if response.status != 200:
            assert self.crashing.is_set(), body
            return None
        execution = Execution(map(json.loads, body.splitlines()))
        if execution.error:
            assert self.crashing.is_set(), execution
            assert execution.error["name"] in ("KernelDied", "ContextRestored"), execution
            self.told_of_loss = True
            return None
        count, tallied = map(int, execution.stdout.split())
        assert self.cells_saved <= count == tallied <= self.cells_sent
        assert self.told_of_loss or count >= self.cells_seen, "a rollback that nobody was told of"
        self.cells_seen, self.told_of_loss = count, False
        return count

    def cell(self):
        self.cells_sent += 1
        self.count_after("count, tally = count + 1, [*tally, count]")

    def upload(self):
        self.version_sent += 1
        if upload(self.sandbox, "file", content(self.version_sent)).status == 200:
            self.version_acknowledged = self.version_sent

    def sleep(self, how):
        reply = post(self.sandbox, how)
        if not self.crashing.is_set():
            reply.expect(200, 204)
            self.cells_saved = self.cells_seen
        if reply.status == 200 and reply.json["notKept"]:
            self.told_of_loss = True
        self.wake()

    def wake(self):
        reply = post(self.sandbox, "connect", timeout=0)
        self.last_answer = reply.body
        return reply.status in (200, 201)

    def work(self, dice, forks):
        actions = [self.cell] * 4 + [self.upload] * 2
        actions += [lambda: self.sleep("pause"), lambda: self.sleep("hibernate")]
        actions += [lambda: forks.append(post(self.sandbox, "fork", timeout=0))]
        with suppress(*CUT_OFF):
            while not self.crashing.is_set():
                dice.choice(actions)()

    def verify(self):
        def opens():
            with suppress(*CUT_OFF):
                return self.wake() and self.count_after("pass") is not None

        assert any(opens() for _ in range(MAX_ATTEMPTS)), self.last_answer
        self.cells_sent = self.cells_seen
        found = download(self.sandbox, "file").expect(200).body
        version = int(found[:7])
        assert found == content(version)
        assert self.version_acknowledged <= version <= self.version_sent
        self.version_acknowledged = version


def kill_server(bridge, _sandbox):
    bridge.signal(signal.SIGKILL)
    bridge.start()


def kill_supervisor(_bridge, sandbox):
    if pid := supervisor_pid(sandbox):
        kill_and_wait(pid)


def pid_namespace(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/ns/pid").readlink()
    return None


def kill_kernels(_bridge, sandbox):
    """Kills every process in the sandbox's own namespace but its init."""
    shim = shim_pid(sandbox)
    outside = shim and pid_namespace(shim)
    children = descendants(shim) if outside else []
    init = next((pid for pid in children if pid_namespace(pid) not in (outside, None)), None)
    if not init:
        return
    # Held open, or a hibernation could pass the namespace's number on to another test's sandbox.
    with suppress(OSError), open(f"/proc/{init}/ns/pid") as held:
        inside = Path(f"/proc/self/fd/{held.fileno()}").readlink()
        for process in Path("/proc").glob("[0-9]*"):
            if int(process.name) != init and pid_namespace(process.name) == inside:
                with suppress(ProcessLookupError):
                    os.kill(int(process.name), signal.SIGKILL)


def verify_and_kill_forks(bridge, before, parent, replies):
    """A fork that was acknowledged must be there, and any that is there must be whole."""
    listed = bridge.sandbox_ids()
    rows = [row for reply in replies if reply.status == 201 for row in reply.json]
    assert {row["sandbox"]["sandboxID"] for row in rows if "sandbox" in row} <= listed
    for fork_id in listed - {parent.sandbox.id}:
        handle = bridge.request("POST", f"/sandboxes/{fork_id}/connect", {}).expect(200, 201)
        ledger = copy.copy(before)
        ledger.cells_sent, ledger.version_sent = parent.cells_sent, parent.version_sent
        with Sandbox(bridge, handle.json) as ledger.sandbox:
            ledger.verify()


@pytest.mark.parametrize("rounds", [12, pytest.param(200, marks=pytest.mark.full)])
@pytest.mark.timeout(900)
def test_nothing_acknowledged_is_lost_in_crashes(start_bridge, rounds):
    dice = random.Random(SEED)
    bridge = start_bridge(*LIGHT)
    ledger = Ledger(new(bridge))
    with ThreadPoolExecutor(1) as pool:
        for number in range(rounds):
            crash = (kill_server, kill_kernels, kill_supervisor, reboot)[number % 4]
            print(f"seed {SEED}, round {number}: {crash.__name__}")
            before, forks = copy.copy(ledger), []
            ledger.crashing.clear()
            work = pool.submit(ledger.work, random.Random(dice.random()), forks)
            time.sleep(dice.uniform(0, 0.1))
            ledger.crashing.set()
            crash(bridge, ledger.sandbox)
            work.result()
            verify_and_kill_forks(bridge, before, ledger, forks)
            ledger.verify()
            assert bridge.process.poll() is None

    ledger.sandbox.kill()
    wait_until(lambda: not os.listdir(bridge.state_dir / "sandboxes"), "every folder to go")
    assert cgroups_of(ledger.sandbox) == []
