"""Commands and terminals through E2B's Python SDK."""

import hashlib
import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import (
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    PtySize,
    RateLimitException,
    TimeoutException,
)

from harness import wait_until

GATE = "until [ -e gate ]; do sleep 0.01; done"


def read_until(handle, text):
    seen = ""
    for stdout, _, pty in handle:
        seen += stdout or (pty or b"").decode()
        if text in seen:
            return seen
    raise AssertionError(f"no {text!r} in {seen!r}")


def test_output_and_exit_code_arrive(box):
    done = box.commands.run(r"echo out > /dev/stdout; printf 'err\xe2' > /dev/stderr")
    assert (done.stdout, done.stderr, done.exit_code, done.error) == ("out\n", "err\ufffd", 0, None)
    with pytest.raises(CommandExitException) as failed:
        box.commands.run("echo why >&2; exit 7")
    assert (failed.value.exit_code, failed.value.error) == (7, "exit status 7")
    assert failed.value.stderr == "why\n"


def test_long_output_is_whole_and_in_order(sh):
    assert sh("seq 1000000") == "".join(f"{n}\n" for n in range(1, 1_000_001))


def test_many_commands_run_at_once(sh):
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(sh, (f"printf {n}" for n in range(64)))) == list(map(str, range(64)))


def test_environment_and_folder(create):
    box = create(envs={"SHARED": "sandbox", "OVERRIDDEN": "sandbox"})
    tricky = "a'b\"\n\\$(x)"
    show = 'printf "%s|" "$SHARED" "$OVERRIDDEN" "$USER" "$HOME" "$PWD"'
    done = box.commands.run(show, envs={"OVERRIDDEN": tricky}, cwd="/tmp")
    assert done.stdout == f"sandbox|{tricky}|user|/home/user|/tmp|"
    assert box.commands.run(show).stdout == "sandbox|sandbox|user|/home/user|/home/user|"
    with pytest.raises(InvalidArgumentException, match="cwd '/home/user/nowhere'"):
        box.commands.run("true", cwd="nowhere")
    with pytest.raises(InvalidArgumentException, match="run /no/shell"):
        box.commands.run("true", shell=["/no/shell", "-c"])


def test_commands_share_the_kernels_files_and_python(box, sh):
    prefix = box.run_code("import sys; open('made', 'w').write('by cell'); sys.prefix").text
    assert sh("cat made; python -c 'import sys, pandas; print(sys.prefix)'") == f"by cell{prefix}\n"


def test_a_command_starts_with_nothing_of_inits(sh):
    status = dict(line.split(":\t") for line in sh("cat /proc/self/status").splitlines())
    assert {int(status[key], 16) for key in ("CapPrm", "CapEff", "CapAmb", "CapBnd", "SigBlk")} == {
        0
    }
    assert sh("ls /proc/self/fd").split() == ["0", "1", "2", "3"]
    assert int(sh("cat /proc/self/oom_score_adj")) > int(sh("cat /proc/1/oom_score_adj"))
    assert "Permission denied" in sh("ls /proc/1/fd 2>&1 || true")


def test_orphans_are_reaped(sh):
    orphan = sh("(sleep 0.05 & echo $!)").strip()
    wait_until(lambda: sh(f"test -e /proc/{orphan} || echo gone"))


def test_standard_input(box, sh):
    data = random.Random(1).randbytes(1_000_000)
    command = box.commands.run("sha256sum", background=True, stdin=True)
    command.send_stdin(data[:500_000])
    box.commands.stream_input(command.pid, [data[500_000:500_001], b"", data[500_001:]])
    command.close_stdin()
    assert command.wait().stdout.split()[0] == hashlib.sha256(data).hexdigest()

    assert sh("cat; echo at once") == "at once\n"
    deaf = box.commands.run("sleep 100", background=True)
    with pytest.raises(InvalidArgumentException, match="stdin"):
        deaf.send_stdin("x")
    with pytest.raises(NotFoundException):
        box.commands.stream_input(999_999, ["x"])


def test_list_and_kill(box, sh):
    line = "sleep 100 & echo $!; wait"
    command = box.commands.run(line, background=True, envs={"A": "1"}, cwd="/tmp")
    child = read_until(command, "\n").strip()
    (listed,) = box.commands.list()
    assert (listed.pid, listed.cmd, listed.args[-1]) == (command.pid, "/bin/bash", line)
    assert (listed.envs, listed.cwd) == ({"A": "1"}, "/tmp")
    assert command.kill() is True
    assert box.commands.list() == []
    assert sh(f"kill -0 {command.pid} 2>/dev/null || echo gone") == "gone\n"
    wait_until(lambda: sh(f"test -e /proc/{child} || echo gone"))
    with pytest.raises(CommandExitException) as killed:
        command.wait()
    assert (killed.value.exit_code, killed.value.error) == (-1, "signal: killed")
    assert command.kill() is False


def test_a_command_that_takes_every_process_can_still_be_killed(box):
    hog = """
import _thread, signal
try:
    for _ in range(5000):
        _thread.start_new_thread(signal.pause, ())
except RuntimeError:
    print("full", flush=True)
    signal.pause()
"""
    box.run_code("1")
    box.files.write("hog.py", hog)
    command = box.commands.run("python -S hog.py", background=True)
    read_until(command, "full")
    assert [process.pid for process in box.commands.list()] == [command.pid]
    assert command.kill() is True


def test_a_timeout_kills_the_command(box):
    with pytest.raises(TimeoutException):
        box.commands.run("sleep 100", timeout=0.3)
    wait_until(lambda: box.commands.list() == [])


def test_a_readers_timeout_kills_nothing(box):
    command = box.commands.run(f"{GATE}; echo alive", background=True, timeout=0)
    with pytest.raises(TimeoutException):
        box.commands.connect(command.pid, timeout=0.2).wait()
    box.files.write("gate", "")
    assert command.wait().stdout == "alive\n"


def test_a_command_outlives_its_caller(box):
    command = box.commands.run(f"{GATE}; echo later", background=True)
    command.disconnect()
    again = box.commands.connect(command.pid)
    box.files.write("gate", "")
    assert again.wait().stdout == "later\n"
    with pytest.raises(NotFoundException):
        box.commands.connect(999_999)


def test_a_command_and_its_output_survive_the_bridge(start_bridge, create_on):
    bridge = start_bridge()
    box = create_on(bridge)
    short = box.commands.run(f"{GATE}; echo in the gap", background=True)
    long = box.commands.run(f"{GATE}; head -c 3000000 /dev/zero; echo end", background=True)
    bridge.signal(signal.SIGKILL)
    bridge.start()
    assert {process.pid for process in box.commands.list()} == {short.pid, long.pid}
    box.files.write("gate", "")
    wait_until(lambda: box.commands.list() == [])
    assert box.commands.connect(short.pid).wait().stdout == "in the gap\n"
    tail = box.commands.connect(long.pid).wait()
    assert tail.stdout.endswith("\0end\n")
    assert f"{3_000_004 - len(tail.stdout)} bytes of output were left out" in tail.stderr


def test_a_stalled_reader_holds_up_no_other(box):
    size = 40_000_000
    stalled = box.commands.run(f"{GATE}; yes | head -c {size}", background=True)
    reading = box.commands.connect(stalled.pid, retain_output=False)
    box.files.write("gate", "")
    assert sum(len(stdout) for stdout, _, _ in reading) == size
    with pytest.raises(RateLimitException, match="fell too far behind"):
        stalled.wait()


def test_killing_the_sandbox_ends_the_stream_with_the_cause(box):
    command = box.commands.run("sleep 100", background=True)
    box.kill()
    with pytest.raises(TimeoutException, match="was killed or reached its end of life"):
        command.wait()


def test_a_terminal_takes_input_resizes_and_interrupts(box):
    terminal = box.pty.create(PtySize(rows=24, cols=80), envs={"MARK": "seen"})
    box.pty.send_stdin(terminal.pid, b"echo $MARK $(stty size < $(tty))\n")
    read_until(terminal, "seen 24 80")
    box.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
    box.pty.send_stdin(terminal.pid, b"sh -c 'stty size; exec sleep 100'\n")
    read_until(terminal, "50 132")
    terminal.disconnect()

    again = box.pty.connect(terminal.pid)
    box.pty.send_stdin(terminal.pid, b"\x03")
    read_until(again, "$ ")
    box.pty.stream_input(terminal.pid, ["sleep 100 &\n", "exit 3\n"])
    with pytest.raises(CommandExitException) as ended:
        again.wait()
    assert ended.value.exit_code == 3


def test_git_works(box):
    box.git.init("repo", initial_branch="main")
    box.files.write("repo/a.txt", "one\n")
    assert [file.name for file in box.git.status("repo").file_status] == ["a.txt"]
    box.git.add("repo")
    box.git.commit("repo", "First", author_name="Test", author_email="test@example.com")
    box.git.clone("/home/user/repo", path="copy")
    assert box.git.branches("copy").current_branch == "main"
    assert box.files.read("copy/a.txt") == "one\n"
