"""The two ways to run a bridge under systemd. These tests change their host, a throwaway guest."""

from pathlib import Path

import pytest
from service import Service

import harness
from harness import ORDINARY_UID, run, wait_until
from test_limits import MEMORY_MB

# Emulation is slow, so everything runs on the smallest template.
OPTIONS = f"--preload base --default-memory-mb {MEMORY_MB} --default-cpu-count 1 --max-processes 64"


class DelegatedBridge(harness.Bridge):
    """An ordinary user's, in a scope that the user's own systemd delegates."""

    def __init__(self):
        runtime = {"XDG_RUNTIME_DIR": f"/run/user/{ORDINARY_UID}"}
        super().__init__(*OPTIONS.split(), ordinary_user=True, env=runtime)
        self.command[-1:-1] = ["systemd-run", "--quiet", "--user", "--scope", "-p", "Delegate=yes"]

    def create(self, **fields):
        return super().create(**{"templateID": "base"} | fields)


def pytest_configure():
    if "systemd.run=/cellbridge/" not in Path("/proc/cmdline").read_text():
        raise pytest.UsageError("these tests run only in the guest of `make test-cgroup-v2`")


@pytest.fixture(scope="session")
def service():
    return Service(OPTIONS).install()


@pytest.fixture(scope="session")
def delegated():
    run("useradd", "--uid", ORDINARY_UID, "--create-home", "ordinary")
    run("systemctl", "start", "systemd-logind")
    run("systemctl", "start", f"user@{ORDINARY_UID}")
    wait_until(Path(f"/run/user/{ORDINARY_UID}/bus").exists, "the user's bus")
    with DelegatedBridge() as started:
        yield started


@pytest.fixture(scope="session", params=["service", "delegated"])
def bridge(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def sandbox(bridge):
    with bridge.create() as new:
        yield new
