"""Kernels that we did not write: ordinary ones, broken ones, and ones that lie."""

import json
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import pytest

import harness
from host import process_status, supervisor_pid
from supervised import ending, finish, interrupt, replay

SCRIPT = (Path(__file__).parent / "scripted_kernel.py").read_text()
KERNELS = {
    "scripted": ["/opt/venv/bin/python", "-u", "-c", SCRIPT, "{connection_file}"],
    "broken": ["/bin/sh", "-c", "echo no licence >&2; exit 7", "{connection_file}"],
    "missing": ["/no/such/program", "{connection_file}"],
}


@pytest.fixture(scope="module")
def odd_bridge(tmp_path_factory):
    """Its one template is `base` with those kernels and a start command."""
    store = tmp_path_factory.mktemp("templates")
    base = (harness.TEMPLATES / "base" / "current").resolve()
    manifest = json.loads((base / "template.json").read_text())
    manifest["start"] = "echo started >> /tmp/starts"
    for language, argv in KERNELS.items():
        entry = {"language": language, "display_name": language, "aliases": [], "env": {}}
        manifest["kernels"].append(entry | {"argv": argv})
    version = store / "base" / base.name
    version.mkdir(parents=True)
    (version / "root").symlink_to(base / "root")
    (version / "template.json").write_text(json.dumps(manifest))
    (store / "base" / "current").symlink_to(base.name)
    with harness.Bridge(templates=store) as bridge:
        yield bridge


@pytest.fixture
def sandbox(odd_bridge):
    with odd_bridge.create(templateID="base") as new:
        yield new


def script(sandbox, code, **fields):
    return sandbox.execute(code, language="scripted", **fields)


def test_the_start_command_runs(sandbox):
    harness.wait_until(lambda: sandbox.shell("cat /tmp/starts") == (0, "started"))


@pytest.mark.parametrize(
    ("language", "cause"),
    [("broken", "exited with code 7: no licence"), ("missing", "/no/such/program")],
)
def test_a_kernel_that_cannot_start_says_why(sandbox, language, cause):
    refusal = sandbox.request("POST", "/contexts", {"language": language}).expect(400, 500)
    assert cause in refusal.json["message"]
    assert language not in str(sandbox.request("GET", "/contexts").json)
    assert cause in sandbox.execute("1", language=language).error["value"]


def test_descriptors_help_pages_and_last_words_all_arrive(sandbox):
    page = {"status": "ok", "payload": [{"source": "page", "data": {"text/plain": "help"}}]}
    ran = script(sandbox, f"print('é'); print('err', file=sys.stderr); turn['reply'] = {page}")
    assert (ran.stdout, ran.stderr, ran.results[0]["text"]) == ("é\n", "err\n", "help")
    died = script(sandbox, "print('bye'); import os; os.abort()")
    assert (died.stdout, ending(died)["variables"]) == ("bye\n", "lost")
    assert "SIGABRT" in died.error["value"]
    assert ending(script(sandbox, ""))["status"] == "ok"


def test_a_signal_interrupts_and_an_error_known_only_to_the_reply_is_kept(sandbox):
    with sandbox.stream("import time; print(1); time.sleep(600)", language="scripted") as stream:
        context_id = stream.until("execution")["context_id"]
        stream.until("stdout")
        interrupt(sandbox, context_id)
        assert finish(stream).error["name"] == "Interrupted"
    reply = {"status": "error", "ename": "Odd", "evalue": "v", "traceback": ["\x1b[31ma", "b"]}
    failed = script(sandbox, f"turn['reply'] = {reply!r}").error
    assert (failed["name"], failed["value"], failed["traceback"]) == ("Odd", "v", "a\nb")


def test_a_prompt_that_nobody_can_answer_gets_the_end_of_input(sandbox):
    asked = script(
        sandbox, "send('stdin', 'input_request', {}); print(receive('stdin')[2]['value'])"
    )
    assert asked.stdout == "\x04\n"


def test_variables_that_a_kernel_cannot_take_are_refused(sandbox):
    body = {"code": "", "language": "scripted", "env_vars": {"A": "b"}}
    assert "scripted" in sandbox.request("POST", "/execute", body).expect(400).json["message"]


def test_forged_broken_and_unasked_messages_harm_nothing(sandbox):
    lied = script(
        sandbox,
        "publish('stream', {'name': 'stdout', 'text': 'forged'}, key='wrong')\n"
        "for kind in ('stream', 'display_data', 'status', 'execute_input', 'clear_output'):\n"
        "    for content in (b'', b'[', b'{\"data\": 1, \"text\": 2', b'\\xff', b'[' * 100_000):\n"
        "        publish(kind, content)\n"
        "for kind in ('checkpoint_reply', 'restore_reply', 'shutdown_reply'):\n"
        "    send('shell', kind, {'status': 'ok', 'outcome': 'absent'})\n"
        'publish(\'execute_result\', b\'{"data": {"application/json":\\n[NaN, "\\xc3("]}}\')\n'
        "publish('stream', {'name': 'stdout', 'text': 'true'})\n"
        'extras = b\'{"cellbridge": {"files": [\'\n'
        "send('shell', 'execute_reply', {'status': 'ok'}, metadata=extras)",
    )
    assert lied.stdout == "true"
    assert "left out" in lied.stderr
    assert lied.main["json"] == [None, "\ufffd("]
    assert ending(lied)["status"] == ending(script(sandbox, ""))["status"] == "ok"


@pytest.mark.unsanitized
def test_a_flood_between_cells_is_bounded_and_counted(sandbox):
    script(
        sandbox,
        "send('shell', 'execute_reply', turn['reply']); turn['reply'] = None\n"
        "publish('status', {'execution_state': 'idle'})\n"
        "import os, time\n"
        "while not os.path.exists('/tmp/gate'): time.sleep(0.005)\n"
        "for _ in range(1000): publish('stream', {'name': 'stdout', 'text': 'x' * 50_000})\n"
        "open('/tmp/flooded', 'w').close()",
    )
    sandbox.run("!touch /tmp/gate; until test -e /tmp/flooded; do sleep 0.01; done")
    after = script(sandbox, "")
    assert (
        len(after.stdout) + sum(event["bytes"] for event in after.of_type("omitted")) == 50_000_000
    )
    assert "between cells" in after.stderr
    assert process_status(supervisor_pid(sandbox), "VmHWM") < 40_000


@pytest.mark.full
def test_a_cell_ends_even_if_its_kernel_never_says_so(sandbox):
    deaf = "import signal; signal.signal(2, signal.SIG_IGN); turn['reply'] = None"
    # Each takes five seconds, so they go side by side.
    with sandbox.stream("turn['idle'] = False", language="scripted") as never_idle:
        other = sandbox.new_context(language="scripted")
        silent = sandbox.execute(deaf, context_id=other, timeout_ms=100)
        assert "never marked its end" in finish(never_idle).stderr
    assert silent.error["name"] == "DeadlineExceeded"


# It speaks ZMTP by hand, as libzmq would hold the message back until its last frame.
ENDLESS_MESSAGE = r"""
import socket, time
zmq.zmq_close(sockets['stdin'])
for _ in range(12_000):
    try: server = socket.create_server(('127.0.0.1', config['stdin_port'])); break
    except OSError: time.sleep(0.005)
peer, _ = server.accept()
peer.sendall((b'\xff' + bytes(8) + b'\x7f\x03\x00NULL').ljust(64, b'\0'))
ready = b'\x05READY\x0bSocket-Type\0\0\0\x06ROUTER'
peer.sendall(bytes([4, len(ready)]) + ready)
frame = b'\x03' + (1 << 20).to_bytes(8, 'big') + bytes(1 << 20)
for _ in range(1700): peer.sendall(frame)
time.sleep(60)
"""


@pytest.mark.full
@pytest.mark.unsanitized
def test_a_message_that_never_ends_costs_its_kernel_and_not_the_supervisor(odd_bridge):
    with odd_bridge.create(templateID="base", memoryMB=4096) as sandbox:
        pid = supervisor_pid(sandbox)
        assert script(sandbox, ENDLESS_MESSAGE).error["name"] == "OutOfMemory"
        assert supervisor_pid(sandbox) == pid
        assert ending(script(sandbox, ""))["status"] == "ok"
        harness.wait_until(lambda: process_status(pid, "VmRSS") < 100_000, "its memory to be freed")


@pytest.mark.full
@pytest.mark.unsanitized
def test_a_message_that_never_ends_counts_against_the_sandbox(odd_bridge):
    """With so little room, Linux may kill the supervisor before that has seen the flood."""
    with odd_bridge.create(templateID="base", memoryMB=256) as sandbox:
        pid, peak_kb = supervisor_pid(sandbox), 0
        with ThreadPoolExecutor() as pool:
            flood = pool.submit(script, sandbox, ENDLESS_MESSAGE)
            while not wait([flood], 0.002).done:
                with suppress(OSError, TypeError):
                    peak_kb = max(peak_kb, process_status(pid, "VmHWM"))
        # Its resident size also counts libraries, which it shares.
        assert 0 < peak_kb < (256 + 16) * 1024
        path = f"/executions/{flood.result().events[0]['id']}"
        harness.wait_until(lambda: sandbox.request("GET", path).status == 200, "its record")
        assert ending(replay(sandbox, flood.result().events[0]["id"]))["status"] == "error"
        harness.wait_until(lambda: not script(sandbox, "").error, "a cell to run")
