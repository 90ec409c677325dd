"""Nothing is tied to a node: sleep, drains, and the bucket's copies."""

import concurrent.futures
import signal
import threading

from harness import Bridge, Execution, wait_until

NOISE = "import os; open('noise', 'wb').write(os.urandom(24 << 20))"


def test_a_sandbox_sleeps_in_the_bucket_and_wakes_on_any_node(
    start_node, loopback_cluster, isolation
):
    first, second = start_node("--cache-seconds", 0), start_node()
    sandbox = first.create(isolation=isolation)
    sandbox.run("x = 41; open('kept', 'w').write('text')")
    first.request("POST", f"{sandbox.path}/hibernate").expect(200)
    assert loopback_cluster.objects("sandboxes", sandbox.id)
    wait_until(lambda: not (first.state_dir / "sandboxes" / sandbox.id).exists(), "its eviction")
    assert second.owner_of(sandbox) is None
    assert sandbox.id in second.sandbox_ids()
    first.drain()
    first = start_node()
    sandbox = first.reach(sandbox)

    again = second.request("POST", f"{sandbox.path}/connect", {"timeout": 0}).expect(201).json
    assert again["envdAccessToken"] == sandbox.info["envdAccessToken"]
    assert "notKept" not in again
    assert sandbox.value("[x + 1, open('kept').read()]") == [42, "text"]
    assert first.owner_of(sandbox) == second.id

    # The node that still has its files wakes it, whichever is asked.
    second.request("POST", f"{sandbox.path}/hibernate").expect(200)
    fetched = second.metric("bucket_fetched_bytes_total")
    first.request("POST", f"{sandbox.path}/connect", {"timeout": 0}).expect(201)
    assert first.owner_of(sandbox) == second.id
    assert second.metric("bucket_fetched_bytes_total") == fetched

    sandbox.kill()
    wait_until(lambda: not loopback_cluster.objects("sandboxes", sandbox.id), "the trash")


def test_a_sandbox_in_the_bucket_is_found_among_many_that_do_not_exist(start_node):
    node = start_node("--cache-seconds", 0)
    sandbox = node.create()
    node.request("POST", f"{sandbox.path}/hibernate").expect(200)
    wait_until(lambda: not (node.state_dir / "sandboxes" / sandbox.id).exists(), "its eviction")
    paths = [f"/sandboxes/{node.id}{i:032x}" for i in range(15)] + [sandbox.path]
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(lambda path: node.request("GET", path).status, paths))
    assert statuses == [404] * 15 + [200]


def test_a_sandbox_with_no_node_is_still_expired_and_pruned(start_node, loopback_cluster):
    node = start_node("--cache-seconds", 0)
    brief, old = node.create(pausedRetentionSeconds=8), node.create()
    for sandbox in (brief, old):
        node.request("POST", f"{sandbox.path}/hibernate").expect(200)
    wait_until(lambda: node.sandbox_ids() == {old.id}, "the end of its retention")
    wait_until(lambda: node.owner_of(old) is None, "its eviction")
    pruned = node.request("POST", "/disk/prune", {"olderThanSeconds": 0}).expect(200).json
    assert [row["sandboxID"] for row in pruned["sandboxes"]] == [old.id]
    assert node.sandbox_ids() == set()


def test_a_running_sandbox_is_stored_again_and_again_by_what_changed(start_node, loopback_cluster):
    node = start_node("--store-seconds", 1)
    sandbox = node.create()

    def sent_for(code):
        before = loopback_cluster.objects("sandboxes", sandbox.id)
        now_ms = sandbox.value("__import__('time').time() * 1000", code)
        wait_until(lambda: loopback_cluster.stored_ms(sandbox) > now_ms, "a copy")
        return loopback_cluster.objects("sandboxes", sandbox.id) - before

    whole = len(sent_for(NOISE))
    assert whole > 24
    # A byte put in at its start moves all the rest. No copy may find the file empty meanwhile.
    shift = "open('new', 'wb').write(b'1' + open('noise', 'rb').read()); os.rename('new', 'noise')"
    assert len(sent_for(shift)) < whole / 2
    sent_for("os.remove('noise')")
    wait_until(lambda: len(loopback_cluster.objects("sandboxes", sandbox.id)) < 12, "the sweep")


def test_a_drain_under_load_loses_no_write_and_fails_no_request(start_node, isolation):
    leaving, staying = start_node(), start_node()
    sandboxes = [staying.reach(leaving.create(isolation=isolation)) for _ in range(2)]
    paused = staying.reach(leaving.create(isolation=isolation))
    for sandbox in [*sandboxes, paused]:
        sandbox.run("n = 0")
    staying.request("POST", f"{paused.path}/pause").expect(204)
    has_drained = threading.Event()

    def work(sandbox):
        """Until it has made a whole round after the drain."""
        count, notices, is_last = 0, [], False
        while not is_last and count < 5000 and len(notices) < 5:
            is_last = has_drained.wait(0.02)
            cell = sandbox.execute("n += 1; open('log', 'a').write('.'); n")
            if cell.error:
                notices.append(cell.error)
                is_last = False
                continue
            count += 1
            assert cell.text == str(count)
            sandbox.request("POST", "/files?path=last", str(count).encode()).expect(200)
        assert (
            sandbox.value("[n, len(open('log').read()), int(open('last').read())]") == [count] * 3
        )
        return notices

    with concurrent.futures.ThreadPoolExecutor() as pool:
        working = [pool.submit(work, sandbox) for sandbox in sandboxes]
        try:
            leaving.drain()
        finally:
            has_drained.set()
    for notices in (future.result() for future in working):
        if isolation == "gvisor":
            assert notices == []
        else:
            assert [notice["name"] for notice in notices] == ["ContextRestored"]
            assert "moved to another node" in notices[0]["value"]
    assert {staying.owner_of(sandbox) for sandbox in sandboxes} == {staying.id}
    assert staying.request("GET", paused.path).json["lifecycleState"] == "hibernated"
    assert [node["nodeID"] for node in staying.request("GET", "/nodes").json] == [staying.id]


def test_a_running_cell_outlasts_a_drain(start_node, isolation):
    """Under gVisor it moves with its sandbox. Otherwise the drain waits for it."""
    leaving, staying = start_node(), start_node()
    sandbox = staying.reach(leaving.create(isolation=isolation))
    cell = """
import os, time
for i in range(5000):
    print(i, flush=True)
    if os.path.exists('enough'): break
    time.sleep(0.02)
i
"""
    with sandbox.stream(cell) as stream:
        first = stream.until("stdout")
        leaving.process.send_signal(signal.SIGTERM)
        wait_until(lambda: leaving.request("GET", "/ready").status == 503, "the drain")
        if isolation == "gvisor":
            wait_until(lambda: staying.owner_of(sandbox) == staying.id, "the move")
        sandbox.request("POST", "/files?path=enough", b"").expect(200)
        ended = Execution([first, *stream])
    assert ended.error is None
    assert ended.stdout.split() == [str(i) for i in range(int(ended.text) + 1)]
    assert leaving.process.wait(60) == 0


def test_a_cell_goes_on_when_the_node_that_passed_it_on_has_drained(start_node):
    entry, owner = start_node("--drain-seconds", 4), start_node()
    sandbox = owner.create()
    cell = "import os, time\nwhile not os.path.exists('enough'): time.sleep(0.02)\n'whole'"
    with entry.reach(sandbox).stream(cell) as stream:
        execution = next(iter(stream))["id"]
        entry.drain()
    # By the end of this, an interrupt would have arrived.
    sandbox.run("1", context_id=sandbox.new_context())
    sandbox.request("POST", "/files?path=enough", b"").expect(200)
    with sandbox.follow(f"/executions/{execution}") as stream:
        assert Execution(stream).text == "whole"


def test_volumes_snapshots_and_templates_outlive_every_node(start_node, tmp_path):
    old = start_node()
    volume = old.request("POST", "/volumes", {"name": "shared", "sizeMB": 16}).expect(201).json
    sandbox = old.create(volumeMounts=[{"name": "shared", "path": "/data"}])
    sandbox.run("open('/data/a', 'w').write('in the volume'); x = 5")
    source = old.create()
    source.run("y = 6")
    old.request("POST", f"{source.path}/snapshots", {"name": "six"}).expect(201)
    old.drain()

    new = start_node(templates=tmp_path / "templates")
    assert (tmp_path / "templates/base/current/template.json").exists()
    assert new.create(templateID="six").value("y") == 6
    content = f"/volumecontent/{volume['volumeID']}/file?path=a"
    assert new.request("GET", content).expect(200).body == b"in the volume"
    sandbox = new.reach(sandbox)
    assert sandbox.execute("x").error["name"] == "ContextRestored"
    assert sandbox.value("[x, open('/data/a').read()]") == [5, "in the volume"]


def test_a_full_node_passes_new_and_waking_sandboxes_on(start_node):
    small, large = start_node("--max-sandboxes", 1), start_node()
    sleeper = small.create()
    sleeper.run("x = 1")
    small.request("POST", f"{sleeper.path}/hibernate").expect(200)
    assert small.owner_of(small.create()) == small.id
    assert small.owner_of(small.create()) == large.id
    small.request("POST", f"{sleeper.path}/connect", {"timeout": 0}).expect(201)
    assert (small.owner_of(sleeper), sleeper.value("x")) == (large.id, 1)


def test_a_single_machine_is_restored_into_a_cluster(start_node, loopback_cluster, tmp_path):
    with Bridge("--preload", "none", templates=loopback_cluster.templates) as alone:
        alone.request("POST", "/teams", {"name": "moved"}).expect(201)
        key = alone.request("POST", "/keys", {"team": "moved"}).expect(201).json["key"]
        volume = alone.request("POST", "/volumes", {"name": "moved", "sizeMB": 16}).json
        sandbox = alone.create(templateID="base", volumeMounts=[{"name": "moved", "path": "/v"}])
        sandbox.run("x = 7; open('/v/a', 'w').write('eight')")
        alone.cli("backup", "--no-templates", tmp_path / "backup")

    first, second = start_node(), start_node()
    first.cli("restore", "--no-templates", tmp_path / "backup")
    first.drain()
    sandbox = second.reach(sandbox)
    assert sandbox.execute("x").error["name"] == "ContextRestored"
    assert sandbox.value("[x, open('/v/a').read()]") == [7, "eight"]
    assert second.request("GET", "/volumes/moved").json["token"] == volume["token"]
    assert second.request("GET", "/v2/sandboxes", None, {"X-API-Key": key}).expect(200).json == []
