"""The messaging protocol, against the Python kernel with no bridge."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import jupyter_kernel_test
import pytest
import zmq
from jupyter_client.session import Session

import harness
import lone_kernel
from conformance import Samples
from lone_kernel import TIMEOUT, LoneKernel

pytestmark = pytest.mark.unsanitized


class FindsTheKernel:
    kernel_name = lone_kernel.NAME

    @classmethod
    def setUpClass(cls):
        folder = cls.enterClassContext(tempfile.TemporaryDirectory())
        lone_kernel.install_kernelspec(Path(folder))
        cls.enterClassContext(mock.patch.dict(os.environ, JUPYTER_PATH=folder))
        super().setUpClass()


class TestConformance(Samples, FindsTheKernel, jupyter_kernel_test.KernelTests):
    pass


class TestWelcome(FindsTheKernel, jupyter_kernel_test.IopubWelcomeTests):
    support_iopub_welcome = True


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with LoneKernel(tmp_path_factory.mktemp("kernel")) as shared:
        yield shared


@pytest.fixture
def own_kernel(tmp_path):
    with LoneKernel(tmp_path, transport="ipc", ip=f"{tmp_path}/k") as new:
        yield new


def test_silent_and_unstored_cells_keep_the_count(kernel):
    count = kernel.run("1").content["execution_count"]
    silent = kernel.run("2", silent=True)
    assert [message["msg_type"] for message in silent.messages] == ["status"]
    assert kernel.run("3", store_history=False).content["execution_count"] == count
    assert kernel.run(f"In[{count}], Out[{count}], len(In)").text.startswith("('1', ")
    assert kernel.run("").content["execution_count"] == count + 2


def test_user_expressions_fail_one_by_one(kernel):
    found = kernel.run("v = 4", user_expressions={"a": "v * 2", "b": "w"}).content[
        "user_expressions"
    ]
    assert found["a"]["data"] == {"text/plain": "8"}
    assert found["b"]["ename"] == "NameError"


@pytest.mark.parametrize(("stop_on_error", "status"), [(True, "aborted"), (False, "ok")])
def test_stop_on_error_aborts_only_the_cells_that_waited(kernel, stop_on_error, status):
    failing = kernel.start("input(); 1 / 0", stop_on_error=stop_on_error)
    kernel.client.get_stdin_msg(timeout=TIMEOUT)
    waiting = kernel.start("5")
    # A round trip through the kernel's one network thread, so that the second cell has arrived.
    kernel.client.control_channel.send(kernel.client.session.msg("kernel_info_request"))
    kernel.client.get_control_msg(timeout=TIMEOUT)
    kernel.client.input("")
    assert kernel.finish(failing).content["ename"] == "ZeroDivisionError"
    assert kernel.finish(waiting).content["status"] == status
    assert kernel.run("6").text == "6"


def test_input_and_password_reach_the_client(kernel):
    cell = kernel.start("import getpass; input('who? '), getpass.getpass()")
    for prompt, password, answer in [("who? ", False, "Zoë"), ("Password: ", True, "x")]:
        asked = kernel.client.get_stdin_msg(timeout=TIMEOUT)["content"]
        assert asked == {"prompt": prompt, "password": password}
        kernel.client.input(answer)
    assert kernel.finish(cell).text == "('Zoë', 'x')"


def test_a_wait_for_input_can_be_interrupted(kernel):
    cell = kernel.start("input()")
    kernel.client.get_stdin_msg(timeout=TIMEOUT)
    kernel.manager.interrupt_kernel()
    assert kernel.finish(cell).content["ename"] == "KeyboardInterrupt"


def test_sigint_interrupts_a_cell_and_is_ignored_between_cells(kernel):
    cell = kernel.start("print('on')\nwhile True: pass")
    kernel.until(cell, "stream")
    kernel.manager.signal_kernel(signal.SIGINT)
    assert kernel.finish(cell).content["ename"] == "KeyboardInterrupt"
    kernel.manager.signal_kernel(signal.SIGINT)
    assert kernel.run("7").text == "7"


def test_notebooks_get_coloured_tracebacks_and_a_debugger(kernel):
    failed = kernel.execute("def f(secret):\n    raise KeyError\nf(314)")
    text = "\n".join(failed.content["traceback"])
    assert "\x1b[" in text
    assert "cellbridge_kernel" not in text
    assert "interactiveshell" not in text

    cell = kernel.start("%debug")
    for command in ("p secret + 1", "q"):
        assert "db>" in kernel.client.get_stdin_msg(timeout=TIMEOUT)["content"]["prompt"]
        kernel.client.input(command)
    assert "315" in kernel.finish(cell).stream()


def test_a_widget_follows_its_client_and_captures_output(kernel):
    shown = kernel.run(
        "import ipywidgets as w\n"
        "slider, out = w.IntSlider(), w.Output()\n"
        "slider.observe(lambda change: print('now', change.new), 'value')\n"
        "with out: print('inside')\n"
        "print(slider.model_id, end='')\n"
        "slider"
    )
    assert "application/vnd.jupyter.widget-view+json" in shown.of_type("execute_result")[0]["data"]
    states = [update["data"].get("state") for update in shown.of_type("comm_msg")]
    assert {"msg_id": shown.reply["parent_header"]["msg_id"]} in states

    comm_id = shown.stream().splitlines()[-1]
    update = {"method": "update", "state": {"value": 7}, "buffer_paths": []}
    moved = kernel.until_idle(kernel.send("comm_msg", {"comm_id": comm_id, "data": update}))
    assert "now 7\n" in [message["content"].get("text") for message in moved]
    info = kernel.finish(kernel.send("comm_info_request", {"target_name": "jupyter.widget"}))
    assert comm_id in info.content["comms"]
    assert kernel.run("from tqdm.notebook import tqdm; sum(tqdm(range(4)))").of_type("comm_open")


def test_comms_carry_binary_buffers_both_ways(kernel):
    kernel.run(
        "import comm\n"
        "comm.get_comm_manager().register_target('mirror', lambda c, message:"
        " c.send(buffers=[bytes(b)[::-1] for b in message['buffers']]))"
    )
    opening = {"comm_id": "c1", "target_name": "mirror", "data": {}}
    answer = kernel.until(kernel.send("comm_open", opening, buffers=[b"\0\xff"]), "comm_msg")
    assert [bytes(buffer) for buffer in answer["buffers"]] == [b"\xff\0"]
    kernel.until(kernel.send("comm_open", opening | {"target_name": "none"}), "comm_close")


@pytest.mark.parametrize(
    ("msg_type", "content", "name"),
    [
        ("execute_request", {"code": 5}, "InvalidRequest"),
        ("complete_request", {}, "KeyError"),
        ("history_request", {"hist_access_type": "all"}, "ValueError"),
        ("dance_request", {}, "UnknownRequest"),
    ],
)
def test_a_bad_request_gets_an_error(kernel, msg_type, content, name):
    assert kernel.finish(kernel.send(msg_type, content)).content["ename"] == name


def test_forged_replayed_and_malformed_messages_are_dropped_and_logged(kernel):
    def frames(session, code):
        return session.serialize(session.msg("execute_request", {"code": code}))

    kernel.run("hits = 0")
    honest = Session(key=kernel.manager.session.key)
    once = frames(honest, "hits += 1")
    forged = frames(Session(key=b"wrong"), "hits += 10")
    with kernel.manager.connect_shell() as socket:
        for message in (once, once, forged, [b"rubbish"], once[:3], frames(honest, "pass")):
            socket.send_multipart(message)
        for _ in range(2):
            assert socket.poll(TIMEOUT * 1000)
            socket.recv_multipart()
    checked = kernel.run("hits")
    assert (checked.text, checked.stream("stderr")) == ("1", "")
    log = kernel.log_path.read_text()
    assert all(cause in log for cause in ("replay", "signature", "<IDS|MSG>", "frames"))


def test_heartbeat_answers_while_a_cell_holds_the_gil(kernel):
    gate = kernel.work / "gate"
    os.mkfifo(gate)
    cell = kernel.start("import ctypes; print('on'); ctypes.PyDLL(None).open(b'gate', 0)")
    kernel.until(cell, "stream")
    with kernel.manager.connect_hb() as socket:
        socket.send(b"ping")
        assert socket.poll(TIMEOUT * 1000)
        assert socket.recv() == b"ping"
    gate.write_text("")
    kernel.finish(cell)


def test_a_slow_subscriber_misses_nothing(own_kernel):
    cell = own_kernel.start(
        "import sys\n"
        "for n in range(4000): print(n, 'x' * 500, file=(sys.stdout, sys.stderr)[n % 2])"
    )
    lines = [part["text"] for part in own_kernel.finish(cell).of_type("stream")]
    assert [int(line.split()[0]) for line in "".join(lines).splitlines()] == list(range(4000))


@pytest.mark.full
def test_a_subscriber_that_stops_reading_is_left_behind(own_kernel):
    with zmq.Context() as context, context.socket(zmq.SUB) as stalled:
        stalled.rcvhwm = 1
        stalled.subscribe(b"")
        stalled.connect(f"ipc://{own_kernel.manager.ip}-{own_kernel.manager.iopub_port}")
        assert stalled.poll(TIMEOUT * 1000)
        shown = own_kernel.run("for n in range(5000): display(n)").of_type("display_data")
    assert len(shown) == 5000
    assert "subscriber_stalled" in own_kernel.log_path.read_text()


def test_shutdown_ends_a_running_cell_and_runs_exit_handlers(own_kernel):
    cell = own_kernel.start(
        "import atexit, pathlib, time\n"
        "atexit.register(pathlib.Path('left').touch); print('on'); time.sleep(600)"
    )
    own_kernel.until(cell, "stream")
    reply = own_kernel.client.shutdown(restart=True, reply=True, timeout=TIMEOUT)
    assert reply["content"] == {"status": "ok", "restart": True}
    own_kernel.manager.provisioner.process.wait(TIMEOUT)
    assert (own_kernel.work / "left").exists()


def test_a_file_in_the_working_folder_cannot_break_the_start(tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/random.py").write_text("raise SystemExit")
    (tmp_path / "work/mine.py").write_text("value = 3")
    with LoneKernel(tmp_path) as kernel:
        assert kernel.run("import mine; mine.value").text == "3"


def test_a_bad_connection_file_is_named(tmp_path):
    (tmp_path / "k.json").write_text('{"ip": "127.0.0.1"}')
    done = subprocess.run(
        [sys.executable, "-B", "-m", "cellbridge_kernel", "-f", tmp_path / "k.json"],
        env=os.environ | {"PYTHONPATH": str(harness.RUNTIME / "python")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "k.json: key is missing" in done.stderr
