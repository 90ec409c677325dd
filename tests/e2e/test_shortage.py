"""A host that runs short hibernates parked sandboxes, and their next cells hear of it."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import Bridge, wait_until
from host import CGROUPS, CHECKPOINTS
from lifetime_helpers import LIGHT, SLEEPER, await_state, connect, fork, info, new, post, state
from supervised import ending


def parked(bridge, code="x = 1", **fields):
    sandbox = new(bridge, **fields)
    sandbox.run(code)
    post(sandbox, "park").expect(200)
    return sandbox


def restart(bridge):
    bridge.signal(signal.SIGKILL)
    bridge.start()


def test_the_longest_parked_makes_way_and_its_next_cell_is_told_once(start_bridge):
    bridge = start_bridge(*LIGHT, "--max-sandboxes", 4)
    paused, claimed = new(bridge), parked(bridge)
    post(paused, "pause").expect(204)
    post(claimed, "pause").expect(409)
    made_first = new(bridge)
    longest = parked(bridge, f"x = 1; numbers = (n for n in ()); {SLEEPER}")
    post(made_first, "park").expect(200)
    asleep_since = info(longest)["endAt"]
    restart(bridge)
    assert state(longest) == "paused"

    newcomer = new(bridge)
    assert [state(each) for each in (paused, claimed, made_first)] == ["paused"] * 3
    assert (state(longest), info(longest)["endAt"]) == ("hibernated", asleep_since)
    restart(bridge)
    connect(longest).expect(201)
    assert state(made_first) == "hibernated"
    bridge.request("POST", "/sandboxes", {"templateID": "base"}).expect(429)

    told = longest.execute("x = 2").error
    assert (told["name"], told["variables"]) == ("ContextRestored", "restored")
    for words in ("short of places", "1 background process", "numbers", "starts afresh"):
        assert words in told["value"]
    restart(bridge)
    after = longest.run("x")
    assert (after.text, ending(after)["variables"]) == ("1", "kept")

    # Nothing of this one was rebuilt, as no cell had run in it.
    newcomer.kill()
    connect(made_first)
    assert ending(made_first.run(""))["variables"] == "kept"


def test_a_fork_of_a_sandbox_that_made_way_names_the_losses_and_runs(start_bridge):
    bridge = start_bridge(*LIGHT, "--max-sandboxes", 1)
    parent = parked(bridge, "x = 1; numbers = (n for n in ())")
    new(bridge).kill()
    (row,) = post(parent, "fork").expect(201).json
    assert [loss["name"] for loss in row["notKept"]] == ["numbers"]
    bridge.request("DELETE", f"/sandboxes/{row['sandbox']['sandboxID']}").expect(204)
    with fork(parent)[0] as copy:
        assert ending(copy.run("x"))["variables"] == "restored"
    connect(parent)
    assert parent.execute("").error["name"] == "ContextRestored"


def test_a_sandbox_that_cannot_be_saved_stays_whole_and_the_next_makes_way(start_bridge):
    bridge = start_bridge(*LIGHT, "--max-sandboxes", 2)
    stuck = parked(bridge, f"x = 1\n!mkdir -p {CHECKPOINTS} && chmod -R a-w {CHECKPOINTS}")
    other = parked(bridge)
    with new(bridge):
        assert (state(stuck), state(other)) == ("paused", "hibernated")
        bridge.request("POST", "/sandboxes", {"templateID": "base"}).expect(429)
    connect(stuck)
    assert ending(stuck.run("x"))["variables"] == "kept"


def test_a_crowd_of_creates_waits_for_places_and_descriptors_bound_those(start_bridge):
    bridge = start_bridge(*LIGHT, wrapper=["prlimit", "--nofile=316"])
    assert b"\ncellbridge_places 20\n" in bridge.request("GET", "/metrics").body
    # Without root, that limit also bounds the descriptors queued for a zygote that is loading.
    with new(bridge) as first:
        first.run("1")
    with ThreadPoolExecutor(8) as pool:
        crowd = list(pool.map(lambda _: post(new(bridge), "park").expect(200), range(60)))
    assert len(crowd) == len(bridge.sandbox_ids()) == 60
    wait_until(lambda: b"places_taken 19\n" in bridge.request("GET", "/metrics").body)


def own_cgroup(controller):
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    paths = {names: path.lstrip("/") for _, names, path in lines}
    return CGROUPS / controller / paths[controller] if controller in paths else CGROUPS / paths[""]


@contextmanager
def bridge_in_cgroup(controller, limits):
    """Whichever of those files this version of cgroups has gets its number."""
    group = own_cgroup(controller) / "cellbridge-test-shortage"
    group.mkdir(exist_ok=True)
    try:
        (name,) = [name for name in limits if (group / name).exists()]
        (group / name).write_text(str(limits[name]))
        enter = f'echo $$ > {group}/cgroup.procs && exec "$@"'
        bridge = Bridge(*LIGHT)
        plain = bridge.command
        bridge.command = ["sh", "-c", enter, "sh", *plain]
        with bridge:
            yield bridge
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
        for leaf in group.glob("cellbridge-*"):
            leaf.rmdir()
        group.rmdir()


@pytest.mark.full
def test_a_bridge_sizes_itself_by_its_own_cgroup():
    limits = dict.fromkeys(["memory.max", "memory.limit_in_bytes"], 1 << 30)
    with bridge_in_cgroup("memory", limits) as bridge:
        assert b"cellbridge_places 128\n" in bridge.request("GET", "/metrics").body
        assert bridge.request("GET", new(bridge).path).json["memoryMB"] == 512
        refusal = bridge.request("POST", "/sandboxes", {"memoryMB": 1025}).expect(400)
        assert b"this host has 1024" in refusal.body


@pytest.mark.full
@pytest.mark.parametrize(
    ("resource", "controller", "limits", "code"),
    [
        (
            "memory",
            "memory",
            dict.fromkeys(["memory.max", "memory.limit_in_bytes"], 900 << 20),
            "x = 1; ballast = b'x' * (60 << 20)",
        ),
        ("processes", "pids", {"pids.max": 400}, "x = 1\n" + f"{SLEEPER}\n" * 20),
    ],
    ids=["memory", "processes"],
)
def test_forgotten_sandboxes_never_fill_the_bridges_own_cgroup(resource, controller, limits, code):
    with bridge_in_cgroup(controller, limits) as bridge:
        paused = new(bridge)
        paused.run(code)
        post(paused, "pause").expect(204)
        forgotten = [parked(bridge, code) for _ in range(25)]
        await_state(forgotten[0], "hibernated")
        assert (state(paused), state(forgotten[-1])) == ("paused", "paused")
        connect(paused)
        assert ending(paused.run("x"))["variables"] == "kept"
        connect(forgotten[0])
        assert f"short of {resource}" in forgotten[0].execute("").error["value"]
        assert forgotten[0].run("x").text == "1"
