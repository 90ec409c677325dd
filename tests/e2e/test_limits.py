"""Memory, processor and process limits, with cgroups and on a host that gives none."""

from pathlib import Path

import pytest

import harness
from host import CGROUPS, files, find
from lifetime_helpers import post

MEMORY_MB = 256


@pytest.fixture(scope="module")
def bridge(ordinary_user):
    limits = ["--default-memory-mb", MEMORY_MB, "--default-cpu-count", 1, "--max-processes", 64]
    with harness.Bridge(*limits, ordinary_user=ordinary_user) as started:
        yield started


def test_running_out_of_memory_ends_the_cell_and_not_the_sandbox(sandbox):
    sandbox.run("open('kept', 'w').write('yes')")
    hog = f"import time; held = [b'x' * 2**20 for _ in range({2 * MEMORY_MB})]; time.sleep(60)"
    error = sandbox.execute(hog).error
    assert error["name"] == "OutOfMemory"
    assert str(MEMORY_MB) in error["value"]
    assert sandbox.value("open('kept').read()") == "yes"


def test_shared_memory_cannot_take_it_all(sandbox):
    code, output = sandbox.shell(f"head -c {MEMORY_MB}M /dev/zero > /dev/shm/filler")
    assert code != 0 and "No space left" in output


@pytest.mark.namespaces
def test_terminals_cannot_take_the_hosts_pool(sandbox):
    opening = """
import contextlib, os
terminals = []
with contextlib.suppress(OSError):
    for _ in range(140):
        terminals.append(os.open('/dev/ptmx', os.O_RDWR | os.O_NOCTTY))
"""
    assert sandbox.value("len(terminals)", opening) == 128


def test_libraries_see_the_processors_that_they_were_given(sandbox):
    counts = "[os.cpu_count(), len(os.sched_getaffinity(0)), *threads]"
    setup = "import os, numpy, threadpoolctl\n"
    setup += "threads = [pool['num_threads'] for pool in threadpoolctl.threadpool_info()]"
    assert set(sandbox.value(counts, setup)) == {1}
    assert sandbox.shell("nproc") == (0, "1")


def test_a_fork_storm_stops_at_the_limit_and_spares_the_others(bridge, sandbox):
    storm = """
import subprocess
children = []
try:
    for _ in range(500):
        children.append(subprocess.Popen(['sleep', '600']))
except BlockingIOError:
    pass
"""
    assert 16 < sandbox.value("len(children)", storm) < 64
    with bridge.create() as other:
        assert other.shell("echo fine") == (0, "fine")
    assert sandbox.value("1 + 1") == 2


def test_pausing_stops_every_process(bridge, sandbox):
    log = files(sandbox) / "tmp/ticks"
    ticker = "while :; do echo >> /tmp/ticks; sleep 0.01; done"
    sandbox.run(f"import subprocess; subprocess.Popen({ticker!r}, shell=True);")
    harness.wait_until(log.exists, "the ticker")
    post(sandbox, "pause").expect(204)
    ticks = log.stat().st_size
    with bridge.create() as other:
        other.run("import time; time.sleep(0.1)")
    assert log.stat().st_size == ticks
    post(sandbox, "connect").expect(201)
    harness.wait_until(lambda: log.stat().st_size > ticks, "the ticker to go on")


@pytest.mark.full
@pytest.mark.namespaces
def test_the_cgroups_hold_the_limits_and_go_with_the_sandbox(start_bridge):
    def setting(*names):
        files = [folder / name for folder in cgroups for name in names]
        (value,) = [int(file.read_text().split()[0]) for file in files if file.exists()]
        return value

    with start_bridge("--max-processes", 99).create(cpuCount=1, memoryMB=MEMORY_MB) as sandbox:
        cgroups = find(CGROUPS, f"cellbridge-{sandbox.id}")
        assert setting("cpu.max", "cpu.cfs_quota_us") == 100_000
        assert setting("pids.max") == 99
        # Under v1 the figure is for memory and swap together.
        assert setting("memory.swap.max", "memory.memsw.limit_in_bytes") in (0, MEMORY_MB << 20)
    harness.wait_until(lambda: not any(map(Path.exists, cgroups)), "the cgroups to go")


@pytest.mark.namespaces
def test_no_process_can_change_the_limit_that_keeps_core_dumps_from_the_host(sandbox):
    attempts = """
import os, resource, subprocess
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
shell = subprocess.getoutput('ulimit -c 0 && grep core /proc/self/limits')
"""
    seen = "[resource.getrlimit(resource.RLIMIT_CORE), shell.split()[4:6]]"
    assert sandbox.value(seen, attempts) == [[1, 1], ["1", "1"]]
