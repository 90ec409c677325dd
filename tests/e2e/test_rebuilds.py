"""A rebuild that a caller asks for: the reply names the losses, and the first cell runs."""

import time

import pytest

from cellbridge import CodeInterpreter
from harness import Sandbox
from host import folder
from jupyter_clients import Channels
from lifetime_helpers import connect, hibernate, new, post, state
from mcp_clients import Conversation
from supervised import default_context, ending, wait_for_checkpoint

SQLITE = "import sqlite3; db = sqlite3.connect(':memory:'); x = 1"
# It saves, and only loading it shows that it is lost.
UNLOADABLE = (
    "class Broken:\n    def __reduce__(self): return int, ('no number',)\nbroken = Broken(); x = 1"
)
AFRESH = "starts afresh"


@pytest.fixture
def sandbox(bridge):
    with new(bridge) as light:
        yield light


def woken(sandbox):
    reply = hibernate(sandbox)
    connect(sandbox)
    return reply, sandbox


def forked(sandbox):
    (reply,) = post(sandbox, "fork").expect(201).json
    return reply, Sandbox(sandbox.bridge, reply["sandbox"])


def from_snapshot(sandbox):
    reply = post(sandbox, "snapshots").expect(201).json
    copy = new(sandbox.bridge, templateID=reply["snapshotID"])
    sandbox.bridge.request("DELETE", f"/templates/{reply['snapshotID']}").expect(204)
    return reply, copy


def names(rows):
    return sorted(row["name"] for row in rows)


@pytest.mark.parametrize("rebuild", [woken, forked, from_snapshot])
@pytest.mark.parametrize("before", ["running", "saved", "pause", "hibernate"])
def test_the_reply_names_the_losses_and_the_first_cell_runs(sandbox, rebuild, before):
    sandbox.run(f"{SQLITE}\n{UNLOADABLE}")
    if before == "saved":
        wait_for_checkpoint(sandbox)
    elif before != "running":
        post(sandbox, before).expect(200, 204)
    state_before = state(sandbox)
    reply, rebuilt = rebuild(sandbox)
    with rebuilt:
        assert names(reply["notKept"]) == ["broken", "db"]
        assert rebuilt is sandbox or state(sandbox) == state_before
        first = rebuilt.run("x + 1")
        told = ending(first)
        assert (first.text, told["variables"], told["restored_to"]) == ("2", "restored", 1)
        assert names(told["not_kept"]) == ["broken", "db"] and AFRESH in told["notice"]
        assert ending(rebuilt.run(""))["variables"] == "kept"


def test_a_fork_names_what_runs_on_only_in_its_parent(sandbox):
    sandbox.run(
        "import os, threading; threading.Timer(1000, print).start()\n"
        "os.system('sleep 1000 >/dev/null 2>&1 &')"
    )
    reply, copy = forked(sandbox)
    with copy:
        assert [row["reason"] for row in reply["notKept"]] == [
            "the context's threads and tasks do not go on",
            "1 background process was not copied",
        ]
    assert ending(sandbox.run(""))["variables"] == "kept"


def test_losses_past_the_end_of_a_list_are_counted(sandbox):
    sandbox.run("for n in range(3000): globals()[f'lazy{n}'] = (_ for _ in ())")
    reply, _ = woken(sandbox)
    *listed, marker = reply["notKept"]
    assert marker["reason"] == f"{3000 - len(listed)} more are not listed"
    told = ending(sandbox.run(""))
    assert told["not_kept_total"] == 3000 and "and 2950 more" in told["notice"]


def test_our_client_tells(bridge_env):
    with CodeInterpreter("base") as parent:
        parent.notebook.exec_cell(SQLITE)
        snapshot = parent.snapshot()
        bridge_env.request("DELETE", f"/templates/{snapshot.id}").expect(204)
        with parent.fork() as copy:
            assert [loss.name for loss in [*copy.not_kept, *snapshot.not_kept]] == ["db", "db"]
            first = copy.notebook.exec_cell("1 + 1")
            assert (first.text, first.variables) == ("2", "restored")
            assert AFRESH in first.to_llm() and "db" in first.to_llm()


def test_mcp_and_the_command_line_tell(bridge, sandbox):
    sandbox.run(SQLITE)
    forking = bridge.cli("fork", sandbox.id)
    copy_id = forking.stdout.strip()
    first = bridge.cli("exec", "--sandbox", copy_id, "-c", "x")
    bridge.cli("kill", copy_id)
    assert "not kept: db" in forking.stderr
    assert (first.stdout, AFRESH in first.stderr) == ("1\n", True)

    hibernate(sandbox)
    result = Conversation(bridge, sandbox.id).call("exec_cell", code="x")
    text = result["content"][0]["text"]
    assert not result["isError"] and "]\n1\n" in text and AFRESH in text


def test_a_jupyter_client_is_told_once_on_stderr(bridge, sandbox):
    sandbox.run("x = 1")
    woken(sandbox)
    with Channels(bridge, default_context(sandbox)) as channels:
        first, second = channels.execute("x"), channels.execute("x")
    assert first["execute_result"][0]["data"]["text/plain"] == "1"
    assert [(row["name"], AFRESH in row["text"]) for row in first["stream"]] == [("stderr", True)]
    assert "stream" not in second


def test_the_checkpoint_that_restored_arrays_map_is_not_held_against_the_disk_limit(bridge):
    with bridge.create(diskSizeMB=20) as sandbox:
        sandbox.run("import numpy as np; array = np.ones(50 << 17)")
        woken(sandbox)
        sandbox.run("import time")
        wait_for_checkpoint(sandbox)
        # Long enough for the measurement that the next are compared with, and for one of those.
        until = time.monotonic() + 4
        while time.monotonic() < until:
            sandbox.run("time.sleep(0.6)")
        assert sandbox.value("int(array.sum())") == 50 << 17
        assert "limit_exceeded" not in (folder(sandbox) / "supervisor.log").read_text()
