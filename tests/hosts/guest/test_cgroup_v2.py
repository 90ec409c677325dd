"""Limits and pause on cgroup v2, under the service and for a user with a delegated scope."""

from pathlib import Path

from harness import wait_until
from host import cgroups_of
from lifetime_helpers import connect, post
from test_limits import (  # noqa: F401
    test_a_fork_storm_stops_at_the_limit_and_spares_the_others,
    test_pausing_stops_every_process,
    test_running_out_of_memory_ends_the_cell_and_not_the_sandbox,
    test_shared_memory_cannot_take_it_all,
)

# Undoes the pinning, which leaves the quota alone to hold two busy processes to one processor.
SPIN = """
import os, time
os.sched_setaffinity(0, {0, 1})
start = time.monotonic()
for _ in range(2):
    if os.fork() == 0:
        while time.monotonic() < start + 1:
            pass
        os._exit(0)
used = sum(usage.ru_utime + usage.ru_stime for *_, usage in (os.wait3(0), os.wait3(0)))
"""


def counter(sandbox, file, key):
    """The highest value in the cgroups that are the sandbox's."""
    paths = [path for top in cgroups_of(sandbox) for path in Path(top).rglob(file)]
    rows = [line.split() for path in paths for line in path.read_text().splitlines()]
    return max(int(value) for name, value in rows if name == key)


def test_the_host_has_cgroup_v2_alone():
    assert len(Path("/proc/self/cgroup").read_text().splitlines()) == 1
    assert "memory" in Path("/sys/fs/cgroup/cgroup.controllers").read_text()


def test_linux_itself_enforces_a_callers_memory_limit(bridge):
    with bridge.create(memoryMB=128) as sandbox:
        error = sandbox.execute("held = b'x' * 200 * 2**20").error
        assert error["name"] == "OutOfMemory" and "128" in error["value"]
        assert counter(sandbox, "memory.events", "oom_kill") >= 1
        assert sandbox.value("1 + 1") == 2


def test_code_that_undoes_its_pinning_gets_no_more_processor_time(bridge):
    with bridge.create(cpuCount=1) as sandbox:
        assert sandbox.value("used / (time.monotonic() - start)", SPIN) < 1.2
        assert counter(sandbox, "cpu.stat", "nr_throttled") > 0


def test_a_pause_is_exact_and_a_paused_sandbox_goes_with_its_cgroups(sandbox):
    sandbox.run("numbers = (n for n in range(9)); next(numbers)")
    post(sandbox, "pause").expect(204)
    assert counter(sandbox, "cgroup.events", "frozen") == 1
    connect(sandbox)
    assert sandbox.value("next(numbers)") == 1
    post(sandbox, "pause").expect(204)
    sandbox.kill()
    wait_until(lambda: not cgroups_of(sandbox), "the cgroups to go")
