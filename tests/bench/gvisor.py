"""Sandboxes under gVisor. Nothing is started ahead of a request but the template's snapshot."""

import contextlib
import os
import signal
import statistics
import subprocess
import sys
import time

import psutil

import harness
import host
import ours
import peers
from callers import HttpCaller
from cells import COMPUTE, PEER, TIMER, checked
from lifetimes import LOAD, MAKE, ROWS, SAVE, USE, wake_ms
from measure import Bound, Row, medians_in_turns, settle, timed_ms
from startup import IMPORTS, cold_ipykernel, first_result_ms

SLEEPERS = int(os.environ.get("BENCH_SLEEPERS", 200))
PANDAS_CELL = IMPORTS + "int(pd.Series([40, 2]).sum())"
SYSTEM_CALLS = {
    "20,000 `stat` calls": "for _ in range(20_000): __import__('os').stat('/usr/bin/env')",
    "starting 20 processes": "for _ in range(20): __import__('subprocess').run('/bin/true')",
    "writing and deleting 500 small files": (
        "for n in range(500): open(f'{n}.txt', 'w').write('x'); __import__('os').unlink(f'{n}.txt')"
    ),
}


def proportional_mb(sandbox):
    shim = host.shim_pid(sandbox)
    processes = map(psutil.Process, [shim, *host.descendants(shim)])
    return sum(process.memory_full_info().pss for process in processes) / 2**20


def starting(bridge):
    mine = first_result_ms(lambda: ours.caller(bridge), PANDAS_CELL, "42", 7)
    theirs = first_result_ms(cold_ipykernel, PANDAS_CELL, "42", 3)
    yield Row("gVisor: create, to a pandas result", mine, "cold ipykernel", theirs, 4)
    with contextlib.ExitStack() as stack:
        callers = [stack.enter_context(ours.caller(bridge)) for _ in range(4)]
        for each in callers:
            each(PANDAS_CELL)
        time.sleep(2)
        size = statistics.mean(proportional_mb(each.sandbox) for each in callers)
    yield Bound("gVisor: memory of each of four such sandboxes (PSS)", size, None, "MB")


def running(bridge):
    with ours.caller(bridge, autoCheckpoint=False) as http:
        for work, statement in (COMPUTE | SYSTEM_CALLS).items():
            script = TIMER.format(statement)
            plain = subprocess.check_output(
                [sys.executable, "-c", script], env=peers.ENV, cwd=peers.ENV["HOME"]
            )
            target = 0.9 if work in COMPUTE else None
            yield Row(f"gVisor: {work}", float(http(script)), "plain Python", float(plain), target)
    with (
        ours.caller(bridge) as http,
        peers.jupyter_server() as server,
        contextlib.closing(server.new_caller()) as peer,
    ):
        mine, theirs = medians_in_turns([checked(each, "1+1", "2") for each in (http, peer)], 500)
    yield Row("gVisor: warm `1+1`, median", mine, PEER, theirs, 4)


def waking(bridge):
    with cold_ipykernel() as peer:
        peer(MAKE)
        peer(SAVE)
    loading = first_result_ms(cold_ipykernel, LOAD, str(ROWS), 3)
    with ours.caller(bridge) as http, contextlib.closing(HttpCaller(bridge)) as control:
        http(MAKE)
        wake = wake_ms(bridge, http, control, "hibernate")
        http(USE)
        saving = timed_ms(lambda: control.post(f"{http.sandbox.path}/hibernate", {}))
    work = "gVisor: wake with a 100 MB DataFrame, to a result"
    yield Row(work, wake, "ipykernel and dill", loading, 2)
    yield Bound("gVisor: hibernating that sandbox", saving, None, "ms")


def sleepers(bridge):
    """Each has run, and has saved memory of its own."""
    parent = bridge.create(templateID="base")
    parent.run("numbers = (n for n in range(9))")
    bridge.request("POST", f"{parent.path}/hibernate", {}).expect(200)
    sandboxes = []
    for _ in range(SLEEPERS):
        [row] = bridge.request("POST", f"{parent.path}/fork", {"timeout": 0}).expect(201).json
        sandboxes.append(harness.Sandbox(bridge, row["sandbox"]))
        bridge.request("POST", f"{sandboxes[-1].path}/hibernate", {}).expect(200)
    size = sum(proportional_mb(each) for each in sandboxes if host.shim_pid(each))
    yield Bound(f"gVisor: memory of {SLEEPERS} hibernated sandboxes", size, 0, "MB")
    samples = []
    for _ in range(3):
        settle()
        bridge.signal(signal.SIGKILL)
        samples.append(timed_ms(bridge.start))
    bridge.request("POST", f"{sandboxes[-1].path}/connect", {}).expect(201)
    assert sandboxes[-1].run("next(numbers)").text == "0"
    yield Bound("gVisor: restarting the server with them", statistics.median(samples), 1000, "ms")


def rows():
    with ours.bridge("--isolation", "gvisor") as bridge:
        for part in (starting, running, waking, sleepers):
            yield from part(bridge)
