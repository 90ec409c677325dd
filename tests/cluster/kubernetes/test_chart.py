"""What the chart makes, and what its pods may do."""

import socket

import pytest
import yaml

from kubernetes import PORTS_DOMAIN, ROUTER, get, helm, kubectl

pytestmark = pytest.mark.timeout(400)


def rendered(release, **changes):
    text = helm("template", values=release.values | changes).stdout
    return {part["kind"]: part for part in yaml.safe_load_all(text)}


def test_the_pods_are_spread_and_guarded_by_a_budget(release):
    assert sorted(pod.node for pod in release.pods()) == ["1", "2", "3"]
    kubectl("wait", "pdb/cellbridge", "--for=jsonpath={.status.disruptionsAllowed}=1")
    assert len(release.address.request("GET", "/nodes").expect(200).json) == 3


def test_the_ingress_has_the_ports_domain(release):
    rules = get("ingress", "cellbridge")["spec"]["rules"]
    assert [rule["host"] for rule in rules] == ["bridge.test", f"*.{PORTS_DOMAIN}"]
    origin = {"Origin": "http://bridge.test", "Host": "bridge.test"}
    release.address.request("GET", "/v2/sandboxes", None, origin).expect(200)


def test_kubernetes_takes_the_optional_parts(release):
    parts = rendered(
        release,
        autoscaling={"enabled": True},
        metrics={"podMonitor": True},
        ingress={"host": "bridge.test", "tlsSecret": "tls", "className": "nginx"},
        existingSecret="mine",
        stateVolume={"hostPath": {"path": "/srv/state"}},
        ipv6=True,
    )
    assert "Secret" not in parts and "replicas" not in parts["Deployment"]["spec"]
    # Its kind comes with the Prometheus operator.
    [endpoint] = parts.pop("PodMonitor")["spec"]["podMetricsEndpoints"]
    assert endpoint["authorization"]["credentials"] == {"name": "mine", "key": "CELLBRIDGE_API_KEY"}
    check = ["create", "--dry-run=server", "--namespace=kube-public", "--filename=-"]
    assert "horizontalpodautoscaler" in kubectl(*check, input=yaml.dump_all(parts.values()))


@pytest.mark.parametrize(
    ("action", "changes", "cause"),
    [
        ("template", {"database": {}}, "set database.url"),
        ("upgrade", {"clusterKey": "k" * 32}, "clusterKey cannot change"),
    ],
)
def test_wrong_values_are_refused(release, action, changes, cause):
    assert cause in helm(action, values=release.values | changes, check=False).stderr


def test_a_bridge_sizes_itself_by_its_pod(release):
    with release.at(release.pods()[0]) as pod, pod.create() as sandbox:
        assert b"cellbridge_places 256\n" in pod.request("GET", "/metrics").body
        info = pod.request("GET", sandbox.path).json
        assert (info["memoryMB"], info["cpuCount"]) == (1024, 1)
        error = sandbox.execute("ballast = b'x' * (1500 << 20)").error
        assert error["name"] == "OutOfMemory" and "1024 MB" in error["value"]
        assert sandbox.run("6 * 7").text == "42"


def test_no_sandbox_reaches_the_nodes_the_database_the_bucket_or_kubernetes(release):
    targets = [(pod.ip, port) for pod in release.pods() for port in (49980, 49981)]
    targets += [(ROUTER, port) for port in (release.database.port, release.bucket.port, 6443)]
    targets += [(f"{ROUTER}1", 10250), (release.address.host, 49980)]
    for target in targets:
        socket.create_connection(target, 10).close()
    probe = f"[__import__('socket').socket().connect_ex(target) for target in {targets}]"
    with release.address.create() as sandbox:
        assert set(sandbox.value(probe)) == {111}, "ECONNREFUSED"
        seen = sandbox.shell("cat /proc/*/environ /var/run/secrets/*/*/token; env")[1]
        assert "PATH=" in seen
        for secret in (
            release.database.password,
            release.bucket.password,
            "CELLBRIDGE_CLUSTER_KEY",
        ):
            assert secret not in seen
