"""Files through E2B's Python SDK."""

import datetime
import io
import random

import httpx
import pytest
from e2b import (
    AuthenticationException,
    FileNotFoundException,
    FileType,
    InvalidArgumentException,
    NotEnoughSpaceException,
    Sandbox,
)

ODD_NAMES = [
    "with space.txt",
    'quote".txt',
    "it's; $(x) `y` & z",
    "100%25 + a%2Fb?c#d=e",
    "line\nbreak\r\ttab",
    "back\\slash",
    "-rf",
    "~tilde",
    "#123",
    "данные 数据 🙂 \ufffd",
    " padded ",
    "n" * 255,
]


@pytest.mark.parametrize(
    "options", [{}, {"use_octet_stream": True}, {"gzip": True}], ids=["form", "raw", "gzip"]
)
def test_bytes_come_back_as_written(box, options):
    for size in (0, 1, 256 * 1024, 256 * 1024 + 1, 3_000_000):
        content = random.Random(size).randbytes(size)
        written = box.files.write("a/b/blob.bin", content, **options)
        assert (written.name, written.path) == ("blob.bin", "/home/user/a/b/blob.bin")
        assert written.type == FileType.FILE
        assert box.files.read("a/b/blob.bin", format="bytes") == content


def test_streams_go_in_and_out(box):
    box.files.write("generated", (bytes([n]) * 100_000 for n in range(10)))
    assert b"".join(box.files.read("generated", format="stream"))[::100_000] == bytes(range(10))
    box.files.write("text", io.StringIO("żółć"))
    assert box.files.read("~/text", gzip=True) == "żółć"


def test_many_files_go_in_one_request(box, sh):
    files = [{"path": f"/data/{n % 7}/{n}.txt", "data": f"file {n}\n"} for n in range(150)]
    assert [info.path for info in box.files.write_files(files)] == [file["path"] for file in files]
    assert sh("cat /data/*/*.txt | sort -u | wc -l; cat /data/2/149.txt") == "150\nfile 149\n"


def test_any_legal_name_works(box):
    box.files.write_files([{"path": f"many/{name}", "data": name} for name in ODD_NAMES])
    assert {entry.name for entry in box.files.list("many")} == set(ODD_NAMES)
    for name in ODD_NAMES:
        assert box.files.write(name, box.files.read(f"many/{name}")).name == name
        assert box.files.rename(name, f"moved/{name}").path == f"/home/user/moved/{name}"
    on_disk = box.run_code(
        "import os; {n: open('moved/' + n, newline='').read() for n in os.listdir('moved')}"
    )
    assert on_disk.results[0].json == {name: name for name in ODD_NAMES}


def test_a_name_that_is_not_utf8_can_be_listed_and_then_used(box, sh):
    sh(r"mkdir old; echo latin > old/$'caf\xe9'; echo private > old/$'\xee\xbf\xa9'")
    entries = box.files.list("old")
    assert [box.files.read(entry.path) for entry in entries] == ["latin\n", "private\n"]
    for entry in entries:
        box.files.remove(entry.path)
    assert sh("ls -A old") == ""


def test_an_entry_has_every_detail(box, sh):
    box.files.write("d/note.txt", "four")
    sh("touch -d '2020-02-29 12:00:00.5 UTC' d/note.txt; ln -s note.txt d/link; ln -s no d/broken")
    note = box.files.get_info("d/./../d//note.txt")
    assert (note.path, note.size, note.mode) == ("/home/user/d/note.txt", 4, 0o644)
    assert (note.permissions, note.owner, note.group) == ("-rw-r--r--", "user", "user")
    assert note.modified_time == datetime.datetime(2020, 2, 29, 12, 0, 0, 500_000, datetime.UTC)
    assert (note.symlink_target, note.metadata) == (None, None)
    folder = box.files.get_info("d")
    assert (folder.type, folder.permissions, folder.owner) == (FileType.DIR, "drwxr-xr-x", "user")
    broken, link, _ = box.files.list("d")
    assert (link.type, link.symlink_target_type) == (FileType.SYMLINK, FileType.FILE)
    assert link.symlink_target == "/home/user/d/note.txt"
    assert (broken.type, broken.symlink_target_type) == (FileType.SYMLINK, None)


def test_a_listing_is_sorted_depth_first_and_follows_no_link(box, sh):
    sh("mkdir -p t/b/deep/deeper t/a && touch t/B t/a/x t/a.txt && ln -s .. t/b/up")

    def listed(depth):
        return [entry.path.removeprefix("/home/user/t/") for entry in box.files.list("t", depth)]

    assert listed(1) == listed(None) == ["B", "a", "a.txt", "b"]
    assert listed(2) == ["B", "a", "a/x", "a.txt", "b", "b/deep", "b/up"]
    assert listed(50) == ["B", "a", "a/x", "a.txt", "b", "b/deep", "b/deep/deeper", "b/up"]


def test_a_listing_longer_than_any_frame_is_whole(box, sh):
    sh("mkdir wide && cd wide && seq -w 6000 | xargs touch")
    assert [entry.name for entry in box.files.list("wide")] == [f"{n:04}" for n in range(1, 6001)]


def test_make_move_and_remove(box):
    assert box.files.make_dir("/output/nested") is True
    assert box.files.make_dir("/output/nested") is False
    box.files.write("/output/nested/f", "x")
    assert box.files.rename("/output/nested", "new/place").type == FileType.DIR
    assert not box.files.exists("/output/nested")
    assert box.files.read("new/place/f") == "x"
    assert not box.files.exists("new/place/f/beneath")
    box.files.remove("new")
    box.files.remove("new")
    assert not box.files.exists("new")


def test_a_move_crosses_mounts_and_leaves_the_template(box):
    box.files.write("d/f", "x")
    box.files.rename("d", "/dev/shm/d")
    assert (box.files.read("/dev/shm/d/f"), box.files.exists("d")) == ("x", False)
    names = [entry.name for entry in box.files.list("/opt/venv/bin")]
    box.files.rename("/opt/venv/bin", "moved")
    assert [entry.name for entry in box.files.list("moved")] == names


def test_overwriting_keeps_the_mode_and_goes_through_links(box, sh):
    sh("touch real; chmod 750 real; ln -s real link; ln -s made/later dangling")
    box.files.write("link", "#!/bin/sh\necho ran")
    box.files.write("dangling", "new")
    assert sh("./real; stat -c %a real; readlink link; cat made/later") == "ran\n750\nreal\nnew"


def test_metadata_is_stored_with_the_file(box):
    written = box.files.write("m", "x", metadata={"Stage": "raw data", "n": "1"})
    assert written.metadata == {"stage": "raw data", "n": "1"}
    assert box.files.rename("m", "d/m").metadata == written.metadata
    box.run_code("import os; os.setxattr('d/m', 'user.e2b.by', b'cell')")
    assert box.files.list("d")[0].metadata == written.metadata | {"by": "cell"}
    box.files.write("d/m", "y")
    assert box.files.get_info("d/m").metadata is None


def test_files_that_misstate_their_size_are_read_whole(box):
    assert box.files.read("/proc/1/comm") == "init\n"


def test_each_mistake_is_named(box, sh):
    sh("touch file; mkdir folder; mkfifo fifo")
    for call in (box.files.read, box.files.list, box.files.get_info):
        with pytest.raises(FileNotFoundException, match="/home/user/missing"):
            call("missing")
    with pytest.raises(FileNotFoundException, match="missing"):
        box.files.rename("missing", "elsewhere/x")
    assert not box.files.exists("elsewhere")
    for call, cause in [
        (lambda: box.files.read("folder"), "is a directory"),
        (lambda: box.files.read("fifo"), "not a regular file"),
        (lambda: box.files.write("folder", "x"), "is a directory"),
        (lambda: box.files.write("file/x", "x"), "Not a directory"),
        (lambda: box.files.write("n" * 256, "x"), "too long"),
        (lambda: box.files.list("file"), "Not a directory"),
        (lambda: box.files.make_dir("file"), "not a directory"),
        (lambda: box.files.remove(""), "not empty"),
        (lambda: box.files.remove("/tmp/.."), "root folder"),
        (lambda: box.files.get_info("a\0b"), "NUL"),
    ]:
        with pytest.raises(InvalidArgumentException, match=cause):
            call()
    for call in (box.files.read, box.files.list):
        with pytest.raises(AuthenticationException, match="no user 'mallory'"):
            call("file", user="mallory")


@pytest.mark.parametrize("gzip", [False, True])
def test_an_upload_past_the_disk_limit_fails_alone(bridge_env, gzip):
    with bridge_env.create(diskSizeMB=10) as small:
        box = Sandbox.connect(small.id)
        box.files.write("kept", "old")
        with pytest.raises(NotEnoughSpaceException, match="10 MiB"):
            box.files.write("kept", bytes(40_000_000), gzip=gzip)
        assert box.files.read("kept") == "old"


def test_a_path_never_reaches_the_host(box, sh, tmp_path):
    canary = tmp_path / "canary"
    canary.write_text("host")
    sh(f"ln -s {canary} link")
    assert not box.files.exists(str(canary))
    for path in (str(canary), "link", f"../../../..{canary}"):
        with pytest.raises(FileNotFoundException):
            box.files.read(path)
    box.files.write("link", "sandbox")
    assert (canary.read_text(), box.files.read(str(canary))) == ("host", "sandbox")


def test_signed_urls_need_no_other_credential(box):
    upload = box.upload_url("signed file+.txt", use_signature_expiration=600)
    reply = httpx.post(upload, files={"file": ("ignored", b"by link")})
    assert reply.json() == [
        {"name": "signed file+.txt", "path": "/home/user/signed file+.txt", "type": "file"}
    ]
    download = box.download_url("signed file+.txt", user="user")
    reply = httpx.get(download)
    assert (reply.content, reply.headers["Content-Disposition"]) == (b"by link", "attachment")
    assert httpx.post(download, content=b"overwritten").status_code == 401
    assert httpx.get(download.replace("signed", "other")).status_code == 401
    expired = httpx.get(box.download_url("signed file+.txt", use_signature_expiration=-60))
    assert expired.json() == {"code": 401, "message": "signature is already expired"}
