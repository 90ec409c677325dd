"""The Python client through pauses, forks, failures and restarts of the bridge."""

import asyncio
import signal
import socket
import subprocess
import sys
import threading
from datetime import timedelta

import pytest

import cellbridge
import harness
from cellbridge import AsyncCodeInterpreter, Bridge, CodeInterpreter
from harness import ROOT, wait_until

NUMBERED_LINES = """
import os, time
for n in range(3000):
    print(n, flush=True)
    while n == 2000 and not os.path.exists('/tmp/go'): time.sleep(0.01)
runs = globals().get('runs', 0) + 1
runs
"""


@pytest.fixture(scope="module")
def own_bridge():
    """For the tests that kill it, or count its sandboxes. Each leaves it running and empty."""
    with harness.Bridge("--preload", "none") as own:
        yield own


def test_a_with_block_kills_only_what_it_made_and_an_exception_parks(bridge_env):
    with pytest.raises(KeyError) as raised, CodeInterpreter() as sandbox:
        sandbox.notebook.exec_cell("x = 3")
        raise KeyError
    assert sandbox.get_info().state == "paused"
    assert sandbox.id in raised.value.__notes__[0]

    with CodeInterpreter.reconnect(sandbox.id) as again:
        assert again.notebook.exec_cell("x").text == "3"
    assert sandbox.is_running()

    with sandbox:
        pass
    assert not sandbox.kill()
    with pytest.raises(cellbridge.SandboxNotRunningError):
        sandbox.notebook.exec_cell("x")


def test_pause_hibernate_fork_and_snapshot(bridge_env):
    with CodeInterpreter(timeout=3600) as sandbox:
        sandbox.notebook.exec_cell("x = [1]; lazy = (n for n in x)")
        assert (sandbox.pause(), sandbox.pause(), sandbox.is_running()) == (True, False, False)
        sandbox.resume()
        assert [loss.name for loss in sandbox.hibernate()] == ["lazy"]
        sandbox.resume()
        assert sandbox.get_info().deadline is not None
        sandbox.set_timeout(None)
        assert sandbox.get_info().deadline is None

        first, second = sandbox.fork_many(2, fresh_seeds=True)
        with first, second:
            draw = "import random; random.random()"
            assert first.notebook.exec_cell(draw).text != second.notebook.exec_cell(draw).text
            assert first.notebook.exec_cell("x.append(2); x").text == "[1, 2]"
            assert second.notebook.exec_cell("x").text == "[1]"
            snapshot = first.snapshot()
        assert wait_until(sandbox.get_metrics)[-1].memory_bytes > 0

    assert snapshot in Bridge().list_snapshots()
    with CodeInterpreter(snapshot.id) as restored:
        assert restored.notebook.exec_cell("x").text == "[1, 2]"
    assert Bridge().delete_snapshot(snapshot.id)
    assert not Bridge().delete_snapshot(snapshot.id)


def test_the_options_for_the_deadline_and_checkpoints(bridge_env):
    with (
        CodeInterpreter(auto_pause=False) as killed,
        CodeInterpreter(auto_pause=True, auto_resume=True, auto_checkpoint=False) as paused,
        Bridge() as bridge,
    ):
        paused.notebook.exec_cell("x = 1; import os, time; time.sleep(0.5)")
        assert paused.notebook.exec_cell("time.sleep(0.3); os._exit(1)").variables == "lost"
        for sandbox in (killed, paused):
            sandbox.set_timeout(1)
        wait_until(lambda: paused.get_info().state == "paused")
        wait_until(lambda: killed.id not in [info.id for info in bridge.list_sandboxes()])
        assert paused.notebook.exec_cell("2").text == "2"


@pytest.mark.full
def test_the_network_lists_reach_the_bridge(bridge_env):
    lists = {"allowOut": ["203.0.113.7"], "denyOut": ["0.0.0.0/0"]}
    with CodeInterpreter(allow_out=lists["allowOut"], deny_out=lists["denyOut"]) as sandbox:
        info = bridge_env.request("GET", f"/sandboxes/{sandbox.id}").json
    assert {name: info["network"][name] for name in lists} == lists


def test_listing_and_pruning(own_bridge):
    where = {"url": own_bridge.url, "api_key": own_bridge.api_key}
    label = {"a&b=%41": "c d&e=+"}
    asleep, awake = (CodeInterpreter("base", metadata=m, **where) for m in (label, None))
    asleep.filesystem.write("big", b"x" * 2_000_000)
    asleep.hibernate()

    bridge = Bridge(**where)
    assert [info.id for info in bridge.list_sandboxes()] == [awake.id, asleep.id]
    assert [info.id for info in bridge.list_sandboxes(metadata=label)] == [asleep.id]
    assert [info.id for info in bridge.list_sandboxes(state="running")] == [awake.id]
    assert bridge.disk_usage().sandboxes[asleep.id] >= 2_000_000
    assert bridge.prune(timedelta(days=1)) == {}
    assert list(bridge.prune(timedelta(0))) == [asleep.id]
    assert (bridge.kill(awake.id), bridge.kill(asleep.id)) == (True, False)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_cell_loses_and_repeats_nothing_when_the_bridge_is_killed(own_bridge, is_async):
    bridge = own_bridge
    sandbox = bridge.create(templateID="base")
    where = {"url": bridge.url, "api_key": bridge.api_key}
    lines = []

    def come_back():
        bridge.start()
        sandbox.request("POST", "/files?path=/tmp/go", b"").expect(200)

    restart = threading.Thread(target=come_back)

    def on_stdout(text):
        if not lines:
            bridge.signal(signal.SIGKILL)
            restart.start()
        lines.append(text)

    async def run_async():
        async with await AsyncCodeInterpreter.reconnect(sandbox.id, **where) as client:
            return await client.notebook.exec_cell(NUMBERED_LINES, on_stdout=on_stdout)

    if is_async:
        execution = asyncio.run(run_async())
    else:
        client = CodeInterpreter.reconnect(sandbox.id, **where)
        execution = client.notebook.exec_cell(NUMBERED_LINES, on_stdout=on_stdout)
    restart.join()
    assert "".join(lines) == execution.stdout == "".join(f"{n}\n" for n in range(3000))
    assert (execution.text, execution.error) == ("1", None)
    sandbox.kill()


def test_a_cell_whose_reply_is_lost_runs_once(bridge, sandbox):
    """A proxy delivers the first /execute, and drops its reply."""
    listener = socket.create_server(("127.0.0.1", 0))
    kept_open = []

    def relay(caller):
        upstream = socket.create_connection(("127.0.0.1", bridge.port))
        threading.Thread(target=answer, args=(upstream, caller), daemon=True).start()
        while request := caller.recv(65536):
            if request.startswith(b"POST /execute") and not kept_open:
                kept_open.append(upstream)
                caller.shutdown(socket.SHUT_RDWR)
            upstream.sendall(request)

    def answer(upstream, caller):
        while (reply := upstream.recv(65536)) and upstream not in kept_open:
            caller.sendall(reply)

    def serve():
        for _ in range(2):
            relay(listener.accept()[0])

    threading.Thread(target=serve, daemon=True).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    with listener, CodeInterpreter.reconnect(sandbox.id, url=url, api_key=bridge.api_key) as client:
        assert client.notebook.exec_cell("n = globals().get('n', 0) + 1; n").text == "1"
    assert kept_open
    assert sandbox.value("n") == 1


def test_calls_and_commands_carry_on_after_a_restart_and_give_up_without_one(own_bridge):
    bridge = own_bridge
    sandbox = CodeInterpreter("base", url=bridge.url, api_key=bridge.api_key)
    process = sandbox.commands.start("while [ ! -e go ]; do sleep 0.02; done; exit 5")
    impatient = CodeInterpreter.reconnect(
        sandbox.id, url=bridge.url, api_key=bridge.api_key, reconnect_timeout=0.05
    )
    bridge.signal(signal.SIGKILL)
    with pytest.raises(cellbridge.BridgeUnavailableError):
        impatient.notebook.exec_cell("1")
    bridge.start()
    assert sandbox.commands.run("touch go").exit_code == 0
    assert (process.wait().exit_code, process.wait().output_is_complete) == (5, False)
    sandbox.kill()


@pytest.mark.parametrize("auto_resume", [False, True])
def test_a_process_says_that_hibernation_ended_it(bridge_env, auto_resume):
    with CodeInterpreter(auto_pause=True, auto_resume=auto_resume) as sandbox:
        early, late = (sandbox.commands.start("echo before; sleep 600") for _ in range(2))
        wait_until(lambda: early.stdout and late.stdout)
        sandbox.hibernate()
        assert "ended when the sandbox was hibernated" in early.wait(50).error
        assert sandbox.get_info().state == "hibernated"

        sandbox.resume()
        # A woken sandbox counts its pids from the start.
        newer = [sandbox.commands.start("sleep 600") for _ in range(3)]
        result = late.wait(50)
        assert (result.exit_code, result.stdout) == (-1, "before\n")
        assert "ended when the sandbox was hibernated" in result.error
        assert not any([late.is_running(), late.kill(), early.terminate()])
        assert all(process.is_running() for process in newer)
    with pytest.raises(cellbridge.SandboxNotRunningError):
        newer[0].wait(50)


def test_a_process_outlasts_a_restart_of_the_bridge_during_a_pause(own_bridge):
    with CodeInterpreter("base", url=own_bridge.url, api_key=own_bridge.api_key) as sandbox:
        process = sandbox.commands.start("while [ ! -e go ]; do sleep 0.02; done; exit 5")
        sandbox.pause()
        own_bridge.signal(signal.SIGKILL)
        own_bridge.start()
        with pytest.raises(cellbridge.DeadlineError):
            process.wait(1)
        sandbox.resume()
        sandbox.commands.run("touch go")
        assert process.wait(50).exit_code == 5


def test_the_long_running_agent_carries_on_after_an_error(bridge):
    def agent(*arguments):
        command = [sys.executable, ROOT / "examples/long_running_agent.py", *arguments]
        env = bridge.env | {"PYTHONPATH": str(ROOT / "clients/python/src")}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=100)

    failed = agent("--fail-at", "3")
    assert failed.returncode == 1
    assert "the model's API is down" in failed.stderr
    sandbox_id = failed.stdout.split()[1]

    assert agent(sandbox_id).stdout.splitlines()[1:] == [
        "Batch 3 done",
        "Batch 4 done",
        f"Total {sum(range(1_000_000))}",
    ]
    bridge.request("GET", f"/sandboxes/{sandbox_id}").expect(404)
