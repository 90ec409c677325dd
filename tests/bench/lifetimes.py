"""Pausing, hibernating, forking and restarting."""

import contextlib
import json
import signal
import statistics
import time

import harness
import ours
from callers import HttpCaller
from cells import checked
from measure import Row, in_turns, p99, settle, timed_ms
from startup import FIRST_CELL, cold_ipykernel, first_result_ms

ROWS = 2_500_000
MAKE = f"import numpy as np, pandas as pd; frame = pd.DataFrame(np.random.rand({ROWS}, 5))"
USE = "len(frame)"
SAVE = "import dill\nwith open('frame.pkl', 'wb') as file: dill.dump(frame, file)"
LOAD = f"import dill\nwith open('frame.pkl', 'rb') as file: frame = dill.load(file)\n{USE}"


def wake_ms(bridge, http, control, how):
    samples = []
    for _ in range(9):
        bridge.request("POST", f"{http.sandbox.path}/{how}", {}).expect(200, 204)
        settle()
        began = time.perf_counter()
        control.post(f"{http.sandbox.path}/connect", {"timeout": 0})
        assert http(USE) == str(ROWS)
        samples.append((time.perf_counter() - began) * 1000)
    return statistics.median(samples)


@contextlib.contextmanager
def forked(bridge, parent, after=lambda: None):
    after()
    with contextlib.closing(HttpCaller(bridge)) as http:
        [copy] = json.loads(http.post(f"{parent.path}/fork", {"count": 1}))
        with harness.Sandbox(bridge, copy["sandbox"]) as sandbox:
            http.use(sandbox)
            yield http


def sleeping_and_forking(bridge):
    with cold_ipykernel() as peer:
        peer(MAKE)
        saving = statistics.median(timed_ms(lambda: peer(SAVE)) for _ in range(3))
    loading = first_result_ms(cold_ipykernel, LOAD, str(ROWS), 5)
    creation = first_result_ms(lambda: ours.caller(bridge), FIRST_CELL, "42", 15)
    with ours.caller(bridge) as http, contextlib.closing(HttpCaller(bridge)) as control:
        http(MAKE)
        resume = wake_ms(bridge, http, control, "pause")
        yield Row("resume from pause, to a result", resume, "a new sandbox", creation, 4)
        wake = wake_ms(bridge, http, control, "hibernate")
        yield Row("wake from hibernation, to a result", wake, "ipykernel and dill", loading, 10)
        fork = first_result_ms(lambda: forked(bridge, http.sandbox), USE, str(ROWS), 9)
        yield Row("fork, to a result in the copy", fork, "ipykernel and dill", saving + loading, 5)
        # Only the first fork after a cell saves the variables and checks that they load.
        fork = first_result_ms(
            lambda: forked(bridge, http.sandbox, after=lambda: http(USE)), USE, str(ROWS), 5
        )
        yield Row("the same, just after a cell", fork, "ipykernel and dill", saving + loading)


def checkpoint_cost(bridge):
    with ours.caller(bridge) as saved, ours.caller(bridge, autoCheckpoint=False) as unsaved:
        for each in (saved, unsaved):
            each(MAKE)
        # Long enough for several checkpoints to fall among the cells.
        on, off = in_turns([checked(each, "1+1", "2") for each in (saved, unsaved)], 50_000)
    medians = statistics.median(on), statistics.median(off)
    yield Row("warm `1+1` with checkpoints, median", medians[0], "without", medians[1], 0.91)
    yield Row("warm `1+1` with checkpoints, p99", p99(on), "without", p99(off))


def restart(bridge):
    sandboxes = [bridge.create() for _ in range(200)]
    for sandbox in sandboxes:
        sandbox.run("kept = 42")
    samples = []
    for _ in range(5):
        settle()
        bridge.signal(signal.SIGKILL)
        began = time.perf_counter()
        bridge.start()
        assert sandboxes[-1].run("kept").text == "42"
        samples.append((time.perf_counter() - began) * 1000)
    settle()
    peer = first_result_ms(cold_ipykernel, "6 * 7", "42", 5)
    work = "restart the server with 200 sandboxes, to a result"
    yield Row(work, statistics.median(samples), "cold ipykernel", peer, 1)


def rows():
    with ours.bridge() as bridge:
        yield from sleeping_and_forking(bridge)
        yield from checkpoint_cost(bridge)
        yield from restart(bridge)
