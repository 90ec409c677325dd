"""Forks and snapshots."""

import fcntl
import glob
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import harness
from host import CHECKPOINTS, files
from lifetime_helpers import (
    LIGHT,
    connect,
    download,
    fork,
    hibernate,
    info,
    new,
    post,
    state,
    upload,
)

AWKWARD_FILES = """
import os, shutil, socket
if owns_template:
    os.remove('/opt/venv/bin/activate')
    shutil.rmtree('/opt/venv/include'); os.mkdir('/opt/venv/include')
os.makedirs('shut/in'); open('shut/in/secret', 'w').write('hidden')
os.chmod('shut/in/secret', 0); os.chmod('shut', 0)
open('one', 'w').write('linked'); os.link('one', 'two'); os.setxattr('one', 'user.note', b'kept')
os.utime('one', (1, 2)); os.chmod('one', 0o4750)
with open('sparse', 'wb') as sparse: sparse.seek(2**36); sparse.write(b'end')
os.makedirs('deep/' * 400); os.mkdir('listed'); open('listed/plain', 'w').close()
acl = bytes.fromhex('02000000 01000700ffffffff 02000500e8030000 04000500ffffffff 10000500ffffffff'
                    '20000000ffffffff')
for kind in ('access', 'default'): os.setxattr('listed', 'system.posix_acl_' + kind, acl)
open('hole', 'w').truncate(2**30); open('.wh.é' + 'n' * 240, 'w').close()
os.symlink(outside, 'escape'); os.mkfifo('pipe'); socket.socket(socket.AF_UNIX).bind('socket')
open(b'\\xff\\n', 'w').close()
del sparse
"""

SURVEY = """
import os, stat
def survey():
    found = {name: os.lstat(name) for name in os.listdir('.')}
    facts = {ascii(name): [s.st_mode, s.st_uid, s.st_gid, s.st_nlink] for name, s in found.items()}
    return facts | {
        'same file': os.path.samefile('one', 'two'), 'time': found['one'].st_mtime,
        'note': os.getxattr('two', 'user.note').decode(), 'link': os.readlink('escape'),
        'lists': [os.getxattr('listed', 'system.posix_acl_access').hex(),
                  sorted(os.listxattr('listed')), os.listxattr('listed/plain')],
        'times': [s.st_mtime_ns for _, s in sorted(found.items())],
        'rest': [os.path.isdir('deep/' * 400), found['hole'].st_size, found['hole'].st_blocks],
        'sparse': [found['sparse'].st_size, found['sparse'].st_blocks < 1000],
        'deleted': [os.path.exists('/opt/venv/bin/activate'), os.listdir('/opt/venv/include')],
    }
"""


def test_a_paused_sandbox_forks_into_sixteen_independent_copies(bridge):
    with new(bridge, metadata={"kind": "parent"}, envVars={"V": "v"}) as parent:
        parent.run("import os; items = [1]; open('file', 'w').write('parent')")
        post(parent, "pause").expect(204)
        copies = fork(parent, count=16)
        try:
            assert state(parent) == "paused"
            assert len({copy.info["envdAccessToken"] for copy in [parent, *copies]}) == 17
            assert info(copies[0])["metadata"] == {"kind": "parent"}
            for number, copy in enumerate(copies):
                copy.run(f"items.append({number}); open('file', 'a').write(' {number}')")
            for number, copy in enumerate(copies):
                seen = copy.value("[items, open('file').read(), os.environ['V']]")
                assert seen == [[1, number], f"parent {number}", "v"]
        finally:
            for copy in copies:
                copy.kill()
        connect(parent)
        assert parent.value("[items, open('file').read()]") == [[1], "parent"]


def test_a_fork_has_the_very_same_files(start_bridge, ordinary_user):
    bridge = start_bridge(*LIGHT, ordinary_user=ordinary_user)
    outside = bridge.home / "outside"
    outside.mkdir()
    (outside / "canary").write_text("the host's")
    parent = new(bridge)
    owns_template = not (harness.IS_ROOT and ordinary_user)
    parent.run(f"outside, owns_template = {str(outside)!r}, {owns_template}")
    parent.run(AWKWARD_FILES)
    expected = parent.value("survey()", SURVEY)
    assert (expected["deleted"] == [False, []]) == owns_template and expected["sparse"][1]

    (copy,) = fork(parent)
    assert state(parent) == "running"
    assert copy.value("survey()") == expected == parent.value("survey()")
    assert copy.shell("chmod -R u+rx shut && cat shut/in/secret") == (0, "hidden")
    owners = [(files(sandbox) / "home/user/one").stat().st_uid for sandbox in (parent, copy)]
    assert (owners[0] != owners[1]) == (harness.IS_ROOT and not ordinary_user)
    parent.kill()
    copy.kill()
    assert os.listdir(outside) == ["canary"]
    assert os.listdir(bridge.state_dir / "sandboxes") == []


def test_a_fork_that_fails_leaves_the_parent_running_and_nothing_else(start_bridge):
    bridge = start_bridge(*LIGHT)
    parent = new(bridge)
    parent.run("import os\nfor _ in range(600): os.mkdir('d'); os.chdir('d')\nos.chdir('/')")
    assert "nested" in post(parent, "fork").expect(400).json["message"]
    assert parent.value("1") == 1
    harness.wait_until(lambda: os.listdir(bridge.state_dir / "sandboxes") == [parent.id])


def test_a_snapshot_outlives_its_sandbox_and_the_bridge(start_bridge):
    bridge = start_bridge(*LIGHT)
    with new(bridge, envVars={"A": "old", "B": "old"}) as source:

        def take(version, **body):
            source.run(f"import os; version = {version}")
            upload(source, "file", str(version).encode()).expect(200)
            return post(source, "snapshots", **body).expect(201).json["snapshotID"]

        unnamed = take(1)
        assert take(2, name="daily") == take(3, name="daily") == "daily:default"
        files_only = take(4, name="daily:files", memory=False)
        post(source, "snapshots", name="base").expect(409)
        post(source, "snapshots", name="../x").expect(400)
    bridge.signal(signal.SIGKILL)
    bridge.start()

    def listed(query):
        return [row["snapshotID"] for row in bridge.request("GET", f"/snapshots?{query}").json]

    assert listed(f"sandboxID={source.id}") == [files_only, "daily:default", unnamed]
    assert listed("name=daily&limit=1") == [files_only]
    assert listed("sandboxID=other") == []
    first = new(bridge, templateID=unnamed, envVars={"B": "new"})
    assert first.value("[version, os.environ['A'], os.environ['B']]") == [1, "old", "new"]
    assert new(bridge, templateID="daily").value("version") == 3
    bare = new(bridge, templateID=files_only)
    assert (bare.value("'version' in globals()"), download(bare, "file").body) == (False, b"4")

    for name in listed(""):
        bridge.request("DELETE", f"/templates/{name}").expect(204)
    bridge.request("DELETE", f"/templates/{unnamed}").expect(404)
    bridge.request("POST", "/sandboxes", {"templateID": unnamed}).expect(404)
    harness.wait_until(lambda: not os.listdir(bridge.state_dir / "snapshots"))
    assert download(first, "file").body == b"1"


def layers(bridge):
    return sorted(path.parent.name for path in bridge.state_dir.glob("layers.v1/*/bytes"))


def test_forks_share_a_layer_that_goes_with_its_last_user(start_bridge, ordinary_user):
    bridge = start_bridge(*LIGHT, ordinary_user=ordinary_user)
    parent = new(bridge)
    parent.run("import os; open('big', 'wb').write(os.urandom(20 << 20)); os.sync()")
    copies = fork(parent, count=3)
    assert len(layers(bridge)) == 1
    parent.run("open('small', 'w').write('later')")
    copies += fork(parent)
    parent.kill()

    report = bridge.request("GET", "/disk").json
    assert 20 << 20 < report["usedBytes"] < 30 << 20
    assert all(5 << 20 <= row["sharedBytes"] <= row["bytes"] for row in report["sandboxes"])
    for copy in copies[:-1]:
        copy.kill()
    assert copies[-1].value("[os.path.getsize('big'), open('small').read()]") == [20 << 20, "later"]
    copies[-1].kill()
    harness.wait_until(lambda: not layers(bridge), "the layers to go")


def test_a_later_copy_sees_a_change_that_no_time_stamp_shows(bridge):
    with new(bridge) as parent:
        parent.run("import os; open('file', 'w').write('old'); os.utime('file', (1, 1))")
        with fork(parent)[0] as first:
            parent.run("open('file', 'w').write('new'); os.utime('file', (1, 1))")
            with fork(parent)[0] as second:
                assert [download(each, "file").body for each in (first, second)] == [b"old", b"new"]


TWINS = """
import os
for name in 'ab':
    os.makedirs(f'{name}/in'); open(f'{name}/in/file', 'w').write(name)
    for path in (f'{name}/in/file', f'{name}/in', name): os.utime(path, (1, 1))
os.chmod('a/in', 0o555); open('one', 'w').close(); os.link('one', 'a/two')
"""


def test_a_fork_renames_folders_and_writes_through_hard_links(start_bridge, ordinary_user):
    bridge = start_bridge(*LIGHT, ordinary_user=ordinary_user)
    parent = new(bridge)
    parent.run(TWINS)
    (child,) = fork(parent)
    assert "not empty" in child.execute("os.rename('a', 'b')").error["value"]
    assert "cross-device" in child.execute("os.rename('a', '/dev/shm/a')").error["value"]
    child.run("os.rename('a', 'c'); os.rename('b', 'a'); os.rename('c', 'b')")
    child.run("open('one', 'a').write('1')")
    hibernate(child)
    connect(child)
    (grandchild,) = fork(child)
    grandchild.run("open('one', 'a').write('2')")
    look = "[open(name).read() for name in ('a/in/file', 'b/in/file', 'b/two')]"
    assert (child.value(look), grandchild.value(look)) == (["b", "a", "1"], ["b", "a", "12"])
    assert grandchild.value("os.stat('b/in').st_mode & 0o777") == 0o555
    assert not any("renaming" in name for name in grandchild.value("os.listdir()"))


@pytest.mark.parametrize(
    "length", [18, pytest.param(1000, marks=[pytest.mark.full, pytest.mark.timeout(900)])]
)
def test_a_chain_of_forks_keeps_everything_in_few_layers(start_bridge, length):
    bridge = start_bridge(*LIGHT)
    last = new(bridge)
    last.run("import os; os.mkdir('d'); steps = 0; open('big', 'wb').write(os.urandom(8 << 20))")
    bottom = None
    for number in range(length):
        last.run(f"steps += 1; open('d/{number}', 'w').close(); open('log', 'a').write('.')")
        if number % 2:
            last.run(f"os.remove('d/{number - 1}')")
        if 20 < number < 40:
            last.run(f"open('more{number}', 'wb').write(os.urandom(512 << 10))")
        with last:
            (last,) = fork(last)
        bottom = bottom or layers(bridge)[0]
        # The large layer stays until the small ones above it have grown to be its like.
        assert number > 20 or bottom in layers(bridge)
    seen = last.value("[steps, len(open('log').read()), sorted(map(int, os.listdir('d')))]")
    assert seen == [length, length, list(range(1, length, 2))]
    harness.wait_until(lambda: len(layers(bridge)) <= 8, "unused layers to go")
    assert last.value("os.path.getsize('big')") == 8 << 20
    harness.wait_until(lambda: length <= 20 or bottom not in layers(bridge), "the first to go")


def test_a_crash_in_the_middle_of_a_fork_leaves_no_layer(start_bridge):
    bridge = start_bridge(*LIGHT)
    parent = new(bridge)
    parent.run("for name in range(5000): open(str(name), 'w').close()")
    store = bridge.state_dir / "layers.v1"
    store.mkdir(0o700, exist_ok=True)

    def found(*patterns):
        return [path for each in patterns for path in glob.glob(each, root_dir=store)]

    with ThreadPoolExecutor() as pool:
        # The store's lock holds the copy back until the server is stopped, and so cannot finish.
        lock = os.open(store, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            forking = pool.submit(fork, parent)
            waiter = re.compile(rf"-> FLOCK .*:{store.stat().st_ino} ")
            harness.wait_until(lambda: waiter.search(Path("/proc/locks").read_text()), "the copier")
            bridge.process.send_signal(signal.SIGSTOP)
        finally:
            os.close(lock)
        try:
            harness.wait_until(lambda: found("drafts/*/files/home", "*/files"), "the copy to begin")
        finally:
            bridge.signal(signal.SIGKILL)
        assert forking.exception()
    bridge.start()
    harness.wait_until(lambda: not found("drafts/*", "stacks/*", "*/files"), "the draft to go")
    assert fork(parent)[0].shell("ls | wc -l") == (0, "5000")


def test_forgotten_variables_are_in_no_copy(bridge):
    kept = f"find {CHECKPOINTS} -type f -size +900k | wc -l"
    with new(bridge) as parent:
        parent.run("import os; secret = os.urandom(1 << 20)")
        with fork(parent)[0] as child:
            assert child.shell(kept) == (0, "1")
            name = post(child, "snapshots", memory=False).expect(201).json["snapshotID"]
            with new(bridge, templateID=name) as bare:
                assert bare.shell(kept) == (0, "0")
            bridge.request("DELETE", f"/templates/{name}").expect(204)
            post(child, "pause", memory=False).expect(204)
            connect(child)
            assert child.shell(kept) == (0, "0")


def test_a_fork_can_ask_for_fresh_seeds(bridge):
    draw = "[random.random(), np.random.rand(), *(each.random() for each in (own, new, old))]"
    with bridge.create() as parent:
        parent.run("import random, numpy as np; random.seed(1); np.random.seed(1)")
        parent.run(
            "own, new, old = random.Random(1), np.random.default_rng(1), np.random.RandomState(1)"
        )
        copies = fork(parent) + fork(parent, count=2, freshSeeds=True)
        same, *fresh = (copy.value(draw) for copy in copies)
        assert same == parent.value(draw)
        assert all(len(set(numbers)) == 3 for numbers in zip(same, *fresh, strict=True))
        # They are seeded once: a fork of such a fork follows it.
        copies += fork(copies[-1])
        assert copies[-1].value(draw) == copies[-2].value(draw)
        for copy in copies:
            copy.kill()
