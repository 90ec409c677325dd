"""From nothing to a first result, and what that leaves in memory."""

import base64
import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

import analysis
import harness
import ours
import peers
from callers import WebSocketCaller
from cells import PEER
from measure import Bound, Row, private_mb, settle

IMPORTS = "import pandas as pd, matplotlib.pyplot as plt\n"
FIRST_CELL = IMPORTS + "6 * 7"
FIRST_CHART = IMPORTS + "plt.plot([1, 4, 2, 8]); plt.show()"
AT_ONCE = 100
# Two sandboxes make the zygote load a branch, which is ready for a later one.
BEFORE_A_BRANCH = 2

(SITE,) = harness.TEMPLATES.glob("data-analysis/current/root/opt/venv/lib/python*/site-packages")
# The tests' own Python lacks some of these libraries, so the peer borrows the template's.
WITH_LIBRARIES = f"import sys; sys.path.insert(0, {str(SITE)!r})\n"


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


def memory_mb(bridge, code, peers_code):
    with ours.caller(bridge) as http, cold_ipykernel() as peer:
        http(code)
        peer(peers_code)
        processes = ours.sandbox_processes(http)
        # Lets the first checkpoint pass, so that its cost to the kernel is counted.
        time.sleep(2)
        return private_mb(processes()), private_mb([peer.process])


def zygote_mb(bridge):
    """PSS, since what the zygote shares with its router and branches is private to none."""
    settle()
    total = 0
    for process in ours.keeper_processes(bridge):
        with contextlib.suppress(psutil.NoSuchProcess):  # the last sandbox may still be ending
            total += process.memory_full_info().pss
    return total / 2**20


def library_rows(name, code, target):
    code += "\nprint('done')"
    with ours.bridge() as bridge:
        at_rest = zygote_mb(bridge)
        first = first_result_ms(lambda: ours.caller(bridge), code, "done", 1)
        first_result_ms(lambda: ours.caller(bridge), code, "done", BEFORE_A_BRANCH)
        mine = first_result_ms(lambda: ours.caller(bridge), code, "done", 9)
        theirs = first_result_ms(cold_ipykernel, WITH_LIBRARIES + code, "done", 5)
        yield Row(f"create, to {name}", mine, "cold ipykernel", theirs, target)
        yield Row("the same, on a bridge that has not seen its imports", first, "the same", theirs)
        branch = zygote_mb(bridge) - at_rest
        mine, theirs = memory_mb(bridge, code, WITH_LIBRARIES + code)
        yield Row("private memory after that", mine, "ipykernel", theirs, 6, "MB")
        yield Bound("its branch of the zygote, shared", branch, None, "MB")


def analyse_in_sandbox(bridge):
    with ours.caller(bridge) as http:
        for code in analysis.CELLS:
            events = http.events(code)
            assert not any(event["type"] == "error" for event in events), events
        reply = http.sandbox.request("GET", f"/files?path=/home/user/{analysis.REPORT}")
        assert reply.expect(200).body.startswith(b"PK")
        return time.perf_counter()


def analyse_in_jupyter(server):
    port, token, kernel_id = server.new_kernel()
    with contextlib.closing(WebSocketCaller(port, token, kernel_id)) as caller:
        for code in (WITH_LIBRARIES + analysis.CELLS[0], *analysis.CELLS[1:]):
            contents = caller.contents(code)
            assert not any("ename" in content for content in contents), contents
        report = server.request(f"/api/contents/{analysis.REPORT}?format=base64&type=file")
        assert base64.b64decode(report["content"]).startswith(b"PK")
        return time.perf_counter()


def median_ms(work, count):
    """`work` gives the time at which it had its result, and then cleans up."""
    samples = []
    for _ in range(count):
        settle()
        began = time.perf_counter()
        samples.append((work() - began) * 1000)
    return statistics.median(samples)


def analysis_row():
    with ours.bridge() as bridge, peers.jupyter_server() as server:
        median_ms(lambda: analyse_in_sandbox(bridge), BEFORE_A_BRANCH)
        mine = median_ms(lambda: analyse_in_sandbox(bridge), 7)
        theirs = median_ms(lambda: analyse_in_jupyter(server), 5)
    return Row("an analysis of 20 cells, from create to the download", mine, PEER, theirs, 3)


def all_at_once(start):
    with contextlib.ExitStack() as stack:

        def one(_):
            assert stack.enter_context(start())(FIRST_CELL) == "42"

        with ThreadPoolExecutor(AT_ONCE) as pool:
            list(pool.map(one, range(AT_ONCE)))
        return time.perf_counter()


def at_once_row():
    with ours.bridge("--max-sandboxes", 2 * AT_ONCE) as bridge:
        mine = median_ms(lambda: all_at_once(lambda: ours.caller(bridge)), 5)
    # Ports that are picked for a hundred kernels at once would collide.
    theirs = median_ms(lambda: all_at_once(lambda: peers.kernel(peers.IPYKERNEL, ipc=True)), 1)
    return Row("100 creates at once, to the last result", mine, "100 cold ipykernels", theirs, 40)


def rows():
    with ours.bridge() as bridge:
        for work, code, expected, target in (
            ("create, to a cell that imports pandas and pyplot", FIRST_CELL, "42", 50),
            ("create, to a first chart", FIRST_CHART, "Figure", 10),
        ):
            mine = first_result_ms(lambda: ours.caller(bridge), code, expected, 31)
            theirs = first_result_ms(cold_ipykernel, code, expected, 7)
            yield Row(work, mine, "cold ipykernel", theirs, target)

        mine, theirs = memory_mb(bridge, FIRST_CELL, FIRST_CELL)
        yield Row("private memory of that sandbox", mine, "ipykernel", theirs, 12, "MB")

    for work in analysis.FIRST_CELLS:
        yield from library_rows(*work)
    yield analysis_row()
    yield at_once_row()

    with harness.Bridge() as bridge, peers.jupyter_server() as server:
        settle()
        mine, theirs = private_mb(ours.server_processes(bridge)), private_mb([server.process])
        yield Row("private memory of the idle server", mine, "Jupyter Server", theirs, 10, "MB")
        shared = zygote_mb(bridge)
        yield Bound("keeper and zygote, shared by a template's sandboxes", shared, None, "MB")
