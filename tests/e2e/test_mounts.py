"""Folders of the host, shown live in a sandbox."""

import os
import stat
import tempfile
from pathlib import Path

import pytest

import harness
from host import find
from lifetime_helpers import hibernate, post

OWNER = harness.ORDINARY_UID if harness.IS_ROOT else os.geteuid()
OWNER_GROUP = harness.ORDINARY_UID if harness.IS_ROOT else os.getegid()


def own(path):
    os.chown(path, OWNER, OWNER_GROUP)
    return path


def mount(folder, path="/data", **fields):
    return {"hostPath": str(folder), "path": path, **fields}


@pytest.fixture(scope="module")
def allowing(ordinary_user):
    """A bridge that allows its home, which holds its state folder."""
    made = harness.Bridge("--preload", "none", ordinary_user=ordinary_user)
    made.arguments += ["--allow-mount", str(made.home)]
    with made:
        yield made


@pytest.fixture
def folder(allowing):
    made = own(Path(tempfile.mkdtemp(dir=allowing.home)))
    (made / "in.txt").write_text("first")
    own(made / "in.txt")
    return made


@pytest.fixture
def outside():
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name:
        (Path(name) / "secret").write_text("secret")
        yield own(Path(name))


def create(bridge, *mounts, **fields):
    return bridge.create(**{"templateID": "base", "mounts": list(mounts)} | fields)


def refusal(bridge, mounts, status):
    before = bridge.sandbox_ids()
    reply = bridge.request("POST", "/sandboxes", {"templateID": "base", "mounts": mounts})
    assert bridge.sandbox_ids() <= before
    return reply.expect(status).json["message"]


def wake(sandbox):
    return post(sandbox, "connect", timeout=300)


def test_it_is_live_both_ways_and_new_files_are_the_owners(allowing, folder):
    with create(allowing, mount(folder, "/home/user/new/data")) as sandbox:
        (folder / "in.txt").write_text("second")
        assert sandbox.shell("cat new/data/in.txt") == (0, "second")
        cell = sandbox.run("open('new/data/cell.txt', 'w').write('c'); open('new/own', 'w')")
        (end,) = cell.of_type("end_of_execution")
        assert "/home/user/new/data/cell.txt" in [file["path"] for file in end["files"]]
        bytes_ = {"Content-Type": "application/octet-stream"}
        sandbox.request("POST", "/files?path=new/data/sub/sent.txt", b"s", bytes_).expect(200)
        detail = allowing.request("GET", sandbox.path).json
    assert detail["mounts"] == [mount(folder, "/home/user/new/data", readOnly=False)]
    found = {str(path.relative_to(folder)): path.stat() for path in folder.rglob("*")}
    assert set(found) == {"in.txt", "cell.txt", "sub", "sub/sent.txt"}
    assert {(each.st_uid, each.st_gid) for each in found.values()} == {(OWNER, OWNER_GROUP)}


def test_a_read_only_mount_refuses_writes_also_within_a_writable_one(allowing, folder):
    (folder / "raw").mkdir()
    inner = mount(own(folder / "raw"), "/data/raw", readOnly=True)
    with create(allowing, inner, mount(folder)) as sandbox:
        assert "Read-only" in sandbox.shell("touch /data/raw/x")[1]
        assert sandbox.shell("touch /data/x")[0] == 0
        options = sandbox.shell("grep ' /data ' /proc/mounts")[1]
        assert "nosuid" in options and "nodev" in options or harness.ISOLATION == "gvisor"
    assert "must exist" in refusal(allowing, [mount(folder), mount(folder, "/data/absent")], 400)
    assert sorted(path.name for path in folder.rglob("*")) == ["in.txt", "raw", "x"]


SET_ID_ATTEMPTS = """
import ctypes, errno, os, stat, struct
os.chdir('/data')
how = struct.pack('QQQ', os.O_CREAT | os.O_WRONLY, 0o4755, 0)
for attempt in (
    lambda: os.chmod('in.txt', 0o4755),
    lambda: os.chmod('in.txt', 0o2755, dir_fd=os.open('.', 0)),
    lambda: os.fchmod(os.open('in.txt', 0), 0o4755),
    lambda: os.open('opened', os.O_CREAT | os.O_WRONLY, 0o4755),
    lambda: os.mknod('node', stat.S_IFREG | 0o4755),
    lambda: ctypes.CDLL(None).creat(b'created', 0o4755),
    lambda: ctypes.CDLL(None).syscall(437, -100, b'opened2', how, ctypes.c_size_t(24)),
    lambda: ctypes.CDLL(None).syscall(452, -100, b'in.txt', 0o4755, 0),
    lambda: os.link(f"/proc/self/fd/{os.open('.', os.O_TMPFILE | os.O_WRONLY, 0o4755)}",
                    'linked', src_dir_fd=os.open('.', 0)),
):
    try:
        attempt()
    except OSError as refusal:
        assert refusal.errno in (errno.EPERM, errno.EACCES, errno.EOPNOTSUPP)
os.chmod('.', 0o750)
"""


@pytest.mark.parametrize("starter", ["zygote", "init"])
def test_no_set_id_file_reaches_the_host(allowing, folder, starter):
    with create(allowing, mount(folder)) as sandbox:
        if starter == "zygote":
            sandbox.run(SET_ID_ATTEMPTS)
        else:
            (folder / "try.py").write_text(SET_ID_ATTEMPTS)
            sandbox.run("python /data/try.py", language="bash")
    assert stat.S_IMODE(folder.stat().st_mode) == 0o750
    assert [path.name for path in folder.iterdir() if path.stat().st_mode & 0o6000] == []


@pytest.mark.full
def test_the_sandboxs_root_gains_nothing_in_a_folder_of_roots(start_bridge, outside):
    os.chown(outside, 0, 0)
    for name, owner, group in ("other_group", 0, 4321), ("other_user", 4321, 4321):
        (outside / name).touch(0o600)
        os.chown(outside / name, owner, group)
    with create(start_bridge("--allow-mount", outside), mount(outside)) as sandbox:
        assert sandbox.shell("cp /bin/true /data/made") == (0, "")
        assert sandbox.shell("echo a > /data/other_group")[0] == 0 or harness.ISOLATION == "gvisor"
        for attempt in "cat other_user", "mknod null c 1 3":
            assert sandbox.shell(f"cd /data; sudo {attempt}")[0] == 1, attempt
        # gVisor reports success for these two, and they change nothing.
        for attempt in "chmod u+s made", "chown 5 made":
            assert (
                sandbox.shell(f"cd /data; sudo {attempt}")[0] == 1 or harness.ISOLATION == "gvisor"
            )
    made = (outside / "made").stat()
    assert (made.st_uid, made.st_gid, stat.S_IMODE(made.st_mode)) == (0, 0, 0o755)


def test_only_allowed_folders_can_be_named(allowing, bridge, folder, outside):
    (folder / "link").symlink_to(outside)
    assert "--allow-mount" in refusal(bridge, [mount(folder)], 403)
    assert "--allow-mount" in refusal(allowing, [mount(outside)], 403)
    assert "--allow-mount" in refusal(allowing, [mount(f"{allowing.home}x")], 403)
    assert "'..'" in refusal(allowing, [mount(f"{allowing.home}/../{outside.name}")], 400)
    assert "symbolic link" in refusal(allowing, [mount(folder / "link")], 403)
    assert "No such file" in refusal(allowing, [mount(folder / "absent")], 400)
    assert "Not a directory" in refusal(allowing, [mount(folder / "in.txt")], 400)
    with create(allowing, mount(folder)) as sandbox:
        assert sandbox.shell(f"cat /data/link/secret /data/../{outside.name}/secret")[0] == 1
        assert sandbox.request("GET", "/files?path=/data/link/secret").status == 404


@pytest.mark.parametrize(
    "path", ["/", "/proc", "/dev/shm", "/sys/x", "/.cellbridge/bin", "/var", "data", "/a/../proc"]
)
def test_a_mount_cannot_cover_what_the_sandbox_needs(bridge, path):
    assert path in refusal(bridge, [mount("/var/tmp", path)], 400)


def test_a_malformed_list_is_refused(bridge):
    assert "list" in refusal(bridge, "/var/tmp", 400)
    assert "path" in refusal(bridge, ["/var/tmp"], 400)
    assert "hostPath" in refusal(bridge, [{"path": "/data"}], 400)
    assert "two folders" in refusal(bridge, [mount("/a"), mount("/b")], 400)
    assert "readonly" in refusal(bridge, [mount("/a", readonly=True)], 501)


def test_a_link_swapped_in_before_a_wake_is_not_followed(allowing, folder, outside):
    with create(allowing, mount(folder)) as sandbox:
        hibernate(sandbox)
        aside = folder.rename(f"{folder}.aside")
        folder.symlink_to(outside)
        assert "symbolic link" in wake(sandbox).expect(403).json["message"]
        folder.unlink()
        aside.rename(folder)
        wake(sandbox).expect(201)
        assert sandbox.request("GET", "/files?path=/data/in.txt").body == b"first"


def test_a_link_in_place_of_the_mount_point_is_not_followed(allowing, folder, outside):
    with create(allowing, mount(folder, "/tmp/a/b")) as sandbox:
        assert sandbox.shell(f"mv /tmp/a /tmp/c && ln -s {outside} /tmp/a") == (0, "")
        hibernate(sandbox)
        assert "mount point /tmp/a/b" in wake(sandbox).expect(400).json["message"]
    assert os.listdir(outside) == ["secret"]


def test_the_state_folder_is_never_shown(allowing):
    assert "never shown" in refusal(allowing, [mount(allowing.state_dir)], 403)
    assert "never shown" in refusal(allowing, [mount(allowing.state_dir / "sandboxes")], 403)
    with create(allowing, mount(allowing.home)) as sandbox:
        assert sandbox.shell("ls -A /data/state") == (0, "")
        assert sandbox.shell("touch /data/state/x || mv /data/state /data/moved")[0] == 1


def test_the_way_to_the_template_store_cannot_be_renamed(outside, start_bridge):
    store = outside / "a/b/store"
    store.mkdir(parents=True)
    (store / "base").symlink_to(harness.TEMPLATES.resolve() / "base")
    for path in (outside / "a", outside / "a/b"):
        own(path)
    started = start_bridge("--allow-mount", outside, "--preload", "none", templates=store)
    with create(started, mount(outside)) as sandbox:
        assert sandbox.shell("ls -A /data/a/b/store && touch /data/a/b/beside") == (0, "")
        for path in ("/data/a", "/data/a/b"):
            assert "busy" in sandbox.shell(f"mv {path} {path}2")[1]


def test_forks_and_snapshots_share_the_folder_and_never_copy_it(allowing, folder):
    (folder / "large").write_bytes(bytes(8 << 20))
    with create(allowing, mount(folder), diskSizeMB=5) as sandbox:
        (forked,) = allowing.request("POST", f"{sandbox.path}/fork", {}).expect(201).json
        snapshot = allowing.request("POST", f"{sandbox.path}/snapshots", {}).expect(201).json
        (folder / "in.txt").write_text("later")
        origin = snapshot["snapshotID"]
        for copy in (
            harness.Sandbox(allowing, forked["sandbox"]),
            allowing.create(templateID=origin),
        ):
            with copy:
                assert copy.shell("cat /data/in.txt") == (0, "later")
        with create(allowing, templateID=origin) as bare:
            # Under gVisor, this is told that its processes could not go on without their mount.
            bare.execute("")
            assert bare.shell("ls /data") == (0, "")
        assert find(allowing.state_dir, "large") == []
        allowing.request("DELETE", f"/templates/{origin}").expect(204)
    assert sorted(os.listdir(folder)) == ["in.txt", "large"]
