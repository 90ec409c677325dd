"""The lab, the chart's release in it, and ways to call that. It all runs on the lab's router."""

import base64
import contextlib
import json
import socket
import subprocess
from pathlib import Path

import harness
from harness import ROOT, run, wait_until

ROUTER = "10.77.0.1"
CHART = ROOT / "packaging/helm"
IMAGE = "lab.test/cellbridge"
PORTS_DOMAIN = "ports.test"
LEASE_SECONDS = 15
STORE_SECONDS = 3


def lab(*arguments, **options):
    return run(Path(__file__).with_name("lab"), *arguments, **options)


def kubectl(*arguments, **options):
    return run("kubectl", *arguments, **options).stdout


def get(*what):
    return json.loads(kubectl("get", *what, "--output=json"))


def helm(action, *arguments, values, **options):
    command = ["helm", action, "cellbridge", CHART, "--values=-", *arguments]
    return run(*command, input=json.dumps(values), **options)


class Address(harness.Bridge):
    """A Service or a pod, behind a port on loopback, where the tests' clients look for a bridge.

    Like a load balancer, the relay gives up on a machine that has gone silent. It never retries.
    """

    def __init__(self, host, api_key):
        super().__init__()
        self.host, self.api_key = host, api_key

    def start(self):
        self.port = harness.free_port()
        patience = "connect-timeout=5,keepalive,keepidle=2,keepintvl=1,setsockopt-int=6:18:8000"
        listen = f"TCP-LISTEN:{self.port},bind=127.0.0.1,fork,nodelay,backlog=64"
        relay = ["socat", listen, f"TCP:{self.host}:49980,nodelay,{patience}"]
        self.process = subprocess.Popen(relay, stderr=subprocess.DEVNULL)
        wait_until(self.is_healthy, f"an answer from {self.host}")
        return self

    def is_healthy(self):
        with contextlib.suppress(OSError):
            return self.request("GET", "/health").status < 300

    def close(self):
        self.process.kill()
        self.process.wait()
        self.home.rmdir()

    def create(self, **fields):
        return super().create(**{"templateID": "base"} | fields)


class Pod:
    def __init__(self, described):
        self.name = described["metadata"]["name"]
        self.node = described["spec"].get("nodeName", "").removeprefix("node")
        self.ip = described["status"].get("podIP")
        self.image = described["spec"]["containers"][0]["image"]
        conditions = {
            row["type"]: row["status"] for row in described["status"].get("conditions", [])
        }
        is_leaving = "deletionTimestamp" in described["metadata"]
        self.is_ready = conditions.get("Ready") == "True" and not is_leaving

    def accepts(self, port):
        with socket.socket() as probe:
            probe.settimeout(5)
            return probe.connect_ex((self.ip, port)) == 0


class Release(contextlib.ExitStack):
    """What a user gets from `helm install`. Three pods with the small template start soonest."""

    def __init__(self, database, bucket):
        super().__init__()
        self.database, self.bucket = database, bucket
        self.values = {
            "image": {"repository": IMAGE, "tag": "old"},
            "database": {"url": database.url},
            "bucket": {
                "url": bucket.url,
                "accessKeyID": bucket.env["AWS_ACCESS_KEY_ID"],
                "secretAccessKey": bucket.env["AWS_SECRET_ACCESS_KEY"],
            },
            "ingress": {"host": "bridge.test", "portsDomain": PORTS_DOMAIN},
            "resources": {
                "requests": {"cpu": "100m", "memory": "1Gi"},
                "limits": {"cpu": "1", "memory": "2Gi"},
            },
            "templates": ["base"],
            "leaseSeconds": LEASE_SECONDS,
            "storeSeconds": STORE_SECONDS,
            "drainSeconds": 60,
        }

    def install(self):
        helm("install", values=self.values)
        key = base64.b64decode(self.secrets()["CELLBRIDGE_API_KEY"]).decode()
        self.await_pods()
        service = get("service", "cellbridge")["spec"]["clusterIP"]
        self.address = self.enter_context(Address(service, key))

    def upgrade(self, **changes):
        self.values |= changes
        helm("upgrade", values=self.values)
        kubectl("rollout", "status", "deployment/cellbridge", "--timeout=300s")
        self.await_pods()

    def secrets(self):
        return get("secret", "cellbridge")["data"]

    def pods(self):
        return [Pod(row) for row in get("pods")["items"]]

    def await_pods(self):
        """Until there are three, all ready, and no other."""

        def are_ready():
            kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=2s", check=False)
            return [pod.is_ready for pod in self.pods()] == [True] * 3

        wait_until(are_ready, "three ready pods", timeout=200)

    def owner(self, sandbox):
        [node] = self.address.request("GET", f"/nodes?sandboxID={sandbox.id}").expect(200).json
        return next(pod for pod in self.pods() if node["address"] == f"{pod.ip}:49981")

    def at(self, pod):
        return Address(pod.ip, self.address.api_key)


def containers_running(sandbox):
    """As Linux sees it, whatever the bridges believe."""
    members = f"node*/kubepods/*/*/*/cellbridge-*{sandbox.id}*/cgroup.procs"
    found = set()
    with contextlib.suppress(OSError):
        for path in Path("/sys/fs/cgroup/pids").glob(members):
            found |= {path.parents[1]} if path.read_text() else set()
    return found
