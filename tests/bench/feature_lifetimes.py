"""Hibernating, waking and forking with mixed variables, and the lists that the console reads."""

import contextlib
from functools import partial

import ours
from feature_inputs import mixed_table, ragged_lines
from feature_trials import SEED, WITH_INPUTS, compare, teams
from lifetime_helpers import connect, fork, hibernate, new
from measure import timed
from startup import cold_ipykernel
from teams import get

PEER = "ipykernel and dill"
MAKE = "frame, records = mixed_table(SEED, {0}), nested_records(SEED, {0})"
USE = "print(frame.count7.sum(), records[-1]['text'], end='')"
SAVE = "import dill\nwith open('state.pkl', 'wb') as file: dill.dump((frame, records), file)"
LOAD = "import dill\nwith open('state.pkl', 'rb') as file: frame, records = dill.load(file)\n"


def answer(count):
    return f"{mixed_table(SEED, count).count7.sum()} {ragged_lines(SEED, count)[-1]}"


def sleep_and_wake(sandbox):
    assert hibernate(sandbox)["notKept"] == []
    connect(sandbox)
    return sandbox, sandbox.run(USE).stdout


def fork_and_use(sandbox):
    (copy,) = fork(sandbox)
    return copy, copy.run(USE).stdout


def moving(move, team, count):
    """Each time just after a cell, so that the variables have to be saved."""
    wanted = answer(count)
    with team.create() as sandbox:
        sandbox.run(WITH_INPUTS + MAKE.format(count))
        while True:
            sandbox.run("records[0]['id'] += 1")
            taken_ms, (used, text) = timed(partial(move, sandbox))
            assert text == wanted
            if used is not sandbox:
                used.kill()
            yield taken_ms


def with_dill(kernel, count):
    def save_and_load():
        assert kernel(SAVE) == ""
        return stack.enter_context(cold_ipykernel())(LOAD + USE)

    wanted = answer(count)
    assert kernel(WITH_INPUTS + MAKE.format(count)) == ""
    while True:
        with contextlib.ExitStack() as stack:
            taken_ms, text = timed(save_and_load)
        assert text == wanted
        yield taken_ms


def history(team, count):
    def read():
        cells = http.sandbox.request("GET", f"/executions?limit={count}").json
        notebook = http.sandbox.request("GET", f"/contexts/{context}/notebook").json
        return cells, notebook["cells"], get(team, f"/audit?sandboxID={http.sandbox.id}&limit=50")

    with ours.caller(team, templateID="base") as http:
        for line in ragged_lines(SEED, count):
            http(f"print({line!r})")
        (context,) = (each["id"] for each in http.sandbox.request("GET", "/contexts").json)
        while True:
            taken_ms, lists = timed(read)
            assert list(map(len, lists)) == [count, count, 50], list(map(len, lists))
            yield taken_ms


def overview(team, count):
    def read():
        listed = [row["sandboxID"] for row in get(team, "/v2/sandboxes?limit=100")]
        get(team, "/usage?period=day")
        return listed, get(team, f"/sandboxes/metrics?sandbox_ids={','.join(listed)}")["sandboxes"]

    with contextlib.ExitStack() as stack:
        ids = {stack.enter_context(new(team)).id for _ in range(count)}
        while True:
            taken_ms, (listed, measured) = timed(read)
            assert set(listed) == set(measured) == ids
            yield taken_ms


def rows():
    with teams() as both:
        with cold_ipykernel() as kernel:
            for work, move in {
                "hibernate and wake with {} rows and records, to a result": sleep_and_wake,
                "fork with {} rows and records, to a result": fork_and_use,
            }.items():
                trial = partial(moving, move)
                yield from compare(work, 3000, trial, both, (PEER, with_dill, kernel), count=1)
        yield from compare("the console: {} cells, their notebook and audit", 50, history, both)
        yield from compare("the console: {} sandboxes, their metrics and usage", 2, overview, both)
