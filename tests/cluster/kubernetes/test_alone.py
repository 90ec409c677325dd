"""The image as a container by itself, with no database, bucket or chart."""

import contextlib
import subprocess
from pathlib import Path

import pytest

import harness
from harness import wait_until
from kubernetes import IMAGE, ROUTER, Address, lab

pytestmark = pytest.mark.timeout(400)

CTR = ["on", "1", "ctr", "--namespace=k8s.io"]
KEY = "e2b_" + "1" * 40


@contextlib.contextmanager
def container():
    """Stopped as `docker stop` would."""
    volume = "--mount=type=bind,src=/var/lib/alone,dst=/var/lib/cellbridge,options=rbind:rw"
    # Docker and Kubernetes mount these unasked.
    cgroups = "--mount=type=cgroup,src=cgroup,dst=/sys/fs/cgroup,options=ro"
    options = ["--rm", "--privileged", "--net-host", volume, cgroups]
    options += [f"--env=CELLBRIDGE_API_KEY={KEY}"]
    command = [Path(__file__).with_name("lab"), *CTR, "run", *options, f"{IMAGE}:old", "alone"]
    with subprocess.Popen(command) as running:
        try:
            with Address(f"{ROUTER}1", KEY) as bridge:
                yield bridge
        finally:
            lab(*CTR, "task", "kill", "--signal=SIGTERM", "alone")
    assert running.returncode == 0


def test_it_runs_cells_of_both_kinds_and_keeps_them_when_it_is_stopped():
    lab("on", "1", "mkdir", "/var/lib/alone")
    with container() as bridge:
        plain = bridge.create(templateID="data-analysis", autoCheckpoint=False)
        plain.run("import pandas; table = pandas.DataFrame({'n': [40, 2]}); table.to_csv('t.csv')")
        assert plain.run("table.plot();").results[0]["png"]
        assert plain.run("6 * 7", language="javascript").text == "42"
        exact = bridge.create(isolation="gvisor")
        exact.run("numbers = (n for n in range(9)); next(numbers)")
    with container() as bridge:
        for each in (plain, exact):
            bridge.request("POST", f"{each.path}/connect", {}).expect(200, 201)
        plain, exact = (harness.Sandbox(bridge, each.info) for each in (plain, exact))
        assert plain.value("[int(table.n.sum()), len(pandas.read_csv('t.csv'))]") == [42, 2]
        assert exact.run("next(numbers)").text == "1"
        zombies = [*CTR, "task", "exec", "--exec-id=ps", "alone", "ps", "--ppid=1", "-o", "state="]
        wait_until(lambda: "Z" not in lab(*zombies).stdout, "PID 1 to reap its orphans")


def test_without_privilege_it_says_what_it_needs():
    refused = lab(*CTR, "run", "--rm", f"{IMAGE}:old", "confined", check=False)
    assert refused.returncode == 1 and "--privileged" in refused.stderr
