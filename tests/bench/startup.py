"""From nothing to a first result, and what that leaves in memory."""

import statistics
import time

import harness
import ours
import peers
from measure import Bound, Row, private_mb, settle

IMPORTS = "import pandas as pd, matplotlib.pyplot as plt\n"
FIRST_CELL = IMPORTS + "6 * 7"
FIRST_CHART = IMPORTS + "plt.plot([1, 4, 2, 8]); plt.show()"


def first_result_ms(start, code, expected, count):
    samples = []
    for _ in range(count):
        settle()
        began = time.perf_counter()
        with start() as caller:
            assert expected in caller(code)
            samples.append((time.perf_counter() - began) * 1000)
    return statistics.median(samples)


def cold_ipykernel():
    return peers.kernel(peers.IPYKERNEL)


def rows():
    with ours.bridge() as bridge:
        for work, code, expected, target in (
            ("create, to a cell that imports pandas and pyplot", FIRST_CELL, "42", 40),
            ("create, to a first chart", FIRST_CHART, "Figure", 10),
        ):
            mine = first_result_ms(lambda: ours.caller(bridge), code, expected, 31)
            theirs = first_result_ms(cold_ipykernel, code, expected, 7)
            yield Row(work, mine, "cold ipykernel", theirs, target)

        with ours.caller(bridge) as http, cold_ipykernel() as peer:
            http(FIRST_CELL)
            peer(FIRST_CELL)
            processes = ours.sandbox_processes(http)
            # Lets the first checkpoint pass, so that its cost to the kernel is counted.
            time.sleep(2)
            mine, theirs = private_mb(processes()), private_mb([peer.process])
            yield Row("private memory of that sandbox", mine, "ipykernel", theirs, 12, "MB")

    with harness.Bridge() as bridge, peers.jupyter_server() as server:
        settle()
        mine, theirs = private_mb(ours.server_processes(bridge)), private_mb([server.process])
        yield Row("private memory of the idle server", mine, "Jupyter Server", theirs, 10, "MB")
        shared = private_mb(ours.keeper_processes(bridge))
        yield Bound("keeper and zygote, shared by a template's sandboxes", shared, None, "MB")
