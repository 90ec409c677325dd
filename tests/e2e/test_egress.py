"""Domains, header rules and proxies, judged by what the sites of a private world receive."""

import contextlib
import hashlib
import json
import os
import re
import secrets
import shutil
import signal
import sys
from pathlib import Path
from urllib.parse import quote

import pytest
import websockets

import archives
import harness
import local_packages
from cellbridge import Bridge, CodeInterpreter
from harness import run, wait_until
from lifetime_helpers import LIGHT, connect, fork, hibernate, new, post, set_network, upload
from network_sites import (
    BUNDLE,
    HTTP_PROXY_PORT,
    LOGIN,
    SOCKS_PORT,
    SOCKS_TLS_PORT,
    WEBSOCKET_PORT,
    Sites,
)
from network_world import HOST, IPV6, OTHER_PUBLIC, PORT, PRIVATE, PUBLIC, World
from teams import change_rules, get, new_team

pytestmark = pytest.mark.full

NOT_ALLOWED = "the network policy does not allow it"
NO_SUCH_HOST = 6  # curl's exit status
PROXY = {"address": f"proxy.test:{SOCKS_PORT}", "username": LOGIN[0], "password": LOGIN[1]}


@pytest.fixture(scope="module")
def all_sites(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        folder = tmp_path_factory.mktemp("sites")
        sites = Sites(World(stack, folder), folder)
        sites.world.zone |= {"six.test": [IPV6], "proxy.test": [OTHER_PUBLIC]}
        (sites.files / "hello").write_text("hello")
        yield sites


@pytest.fixture
def sites(all_sites):
    all_sites.forget()
    return all_sites


@pytest.fixture(scope="module")
def bridge(all_sites):
    with harness.Bridge(*LIGHT, wrapper=all_sites.wrapper) as started:
        yield started


@pytest.fixture
def make(bridge, sites):
    """Sandboxes with those network options, which trust the sites."""
    with contextlib.ExitStack() as stack:
        yield lambda on=bridge, template="base", **network: sites.introduce(
            stack.enter_context(new(on, templateID=template, network=network))
        )


def curl(sandbox, arguments):
    return sandbox.shell(f"curl --silent --max-time 30 {arguments}")


def fetches(sandbox, host):
    outcomes = {curl(sandbox, f"{scheme}://{host}/hello") for scheme in ("http", "https")}
    assert outcomes in ({(0, "hello")}, {(NO_SUCH_HOST, "")})
    return (0, "hello") in outcomes


def refusals(sandbox):
    rows = sandbox.bridge.request("GET", f"{sandbox.path}/network/refusals").expect(200).json
    return {(row["protocol"], row["host"]): row["reason"] for row in rows}


def rule(**headers):
    return {"api.test": [{"transform": {"headers": headers}}]}


def new_secret(bridge, **fields):
    """Its value, and what the API says of it."""
    fields = {"name": f"key-{secrets.token_hex(4)}", "value": secrets.token_hex(16)} | fields
    return fields["value"], bridge.request("POST", "/secrets", fields).expect(201).json


def sent(sites, sandbox, arguments="https://api.test/echo"):
    """The Authorization that the site gets."""
    sites.forget()
    assert curl(sandbox, f"--fail -o /dev/null {arguments}")[0] == 0, refusals(sandbox)
    [(_, _, headers)] = sites.requests
    return headers.get("Authorization")


def test_only_listed_names_are_looked_up_or_reached(sites, make):
    sandbox = make(allowOut=["API.test", "*.files.test", "six.test"])
    allowed = ["api.test", "a.files.test", "b.deep.files.test", "six.test"]
    others = ["other.test", "files.test", "data.api.test", "xapi.test", "api.test.other.test"]
    for _ in ("first", "after a sleep"):
        assert [host for host in others + allowed if fetches(sandbox, host)] == allowed
        assert refusals(sandbox) == {("dns", host): NOT_ALLOWED for host in others}
        hibernate(sandbox)
        connect(sandbox)
    assert set(sites.world.asked) == set(sites.hosts()) == set(allowed)


def test_no_other_question_carries_data_out(sites, make):
    ask = """
import socket
def ask(server, labels, kind):
    name = b''.join(bytes([len(label)]) + label for label in labels) + bytes(1)
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.settimeout(20)
        link.connect((server, 53))
        link.send(bytes([0, 1, 1, 0, 0, 1]) + bytes(6) + name + bytes([0, kind, 0, 1]) + b'data')
        return link.recv(512)[3] & 15
"""
    sandbox = make(allowOut=["api.test"])
    questions = "([b'data', b'test'], 16), ([b'api.test'], 1), ([b'api', b'test'], 16)"
    assert sandbox.value(f"[ask('10.0.2.3', *each) for each in [{questions}]]", ask) == [3, 3, 0]
    for code in (
        f"ask({PRIVATE!r}, [b'api', b'test'], 1)",
        "socket.create_connection(('10.0.2.3', 53), 20)",
    ):
        assert sandbox.execute(code).error["name"] == "ConnectionRefusedError"
    assert sites.world.asked == []


def test_an_allowed_name_opens_no_other_site_at_its_address(sites, make):
    sandbox = make(allowOut=["api.test"])
    assert fetches(sandbox, "api.test")
    sites.forget()
    elsewhere = f"--connect-to ::{PUBLIC}:"
    assert curl(sandbox, f"{elsewhere} https://other.test/hello")[0] == 35
    assert curl(sandbox, f"--insecure https://{PUBLIC}/hello")[0] == 35
    assert NOT_ALLOWED in curl(sandbox, f"{elsewhere} http://other.test/hello")[1]
    assert "name an allowed domain" in curl(sandbox, f"http://{PUBLIC}/hello")[1]
    target = "--request-target http://other.test/hello"
    assert "another site" in curl(sandbox, f"{target} http://api.test/")[1]
    assert curl(sandbox, f"--connect-to ::{OTHER_PUBLIC}: https://api.test/hello")[0] == 7
    speak = f"link = socket.create_connection(('api.test', {PORT})); link.send(bytes(9))"
    assert sandbox.execute(f"import socket; {speak}; assert link.recv(5)").error
    assert (sites.requests, set(sites.world.asked)) == ([], {"api.test"})
    assert ("tcp", PUBLIC) not in sites.world.heard
    reused = "http://api.test/hello --next -H 'Host: other.test' http://api.test/hello"
    assert "another site" in curl(sandbox, reused)[1]
    assert sites.hosts() == ["api.test"]
    assert refusals(sandbox)["tcp", "other.test"] == NOT_ALLOWED


def test_a_rule_holds_the_requests_inside_tls_to_their_site(sites, make):
    sandbox = make(allowOut=["api.test"], rules={"api.test": []})
    assert "another site" in curl(sandbox, "-H 'Host: other.test' https://api.test/hello")[1]
    assert fetches(sandbox, "api.test")
    assert set(sites.hosts()) == {"api.test"}


def test_a_team_can_be_held_to_its_sites_inside_tls(sites, bridge, make):
    team = new_team(bridge, network={"allowOut": ["api.test", "*.files.test"]})
    running = make(team)
    running.run("import http.client; link = http.client.HTTPSConnection('api.test')")
    front = (
        "link.request('GET', '/hello', None, {'Host': 'other.test'}) or link.getresponse().read()"
    )
    running.run(front)
    assert sites.hosts() == ["other.test"]
    options = ["--allow-out", "api.test", "--allow-out", "*.files.test", "--inspect-tls"]
    bridge.cli("team", "update", team.team, *options)
    assert get(team, f"/teams/{team.team}")["network"]["inspectTLS"]
    sites.forget()
    assert running.execute(front).error
    with_rule = make(team, rules={"*.files.test": rule(Authorization="set")["api.test"]})
    for sandbox in (running, make(team), with_rule):
        assert "another site" in curl(sandbox, "-H 'Host: other.test' https://api.test/hello")[1]
        assert fetches(sandbox, "api.test")
    assert set(sites.hosts()) == {"api.test"}
    assert sent(sites, with_rule, "https://a.files.test/echo") == "set"


def test_a_proxys_tls_name_must_be_allowed_to_the_team_too(sites, bridge, make):
    # The proxy shares its address with an allowed site.
    team = new_team(bridge, network={"allowOut": ["api.test"]})
    tls = {"enabled": True, "serverName": "proxy.test", "caCert": sites.authority.read_text()}
    sandbox = make(team, egressProxy=PROXY | {"address": f"api.test:{SOCKS_TLS_PORT}", "tls": tls})
    assert NOT_ALLOWED in curl(sandbox, "http://api.test/hello")[1]
    assert sites.proxied == []
    change_rules(team, network={"allowOut": ["api.test", "proxy.test"]})
    assert fetches(sandbox, "api.test")


@pytest.mark.parametrize("address", [PRIVATE, HOST, "127.0.0.1", f"::ffff:{PRIVATE}"])
def test_a_name_that_resolves_to_a_closed_address_stays_closed(sites, make, address):
    sites.world.zone["closed.files.test"] = [address]
    sandbox = make(allowOut=["*.files.test"])
    assert fetches(sandbox, "open.files.test")
    assert not fetches(sandbox, "closed.files.test")
    assert "private" in refusals(sandbox)["dns", "closed.files.test"]
    assert "private" in curl(sandbox, f"--connect-to ::{PUBLIC}: http://closed.files.test/")[1]
    assert set(sites.hosts()) == {"open.files.test"}


def test_taking_a_name_off_the_list_cuts_its_connections(sites, make):
    sandbox = make(allowOut=["api.test", "other.test"])
    sandbox.run("""
import http.client
def get(link):
    link.request('GET', '/hello')
    return link.getresponse().read().decode()
cut, kept = map(http.client.HTTPSConnection, ['api.test', 'other.test'])
get(cut), get(kept)
""")
    set_network(sandbox, allowOut=["other.test"])
    sites.forget()
    assert sandbox.execute("get(cut)").error
    assert sandbox.value("get(kept)") == "hello"
    assert sites.hosts() == ["other.test"]


@pytest.fixture(scope="module")
def repositories(all_sites):
    top = all_sites.files
    for name in ("simple/greet", "npm", "apt", "deb/DEBIAN", "source"):
        (top / name).mkdir(parents=True)
    local_packages.wheel(top / "simple/greet", "greet", "1", "print('from pip')")
    archive = local_packages.npm_package(top / "npm", "greet", "console.log('from npm')")
    dist = {"tarball": f"https://api.test/npm/{archive.name}"}
    versions = {"1.0.0": {"name": "greet", "version": "1.0.0", "dist": dist}}
    (top / "npm/greet").write_text(json.dumps({"name": "greet", "versions": versions}))
    control = "Package: greet\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    (top / "deb/DEBIAN/control").write_text(control)
    (top / "deb/greeting").write_text("from apt\n")
    run("dpkg-deb", "--build", top / "deb", top / "apt/greet.deb")
    deb = (top / "apt/greet.deb").read_bytes()
    digest = hashlib.sha256(deb).hexdigest()
    listing = f"{control}Filename: ./greet.deb\nSize: {len(deb)}\nSHA256: {digest}\n"
    (top / "apt/Packages").write_text(listing)
    (top / "source/greeting").write_text("from git\n")
    git = ["git", "-C", top / "source", "-c", "user.name=test", "-c", "user.email=test@api.test"]
    for words in (["init"], ["add", "."], ["commit", "-m", "First"], ["update-server-info"]):
        run(*git, *words)


USE_EVERY_TOOL = """
set -e
pip install -q --index-url https://api.test/simple greet && python -c 'import greet'
npm install --silent --no-audit --no-update-notifier --registry https://api.test/npm greet@1.0.0
node -e 'require("greet")'
git clone -q https://api.test/source/.git cloned && cat cloned/greeting
for scheme in http https; do
    mkdir -p $scheme/lists/partial && cd $scheme
    echo "deb [trusted=yes] $scheme://api.test/apt ./" > list
    apt="apt-get -qq -o Dir::Etc=$PWD -o Dir::Etc::SourceList=list -o Dir::State=$PWD"
    apt="$apt -o Dir::State::status=/dev/null -o Dir::Cache=$PWD"
    $apt update >&2 && $apt download greet >&2 && dpkg-deb -x greet*.deb . && cat greeting
    cd ..
done
"""


@pytest.mark.usefixtures("repositories")
@pytest.mark.parametrize("has_rule", [False, True], ids=["passed on", "with a header rule"])
def test_everyday_tools_work_through_a_list(sites, bridge, has_rule):
    value, secret = new_secret(bridge)
    rules = rule(Authorization=secret["placeholder"]) if has_rule else {}
    # Some tools would know a public site's authority from a list of their own.
    env = {} if has_rule else dict.fromkeys(["REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"], BUNDLE)
    with bridge.create(envVars=env, network={"allowOut": ["api.test"], "rules": rules}) as sandbox:
        if not has_rule:
            sites.introduce(sandbox)
        done = sandbox.run(f"%%bash\n{USE_EVERY_TOOL}")
        tools = ["pip", "npm", "git", "apt", "apt"]
        assert done.stdout.splitlines() == [f"from {tool}" for tool in tools], done.stderr
        sandbox.run("import requests")
        assert sandbox.value("requests.get('https://api.test/hello').text") == "hello"
        assert sandbox.execute("requests.get('https://other.test')").error
    by_tls = [headers for _, path, headers in sites.requests if not path.startswith("/apt")]
    assert {headers.get("Authorization") for headers in by_tls} == {value if has_rule else None}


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


@pytest.mark.parametrize("has_tls", [False, True])
def test_the_callers_proxy_carries_what_the_lists_allow(sites, make, has_tls):
    tls = {"enabled": True, "caCert": sites.authority.read_text()}
    proxy = PROXY | ({"address": f"proxy.test:{SOCKS_TLS_PORT}", "tls": tls} if has_tls else {})
    sandbox = make(allowOut=["api.test"], egressProxy=proxy)
    assert fetches(sandbox, "api.test") and not fetches(sandbox, "other.test")
    assert sorted(sites.proxied) == [("socks", "api.test", 80), ("socks", "api.test", 443)]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"password": "wrong"}, "refused the login"),
        ({"address": f"{PRIVATE}:{SOCKS_PORT}"}, "private"),
        ({"address": "proxy.test:9"}, "refused"),
    ],
)
def test_nothing_goes_around_a_proxy_that_fails(sites, make, change, cause):
    sandbox = make(egressProxy=PROXY | change)
    assert cause in curl(sandbox, "http://api.test/hello")[1]
    assert curl(sandbox, "https://api.test/hello")[0] != 0
    assert sites.requests == sites.proxied == []


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_operators_proxy_carries_everything(sites, start_bridge, make, scheme):
    port = HTTP_PROXY_PORT if scheme == "http" else SOCKS_PORT
    url = f"{scheme}://{LOGIN[0]}:{quote(LOGIN[1], safe='')}@{PRIVATE}:{port}"
    bridge = start_bridge(*LIGHT, wrapper=sites.wrapper, env={"CELLBRIDGE_UPSTREAM_PROXY": url})
    # Inside a company, often only the proxy can resolve outside names.
    sites.world.zone["unknown.files.test"] = []
    sandbox = make(bridge, rules=rule(Authorization="set"))
    assert sent(sites, sandbox) == "set"
    assert fetches(sandbox, "unknown.files.test")
    assert curl(sandbox, f"http://{PUBLIC}/hello") == (0, "hello")
    assert curl(sandbox, f"http://{PRIVATE}/hello")[0] == 7
    assert [row[1:] for row in sites.proxied if row[1] != "unknown.files.test"] == [
        ("api.test", 443),
        (PUBLIC, 80),
    ]
    assert len(sites.proxied) == len(sites.requests) == 4
    set_network(sandbox, allowOut=["*.files.test"])
    assert fetches(sandbox, "unknown.files.test") and not fetches(sandbox, "other.test")
    assert LOGIN[1] not in bridge.log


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


@pytest.mark.parametrize("rules", [{}, rule(Key="1")], ids=["passed on", "with a header rule"])
def test_many_large_downloads_at_once_arrive_whole(sites, make, rules):
    content = os.urandom(5_000_000)
    (sites.files / "large").write_bytes(content)
    sandbox = make(allowOut=["api.test"], rules=rules)
    urls = "'{http,https}://api.test/large?[1-10]'"
    assert curl(sandbox, f"--no-progress-meter --parallel -o 'got-#1-#2' {urls}") == (0, "")
    digests = sandbox.shell("sha256sum got-*")[1].split()[::2]
    assert digests == [hashlib.sha256(content).hexdigest()] * 20
