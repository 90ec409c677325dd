"""Who reaches which sandbox over MCP, how its files get to a person, and when it is parked."""

import asyncio
import base64
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest
from mcp import MCPError

import harness
from harness import wait_until
from lifetime_helpers import post, seconds_left, state
from mcp_clients import Conversation, connect, request, text_of
from teams import new_team, revoke


@pytest.fixture(scope="module")
def bridge():
    with harness.Bridge() as own:
        yield own


def handle_in(text):
    return re.search(r'sandbox="(\w+)"', text)[1]


def open_link(bridge, text):
    link = urlsplit(text.splitlines()[0])
    assert f"{link.scheme}://{link.netloc}" == bridge.url
    return bridge.request("GET", f"{link.path}?{link.query}", headers={"X-API-Key": None})


def test_stateless_clients_get_separate_sandboxes_by_a_handle(bridge):
    async def main():
        async with connect(bridge, "http", "auto") as one, connect(bridge, "http", "auto") as two:
            assert "handle" in one.instructions
            mine = handle_in(await text_of(one, "exec_cell", code="secret = 1"))
            other = await text_of(two, "exec_cell", code="'secret' in dir()")
            assert other.endswith("False\n") and handle_in(other) != mine
            assert await text_of(one, "exec_cell", code="secret", sandbox=mine) == "1\n"

    asyncio.run(main())


def test_a_sandboxs_token_opens_that_sandbox_alone(bridge, sandbox):
    sandbox.run("x = 'secret'; open('file', 'w').write(x)")

    async def main(own):
        async with connect(
            bridge, "http", "auto", credential=own.info["envdAccessToken"]
        ) as client:
            assert await text_of(client, "exec_cell", code="x") == "own\n"
            for other in (sandbox.id, "new"):
                result = await client.call_tool("exec_cell", {"code": "x", "sandbox": other})
                assert result.is_error and "only one sandbox" in result.content[0].text
            with pytest.raises(MCPError, match="only one sandbox"):
                await client.read_resource(f"cellbridge://{sandbox.id}/home/user/file")

    with bridge.create() as own:
        own.run("x = 'own'")
        before = bridge.sandbox_ids()
        asyncio.run(main(own))
        own.request("POST", f"/mcp?sandbox={sandbox.id}", request("ping")).expect(403)
        assert bridge.sandbox_ids() == before
        post(own, "pause").expect(200, 204)
        Conversation(bridge, own.id, own.headers).text("exec_cell", fails=True, code="1")
        assert state(own) == "paused"
    own.request("POST", "/mcp", request("ping")).expect(401)


def test_a_team_reaches_nothing_of_anothers(bridge):
    red, blue = new_team(bridge), new_team(bridge)
    ours, theirs = Conversation(red, "same-name"), Conversation(blue, "same-name")
    ours.text("write_file", path="secret", content="red", sandbox="same")
    ours.text("write_file", path="secret", content="red")
    (resource,) = ours.ask("resources/list")["result"]["resources"]
    sandbox_id = urlsplit(resource["uri"]).netloc

    assert theirs.ask("resources/list")["result"]["resources"] == []
    assert "not found" in theirs.ask("resources/read", uri=resource["uri"])["error"]["message"]
    for name in (None, "same", sandbox_id):
        theirs.text("read_file", fails=True, path="secret", sandbox=name)
    pinned = Conversation(blue, sandbox_id)
    assert "not found" in pinned.text("share_file", fails=True, path="secret")

    missing = b'{"type": "error", "name": "E", "value": "No module named \'x\'"}'
    known, unknown = (
        team.request("POST", f"/render?sandbox={sandbox_id}", missing).json["text"]
        for team in (red, blue)
    )
    assert "needs the sandbox" not in known and "needs the sandbox" in unknown

    shared = ours.text("share_file", path="secret")
    assert open_link(bridge, shared).body == b"red"
    revoke(red)
    open_link(bridge, shared).expect(401)


@pytest.mark.parametrize(("transport", "mode"), [("http", "legacy"), ("stdio", "auto")])
def test_a_file_that_a_cell_wrote_is_a_resource(bridge, transport, mode):
    async def main():
        async with connect(bridge, transport, mode) as client:
            assert (await client.list_resources()).resources == []
            code = "open('é 100%.docx', 'wb').write(b'\\0\\xff'); open('a.csv', 'w').write('π')"
            links = (await client.call_tool("exec_cell", {"code": code})).content[1:]
            uris = {link.name: link.uri for link in links}
            assert {
                file.name: file.uri for file in (await client.list_resources()).resources
            } == uris
            (report,) = (await client.read_resource(uris["é 100%.docx"])).contents
            assert base64.b64decode(report.blob) == b"\0\xff" and "word" in report.mime_type
            assert (await client.read_resource(uris["a.csv"])).contents[0].text == "π"
            folder = uris["a.csv"].removesuffix("a.csv")
            for wrong in (f"{folder}absent", folder, f"{folder}a.csv%00", "file:///etc/passwd"):
                with pytest.raises(MCPError):
                    await client.read_resource(wrong)

    asyncio.run(main())


@pytest.mark.full
def test_a_resource_may_be_16_mib_and_no_more(bridge):
    async def read(size):
        async with connect(bridge, "stdio", "auto") as client:
            code = f"open('large', 'wb').truncate({size})"
            link = (await client.call_tool("exec_cell", {"code": code})).content[1]
            try:
                return base64.b64decode((await client.read_resource(link.uri)).contents[0].blob)
            except MCPError as refusal:
                return refusal.message

    assert asyncio.run(read(2**24)) == bytes(2**24)
    assert "share_file" in asyncio.run(read(2**24 + 1))


def test_a_link_gives_one_file_until_it_expires_and_wakes_a_parked_sandbox(bridge, sandbox):
    talk = Conversation(bridge, sandbox.id)
    talk.text("write_file", path="a&b é.html", content="report")
    talk.text("write_file", path="other", content="private")
    brief = talk.text("share_file", path="other", expires_in_seconds=1)
    shared = talk.text("share_file", path="a&b é.html")
    post(sandbox, "park").expect(200, 204)
    reply = open_link(bridge, shared).expect(200)
    assert sandbox.id not in shared  # It would open the sandbox's ports.
    assert (reply.body, reply.headers["Content-Disposition"]) == (b"report", "attachment")

    open_link(bridge, re.sub(r"path=[^&]*", "path=/home/user/other", shared)).expect(401)
    open_link(bridge, shared.replace("expiration=", "expiration=1")).expect(401)
    wait_until(lambda: open_link(bridge, brief).status == 401, "the link to expire")
    assert "folder" in talk.text("share_file", fails=True, path=".")
    assert "absent" in talk.text("share_file", fails=True, path="absent")
    post(sandbox, "pause").expect(200, 204)
    assert open_link(bridge, shared).status != 200 and state(sandbox) == "paused"


def test_a_model_is_told_of_a_pause_that_was_still_being_stored(bridge, sandbox):
    talk = Conversation(bridge, sandbox.id)
    with ThreadPoolExecutor() as pool:
        for _ in range(30):
            pausing = pool.submit(post, sandbox, "pause")
            while state(sandbox) == "running" and not pausing.done():
                pass
            assert "had been paused" in talk.text("exec_cell", code="1")
            pausing.result().expect(204)


@pytest.mark.full
def test_only_a_sandbox_with_no_job_is_parked_and_its_model_is_told(bridge):
    jobs = {
        "process": "import subprocess; job = subprocess.Popen(['sleep', '600'])",
        "thread": "import threading, time\ndef work():\n"
        "    for _ in range(6000): sum(range(100_000)); time.sleep(0.02)\n"
        "threading.Thread(target=work, daemon=True).start()",
        "none": "import numpy; x = numpy.ones((200, 200)); x @ x",
    }
    sandboxes = {name: bridge.create(timeout=600) for name in jobs}
    for name, sandbox in sandboxes.items():
        Conversation(bridge, sandbox.id).text("exec_cell", code=jobs[name])
    Conversation(bridge, sandboxes["none"].id).text("exec_cell", code=":", language="bash")
    for sandbox in sandboxes.values():
        post(sandbox, "timeout", timeout=1).expect(204)
        wait_until(lambda s=sandbox: seconds_left(s) > 60, "its deadline to be put off")

    # It was the last to be looked at.
    idle = sandboxes.pop("none")
    wait_until(lambda: state(idle) != "running", "the idle one to be parked")
    assert [state(sandbox) for sandbox in sandboxes.values()] == ["running", "running"]
    assert "had been paused" in Conversation(bridge, idle.id).text("exec_cell", code="1")
    for sandbox in (idle, *sandboxes.values()):
        sandbox.kill()
