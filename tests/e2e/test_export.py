"""Export, import, backup and restore."""

import asyncio
import glob
import json
import random
import shutil
import socket

import psutil
import pytest

import archives
import cellbridge
import harness
from host import process_status
from template_store import Store

STATE = """
import os, shutil, site
numbers, stream = [1, 2, 3], (n for n in "ab")
os.mkdir("work"); os.chdir("work")
open(os.open("key", os.O_CREAT | os.O_WRONLY, 0o600), "w").write("secret")
os.symlink("key", "soft"); os.link("key", "hard"); open(b"caf\\xe9", "w").close()
"""
DELETIONS = """
pip = site.getsitepackages()[0] + "/pip"
shutil.rmtree(pip); os.mkdir(pip); open(pip + "/mine", "w").close()
os.remove("/opt/venv/bin/activate")
"""
LISTING = "cd; find {} ! -type d -printf '%p %y %m %u %n %s %l\\n' | sort | cat -v"
CHANGED = "work /opt/venv/lib/*/site-packages/pip /opt/venv/bin/activate"


@pytest.fixture(scope="module")
def original(bridge):
    settings = {"metadata": {"job": "a"}, "envVars": {"TOKEN": "t"}, "diskSizeMB": 300}
    network = {"denyOut": ["0.0.0.0/0"]}
    with bridge.create(templateID="base", autoPause=True, network=network, **settings) as sandbox:
        sandbox.run(STATE)
        yield sandbox


@pytest.fixture(scope="module")
def archive(bridge, original):
    return bridge.request("GET", f"/sandboxes/{original.id}/export").expect(200).body


@pytest.fixture(scope="module")
def elsewhere(ordinary_user):
    with harness.Bridge("--preload", "none", ordinary_user=ordinary_user) as other:
        yield other


def describe(bridge, sandbox_id):
    return bridge.request("GET", f"/sandboxes/{sandbox_id}").expect(200).json


def wake(bridge, sandbox_id):
    reply = bridge.request("POST", f"/sandboxes/{sandbox_id}/connect", {"timeout": 0})
    return harness.Sandbox(bridge, reply.expect(200, 201).json)


def post(bridge, archive, query=""):
    return bridge.request("POST", f"/imports{query}", archive)


def stored(bridge):
    patterns = ("sandboxes/*", "snapshots/*", "layers.v1/*/*")
    # Unlike pathlib's, this glob passes over a folder that goes while it looks.
    return {path for each in patterns for path in glob.glob(each, root_dir=bridge.state_dir)}


def test_a_sandbox_moves_to_another_bridge_and_back(bridge, original, elsewhere):
    path = elsewhere.home / "moved.tar.zst"
    assert "not kept: stream" in bridge.cli("export", original.id, path).stderr
    assert path.stat().st_mode & 0o777 == 0o600
    assert "./home/user/work/key" in harness.run("tar", "--zstd", "-tf", path).stdout
    with path.open("rb") as file:
        done = elsewhere.cli("import", "-", stdin=file)
    assert "not kept: stream" in done.stderr
    there = done.stdout.strip()
    assert describe(elsewhere, there)["lifecycleState"] == "hibernated"
    again = elsewhere.request("GET", f"/sandboxes/{there}/export").expect(200).body
    back = post(bridge, again).expect(201).json["sandboxID"]

    for host, sandbox_id in ((elsewhere, there), (bridge, back)):
        with wake(host, sandbox_id) as copy:
            history = copy.request("GET", "/executions").body
            assert b"os.symlink" in history
            assert copy.value("[numbers, os.environ['TOKEN']]") == [[1, 2, 3], "t"]
            assert copy.shell(LISTING.format("work")) == original.shell(LISTING.format("work"))
            got, had = describe(host, sandbox_id), describe(bridge, original.id)
            for name in ("metadata", "diskSizeMB", "network", "lifecycle", "templateID"):
                assert got[name] == had[name]
            assert got["envdAccessToken"] != had["envdAccessToken"]


@pytest.mark.parametrize("sleep", [None, "pause", "hibernate"])
def test_an_export_leaves_the_sandbox_as_it_was(bridge, sleep):
    with bridge.create(templateID="base") as sandbox:
        sandbox.run("import os; x = 5; pid = os.getpid(); stream = (n for n in 'ab')")
        if sleep:
            bridge.request("POST", f"/sandboxes/{sandbox.id}/{sleep}").expect(200, 204)
        before, snapshots = describe(bridge, sandbox.id), set(bridge.state_dir.glob("snapshots/*"))
        archive = bridge.request("GET", f"/sandboxes/{sandbox.id}/export").expect(200).body
        assert describe(bridge, sandbox.id) == before
        # Those of earlier tests may still be on their way out.
        assert set(bridge.state_dir.glob("snapshots/*")) <= snapshots
        assert sandbox.info["envdAccessToken"].encode() not in archive
        imported = post(bridge, archive).expect(201).json
        assert [loss["name"] for loss in imported["notKept"]] == ["stream"]
        with wake(bridge, imported["sandboxID"]) as copy:
            assert copy.value("x") == 5
        if sleep != "hibernate":
            assert wake(bridge, sandbox.id).value("[next(stream), pid == os.getpid()]") == [
                "a",
                True,
            ]


def test_a_running_cell_goes_on_and_its_copy_ends(bridge):
    with bridge.create(templateID="base") as sandbox:
        sandbox.run("import os, time; x = 5")
        code = "print('go', flush=True)\nwhile not os.path.exists('done'): time.sleep(0.01)"
        with sandbox.stream(code) as cell:
            cell.until("stdout")
            archive = bridge.request("GET", f"{sandbox.path}/export").expect(200).body
            sandbox.request("POST", "/files?path=done", b"").expect(200)
            assert harness.Execution(cell).error is None
    imported = post(bridge, archive).expect(201).json
    assert imported["notKept"]
    with wake(bridge, imported["sandboxID"]) as copy:
        assert copy.request("GET", "/executions").json[-1]["error_name"] == "SandboxStopped"
        assert copy.value("os.path.exists('done')", "import os") is False


def test_an_upload_that_breaks_off_leaves_nothing(elsewhere, archive):
    before = stored(elsewhere)
    head = f"POST /imports HTTP/1.1\r\nHost: 127.0.0.1\r\nX-API-Key: {elsewhere.api_key}\r\n"
    with socket.create_connection(("127.0.0.1", elsewhere.port)) as caller:
        caller.sendall(f"{head}Content-Length: {len(archive)}\r\n\r\n".encode() + archive[:-9])
        harness.wait_until(lambda: stored(elsewhere) != before, "the import to begin")
    harness.wait_until(lambda: stored(elsewhere) == before, "the import to go")


def test_a_damaged_or_truncated_archive_is_refused_and_leaves_nothing(elsewhere, archive):
    before, ids_before = stored(elsewhere), elsewhere.sandbox_ids()
    choice = random.Random(1)
    ending = len(archive) - archive.rindex(b"\x5b\x2a\x4d\x18")
    for length in [
        9,
        len(archive) - ending,
        len(archive) - 1,
        len(archive) // 2,
    ]:
        assert "cut short" in post(elsewhere, archive[:length]).expect(400).json["message"]
    manifest, rest = archives.split(archive)
    # An export differs from run to run, and a few of its bytes can change with no effect. So the
    # damage is done to files that are always the same. Places count from the end.
    fixed = archives.files(("./x", choice.randbytes(5000).hex().encode())) + archives.piece("end")
    whole = archives.join(manifest, fixed)
    for place in [20, -2, *choice.sample(range(-len(fixed), 0), 6)]:
        damaged = bytearray(whole)
        damaged[place] ^= 0xFF
        assert "archive" in post(elsewhere, bytes(damaged)).expect(400).json["message"]
    for body, cause in [(b"", "not an archive"), (archive + b"x", "follows its end")]:
        assert cause in post(elsewhere, body).expect(400).json["message"]
    newer = archives.join(manifest | {"format": 2}, rest)
    assert "format 2" in post(elsewhere, newer).expect(501).json["message"]
    assert (stored(elsewhere), elsewhere.sandbox_ids()) == (before, ids_before)


def test_an_escaping_or_oversized_archive_is_refused(elsewhere, archive):
    outside = elsewhere.home / "outside"
    outside.mkdir(exist_ok=True)
    outside.chmod(0o777)
    manifest, _ = archives.split(archive)
    manifest["settings"] |= {"diskSizeMB": 1, "memoryMB": 64}
    before = stored(elsewhere)
    for status, rest in [
        (400, archives.files((f"./{'../' * 9}{outside}/x", b"x"))),
        (400, archives.files((f"{outside}/x", b"x"))),
        (400, archives.files(("./link", str(outside)), ("./link/x", b"x"))),
        (400, archives.files() + archives.piece("../../../outside/x", b"x")),
        (400, archives.files() + archives.piece("executions.v1/../../../../outside/x", b"x")),
        (413, archives.files() + archives.piece("contexts.jsonl", bytes(2**20)) * 33),
        (413, archives.files(("./big", b"x" * 140 * 2**20))),
    ]:
        post(elsewhere, archives.join(manifest, rest + archives.piece("end"))).expect(status)
    assert (stored(elsewhere), list(outside.iterdir())) == (before, [])
    harmless = archives.join(manifest, archives.files(("./x", b"x")) + archives.piece("end"))
    with wake(elsewhere, post(elsewhere, harmless).expect(201).json["sandboxID"]) as sandbox:
        assert sandbox.shell("cat /x") == (0, "x")


def test_an_archive_gets_no_more_than_a_create_could(bridge, original, archive, tmp_path):
    manifest, rest = archives.split(archive)

    def changed(**settings):
        return archives.join(manifest | {"settings": manifest["settings"] | settings}, rest)

    for settings in ({"network": {"opened": ["10.0.0.0/8"]}}, {"maxProcesses": 10**6}):
        assert "settings" in post(bridge, changed(**settings)).expect(501).json["message"]
    (tmp_path / "private").touch()
    mounts = [{"hostPath": str(tmp_path), "path": "/mnt/host"}]
    imported = post(bridge, changed(cpuCount=9999, mounts=mounts)).expect(201).json
    assert imported["cpuCount"] <= psutil.cpu_count()
    assert any("cpuCount was 9999" in loss["reason"] for loss in imported["notKept"])
    with wake(bridge, imported["sandboxID"]) as copy:
        assert copy.shell("test -e /mnt/host/private")[0] == 1

    # Keeping an identity keeps mounts, but only those that the operator allows.
    own = bridge.request("GET", f"/sandboxes/{original.id}/export?identity=true").body
    assert "exists already" in post(bridge, own, "?identity=true").expect(409).json["message"]
    assert original.value("numbers") == [1, 2, 3]
    manifest["identity"] = archives.split(own)[0]["identity"] | {"id": "../" * 13 + "x"}
    post(bridge, changed(), "?identity=true").expect(400)
    manifest["identity"]["id"] = "f" * 40
    post(bridge, changed(mounts=mounts), "?identity=true").expect(201)
    refused = bridge.request("POST", f"/sandboxes/{'f' * 40}/connect", {})
    bridge.request("DELETE", f"/sandboxes/{'f' * 40}").expect(204)
    assert "--allow-mount" in refused.json["message"]


@pytest.mark.full
@pytest.mark.timeout(600)
def test_another_version_of_the_template_must_be_alike_or_chosen(start_bridge, tmp_path):
    path = tmp_path / "archive"
    recipe = "extends: base\nsetup: echo {} > /opt/venv/mark"
    with Store() as here, Store() as there:
        for store in (here, there):
            store.build(store.recipe("own", recipe.format("one")))
        assert here.current("own").name != there.current("own").name
        source, target = (start_bridge("--preload=none", templates=s.path) for s in (here, there))
        source.cli("export", source.create(templateID="own").id, path)

        def mark(*options):
            sandbox_id = target.cli("import", path, *options).stdout.strip()
            return wake(target, sandbox_id).shell("cat /opt/venv/mark")[1]

        assert mark() == "one"
        there.build(there.recipe("own", recipe.format("two")))
        assert "a different one" in target.cli("import", path, check=False).stderr
        assert mark("--template", "own") == "two"

        source.cli("export", "--with-template", source.create(templateID="own").id, path)
        versions, current = set(there.path.glob("own/*")), there.current("own")
        post(target, path.read_bytes()).expect(409)
        (tmp_path / "cut").write_bytes(path.read_bytes()[:-1])
        refused = target.cli("import", "--trust-template", tmp_path / "cut", check=False)
        assert "cut short" in refused.stderr
        assert set(there.path.glob("own/*")) == versions
        assert mark("--trust-template") == "one"
        assert there.current("own") == current


HEAVY = [pytest.mark.full, pytest.mark.timeout(600)]


@pytest.mark.parametrize(
    "store", ["same", *(pytest.param(name, marks=HEAVY) for name in ("empty", "another user's"))]
)
def test_a_backup_restores_on_a_new_bridge(start_bridge, store, tmp_path):
    source = start_bridge("--preload", "none")
    volume = source.request("POST", "/volumes", {"name": "shared", "sizeMB": 20}).expect(201).json
    source.request("POST", "/volumes", {"name": "empty"}).expect(201)
    running = source.create(templateID="base", volumeMounts=[{"name": "shared", "path": "/data"}])
    sleeping = source.create(templateID="base")
    running.shell("cd /data; echo v > a; chmod 640 a; ln -s a b; ln a c")
    for sandbox in (running, sleeping):
        sandbox.run(STATE + DELETIONS)
    source.cli("snapshot", "create", "--name", "daily", running.id)
    source.cli("hibernate", sleeping.id)
    listing = running.shell(LISTING.format(CHANGED))
    assert "No such file" in listing[1]
    source.cli("backup", tmp_path / "backup", *["--no-templates"] * (store == "same"))
    assert running.value("next(stream)") == "a"
    assert "not empty" in source.cli("backup", tmp_path / "backup", check=False).stderr

    (tmp_path / "store").mkdir()
    (tmp_path / "store").chmod(0o777)
    # Another user's view of the programs looks for the recipes here.
    shutil.copytree(harness.ROOT / "templates/common", tmp_path / "store/common")
    options = {"templates": tmp_path / "store", "ordinary_user": store != "empty"}
    target = start_bridge("--preload", "none", **({} if store == "same" else options))
    backup = shutil.move(tmp_path / "backup", target.home)
    harness.run("chown", "-R", "--reference", target.home, backup)
    target.cli("restore", backup)
    assert target.sandbox_ids() == source.sandbox_ids()

    caller = harness.Sandbox(target, running.info)
    assert caller.execute("numbers").error["name"] == "ContextRestored"
    assert describe(target, sleeping.id)["lifecycleState"] == "hibernated"
    archive = target.request("GET", f"/sandboxes/{sleeping.id}/export").expect(200).body
    back = wake(source, post(source, archive).expect(201).json["sandboxID"])
    for sandbox in (caller, wake(target, sleeping.id), target.create(templateID="daily"), back):
        assert sandbox.value("numbers") == [1, 2, 3]
        assert sandbox.shell(LISTING.format(CHANGED)) == listing
    assert caller.shell("cd /data; cat b; stat -c '%a %U %h' a") == (0, "v\n640 user 2")
    restored = target.request("GET", "/volumes/shared").json
    assert restored | {"domain": None} == volume | {"domain": None}
    source.cli("pause", running.id)
    assert caller.value("1 + 1") == 2
    again = target.cli("restore", backup, check=False)
    assert (again.returncode, again.stderr.count("exists already")) == (1, 5)


@pytest.mark.full
def test_sandboxes_open_after_the_template_store_has_moved(start_bridge):
    with Store() as store:
        bridge = start_bridge("--preload", "none", templates=store.path)
        sandbox = bridge.create(templateID="base")
        sandbox.run("x = 5")
        bridge.cli("stop", "--state-dir", bridge.state_dir)
        moved = store.path.rename(store.home / "moved")
        bridge.own_env["CELLBRIDGE_TEMPLATE_DIR"] = str(moved)
        assert wake(bridge.start(), sandbox.id).value("x") == 5
        assert (bridge.state_dir / "sandboxes" / sandbox.id / "template-pin").exists()
        bridge.cli("stop", "--kill", "--state-dir", bridge.state_dir)


@pytest.mark.unsanitized
def test_a_large_archive_streams_and_may_be_abandoned(start_bridge, tmp_path):
    bridge = start_bridge("--preload", "none")
    sandbox = bridge.create(templateID="base")
    digest = sandbox.shell("head -c 100M /dev/urandom > big; cksum big")
    peak_kb = process_status(bridge.process.pid, "VmHWM")

    def holds_spool():
        links = harness.run("ls", "-l", f"/proc/{bridge.process.pid}/fd", check=False).stdout
        return f"{bridge.state_dir}/#" in links

    connection, response = bridge.open("GET", f"/sandboxes/{sandbox.id}/export")
    response.read(1000)
    assert sandbox.value("1 + 1") == 2
    assert holds_spool()
    response.close()
    connection.close()
    harness.wait_until(lambda: not holds_spool(), "the export's copy to go")
    bridge.cli("export", sandbox.id, tmp_path / "big")
    imported = json.loads(bridge.cli("import", "--json", tmp_path / "big").stdout)
    assert wake(bridge, imported["sandboxID"]).shell("cksum big") == digest
    assert process_status(bridge.process.pid, "VmHWM") - peak_kb < 24 * 1024


def test_both_clients_export_and_import(bridge_env, original, tmp_path):
    path = tmp_path / "archive"

    async def asynchronously():
        sandbox = await cellbridge.AsyncCodeInterpreter.reconnect(original.id)
        await sandbox.export(path, files_only=True)
        sandbox.close()
        async with cellbridge.AsyncBridge() as bridge:
            return await bridge.import_sandbox(path)

    with wake(bridge_env, asyncio.run(asynchronously()).id) as copy:
        assert copy.value("[open('/home/user/work/key').read(), 'numbers' in globals()]") == [
            "secret",
            False,
        ]
    with (
        cellbridge.CodeInterpreter.reconnect(original.id) as sandbox,
        cellbridge.Bridge() as bridge,
    ):
        assert [loss.name for loss in sandbox.export(path)] == ["stream"]
        with wake(bridge_env, bridge.import_sandbox(path).id) as copy:
            assert copy.value("numbers") == [1, 2, 3]
        path.write_bytes(bytes(30_000_000))
        with pytest.raises(cellbridge.InvalidRequestError, match="not an archive"):
            bridge.import_sandbox(path)
    assert list(tmp_path.iterdir()) == [path]
