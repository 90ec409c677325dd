"""Many callers, many sandboxes and long lives. Every answer is checked."""

import contextlib
import itertools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import psutil

import harness
import host
import ours
import peers
from callers import HttpCaller
from cells import PEER, checked
from measure import Bound, Row, medians_in_turns, p99, private_mb, samples_ms, settle, timed_ms

SANDBOXES = 1000


def in_parallel(work, items, threads):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def ms_per_thousand(callers, cells_each):
    def work(caller):
        for number in range(cells_each):
            assert caller(f"{number} + 1") == str(number + 1)

    for caller in callers:
        caller("1")
    settle()
    elapsed = timed_ms(lambda: in_parallel(work, callers, len(callers)))
    return elapsed / (cells_each * len(callers)) * 1000


def throughput(bridge):
    with contextlib.ExitStack() as stack, peers.jupyter_server() as server:
        sandboxes = [stack.enter_context(ours.caller(bridge)) for _ in range(32)]
        kernels = [server.new_caller() for _ in range(32)]
        turns = [(ms_per_thousand(sandboxes, 500), ms_per_thousand(kernels, 50)) for _ in range(5)]
    mine, theirs = map(statistics.median, zip(*turns, strict=True))
    yield Row("1,000 cells, from 32 callers on 32 sandboxes", mine, PEER, theirs, 10)


def noisy_neighbour(bridge):
    with ours.caller(bridge) as quiet, bridge.create() as loud:
        cell = checked(quiet, "1+1", "2")
        before = p99(samples_ms(cell, 3000))

        def shout():
            body = {"code": "for _ in range(1000): print('x' * 100_000)"}
            for _ in range(5):
                _, response = bridge.open("POST", "/execute", body, loud.headers)
                assert sum(map(len, iter(lambda: response.read(2**18), b""))) > 10**8  # noqa: B023

        shouting = threading.Thread(target=shout)
        shouting.start()
        during = []
        while shouting.is_alive():
            during.append(timed_ms(cell))
    yield Bound(
        "what 100 MB of output adds to another sandbox's p99", p99(during) - before, 5, "ms"
    )


def long_life(bridge):
    counter = itertools.count()

    def cell_in(http):
        return lambda: http(f"value = {next(counter)}; value")

    with ours.caller(bridge) as old:
        processes = ours.sandbox_processes(old)

        def mb_after(count):
            samples_ms(cell_in(old), count)
            time.sleep(2)
            return private_mb(processes())

        early_mb, late_mb = mb_after(2000), mb_after(98_000)
        with ours.caller(bridge) as young:
            late_ms, early_ms = medians_in_turns([cell_in(old), cell_in(young)], 2000)
    yield Row("a context's 100,000th cell", late_ms, "a new context's", early_ms, 0.9)
    yield Bound("that sandbox's growth over those cells", late_mb - early_mb, 20, "MB")


def holdings(bridge):
    server = psutil.Process(bridge.process.pid)
    return {
        "descriptors": server.num_fds(),
        "processes": len(ours.keeper_processes(bridge)),
        "mounts": len(Path(f"/proc/{server.pid}/mountinfo").read_text().splitlines()),
        "cgroups": len(list(Path("/sys/fs/cgroup").rglob("cellbridge-*"))),
    }


def idle_percent(bridge, seconds=30):
    everyone = [psutil.Process(bridge.process.pid), *ours.keeper_processes(bridge)]

    def cpu_ns():
        stats = (path for each in everyone for path in Path(f"/proc/{each.pid}").glob("task/*"))
        return sum(int((path / "schedstat").read_text().split()[0]) for path in stats)

    before = cpu_ns()
    time.sleep(seconds)
    return (cpu_ns() - before) / 1e9 / seconds * 100


def crowd(bridge):
    def make(number):
        sandbox = bridge.create()
        sandbox.run(f"import pandas as pd; frame = pd.DataFrame({{'n': [{number}] * 1000}})")
        return sandbox

    def ask(first):
        with contextlib.closing(HttpCaller(bridge)) as http:
            for cell in range(first, 100_000, 64):
                number = cell % SANDBOXES
                http.use(sandboxes[number])
                assert http(f"print(frame.n[0] + {cell})") == f"{number + cell}\n"

    available = psutil.virtual_memory().available
    sandboxes = in_parallel(make, range(SANDBOXES), 4)
    folders = [host.files(each) for each in sandboxes]
    for folder in folders:
        saved = partial(folder.glob, "var/lib/cellbridge/checkpoints/*/*/variables")
        harness.wait_until(lambda: any(saved()), "a checkpoint", 600)  # noqa: B023
    time.sleep(5)
    used = (available - psutil.virtual_memory().available) / 2**30
    yield Bound("memory of 1,000 sandboxes, each with a DataFrame", used, 16, "GB")
    yield Bound("their use of one core while idle", idle_percent(bridge), 1, "%")
    seconds = timed_ms(lambda: in_parallel(ask, range(64), 64)) / 1000
    yield Bound("100,000 cells on them, from 64 callers", seconds, None, "s")
    in_parallel(harness.Sandbox.kill, sandboxes, 4)


def soak(bridge):
    def cycle(number):
        with ours.caller(bridge) as http:
            assert http(f"{number} * 2") == str(number * 2)

    server = [psutil.Process(bridge.process.pid)]
    settle()
    before, before_mb = holdings(bridge), private_mb(server)
    yield from crowd(bridge)
    seconds = timed_ms(lambda: in_parallel(cycle, range(2000), 4)) / 1000
    yield Bound("then 2,000 cycles of create, run and kill", seconds, None, "s")
    settle()
    left = sum(max(0, count - before[name]) for name, count in holdings(bridge).items())
    yield Bound("descriptors, processes, mounts and cgroups left by all that", left, 0, "")
    yield Bound("the server's growth over all that", private_mb(server) - before_mb, 4, "MB")


def rows():
    with ours.bridge("--max-sandboxes", 2 * SANDBOXES) as bridge:
        yield from throughput(bridge)
        yield from noisy_neighbour(bridge)
        yield from long_life(bridge)
        yield from soak(bridge)
