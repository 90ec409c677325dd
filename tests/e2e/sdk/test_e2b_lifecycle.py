"""Sandboxes from creation to their end, through E2B's Python SDK."""

import datetime
import uuid

import e2b
import httpx
import pytest
from e2b import (
    AuthenticationException,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    SandboxState,
    TimeoutException,
)
from e2b_code_interpreter import Sandbox

from harness import wait_until


def seconds_left(box):
    return (box.get_info().end_at - datetime.datetime.now(datetime.UTC)).total_seconds()


def test_the_plain_sdk_gets_its_default_template(bridge_env):
    with e2b.Sandbox.create() as box:
        assert box.commands.run("python3 -c 'print(6 * 7)'").stdout == "42\n"


def test_create_inspect_and_kill(create):
    box = create(metadata={"job": "report"})
    info = Sandbox.get_info(box.sandbox_id)
    assert (info.sandbox_id, info.metadata) == (box.sandbox_id, {"job": "report"})
    assert (info.state, info.template_id) == (SandboxState.RUNNING, "data-analysis")
    assert (info.end_at - info.started_at).total_seconds() == pytest.approx(300, abs=60)
    assert box.is_running()
    assert Sandbox.kill(box.sandbox_id) is True
    assert not box.is_running()
    assert box.kill() is False
    with pytest.raises(SandboxNotFoundException):
        Sandbox.connect(box.sandbox_id)
    for call in (box.files.read, box.files.list, box.commands.run, box.run_code):
        with pytest.raises(TimeoutException):
            call("x")


def test_an_idempotency_key_makes_one_sandbox(create):
    key = str(uuid.uuid4())
    assert create(idempotency_key=key).sandbox_id == create(idempotency_key=key).sandbox_id


def test_set_timeout_may_shorten_and_connect_may_not(create):
    box = create(timeout=5000)
    Sandbox.connect(box.sandbox_id, timeout=1000)
    assert seconds_left(box) > 4000
    box.set_timeout(1000)
    assert seconds_left(box) <= 1000
    box.connect(timeout=3000)
    assert seconds_left(box) > 2000


def test_list_filters_and_pages(create):
    label = {"run & id": f"a=b {uuid.uuid4()} 100%"}
    ids = [create(metadata=label).sandbox_id for _ in range(3)]
    create(metadata={"run & id": "another"})
    Sandbox.pause(ids[1])

    def pages(order=None, **query):
        paginator = Sandbox.list(SandboxQuery(metadata=label, **query), limit=2, order=order)
        while paginator.has_next:
            yield [info.sandbox_id for info in paginator.next_items()]

    assert list(pages()) == [[ids[2], ids[1]], [ids[0]]]
    assert list(pages(order="asc")) == [ids[:2], ids[2:]]
    assert list(pages(state=[SandboxState.PAUSED])) == [[ids[1]]]
    assert list(pages(state=[SandboxState.RUNNING])) == [[ids[2], ids[0]]]


def test_metrics_are_real(box):
    box.files.write("big", bytes(5_000_000))
    box.run_code("held = b'x' * 60_000_000")
    latest = wait_until(lambda: [m for m in box.get_metrics() if m.mem_used > 60_000_000])[-1]
    assert latest.mem_total == box.get_info().memory_mb * 2**20
    assert latest.cpu_count >= 1
    assert latest.disk_total > latest.disk_used


def test_pause_keeps_variables_and_processes(box):
    box.run_code("kept = 5")
    command = box.commands.run("cat", background=True, stdin=True)
    assert box.pause() is True
    assert box.pause() is False
    assert not box.is_running()
    resumed = Sandbox.connect(box.sandbox_id)
    assert resumed.run_code("kept").text == "5"
    again = resumed.commands.connect(command.pid)
    again.send_stdin("still here")
    again.close_stdin()
    assert again.wait().stdout == "still here"


def test_a_lapsed_sandbox_pauses_and_wakes_on_use(create):
    box = create(lifecycle={"on_timeout": "pause", "auto_resume": True})
    box.files.write("f", "kept")
    box.set_timeout(1)
    wait_until(lambda: box.get_info().state == SandboxState.PAUSED)
    assert box.files.read("f") == "kept"


def test_forks_and_snapshots_are_independent_copies(box, create):
    box.run_code("n = 1")
    box.files.write("f", "parent", metadata={"k": "v"})
    snapshot = box.create_snapshot()
    assert snapshot.snapshot_id in [each.snapshot_id for each in box.list_snapshots().next_items()]
    with box.fork()[0] as fork:
        for copy in (fork, create(template=snapshot.snapshot_id)):
            assert copy.run_code("n += 1; n").text == "2"
            assert (copy.files.read("f"), copy.files.get_info("f").metadata) == (
                "parent",
                {"k": "v"},
            )
            copy.files.write("f", "copy")
    assert (box.run_code("n").text, box.files.read("f")) == ("1", "parent")
    assert Sandbox.delete_snapshot(snapshot.snapshot_id) is True
    assert Sandbox.delete_snapshot(snapshot.snapshot_id) is False


def test_get_host_reaches_a_server_in_the_sandbox(box, bridge):
    box.files.write("page.txt", "served")
    box.commands.run("python -m http.server 8000", background=True)
    host = box.get_host(8000)
    assert host == f"8000-{box.sandbox_id}.sandbox.localhost:{bridge.port}"
    wait_until(lambda: httpx.get(f"{bridge.url}/page.txt", headers={"Host": host}).text == "served")


def test_what_cannot_be_done_is_refused_by_name(create):
    with pytest.raises(AuthenticationException):
        create(api_key="e2b_" + "0" * 40)
    with pytest.raises(SandboxException, match="no-such-template"):
        create(template="no-such-template")
    with pytest.raises(SandboxException, match="iam"):
        create(iam={"tokens": {"a": {"audience": "b", "token_type": "JWT-SVID"}}})
