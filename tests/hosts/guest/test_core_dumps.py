"""Linux runs a piped core_pattern as the host's root, so no sandbox may set it off."""

import socket
from pathlib import Path

import pytest

import harness
from harness import run

CRASH = (
    "ulimit -c 0; ulimit -c unlimited; "
    "python -c 'import os, resource as r; r.setrlimit(r.RLIMIT_CORE, (0, 0)); os.abort()'"
)


@pytest.fixture
def dumps(tmp_path):
    """A file that gets the host name of each process that dumps core."""
    log, helper = tmp_path / "dumps", tmp_path / "helper"
    helper.write_text(f'#!/bin/sh\necho "$1" >>{log}\n')
    helper.chmod(0o755)
    pattern = Path("/proc/sys/kernel/core_pattern")
    before = pattern.read_text()
    pattern.write_text(f"|{helper} %h")
    # With a limit, a crash waits for the helper.
    Path("/proc/sys/kernel/core_pipe_limit").write_text("4")
    yield log
    pattern.write_text(before)


def test_a_crash_does_not_run_the_hosts_helper(sandbox, dumps):
    assert sandbox.shell(CRASH)[0] != 0
    assert sandbox.execute("import os; os.abort()").error
    run("sh", "-c", "kill -ABRT $$", check=False)
    assert dumps.read_text().split() == [socket.gethostname()]


def test_a_bridge_that_cannot_prevent_it_runs_no_code(dumps):
    with harness.Bridge("--preload", "none", wrapper=["prlimit", "--core=0:0"]) as bridge:
        reply = bridge.request("POST", "/sandboxes", {"templateID": "base"})
        assert "pipes core dumps" in reply.json["message"]
