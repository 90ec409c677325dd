"""What only gVisor has: hibernation and copies that keep every process.

The rest of the suite runs under it too, with `--isolation gvisor`.
"""

import json
import random
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

import archives
import host
from cellbridge import CodeInterpreter
from harness import BINARY, BUILD, ROOT, Bridge, Execution, Sandbox, run, wait_until
from lifetime_helpers import LIGHT, await_state, connect, fork, hibernate, info, new, post, state
from mcp_clients import Conversation
from supervised import ending

pytestmark = pytest.mark.full

GVISOR = ("--isolation", "gvisor")
# Each of these is beyond a checkpoint.
LIVE_STATE = """
import os, queue, random, sqlite3, subprocess, sys, threading, time, urllib.request
db = sqlite3.connect(':memory:')
db.execute('create table t (n)')
squares = (n * n for n in range(1000))
questions, answers = queue.Queue(), queue.Queue()
def add_up(total=0):
    while True:
        answers.put(total := total + questions.get())
threading.Thread(target=add_up, daemon=True).start()
journal, deleted = open('journal', 'w+'), open('deleted', 'w+')
os.unlink('deleted')
open('/dev/shm/note', 'w').write('in memory')
random.seed(7)
server = subprocess.Popen([sys.executable, '-uc', '''
import http.server, itertools
hits = itertools.count()
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(b'%d' % next(hits))
server = http.server.HTTPServer(('127.0.0.1', 8000), Handler)
print('up'); server.serve_forever()'''], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
server.stdout.readline()
def step():
    n = next(squares)
    db.execute('insert into t values (?)', [n])
    questions.put(n)
    for file in (journal, deleted):
        print(n, file=file, flush=True)
    return [
        db.execute('select count(), sum(n) from t').fetchone(), db.in_transaction, answers.get(),
        open('journal').read(), os.pread(deleted.fileno(), 9999, 0).decode(), journal.tell(),
        open('/dev/shm/note').read(), random.random(),
        urllib.request.urlopen('http://127.0.0.1:8000').read().decode(),
    ]
"""
COUNTING = """
import os, time
n = 0
while not os.path.exists('enough'):
    print(n, flush=True); n += 1; time.sleep(0.002)
"""


@pytest.fixture(scope="module")
def gvisor():
    with Bridge(*LIGHT, *GVISOR) as bridge:
        yield bridge


def lively(bridge, **fields):
    sandbox = new(bridge, **fields)
    sandbox.run(LIVE_STATE)
    return sandbox


def step(sandbox):
    """Moves all that state on, and returns what it then shows."""
    done = sandbox.run("print(__import__('json').dumps(step()))")
    assert ending(done)["variables"] == "kept"
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def control(gvisor):
    """What each step shows in a sandbox that never sleeps."""
    with lively(gvisor) as sandbox:
        return [step(sandbox) for _ in range(6)]


def client(sandbox):
    bridge = sandbox.bridge
    return CodeInterpreter.reconnect(sandbox.id, url=bridge.url, api_key=bridge.api_key)


def stop_everything(bridge):
    said = bridge.cli("stop", "--state-dir", bridge.state_dir)
    assert "not kept" not in said.stderr and "without saving" not in said.stderr
    bridge.process.wait(60)


def export(sandbox):
    return sandbox.bridge.request("GET", f"{sandbox.path}/export").expect(200).body


def imported(bridge, archive, headers=None):
    row = bridge.request("POST", "/imports", archive, headers).expect(201).json
    reply = bridge.request("POST", f"/sandboxes/{row['sandboxID']}/connect", {"timeout": 0})
    return Sandbox(bridge, reply.expect(201).json), row["notKept"]


def assert_counts(text):
    assert text.split() == [str(n) for n in range(len(text.split()))]


def test_every_way_of_sleeping_keeps_every_process(gvisor, control):
    def by_deadline(sandbox):
        post(sandbox, "timeout", timeout=0).expect(204)
        await_state(sandbox, "hibernated")

    def from_a_pause(sandbox):
        post(sandbox, "pause").expect(204)
        assert hibernate(sandbox)["notKept"] == []

    with lively(gvisor) as sandbox:
        ways = [hibernate, lambda each: post(each, "park").expect(200), by_deadline, from_a_pause]
        for expected, sleep in zip(control, ways, strict=False):
            processes = host.descendants(host.shim_pid(sandbox))
            sleep(sandbox)
            assert (state(sandbox), info(sandbox)["parked"]) == ("hibernated", False)
            assert processes and not any(map(host.status_of, processes))
            assert not host.cgroups_of(sandbox)
            assert "notKept" not in connect(sandbox).json
            assert step(sandbox) == expected


def test_a_new_bridge_wakes_every_language_a_terminal_and_a_cell(start_bridge, control):
    bridge = start_bridge("--preload", "none", *GVISOR)
    sandbox = lively(bridge, templateID="polyglot")
    sandbox.run("import duckdb; duck = duckdb.connect(); duck.sql('create table d as select 7 n')")
    sandbox.run("var it = [1, 2].values(); it.next()", language="javascript")
    sandbox.run("r <- textConnection(c('a', 'b')); readLines(r, 1)", language="r")
    sandbox.run("exec 7< <(seq 2); read -u 7", language="bash")
    assert step(sandbox) == control[0]
    with client(sandbox) as ours, ThreadPoolExecutor() as pool:
        vim = ours.commands.start_terminal()
        vim.send("exec vim -u NONE -n letter\n")
        wait_until(lambda: '"letter"' in vim.stdout, "vim")
        vim.send("iDear")
        wait_until(lambda: "Dear" in vim.stdout, "the first word")
        lines = []
        kernel = ours.notebook.create_kernel()
        cell = pool.submit(ours.notebook.exec_cell, COUNTING, kernel, on_stdout=lines.append)
        wait_until(lambda: lines, "the cell")

        stop_everything(bridge)
        bridge.start()
        seen = len(lines)
        connect(sandbox)
        wait_until(lambda: len(lines) > seen, "the cell to go on")
        ours.filesystem.write("enough", "")
        assert cell.result(60).error is None
        assert_counts("".join(cell.result().logs.stdout))
        vim.send(" reader\x1b:wq\n")
        assert vim.wait(60).exit_code == 0
        assert ours.filesystem.read("letter") == "Dear reader\n"

    assert step(sandbox) == control[1]
    assert sandbox.value("duck.sql('from d').fetchone()") == [7]
    for language, code in {
        "javascript": "console.log(it.next().value)",
        "r": "cat(match(readLines(r, 1), letters))",
        "bash": "read -u 7 n; echo $n",
    }.items():
        done = sandbox.run(code, language=language)
        assert (done.stdout.strip(), ending(done)["variables"]) == ("2", "kept")


def test_calls_wait_through_a_sleep_that_their_deadlines_leave_out(gvisor):
    with new(gvisor) as sandbox, client(sandbox) as ours:
        loop = "for ((n = 0; ; n++)); do echo $n; [ -e enough ] && exit 5; sleep 0.01; done"
        with sandbox.stream(COUNTING, timeout_ms=5000) as stream:
            command = ours.commands.start(loop, timeout=5)
            first = stream.until("stdout")
            began = time.time()
            hibernate(sandbox)
            time.sleep(5)
            connect(sandbox)
            ours.filesystem.write("enough", "")
            rest = Execution(stream)
        assert rest.error is None and ending(rest)["variables"] == "kept"
        assert_counts(first["text"] + rest.stdout)
        result = command.wait(60)
        assert (result.exit_code, result.output_is_complete) == (5, True)
        assert_counts(result.stdout)
        assert sandbox.value("time.time()") > began + 5


@pytest.mark.parametrize("last", [750_000, 4_000_000])
def test_output_on_its_way_to_a_slow_caller_outlasts_a_sleep(gvisor, last):
    reads = threading.Event()
    with new(gvisor) as sandbox, client(sandbox) as ours:
        command = ours.commands.start(
            f"touch begun; seq 0 {last}", on_stdout=lambda _: reads.wait(60)
        )
        wait_until(lambda: ours.filesystem.exists("begun"))
        for _ in range(2):
            time.sleep(0.5)
            hibernate(sandbox)
            connect(sandbox)
        reads.set()
        result = command.wait(60)
        assert (result.exit_code, result.stderr, result.stdout.count("\n")) == (0, "", last + 1)
        assert_counts(result.stdout)


def test_a_models_calls_wait_through_a_sleep(gvisor):
    with new(gvisor) as sandbox, client(sandbox) as ours, ThreadPoolExecutor() as pool:
        loop = "touch b; for ((n = 0; ; n++)); do echo $n; [ -e enough ] && break; sleep 0.05; done"
        code = "open('a', 'w')" + COUNTING.replace(
            "print(n, flush=True)", "display({'text/html': f'<b>{n}</b>'}, raw=True)"
        ).replace("0.002", "0.01 if n < 2000 else 1")
        talk = Conversation(gvisor, sandbox.id)
        calls = [
            pool.submit(talk.text, "exec_cell", code=code),
            pool.submit(talk.text, "run_command", command=loop),
        ]
        wait_until(lambda: ours.filesystem.exists("a") and ours.filesystem.exists("b"))
        for _ in range(2):
            hibernate(sandbox)
            connect(sandbox)
        ours.filesystem.write("enough", "")
        for call in calls:
            assert_counts(call.result(60).partition("[files written")[0])

        waiting = pool.submit(talk.text, "run_command", fails=True, command="touch c; sleep 99")
        wait_until(lambda: ours.filesystem.exists("c"))
        hibernate(sandbox)
        sandbox.kill()
        assert "the sandbox stopped" in waiting.result(60)


def test_a_caller_that_waited_can_still_abandon_its_cell_and_hears_of_a_kill(gvisor):
    with new(gvisor) as sandbox:
        with sandbox.stream("print(1, flush=True)\n" + COUNTING) as stream:
            stream.until("stdout")
            hibernate(sandbox)
            woke_ns = time.time_ns()
            connect(sandbox)
            while stream.until("stdout")["timestamp"] < woke_ns:
                pass
        with sandbox.stream(COUNTING) as stream:
            stream.until("stdout")
            hibernate(sandbox)
            sandbox.kill()
            with suppress(ConnectionError):
                assert not Execution(stream).of_type("end_of_execution")


def test_copies_go_on_from_one_instant(gvisor, start_bridge, control):
    with lively(gvisor) as parent:
        assert step(parent) == control[0]
        rows = post(parent, "fork", count=2, timeout=0).expect(201).json
        assert [row["notKept"] for row in rows] == [[], []]
        copies = [Sandbox(gvisor, row["sandbox"]) for row in rows]
        post(parent, "pause").expect(204)
        snapshot = post(parent, "snapshots").expect(201).json
        assert snapshot["notKept"] == [] and state(parent) == "paused"
        copies.append(new(gvisor, templateID=snapshot["snapshotID"]))
        archive = export(parent)
        hibernate(parent)
        copies += fork(parent)

        other = start_bridge(*LIGHT)
        moved, not_kept = imported(other, archive)
        assert not_kept == [] and info(moved)["isolation"] == "gvisor"
        path = f"/snapshots/{snapshot['snapshotID']}/export"
        other.request("POST", "/imports", gvisor.request("GET", path).body).expect(201)
        copies += [moved, new(other, templateID=snapshot["snapshotID"])]

        connect(parent)
        tokens = {each.info["envdAccessToken"] for each in (parent, *copies)}
        assert len(tokens) == 1 + len(copies)
        for each in (parent, *copies):
            assert step(each) == control[1]
        for each in copies:
            each.kill()


def test_a_fork_finishes_the_running_cell_and_can_have_fresh_seeds_and_variables(gvisor):
    with new(gvisor, envVars={"STAGE": "first"}) as parent:
        parent.run("import random; random.seed(1)")
        with parent.stream(COUNTING, detach=True) as stream:
            cell = stream.until("execution")["id"]
            stream.until("stdout")
        copies = fork(parent, count=2, freshSeeds=True)
        name = post(parent, "snapshots").expect(201).json["snapshotID"]
        copies.append(new(gvisor, templateID=name, envVars={"STAGE": "second"}))
        draws, stages = set(), []
        for each in copies:
            with each, client(each) as ours:
                command = ours.commands.run("touch enough; echo $STAGE")
                assert_counts("".join(ours.notebook.follow(cell).logs.stdout))
                draws.add(each.value("random.random()"))
                stages.append([command.stdout.strip(), each.value("os.environ['STAGE']")])
        assert len(draws) == 3 and random.Random(1).random() in draws
        assert stages == [["first"] * 2, ["first"] * 2, ["second"] * 2]


def test_a_backup_keeps_every_process(start_bridge, control, tmp_path):
    old = start_bridge(*LIGHT, *GVISOR)
    sandbox = lively(old)
    old.cli("backup", "--no-templates", tmp_path / "backup")
    sandbox.kill()
    sandbox.bridge = start_bridge(*LIGHT, *GVISOR)
    sandbox.bridge.cli("restore", "--no-templates", tmp_path / "backup")
    assert step(sandbox) == control[0]


def test_a_server_that_is_killed_at_any_moment_loses_nothing(start_bridge, control):
    bridge = start_bridge(*LIGHT, *GVISOR)
    sandbox = lively(bridge)
    began = time.monotonic()
    hibernate(sandbox)
    connect(sandbox)
    cycle_s = time.monotonic() - began
    chance = random.Random(17)

    def cycle():
        with suppress(OSError, HTTPException, AssertionError):
            hibernate(sandbox)
            connect(sandbox)

    for number, expected in enumerate(control):
        caller = threading.Thread(target=cycle)
        caller.start()
        # Once in each part of the cycle.
        time.sleep((number + chance.random()) * cycle_s / len(control))
        bridge.signal(signal.SIGKILL)
        caller.join()
        bridge.start()
        connect(sandbox)
        assert step(sandbox) == expected


def test_a_sandbox_that_is_killed_in_mid_save_is_whole_or_says_so(gvisor, control):
    chance = random.Random(17)
    with lively(gvisor) as parent:
        began = time.monotonic()
        hibernate(parent)
        save_s = time.monotonic() - began
        for sandbox in fork(parent, count=4):
            shim = host.shim_pid(sandbox)
            victim = chance.choice([shim, *host.descendants(shim)[:3]])
            caller = threading.Thread(target=post, args=(sandbox, "hibernate"))
            caller.start()
            time.sleep(chance.uniform(0, save_s))
            host.kill_and_wait(victim)
            caller.join()
            wait_until(lambda: post(sandbox, "connect", timeout=0).status < 300)  # noqa: B023
            wait_until(lambda: sandbox.request("GET", "/contexts").status == 200)  # noqa: B023
            first = sandbox.execute("pass")
            if ending(first)["variables"] == "kept":
                assert step(sandbox) == control[0]
            else:
                assert first.error["name"] == "ContextRestored"
            sandbox.kill()


def test_a_save_that_fails_leaves_it_running(tmp_path):
    with host.bridge_on_small_disk(tmp_path, 400, *LIGHT, *GVISOR) as bridge:
        sandbox = new(bridge, autoCheckpoint=False, diskSizeMB=64)
        sandbox.run("import os; held = os.urandom(450 << 20); numbers = iter(n for n in range(9))")
        assert "memory" in post(sandbox, "hibernate").expect(507).json["message"]
        assert state(sandbox) == "running" and sandbox.value("next(numbers)") == 0
        assert post(sandbox, "park").expect(200).json["state"] == "paused"
        connect(sandbox)
        assert sandbox.value("next(numbers)") == 1


def test_a_checkpoint_that_never_ends_does_not_hold_up_hibernation(gvisor):
    with new(gvisor) as sandbox:
        sandbox.run("import time\nclass Slow:\n    def __reduce__(self): time.sleep(999)")
        sandbox.run("slow = Slow(); address = id(slow)")
        began = time.monotonic()
        assert hibernate(sandbox)["notKept"] == []
        assert time.monotonic() - began < 15
        connect(sandbox)
        assert sandbox.value("id(slow) == address")


@pytest.mark.parametrize("code", ["x = [1, 2]", None])
def test_memory_that_does_not_load_falls_back_and_the_caller_is_told(gvisor, code):
    with new(gvisor) as sandbox, client(sandbox) as ours:
        ours.filesystem.write("file", "kept")
        if code:
            sandbox.run(code)
        command = ours.commands.start("sleep 999")
        hibernate(sandbox)
        for path in (host.folder(sandbox) / "gvisor/memory").iterdir():
            path.write_bytes(b"of another runsc")
        [loss] = connect(sandbox).json["notKept"]
        refused = sandbox.execute("open('ran', 'w')")
        assert refused.error["name"] == "ContextRestored"
        assert loss["reason"] in refused.error["value"] and "processes" in refused.error["value"]
        assert command.wait(60).error == loss["reason"]
        assert ours.filesystem.read("file") == "kept" and not ours.filesystem.exists("ran")
        assert sandbox.value("globals().get('x')") == ([1, 2] if code else None)


def test_everyone_is_told_of_processes_that_a_mount_costs(gvisor):
    gvisor.request("POST", "/volumes", {"name": "notes"}).expect(200, 201)
    mounts = [{"name": "notes", "path": "/mnt/notes"}]
    with new(gvisor, volumeMounts=mounts) as sandbox, client(sandbox) as ours:
        sandbox.run("note = open('/mnt/notes/a', 'w')")
        [loss] = gvisor.request("POST", "/imports", export(sandbox)).expect(201).json["notKept"]
        assert "processes" in loss["reason"]

        def lose_memory():
            hibernate(sandbox)
            with new(gvisor, volumeMounts=mounts) as other:
                other.shell("rm /mnt/notes/a")

        lose_memory()
        ours.resume()
        assert "processes have ended" in ours.not_kept[0].reason
        assert client(sandbox).not_kept == ours.not_kept
        assert sandbox.execute("1").error["value"].count("processes have ended") == 1

        sandbox.run("note = open('/mnt/notes/a', 'w')")
        lose_memory()
        told = Conversation(gvisor, sandbox.id).text("run_command", command="true")
        assert "processes have ended" in told and "Nothing was lost" not in told


def test_an_upgrade_of_cellbridge_alone_keeps_every_process(start_bridge, control):
    bridge = start_bridge(*LIGHT, *GVISOR)
    sandbox = lively(bridge)
    stop_everything(bridge)
    newer = bridge.home / "newer"
    shutil.copytree(BUILD / "lib", newer / "lib")
    shutil.copy(BINARY, newer)
    (newer / "gvisor").symlink_to((BUILD / "gvisor").resolve())
    # Stripping moves what lies in each file, as a new build would.
    for path in (newer / "lib").rglob("*"):
        if path.is_file() and path.read_bytes().startswith(b"\x7fELF"):
            run("strip", path)
    bridge.command = [str(newer / "cellbridge")]
    bridge.start()
    connect(sandbox)
    assert step(sandbox) == control[0]
    assert sandbox.value("6 * 7", context_id=sandbox.new_context()) == 42


def test_sandboxes_of_one_template_share_no_keys_or_random_state(gvisor):
    secrets = """[
        random.random(), numpy.random.random(), os.urandom(8).hex(), str(uuid.uuid4()),
        ssl.RAND_bytes(8).hex(), tempfile.mktemp(), multiprocessing.current_process().authkey.hex(),
        subprocess.check_output(['bash', '-c', 'echo $RANDOM$RANDOM'], text=True),
        json.load(open(glob.glob('/dev/shm/.cellbridge-kernel-*')[0]))['key'],
    ]"""
    setup = "import glob, json, multiprocessing, numpy, os, random, ssl, subprocess, tempfile, uuid"
    found = []
    for _ in range(3):
        with gvisor.create() as sandbox:
            found.append([*sandbox.value(secrets, setup), sandbox.new_context()])
    assert [column for column in zip(*found, strict=True) if len(set(column)) < 3] == []


def test_a_sandbox_that_is_killed_whole_ends_its_calls_with_the_cause(gvisor):
    with new(gvisor) as sandbox, client(sandbox) as ours:
        command = ours.commands.start("sleep 999")
        with sandbox.stream(COUNTING) as stream:
            stream.until("stdout")
            host.kill_and_wait(host.shim_pid(sandbox))
            assert Execution(stream).error["name"] == "SandboxStopped"
        assert command.wait(60).exit_code == -1


def test_a_bridge_that_allows_only_gvisor_runs_nothing_else(start_bridge):
    bridge = start_bridge(*LIGHT)
    old = new(bridge)
    old.run("x = 1")
    snapshot = post(old, "snapshots").expect(201).json["snapshotID"]
    archive = export(old)
    bridge.signal(signal.SIGTERM)
    bridge.arguments += GVISOR
    bridge.start()

    await_state(old, "hibernated")
    assert "only the isolation gvisor" in post(old, "connect").expect(403).json["message"]
    bridge.request("POST", "/sandboxes", {"isolation": "namespaces"}).expect(403)
    for copy in (*fork(old), new(bridge, templateID=snapshot), imported(bridge, archive)[0]):
        assert info(copy)["isolation"] == "gvisor"
        assert copy.value("x") == 1 and "gVisor" in copy.shell("dmesg")[1]


def test_a_team_imports_only_memory_that_this_bridge_saved(gvisor, control):
    gvisor.cli("team", "create", "strangers")
    key = {"X-API-Key": gvisor.cli("key", "create", "strangers").stdout.strip()}
    with lively(gvisor) as sandbox:
        archive = export(sandbox)
    whole, not_kept = imported(gvisor, archive, key)
    assert not_kept == [] and step(whole) == control[0]

    # The last frame is the piece that ends the archive.
    end = archive.rindex(b"\x5b\x2a\x4d\x18")
    changed = archive[:end] + archives.piece("gvisor/memory/more", b"x") + archive[end:]
    bare, [loss] = imported(gvisor, changed, key)
    assert "processes were left out" in loss["reason"]
    assert bare.execute("step()").error["name"] == "ContextRestored"
    whole.kill()
    bare.kill()


def test_the_evaluation_scores_each_fork(gvisor):
    env = gvisor.env | {"PYTHONPATH": str(ROOT / "clients/python/src")}
    before = gvisor.sandbox_ids()
    said = run(sys.executable, ROOT / "examples/fork_evaluation.py", "--count", 6, env=env).stdout
    assert said.splitlines()[-1] == "3 of 6 passed", said
    assert gvisor.sandbox_ids() == before
