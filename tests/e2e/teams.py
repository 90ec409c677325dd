"""A bridge as a team sees it."""

import copy
import secrets

import pytest

from harness import Bridge
from lifetime_helpers import LIGHT


def with_key(bridge, team, **fields):
    """The same bridge, called with a new key of that team. `operator` is the original."""
    key = bridge.request("POST", "/keys", {"team": team} | fields).expect(201).json
    view = copy.copy(bridge)
    view.api_key, view.key_id, view.team, view.operator = key["key"], key["keyID"], team, bridge
    return view


def new_team(bridge, **rules):
    name = f"team-{secrets.token_hex(4)}"
    bridge.request("POST", "/teams", {"name": name} | rules).expect(201)
    return with_key(bridge, name)


def change_rules(team, **rules):
    return team.operator.request("PATCH", f"/teams/{team.team}", rules).expect(200).json


def revoke(team):
    team.operator.request("DELETE", f"/keys/{team.key_id}").expect(204)


def delete_team(team):
    team.operator.request("DELETE", f"/teams/{team.team}?force=true").expect(204)


def get(bridge, path):
    return bridge.request("GET", path).expect(200).json


def mcp(bridge, code, query="sandbox=notes", **arguments):
    params = {"name": "exec_cell", "arguments": {"code": code} | arguments}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    return bridge.request("POST", f"/mcp?template=base&{query}", body).expect(200).json["result"]


def new_volume(bridge, name="data", size_mb=8):
    return bridge.request("POST", "/volumes", {"name": name, "sizeMB": size_mb})


@pytest.fixture(scope="module")
def bridge():
    """Teams are never forgotten, so they stay off the bridge that other tests share."""
    with Bridge(*LIGHT) as started:
        yield started


@pytest.fixture
def make_team(bridge):
    """Makes teams that are deleted, with all that they own, after the test."""
    made = []
    yield lambda **rules: made.append(new_team(bridge, **rules)) or made[-1]
    for team in made:
        delete_team(team)
