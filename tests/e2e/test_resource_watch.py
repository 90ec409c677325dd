"""The limits that a supervisor enforces by looking, and what checkpoints may cost."""

import json
import signal
import subprocess
import time

import pytest

import harness
from harness import wait_until
from host import bridge_on_small_disk, descendants, files, folder, shim_pid
from lifetime_helpers import LIGHT, new, post, upload
from supervised import contexts, wait_for_checkpoint

LIMIT_MB = 32
FILL = "for _ in range(400): file.write(bytes(1 << 20)); time.sleep(0.002)\ntime.sleep(30)"
# Root, on a host that can make no disk images.
NO_IMAGES = [
    "unshare",
    "--mount",
    "sh",
    "-c",
    'mount --bind /dev/null /sbin/mke2fs && exec "$@"',
    "-",
]


@pytest.fixture(scope="module")
def bridge():
    limits = ["--default-disk-mb", LIMIT_MB, "--default-memory-mb", 256]
    with harness.Bridge(*LIGHT, *limits, ordinary_user=True) as started:
        yield started


@pytest.fixture
def sandbox(bridge):
    with new(bridge) as made:
        yield made


@pytest.fixture
def small_host(tmp_path):
    with bridge_on_small_disk(tmp_path, 600, *LIGHT, wrapper=NO_IMAGES) as started:
        yield started


def supervisor_log(sandbox):
    return (folder(sandbox) / "supervisor.log").read_text()


@pytest.mark.parametrize(
    "opening",
    ["tempfile.TemporaryFile()", "os.mkdir('shut') or open('shut/f', 'wb'); os.chmod('shut', 0)"],
    ids=["no name", "unreadable folder"],
)
def test_a_hidden_file_counts_against_the_disk_limit(sandbox, opening):
    sandbox.run("x = 1")
    wait_for_checkpoint(sandbox)
    died = sandbox.execute(f"import os, tempfile, time; file = {opening}\n{FILL}")
    assert (died.error["name"], died.error["variables"]) == ("DiskFull", "restored")
    assert sandbox.run("x").text == "1"


def test_a_file_counts_once_however_often_it_is_open_and_memory_is_not_disk(sandbox):
    sandbox.run(
        "import os, tempfile\n"
        "file = tempfile.TemporaryFile(buffering=0); file.write(bytes(10 << 20))\n"
        "copies = [os.dup(file.fileno()) for _ in range(9)]\n"
        "os.write(os.memfd_create('memory'), bytes(50 << 20))"
    )

    def measured_mb():
        rows = sandbox.bridge.request("GET", sandbox.path + "/metrics").expect(200).json
        return rows[-1]["diskUsed"] >> 20

    wait_until(lambda: measured_mb() >= 10, "a measurement")
    assert measured_mb() == 10


def test_no_single_call_takes_disk_space_faster_than_it_can_be_watched(sandbox):
    setup = """
import ctypes, errno, os
libc, size = ctypes.CDLL(None, use_errno=True), ctypes.c_long(1 << 20)
file = os.open('f', os.O_CREAT | os.O_RDWR)
def outcome(result): return errno.errorcode[ctypes.get_errno()] if result else 'ok'
def allocate(mode): return outcome(libc.fallocate(file, mode, ctypes.c_long(0), size))
reservation = (ctypes.c_long * 6)(0, 0, size)
"""
    keep_size, punch_hole, reserve_space = 1, 3, 0x4030582A
    calls = f"[*map(allocate, (0, {keep_size}, {punch_hole}))]"
    assert sandbox.value(calls, setup) == ["ENOTSUP", "ENOTSUP", "ok"]
    assert sandbox.value(f"outcome(libc.ioctl(file, {reserve_space}, reservation))") == "ENOTTY"
    assert sandbox.value("os.fstat(file).st_size", "os.posix_fallocate(file, 0, 9999)") == 9999


def test_an_upload_that_is_too_large_is_refused_and_kills_nothing(sandbox):
    pid = sandbox.value(
        "os.getpid()", f"import os; open('f', 'wb').write(bytes({LIMIT_MB - 8} << 20))"
    )

    def chunks():
        for _ in range(LIMIT_MB + 1):
            yield bytes(1 << 20)
            time.sleep(0.01)

    upload(sandbox, "large", chunks()).expect(507)
    assert sandbox.value("os.getpid()") == pid


def test_empty_files_count_too(sandbox):
    died = sandbox.execute(
        "import time\nfor n in range(20_000): open(str(n), 'w').close()\ntime.sleep(30)"
    )
    assert died.error["name"] == "DiskFull"


@pytest.mark.parametrize("has_run_cells", [True, False])
def test_the_next_cell_is_told_of_a_kill_that_no_cell_saw(sandbox, has_run_cells):
    if has_run_cells:
        sandbox.run("x = 1")
        wait_for_checkpoint(sandbox)
    late = f"sleep 0.3; head -c {2 * LIMIT_MB}M /dev/zero > big; sleep 60"
    command = json.dumps({"process": {"cmd": "sh", "args": ["-c", late]}}).encode()
    sandbox.request("POST", "/process.Process/Start", len(command).to_bytes(5, "big") + command)
    wait_until(lambda: "kernel_ended" in supervisor_log(sandbox), "the kill")
    assert f"disk limit of {LIMIT_MB} MB" in sandbox.execute("1").error["value"]
    sandbox.run("import os; os.remove('big')")


@pytest.mark.full
def test_a_checkpoint_leaves_the_hosts_reserve(small_host):
    assert "disk use is watched" in small_host.log
    sandbox = new(small_host, diskSizeMB=100)
    sandbox.run("large = bytes(585 << 20)")
    assert "space" in post(sandbox, "hibernate").expect(507).json["message"]
    assert sandbox.value("len(large) >> 20") == 585


@pytest.mark.full
def test_a_process_that_starts_late_is_caught_with_no_server_and_no_init(small_host):
    sandbox = new(small_host, diskSizeMB=LIMIT_MB)
    late = f"import time; time.sleep(3.5); file = open('big', 'wb')\n{FILL}"
    sandbox.run(f"import subprocess; subprocess.Popen(['python', '-c', {late!r}]);")
    (folder(sandbox) / "init.sock").unlink()
    shim = shim_pid(sandbox)
    small_host.signal(signal.SIGKILL)
    wait_until(lambda: "limit_exceeded" in supervisor_log(sandbox), "the watch", timeout=25)
    wait_until(lambda: len(descendants(shim)) <= 2, "its processes to be killed")


@pytest.mark.full
def test_a_process_that_starts_late_is_held_to_the_memory_limit(sandbox):
    late = "import time; time.sleep(3); hoard = b'x' * 900_000_000; time.sleep(600)"
    work = f"status = subprocess.call(['python', '-c', {late!r}]); open('/tmp/status', 'w')"
    sandbox.run(
        f"import subprocess, threading; threading.Timer(0, exec, [{work!r}, globals()]).start()"
    )
    wait_until((files(sandbox) / "tmp/status").exists, "the kill")
    assert sandbox.value("status") == -9


@pytest.mark.full
def test_at_the_hosts_reserve_only_a_sandbox_that_keeps_growing_is_stopped(small_host, tmp_path):
    idle, writer = new(small_host), new(small_host)
    idle.run("x = 1")
    subprocess.run(["fallocate", "-l", "571m", tmp_path / "ballast"], check=True)
    died = writer.execute(
        "import time; time.sleep(1)\n"
        "with open('big', 'wb', 0) as file:\n"
        "    for _ in range(27): file.write(bytes(1 << 20)); time.sleep(0.08)\n"
        "time.sleep(30)"
    )
    assert (died.error["name"], "host" in died.error["value"]) == ("DiskFull", True)
    assert idle.run("x").text == "1"


def test_when_memory_runs_short_the_saver_dies_and_the_kernel_lives(start_bridge):
    bridge = start_bridge(*LIGHT, "--default-memory-mb", 256)
    sandbox = new(bridge)
    sandbox.run(
        "import time\n"
        "class Greedy:\n"
        "    def __reduce__(self): hoard = b'x' * 400_000_000; time.sleep(60)\n"
        "greedy, x = Greedy(), 1"
    )
    reply = post(sandbox, "hibernate").expect(200, 409)
    assert "greedy" in str(reply.json) or "was killed" in reply.json["message"]
    post(sandbox, "connect", timeout=0).expect(200, 201)
    assert sandbox.run("x").text == "1"


@pytest.mark.full
@pytest.mark.parametrize("end", ["return int, ()", "os.killpg(0, 9)"], ids=["saved", "killed"])
def test_background_saves_rest_ten_times_as_long_as_they_work(start_bridge, end):
    sandbox = new(start_bridge(*LIGHT))
    sandbox.run(
        "import os, time\n"
        "class Costly:\n"
        "    def __reduce__(self):\n"
        "        while time.process_time() < 0.1: pass\n"
        "        with open('/tmp/saves', 'a') as log: print(os.getpid(), time.time(), file=log)\n"
        f"        {end}\n"
        "costly = Costly()"
    )
    log = files(sandbox) / "tmp/saves"

    def two_saves():
        time.sleep(0.3)
        sandbox.run("")
        ends = dict(map(str.split, log.read_text().splitlines())) if log.exists() else {}
        return len(ends) > 1 and sorted(map(float, ends.values()))

    first, second, *_ = wait_until(two_saves, "two saves")
    assert second - first > 1
    assert contexts(sandbox)[0]["state"] == "idle"
