"""Volumes through E2B's Python SDK."""

import asyncio
import io
import os
from datetime import UTC, datetime, timedelta

import pytest
from e2b import AsyncVolume, NotFoundException, Volume, VolumeException, VolumeFileType

from harness import IS_ROOT


@pytest.fixture
def volume(bridge_env):
    new = Volume.create("shared_data-1")
    yield new
    Volume.destroy(new.volume_id)


def test_create_list_connect_and_destroy(volume):
    assert [info.name for info in Volume.list()] == ["shared_data-1"]
    with pytest.raises(VolumeException, match="exists already"):
        Volume.create(volume.name)
    volume.write_file("a.txt", "é")
    assert Volume.connect(volume.volume_id).read_file("/a.txt") == "é"
    assert Volume.destroy(volume.volume_id) is True
    assert Volume.destroy(volume.volume_id) is False
    with pytest.raises(NotFoundException):
        Volume.connect(volume.volume_id)


def test_the_reply_names_a_domain_so_that_no_token_goes_to_the_public_service(bridge, volume):
    assert Volume.get_info(volume.volume_id).domain == f"sandbox.localhost:{bridge.port}"


def test_files_in_every_form(volume):
    content = os.urandom(3_000_001)
    entry = volume.write_file("/new/~ a+b&c", io.BytesIO(content), mode=0o600)
    assert (entry.name, entry.path) == ("~ a+b&c", "/new/~ a+b&c")
    assert (entry.type, entry.size, entry.mode) == (VolumeFileType.FILE, len(content), 0o600)
    assert (entry.uid, entry.gid) == (1000, 1000)
    assert abs(entry.mtime - datetime.now(UTC)) < timedelta(minutes=5)
    assert volume.read_file(entry.path, "bytes") == content
    assert b"".join(volume.read_file(entry.path, "stream")) == content
    with pytest.raises(VolumeException, match="force"):
        volume.write_file(entry.path, "")
    assert volume.write_file(entry.path, "", force=True).mode == 0o600
    assert volume.read_file(entry.path) == ""


def test_folders_and_metadata(volume):
    assert volume.make_dir("/a/b", force=True, mode=0o750).mode == 0o750
    with pytest.raises(VolumeException, match="exists"):
        volume.make_dir("/a")
    volume.write_file("/a/b/c", "1")
    assert [entry.path for entry in volume.list("/")] == ["/a"]
    assert [entry.path for entry in volume.list("/", depth=3)] == ["/a", "/a/b", "/a/b/c"]
    owner = 1001 if IS_ROOT else 1000
    volume.update_metadata("/a/b/c", uid=owner, mode=0)
    entry = volume.get_info("/a/b/c")
    assert (entry.uid, entry.gid, entry.mode) == (owner, 1000, 0)
    assert volume.read_file("/a/b/c") == "1"
    volume.remove("/a")
    assert not volume.exists("/a")
    for call in (volume.remove, volume.list, volume.read_file, volume.update_metadata):
        with pytest.raises(NotFoundException):
            call("/a")


def test_the_asyncio_sdk(volume):
    async def main():
        twin = await AsyncVolume.connect(volume.volume_id)
        await twin.write_file("/f", b"async")
        return await twin.read_file("/f")

    assert asyncio.run(main()) == "async"


def test_volume_mounts(volume, create):
    volume.write_file("/in.txt", "6")
    box = create(volume_mounts={"/mnt/data": volume, "/home/user/same": volume.name})
    box.run_code("open('same/out.txt', 'w').write(str(int(open('/mnt/data/in.txt').read()) * 7))")
    assert volume.read_file("/out.txt") == "42"
    assert [mount["path"] for mount in box.get_info().volume_mounts] == [
        "/mnt/data",
        "/home/user/same",
    ]
    with pytest.raises(VolumeException, match=box.sandbox_id):
        Volume.destroy(volume.volume_id)
