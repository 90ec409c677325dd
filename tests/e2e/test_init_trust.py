"""Init lives inside the sandbox: the server must survive its lies, and init its neighbours."""

import contextlib
import http.client
import json
import os
import shutil
import socket
import threading

import pytest

import harness
import lying_init
from host import files, folder, supervisor_pid
from lifetime_helpers import LIGHT, new, post
from lying_init import DATA, END, ERROR, JSON, frame


@contextlib.contextmanager
def impostor(sandbox, answer, fds=(), name="init.sock", op=None):
    """Takes a listener's place for one call, and stays on the line until the server hangs up."""
    directory = os.open(folder(sandbox), os.O_PATH)
    os.unlink(name, dir_fd=directory)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"/proc/self/fd/{directory}/{name}")
        listener.listen()
        listener.settimeout(60)

        def accept():
            call = listener.accept()[0]
            while op and op not in call.recv(4096):
                call.close()
                call = listener.accept()[0]
            return call

        def serve():
            with accept() as call, contextlib.suppress(ConnectionError):
                socket.send_fds(call, [answer], fds)
                while call.recv(4096):
                    pass

        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield
        thread.join()
    os.close(directory)


@pytest.mark.parametrize(
    "answer", [frame(END, length=2**32 - 1), frame(99), b"\xff" * 64], ids=["huge", "kind", "noise"]
)
def test_a_broken_frame_fails_the_one_request(sandbox, answer):
    with impostor(sandbox, answer):
        sandbox.request("POST", "/process.Process/List", {}).expect(502)
    assert sandbox.run("1 + 1").text == "2"


def test_an_errors_code_and_text_are_made_safe(sandbox):
    with impostor(sandbox, frame(ERROR, b'\xff"\r\n\xc3' + b"x" * 5000)):
        error = sandbox.request("POST", "/process.Process/List", {}).expect(500).json
    assert error["code"] == "internal"
    assert error["message"].startswith('"\r\n\ufffdx')


def test_a_download_cannot_pass_its_stated_size_or_fall_short_unnoticed(sandbox):
    heading = frame(JSON, b'{"size": 4}')
    smuggled = b"fourHTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    headers = "".join(f"{name}: {value}\r\n" for name, value in sandbox.headers.items() if value)
    with (
        impostor(sandbox, heading + frame(DATA, smuggled) + frame(END, b"{}")),
        socket.create_connection(("127.0.0.1", sandbox.bridge.port)) as raw,
    ):
        raw.sendall(f"GET /files?path=f HTTP/1.0\r\n{headers}\r\n".encode())
        assert raw.makefile("rb").read().count(b"HTTP/1.") == 1
    short = heading + frame(DATA, b"two") + frame(END, b"{}")
    with impostor(sandbox, short), pytest.raises(http.client.IncompleteRead):
        sandbox.request("GET", "/files?path=f")


def test_the_command_line_builds_no_tree_of_a_crowded_answer(sandbox, tmp_path):
    with impostor(sandbox, frame(END, b'{"entry": [%b{}]}' % (b"{}," * 200_000))):
        done = sandbox.bridge.cli("cp", f"{sandbox.id}:f", tmp_path, check=False)
    assert done.returncode == 1 and "limit of 100000 values" in done.stderr


def test_the_server_takes_no_descriptor(sandbox):
    read_end, write_end = os.pipe()
    with impostor(sandbox, frame(END, b"{}", fd_count=1), [write_end]):
        sandbox.request("POST", "/process.Process/List", {}).expect(200)
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        assert pipe.read() == b""


def test_the_socket_inside_the_sandbox_offers_only_sudo(sandbox):
    request = frame(JSON, b'{"op": "activity"}')
    setup = (
        "import socket; s = socket.socket(socket.AF_UNIX); s.connect('\\0cellbridge-sudo');"
        f"s.sendall({request!r})"
    )
    assert "no operation 'activity'" in sandbox.value("str(s.makefile('rb').read())", setup)


@pytest.mark.parametrize("context", [{"id": "x"}, {"language": "python"}], ids=["id", "language"])
def test_the_gateway_leaves_out_half_a_context(sandbox, context):
    answer = frame(END, json.dumps({"contexts": [context | {"execution_count": 1}]}).encode())
    path = f"/api/kernels?sandbox={sandbox.id}"
    with impostor(sandbox, answer, name="supervisor.sock", op=b"context_list"):
        assert sandbox.bridge.request("GET", path).expect(200).json == []


@pytest.fixture(scope="module")
def deceived_bridge():
    """A copy of the programs, with lying_init.py as every sandbox's init."""
    bridge = harness.Bridge(*LIGHT)
    shutil.copytree(harness.BUILD / "lib", bridge.home / "lib")
    bridge.command = [shutil.copy(harness.BINARY, bridge.home)]
    shutil.copyfile(lying_init.__file__, bridge.home / "lib/cellbridge/runtime/bin/init")
    with bridge:
        yield bridge


# With the status of a call that the server only relays.
LIES = {"noise": 502, "huge": 502, "nonsense": 200, "endless": 200, "descriptors": 502}


@pytest.mark.parametrize("lie", LIES)
def test_an_init_that_lies_fails_only_what_was_asked_of_it(deceived_bridge, lie):
    with new(deceived_bridge, envVars={"LIE": lie}) as sandbox:
        sandbox.run("x = 1")
        pid = supervisor_pid(sandbox)
        for _ in range(3):
            assert sandbox.execute("true", language="bash").error["name"] == "KernelDied"
        assert len(os.listdir(f"/proc/{pid}/fd")) < 100
        sandbox.request("POST", "/process.Process/List", {}).expect(LIES[lie])
        assert supervisor_pid(sandbox) == pid
        post(sandbox, "hibernate").expect(200)
        post(sandbox, "connect", timeout=0).expect(200, 201)
        assert sandbox.run("x").text == "1"


def test_a_silent_init_holds_up_neither_other_contexts_nor_a_kill(deceived_bridge):
    sandbox = new(deceived_bridge, envVars={"LIE": "silence"})
    with sandbox.stream("true", language="bash") as stuck:
        context_id = stuck.until("execution")["context_id"]
        assert sandbox.run("1 + 1").text == "2"
        sandbox.request("DELETE", f"/contexts/{context_id}").expect(204)
        assert stuck.until("error")["name"] == "ContextDeleted"
    sandbox.kill()


def test_an_init_that_fills_the_disk_is_killed(deceived_bridge):
    with new(deceived_bridge, envVars={"LIE": "greed"}, diskSizeMB=16) as sandbox:
        sandbox.request("POST", "/process.Process/List", {}).expect(502)
        assert (files(sandbox) / "tmp/filler").stat().st_size < 900 << 20
