"""user="root" and sudo, with and without user ids to give."""

import pytest
from e2b import CommandExitException, SandboxException

from harness import wait_until

# Only root has user ids to give to a sandbox.
needs_root = pytest.mark.full


@needs_root
def test_root_is_root_of_the_sandbox_alone(box, sh):
    assert sh("echo $(id -u) $USER $HOME $PWD", user="root") == "0 root /root /root\n"
    assert box.files.write("dir/secret", "x", user="root").path == "/root/dir/secret"
    assert sh("stat -c %U:%G /root/dir /root/dir/secret") == "root:root\nroot:root\n"
    assert "Permission denied" in sh("(echo > /root/dir/secret) 2>&1 || true")


@needs_root
@pytest.mark.namespaces
def test_root_is_not_the_hosts(sh):
    inside, outside, _ = map(int, sh("head -1 /proc/self/uid_map", user="root").split())
    assert inside == 0
    assert outside != 0


@needs_root
def test_a_user_added_in_the_sandbox_can_be_named(box, sh):
    sh("echo 'ada:x:1500:1500::/tmp:/bin/sh' >> /etc/passwd", user="root")
    assert sh("echo $(id -u) $HOME", user="ada") == "1500 /tmp\n"
    box.files.write("hers", "", user="ada")
    assert box.files.get_info("/tmp/hers").owner == "ada"


@needs_root
def test_sudo_runs_with_the_callers_streams_and_folder(box, sh):
    assert sh("cd /tmp; echo text | sudo -n tee /etc/note; sudo pwd") == "text\n/tmp\n"
    assert box.files.get_info("/etc/note").owner == "root"
    assert sh("sudo sh -c 'exit 5'; echo $?; sudo -u user id -u; sudo -i pwd") == "5\n1000\n/root\n"
    show = "sh -c 'echo ${A:-none} $HOME $SUDO_USER'"
    assert sh(f"export A=kept; sudo {show}; sudo -E {show}; sudo A=set {show}").splitlines() == [
        "none /root user",
        "kept /root user",
        "set /root user",
    ]
    assert "run nothing: No such file" in sh("sudo nothing 2>&1 || true")
    assert box.run_code("!sudo id -u").logs.stdout[0].strip() == "0"


@needs_root
@pytest.mark.parametrize("name", ["TERM", "KILL"])
def test_a_signal_to_sudo_ends_its_command(sh, name):
    pid = sh(
        "sudo sh -c 'echo $$ > /tmp/pid; exec sleep 100' > /dev/null 2>&1 &"
        f"until [ -s /tmp/pid ]; do sleep 0.01; done; kill -{name} $!; cat /tmp/pid"
    ).strip()
    wait_until(lambda: sh(f"test -e /proc/{pid} || echo gone"))


@pytest.mark.namespaces
def test_an_ordinary_users_bridge_has_all_but_root(start_bridge, create_on):
    box = create_on(start_bridge(ordinary_user=True))
    box.files.write("/data/f", "x", metadata={"k": "v"})
    info = box.files.get_info("/data/f")
    assert (info.owner, info.metadata) == ("user", {"k": "v"})
    assert box.commands.run("cat /data/f > /dev/stdout; id -un").stdout == "xuser\n"
    for call in (box.commands.run, box.files.read, box.files.make_dir):
        with pytest.raises(SandboxException, match="not run as root"):
            call("x", user="root")
    with pytest.raises(CommandExitException, match="sudo: cannot act as 'root'.*not run as root"):
        box.commands.run("sudo true")
