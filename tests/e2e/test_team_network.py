"""A team's network policy, judged by what the listeners of a private world receive."""

import signal

import pytest

from lifetime_helpers import connect, fork, hibernate, new, set_network
from network_world import OTHER_PUBLIC, PORT, PUBLIC
from teams import change_rules, get, new_team
from test_network import PROBES, bridge, reached, world  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.full

BOTH = (PUBLIC, OTHER_PUBLIC)


def test_callers_can_only_narrow_their_teams_policy(bridge, reached):
    team = new_team(bridge, network={"allowOut": [PUBLIC]})
    sandbox = new(team, network={"allowOut": ["0.0.0.0/0"]})
    assert reached(sandbox, *BOTH) == [PUBLIC]
    assert reached(new(new_team(bridge)), *BOTH) == list(BOTH)
    set_network(sandbox, allowOut=[OTHER_PUBLIC], denyOut=["0.0.0.0/0"])
    assert reached(sandbox, *BOTH) == []
    set_network(sandbox)
    assert reached(fork(sandbox)[0], *BOTH) == [PUBLIC]
    bridge.signal(signal.SIGKILL)
    bridge.start()
    team.port = bridge.port
    assert reached(sandbox, *BOTH) == [PUBLIC]


def test_a_new_policy_reaches_running_and_sleeping_sandboxes(bridge, reached):
    team = new_team(bridge)
    running, asleep = new(team), new(team)
    hibernate(asleep)
    change_rules(team, network={"denyOut": [PUBLIC]})
    connect(asleep)
    assert reached(running, *BOTH) == reached(asleep, *BOTH) == [OTHER_PUBLIC]
    change_rules(team, network=None)
    assert reached(running, *BOTH) == list(BOTH)


def test_bytes_out_and_refusals_outlive_the_sandbox(bridge):
    team = new_team(bridge, network={"allowOut": [PUBLIC]})
    with new(team) as sandbox:
        calls = f"[udp({PUBLIC!r}, bytes(1000)), answers(tcp, {OTHER_PUBLIC!r})]"
        assert sandbox.value(calls, PROBES) == [True, False]
    assert get(team, "/usage")[0]["bytesOut"] == 1000
    rows = get(team, f"/audit?sandboxID={sandbox.id}")
    (refusal,) = (row["detail"] for row in rows if row["action"] == "connection refused")
    assert f"{OTHER_PUBLIC} port {PORT}" in refusal
