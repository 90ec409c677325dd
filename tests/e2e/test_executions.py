"""Contexts, the queue, and the log that gives replay, listing and notebooks."""

import contextlib
import json
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pytest

from harness import wait_until
from host import folder, process_status, supervisor_pid
from lifetime_helpers import post
from supervised import (
    contexts,
    default_context,
    ending,
    executions,
    finish,
    open_gate,
    replay,
    restart,
    wait_for,
)

UPDATES = """
from IPython.display import clear_output, display
print('gone'); clear_output(wait=True); print('a'); print('b')
handle = display('first', display_id=True)
for n in range(50): handle.update(n)
"""


def test_a_sandbox_starts_with_python_and_a_dormant_javascript(sandbox):
    python, javascript = contexts(sandbox)
    assert (python["language"], python["cwd"]) == ("python", "/home/user")
    assert (javascript["language"], javascript["state"]) == ("javascript", "dormant")
    assert sandbox.run("1").events[0]["context_id"] == python["id"]


def test_contexts_have_their_own_variables_folder_and_queue(sandbox):
    other = sandbox.new_context(cwd="/tmp")
    with sandbox.stream("x = 1\n" + wait_for("/tmp/gate")) as busy:
        busy.until("number_of_executions")
        seen = sandbox.value("['x' in dir(), os.getcwd()]", "import os", context_id=other)
        assert seen == [False, "/tmp"]
    assert contexts(sandbox)[-1]["id"] == other
    sandbox.request("DELETE", f"/contexts/{other}").expect(204)
    sandbox.request("DELETE", f"/contexts/{other}").expect(404)


def test_bad_requests_name_the_cause_and_leave_nothing_behind(sandbox):
    for path, body, status, cause in [
        ("/execute", {}, 400, "code"),
        ("/execute", {"code": 5}, 400, "code"),
        ("/execute", {"code": "", "context_id": "nope"}, 404, "nope"),
        ("/execute", {"code": "", "context_id": "a", "language": "python"}, 400, "not both"),
        ("/execute", {"code": "", "language": "cobol"}, 400, "python"),
        ("/execute", {"code": "", "timeout_ms": -1}, 400, "timeout_ms"),
        ("/execute", {"code": "", "detach": "yes"}, 400, "detach"),
        ("/execute", {"code": "", "env_vars": {"A": 1}}, 400, "env_vars"),
        ("/execute", {"code": "", "env_vars": {"A=B": ""}}, 400, "A=B"),
        ("/execute", {"code": "", "execution_id": "1"}, 400, "UUID"),
        ("/execute", {"code": "", "op": "stop"}, 501, "op"),
        ("/contexts", {"cwd": "/no/such/folder"}, 400, "/no/such/folder"),
        ("/contexts", {"language": "cobol"}, 400, "cobol"),
        ("/contexts/nope/restart", None, 404, "nope"),
    ]:
        assert cause in sandbox.request("POST", path, body).expect(status).json["message"]
    sandbox.request("GET", f"/executions/{uuid.uuid4()}").expect(404)
    assert len(contexts(sandbox)) == 2
    assert executions(sandbox) == []


def test_callers_who_share_a_context_each_get_their_own_output(sandbox):
    def call(number):
        return sandbox.run(f"print({number}); {number} * 2")

    with ThreadPoolExecutor(16) as pool:
        done = list(pool.map(call, range(200)))
    assert [(e.stdout, e.text) for e in done] == [(f"{n}\n", str(2 * n)) for n in range(200)]
    assert sorted(ending(e)["execution_count"] for e in done) == list(range(1, 201))


@pytest.mark.parametrize("count", [8, pytest.param(200, marks=pytest.mark.full)])
def test_many_contexts_are_made_and_restarted_at_once(sandbox, count):
    def make_and_restart(number):
        context_id = sandbox.new_context()
        sandbox.run(f"x = {number}", context_id=context_id)
        restart(sandbox, context_id)
        return sandbox.run("'x' in dir()", context_id=context_id).text

    with ThreadPoolExecutor(count) as pool:
        assert list(pool.map(make_and_restart, range(count))) == ["False"] * count


def test_a_detached_cell_goes_on_and_replays_from_any_event(sandbox):
    with sandbox.stream("print('a')\n" + wait_for("/tmp/gate") + UPDATES, detach=True) as stream:
        execution_id = stream.until("execution")["id"]
        stream.until("stdout")
    with sandbox.follow(f"/executions/{execution_id}?after=3") as caught_up:
        assert executions(sandbox)[0]["state"] == "running"
        open_gate(sandbox, "/tmp/gate")
        rest = finish(caught_up)
    whole = replay(sandbox, execution_id)
    assert ending(whole)["status"] == "ok"
    assert rest.events == whole.events[3:]
    for after in range(0, len(whole.events) + 2, 5):
        assert replay(sandbox, execution_id, after).events == whole.events[after:]


def test_a_killed_bridge_neither_interrupts_a_cell_nor_loses_its_output(start_bridge):
    bridge = start_bridge()
    sandbox = bridge.create()
    code = "for n in range(20_000): print(n)\n" + wait_for("/tmp/gate") + "'done'"
    with sandbox.stream(code) as stream:
        execution_id = stream.until("execution")["id"]
        bridge.signal(signal.SIGKILL)
    bridge.start()
    open_gate(sandbox, "/tmp/gate")
    rest = replay(sandbox, execution_id, after=1)
    assert rest.stdout == "".join(f"{n}\n" for n in range(20_000))
    assert rest.text == "done"


def test_a_cell_sent_twice_under_one_id_runs_once(sandbox):
    sandbox.run("runs = 0")
    execution_id = str(uuid.uuid4())
    first, again = (sandbox.run("runs += 1; runs", execution_id=execution_id) for _ in range(2))
    assert first.events[0]["id"] == execution_id
    assert again.events == first.events
    assert sandbox.run("runs").text == "1"


def test_executions_are_listed_with_their_code_and_state(sandbox):
    other = sandbox.new_context()
    sandbox.run("'€'", context_id=other)
    sandbox.execute("1 / 0")
    with sandbox.stream(wait_for("/tmp/gate")) as running:
        running.until("number_of_executions")
        with sandbox.stream("#" * 100_000) as waiting:
            waiting.until("execution")
            rows = executions(sandbox)
            assert executions(sandbox, "?limit=2") == rows[2:]
    assert [row["state"] for row in rows] == ["ok", "error", "running", "queued"]
    assert [row["code_truncated"] for row in rows] == [False, False, False, True]
    assert (rows[0]["code"], rows[1]["error_name"]) == ("'€'", "ZeroDivisionError")
    assert executions(sandbox, f"?before={rows[2]['id']}") == rows[:2]
    assert executions(sandbox, f"?context_id={other}") == rows[:1]


def test_a_caller_that_is_no_notebook_gets_the_first_and_last_state_of_a_display(sandbox):
    shown = sandbox.run(UPDATES)
    assert [result["text"] for result in shown.results] == ["first", "49"]
    assert len(shown.of_type("clear_output")) == 1


def test_output_from_between_cells_goes_to_the_next_one(sandbox):
    sandbox.run(
        "import os, threading, time\n"
        "def later():\n"
        "    while not os.path.exists('/tmp/gate'): time.sleep(0.005)\n"
        "    print('between'); open('/tmp/printed', 'w').close()\n"
        "threading.Thread(target=later).start()"
    )
    open_gate(sandbox, "/tmp/gate")
    wait_until(lambda: sandbox.request("GET", "/files?path=/tmp/printed").status == 200)
    assert sandbox.run("print('next')").stdout == "between\nnext\n"


def test_a_notebook_shows_what_a_front_end_would_be_left_with(sandbox):
    sandbox.run(UPDATES)
    sandbox.run("'elsewhere'", context_id=sandbox.new_context())
    sandbox.run("import pandas; pandas.DataFrame({'é': [1]})")
    sandbox.execute("1 / 0")
    reply = sandbox.request("GET", f"/contexts/{default_context(sandbox)}/notebook").expect(200)
    nbformat.validate(reply.json)
    updated, table, failed = reply.json["cells"]
    assert updated["source"] == UPDATES
    assert updated["outputs"][0]["text"] == "a\nb\n"
    assert [output["data"] for output in updated["outputs"][1:]] == [{"text/plain": "49"}]
    assert "é" in table["outputs"][0]["data"]["text/html"]
    assert (failed["execution_count"], failed["outputs"][0]["ename"]) == (3, "ZeroDivisionError")


def test_a_notebook_does_not_put_an_older_update_over_a_display(sandbox):
    sandbox.run("handle = display(1, display_id=True); handle.update(2); _ = handle.display(3)")
    reply = sandbox.request("GET", f"/contexts/{default_context(sandbox)}/notebook").expect(200)
    assert reply.json["cells"][0]["outputs"][-1]["data"] == {"text/plain": "3"}


def test_a_paused_sandbox_can_be_looked_at_and_stays_paused(bridge, sandbox):
    execution_id = sandbox.run("print('kept')").events[0]["id"]
    post(sandbox, "pause").expect(204)
    assert replay(sandbox, execution_id).stdout == "kept\n"
    assert len(contexts(sandbox)) == 2
    assert bridge.request("GET", sandbox.path).json["state"] == "paused"


@pytest.mark.unsanitized
def test_a_caller_that_stops_reading_stalls_nobody_and_costs_no_memory(sandbox):
    with sandbox.stream("for _ in range(600): print('x' * 99_999)") as stalled:
        stalled.until("execution")
        assert sandbox.run("1").text == "1"
        assert process_status(supervisor_pid(sandbox), "VmHWM") < 40_000
        assert len(finish(stalled).stdout) == 60_000_000


@pytest.mark.full
def test_output_past_the_limit_is_counted_and_the_value_still_arrives(sandbox):
    with sandbox.stream("for _ in range(2800): print('x' * 99_999)\n42") as stream:
        lengths, others = [], []
        for event in stream:
            if event["type"] == "stdout":
                lengths.append(len(event["text"]))
            else:
                others.append(event)
    flood = finish(others)
    assert sum(lengths) + flood.of_type("omitted")[0]["bytes"] == 280_000_000
    assert "256 MiB" in flood.stderr
    assert flood.text == "42"


@pytest.mark.full
def test_an_idle_supervisor_seldom_wakes(sandbox):
    sandbox.run("1")
    pid = supervisor_pid(sandbox)

    def slept_through():
        before = process_status(pid, "voluntary_ctxt_switches")
        time.sleep(0.8)
        return process_status(pid, "voluntary_ctxt_switches") == before

    wait_until(slept_through, "the supervisor to fall asleep")


@pytest.mark.full
def test_a_full_queue_refuses_more_and_then_takes_cells_again(sandbox):
    body = json.dumps({"code": "#" * 16_000_000, "detach": True}).encode()

    def submit():
        connection, response = sandbox.bridge.open("POST", "/execute", body, sandbox.headers)
        with contextlib.closing(connection), response:
            return response.status

    with sandbox.stream("print()\n" + wait_for("/never")) as ahead:
        ahead.until("stdout")
        assert [submit() for _ in range(17)] == [200] * 16 + [429]
        restart(sandbox, default_context(sandbox))
    assert sandbox.run("1 + 1").text == "2"


def test_a_sandbox_with_the_most_contexts_refuses_another(bridge, sandbox):
    post(sandbox, "hibernate").expect(200)
    with (folder(sandbox) / "contexts.jsonl").open("a") as stored:
        for _ in range(254):
            print(json.dumps({"id": str(uuid.uuid4()), "language": "python"}), file=stored)
    post(sandbox, "connect", timeout=0).expect(200, 201)
    assert "256" in sandbox.request("POST", "/contexts", {}).expect(429).json["message"]
    last = contexts(sandbox)[-1]
    assert (contexts(sandbox)[0]["default"], last["default"]) == (True, False)
    sandbox.request("DELETE", f"/contexts/{last['id']}").expect(204)
    sandbox.new_context()
