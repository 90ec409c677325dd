"""packaging/nginx.conf, in real nginx."""

import asyncio
import hashlib
import json
import random
import signal
import socket
import ssl
import subprocess
import threading
from types import SimpleNamespace

import pytest
from websockets.sync.client import connect

import harness
from cellbridge import AsyncCodeInterpreter, CodeInterpreter
from harness import ROOT, free_port, wait_until
from supervised import wait_for

pytestmark = pytest.mark.full

# nginx may not write its temporary files, so a body that it tried to buffer would fail.
MAIN_CONFIGURATION = """
daemon off; pid {folder}/nginx.pid; error_log {folder}/error.log;
events {{}}
http {{
    client_body_temp_path {folder}/none; proxy_temp_path {folder}/none;
    fastcgi_temp_path {folder}/none; uwsgi_temp_path {folder}/none; scgi_temp_path {folder}/none;
    include {folder}/site.conf;
}}
"""


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def write_configuration(folder, port, bridge_port):
    certificate = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=DNS:localhost"
    )
    files = ["-keyout", folder / "key.pem", "-out", folder / "fullchain.pem"]
    subprocess.run(["openssl", *certificate.split(), *files], check=True, capture_output=True)
    site = (ROOT / "packaging/nginx.conf").read_text()
    for shipped, ours in {
        "127.0.0.1:49980": f"127.0.0.1:{bridge_port}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/cellbridge": str(folder),
        "/var/log/nginx": str(folder),
    }.items():
        assert shipped in site
        site = site.replace(shipped, ours)
    (folder / "site.conf").write_text(site)
    (folder / "nginx.conf").write_text(MAIN_CONFIGURATION.format(folder=folder))


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    with harness.Bridge() as bridge, pytest.MonkeyPatch.context() as patch:
        write_configuration(folder, port, bridge.port)
        command = ["/usr/sbin/nginx", "-e", folder / "error.log", "-c", folder / "nginx.conf"]
        with subprocess.Popen(command) as nginx:
            try:
                wait_until(lambda: is_listening(port) or nginx.poll() is not None, "nginx")
                (folder / "none").chmod(0)
                url = f"https://localhost:{port}"
                patch.setenv("SSL_CERT_FILE", str(folder / "fullchain.pem"))
                patch.setenv("CELLBRIDGE_URL", url)
                patch.setenv("CELLBRIDGE_API_KEY", bridge.api_key)
                yield SimpleNamespace(bridge=bridge, url=url, folder=folder)
            finally:
                nginx.terminate()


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
