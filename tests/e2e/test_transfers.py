"""/files at the level of bytes: bodies that break off or are malformed, and memory."""

import gzip
import hashlib
import http.client
import json

import pytest

from harness import wait_until
from host import process_status, status_field

FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


def part(content, disposition='name="file"; filename="kept"'):
    return f"--edge\r\nContent-Disposition: form-data; {disposition}\r\n\r\n{content}\r\n".encode()


def begin_upload(sandbox, path, length):
    connection = http.client.HTTPConnection("127.0.0.1", sandbox.bridge.port, timeout=100)
    connection.putrequest("POST", f"/files?path={path}")
    for name, value in (sandbox.headers | {"Content-Length": length}).items():
        if value:
            connection.putheader(name, value)
    connection.endheaders()
    return connection


def init_threads(sandbox):
    return sandbox.value("len(os.listdir('/proc/1/task'))", "import os")


@pytest.fixture
def kept(sandbox):
    """Checks afterwards that the test left the file `kept`, and its folder, as they were."""
    sandbox.request("POST", "/files?path=kept", b"old").expect(200)
    before = sandbox.shell("ls -A")
    yield
    assert sandbox.request("GET", "/files?path=kept").body == b"old"
    assert sandbox.shell("ls -A") == before


def test_an_upload_that_breaks_off_leaves_the_old_file(sandbox, kept):
    sandbox.run("1")
    idle = init_threads(sandbox)
    connection = begin_upload(sandbox, "kept", 20_000_000)
    connection.send(bytes(10_000_000))
    wait_until(lambda: init_threads(sandbox) > idle, "the upload to begin")
    assert sandbox.request("GET", "/files?path=kept").body == b"old"
    connection.close()
    wait_until(lambda: init_threads(sandbox) <= idle, "the upload to end")


def test_a_malformed_body_is_refused_by_name(sandbox, kept):
    packed = gzip.compress(bytes(1_000_000))
    gzipped = {"Content-Encoding": "gzip"}
    for query, body, headers, cause in [
        ("path=kept", packed[:-4], gzipped, "cut short"),
        ("path=kept", packed[:-8] + bytes(8), gzipped, "not valid gzip"),
        ("path=kept", b"x", {"Content-Encoding": "br"}, "br is not supported"),
        ("path=kept", b"x", {"X-Metadata-" + "k" * 300: "v"}, "metadata is too large"),
        ("path=kept&executable=yes", b"x", {}, "executable must be true or false"),
        ("", b"x", {}, "?path="),
        ("", part("new"), FORM, "closing boundary"),
        ("", part("new"), {"Content-Type": "multipart/form-data"}, "needs a boundary"),
        ("", part("new", 'name="file"') + b"--edge--", FORM, "filename"),
        ("", part("new") + part("x", 'name="other"') + b"--edge--", FORM, "'other'"),
        ("path=kept", part("one") + part("two") + b"--edge--", FORM, "several files"),
    ]:
        reply = sandbox.request("POST", f"/files?{query}", body, headers).expect(400)
        assert cause in reply.json["message"]


def test_a_gzipped_form_of_several_members_is_understood(sandbox):
    body = gzip.compress(part("first\r\n--edg")) + gzip.compress(b"--edge--\r\n")
    sandbox.request("POST", "/files", body, FORM | {"Content-Encoding": "gzip"}).expect(200)
    assert sandbox.request("GET", "/files?path=kept").body == b"first\r\n--edg"


def test_a_token_opens_only_its_own_sandbox(bridge, sandbox):
    with bridge.create() as other:
        foreign = {"X-Access-Token": other.headers["X-Access-Token"]}
        sandbox.request("GET", "/files?path=/etc/passwd", None, foreign).expect(401)
        sandbox.request("POST", "/files?path=x", b"x", foreign).expect(401)
        sandbox.request("POST", "/process.Process/List", {}, foreign).expect(401)


@pytest.mark.unsanitized
def test_a_large_transfer_leaves_the_bridge_and_init_small(start_bridge):
    bridge = start_bridge("--preload", "none")
    sandbox = bridge.create(templateID="base")
    block, count = hashlib.shake_128(b"seed").digest(2**20), 256
    before = process_status(bridge.process.pid, "VmHWM")
    connection = begin_upload(sandbox, "big", len(block) * count)
    for _ in range(count):
        connection.send(block)
    assert json.load(connection.getresponse())[0]["name"] == "big"
    connection.close()
    connection, response = bridge.open("GET", "/files?path=big", None, sandbox.headers)
    assert response.length == len(block) * count
    assert all(response.read(len(block)) == block for _ in range(count))
    connection.close()
    assert process_status(bridge.process.pid, "VmHWM") - before < 16 * 1024
    assert status_field(sandbox.shell("cat /proc/1/status")[1], "VmHWM") < 16 * 1024
