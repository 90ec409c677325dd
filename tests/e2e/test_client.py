"""The Python client, blocking and asyncio, against a real bridge."""

import asyncio
import inspect
import io
import os
import random
import re
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import cellbridge
from cellbridge import AsyncCodeInterpreter, CodeInterpreter
from harness import IS_ROOT, ROOT, wait_until
from supervised import wait_for

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
BAR_CHART = """
import matplotlib.pyplot as plt
plt.bar(['u', 'v'], [4, 9]); plt.title('Counts'); plt.show()
"""


@pytest.fixture(scope="module")
def shared(bridge):
    with CodeInterpreter(url=bridge.url, api_key=bridge.api_key) as sandbox:
        yield sandbox


def test_a_cell_gives_its_value_output_and_error(shared):
    seen = []
    execution = shared.notebook.exec_cell(
        "import sys; x = 41; print('é'); print('oh', file=sys.stderr); x + 1",
        on_stdout=seen.append,
        on_stderr=seen.append,
        on_result=lambda result: seen.append(result.text),
    )
    assert (execution.text, execution.error) == ("42", None)
    assert (execution.logs.stdout, execution.logs.stderr) == (["é\n"], ["oh\n"])
    assert seen == ["é\n", "oh\n", "42"]

    failed = shared.notebook.exec_cell("x / 0", on_error=seen.append)
    assert failed.error.name == "ZeroDivisionError"
    assert "x / 0" in failed.error.traceback
    assert seen[-1] is failed.error
    assert (failed.execution_count, failed.variables) == (execution.execution_count + 1, "kept")


def test_output_arrives_while_the_cell_runs(shared):
    code = "print('go')\n" + wait_for("/tmp/seen")
    execution = shared.notebook.exec_cell(
        code, timeout=60, on_stdout=lambda _: shared.filesystem.write("/tmp/seen", "")
    )
    assert execution.error is None


def test_large_output_is_whole(shared):
    execution = shared.notebook.exec_cell("for n in range(30_000): print(n)\n'€' * 1_000_000")
    assert execution.stdout.split() == [str(n) for n in range(30_000)]
    assert execution.text == "€" * 1_000_000


def test_charts_and_tables_are_typed_and_images_are_saved(shared, tmp_path):
    execution = shared.notebook.exec_cell(BAR_CHART)
    (image,) = execution.images
    assert (image.chart.type, image.chart.title) == ("bar", "Counts")
    assert [(bar.label, bar.value) for bar in image.chart.elements] == [("u", 4), ("v", 9)]
    assert execution.to_llm().endswith("]\n[png image: bar chart 'Counts'; u=4.0, v=9.0]")

    (tmp_path / "figure-1.png").write_text("mine")
    assert execution.save_images(tmp_path) == [tmp_path / "figure-2.png"]
    assert (tmp_path / "figure-2.png").read_bytes().startswith(PNG_SIGNATURE)
    assert (tmp_path / "figure-1.png").read_text() == "mine"
    with pytest.raises(ValueError, match="has no svg"):
        image.save(tmp_path / "chart.svg")

    code = (
        "import pandas as pd; pd.DataFrame({'k': list('aab'), 'v': [1, 2, 4]}).groupby('k').sum()"
    )
    (result,) = shared.notebook.exec_cell(code).results
    assert (result.data, result.table.index) == ({"v": [3, 4]}, [("k", ["a", "b"])])

    code = "inf = float('inf'); pd.DataFrame({'v': [inf, None]}, index=[1.5, -inf])"
    table = shared.notebook.exec_cell(code).results[0].table
    assert table.infinities == {"v": {"positive": [0], "negative": []}}
    assert table.index_infinities == {0: {"positive": [], "negative": [1]}}


def test_an_image_is_shown_in_a_viewer_and_in_jupyter(shared, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    (image,) = shared.notebook.exec_cell(BAR_CHART).images
    image.show()
    with urllib.request.urlopen(opened[0]) as file:
        assert file.read() == image.content("png")
    os.unlink(opened[0].removeprefix("file://"))
    assert image._repr_mimebundle_()["image/png"] == image.png


def test_updated_and_cleared_displays_end_as_a_notebook_shows_them(shared):
    execution = shared.notebook.exec_cell(
        "from IPython.display import clear_output\nprint('gone'); clear_output()\n"
        "handle = display(1, display_id=True); print('kept'); handle.update(2)"
    )
    assert [str(output) for output in execution.outputs] == ["2", "kept\n"]


def test_the_rendering_for_a_model_is_bounded_and_keeps_what_matters(shared):
    execution = shared.notebook.exec_cell(
        "open('made.txt', 'w').close()\nfor n in range(20_000): print('line', n)\n{}['missing']"
    )
    for limit in (400, 1000, 4000):
        text = execution.to_llm(limit)
        assert limit - 20 < len(text) <= limit
        for part in ("line 0\n", "line 19999", "characters left out", "KeyError", "made.txt"):
            assert part in text
    assert (
        shared.notebook.exec_cell("print('1%\\r50%\\r\\x1b[1m100%')").to_llm().endswith("]\n100%")
    )
    assert shared.notebook.exec_cell("pass").to_llm().endswith("]\n[no output]")


def test_a_timeout_or_leaving_the_call_interrupts_the_cell(shared):
    shared.notebook.exec_cell("kept = 5; import time")
    late = shared.notebook.exec_cell("time.sleep(600)", timeout=0.2)
    assert late.error.name == "DeadlineExceeded"

    def leave(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        shared.notebook.exec_cell("kept += 1; print('go'); time.sleep(600)", on_stdout=leave)
    assert shared.notebook.exec_cell("kept", timeout=50).text == "6"

    with pytest.raises(KeyboardInterrupt):
        shared.commands.run("echo go; sleep 600", on_stdout=leave)
    wait_until(lambda: not shared.commands.list())


def test_a_started_cell_goes_on_and_can_be_followed(shared):
    execution_id = shared.notebook.start_cell("import time; time.sleep(0.1); print('done')")
    assert shared.notebook.follow(execution_id).stdout == "done\n"
    assert shared.notebook.history(limit=1)[0].id == execution_id


def test_kernels_are_made_listed_restarted_and_shut_down(shared):
    notebook = shared.notebook
    kernel = notebook.create_kernel(cwd="/tmp")
    assert notebook.exec_cell("import os; own = 1; os.getcwd()", kernel).text == "/tmp"
    assert notebook.exec_cell("own").error.name == "NameError"
    assert "own = 1" in "".join(notebook.export(kernel)["cells"][0]["source"])

    notebook.restart_kernel(kernel)
    assert notebook.exec_cell("own", kernel).error.name == "NameError"
    assert kernel in [listed.id for listed in notebook.list_kernels()]
    notebook.shutdown_kernel(kernel)
    with pytest.raises(cellbridge.NotFoundError, match=kernel):
        notebook.exec_cell("1", kernel)


def test_no_id_never_means_a_kernel_that_the_caller_made(bridge_env):
    with CodeInterpreter() as sandbox:
        notebook = sandbox.notebook
        own = notebook.create_kernel()
        notebook.exec_cell("kept = 1", own)
        notebook.shutdown_kernel()
        with pytest.raises(cellbridge.NotFoundError, match="default Python kernel"):
            notebook.restart_kernel()
        notebook.exec_cell("cleared = 1")
        notebook.restart_kernel()
        assert notebook.exec_cell("cleared").error.name == "NameError"
        assert notebook.exec_cell("kept", own).text == "1"


def test_root_owns_what_it_writes_and_runs(shared):
    if not IS_ROOT:
        with pytest.raises(cellbridge.CellbridgeError, match="root"):
            shared.commands.run("id -un", user="root")
        return
    assert shared.commands.run("id -un", user="root").stdout == "root\n"
    assert shared.filesystem.stat(shared.filesystem.write("/r", "", user="root")).owner == "root"


def test_files(shared, tmp_path):
    files = shared.filesystem
    name = "/data/a b+c&d=é%20#?.txt"
    assert files.make_dir("/data")
    assert not files.make_dir("/data")
    assert files.write(name, "π\r\n", metadata={"origin": "test"}) == name
    assert files.read(name) == "π\r\n"
    assert shared.notebook.exec_cell(f"len(open({name!r}, 'rb').read())").text == "4"
    (entry,) = files.list("/data")
    assert (entry.path, entry.size, entry.metadata) == (name, 4, {"origin": "test"})

    many = {f"many/{n}": f"\r\n--é{n}" * 20_000 for n in range(30)}
    many |= {f"many/{odd}": odd for odd in ('"', "%22", "\\\\", "\r\n", " é;x=1 ")} | {"many/0": ""}
    written = files.write_files({"many/a": b"\0", "many/b": io.BytesIO(b"b"), **many})
    assert written == [f"/home/user/{path}" for path in ("many/a", "many/b", *many)]
    assert {path: files.read(path) for path in many} == many
    assert files.move("many", "/output/moved").is_dir
    assert files.read_bytes("/output/moved/a") == b"\0"
    files.remove("/output")
    assert not files.exists("/output")
    with pytest.raises(cellbridge.NotFoundError, match="absent"):
        files.download("absent", tmp_path)
    assert not list(tmp_path.iterdir())
    fetched = files.download(name, f"{tmp_path}/new/folder/")
    assert fetched == tmp_path / "new/folder" / entry.name
    fetched.chmod(0o600)
    assert files.download(name, fetched).stat().st_mode & 0o777 == 0o600
    assert files.upload(fetched, "/data/in/") == f"/data/in/{entry.name}"
    with pytest.raises(TypeError, match="upload"):
        files.write("x", fetched)
    with pytest.raises(cellbridge.InvalidRequestError, match="line break"):
        files.write("x", "", metadata={"a": "b\r\nX-Other: c"})


def test_large_files_stream_both_ways_and_a_refusal_says_why(shared, tmp_path):
    content = random.Random(1).randbytes(20_000_000)
    (tmp_path / "in.bin").write_bytes(content)
    assert shared.filesystem.upload(tmp_path / "in.bin") == "/home/user/in.bin"
    assert shared.filesystem.download("in.bin", tmp_path / "out.bin").read_bytes() == content
    with pytest.raises(cellbridge.CellbridgeError, match="in.bin/below"):
        shared.filesystem.upload(tmp_path / "in.bin", "in.bin/below")


def test_watching_and_signed_urls(shared):
    shared.filesystem.make_dir("watched")
    watcher = shared.filesystem.watch("watched")
    shared.commands.run("echo hi > 'watched/a b'")
    assert wait_until(watcher.events)[0] == cellbridge.FileEvent("a b", "create")
    watcher.stop()

    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert opener.open(shared.filesystem.signed_url("watched/a b")).read() == b"hi\n"
    with pytest.raises(urllib.error.HTTPError, match="401"):
        opener.open(shared.filesystem.signed_url("watched/a b", expires_in=-10))


def test_commands(shared):
    done = shared.commands.run("echo $A $PWD; echo e >&2; exit 3", cwd="/tmp", env_vars={"A": "é"})
    assert (done.exit_code, done.stdout, done.stderr) == (3, "é /tmp\n", "e\n")
    assert shared.commands.run("sleep 600", timeout=0.1).timed_out

    process = shared.commands.start("sleep 600")
    assert process.is_running()
    assert process.pid in [listed.pid for listed in shared.commands.list()]
    with pytest.raises(cellbridge.DeadlineError):
        process.wait(0.01)
    assert process.kill()
    assert not process.is_running()
    assert process.wait().exit_code == -1
    assert not process.kill()


def test_a_background_command_takes_input_and_is_read_without_being_waited_for(shared):
    process = shared.commands.start("cat; touch /tmp/cat-ended", stdin=True)
    follower = shared.commands.connect(process.pid)
    process.send("€" * 1_000_000)
    process.close_stdin()
    wait_until(lambda: shared.filesystem.exists("/tmp/cat-ended"))
    assert process.wait().stdout == "€" * 1_000_000
    assert process.wait().output_is_complete
    assert not follower.wait().output_is_complete


def test_a_process_that_is_no_longer_running_has_given_all_its_output(shared):
    seen = []

    def take_slowly(text):
        time.sleep(0.1)
        seen.append(text)

    process = shared.commands.start("echo last", on_stdout=take_slowly)
    wait_until(lambda: not process.is_running())
    assert seen == ["last\n"]


def test_a_callback_can_kill_its_process(shared):
    command = "read; echo enough; sleep 600"
    process = shared.commands.start(command, stdin=True, on_stdout=lambda _: process.kill())
    process.send("\n")
    assert (process.wait(50).exit_code, process.stdout) == (-1, "enough\n")


def test_a_terminal_is_resized(shared):
    terminal = shared.commands.start_terminal(rows=30, columns=90)
    # On its way to a prompt, readline reads the size and sets it again.
    wait_until(lambda: "$ " in terminal.stdout, "a prompt")
    terminal.resize(33, 101)
    terminal.send("stty size; exit 4\n")
    assert "33 101" in terminal.wait(60).stdout
    assert terminal.wait().exit_code == 4


def test_threads_share_a_sandbox(shared):
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda n: shared.notebook.exec_cell(f"{n} * 2").text, range(100))
        assert list(answers) == [str(n * 2) for n in range(100)]


def test_calls_share_one_connection(bridge_env):
    def local_ports():
        connections = psutil.Process().net_connections()
        return {c.laddr.port for c in connections if c.raddr and c.raddr.port == bridge_env.port}

    with CodeInterpreter() as sandbox:
        before = local_ports()
        sandbox.notebook.exec_cell("1")
        sandbox.filesystem.write("a", "b")
        sandbox.commands.run("true")
        sandbox.notebook.exec_cell("1")
        assert set() < local_ports() <= before


def test_it_finds_the_bridge_and_its_key_with_no_settings(bridge, monkeypatch, tmp_path):
    monkeypatch.delenv("CELLBRIDGE_URL", raising=False)
    monkeypatch.delenv("CELLBRIDGE_API_KEY", raising=False)
    monkeypatch.setenv("CELLBRIDGE_STATE_DIR", str(bridge.state_dir))
    with CodeInterpreter(env_vars={"A": "b"}) as sandbox:
        assert sandbox.notebook.exec_cell("import os; os.environ['A']").text == "b"
        assert sandbox.get_info().deadline is None
        assert sandbox.get_host(8000) == f"8000-{sandbox.id}.sandbox.localhost:{bridge.port}"

    with pytest.raises(cellbridge.AuthenticationError, match="no API key"):
        CodeInterpreter(url="http://127.0.0.2:1")
    monkeypatch.setenv("CELLBRIDGE_STATE_DIR", str(tmp_path))
    with pytest.raises(cellbridge.BridgeUnavailableError, match="cellbridge serve"):
        CodeInterpreter()


@pytest.mark.full
def test_limits_are_passed_on(bridge_env):
    with CodeInterpreter(cpu_count=1, memory_mb=700) as sandbox:
        assert (sandbox.get_info().cpu_count, sandbox.get_info().memory_mb) == (1, 700)


def test_mistakes_name_their_cause(bridge_env):
    with pytest.raises(cellbridge.AuthenticationError):
        CodeInterpreter(api_key="wrong")
    with pytest.raises(cellbridge.NotFoundError, match="nonesuch"):
        CodeInterpreter("nonesuch")
    with pytest.raises(cellbridge.NotFoundError, match="nonesuch"):
        CodeInterpreter.reconnect("nonesuch")
    with pytest.raises(cellbridge.InvalidRequestError, match="not an address"):
        CodeInterpreter(url="http://127.0.0.1:port")
    with pytest.raises(TypeError, match="memory"):
        CodeInterpreter(memory=5)
    with pytest.raises(cellbridge.BridgeUnavailableError, match="cannot reach"):
        CodeInterpreter(url="http://127.0.0.1:1")


def test_the_asyncio_client(bridge_env):
    async def main():
        async with AsyncCodeInterpreter() as one, AsyncCodeInterpreter() as other:
            started = asyncio.Event()

            async def on_stdout(_):
                started.set()

            code = "import time; kept = 7; print('go'); time.sleep(600)"
            endless = asyncio.create_task(one.notebook.exec_cell(code, on_stdout=on_stdout))
            await started.wait()
            assert (await other.notebook.exec_cell("1 + 1")).text == "2"
            endless.cancel()
            assert (await one.notebook.exec_cell("kept", timeout=50)).text == "7"

            await one.filesystem.write("big", b"x" * 3_000_000)
            process = await one.commands.start("wc -c < big")
            assert (await process.wait()).stdout == "3000000\n"
            again = await AsyncCodeInterpreter.reconnect(one.id)
            assert await again.is_running()
        assert not await again.is_running()
        again.close()

    asyncio.run(main())


@pytest.mark.parametrize(
    "name",
    [
        "Bridge",
        "CodeInterpreter",
        "Commands",
        "Filesystem",
        "Notebook",
        "Process",
        "Volume",
        "Watcher",
    ],
)
def test_every_async_method_has_a_blocking_twin(name):
    methods = inspect.getmembers(getattr(cellbridge, f"Async{name}"), inspect.iscoroutinefunction)
    public = {method for method, _ in methods if not method.startswith("_")}
    assert public
    assert public <= set(dir(getattr(cellbridge, name)))


def test_the_examples_in_the_manual_run(bridge_env):
    page = (ROOT / "docs/reference/python-client.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 3
    for example in examples:
        exec(example, {})
