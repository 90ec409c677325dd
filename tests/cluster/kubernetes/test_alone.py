"""The image as a container by itself, with no database, bucket or chart."""

import contextlib
import json

import pytest

import harness
from harness import wait_until
from kubernetes import IMAGE, Address, get, kubectl, lab

pytestmark = pytest.mark.timeout(400)

CTR = ["on", "1", "ctr", "--namespace=k8s.io"]
KEY = "e2b_" + "1" * 40


@contextlib.contextmanager
def container():
    """A bare pod, in place of `docker run --privileged` and `docker stop`."""
    alone = {"name": "alone", "image": f"{IMAGE}:old", "securityContext": {"privileged": True}}
    alone["env"] = [{"name": "CELLBRIDGE_API_KEY", "value": KEY}]
    alone["volumeMounts"] = [{"name": "state", "mountPath": "/var/lib/cellbridge"}]
    volume = {"name": "state", "hostPath": {"path": "/var/lib/alone"}}
    spec = {"nodeName": "node1", "containers": [alone], "volumes": [volume]}
    spec["terminationGracePeriodSeconds"] = 120
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "alone"}, "spec": spec}
    kubectl("create", "--filename=-", input=json.dumps(pod))
    try:
        kubectl("wait", "pod/alone", "--for=condition=Ready", "--timeout=100s")
        with Address(get("pod", "alone")["status"]["podIP"], KEY) as bridge:
            yield bridge
    finally:
        kubectl("delete", "pod", "alone")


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
        kubectl("exec", "alone", "--", "sh", "-c", "sleep 0.1 &")
        orphans = ["exec", "alone", "--", "ps", "--ppid=1", "-o", "comm="]
        wait_until(lambda: "sleep" not in kubectl(*orphans), "PID 1 to reap an orphan")


def test_without_privilege_it_says_what_it_needs():
    refused = lab(*CTR, "run", "--rm", f"{IMAGE}:old", "confined", check=False)
    assert refused.returncode == 1 and "--privileged" in refused.stderr
