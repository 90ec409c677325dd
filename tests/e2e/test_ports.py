"""Servers inside a sandbox, reached at PORT-ID.domain."""

import hashlib
import http.client
import json
import os
import random
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest
from e2b import Sandbox
from websockets.sync.client import connect

from browser import browser  # noqa: F401
from harness import wait_until
from host import sockets
from lifetime_helpers import post
from lying_init import JSON, frame

PORT = 8123
TRAFFIC = "E2B-Traffic-Access-Token"

SERVER = r"""
import base64, hashlib, http.server, json, threading, urllib.parse

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        path, _, query = self.path.partition("?")
        if path == "/raw":
            self.wfile.write(urllib.parse.unquote_to_bytes(query))
        elif path == "/many-headers":
            self.wfile.write(b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 300 + b"\r\n")
        elif path == "/endless":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            try:
                while True:
                    self.wfile.write(bytes(65536))
            except OSError:
                hung_up.set()
        elif path == "/socket":
            self.echo_one_message()
        else:
            self.answer({"target": self.path, "headers": dict(self.headers)})

    do_HEAD = do_GET

    def do_PUT(self):
        if "Content-Length" in self.headers:
            body = self.rfile.read(int(self.headers["Content-Length"]))
        else:
            pieces = []
            while size := int(self.rfile.readline(), 16):
                pieces.append(self.rfile.read(size + 2)[:-2])
            self.rfile.readline()
            body = b"".join(pieces)
        self.answer(hashlib.sha256(body).hexdigest())

    def answer(self, value):
        body = json.dumps(value).encode()
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body))

    def echo_one_message(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        proof = base64.b64encode(hashlib.sha1(key.encode()).digest())
        head = b"HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
        self.wfile.write(head + b"Sec-WebSocket-Accept: %s\r\n\r\n\x81\x05hello" % proof)
        size = self.rfile.read(2)[1] & 127
        mask = self.rfile.read(4)
        text = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(size)))
        self.wfile.write(bytes([0x81, size]) + text.upper())

hung_up = threading.Event()
server = http.server.ThreadingHTTPServer(("127.0.0.1", 8123), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
"""


@pytest.fixture(scope="module")
def site(bridge):
    with bridge.create() as sandbox:
        sandbox.run(SERVER)
        yield sandbox


def host(sandbox, port=PORT):
    return f"{port}-{sandbox.id}.{sandbox.info['domain']}"


def visit(sandbox, method="GET", path="/", body=None, headers=None, port=PORT):
    headers = {"Host": host(sandbox, port), "X-API-Key": None} | (headers or {})
    return sandbox.bridge.request(method, path, body, headers)


def raw(answer):
    return "/raw?" + "".join(f"%{byte:02x}" for byte in answer)


def test_the_sdks_host_name_is_under_localhost(site, bridge_env):
    name = Sandbox.connect(site.id).get_host(PORT)
    assert name == f"{PORT}-{site.id}.sandbox.localhost:{site.bridge.port}"
    assert visit(site, headers={"Host": name.upper()}).expect(200).json["target"] == "/"


def test_the_request_arrives_as_sent_but_for_the_bridges_secrets(site):
    secrets = site.headers | {"X-API-Key": site.bridge.api_key}
    own = {"Authorization": "Bearer the-apps-own", "Cookie": "a=b", "Origin": "https://a.example"}
    seen = visit(site, path="//a%2Fb/../c?x=1+%26", headers=secrets | own).expect(200).json
    assert seen["target"].endswith("/a%2Fb/../c?x=1+%26")
    assert own.items() <= seen["headers"].items() and seen["headers"]["Host"] == host(site)
    assert not {"X-API-Key", "X-Access-Token", TRAFFIC} & set(seen["headers"])


def test_no_route_of_the_api_is_served_at_a_port(site):
    seen = visit(site, path="/v2/sandboxes", headers={"X-API-Key": site.bridge.api_key})
    assert seen.json["target"] == "/v2/sandboxes"


@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_upload_arrives_whole(site, chunked):
    data = random.Random(1).randbytes(20 << 20)
    reply = visit(site, "PUT", body=iter([data[:5], data[5:]]) if chunked else data)
    assert reply.json == hashlib.sha256(data).hexdigest()


def test_an_endless_answer_streams_and_ends_with_the_client(site):
    connection, response = site.bridge.open("GET", "/endless", None, {"Host": host(site)})
    assert response.read(10 << 20) == bytes(10 << 20)
    response.close()
    connection.close()
    assert site.value("hung_up.wait(60)")


def test_a_websocket_passes_both_ways(site):
    with (
        socket.create_connection(("127.0.0.1", site.bridge.port)) as to_bridge,
        connect(f"ws://{host(site)}/socket", sock=to_bridge) as websocket,
    ):
        assert websocket.recv(60) == "hello"
        websocket.send("back")
        assert websocket.recv(60) == "BACK"


def test_answers_of_every_shape_leave_the_connection_fit_for_the_next(site):
    ok = b"HTTP/1.1 200 OK\r\n"
    second = ok + b"Content-Length: 8\r\n\r\nsmuggled"
    cases = [
        ("GET", ok + b"Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\nT: x\r\n\r\n", 200, b"ab"),
        ("GET", ok + b"Empty:\r\n\r\nuntil close", 200, b"until close"),
        ("GET", b"HTTP/1.1 100 Continue\r\n\r\n" + ok + b"Content-Length: 1\r\n\r\na", 200, b"a"),
        ("GET", ok + b"Content-Length: 2\r\n\r\nab" + second, 200, b"ab"),
        ("GET", b"HTTP/1.1 204 No Content\r\n\r\n" + second, 204, b""),
        ("GET", b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", 304, b""),
        ("HEAD", ok + b"Content-Length: 8\r\n\r\nsmuggled", 200, b""),
        ("HEAD", ok + b"Transfer-Encoding: chunked\r\n\r\n", 200, b""),
        ("GET", b"HTTP/1.1 404 Gone\r\nContent-Length: 4\r\n\r\nlast", 404, b"last"),
    ]
    connection = http.client.HTTPConnection("127.0.0.1", site.bridge.port, timeout=60)
    for method, answer, status, body in cases:
        connection.request(method, raw(answer), headers={"Host": host(site)})
        response = connection.getresponse()
        assert (response.status, response.read(), response.will_close) == (status, body, False)
    connection.close()


def test_orders_to_a_proxy_in_front_are_removed(site):
    answer = b"HTTP/1.1 200 OK\r\nx-accel-redirect: /in\r\nSet-Cookie: a\r\nSet-Cookie: b\r\n\r\n"
    headers = visit(site, path=raw(answer)).headers
    assert headers.get_all("Set-Cookie") == ["a", "b"] and "X-Accel-Redirect" not in headers


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        (raw(b"SSH-2.0\r\n"), "not HTTP"),
        (raw(b""), "closed the connection"),
        (raw(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n"), "not HTTP"),
        (raw(b"HTTP/1.1 101 OK\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n"), "being asked"),
        (raw(b"HTTP/1.1 100 Continue\r\n\r\n" * 50), "headers"),
        ("/many-headers", "200 headers"),
    ],
    ids=["other protocol", "silence", "two lengths", "upgrade", "endless interim", "headers"],
)
def test_a_bad_answer_is_a_502_with_the_cause(site, path, cause):
    assert cause in visit(site, path=path).expect(502).json["message"]


def test_an_answer_that_breaks_off_does_not_pass_for_whole(site):
    with pytest.raises(http.client.IncompleteRead):
        visit(site, path=raw(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"))


def test_a_closed_port_and_a_gone_sandbox_are_told_apart(site, bridge):
    closed = visit(site, port=bridge.port).expect(502).json
    assert "port is not open" in closed["message"] and closed["port"] == bridge.port
    assert "65535" in visit(site, port=70000).expect(400).json["message"]
    gone = bridge.create()
    gone.kill()
    assert "was not found" in visit(gone).expect(502).json["message"]


RAW_SERVER = """
import socket, threading

def serve(listener, talk):
    while True:
        with listener.accept()[0] as connection:
            talk(connection)

def listen(host, port, talk):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host, port), family=family)
    threading.Thread(target=serve, args=(listener, talk), daemon=True).start()

def speak_first(connection):
    connection.sendall(b"HTTP/1.0 200 OK\\r\\n\\r\\nunasked")
    connection.shutdown(socket.SHUT_WR)
    heard.append(connection.makefile("rb").read())

heard = []
"""


@contextmanager
def dialled(sandbox, port):
    """A connection to the port, from init as the server gets it."""
    directory = os.open(sockets(sandbox), os.O_PATH)
    with socket.socket(socket.AF_UNIX) as stream:
        stream.connect(f"/proc/self/fd/{directory}/init.sock")
        os.close(directory)
        stream.sendall(frame(JSON, json.dumps({"op": "dial", "port": port}).encode()))
        assert stream.recv(10, socket.MSG_WAITALL) == frame(JSON, b"{}")
        stream.settimeout(60)
        yield stream


def test_a_server_on_ipv6_that_speaks_first_loses_no_byte(site):
    site.run(RAW_SERVER + "listen('::1', 8124, speak_first)")
    assert {visit(site, port=8124).expect(200).body for _ in range(20)} == {b"unasked"}


def test_either_side_may_close_its_half_first(site):
    site.run(RAW_SERVER + "listen('127.0.0.1', 8125, speak_first)")
    with dialled(site, 8125) as stream:
        assert stream.makefile("rb").read().endswith(b"unasked")
        stream.sendall(b"after the end")
    wait_until(lambda: site.value("b'after the end' in heard"))

    site.run("listen('127.0.0.1', 8126, lambda c: c.sendall(c.makefile('rb').read()[::-1]))")
    data = random.Random(2).randbytes(5 << 20)
    with dialled(site, 8126) as stream:
        stream.sendall(data)
        stream.shutdown(socket.SHUT_WR)
        assert stream.makefile("rb").read() == data[::-1]


@pytest.mark.full
@pytest.mark.namespaces
def test_a_listener_that_never_accepts_times_out_and_holds_up_no_other(site):
    site.run(
        "import socket; deaf = socket.create_server(('127.0.0.1', 8127), backlog=0)\n"
        "waiting = socket.create_connection(('127.0.0.1', 8127))"
    )
    with ThreadPoolExecutor() as pool:
        stuck = pool.submit(visit, site, port=8127)
        visit(site).expect(200)
        assert "port is not open" in stuck.result().expect(502).json["message"]


def test_connections_need_no_share_of_the_process_limit(start_bridge):
    sandbox = start_bridge("--max-processes", "64").create()
    sandbox.run(RAW_SERVER + "listen('127.0.0.1', 8123, speak_first)")
    fill = """
quiet = socket.create_server(("127.0.0.1", 8124), backlog=200)
def fill():
    try:
        for _ in range(200):
            threading.Thread(target=threading.Event().wait, daemon=True).start()
    except RuntimeError:
        return "full"
"""
    assert sandbox.value("fill()", fill) == "full"
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(dialled(sandbox, 8124))
        assert visit(sandbox).expect(200).body == b"unasked"


@pytest.mark.parametrize("auto_resume", [False, True])
def test_a_paused_sandbox_wakes_for_a_visit_only_if_it_may(bridge, auto_resume):
    with bridge.create(autoPause=True, autoResume={"enabled": auto_resume}) as sandbox:
        sandbox.run(SERVER)
        post(sandbox, "pause").expect(204)
        visit(sandbox).expect(200 if auto_resume else 502)


@pytest.mark.parametrize(
    ("options", "public", "is_open"),
    [
        ((), False, False),
        (("--domain", "d.example"), None, False),
        (("--domain", "d.example"), True, True),
    ],
)
def test_who_needs_the_traffic_token(start_bridge, options, public, is_open):
    bridge = start_bridge(*options)
    sandbox = bridge.create(network={} if public is None else {"allowPublicTraffic": public})
    sandbox.run(SERVER)
    others = bridge.create().info["trafficAccessToken"]
    visit(sandbox).expect(200 if is_open else 403)
    visit(sandbox, headers={TRAFFIC: others}).expect(200 if is_open else 403)
    visit(sandbox, headers={TRAFFIC: sandbox.info["trafficAccessToken"]}).expect(200)


@pytest.mark.full
def test_a_sandboxs_page_cannot_drive_the_api_even_with_the_key(site, browser):  # noqa: F811
    attempt = """async ([url, key]) => {
        const body = JSON.stringify({env: {KERNEL_SANDBOX: location.host.split(/[-.]/)[1]}});
        await fetch(`${url}/api/kernels?token=${key}`, {method: "POST", mode: "no-cors", body});
    }"""
    contexts = site.request("GET", "/contexts").json
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"http://{host(site)}/")
        assert host(site) in page.content()
        with page.expect_response("**/api/kernels*") as answered:
            page.evaluate(attempt, [site.bridge.url, site.bridge.api_key])
        assert answered.value.status == 403
    assert len(site.request("GET", "/contexts").json) == len(contexts)
