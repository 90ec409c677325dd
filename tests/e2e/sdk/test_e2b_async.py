"""E2B's asynchronous Python SDK, which has its own transport and streams its watches."""

import asyncio

import pytest
from e2b import CommandExitException, FileNotFoundException, PtySize, SandboxQuery, TimeoutException
from e2b_code_interpreter import AsyncSandbox

from supervised import wait_for


def in_a_sandbox(test):
    async def run():
        async with await AsyncSandbox.create(metadata={"test": test.__name__}) as box:
            await test(box)

    return lambda bridge_env: asyncio.run(run())


@in_a_sandbox
async def test_lifecycle(box):
    paginator = AsyncSandbox.list(SandboxQuery(metadata={"test": "test_lifecycle"}))
    assert [info.sandbox_id for info in await paginator.next_items()] == [box.sandbox_id]
    await box.run_code("kept = 5")
    await box.pause()
    assert not await box.is_running()
    resumed = await AsyncSandbox.connect(box.sandbox_id)
    assert (await resumed.run_code("kept")).text == "5"


@in_a_sandbox
async def test_contexts_run_side_by_side(box):
    other = await box.create_code_context()
    waiting = wait_for("go") + "'freed'"
    first, _ = await asyncio.gather(box.run_code(waiting), box.run_code("!touch go", context=other))
    assert first.text == "freed"


@in_a_sandbox
async def test_files(box):
    async def pieces():
        for n in range(3):
            yield b"%d" % n

    await asyncio.gather(*(box.files.write(f"d/{n:02}", str(n)) for n in range(20)))
    await box.files.write("d/streamed", pieces(), gzip=True)
    texts = [await box.files.read(entry.path) for entry in await box.files.list("d")]
    assert texts == [*map(str, range(20)), "012"]
    assert [piece async for piece in await box.files.read("d/07", format="stream")] == [b"7"]


@in_a_sandbox
async def test_a_watch_streams_until_its_timeout(box):
    events = asyncio.Queue()
    watch = await box.files.watch_dir(".", events.put_nowait, recursive=True, timeout=0)
    await box.commands.run("mkdir d")
    assert (await events.get()).name == "d"
    await box.files.write("d/f", "x")
    assert (await events.get()).name == "d/f"
    await watch.stop()

    ending = asyncio.Queue()
    await box.files.watch_dir(".", print, on_exit=ending.put_nowait, timeout=2)
    assert isinstance(await ending.get(), TimeoutException)
    with pytest.raises(FileNotFoundException):
        await box.files.watch_dir("missing", print)


@in_a_sandbox
async def test_commands_and_terminals(box):
    lines = asyncio.Queue()
    cat = await box.commands.run("cat", background=True, stdin=True, on_stdout=lines.put_nowait)
    await cat.send_stdin("echoed")
    assert await lines.get() == "echoed"
    assert await cat.kill()
    with pytest.raises(CommandExitException):
        await cat.wait()

    screen = bytearray()
    terminal = await box.pty.create(PtySize(rows=24, cols=91), on_data=screen.extend)
    await box.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    await terminal.wait()
    assert b"24 91" in screen
