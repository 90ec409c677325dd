"""Lists of domains, judged by what the sites of a private world receive."""

import hashlib
import json
import os

import pytest

import local_packages
import site_visits
from harness import run
from lifetime_helpers import connect, hibernate, set_network
from network_sites import (
    BUNDLE,
)
from network_world import HOST, OTHER_PUBLIC, PORT, PRIVATE, PUBLIC
from site_visits import NOT_ALLOWED, curl, fetches, new_secret, refusals, rule, sent
from teams import get, new_team

pytestmark = pytest.mark.full
all_sites, sites = site_visits.all_sites, site_visits.sites
bridge, make = site_visits.bridge, site_visits.make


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


@pytest.mark.parametrize("rules", [{}, rule(Key="1")], ids=["passed on", "with a header rule"])
def test_many_large_downloads_at_once_arrive_whole(sites, make, rules):
    content = os.urandom(5_000_000)
    (sites.files / "large").write_bytes(content)
    sandbox = make(allowOut=["api.test"], rules=rules)
    urls = "'{http,https}://api.test/large?[1-10]'"
    assert curl(sandbox, f"--no-progress-meter --parallel -o 'got-#1-#2' {urls}") == (0, "")
    digests = sandbox.shell("sha256sum got-*")[1].split()[::2]
    assert digests == [hashlib.sha256(content).hexdigest()] * 20
