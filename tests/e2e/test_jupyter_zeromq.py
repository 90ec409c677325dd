"""ZeroMQ clients on `cellbridge connection-file`."""

import contextlib
import json
import os
import secrets
import signal
import stat
import subprocess
import sys
import tempfile
from pathlib import Path
from socket import AF_UNIX, create_connection, recv_fds
from socket import socket as Socket

import pytest
import zmq
from jupyter_client import BlockingKernelClient
from jupyter_client.session import Session

from harness import BINARY, wait_until
from host import folder, process_status, status_of, suspended
from jupyter_clients import Attached
from lifetime_helpers import connect, post
from lone_kernel import TIMEOUT
from lying_init import JSON, frame
from terminal import Terminal


@pytest.fixture
def connection_file():
    """Runs the command, with its files in a folder of the test's own."""
    with tempfile.TemporaryDirectory() as folder:

        def run(sandbox, *arguments):
            env = sandbox.bridge.env | {"XDG_RUNTIME_DIR": folder}
            done = sandbox.bridge.cli("connection-file", sandbox.id, *arguments, env=env)
            return done.stdout.strip()

        yield run


@contextlib.contextmanager
def raw_socket(path, kind, channel, **options):
    info = json.loads(Path(path).read_text())
    separator = ":" if info["transport"] == "tcp" else "-"
    with zmq.Context.instance().socket(kind) as socket:
        for name, value in ({"linger": 0, "rcvtimeo": TIMEOUT * 1000} | options).items():
            setattr(socket, name, value)
        socket.connect(f"{info['transport']}://{info['ip']}{separator}{info[f'{channel}_port']}")
        yield socket


def session_for(path):
    return Session(key=json.loads(Path(path).read_text())["key"].encode())


def proxy_pid(path):
    """The process that holds the sockets of an ipc connection file."""
    rows = [line.split() for line in Path("/proc/net/unix").read_text().splitlines()]
    held = {f"socket:[{row[6]}]" for row in rows if row[-1].startswith(path.removesuffix(".json"))}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_proxy = (process / "exe").readlink().name == "cellbridge-zeromq"
            if is_proxy and held & set(map(os.readlink, (process / "fd").iterdir())):
                return int(process.name)
    raise AssertionError(f"nothing serves {path}")


def test_streams_that_alternate_arrive_as_ordinary_messages(sandbox, connection_file):
    client = BlockingKernelClient(connection_file=connection_file(sandbox))
    client.load_connection_file()
    client.start_channels()
    code = "import sys\nfor n in range(300): print(n, file=(sys.stdout, sys.stderr)[n % 2])"
    messages = []
    try:
        client.execute_interactive(code, output_hook=messages.append, timeout=TIMEOUT)
    finally:
        client.stop_channels()
    streams = [each for each in messages if each["msg_type"] == "stream"]
    assert [(each["metadata"], each["content"]) for each in streams] == [
        ({}, {"name": ("stdout", "stderr")[n % 2], "text": f"{n}\n"}) for n in range(300)
    ]
    assert len({each["msg_id"] for each in messages}) == len(messages)


@pytest.mark.parametrize("options", [(), ("--tcp",)], ids=["ipc", "tcp"])
def test_a_client_and_an_agent_share_one_namespace(sandbox, connection_file, options):
    sandbox.run("by_agent = 20")
    path = connection_file(sandbox, *options)
    with Attached(path) as person, raw_socket(path, zmq.REQ, "hb") as heart:
        assert person.run("by_person = by_agent + 1; by_person").text == "21"
        assert sandbox.run("print('for all'); by_person * 2").text == "42"
        while (seen := person.client.get_iopub_msg(timeout=TIMEOUT))["msg_type"] != "stream":
            pass
        assert seen["content"]["text"] == "for all\n"
        assert person.run("3").text == "3"
        heart.send(b"ping")
        assert heart.recv() == b"ping"


@pytest.mark.namespaces
def test_the_bridge_may_be_another_users(start_bridge):
    bridge = start_bridge(ordinary_user=True)
    with tempfile.TemporaryDirectory() as folder:
        command = [BINARY, "connection-file", bridge.create().id]
        env = bridge.env | {"XDG_RUNTIME_DIR": folder}
        with Attached(subprocess.check_output(command, env=env, text=True).strip()) as person:
            assert person.run("1 + 1").text == "2"


def test_magics_that_need_a_client_or_the_template_work(sandbox, connection_file):
    with Attached(connection_file(sandbox)) as person:
        assert "Wall time" in person.run("%%time\nx = 1").stream()
        assert "/opt/venv" in person.run("%pip --version").stream()
        person.execute("def f(secret): 1 / 0\nf(314)")
        cell = person.start("%debug", allow_stdin=True)
        for line in ("p secret + 1", "q"):
            person.client.get_stdin_msg(timeout=TIMEOUT)
            person.client.input(line)
        assert "315" in person.finish(cell).stream()


def test_the_file_is_private_and_asking_again_keeps_it(sandbox, connection_file):
    path = Path(connection_file(sandbox))
    content = path.read_text()
    assert all(stat.S_IMODE(file.stat().st_mode) & 0o77 == 0 for file in path.parent.iterdir())
    assert Path(connection_file(sandbox)) == path and path.read_text() == content


def test_a_deleted_context_leaves_no_files_for_long(sandbox, connection_file):
    context = sandbox.new_context()
    sandbox.run("where = 'second'", context_id=context)
    path = Path(connection_file(sandbox, context))
    with Attached(str(path)) as person:
        assert person.run("where").text == "'second'"
    sandbox.request("DELETE", f"/contexts/{context}").expect(200, 204)
    wait_until(lambda: connection_file(sandbox) and not list(path.parent.glob(f"{path.stem}*")))

    refused = sandbox.bridge.cli("connection-file", sandbox.id, context, check=False)
    assert refused.returncode == 1 and f"context {context} was not found" in refused.stderr


def test_the_proxy_has_no_privilege_and_goes_with_its_sandbox(bridge, connection_file):
    with bridge.create() as sandbox:
        path = connection_file(sandbox)
        pid = proxy_pid(path)
        assert process_status(pid, "Uid") != 0 and process_status(pid, "NoNewPrivs") == 1
        assert process_status(pid, "Seccomp") == 2
        assert f"CapPrm:\t{0:016}" in Path(f"/proc/{pid}/status").read_text()
        assert bridge.api_key.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
    wait_until(lambda: not status_of(pid) and not os.listdir(Path(path).parent))


def test_a_link_opens_no_other_call_of_the_supervisor(sandbox):
    body = {"name": secrets.token_hex(16), "secret": secrets.token_hex(32)}
    with Socket(AF_UNIX) as listener:
        listener.bind(f"\0cellbridge-link-{body['name']}")
        listener.listen()
        sandbox.request("POST", "/contexts/sockets", body).expect(200)
        with listener.accept()[0] as server:
            (fd,) = recv_fds(server, 4096, 1)[1]
    log = folder(sandbox) / "supervisor.log"
    with Socket(fileno=fd) as link:
        link.sendall(frame(JSON, b'{"op": "stop"}'))
        link.sendall(frame(JSON, b'{"event": "message_dropped", "cause": "still a link"}'))
        wait_until(lambda: "still a link" in log.read_text())
    assert sandbox.run("1 + 1").text == "2"


def test_a_request_waits_out_a_pause(sandbox, connection_file):
    with Attached(connection_file(sandbox)) as person:
        person.run("x = 4")
        post(sandbox, "pause").expect(204)
        cell = person.start("x + 1")
        connect(sandbox)
        assert person.finish(cell).text == "5"


def test_a_first_request_misses_no_output(sandbox, connection_file):
    path = connection_file(sandbox)
    for number in range(30):
        with Attached(path) as person:
            assert person.run(f"print({number})").stream() == f"{number}\n"


def test_replies_and_prompts_go_only_to_the_one_who_asked(sandbox, connection_file):
    path = connection_file(sandbox)
    with Attached(path) as asker, Attached(path) as other:
        other.run("1")
        cell = asker.start("name = input('who? ')", allow_stdin=True)
        assert asker.client.get_stdin_msg(timeout=TIMEOUT)["content"]["prompt"] == "who? "
        asker.client.input("me")
        assert asker.finish(cell).content["status"] == "ok"
        assert other.until(cell, "execute_input")
        assert other.run("name").text == "'me'"
        assert not other.client.stdin_channel.msg_ready()


def test_a_client_that_leaves_a_prompt_frees_the_context(sandbox, connection_file):
    with Attached(connection_file(sandbox)) as person:
        person.start("kept = 5; input()", allow_stdin=True)
        person.client.get_stdin_msg(timeout=TIMEOUT)
    assert sandbox.run("kept").text == "5"


def test_a_client_outlives_kernels_and_servers(start_bridge, connection_file):
    bridge = start_bridge()
    sandbox = bridge.create()
    with Attached(connection_file(sandbox)) as person:
        died = person.execute("import os; os.kill(os.getpid(), 9)")
        assert died.content["ename"] == "KernelDied"
        person.run("x = 1")
        bridge.signal(signal.SIGKILL)
        assert person.run("x + 1").text == "2"


def test_forged_replayed_and_malformed_messages_are_refused(sandbox, connection_file):
    path = connection_file(sandbox)
    sandbox.run("runs = 0")
    session = session_for(path)
    request = session.msg("execute_request", {"code": "runs += 1"})
    genuine = session.serialize(request)
    forged = Session(key=b"wrong").serialize(session.msg("execute_request", {"code": "runs = 9"}))
    with Attached(path) as bystander, raw_socket(path, zmq.DEALER, "shell") as shell:
        bystander.run("1")
        for frames in (genuine, genuine, forged, [b"junk"], genuine[:4]):
            shell.send_multipart(frames)
        session.send(shell, "execute_request", {"code": 7})
        session.send(shell, "execute_request", {"code": "pass"})
        statuses = [session.recv(shell, mode=0)[1]["content"]["status"] for _ in range(3)]
        assert sorted(statuses) == ["error", "ok", "ok"]
        assert bystander.run("runs").text == "1"
    log = folder(sandbox) / "supervisor.log"
    wait_until(lambda: log.read_text().count("message_dropped") == 4)


def test_an_oversized_frame_costs_only_its_sender_the_connection(sandbox, connection_file):
    path = connection_file(sandbox)
    with Attached(path) as bystander, raw_socket(path, zmq.DEALER, "shell") as shell:
        with shell.get_monitor_socket(zmq.EVENT_DISCONNECTED) as disconnects:
            shell.send(bytes(257 << 20), copy=False)
            assert disconnects.poll(TIMEOUT * 1000)
        assert bystander.run("1 + 1").text == "2"


@pytest.mark.full
@pytest.mark.unsanitized
def test_a_keyless_message_that_never_ends_costs_only_its_sender(sandbox, connection_file):
    """It speaks ZMTP by hand, as libzmq would hold the message back until its last frame."""
    path = connection_file(sandbox, "--tcp")
    pid = sandbox.value("os.getpid()", "import os")
    port = json.loads(Path(path).read_text())["shell_port"]
    with create_connection(("127.0.0.1", port), TIMEOUT) as stranger:
        stranger.sendall((b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0"))
        ready = b"\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
        stranger.sendall(bytes([4, len(ready)]) + ready)
        frame = b"\x03" + (1 << 20).to_bytes(8, "big") + bytes(1 << 20)
        with pytest.raises(ConnectionError):
            for _ in range(3000):
                stranger.sendall(frame)
    with Attached(path) as client:
        assert client.run("os.getpid()").text == str(pid)


@pytest.mark.full
def test_a_subscriber_that_stops_reading_is_dropped_and_stalls_nobody(sandbox, connection_file):
    path = connection_file(sandbox)
    log = folder(sandbox) / "supervisor.log"
    stalled = raw_socket(path, zmq.SUB, "iopub", rcvhwm=1, subscribe=b"")
    with stalled as subscriber, Attached(path) as reader:
        subscriber.recv_multipart()
        for _ in range(17):
            assert len(reader.run("print('x' * (20 << 20))").stream()) == (20 << 20) + 1
    assert log.read_text().count("jupyter_client_dropped") == 1


@pytest.mark.full
def test_a_proxy_that_falls_behind_disconnects_its_subscribers_and_goes_on(
    sandbox, connection_file
):
    path = connection_file(sandbox)
    with (
        raw_socket(path, zmq.SUB, "iopub", rcvhwm=0, subscribe=b"") as subscriber,
        subscriber.get_monitor_socket(zmq.EVENT_DISCONNECTED) as disconnects,
    ):
        subscriber.recv_multipart()
        with suspended(proxy_pid(path)):
            for _ in range(18):
                sandbox.run("print('x' * (20 << 20))")
        assert disconnects.poll(TIMEOUT * 1000)
    assert "fell too far behind" in (folder(sandbox) / "supervisor.log").read_text()
    with Attached(path) as client:
        assert client.run("1 + 1").text == "2"


def test_a_result_of_150_mb_reaches_a_client_that_reads(sandbox, connection_file):
    with Attached(connection_file(sandbox)) as reader:
        assert len(reader.run("'x' * 150_000_000").text) == 150_000_002


def test_jupyter_console_attaches(sandbox, connection_file, tmp_path):
    sandbox.run("by_agent = 1234")
    command = [sys.executable, "-m", "jupyter_console", "--simple-prompt", "--existing"]
    env = os.environ | {"HOME": str(tmp_path)}
    with Terminal(*command, connection_file(sandbox), env=env) as console:
        os.write(console.fd, b"by_console = by_agent * 2; by_console\n")
        console.read_until(b"2468")
    assert sandbox.run("by_console").text == "2468"
