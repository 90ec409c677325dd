"""packaging/nginx.conf, in real nginx."""

import asyncio
import hashlib
import json
import random
import signal
import ssl
import threading
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect

import harness
from cellbridge import AsyncCodeInterpreter, CodeInterpreter
from harness import free_port, wait_until
from supervised import wait_for
from tls_front import nginx

pytestmark = pytest.mark.full


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    url = f"https://localhost:{port}"
    with (
        harness.Bridge() as bridge,
        nginx(folder, port, bridge),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("SSL_CERT_FILE", str(folder / "fullchain.pem"))
        patch.setenv("CELLBRIDGE_URL", url)
        patch.setenv("CELLBRIDGE_API_KEY", bridge.api_key)
        yield SimpleNamespace(bridge=bridge, url=url, folder=folder)


def test_output_streams_and_outlasts_a_restart_of_the_bridge(front):
    code = f"print(1)\n{wait_for('go')}print(2)"
    with CodeInterpreter() as sandbox:

        def come_back():
            front.bridge.start()
            sandbox.filesystem.write("go", "")

        restart = threading.Thread(target=come_back)

        def on_stdout(text):
            if text == "1\n":
                front.bridge.signal(signal.SIGKILL)
                restart.start()

        execution = sandbox.notebook.exec_cell(code, on_stdout=on_stdout, timeout=60)
        restart.join()
    assert (execution.stdout, execution.error) == ("1\n2\n", None)


def test_a_large_file_goes_up_and_down(front, tmp_path):
    content = random.Random(1).randbytes(1_000_000) * 200
    (tmp_path / "big").write_bytes(content)

    async def main():
        async with AsyncCodeInterpreter() as sandbox:
            front.bridge.cli("cp", "--url", front.url, tmp_path / "big", f"{sandbox.id}:")
            checksum = (await sandbox.commands.run("md5sum big")).stdout
            assert checksum.startswith(hashlib.md5(content).hexdigest())
            assert await sandbox.filesystem.read_bytes("big") == content

    asyncio.run(main())


def test_a_kernel_answers_over_websocket_and_its_token_is_not_logged(front):
    key = front.bridge.api_key
    kernel = front.bridge.request("POST", "/api/kernels", {}).expect(201).json["id"]
    url = f"{front.url.replace('https', 'wss')}/api/kernels/{kernel}/channels?token={key}"
    header = {"msg_id": "1", "msg_type": "execute_request", "session": "s", "version": "5.3"}
    message = {"channel": "shell", "header": header, "parent_header": {}, "metadata": {}}
    with connect(url, ssl=ssl.create_default_context(), proxy=None) as channels:
        channels.send(json.dumps(message | {"content": {"code": "6 * 7"}}))
        result = next(m for m in map(json.loads, channels) if m["msg_type"] == "execute_result")
    assert result["content"]["data"]["text/plain"] == "42"

    log = front.folder / "cellbridge.log"
    wait_until(lambda: "/channels" in log.read_text())
    assert key not in log.read_text()
