"""Nodes that are lost, hung or cut off, and a database or a bucket that is away."""

import concurrent.futures
import contextlib
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from cellbridge import BridgeUnavailableError, CodeInterpreter
from harness import run, wait_until
from nodes import LEASE_SECONDS, Node

PF_EXITING = 0x4


def processes_of(sandbox):
    """As the host sees them, by their cgroup."""

    def is_inside(process):
        with contextlib.suppress(OSError):
            return sandbox.id in Path(f"/proc/{process.pid}/cgroup").read_text()

    sandbox.run("1")
    found = list(filter(is_inside, psutil.process_iter()))
    assert found
    return found


def is_running(process):
    """One that is exiting runs no more code, though it may long wait to unmount a busy disk."""
    try:
        flags = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[6]
    except (FileNotFoundError, ProcessLookupError):
        return False
    return process.is_running() and not int(flags) & PF_EXITING


def await_copy(cluster, sandbox):
    now_ms = sandbox.value("__import__('time').time() * 1000")
    wait_until(lambda: cluster.stored_ms(sandbox) > now_ms, "a copy")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "hung"])
def test_a_lost_servers_sandboxes_end_before_they_come_back_elsewhere(
    start_node, loopback_cluster, number
):
    lost, other = start_node("--store-seconds", 1), start_node()
    sandboxes = [other.reach(lost.create(isolation=kind)) for kind in ("namespaces", "gvisor")]
    processes = [process for each in sandboxes for process in processes_of(each)]
    for sandbox in sandboxes:
        sandbox.run("x = 1; open('f', 'w').write('stored')")
        await_copy(loopback_cluster, sandbox)
    lost.to_bucket.is_whole.clear()
    for sandbox in sandboxes:
        sandbox.run("x = 2; open('f', 'w').write('not stored')")
    lost.process.send_signal(number)
    assert any(map(is_running, processes))

    # No request is needed to bring them back.
    wait_until(lambda: other.owner_of(sandboxes[0]) != lost.id, "the end of the lease")
    assert not any(map(is_running, processes))
    for sandbox in sandboxes:
        wait_until(lambda each=sandbox: other.owner_of(each) == other.id, "its return")
        notice = sandbox.execute("x = 3").error
        assert notice["name"] == "ContextRestored"
        age = int(re.search(r"node was lost.* (\d+) seconds old", notice["value"])[1])
        assert LEASE_SECONDS - 2 <= age < 60
        assert sandbox.value("[x, open('f').read()]") == [1, "stored"]
    lost.process.send_signal(signal.SIGCONT)
    assert lost.process.wait(60) != 0


def test_a_node_that_is_cut_off_stops_and_overwrites_nothing_when_it_returns(
    start_node, loopback_cluster
):
    cut, other = start_node("--store-seconds", 1), start_node()
    sandbox = cut.create()
    processes = processes_of(sandbox)
    sandbox.run("open('f', 'w').write('first')")
    await_copy(loopback_cluster, sandbox)
    moved = other.reach(sandbox)
    moved.run("1")
    cut.cut_off()
    sandbox.run("open('f', 'w').write('from the node that is cut off')")
    # This write waits in the relay, and reaches the database after the sandbox has moved.
    late = socket.create_connection(("127.0.0.1", cut.port))
    head = f"PUT {sandbox.path}/paused-retention HTTP/1.1\r\nHost: a\r\nX-API-Key: {cut.api_key}"
    late.sendall(f'{head}\r\nContent-Length: 28\r\n\r\n{{"pausedRetentionSeconds":1}}'.encode())

    # A request that has been sent to it fails, and the next one finds the sandbox elsewhere.
    reply = moved.request("POST", "/execute", {"code": "1"}).expect(503)
    assert "may or may not" in reply.json["message"]
    assert "node was lost" in moved.execute("1").error["value"]
    assert not any(map(is_running, processes))
    assert cut.process.wait(60) == 1
    assert moved.value("open('f').read()") == "first"
    moved.run("open('f', 'w').write('second')")

    cut.reconnect()
    late.close()
    cut.start()
    wait_until(lambda: not (cut.state_dir / "sandboxes" / sandbox.id).exists(), "its old files")
    assert sandbox.value("open('f').read()") == "second"
    assert loopback_cluster.home(sandbox, "node") == other.id
    assert loopback_cluster.home(sandbox, "body::json->'settings'->>'retention_s'") == "0"


def test_a_sandbox_that_was_never_stored_comes_back_empty_and_says_so(start_node):
    lost, other = start_node(), start_node()
    sandbox = other.reach(lost.create())
    sandbox.run("open('f', 'w')")
    lost.signal(signal.SIGKILL)
    # A request that was sent as it died would fail instead of waiting.
    wait_until(lambda: other.metric("nodes") == 1, "the end of the lease")
    handle = other.request("POST", f"{sandbox.path}/connect", {"timeout": 0}).expect(200).json
    assert "before it had stored a copy" in handle["notKept"][0]["reason"]
    assert "before it had stored a copy" in sandbox.execute("1").error["value"]
    assert sandbox.value("__import__('os').path.exists('f')") is False


def test_a_server_that_starts_again_in_time_keeps_its_processes(start_node):
    node = start_node()
    sandbox = node.create()
    sandbox.run("squares = (i * i for i in range(9)); next(squares)")
    node.signal(signal.SIGKILL)
    node.start()
    assert sandbox.value("next(squares)") == 1


def test_cells_go_on_while_the_database_or_the_bucket_is_away(start_node, loopback_cluster):
    first, second = start_node("--lease-seconds", 60), start_node("--lease-seconds", 60)
    sandbox, doomed = second.reach(first.create()), first.create()
    sandbox.run("x = 1")

    def refused(method, path, body, cause):
        reply = first.request(method, path, body).expect(503)
        assert cause in reply.json["message"]
        assert reply.headers["Retry-After"]

    loopback_cluster.database.stop()
    try:
        sandbox.run("x += 1")
        refused("POST", "/sandboxes", {"templateID": "base"}, "the database")
        refused("GET", "/v2/sandboxes", None, "the database")
        refused("DELETE", doomed.path, None, "the database")
        first.request("GET", "/ready").expect(200)
    finally:
        loopback_cluster.database.start()
    assert first.sandbox_ids() == {sandbox.id}

    loopback_cluster.bucket.stop()
    try:
        sandbox.run("x += 1")
        refused("POST", f"{sandbox.path}/snapshots", {}, "the bucket")
        refused("POST", f"{sandbox.path}/hibernate", None, "the bucket")
    finally:
        loopback_cluster.bucket.start()
    first.request("POST", f"{sandbox.path}/hibernate").expect(200)
    first.drain()
    second.request("POST", f"{sandbox.path}/connect", {"timeout": 0}).expect(201)
    assert sandbox.value("x") == 3


def test_our_client_waits_out_an_outage_unless_a_call_could_take_effect_twice(
    start_node, loopback_cluster
):
    node = start_node("--lease-seconds", 60)
    sandbox = CodeInterpreter("base", url=node.url, api_key=node.api_key, reconnect_timeout=600)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        loopback_cluster.database.stop()
        try:
            waiting = pool.submit(sandbox.set_timeout, 600)
            assert not concurrent.futures.wait([waiting], 1).done
        finally:
            loopback_cluster.database.start()
        waiting.result()

    loopback_cluster.bucket.stop()
    try:
        with pytest.raises(BridgeUnavailableError, match="the bucket"), sandbox:
            sandbox.snapshot()
        assert sandbox.get_info().state == "paused"
    finally:
        loopback_cluster.bucket.start()


def test_more_audit_entries_than_one_statement_takes_outlast_an_outage(
    start_node, loopback_cluster
):
    node = start_node("--lease-seconds", 300)
    sandbox = node.create()
    # Each is refused at once, and leaves 3 KB for the database: over 64 MiB in all.
    head = f"POST /execute?path={'%01' * 400} HTTP/1.1\r\nHost: a\r\nContent-Length: 0\r\n"
    head += "".join(f"{name}: {value}\r\n" for name, value in sandbox.headers.items() if value)
    loopback_cluster.database.stop()
    try:
        with socket.create_connection(("127.0.0.1", node.port), timeout=60) as caller:
            for _ in range(500):
                caller.sendall(f"{head}\r\n".encode() * 50)
                answers = b""
                while answers.count(b"HTTP/1.1 400") < 50:
                    assert (more := caller.recv(1 << 16)), answers[-500:]
                    answers += more
    finally:
        loopback_cluster.database.start()
    # A search waits for all that came before it.
    search = f"/audit?sandboxID={sandbox.id}&limit=1"
    wait_until(lambda: node.request("GET", search).status == 200, "the database")
    mine = f"FROM cellbridge.audit WHERE sandbox_id = '{sandbox.id}' AND key_id IS NOT NULL"
    assert loopback_cluster.database.query(f"DELETE {mine}") == "DELETE 25001"


def test_a_node_that_is_cut_off_as_it_starts_keeps_no_other_from_it(start_node, loopback_cluster):
    database = loopback_cluster.database

    def await_lock(state):
        sql = f"SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND {state}"
        wait_until(lambda: database.query(sql), "the lock on making the tables")

    cut = Node(loopback_cluster, "--lease-seconds", 60)
    psql = [database.program("psql"), "-Xq", "--output=/dev/null", database.url]
    with contextlib.closing(cut), concurrent.futures.ThreadPoolExecutor() as pool:
        with subprocess.Popen(psql, stdin=subprocess.PIPE, bufsize=0) as holder:
            holder.stdin.write(b"SELECT pg_advisory_lock(hashtext('cellbridge'));\n")
            await_lock("granted")
            starting = pool.submit(cut.start)
            await_lock("NOT granted")
            cut.cut_off()
        try:
            start_node()
        finally:
            cut.reconnect()
        starting.result()


def test_the_oldest_copy_is_as_old_as_the_work_that_it_lacks(start_node):
    node = start_node()
    sandbox = node.create()

    def post(action):
        node.request("POST", f"{sandbox.path}/{action}", {}).expect(200, 201, 204)
        return node.metric("oldest_copy_seconds")

    before = wait_until(lambda: (age := node.metric("oldest_copy_seconds")) > 0.5 and age)
    assert post("pause") >= before
    assert post("connect") >= before
    assert post("hibernate") == 0
    asleep = time.time()
    assert post("connect") <= time.time() - asleep + 0.002


def test_a_damaged_copy_is_refused(start_node, loopback_cluster):
    node = start_node("--cache-seconds", 0)
    sandbox = node.create()
    node.request("POST", f"{sandbox.path}/hibernate").expect(200)
    wait_until(lambda: node.owner_of(sandbox) is None, "its eviction")
    cluster_id = loopback_cluster.database.query("SELECT id FROM cellbridge.settings")
    copy = loopback_cluster.home(sandbox, "body::json->'stay'->>'copy'")
    bucket = loopback_cluster.bucket
    login = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"cellbridge:{bucket.password}"]
    put = ["-X", "PUT", "--data", "other", "-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
    run("curl", "--noproxy", "*", "--fail", *login, *put, f"{bucket.url}/{cluster_id}/{copy}")
    reply = node.request("POST", f"{sandbox.path}/connect", {"timeout": 0}).expect(500)
    assert "is damaged" in reply.json["message"]


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("CELLBRIDGE_CLUSTER_KEY", lambda key: key[::-1], "another cluster key"),
        ("CELLBRIDGE_CLUSTER_KEY", lambda key: key[:8], "32 or more"),
        ("CELLBRIDGE_DATABASE_URL", lambda url: url.replace("@", "x@"), "password authentication"),
        (
            "CELLBRIDGE_DATABASE_URL",
            lambda url: url + "?options=-cdefault_transaction_read_only%3Don",
            "read-only",
        ),
        ("CELLBRIDGE_BUCKET_URL", lambda url: url + "x", "NoSuchBucket"),
        ("CELLBRIDGE_BUCKET_URL", lambda url: "bucket", "https://HOST/BUCKET"),
        ("AWS_SECRET_ACCESS_KEY", lambda key: key + "x", "SignatureDoesNotMatch"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_node_does_not_start_with_wrong_settings(loopback_cluster, checked, name, change, cause):
    node = Node(loopback_cluster)
    node.own_env[name] = change(node.own_env[name])
    try:
        done = node.cli("serve", "--listen=127.0.0.1:0", *node.arguments, check=False)
    finally:
        node.close()
    assert done.returncode == 1
    assert cause in done.stderr
    assert loopback_cluster.database.password not in done.stderr


@pytest.fixture(scope="module")
def checked(loopback_cluster):
    """The database has met a node with the right key."""
    with Node(loopback_cluster):
        pass
