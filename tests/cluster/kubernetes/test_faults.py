"""What callers see while nodes and the database come and go."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from harness import wait_until
from kubernetes import IMAGE, containers_running, kubectl, lab
from load import Creator, Load, Writer

pytestmark = pytest.mark.timeout(600)


@pytest.fixture(scope="module")
def unprivileged(release):
    """It was made with the chart's least privilege, and so has no disk image."""
    return Writer(release.address)


@pytest.fixture(scope="module")
def writers(release, unprivileged):
    """A sandbox of each kind on one pod, after the upgrade that gVisor needs."""
    with Load(unprivileged):
        release.upgrade(privileged=True)
    assert unprivileged.unanswered == []
    with release.at(release.owner(unprivileged.sandbox)) as pod:
        exact = Writer(pod, isolation="gvisor")
    exact.sandbox = harness.Sandbox(release.address, exact.sandbox.info)
    return unprivileged, exact


@contextlib.contextmanager
def unnoticed(release, writers):
    """Callers only wait. Under gVisor they are told nothing, and a running cell goes on."""
    plain, exact = writers
    context = exact.sandbox.new_context()
    cell = "import os, time\nprint(flush=True)\nwhile not os.path.exists('go'): time.sleep(.1)\n"
    cell += "os.remove('go'); 42"
    before = [containers_running(writer.sandbox) for writer in writers]
    creator = Creator(release.address)

    def finish_once_moved():
        wait_until(lambda: containers_running(exact.sandbox) - before[1], "the move", timeout=200)
        exact.sandbox.shell("touch go")
        return harness.Execution(stream)

    # At the owner: another pod might be drained long before it, and would cut the stream.
    with (
        release.at(release.owner(exact.sandbox)) as pod,
        harness.Sandbox(pod, exact.sandbox.info).stream(cell, context_id=context) as stream,
    ):
        stream.until("stdout")
        with ThreadPoolExecutor(1) as pool, Load(*writers, creator) as load:
            load.await_answers()
            ending = pool.submit(finish_once_moved)
            yield
        assert ending.result().text == "42", ending.result()
    for writer, place in zip(writers, before, strict=True):
        assert len(place) == 1 and not place & containers_running(writer.sandbox)
    assert plain.unanswered == exact.unanswered == creator.unanswered == exact.told == []


@contextlib.contextmanager
def loss_of_a_node(release, writers):
    """Gives the node to lose. Its callers are told how old the copy is that they get."""
    for writer in writers:
        writer.step()
        writer.store()
    node = release.owner(writers[0].sandbox).node
    victims = [writer for writer in writers if release.owner(writer.sandbox).node == node]
    with Load(*writers, Creator(release.address)) as load:
        load.await_answers(50)
        yield node, load
    for writer in writers:
        writer.stored = None
        assert len(writer.told) == (writer in victims), writer.told
    for writer in victims:
        assert re.search(r"\d+ seconds old", writer.told[0]), writer.told


def test_draining_a_node(release, writers):
    nodes = {f"node{release.owner(writer.sandbox).node}" for writer in writers}
    with unnoticed(release, writers):
        kubectl("drain", *nodes, "--delete-emptydir-data", "--timeout=200s")
        release.await_pods()
    kubectl("uncordon", *nodes)


def test_restarting_the_database(release, writers):
    creator = Creator(release.address)
    with Load(*writers, creator) as load:
        load.await_answers()
        release.database.stop()
        wait_until(lambda: creator.unanswered, "a refusal")
        counts = [writer.acknowledged + 3 for writer in writers]
        wait_until(lambda: all(w.acknowledged > n for w, n in zip(writers, counts, strict=True)))
        release.database.start()
    assert all("database" in cause for cause in creator.unanswered), creator.unanswered
    assert [writer.unanswered + writer.told for writer in writers] == [[], []]


def test_upgrading(release, writers):
    secrets = release.secrets()
    with unnoticed(release, writers):
        release.upgrade(image={"repository": IMAGE, "tag": "new"})
    assert {pod.image for pod in release.pods()} == {f"{IMAGE}:new"}
    assert release.secrets() == secrets


@pytest.mark.parametrize(("fault", "repair"), [("kill", "start"), ("cut", "mend")])
def test_losing_a_node_that_then_returns_with_older_state(release, writers, fault, repair):
    with loss_of_a_node(release, writers) as (node, load):
        lab(fault, node)
        kubectl("wait", f"node/node{node}", "--for=condition=Ready=Unknown", "--timeout=100s")
        load.await_answers()
        lab(repair, node)
        release.await_pods()
        wait_until(lambda: len(release.address.request("GET", "/nodes").json) == 3, "the node")
        load.await_answers(10)
    # What wakes is what is in the bucket, so that must be the newest.
    for writer in writers:
        writer.store()
        writer.stored = None
        writer.step()
