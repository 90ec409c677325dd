"""Changes that cross: on two nodes, or with a copy that is being made."""

import concurrent.futures
import contextlib
import signal
import socket

import psutil
import pytest

from harness import wait_until


def new_volume(node, name):
    """Gives the path of its file `a`, which holds "first"."""
    volume = node.request("POST", "/volumes", {"name": name, "sizeMB": 16}).expect(201).json
    path = f"/volumecontent/{volume['volumeID']}/file?path=a"
    node.request("PUT", path, b"first").expect(201)
    return path


def stored_copy(cluster, path):
    return cluster.database.query(
        f"SELECT body::json->'copies'->>'{path.split('/')[2]}' FROM cellbridge.homes"
        " WHERE id LIKE 'volumes/%'"
    )


def await_upkeep(node):
    """Long enough for three rounds of copies, a second apart."""
    name = 'database_queries_total{cause="upkeep"}'
    enough = node.metric(name) + 8
    wait_until(lambda: node.metric(name) >= enough, "renewals")


def serves_a_volume(node):
    for child in psutil.Process(node.process.pid).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            if child.name() == "cb-volume":
                return True
    return False


def test_an_update_does_not_undo_a_deletion_on_another_node(start_node):
    slow, other = start_node("--lease-seconds", 60), start_node()
    other.request("POST", "/secrets", {"name": "crossed", "value": "first-value"}).expect(201)
    slow.to_database.is_whole.clear()
    other.request("DELETE", "/secrets/crossed").expect(204)
    with concurrent.futures.ThreadPoolExecutor() as pool:
        update = pool.submit(slow.request, "POST", "/secrets/crossed", {"value": "second-value"})
        wait_until(lambda: slow.request("GET", "/secrets/crossed").json["currentVersion"] == 2)
        slow.reconnect()
    update.result().expect(503)
    for node in (slow, other):
        wait_until(lambda each=node: each.request("GET", "/secrets/crossed").status == 404)


def test_a_snapshot_that_another_overtakes_leaves_nothing_in_the_bucket(
    start_node, loopback_cluster
):
    slow, other = start_node("--lease-seconds", 60), start_node()
    loser, winner = slow.create(), other.create()
    winner.run("x = 'won'")
    order = {"name": "contested"}

    def holders():
        return loopback_cluster.names("snapshots/*")

    before = holders()
    slow.to_database.is_whole.clear()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        taking = pool.submit(slow.request, "POST", f"{loser.path}/snapshots", order)
        lost = wait_until(lambda: holders() - before, "its chunks")
        other.request("POST", f"{winner.path}/snapshots", order).expect(201)
        slow.reconnect()
    taking.result().expect(503)
    wait_until(lambda: loopback_cluster.empty_the_trash() or not holders() & lost, "the trash")
    assert slow.create(templateID="contested").value("x") == "won"
    other.request("DELETE", "/templates/contested").expect(204)


@pytest.mark.parametrize("ending", ["drained", "lost"])
def test_an_upload_that_outlasts_a_volumes_copies_is_stored(start_node, loopback_cluster, ending):
    node, other = start_node("--store-seconds", 1), start_node()
    path = new_volume(node, f"slow-{ending}")
    head = f"PUT {path}&force=true HTTP/1.1\r\nHost: a\r\nX-API-Key: {node.api_key}"
    with socket.create_connection(("127.0.0.1", node.port), timeout=60) as upload:
        upload.sendall(f"{head}\r\nContent-Length: 6\r\n\r\nsec".encode())
        await_upkeep(node)
        before = stored_copy(loopback_cluster, path)
        upload.sendall(b"ond")
        assert upload.recv(4096).startswith(b"HTTP/1.1 201")
    if ending == "drained":
        node.drain()
    else:
        wait_until(lambda: stored_copy(loopback_cluster, path) != before, "a copy")
        await_upkeep(node)
        wait_until(lambda: not serves_a_volume(node), "the end of the volume's program")
        node.signal(signal.SIGKILL)
        wait_until(lambda: other.metric("nodes") == 1, "the end of the lease")
    assert other.request("GET", path).expect(200).body == b"second"
    other.request("DELETE", f"/volumes/slow-{ending}").expect(204)


def test_a_volume_whose_deletion_is_refused_during_a_drain_keeps_its_files(start_node):
    node, other = start_node("--cache-seconds", 0, "--lease-seconds", 30), start_node()
    path = new_volume(node, "spared")
    sleeper = node.create(volumeMounts=[{"name": "spared", "path": "/data"}])
    node.request("POST", f"{sleeper.path}/hibernate").expect(200)
    wait_until(lambda: not (node.state_dir / "sandboxes" / sleeper.id).exists(), "its eviction")
    node.to_database.is_whole.clear()
    with concurrent.futures.ThreadPoolExecutor() as pool:
        deletion = pool.submit(node.request, "DELETE", "/volumes/spared")
        wait_until(lambda: node.request("GET", "/volumes/spared").status == 404, "the deletion")
        node.process.send_signal(signal.SIGTERM)
        # A drain comes to the volumes within 25 ms, and sends no event then.
        with contextlib.suppress(TimeoutError):
            deletion.result(timeout=1)
        node.reconnect()
    deletion.result().expect(409)
    assert node.process.wait(60) == 0
    assert other.request("GET", path).expect(200).body == b"first"
    other.reach(sleeper).kill()
    other.request("DELETE", "/volumes/spared").expect(204)


def test_a_volume_that_is_deleted_and_restored_has_the_backups_files(start_node, loopback_cluster):
    node, other = start_node("--store-seconds", 1), start_node()
    path = new_volume(node, "again")
    backup = node.request("GET", "/volumes/again/export?identity=true").expect(200).body
    node.request("PUT", f"{path}&force=true", b"second").expect(201)
    await_upkeep(node)
    wait_until(lambda: stored_copy(loopback_cluster, path), "a copy")
    node.request("DELETE", "/volumes/again").expect(204)
    other.request("POST", "/imports?identity=true", backup).expect(201)
    assert node.request("GET", path).expect(200).body == b"first"
    node.request("DELETE", "/volumes/again").expect(204)
