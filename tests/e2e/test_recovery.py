"""No cell runs on rolled-back variables before a caller has been told of the rollback."""

import random
import resource
import time

import pytest

from harness import wait_until
from host import (
    CHECKPOINTS,
    files,
    folder,
    kill_supervisor,
    shim_pid,
    stored_files,
    supervisor_pid,
    suspended,
)
from lifetime_helpers import connect, fork, hibernate, post
from supervised import (
    CRASH,
    contexts,
    default_context,
    ending,
    executions,
    finish,
    open_gate,
    replay,
    restart,
    wait_for,
    wait_for_checkpoint,
)

GENERATOR = "numbers = (n for n in range(3))"


def save(sandbox, code):
    sandbox.run(code)
    wait_for_checkpoint(sandbox)


def kill_idle_kernel(sandbox, pid):
    sandbox.run(f"import os; os.kill({pid}, 9)", context_id=sandbox.new_context())
    wait_until(lambda: contexts(sandbox)[0]["state"] == "dormant", "the death to be noticed")


def assert_told_once(sandbox, **fields):
    """Returns the error of the cell that had to fail unrun."""
    refused = sandbox.execute("ran = 1", **fields)
    assert ending(refused)["error_name"] == "ContextRestored"
    assert not refused.of_type("number_of_executions")
    sandbox.run("", **fields)
    return refused.error


def test_the_dying_cell_tells_what_came_back_and_those_behind_it_fail_unrun(sandbox):
    sandbox.run("x = 1")
    save(sandbox, f"x = 2; {GENERATOR}")
    with sandbox.stream("x = 3\n" + wait_for("/tmp/gate") + CRASH) as dying:
        dying.until("execution")
        with sandbox.stream("x = 4") as behind:
            behind.until("execution")
            open_gate(sandbox, "/tmp/gate")
            died, unrun = finish(dying), finish(behind)
    assert (died.error["name"], unrun.error["name"]) == ("KernelDied", "ContextRestored")
    for execution in (died, unrun):
        assert "after cell 2" in execution.error["value"]
        assert "numbers" in execution.error["value"]
        assert [row["name"] for row in ending(execution)["not_kept"]] == ["numbers"]
    after = sandbox.run("x")
    assert (after.text, ending(after)["execution_count"]) == ("2", 3)


@pytest.mark.parametrize("ending_is_read", [False, True])
def test_a_detached_death_counts_as_told_only_once_somebody_has_read_it(sandbox, ending_is_read):
    save(sandbox, "x = 1")
    with sandbox.stream("x = 2\n" + wait_for("/tmp/gate") + CRASH, detach=True) as stream:
        execution_id = stream.until("execution")["id"]
    open_gate(sandbox, "/tmp/gate")
    wait_until(lambda: executions(sandbox)[-1]["state"] == "error")
    if ending_is_read:
        assert replay(sandbox, execution_id).error["name"] == "KernelDied"
    else:
        hibernate(sandbox)
        connect(sandbox)
        assert "after cell 1" in assert_told_once(sandbox)["value"]
    assert sandbox.run("x").text == "1"


@pytest.mark.parametrize("unsaveable", ["", GENERATOR])
def test_a_death_between_cells_is_told_even_if_every_variable_comes_back(sandbox, unsaveable):
    pid = sandbox.value("os.getpid()", f"import os; x = 1; {unsaveable}")
    wait_for_checkpoint(sandbox)
    kill_idle_kernel(sandbox, pid)
    told = assert_told_once(sandbox)["value"]
    assert ("numbers" in told, "starts afresh" in told) == (bool(unsaveable), True)
    assert sandbox.run("x").text == "1"


def test_after_a_power_cut_contexts_and_logs_come_back(sandbox):
    other = sandbox.new_context(cwd="/tmp")
    save(sandbox, "x = 1")
    kill_supervisor(sandbox)
    assert_told_once(sandbox)
    assert sandbox.run("x").text == "1"
    wait_for_checkpoint(sandbox)

    with sandbox.stream("x = 2; print('so far')\n" + wait_for("/never"), detach=True) as stream:
        execution_id = stream.until("execution")["id"]
        stream.until("stdout")
    kill_supervisor(sandbox)
    cut_off = replay(sandbox, execution_id)
    assert (cut_off.stdout, ending(cut_off)["error_name"]) == ("so far\n", "SandboxStopped")
    assert assert_told_once(sandbox)["variables"] == "restored"
    assert sandbox.run("x").text == "1"
    assert sandbox.value("os.getcwd()", "import os", context_id=other) == "/tmp"


def test_what_hibernation_reported_is_not_reported_again(sandbox):
    execution_id = sandbox.run(f"x = 1; {GENERATOR}; print('logged')").events[0]["id"]
    assert "numbers" in str(hibernate(sandbox))
    connect(sandbox)
    assert sandbox.run("x").text == "1"
    assert replay(sandbox, execution_id).stdout == "logged\n"


def test_hibernation_interrupts_a_running_cell_and_saves_its_work(sandbox):
    with sandbox.stream("x = 1; print(x)\n" + wait_for("/never"), detach=True) as stream:
        execution_id = stream.until("execution")["id"]
        stream.until("stdout")
    hibernate(sandbox)
    connect(sandbox)
    assert replay(sandbox, execution_id).error["name"] == "SandboxStopped"
    assert sandbox.run("x").text == "1"


def test_a_failed_save_refuses_hibernation_and_loses_nothing(sandbox):
    sandbox.run(f"x = 1\n!mkdir -p {CHECKPOINTS} && chmod -R a-w {CHECKPOINTS}")
    refusal = post(sandbox, "hibernate").expect(409)
    assert "could not be saved" in refusal.json["message"]
    sandbox.run(f"x += 1\n!chmod -R u+w {CHECKPOINTS}")
    hibernate(sandbox)
    connect(sandbox)
    assert sandbox.run("x").text == "2"


def test_another_language_comes_back_empty_and_says_so(sandbox):
    sandbox.run("x=1", language="bash")
    assert "bash" in str(hibernate(sandbox))
    connect(sandbox)
    first = sandbox.run("echo ${x-unset}", language="bash")
    assert (first.stdout, ending(first)["variables"]) == ("unset\n", "lost")
    assert ending(sandbox.run("", language="bash"))["variables"] == "kept"


def test_a_damaged_checkpoint_is_reported(sandbox):
    sandbox.run("x = 1")
    hibernate(sandbox)
    with stored_files(sandbox, "checkpoints") as stored:
        (checkpoint,) = stored.glob("*/*/variables")
        checkpoint.write_bytes(checkpoint.read_bytes()[:-20])
    connect(sandbox)
    told = assert_told_once(sandbox)
    assert ("damaged" in told["value"], told["variables"]) == (True, "lost")


def save_a_bomb(sandbox, command):
    save(
        sandbox,
        "import os\n"
        "class Bomb:\n"
        f"    def __reduce__(self): return os.system, ({command!r},)\n"
        "bomb, x = Bomb(), 1",
    )


def test_an_object_that_kills_whoever_loads_it_costs_only_itself(sandbox):
    save_a_bomb(sandbox, "kill -9 $PPID")
    died = sandbox.execute(CRASH)
    assert "bomb" in died.error["value"]
    assert ending(died)["variables"] == "restored"
    assert sandbox.value("x") == 1


def test_a_checkpoint_that_kills_two_kernels_causes_no_loop(sandbox):
    # It spares a kernel's forks, which put themselves first in line for the OOM killer.
    is_fork = "grep -qx 1000 /proc/$PPID/oom_score_adj"
    save_a_bomb(sandbox, f"{is_fork} || {{ echo >> /tmp/loads; kill -9 $PPID; }}")
    died = sandbox.execute(CRASH)
    assert "could not be loaded" in died.error["value"]
    assert ending(died)["variables"] == "lost"
    assert sandbox.value("open('/tmp/loads').read()") == "\n\n"


def test_a_checkpoint_that_could_not_be_loaded_stays_and_is_tried_again(sandbox):
    is_fork = "grep -qx 1000 /proc/$PPID/oom_score_adj"
    save_a_bomb(sandbox, f"{is_fork} || test -e /tmp/defused || kill -9 $PPID")
    (checkpoint,) = (files(sandbox) / CHECKPOINTS[1:]).glob("*/*/variables")
    saved = checkpoint.read_bytes()
    assert CHECKPOINTS in sandbox.execute(CRASH).error["value"]
    hibernate(sandbox)
    connect(sandbox)
    assert sandbox.execute("").error["variables"] == "lost"

    (copy,) = fork(sandbox)
    with copy:
        open_gate(copy, "/tmp/defused")
        hibernate(copy)
        connect(copy)
        assert assert_told_once(copy)["variables"] == "restored"
        assert copy.run("x").text == "1"

    save(sandbox, "assert 'x' not in globals()")
    (checkpoint,) = (files(sandbox) / CHECKPOINTS[1:]).glob(f"*/{checkpoint.parent.name}/variables")
    assert checkpoint.read_bytes() == saved


def test_a_restart_clears_the_checkpoint_too(sandbox):
    save(sandbox, "x = 1")
    restart(sandbox, default_context(sandbox))
    assert ending(sandbox.execute(CRASH))["variables"] == "lost"
    assert sandbox.run("'x' in dir()").text == "False"
    stored = files(sandbox) / CHECKPOINTS[1:]
    wait_until(lambda: not list(stored.glob("*/0")), "the old checkpoint to go")


def test_a_shim_that_is_slow_to_answer_does_not_put_the_checkpoint_off(sandbox):
    with sandbox.stream("import time; print('begun'); time.sleep(1)") as cell:
        cell.until("stdout")
        with suspended(shim_pid(sandbox)):
            time.sleep(0.6)
        finish(cell)
    wait_for_checkpoint(sandbox)


def test_a_long_cell_is_saved_even_if_the_next_follows_at_once(sandbox):
    with sandbox.stream("import time; time.sleep(0.6); x = 1") as long:
        long.until("execution")
        with sandbox.stream(wait_for("/tmp/gate") + CRASH) as next_one:
            stored = folder(sandbox) / "contexts.jsonl"
            wait_until(lambda: '"saved_count":1' in stored.read_text(), "a checkpoint")
            open_gate(sandbox, "/tmp/gate")
            assert ending(finish(next_one))["restored_to"] == 1


@pytest.mark.full
def test_under_random_disruption_every_cell_ends_and_no_rollback_goes_untold(sandbox):
    """Each cell adds one to a counter, so any value out of turn shows an untold rollback."""
    chance = random.Random(7)
    context = f"/contexts/{default_context(sandbox)}"
    helper = sandbox.new_context()
    count = "import os, time; n = globals().get('n', 0) + 1; print(n, os.getpid()); time.sleep(%s)"
    expected = 1
    for _ in range(100):
        action = chance.choice(["none", "rest", "kill", "interrupt", "restart", "sleep"])
        with sandbox.stream(count % chance.choice([0, 0.002, 0.02])) as stream:
            execution_id = stream.until("execution")["id"]
            words = next((e["text"].split() for e in stream if e["type"] == "stdout"), None)
            if words:
                assert expected in (None, int(words[0]))
                expected = int(words[0]) + 1
            if action == "kill" and words:
                sandbox.execute(f"import os; os.kill({words[1]}, 9)", context_id=helper)
            elif action in ("interrupt", "restart"):
                sandbox.request("POST", f"{context}/{action}").expect(200, 204)
            elif action == "sleep":
                hibernate(sandbox)
                connect(sandbox)
        if ending(replay(sandbox, execution_id))["variables"] != "kept":
            expected = None
        if action == "restart":
            expected = 1
        if action == "rest" and chance.random() < 0.3:
            time.sleep(0.25)


def test_a_report_too_long_to_send_says_how_much_it_leaves_out(sandbox):
    sandbox.run("for n in range(900): globals()['x' * 380 + str(n)] = (_ for _ in ())")
    assert "more are not listed" in str(hibernate(sandbox))


def test_what_a_thread_does_after_a_checkpoint_survives_hibernation(sandbox):
    work = wait_for("/tmp/gate") + "x = 2; print('be' + 'tween')"
    save(
        sandbox, f"import threading; x = 1\nthreading.Timer(0, exec, [{work!r}, globals()]).start()"
    )
    open_gate(sandbox, "/tmp/gate")
    (log,) = (folder(sandbox) / "executions.v1").iterdir()
    wait_until(lambda: b"between\n" in log.read_bytes(), "the output to be logged")
    hibernate(sandbox)
    connect(sandbox)
    after = sandbox.run("x")
    assert after.text == "2"
    assert (after.stdout, after.of_type("omitted")) == ("between\n", [])


def test_output_from_between_cells_outlives_its_supervisor_and_arrives_once(sandbox):
    work = wait_for("/tmp/gate") + "print('be' + 'tween'); print('x' * 3_000_000)"
    save(sandbox, f"import threading; threading.Timer(0, exec, [{work!r}, {{}}]).start()")
    open_gate(sandbox, "/tmp/gate")
    (log,) = (folder(sandbox) / "executions.v1").iterdir()
    wait_until(lambda: log.stat().st_size > 900_000, "the output to be logged")
    kill_supervisor(sandbox)
    assert sandbox.execute("").error["name"] == "ContextRestored"
    assert sandbox.run("", context_id=sandbox.new_context()).stdout == ""
    assert sandbox.run("").stdout.startswith("between\nxxx")
    hibernate(sandbox)
    connect(sandbox)
    assert sandbox.run("").stdout == ""


def test_a_rollback_of_what_a_thread_did_after_the_checkpoint_is_told(sandbox):
    work = wait_for("/tmp/gate") + "x = 2; " + CRASH
    save(
        sandbox, f"import threading; x = 1\nthreading.Timer(0, exec, [{work!r}, globals()]).start()"
    )
    open_gate(sandbox, "/tmp/gate")
    wait_until(lambda: contexts(sandbox)[0]["state"] == "dormant", "the death to be noticed")
    assert "after cell 1" in assert_told_once(sandbox)["value"]


def test_a_cell_that_hibernation_left_unrun_is_not_told_of_a_loss(sandbox):
    with sandbox.stream("x = 1; print(x)\n" + wait_for("/never")) as running:
        running.until("stdout")
        with sandbox.stream("x = 2", detach=True) as waiting:
            execution_id = waiting.until("execution")["id"]
        hibernate(sandbox)
    connect(sandbox)
    unrun = replay(sandbox, execution_id).error
    assert (unrun["name"], unrun["variables"]) == ("SandboxStopped", "restored")
    assert sandbox.run("x").text == "1"


@pytest.mark.full
def test_hibernation_never_takes_the_saver_for_a_background_process(sandbox):
    for rest in (0, 0, 0, 195, 205, 215):
        sandbox.run("x = bytes(5_000_000)")
        time.sleep(rest / 1000)
        assert hibernate(sandbox)["notKept"] == []
        connect(sandbox)


def test_a_rollback_is_told_even_if_the_disk_had_no_room_to_note_the_cell(sandbox):
    save(sandbox, "x = 1")
    resource.prlimit(supervisor_pid(sandbox), resource.RLIMIT_FSIZE, (0, 0))
    with sandbox.stream("x = 2; print(x)\n" + wait_for("/never"), detach=True) as stream:
        stream.until("stdout")
    kill_supervisor(sandbox)
    assert "after cell 1" in assert_told_once(sandbox)["value"]
