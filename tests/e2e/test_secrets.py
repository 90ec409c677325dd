"""The secrets API and the options that use it. test_egress_secrets.py follows them to the wire."""

import signal

import pytest
from e2b import Secret, SecretNotFoundException

from cellbridge import Bridge
from harness import BINARY, run
from lifetime_helpers import LIGHT, info, new
from teams import bridge, get, make_team  # noqa: F401

# ruff: noqa: F811


def rules_with(**headers):
    return {"rules": {"api.test": [{"transform": {"headers": headers}}]}}


def create(bridge, **fields):
    return bridge.request("POST", "/secrets", {"name": "key", "value": "a value"} | fields)


def order(bridge, network):
    return bridge.request("POST", "/sandboxes", {"templateID": "base", "network": network})


def test_e2bs_sdk_manages_secrets(bridge_env):
    first = Secret.create("First", "one", {"use": "tests"})
    assert (first.name, first.version, first.metadata) == ("first", 1, {"use": "tests"})
    assert first.secret_id.startswith("sec_") and Secret.fill(first) == Secret.fill("first")
    updated = Secret.update("FIRST", "two")
    assert (updated.version, updated.metadata) == (2, first.metadata)
    assert Secret.update(first.secret_id, "three", {}).metadata == {}
    hidden = Secret.create("hidden", "four", randomized_placeholder=True)
    assert Secret.get_info("hidden").placeholder == Secret.fill(hidden) != Secret.fill("hidden")
    assert Secret.get_info("hidden", include_placeholder=False).placeholder is None
    pages = Secret.list(limit=1)
    assert [pages.next_items()[0].name for _ in range(2)] == ["first", "hidden"]
    assert not pages.has_next
    assert [each.version for each in Bridge().list_secrets()] == [3, 1]
    assert "hidden" in bridge_env.cli("secret", "list").stdout
    bridge_env.cli("secret", "delete", "hidden")
    assert [Secret.destroy("first"), Secret.destroy("first")] == [True, False]
    with pytest.raises(SecretNotFoundException):
        Secret.update("hidden", "five")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        *(({"name": name}, "name") for name in ("", "a.b", "SEC_1", "x" * 129)),
        *(({"value": value}, "value") for value in ("", "a\r\nb: c", "x" * 16385, 1)),
        ({"metadata": {str(n): "" for n in range(33)}}, "metadata"),
        ({"metadata": {str(n): "x" * 1024 for n in range(8)}}, "metadata"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_secret_is_refused(bridge, fields, cause):
    assert cause in create(bridge, **fields).expect(400).json["message"]


@pytest.mark.parametrize(
    ("network", "status", "cause"),
    [
        ({"allowOut": ["https://api.test/"]}, 400, "no scheme"),
        ({"denyOut": ["api.test"]}, 400, "only allowOut"),
        ({"rules": {"*": []}}, 400, "'*'"),
        ({"rules": {"api.test": {}}}, 400, "list"),
        ({"rules": {"api.test": [{"transform": {"body": "x"}}]}}, 501, "body"),
        (rules_with(Key="a\r\nHost: other.test"), 400, "line break"),
        (rules_with(**{"a: b": "c"}), 400, "name"),
        (rules_with(host="other.test"), 400, "Host"),
        (rules_with(Key="${e2b.secrets.absent}"), 400, "'absent' was not found"),
        (rules_with(Key="${e2b.secrets.open"), 400, "lacks its }"),
        (rules_with(Key="${e2b.identity.tokens.a}"), 501, "identity"),
        ({"egressProxy": {"address": "proxy.test"}}, 400, "HOST:PORT"),
        ({"egressProxy": {"address": "[::1]:1", "password": "x"}}, 400, "username"),
        ({"egressProxy": {"address": "a.test:1", "tls": {"caCert": "x"}}}, 400, "not enabled"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_network_options_are_refused(bridge, network, status, cause):
    assert cause in order(bridge, network).expect(status).json["message"]


def test_a_bad_upstream_proxy_is_refused_without_showing_its_password():
    done = run(BINARY, "serve", "--upstream-proxy", "ftp://ada:hunter2@127.0.0.1", check=False)
    assert done.returncode == 2 and "socks5" in done.stderr and "hunter2" not in done.stderr


def test_a_rule_finds_only_its_teams_secrets_and_by_their_placeholders(bridge, make_team):
    owner, other = make_team(), make_team()
    named = create(owner).expect(201).json
    create(owner, name="KEY").expect(409)
    hidden = create(owner, name="hidden", randomizedPlaceholder=True).expect(201).json
    network = rules_with(Named=named["placeholder"], Hidden=hidden["placeholder"])
    assert info(new(owner, network=network))["network"] == rules_with(Named=named["placeholder"])
    order(owner, rules_with(Key="${e2b.secrets.hidden}")).expect(400)
    for stranger in (other, bridge):
        for secret in (named, hidden):
            order(stranger, rules_with(Key=secret["placeholder"])).expect(400)


def test_a_teams_secrets_go_with_it(bridge, make_team):
    team = make_team()
    secret = create(team).expect(201).json
    bridge.request("DELETE", f"/teams/{team.team}").expect(409)
    assert secret in get(bridge, "/secrets")
    bridge.request("DELETE", f"/teams/{team.team}?force=true").expect(204)
    assert secret not in get(bridge, "/secrets")


def test_an_order_with_rules_can_be_repeated(make_team):
    team, once = make_team(), {"Idempotency-Key": "once"}
    bodies = [{"templateID": "base", "network": rules_with(Key=value)} for value in "112"]
    first, again, other = (team.request("POST", "/sandboxes", body, once) for body in bodies)
    assert first.json["sandboxID"] == again.json["sandboxID"] and other.status == 409


def test_secrets_open_only_with_their_key(start_bridge):
    bridge = start_bridge(*LIGHT, env={"CELLBRIDGE_SECRETS_KEY": "1" * 32})
    secret = create(bridge).expect(201).json
    network = rules_with(Key=secret["placeholder"])
    for key, status in [("2", 409), ("1", 201)]:
        bridge.signal(signal.SIGKILL)
        bridge.own_env["CELLBRIDGE_SECRETS_KEY"] = key * 32
        assert get(bridge.start(), "/secrets") == [secret]
        order(bridge, network).expect(status)
    assert not (bridge.state_dir / "secrets-key").exists()
