"""The caller's and the operator's proxies, judged by what the sites of a private world receive."""

from urllib.parse import quote

import pytest

import site_visits
from lifetime_helpers import LIGHT, set_network
from network_sites import (
    HTTP_PROXY_PORT,
    LOGIN,
    SOCKS_PORT,
    SOCKS_TLS_PORT,
)
from network_world import PRIVATE, PUBLIC
from site_visits import NOT_ALLOWED, PROXY, curl, fetches, rule, sent
from teams import change_rules, new_team

pytestmark = pytest.mark.full
all_sites, sites = site_visits.all_sites, site_visits.sites
bridge, make = site_visits.bridge, site_visits.make


def test_a_proxys_tls_name_must_be_allowed_to_the_team_too(sites, bridge, make):
    # The proxy shares its address with an allowed site.
    team = new_team(bridge, network={"allowOut": ["api.test"]})
    tls = {"enabled": True, "serverName": "proxy.test", "caCert": sites.authority.read_text()}
    sandbox = make(team, egressProxy=PROXY | {"address": f"api.test:{SOCKS_TLS_PORT}", "tls": tls})
    assert NOT_ALLOWED in curl(sandbox, "http://api.test/hello")[1]
    assert sites.proxied == []
    change_rules(team, network={"allowOut": ["api.test", "proxy.test"]})
    assert fetches(sandbox, "api.test")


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
