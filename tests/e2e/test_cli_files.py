"""`cellbridge cp` and `cellbridge shell`."""

import os
import random
import signal
import termios

from harness import BINARY, wait_until
from terminal import Terminal


def tree(folder):
    paths = folder.rglob("*")
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in paths}


def test_a_folder_goes_in_and_comes_back_the_same(bridge, sandbox, tmp_path):
    source = tmp_path / "source"
    (source / "deep/empty").mkdir(parents=True)
    (source / "deep/a b+é&%41\n.bin").write_bytes(random.Random(1).randbytes(3_000_000))
    for name in (b".nothing", b"~", b"-", b"caf\xe9", "\uef80".encode(), b"n" * 255):
        (source / os.fsdecode(name)).touch()
    (source / os.fsdecode(b"\xff/empty")).mkdir(parents=True)
    for name in ('"', "%22", "\\\\", "\r", " a;b=c ", *map(str, range(30))):
        (source / name).write_bytes(f"\r\n--{name}".encode() * 30_000)
    (source / "run").write_text("#!/bin/sh\necho ran")
    (source / "run").chmod(0o755)
    bridge.cli("cp", source, f"{sandbox.id}:")
    bridge.cli("cp", f"{sandbox.id}:source", tmp_path / "back")
    assert tree(tmp_path / "back") == tree(source)
    assert sandbox.shell("source/run") == (0, "ran")
    assert [os.access(tmp_path / "back" / name, os.X_OK) for name in ("run", "~")] == [True, False]


def test_a_file_that_is_replaced_stays_private(bridge, sandbox, tmp_path):
    sandbox.shell("echo new > secret; chmod 4777 secret")
    (tmp_path / "secret").touch(0o600)
    bridge.cli("cp", f"{sandbox.id}:secret", tmp_path)
    assert (tmp_path / "secret").read_text() == "new\n"
    assert (tmp_path / "secret").stat().st_mode & 0o7777 == 0o600


def test_targets_are_names_or_folders_as_with_cp(bridge, sandbox, tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    bridge.cli("cp", "a", f"{sandbox.id}:renamed", cwd=tmp_path)
    bridge.cli("cp", "a", "b", f"{sandbox.id}:/data", cwd=tmp_path)
    bridge.cli("cp", "-", f"{sandbox.id}:/data/piped", input="c")
    assert sandbox.shell("cat renamed /data/a /data/b /data/piped") == (0, "aabc")
    assert bridge.cli("cp", f"{sandbox.id}:/data/b", "-").stdout == "b"

    missing = bridge.cli("cp", f"{sandbox.id}:absent", "a", cwd=tmp_path, check=False)
    assert (missing.returncode, "absent" in missing.stderr) == (1, True)
    assert tree(tmp_path) == {"a": b"a", "b": b"b"}


def test_an_empty_path_is_not_the_current_folder(bridge, sandbox, tmp_path):
    (tmp_path / "private").touch()
    done = bridge.cli("cp", "", f"{sandbox.id}:", cwd=tmp_path, check=False)
    assert (done.returncode, "empty" in done.stderr) == (2, True)
    assert sandbox.shell("ls") == (0, "")


def test_a_git_tree_keeps_its_modes_and_links(bridge, sandbox, tmp_path):
    made = sandbox.shell(
        "mkdir -p repo/.ssh repo/fixed && cd repo && echo k > .ssh/key && echo a > fixed/a && "
        "touch run shared && chmod 600 .ssh/key && chmod 700 .ssh && chmod 744 run && "
        "chmod 664 shared && ln -s fixed/a file && ln -s .. up && ln -s /nowhere broken && "
        "git init -q . && git add . && git -c user.name=a -c user.email=a@b commit -qm a && "
        "chmod 555 fixed"
    )
    assert made == (0, "")
    listing = "cd {} && find . -printf '%p %y %m %u %l\\n' | sort && git status --short"
    bridge.cli("cp", f"{sandbox.id}:repo", tmp_path)
    assert (tmp_path / "repo/.ssh/key").stat().st_mode & 0o7777 == 0o600
    assert os.readlink(tmp_path / "repo/file") == "fixed/a"
    bridge.cli("cp", tmp_path / "repo", f"{sandbox.id}:back")
    expected = sandbox.shell(listing.format("repo"))
    assert sandbox.shell(listing.format("back")) == expected
    with bridge.create() as other:
        bridge.cli("cp", f"{sandbox.id}:repo", f"{other.id}:")
        assert other.shell(listing.format("repo")) == expected


def test_no_set_id_bit_or_pipe_reaches_the_host(bridge, sandbox, tmp_path):
    sandbox.shell("mkdir -m 2755 out; cd out; touch program; chmod 6755 program; mkfifo pipe")
    assert "out/pipe" in bridge.cli("cp", f"{sandbox.id}:out", tmp_path).stderr
    assert [path.stat().st_mode & 0o7777 for path in tmp_path.rglob("*")] == [0o755, 0o755]


def test_a_link_from_one_copy_leads_no_later_write_outside(bridge, sandbox, tmp_path):
    outside, target = tmp_path / "outside", tmp_path / "target"
    outside.mkdir()
    sandbox.shell(
        f"mkdir -p links files folders/sub; ln -s {outside} links/sub; ln -s {outside}/x links/x; "
        "touch files/x folders/sub/y"
    )
    with bridge.create() as other:
        other.shell(f"mkdir -p {outside}")
        for place in (target, f"{other.id}:target"):
            bridge.cli("cp", f"{sandbox.id}:links", place)
            bridge.cli("cp", f"{sandbox.id}:files/.", place)
            refused = bridge.cli("cp", f"{sandbox.id}:folders/.", place, check=False)
            assert "is a link" in refused.stderr
        assert other.shell(f"ls {outside}") == (0, "")
    assert "is a link" in bridge.cli("cp", f"{sandbox.id}:folders/sub", target, check=False).stderr
    assert tree(outside) == {}


def test_cp_shows_progress_only_on_a_terminal(bridge, sandbox, tmp_path):
    (tmp_path / "big.bin").write_bytes(bytes(5_000_000))
    arguments = ("cp", tmp_path / "big.bin", f"{sandbox.id}:")
    with Terminal(BINARY, *arguments, env=bridge.env) as terminal:
        terminal.read_until(b"100%    5.0 MB")
        assert terminal.process.wait() == 0
    assert bridge.cli(*arguments).stderr == ""


def test_a_sandbox_can_colour_a_terminal_but_not_command_it(bridge, sandbox, tmp_path):
    orders = "\x1b]52;c;eA==\x07\x1b[6n\x9b6n"
    code = f"""
import os; os.mkdir('out'); open({"out/" + orders!r}, 'w').close(); os.mkfifo({"out/p" + orders!r})
globals()[{orders!r}] = (n for n in 'a'); print({orders!r}, '\\x1b[31mred')
raise OSError({orders!r})
"""
    for arguments in [
        ("exec", "-s", sandbox.id, "-c", code),
        ("exec", "-c", code),
        ("cp", f"{sandbox.id}:out", tmp_path),
        ("cp", f"{sandbox.id}:absent{orders}", tmp_path),
        ("hibernate", sandbox.id),
    ]:
        with Terminal(BINARY, *arguments, env=bridge.env) as terminal:
            terminal.process.wait(60)
            os.write(terminal.far_end, b"the end")
            terminal.read_until(b"the end")
        assert b"?]52;c;eA==?" in terminal.shown
        assert (b"\x1b[31mred" in terminal.shown) == (arguments[0] == "exec")
        assert not set(terminal.shown.decode().replace("\x1b[31m", "")) & set("\x1b\x07\x9b")
    assert bridge.cli("exec", "-c", f"print({orders!r})").stdout == orders + "\n"


def test_shell_runs_a_command_with_pipes(bridge, sandbox):
    text = "abc\n" * 100_000
    command = "tr a-z A-Z; echo e >&2; exit 7"
    done = bridge.cli("shell", sandbox.id, "-c", command, input=text, check=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, text.upper(), "e\n")


def test_shell_on_a_terminal_follows_its_size_and_passes_ctrl_c(bridge, sandbox):
    with Terminal(BINARY, "shell", sandbox.id, env=bridge.env) as terminal:
        os.write(terminal.fd, b"stty size\n")
        terminal.read_until(b"24 80")
        # On its way to a prompt, readline reads the size and sets it again.
        terminal.shown = terminal.shown.partition(b"24 80")[2]
        terminal.read_until(b"$ ")
        terminal.resize(31, 99)
        terminal.process.send_signal(signal.SIGWINCH)
        os.write(terminal.fd, b"stty size; cat -n\nword\n")
        terminal.read_until(b"31 99")
        terminal.read_until(b"1\tword")
        terminal.shown = b""
        os.write(terminal.fd, b"\x03")
        terminal.read_until(b"$ ")
        os.write(terminal.fd, b"exit 3\n")
        assert terminal.process.wait(60) == 3
        assert termios.tcgetattr(terminal.far_end)[3] & termios.ECHO


def test_ending_shell_ends_its_command(bridge, sandbox):
    with Terminal(BINARY, "shell", sandbox.id, "-c", "echo go; sleep 600", env=bridge.env) as run:
        run.read_until(b"go")
        run.process.terminate()
        assert run.process.wait(60) == -signal.SIGTERM
    wait_until(
        lambda: not sandbox.request("POST", "/process.Process/List", {}).json.get("processes")
    )
