"""What ipykernel's users rely on: parents, comms during a cell, subshells and control."""

import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook, new_output

from harness import Sandbox, run
from jupyter_routes import (  # noqa: F401
    bridged,
    client,
    ours,
    parent_of,
    through_gateway,
    with_control,
)
from lifetime_helpers import connect, hibernate

# ruff: noqa: F811

WAITS_FOR_A_COMM = """
import asyncio, comm
future = asyncio.get_running_loop().create_future()
channel = comm.create_comm(target_name="test")
channel.on_msg(lambda m: (print("heard"), future.set_result(m["content"]["data"]["n"])))
print("waiting", flush=True)
await future
"""


@pytest.fixture
def subshell(client):
    subshell_id = client.control("create_subshell_request")["subshell_id"]
    yield subshell_id
    client.control("delete_subshell_request", subshell_id=subshell_id)


def await_comm(client, subshell=None):
    cell = client.start(WAITS_FOR_A_COMM)
    comm_id = client.until(cell, "comm_open")["content"]["comm_id"]
    client.until(cell, "stream")
    behind = client.start("future.done()")
    sent = client.send("comm_msg", {"comm_id": comm_id, "data": {"n": 7}}, subshell=subshell)
    assert client.finish(cell).text == "7"
    assert client.finish(behind).text == "True"
    assert client.until(sent, "stream")["content"]["text"].startswith("heard")
    return sent


@with_control
def test_a_comm_message_reaches_a_cell_that_awaits(client):
    await_comm(client)


@ours
def test_so_does_one_for_a_subshell_or_for_one_that_is_gone(client, subshell):
    for target in (subshell, "of an earlier kernel"):
        client.until_idle(await_comm(client, target))


@with_control
def test_a_task_keeps_the_cell_that_made_it(client):
    first = client.start(
        "import asyncio; go = asyncio.Event()\n"
        "async def later():\n    await go.wait(); print('late'); display('shown')\n"
        "task = asyncio.ensure_future(later())"
    )
    client.finish(first)
    second = client.run("print('own'); go.set(); await task")
    assert (second.stream(), second.of_type("display_data")) == ("own\n", [])
    assert client.until(first, "stream")["content"]["text"].startswith("late")
    client.until(first, "display_data")


@with_control
def test_a_cell_can_read_its_request_and_send_output_to_another(client):
    client.run("ip = get_ipython(); ids = []; note = lambda info: ids.append(info.cell_id)")
    client.run("ip.events.register('pre_run_cell', note)")
    first = client.start(
        "import sys; saved = ip.get_parent(); ip.events.unregister('pre_run_cell', note)\n"
        "print(saved['msg_id'], ip.parent_header['header']['msg_id'],"
        " ip.kernel.get_parent()['header']['msg_id'], sys.stdout.parent_header['msg_id'],"
        " ip.display_pub.parent_header['msg_id'], saved['metadata']['cellId'], *ids)",
        metadata={"cellId": "c-1"},
    )
    assert client.finish(first).stream().split() == [first] * 5 + ["c-1"] * 2
    code = "t = ip.set_thread_parent(saved); print('there', flush=True); ip.reset_thread_parent(t)"
    assert client.run(f"{code}; print('here')").stream() == "here\n"
    assert client.until(first, "stream")["content"]["text"] == "there\n"


@with_control
def test_quick_prints_are_one_output(client):
    assert len(client.run("for n in range(10): print(n)").of_type("stream")) == 1


@ours
@pytest.mark.parametrize(
    "code", ["breakpoint()\n1", "import code; code.interact()", "import pdb; pdb.run('1')"]
)
def test_an_interrupt_ends_a_prompt_that_would_come_again(client, code):
    cell = client.start(code)
    client.until(cell, "input_request")
    client.control("interrupt_request")
    outcome = client.finish(cell)
    assert outcome.content.get("ename") == ("KeyboardInterrupt" if "break" in code else None)
    assert client.run("import sys; print(sys.gettrace())").stream() == "None\n"


@ours
def test_every_control_request_is_answered_there(client):
    assert client.control("is_complete_request", code="1 +")["status"] in ("invalid", "incomplete")
    assert client.control("execute_request", code="by_control = 1")["status"] == "ok"
    assert client.run("by_control").text == "1"
    for msg_type in ("usage_request", "abort_request", "made_up_request", "complete_request"):
        assert client.control(msg_type)["status"] == "error"
    assert client.control("delete_subshell_request", subshell_id=[])["ename"] == "UnknownSubshell"
    assert client.control("debug_request", command="made up")["success"] is False


@with_control
def test_a_subshell_works_while_the_parent_is_busy(client, subshell):
    info = client.control("kernel_info_request")
    assert {"kernel subshells", "debugger"} <= set(info["supported_features"])
    assert client.control("list_subshell_request")["subshell_id"] == [subshell]
    busy = client.start(
        "import threading; release = threading.Event(); print('a', flush=True)\n"
        "release.wait(); print('b'); shared"
    )
    client.until(busy, "stream")
    asked = client.send("complete_request", {"code": "releas", "cursor_pos": 6}, subshell=subshell)
    assert "release" in client.reply_to(asked)["content"]["matches"]
    beside = client.run("import asyncio; await asyncio.sleep(0); print('c'); 5", subshell=subshell)
    assert (beside.stream(), beside.text) == ("c\n", "5")
    prompting = client.start("shared = input(); release.set()", subshell)
    client.until(prompting, "input_request")
    client.send("input_reply", {"value": "typed"}, "stdin", subshell)
    assert client.finish(prompting).content["status"] == "ok"
    outcome = client.finish(busy)
    assert (outcome.stream(), outcome.text) == ("b\n", "'typed'")


@ours
def test_a_subshell_has_its_own_errors_counts_and_aborts(client, subshell):
    busy = client.start("import threading; e = threading.Event(); print(flush=True); e.wait()")
    client.until(busy, "stream")
    assert client.run("!echo hi", subshell=subshell).stream() == "hi\n"
    failing = client.start("input(); 1 / 0", subshell, stop_on_error=True)
    client.until(failing, "input_request")
    follower = client.start("1", subshell)
    client.control("kernel_info_request")
    client.send("input_reply", {"value": ""}, "stdin")
    assert client.finish(failing).content["ename"] == "ZeroDivisionError"
    assert client.finish(follower).content["status"] == "aborted"
    last = client.run("e.set()", subshell=subshell).content["execution_count"]
    outcome = client.finish(busy)
    assert outcome.content["status"] == "ok"
    assert outcome.of_type("execute_result")[0]["execution_count"] == last - 3
    assert client.finish(client.start("1", "nobody's")).content["ename"] == "UnknownSubshell"


@ours
@pytest.mark.parametrize("wait", ["while True: pass", "await asyncio.Event().wait()", "input()"])
def test_an_interrupt_reaches_a_subshell_if_the_parent_is_idle(client, subshell, wait):
    cell = client.start(f"import asyncio; print(flush=True)\n{wait}", subshell)
    client.until(cell, "stream")
    client.control("interrupt_request")
    assert client.finish(cell).content["ename"] == "KeyboardInterrupt"
    assert client.run("1", subshell=subshell).text == "1"


@pytest.mark.parametrize("client", ["alone"], indirect=True)
def test_a_subshells_prompt_ends_though_the_parent_is_slow_to_pass_the_interrupt_on(
    client, subshell
):
    client.run("import asyncio, time; main = asyncio.get_event_loop()")
    stall = "main.call_soon_threadsafe(time.sleep, 0.3)"
    cell = client.start(f"{stall}; input()", subshell)
    client.until(cell, "input_request")
    client.control("interrupt_request")
    assert client.finish(cell).content["ename"] == "KeyboardInterrupt"


def test_a_subshells_cells_are_logged_saved_and_ended(bridge):
    with through_gateway(bridge) as client:
        subshell = client.control("create_subshell_request")["subshell_id"]
        client.run("beside = 41; print('logged')", subshell=subshell)
        exec_ = ("exec", "--context", client.context_id, "--sandbox")
        copy = bridge.cli("fork", client.sandbox_id)
        assert "threads" not in copy.stderr
        assert bridge.cli(*exec_, copy.stdout.strip(), "-c", "beside + 1").stdout == "42\n"
        bridge.cli("kill", copy.stdout.strip())

        stuck = client.start("import time; print(flush=True); time.sleep(100)", subshell)
        client.until(stuck, "stream")
        client.start("import os; os._exit(1)")
        assert client.finish(stuck).content["ename"] == "KernelDied"
        described = bridge.request(
            "POST", f"/sandboxes/{client.sandbox_id}/connect", {"timeout": 0}
        ).json
        book = Sandbox(bridge, described).request("GET", f"/contexts/{client.context_id}/notebook")
        assert book.json["cells"][0]["outputs"][0]["text"] == "logged\n"


@pytest.mark.parametrize("client", ["alone"], indirect=True)
def test_an_interrupt_that_lands_inside_print_is_not_lost(client):
    code = "print(flush=True); blanks = [''] * 5000\nfor _ in range(10**5): print(*blanks)"
    for _ in range(5):
        cell = client.start(code, metadata={"cellbridge": {"agent": True}})
        client.until(cell, "stream")
        client.control("interrupt_request")
        assert client.finish(cell).content.get("ename") == "KeyboardInterrupt"


@pytest.mark.parametrize("client", ["alone"], indirect=True)
def test_dill_saves_a_session_that_loads_anywhere(client, tmp_path):
    path = str(tmp_path / "session.pkl")
    client.run("%reset -f")
    client.run(f"import dill\ndef triple(n): return n * 3\ndill.dump_session({path!r})")
    client.run(f"del triple; dill.load_session({path!r})")
    assert client.run("triple(2)").text == "6"
    elsewhere = f"import dill; dill.load_session({path!r}); print(triple(3))"
    assert run(sys.executable, "-c", elsewhere).stdout == "9\n"


def test_exec_skips_a_tagged_cell_and_saves_widgets_and_the_latest_displays(bridge, tmp_path):
    old = new_output("stream", text="kept")
    cells = [
        new_code_cell("import ipywidgets; slider = ipywidgets.IntSlider(3); slider"),
        new_code_cell("1 / 0", metadata={"tags": ["skip-execution"]}, outputs=[old]),
        new_code_cell("a = display('old', display_id=True); b = display('old', display_id='b')"),
        new_code_cell("slider.value = 8; a.update('new'); b.display('again')"),
    ]
    book = new_notebook(cells=cells, metadata={"title": "t", "widgets": {"stale": {}}})
    nbformat.write(book, tmp_path / "a.ipynb")
    bridge.cli("exec", "a.ipynb", cwd=tmp_path)
    executed = nbformat.read(tmp_path / "a.executed.ipynb", 4)
    nbformat.validate(executed)
    assert (executed.cells[1], executed.metadata.title) == (cells[1], "t")
    shown = [output.data["text/plain"] for output in executed.cells[2].outputs]
    assert shown == ["'new'", "'again'"]
    view = executed.cells[0].outputs[0].data["application/vnd.jupyter.widget-view+json"]
    (saved,) = executed.metadata.widgets.values()
    assert saved["state"][view["model_id"]]["state"]["value"] == 8


def test_a_kernel_in_an_existing_sandbox_has_the_gateways_variables(bridge, sandbox):
    env = {"KERNEL_SANDBOX": sandbox.id, "KERNEL_COLOUR": "teal"}
    kernel_id = bridge.request("POST", "/api/kernels", {"env": env}).expect(201).json["id"]
    colour = "__import__('os').getenv('KERNEL_COLOUR')"
    assert (sandbox.value(colour, context_id=kernel_id), sandbox.value(colour)) == ("teal", None)
    hibernate(sandbox)
    connect(sandbox)
    bridge.request("POST", f"/api/kernels/{kernel_id}/restart").expect(200)
    assert sandbox.value(colour, context_id=kernel_id) == "teal"
    both = {"env": env | {"KERNEL_TEMPLATE": "base"}}
    assert "TEMPLATE" in bridge.request("POST", "/api/kernels", both).expect(400).json["message"]
