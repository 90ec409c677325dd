"""A download through each kind of rule, beside the same from a sandbox with none. Needs root."""

import contextlib
import os
import tempfile
from pathlib import Path

import harness
from lifetime_helpers import LIGHT, new
from measure import Row, medians_in_turns
from network_sites import Sites
from network_world import World

SIZE_MIB = 256


def download(sandbox, scheme):
    command = f"curl --silent -o /dev/null -w '%{{size_download}}' {scheme}://api.test/large"

    def action():
        assert sandbox.shell(command) == (0, str(SIZE_MIB * 2**20))

    return action


def rows():
    if not harness.IS_ROOT:
        print("Only root can make the network namespaces for this section.")
        return
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        sites = Sites(World(stack, folder), folder)
        (sites.files / "large").write_bytes(os.urandom(2**20) * SIZE_MIB)
        bridge = stack.enter_context(harness.Bridge(*LIGHT, wrapper=sites.wrapper))
        bridge.request("POST", "/secrets", {"name": "key", "value": "k" * 40}).expect(201)
        listed = {"allowOut": ["api.test"]}
        rules = {"api.test": [{"transform": {"headers": {"Key": "${e2b.secrets.key}"}}}]}
        plain, by_name, with_secret = (
            sites.introduce(new(bridge, network=network))
            for network in ({}, listed, listed | {"rules": rules})
        )
        for sandbox, scheme, how, target in [
            (by_name, "https", "a domain rule", 0.5),
            (by_name, "http", "a domain rule", 0.5),
            (with_secret, "https", "a header rule with a secret", None),
        ]:
            mine, theirs = medians_in_turns([download(sandbox, scheme), download(plain, scheme)], 5)
            work = f"download {SIZE_MIB} MiB by {scheme.upper()} through {how}"
            yield Row(work, mine, "no rule", theirs, target)
