"""The disk limit that Linux enforces for a root bridge, and the reserve of the host's disk."""

import os
import re
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import harness
from harness import run, wait_until
from host import bridge_on_small_disk, folder, is_attached, kill_and_wait, shim_pid
from lifetime_helpers import LIGHT, connect, download, fork, hibernate, new, post, upload

pytestmark = pytest.mark.full

HOST_MB = 600
RESERVE_MB = HOST_MB // 20
FILL = """
import errno, os
def fill(name):
    "Writes until there is no space, and gives the MiB that were taken."
    with open(name, 'wb', 0) as file:
        try:
            for _ in range(2000): file.write(bytes(1 << 20))
        except OSError as failure:
            assert failure.errno == errno.ENOSPC
        os.fsync(file.fileno())
    return os.path.getsize(name) >> 20
def use_up_inodes():
    os.mkdir('many')
    for count in range(200_000):
        try: open(f'many/{count}', 'w').close()
        except OSError as failure:
            assert failure.errno == errno.ENOSPC
            return count
"""


@pytest.fixture(scope="module")
def bridge():
    with harness.Bridge(*LIGHT) as started:
        yield started


@pytest.fixture
def small_host(tmp_path):
    with bridge_on_small_disk(tmp_path, HOST_MB, *LIGHT) as started:
        yield started


def taken_mb(sandbox):
    return sum(image.stat().st_blocks for image in folder(sandbox).glob("*.ext4")) / 2048


def free_mb(bridge):
    return shutil.disk_usage(bridge.state_dir).free >> 20


def test_a_writer_in_the_background_gets_no_space_and_nothing_is_killed(bridge):
    with new(bridge, diskSizeMB=100) as sandbox:
        flood = "dd if=/dev/zero of=big bs=4M count=250 2>/dev/shm/said; sync"
        sandbox.run(f"import subprocess; writer = subprocess.Popen({flood!r}, shell=True)")
        sandbox.run("writer.wait()")
        assert "No space left" in sandbox.value("open('/dev/shm/said').read()")
        assert 100 <= sandbox.value("os.path.getsize('big') >> 20", "import os") <= 102
        assert 100 <= taken_mb(sandbox) < 106


@pytest.mark.parametrize("size_mb", [1, 20, 300])
def test_the_limit_is_about_what_can_be_written(bridge, size_mb):
    with new(bridge, diskSizeMB=size_mb) as sandbox:
        assert size_mb <= sandbox.value("fill('big')", FILL) <= size_mb * 1.01 + 3


def test_an_upload_can_use_all_of_it(bridge):
    with new(bridge, diskSizeMB=100) as sandbox:
        upload(sandbox, "large", bytes(104 << 20)).expect(507)
        upload(sandbox, "fits", bytes(99 << 20)).expect(200)


def test_empty_files_take_no_inodes_of_the_host(small_host):
    sandbox, neighbour = new(small_host, diskSizeMB=100), new(small_host)
    before = os.statvfs(small_host.state_dir).f_ffree
    assert 25_000 < sandbox.value("use_up_inodes()", FILL) < 26_000
    # The bridge makes some files of its own meanwhile.
    assert before - os.statvfs(small_host.state_dir).f_ffree < 100
    upload(neighbour, "file", b"x").expect(200)


def test_a_full_sandbox_hibernates_wakes_and_frees_space(bridge):
    with new(bridge, diskSizeMB=8) as sandbox:
        sandbox.run(FILL + "open('big', 'w').close(); use_up_inodes(); fill('big')")
        sandbox.run("large = os.urandom(30 << 20); first = large[:9]")
        for _ in range(2):
            hibernate(sandbox)
            connect(sandbox)
            assert sandbox.value("large[:9] == first")
        sandbox.run("os.remove('big'); open('small', 'w').write('fits')")


def test_checkpoints_take_nothing_from_the_limit_and_have_their_own(bridge):
    with new(bridge, diskSizeMB=20, memoryMB=128) as sandbox:
        sandbox.run(FILL + "large = os.urandom(30 << 20)")
        hibernate(sandbox)
        connect(sandbox)
        assert sandbox.value("fill('big')") >= 20
        assert 300 < sandbox.value("fill('/var/lib/cellbridge/checkpoints/big')") < 3 * 128


def test_freed_space_goes_back_to_the_host_and_no_device_stays(bridge):
    sandbox = new(bridge)
    sandbox.run("import os; os.sync()")
    assert taken_mb(sandbox) < 1
    upload(sandbox, "large", bytes(50 << 20)).expect(200)
    assert taken_mb(sandbox) > 50
    sandbox.run("os.remove('large')")
    wait_until(lambda: taken_mb(sandbox) < 2, "the holes", timeout=30)
    images = list(folder(sandbox).glob("*.ext4"))
    assert [is_attached(image) for image in images] == [True, True]
    hibernate(sandbox)
    wait_until(lambda: not any(map(is_attached, images)), "the devices to be let go")


def test_a_fork_has_a_limit_too(bridge):
    with new(bridge, diskSizeMB=20) as parent:
        parent.run(FILL)
        with fork(parent)[0] as copy:
            assert copy.value("fill('big')") <= 23


def test_what_was_synced_is_in_an_image_that_was_never_unmounted(start_bridge):
    bridge = start_bridge(*LIGHT)
    sandbox = new(bridge)
    sandbox.run("x = 1")
    post(sandbox, "pause").expect(204)
    connect(sandbox)
    upload(sandbox, "folder/file", b"precious").expect(200)
    # Only what has reached the host is in these copies, as after a power cut.
    images = list(folder(sandbox).glob("*.ext4"))
    for image in images:
        run("cp", "-p", "--sparse=always", image, f"{image}.cut")
        assert "needs_recovery" in run("/sbin/dumpe2fs", "-h", f"{image}.cut").stdout
    bridge.signal(signal.SIGKILL)
    kill_and_wait(shim_pid(sandbox))
    for image in images:
        os.rename(f"{image}.cut", image)
    bridge.start()
    assert download(sandbox, "folder/file").body == b"precious"
    sandbox.execute("")
    assert sandbox.value("x") == 1


def test_an_image_that_the_server_could_have_written_is_not_mounted(bridge):
    with new(bridge) as sandbox:
        hibernate(sandbox)
        os.chown(folder(sandbox) / "files.ext4", 0, 0)
        assert "does not belong" in post(sandbox, "connect").json["message"]


def test_writers_together_leave_the_hosts_reserve(small_host):
    sandboxes = [new(small_host) for _ in range(3)]
    paced = FILL.replace("1 << 20))", "1 << 20)); __import__('time').sleep(0.01)")
    with ThreadPoolExecutor() as pool:
        written = list(pool.map(lambda one: one.value("fill('big')", paced), sandboxes))
    assert 450 < sum(written) < HOST_MB
    assert free_mb(small_host) > RESERVE_MB / 3
    sandboxes[0].kill()
    wait_until(lambda: upload(sandboxes[1], "more", bytes(1 << 20)).status == 200, "the room")


def test_a_checkpoint_leaves_the_hosts_reserve(small_host):
    sandbox = new(small_host, diskSizeMB=100)
    sandbox.run(f"large = bytes({HOST_MB - RESERVE_MB // 2} << 20)")
    assert "space" in post(sandbox, "hibernate").expect(507).json["message"]
    assert sandbox.value("len(large) >> 20") == HOST_MB - RESERVE_MB // 2
    wait_until(lambda: free_mb(small_host) > HOST_MB - 50, "the holes", timeout=30)


def test_output_leaves_the_hosts_reserve(small_host):
    sandbox = new(small_host)
    run("fallocate", "-l", f"{HOST_MB - RESERVE_MB - 40}m", small_host.state_dir.parent / "ballast")
    for _ in range(12):
        sandbox.request("POST", "/execute", {"code": "print('x' * (5 << 20))"})
    assert RESERVE_MB <= free_mb(small_host) < RESERVE_MB + 20


def test_a_sandbox_comes_back_whole_after_another_program_has_filled_the_host(small_host):
    sandbox = new(small_host)
    sandbox.run("import os; x = 1")
    upload(sandbox, "file", b"precious").expect(200)
    post(sandbox, "pause").expect(204)
    connect(sandbox)
    ballast = small_host.state_dir.parent / "ballast"
    subprocess.run(["dd", "if=/dev/zero", f"of={ballast}", "bs=1M"], capture_output=True)
    failed = sandbox.execute("for n in range(999): os.fsync(os.open(f'f{n}', os.O_CREAT))")
    assert failed.error["name"] == "OSError"
    # gVisor opens a file for writing again if it ever was so, and the image is read-only by now.
    assert download(sandbox, "file").body == b"precious" or harness.ISOLATION == "gvisor"

    ballast.unlink()
    wait_until(lambda: upload(sandbox, "more", b"x").status == 200, "the sandbox to recover")
    sandbox.execute("")
    assert (sandbox.value("x"), download(sandbox, "file").body) == (1, b"precious")
    hibernate(sandbox)
    for image in folder(sandbox).glob("*.ext4"):
        wait_until(lambda: not is_attached(image), "the image to be let go")  # noqa: B023
        run("/sbin/e2fsck", "-fn", image)


def test_the_spare_disk_is_used_once_and_only_for_its_own_size(start_bridge):
    bridge = start_bridge(*LIGHT)

    def attached():
        """The inodes of the images that loop devices hold in this state folder."""
        listing = run("/sbin/losetup", "--list", "--noheadings", "-O", "BACK-INO,BACK-FILE").stdout
        # A device that is being attached or let go may have empty columns.
        rows = re.findall(rf"^ *(\d+) .*{bridge.home.name}", listing, re.MULTILINE)
        return set(map(int, rows))

    first = new(bridge, diskSizeMB=20)
    first.run("open('mine', 'w').close()")
    wait_until(lambda: len(attached()) == 4, "the spare")
    ready = attached()
    second = new(bridge, diskSizeMB=20)
    assert (folder(second) / "files.ext4").stat().st_ino in ready
    assert second.value("os.path.exists('mine')", "import os") is False
    wait_until(lambda: len(attached()) == 6, "the next spare")
    assert new(bridge, diskSizeMB=40).value("fill('big')", FILL) >= 40

    bridge.cli("stop", "--state-dir", bridge.state_dir)
    wait_until(lambda: not attached(), "every device to be let go")
