"""`cellbridge doctor`."""

import json

import pytest


def findings(bridge):
    done = bridge.cli("doctor", "--json", check=False)
    assert done.stdout, done.stderr
    return done.returncode, {each["protection"]: each for each in json.loads(done.stdout)}


def test_doctor_tells_what_holds_from_what_is_missing(start_bridge):
    limits = ["--default-memory-mb", 256, "--max-processes", 128]
    status, found = findings(start_bridge(*limits, "--no-network", ordinary_user=True))
    missing = {name: each for name, each in found.items() if not each["inForce"]}
    assert [name for name, each in missing.items() if not each["optional"]] == []
    assert "as root" in missing["Each sandbox has host uids of its own"]["remedy"]
    assert "--no-network" in missing["Sandboxes have a way to the internet"]["remedy"]
    assert "root" in missing["Sandboxes can have a kernel of their own, with gVisor"]["remedy"]
    assert status == 0


@pytest.mark.full
def test_doctor_notices_a_guard_that_is_off(start_bridge):
    status, found = findings(start_bridge("--open-network", "127.0.0.0/8"))
    assert [name for name in found if not found[name]["inForce"]] == [
        "The host's loopback is closed"
    ]
    assert status == 1
