"""Fixtures for the tests of several nodes on loopback."""

import concurrent.futures
import contextlib
import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness import TEMPLATES, run, wait_until
from nodes import Cluster, Node
from services import S3, Postgres

# E2B's SDKs fall back to the public service. A test that forgets to name a bridge fails here.
for name in ("E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"):
    os.environ.setdefault(name, "http://127.0.0.1:1")
for name in ("no_proxy", "NO_PROXY"):
    os.environ[name] = ",".join(filter(None, [os.environ.get(name), "127.0.0.1", "localhost"]))


@pytest.fixture(scope="session")
def loopback_cluster():
    """Its template store has only `base`, since a node publishes all that it has."""
    store = Path(tempfile.mkdtemp(prefix="cellbridge-test-", dir="/var/tmp"))
    version = (TEMPLATES / "base/current").resolve()
    (store / "base" / version.name).mkdir(parents=True)
    run("cp", "-a", version / "root", version / "template.json", store / "base" / version.name)
    (store / "base/current").symlink_to(version.name)
    with Postgres() as database, S3() as bucket:
        yield Cluster(database, bucket, store)
    shutil.rmtree(store)


@contextlib.contextmanager
def running_nodes(cluster):
    """Starts nodes, taking the arguments of Node. Their sandboxes are killed at the end."""
    started = []

    def start(*arguments, **options):
        started.append(Node(cluster, *arguments, **options))
        return started[-1].start()

    yield start
    alive = [node for node in started if node.process and node.process.poll() is None]
    try:
        for node in alive:
            node.process.send_signal(signal.SIGCONT)
            node.reconnect()
        for sandbox_id in alive[-1].sandbox_ids() if alive else ():
            alive[-1].request("DELETE", f"/sandboxes/{sandbox_id}")
    finally:
        for node in started:
            print(node.log[-6000:])
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(Node.close, started))


@pytest.fixture
def start_node(loopback_cluster):
    with running_nodes(loopback_cluster) as start:
        yield start


@pytest.fixture(scope="module")
def pair(loopback_cluster):
    """Two nodes for all the tests of a file, which leave them running."""
    with running_nodes(loopback_cluster) as start:
        both = start(), start()
        # Telling each other of it takes queries, which tests count.
        for node in both:
            wait_until(loopback_cluster.has_published, "the template")
            node.request("GET", "/usage").expect(200)
        yield both


@pytest.fixture(params=["namespaces", "gvisor"])
def isolation(request):
    return request.param
