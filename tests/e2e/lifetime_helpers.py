"""A sandbox's lifetime and files, through the HTTP API."""

from datetime import datetime
from urllib.parse import urlencode

from harness import Sandbox, wait_until

# A bridge that starts no zygote but the quick one of the `base` template.
LIGHT = ("--preload", "base")
SLEEPER = "import os; os.system('sleep 1000 >/dev/null 2>&1 &')"


def new(bridge, **fields):
    return bridge.create(**{"templateID": "base"} | fields)


def post(sandbox, action, **body):
    return sandbox.bridge.request("POST", f"{sandbox.path}/{action}", body)


def connect(sandbox, **body):
    return post(sandbox, "connect", **{"timeout": 0} | body).expect(200, 201)


def hibernate(sandbox):
    return post(sandbox, "hibernate").expect(200).json


def fork(sandbox, **body):
    rows = post(sandbox, "fork", **{"timeout": 0} | body).expect(201).json
    return [Sandbox(sandbox.bridge, row["sandbox"]) for row in rows]


def set_network(sandbox, **policy):
    sandbox.bridge.request("PUT", f"{sandbox.path}/network", policy).expect(204)


def info(sandbox):
    return sandbox.bridge.request("GET", sandbox.path).expect(200).json


def state(sandbox):
    reply = sandbox.bridge.request("GET", sandbox.path).expect(200, 404)
    return reply.json.get("lifecycleState", "killed")


def await_state(sandbox, wanted):
    wait_until(lambda: state(sandbox) == wanted, f"the sandbox to be {wanted}")


def seconds_left(sandbox):
    return datetime.fromisoformat(info(sandbox)["endAt"]).timestamp() - datetime.now().timestamp()


def upload(sandbox, path, content):
    headers = {"Content-Type": "application/octet-stream"}
    return sandbox.request("POST", f"/files?{urlencode({'path': path})}", content, headers)


def download(sandbox, path):
    return sandbox.request("GET", f"/files?{urlencode({'path': path})}")
