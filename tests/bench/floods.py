"""What one team's flood adds to the slowest hundredth of another team's calls."""

import contextlib
import json
import multiprocessing
import time

import ours
from callers import HttpCaller
from measure import Bound, p99, settle, timed_ms
from teams import new_team

CALLERS = 32
SANDBOXES = 8
LIMIT_MS = 10
LONGEST_FLOOD_S = 60


def flood(team, sandboxes, begun, ended):
    """Keeps a request open on each of many connections, at little cost to this process."""
    callers = [
        HttpCaller(team, sandboxes[i % SANDBOXES] if sandboxes else None) for i in range(CALLERS)
    ]
    request = (
        ("/execute", b'{"code": "1 + 1"}')
        if sandboxes
        else ("/sandboxes", b'{"timeout": 1, "autoPause": false}')
    )
    for caller in callers:
        caller.send(*request, "application/json")
    deadline = time.monotonic() + LONGEST_FLOOD_S
    while not ended.is_set() and time.monotonic() < deadline:
        for caller in callers:
            caller.read_reply()
            caller.send(*request, "application/json")
        begun.set()
    for caller in callers:
        caller.read_reply()


@contextlib.contextmanager
def flooded(team, sandboxes=None):
    processes = multiprocessing.get_context("fork")
    begun, ended = processes.Event(), processes.Event()
    flooder = processes.Process(target=flood, args=(team, sandboxes, begun, ended))
    flooder.start()
    try:
        assert begun.wait(LONGEST_FLOOD_S)
        yield
        assert flooder.is_alive()
    finally:
        ended.set()
        flooder.join()


def paced(action, count, pause_s):
    return [time.sleep(pause_s) or action() for _ in range(count)]


def rows():
    with ours.bridge() as bridge:
        calm, loud = new_team(bridge), new_team(bridge)
        sandboxes = [loud.create() for _ in range(SANDBOXES)]
        for each in sandboxes:
            each.run("1")
        with ours.caller(calm) as http:

            def create():
                made = []
                with contextlib.closing(HttpCaller(calm)) as creator:
                    taken = timed_ms(lambda: made.append(creator.post("/sandboxes", {})))
                calm.request("DELETE", f"/sandboxes/{json.loads(made[0])['sandboxID']}").expect(204)
                return taken

            def measure():
                cells = paced(lambda: timed_ms(lambda: http("1 + 1")), 1000, 0.002)
                return {"cell": p99(cells), "create": p99(paced(create, 100, 0.02))}

            http("1")
            settle()
            alone = measure()
            for kind, targets in (("cells", sandboxes), ("creates", None)):
                with flooded(loud, targets):
                    beside = measure()
                for call, figure in beside.items():
                    work = f"added to a {call}'s p99 by another team's flood of {kind}"
                    yield Bound(work, max(figure - alone[call], 0), LIMIT_MS, "ms")
