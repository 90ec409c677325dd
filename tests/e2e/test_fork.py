"""Forks and snapshots."""

import os
import signal

import harness
from host import files
from lifetime_helpers import LIGHT, connect, download, fork, info, new, post, state, upload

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
