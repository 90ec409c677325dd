"""Sandboxes that visit the sites of a private world, for the tests of what leaves them."""

import contextlib
import secrets

import pytest

import harness
from lifetime_helpers import LIGHT, new
from network_sites import (
    LOGIN,
    SOCKS_PORT,
    Sites,
)
from network_world import IPV6, OTHER_PUBLIC, World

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
