"""Every cell gets one ending, which names the true cause and says what became of the variables."""

import time

import pytest

from harness import wait_until
from lifetime_helpers import post
from supervised import (
    CRASH,
    contexts,
    ending,
    executions,
    finish,
    interrupt,
    open_gate,
    replay,
    wait_for,
    wait_for_checkpoint,
)

DEAF = "import signal, time; signal.signal(signal.SIGINT, signal.SIG_IGN); print('deaf')\n"
SLEEP = "import time; print('asleep'); time.sleep(600)"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (CRASH, "SIGKILL"),
        ("import ctypes; ctypes.string_at(0)", "SIGSEGV"),
        ("import os; os._exit(7)", "exited with code 7"),
    ],
)
def test_a_death_is_named_after_the_last_output_and_the_next_cell_runs(sandbox, code, cause):
    died = sandbox.execute(f"x = 1; print('bye')\n{code}")
    assert died.stdout == "bye\n"
    assert died.error["name"] == "KernelDied"
    assert cause in died.error["value"]
    assert ending(died)["variables"] == "lost"
    assert sandbox.run("'x' in dir()").text == "False"


def test_memory_is_blamed_for_the_death_that_it_caused_and_no_other(start_bridge):
    hog = "import time; hoard = b'x' * 400_000_000; time.sleep(60)"
    bridge = start_bridge("--default-memory-mb", 256, "--preload", "none")
    sandbox = bridge.create(templateID="base")
    sandbox.run("x = 5")
    wait_for_checkpoint(sandbox)
    died = sandbox.execute(hog)
    assert (died.error["name"], ending(died)["variables"]) == ("OutOfMemory", "restored")
    assert "256 MB" in died.error["value"]
    assert sandbox.run("x").text == "5"

    assert sandbox.shell(f'exec python -c "{hog}"')[0] == -9
    assert sandbox.execute(CRASH).error["name"] == "KernelDied"


@pytest.mark.namespaces
def test_writing_past_the_disk_limit_is_stopped_and_space_can_be_freed(start_bridge):
    bridge = start_bridge(ordinary_user=True)
    with bridge.create(diskSizeMB=64) as sandbox:
        died = sandbox.execute(
            "import os, time\n"
            "with open('big', 'wb') as file:\n"
            "    for _ in range(1000): file.write(os.urandom(1 << 20)); time.sleep(0.005)\n"
        )
        assert died.error["name"] == "DiskFull"
        assert "64 MB" in died.error["value"]
        assert sandbox.value("os.path.getsize('big') >> 20", "import os") >= 63
        sandbox.run("os.remove('big'); open('small', 'wb').write(bytes(1 << 20))")


def test_a_deadline_interrupts_and_keeps_the_variables(sandbox):
    sandbox.run("import time")  # A first cell is slower to begin.
    late = sandbox.execute(f"k = 5\n{SLEEP}", timeout_ms=500)
    assert late.error["name"] == "DeadlineExceeded"
    assert "500 ms" in late.error["value"]
    assert "time.sleep(600)" in late.error["traceback"]
    assert ending(late)["variables"] == "kept"
    assert sandbox.run("k", timeout_ms=100 * 365 * 86_400_000).text == "5"


def test_a_deadline_that_fires_as_a_cell_starts_or_ends_never_hits_the_next(sandbox):
    sandbox.run("import time")
    for step in range(20):
        raced = sandbox.execute(f"time.sleep({step / 10_000})", timeout_ms=1)
        assert ending(raced).get("error_name", "DeadlineExceeded") == "DeadlineExceeded"
        assert ending(raced)["variables"] == "kept"
        sandbox.run("time.sleep(0.005)")


def test_a_cell_that_will_not_stop_has_its_kernel_replaced(sandbox):
    sandbox.run("import signal, time; k = 5")
    wait_for_checkpoint(sandbox)
    late = sandbox.execute(f"k = 6\n{DEAF}time.sleep(600)", timeout_ms=1000)
    assert late.stdout == "deaf\n"
    assert late.error["name"] == "DeadlineExceeded"
    assert "replaced" in late.error["value"]
    assert late.of_type("keepalive")
    assert ending(late)["duration_ms"] >= 5900
    assert ending(late)["restored_to"] == 1
    assert sandbox.run("k").text == "5"


def test_a_deadline_can_pass_in_the_queue_without_harming_the_cell_ahead(sandbox):
    with sandbox.stream(wait_for("/tmp/gate") + "1") as ahead:
        ahead.until("number_of_executions")
        late = sandbox.execute("ran = True", timeout_ms=20)
        open_gate(sandbox, "/tmp/gate")
        assert finish(ahead).text == "1"
    assert late.error["name"] == "DeadlineExceeded"
    assert not late.of_type("number_of_executions")
    assert sandbox.run("'ran' in dir()").text == "False"


@pytest.mark.full
def test_a_deadline_stands_still_while_the_sandbox_is_paused(bridge, sandbox):
    # A first cell and a first checkpoint would both use up some of the deadline.
    sandbox.run("import os, time")
    wait_for_checkpoint(sandbox)
    with sandbox.stream(wait_for("/tmp/gate") + "1", timeout_ms=4000, detach=True) as stream:
        execution_id = stream.until("execution")["id"]
        stream.until("number_of_executions")
    post(sandbox, "pause").expect(204)
    time.sleep(4.2)
    post(sandbox, "connect", timeout=0).expect(201)
    open_gate(sandbox, "/tmp/gate")
    assert ending(replay(sandbox, execution_id))["status"] == "ok"


def test_a_disconnect_interrupts_the_running_cell_and_cancels_a_waiting_one(sandbox):
    with sandbox.stream(f"k = 5\n{SLEEP}") as running:
        running.until("stdout")
        with sandbox.stream("k = 6") as waiting:
            waiting_id = waiting.until("execution")["id"]
        assert replay(sandbox, waiting_id).error["name"] == "Cancelled"
    assert sandbox.run("k").text == "5"
    assert executions(sandbox)[0]["error_name"] == "KeyboardInterrupt"


@pytest.mark.parametrize("seconds", [0.3, pytest.param(6, marks=pytest.mark.full)])
def test_a_disconnect_never_costs_the_variables_of_a_cell_that_cannot_stop(sandbox, seconds):
    with sandbox.stream(f"k = 5\n{DEAF}time.sleep({seconds}); k += 1") as stream:
        stream.until("stdout")
    assert sandbox.run("k").text == "6"


def test_a_failing_cell_does_not_abort_the_one_behind_it(sandbox):
    with sandbox.stream(wait_for("/tmp/gate") + "1 / 0") as first:
        first.until("execution")
        with sandbox.stream("2 + 2") as second:
            second.until("execution")
            open_gate(sandbox, "/tmp/gate")
            assert finish(first).error["name"] == "ZeroDivisionError"
            assert finish(second).text == "4"


def test_an_error_that_the_cell_outlives_is_output_and_not_its_ending(sandbox):
    shown = "try: 1 / 0\nexcept Exception: get_ipython().showtraceback()\n"
    survived = sandbox.run(shown)
    assert "ZeroDivisionError" in survived.stderr
    failed = sandbox.execute(shown + "[][0]")
    assert "ZeroDivisionError" in failed.stderr
    assert ending(failed)["error_name"] == "IndexError"


@pytest.mark.parametrize(
    ("method", "suffix", "name"),
    [("POST", "/restart", "ContextRestarting"), ("DELETE", "", "ContextDeleted")],
)
def test_restarting_or_deleting_a_context_ends_its_cells(sandbox, method, suffix, name):
    with sandbox.stream(SLEEP) as running:
        running.until("stdout")
        with sandbox.stream("1") as waiting:
            context_id = waiting.until("execution")["context_id"]
            sandbox.request(method, f"/contexts/{context_id}{suffix}").expect(200, 204)
            for stream in (running, waiting):
                last = ending(finish(stream))
                assert (last["error_name"], last["variables"]) == (name, "lost")
    assert sandbox.run("'time' in dir()").text == "False"


def test_anybody_can_interrupt_a_context(sandbox):
    with sandbox.stream(SLEEP) as stream:
        stream.until("stdout")
        context = contexts(sandbox)[0]
        assert context["state"] == "busy"
        interrupt(sandbox, context["id"])
        assert finish(stream).error["name"] == "KeyboardInterrupt"
    interrupt(sandbox, context["id"])
    assert sandbox.run("time.sleep(0.05); 1").text == "1"


def test_a_dead_kernel_takes_its_children_with_it(sandbox):
    pid = sandbox.value("subprocess.Popen(['sleep', '600']).pid", "import subprocess")
    sandbox.execute(CRASH)
    wait_until(lambda: not sandbox.value(f"os.path.exists('/proc/{pid}')", "import os"))
