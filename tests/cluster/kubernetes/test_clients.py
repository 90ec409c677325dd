"""Every client, through the Service. Each new connection reaches whichever pod it picks."""

import asyncio
import os

import httpx
import pytest
from e2b import Volume
from e2b_code_interpreter import Sandbox
from playwright.sync_api import expect

import mcp_clients
from browser import browser  # noqa: F401
from cellbridge import CodeInterpreter
from harness import JS, NODE, run, wait_until
from jupyter_clients import V1, Channels
from kubernetes import PORTS_DOMAIN

pytestmark = pytest.mark.timeout(400)

# With three pods, the chance that all of so many connections reach the owner is one in 6,561.
CONNECTIONS = 8

JAVASCRIPT = """
import { Sandbox } from '@e2b/code-interpreter'
const box = await Sandbox.create('base')
await box.runCode('x = 40')
await box.files.write('n', '2')
await box.pause()
const again = await Sandbox.connect(box.sandboxId)
const { stdout } = await again.commands.run('cat n')
console.log((await again.runCode(`x + ${stdout}`)).text)
await again.kill()
"""


@pytest.fixture
def box(address):
    with Sandbox.create("base") as new:
        yield new


def test_e2bs_python_sdk(box):
    data = os.urandom(5 << 20)
    box.files.write("data", data)
    box.run_code("x = 42")
    box.pause()
    for _ in range(CONNECTIONS):
        again = Sandbox.connect(box.sandbox_id)
        assert again.run_code("x").text == "42"
        assert again.commands.run("wc -c < data").stdout == f"{len(data)}\n"
        assert box.sandbox_id in [row.sandbox_id for row in Sandbox.list().next_items()]
    assert again.files.read("data", format="bytes") == data


def test_volumes_snapshots_and_root_need_no_more_privilege(address):
    volume = Volume.create("shared")
    volume.write_file("/n", "42")
    with Sandbox.create("base", volume_mounts={"/mnt/v": volume}) as box:
        changes = "cp /mnt/v/n /srv/n && echo 7 > /mnt/v/m && chown 5:5 /srv/n && rm -r /etc/skel"
        box.commands.run(changes, user="root")
        assert volume.read_file("/m") == "7\n"
        snapshot = box.create_snapshot().snapshot_id
    for _ in range(3):
        with Sandbox.create(snapshot) as copy:
            seen = copy.commands.run("stat -c %u /srv/n; cat /srv/n; ! test -e /etc/skel")
            assert seen.stdout == "5\n42"


def test_e2bs_javascript_sdk(address):
    done = run(NODE, "--input-type=module", input=JAVASCRIPT, cwd=JS, env=address.env)
    assert done.stdout == "42\n"


def test_our_client(address):
    with CodeInterpreter(template="base") as sandbox:
        sandbox.notebook.exec_cell("x = 42")
        sandbox.hibernate()
        sandbox.resume()
        assert sandbox.notebook.exec_cell("x").text == "42"


def test_the_command_line(address, tmp_path):
    (tmp_path / "n").write_text("42")
    name = address.cli("create", "--template", "base").stdout.strip()
    address.cli("cp", tmp_path / "n", f"{name}:")
    address.cli("exec", "-s", name, "-c", "x = int(open('n').read())")
    fork = address.cli("fork", name).stdout.strip()
    for each in (name, fork):
        assert each in address.cli("list").stdout
        assert address.cli("exec", "-s", each, "-c", "x").stdout == "42\n"
        assert address.cli("shell", each, "-c", "cat n").stdout == "42"
        address.cli("kill", each)
    assert not {name, fork} & address.sandbox_ids()


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_mcp(address, mode):
    async def call(code):
        query = f"?sandbox=lab-{mode}&template=base"
        async with mcp_clients.connect(address, "http", mode, query) as client:
            return await mcp_clients.text_of(client, "exec_cell", code=code)

    asyncio.run(call("calls = 0"))
    for count in range(1, CONNECTIONS):
        assert asyncio.run(call("calls += 1; calls")).strip() == str(count)


def test_the_gateways_websockets(address):
    wanted = {"name": "python3", "env": {"KERNEL_TEMPLATE": "base"}}
    kernel = address.request("POST", "/api/kernels", wanted).expect(201).json["id"]
    for count in range(CONNECTIONS):
        assert kernel in [row["id"] for row in address.request("GET", "/api/kernels").json]
        with Channels(address, kernel, V1 if count % 2 else None) as channels:
            assert channels.text("(calls := globals().get('calls', -1) + 1)") == str(count)
    address.request("DELETE", f"/api/kernels/{kernel}").expect(204)


def test_ports(address, box):
    box.files.write("page", "served")
    box.commands.run("python -m http.server 8000", background=True)
    host = {"Host": box.get_host(8000), "X-API-Key": None}
    assert host["Host"] == f"8000-{box.sandbox_id}.{PORTS_DOMAIN}"
    token = host | {"E2B-Traffic-Access-Token": box.traffic_access_token}
    wait_until(lambda: address.request("GET", "/page", None, token).status == 200, "the server")
    for _ in range(CONNECTIONS):
        assert address.request("GET", "/page", None, token).body == b"served"
        address.request("GET", "/page", None, host).expect(403)


def test_signed_urls(box):
    for count in range(CONNECTIONS):
        httpx.post(box.upload_url("signed"), files={"file": b"%d" % count}).raise_for_status()
        link = box.download_url("signed")
        assert httpx.get(link).text == str(count)
        assert httpx.get(link.replace("=signed", "=other")).status_code >= 400


def test_the_console(address, browser):  # noqa: F811
    with address.create() as sandbox, browser.new_context() as context:
        sandbox.run("x = 6")
        page = context.new_page()
        page.goto(f"{address.url}/console#{sandbox.path}")
        page.get_by_label("API key").fill(address.api_key)
        page.get_by_role("button", name="Sign in", exact=True).click()
        page.get_by_label("Code").fill("x * 7")
        page.get_by_label("Code").press("Shift+Enter")
        expect(page.locator(".outputs").last).to_have_text("42", timeout=60_000)
