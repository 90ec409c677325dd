"""Header rules and their secrets, judged by what the sites of a private world receive."""

import json
import os
import re
import secrets
import shutil
import signal
import sys
from pathlib import Path

import pytest
import websockets

import archives
import harness
import site_visits
from cellbridge import Bridge, CodeInterpreter
from harness import run, wait_until
from lifetime_helpers import LIGHT, connect, fork, hibernate, new, post, set_network, upload
from network_sites import (
    LOGIN,
    WEBSOCKET_PORT,
)
from site_visits import NO_SUCH_HOST, PROXY, curl, fetches, new_secret, rule, sent
from teams import new_team

pytestmark = pytest.mark.full
all_sites, sites = site_visits.all_sites, site_visits.sites
bridge, make = site_visits.bridge, site_visits.make


@pytest.mark.timeout(400)
def test_the_desktops_browser_gets_through_a_rule(sites, make):
    sandbox = make(template="desktop", allowOut=["api.test"], rules=rule(Authorization="ours"))
    (sites.files / "page.html").write_text("<title>Arrived</title>")
    opening = {"type": "open", "target": "https://api.test/page.html"}
    sandbox.request("POST", "/desktop/actions", {"actions": [opening]}).expect(204)

    def outcome():
        return re.findall("Arrived|Privacy error", str(sandbox.request("GET", "/desktop").json))

    wait_until(outcome, "the page to load", timeout=90)
    assert outcome() == ["Arrived"]
    assert {headers.get("Authorization") for _, _, headers in sites.requests} == {"ours"}


def test_a_secret_goes_only_to_its_domain_and_only_over_verified_tls(sites, bridge, make):
    value, secret = new_secret(bridge)
    rules = rule(Authorization=f"Bearer {secret['placeholder']}")
    sandbox = make(rules=rules | {"unproven.test": rules["api.test"]})
    assert sent(sites, sandbox) == f"Bearer {value}"
    own = f"-H 'authorization: {secret['placeholder']}'"
    assert sent(sites, sandbox, f"{own} -d body https://api.test/echo") == f"Bearer {value}"
    assert "authorization" not in sites.requests[0][2]
    sites.forget()
    for url in ("http://api.test/echo", "https://other.test/echo"):
        assert curl(sandbox, f"{own} {url}")[0] == 0
    assert "certificate is not trusted" in curl(sandbox, "https://unproven.test/echo")[1]
    assert sites.hosts() == ["api.test", "other.test"]
    assert value not in str(sites.requests)


def test_under_gvisor_saved_memory_has_no_secret_and_wakes_to_the_same_rules(sites, bridge):
    value, secret = new_secret(bridge)
    network = {"allowOut": ["api.test"], "rules": rule(Authorization=secret["placeholder"])}
    with new(bridge, isolation="gvisor", network=network) as sandbox:
        get = "urllib.request.urlopen('https://api.test/echo').read().decode()"
        sandbox.run(f"import urllib.request; kept = {get} + 'in the ' + 'memory'")
        hibernate(sandbox)
        archive = bridge.request("GET", f"{sandbox.path}/export").expect(200).body
        unpacked = run("zstd", "-dc", input=archive, text=False).stdout
        assert b"in the memory" in unpacked and value.encode() not in unpacked
        connect(sandbox)
        assert sandbox.value(f"kept.startswith({get})")
        assert not fetches(sandbox, "other.test")
    assert [headers["Authorization"] for _, _, headers in sites.requests] == [value] * 2


def test_a_rule_opens_nothing(sites, make):
    assert not fetches(make(allowOut=["other.test"], rules=rule(Key="1")), "api.test")


def test_a_site_that_repeats_a_secret_does_not_give_it_away(sites, bridge, make):
    value, secret = new_secret(bridge, value='top/secret "value" 123')
    sandbox = make(rules=rule(Authorization=secret["placeholder"], Plain="in the open"))
    answer = curl(sandbox, "--include --compressed https://api.test/echo")[1]
    assert sites.requests[0][2]["Authorization"] == value
    assert "X-Seen: ****" in answer and "in the open" in answer and "secret" not in answer
    assert "compressed its answer" in curl(sandbox, "https://api.test/echo?gzip")[1]


@pytest.mark.parametrize("form", ["Bearer {}", " {} "])
def test_nor_does_one_that_repeats_only_its_token(sites, bridge, make, form):
    token = secrets.token_hex(16)
    _, secret = new_secret(bridge, value=form.format(token))
    sandbox = make(rules=rule(Authorization=secret["placeholder"]))
    answer = curl(sandbox, "--include https://api.test/echo")[1]
    assert token in sites.requests[0][2]["Authorization"]
    assert "X-Token" in answer and token not in answer


def test_a_redirect_takes_no_secret_along(sites, bridge, make):
    value, secret = new_secret(bridge)
    sandbox = make(rules=rule(Authorization=secret["placeholder"]))
    assert value not in curl(sandbox, "--include --location-trusted https://api.test/redirect")[1]
    assert [(host, headers.get("Authorization")) for host, _, headers in sites.requests] == [
        ("api.test", value),
        ("other.test", None),
    ]


def test_a_websocket_gets_the_header_and_no_fragment_gives_it_away(bridge, make, tmp_path):
    value, secret = new_secret(bridge)
    rules = rule(Authorization=f"Bearer {secret['placeholder']} and more")
    sandbox = make(allowOut=["api.test"], rules=rules)
    library = shutil.make_archive(tmp_path / "ws", "zip", *os.path.split(websockets.__path__[0]))
    upload(sandbox, "/tmp/ws.zip", Path(library).read_bytes()).expect(200)
    talk = f"""
import sys; sys.path.append('/tmp/ws.zip')
from websockets.sync.client import connect
answers = []
with connect('wss://api.test:{WEBSOCKET_PORT}') as link:
    for message in ['1000', '20', '1', '', 'short', 'x' * 200, 'é' * 200_000]:
        link.send(message)
        answer = link.recv(30)
        answers.append(answer if message.isdigit() else answer == message)
"""
    assert (
        sandbox.value("answers", talk) == [f"Bearer {'*' * len(value)} and more"] * 3 + [True] * 4
    )


def test_a_randomized_placeholder_is_filled_in_only_where_it_is_sent(sites, bridge, make):
    value, secret = new_secret(bridge, randomizedPlaceholder=True)
    sandbox = make(rules=rule(Authorization=secret["placeholder"]))
    for given, expected in [(secret["placeholder"], value), ("other", None), ("", None)]:
        arguments = f"-H 'Authorization: {given}' https://api.test/echo"
        assert sent(sites, sandbox, arguments) == expected


def test_a_new_value_and_a_deletion_hold_for_open_connections(sites, bridge, make):
    value, secret = new_secret(bridge)
    sandbox = make(rules=rule(Authorization=secret["placeholder"]))
    sandbox.run("import http.client; link = http.client.HTTPSConnection('api.test')")
    get = "link.request('GET', '/echo') or link.getresponse().read().decode()"
    path = f"/secrets/{secret['name']}"
    sandbox.value(get)
    bridge.request("POST", path, {"value": "the second value"}).expect(200)
    sandbox.value(get)
    bridge.request("DELETE", path).expect(204)
    assert f"secret '{secret['name']}' was not found" in sandbox.value(get)
    assert [row[2]["Authorization"] for row in sites.requests] == [value, "the second value"]
    new_secret(bridge, name=secret["name"], value="the third value")
    assert sent(sites, sandbox) == "the third value"


@pytest.mark.parametrize("sleep", [None, "pause", "hibernate"])
def test_a_rule_can_be_given_later(sites, bridge, sleep):
    with bridge.create() as sandbox:
        sandbox.run("import requests")
        if sleep:
            post(sandbox, sleep).expect(200, 204)
        set_network(sandbox, rules=rule(Authorization="late"))
        connect(sandbox)
        assert sandbox.value("requests.get('https://api.test/echo').json()['Authorization']")
        assert sent(sites, sandbox) == "late"
        set_network(sandbox)
        assert sent(sites, sites.introduce(sandbox)) is None


def test_a_sandbox_that_cannot_take_the_certificate_still_gets_its_policy(sites, make):
    sandbox = make()
    assert sandbox.shell("sudo mkdir /etc/ssl/cellbridge.pem") == (0, "")
    policy = {"allowOut": ["api.test"], "rules": rule(Key="1")}
    reply = sandbox.bridge.request("PUT", f"{sandbox.path}/network", policy).expect(409)
    assert "/etc/ssl/cellbridge.pem" in reply.json["message"]
    assert not fetches(sandbox, "other.test")


def test_each_team_fills_in_its_own_secret(sites, bridge, make):
    for team in (new_team(bridge, network={"allowOut": ["api.test"]}), new_team(bridge)):
        value, secret = new_secret(team, name="shared-name")
        assert sent(sites, make(team, rules=rule(Authorization=secret["placeholder"]))) == value


def own_template(store):
    """As if the ordinary user had built it, so that its /etc can be written to."""
    (store / "base").mkdir()
    run("cp", "-a", (harness.TEMPLATES / "base/current").resolve(), store / "base/current")
    run("chown", "-hR", f"{harness.ORDINARY_UID}:{harness.ORDINARY_UID}", store / "base")
    return store


def test_rules_outlast_sleep_forks_and_restarts_and_no_file_holds_a_value(
    sites, start_bridge, ordinary_user, tmp_path
):
    store = own_template(tmp_path) if ordinary_user else harness.TEMPLATES
    bridge = start_bridge(
        *LIGHT, wrapper=sites.wrapper, ordinary_user=ordinary_user, templates=store
    )
    value, secret = new_secret(bridge)
    literal = secrets.token_hex(16)
    rules = rule(Authorization=f"{secret['placeholder']} {literal}")
    sandbox = new(bridge, network={"rules": rules, "egressProxy": PROXY})
    assert sent(sites, sandbox) == f"{value} {literal}"
    post(sandbox, "snapshots").expect(201)
    (copy,) = fork(sandbox)
    hibernate(sandbox)
    archive = bridge.request("GET", f"{sandbox.path}/export").expect(200).body
    assert "sealedNetwork" in archives.split(archive)[0]["settings"]
    unpacked = archive + run("zstd", "-dc", input=archive, text=False).stdout
    hidden = [value, literal, LOGIN[1]]
    assert not [each for each in hidden if each.encode() in unpacked]
    patterns = [f"--regexp={each}" for each in hidden]
    search = ["grep", "-rlF", "--devices=skip", *patterns, bridge.state_dir, bridge.log_path]
    assert run(*search, check=False).stdout == ""
    bridge.signal(signal.SIGKILL)
    bridge.start()
    imported = bridge.request("POST", "/imports", archive).expect(201).json
    for each in (sandbox, copy, harness.Sandbox(bridge, imported)):
        connect(each)
        assert sent(sites, each) == f"{value} {literal}"
        assert sites.proxied == [("socks", "api.test", 443)]

    team = new_team(bridge)
    imported = team.request("POST", "/imports", archive).expect(201).json
    assert "no network until" in str(imported["notKept"])
    connect(foreign := harness.Sandbox(team, imported))
    assert curl(foreign, "http://api.test/hello")[0] == NO_SUCH_HOST
    set_network(foreign)
    assert curl(foreign, "http://api.test/hello") == (0, "hello")


USE_THE_SDK = f"""
from e2b import ALL_TRAFFIC, Sandbox, Secret
secret = Secret.create("Sdk-Key", "the value of the key")
headers = dict(Authorization="Bearer " + Secret.fill(secret))
rules = {{"api.test": [dict(transform=dict(headers=headers))]}}
network = dict(allow_out=["api.test"], deny_out=[ALL_TRAFFIC], rules=rules, egress_proxy={PROXY})
with Sandbox.create("base", network=network) as box:
    assert box.commands.run("curl -s https://api.test/hello").stdout == "hello"
    shown = box.get_info().network
    assert shown["rules"] == rules
    assert sorted(shown["egress_proxy"]) == ["address", "username"]
    box.update_network(dict(allow_out=["other.test"], deny_out=[ALL_TRAFFIC]))
    both = "curl -s http://api.test/hello; curl -s http://other.test/hello"
    assert box.commands.run(both).stdout == "hello"
"""


def test_e2bs_sdk_sets_lists_rules_and_a_proxy(sites, bridge):
    # In a process of its own, since its threads stay in the network in which they began.
    run(sys.executable, "-c", USE_THE_SDK, env=bridge.env)
    assert sites.requests[0][2]["Authorization"] == "Bearer the value of the key"
    assert (sites.hosts(), len(sites.proxied)) == (["api.test", "other.test"], 1)


def test_e2bs_javascript_sdk_sets_secrets_and_domains(sites, bridge):
    assert run(harness.NODE, harness.JS / "network.mjs", env=bridge.env).stdout == "done\n"
    assert [(host, headers["Authorization"]) for host, _, headers in sites.requests] == [
        ("api.test", "Bearer the first value"),
        ("api.test", "Bearer the second value"),
    ]


def test_the_manuals_example_of_secrets(sites, bridge):
    page = (harness.ROOT / "docs/reference/network.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.S)
    (example,) = (code for code in examples if "Secret.create" in code)
    call = "print(sandbox.commands.run('curl -s https://api.test/echo').stdout); sandbox.kill()"
    team = new_team(bridge, network={"allowOut": ["api.test"]})
    code = example.replace("api.example.com", "api.test") + call
    output = run(sys.executable, "-c", code, env=bridge.env | {"E2B_API_KEY": team.api_key}).stdout
    assert sites.requests[0][2]["Authorization"] == "Bearer the real token"
    assert json.loads(output)["Authorization"] == "Bearer " + "*" * len("the real token")


def test_our_client_and_command_line(sites, bridge_env):
    bridge = bridge_env
    placeholder = bridge.cli("secret", "create", "typed", input="\ufefffirst value\r\n").stdout
    header = f"--header=api.test=Authorization: {placeholder.strip()}"
    created = bridge.cli("create", "-t", "base", "--allow-out", "api.test", header).stdout.strip()
    get = "curl -s https://api.test/hello; curl -s http://other.test/hello; true"
    sandbox = CodeInterpreter.reconnect(created)
    assert sandbox.commands.run(get).stdout == "hello"
    assert [(row.protocol, row.host) for row in sandbox.get_refusals()][0] == ("dns", "other.test")
    assert "other.test" in bridge.cli("network", "refusals", created).stdout
    bridge.cli("secret", "update", "typed", input="second value")
    sandbox.commands.run(get)
    secret = Bridge().create_secret("called", "third value")
    rules = {"api.test": {"Authorization": secret.placeholder}}
    sandbox.set_network(allow_out=["api.test"], header_rules=rules)
    sandbox.commands.run(get)
    bridge.cli("network", "set", created, "--no-internet")
    assert sandbox.commands.run(get).stdout == ""
    sandbox.kill()
    values = [headers["Authorization"] for _, _, headers in sites.requests]
    assert values == ["first value", "second value", "third value"]
