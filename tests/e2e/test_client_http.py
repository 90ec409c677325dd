"""The Python client behind proxies, and with servers that frame their replies in other ways."""

import asyncio
import contextlib
import os
import select
import socket
import socketserver
import ssl
import threading

import pytest

import cellbridge
from cellbridge import AsyncBridge, AsyncCodeInterpreter, Bridge, CodeInterpreter
from cellbridge._io import tls_context
from cellbridge._settings import find_address
from harness import run

# No resolver knows this name, so only a proxy of these tests can reach it.
HOST = "bridge.invalid"


@pytest.fixture(autouse=True)
def no_other_proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)


@pytest.fixture
def serve():
    """Calls a function with each connection to a new port, and returns the port."""

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

    with contextlib.ExitStack() as stack:

        def start(handle):
            server = Server(("127.0.0.1", 0), lambda connection, *_: handle(connection))
            stack.enter_context(server)
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            stack.callback(server.shutdown)
            return server.server_address[1]

        yield start


def splice(caller, port, edit=bytes):
    with socket.create_connection(("127.0.0.1", port)) as onward, contextlib.suppress(OSError):
        while True:
            ready = select.select([caller, onward], [], [])[0][0]
            if not (data := ready.recv(65536)):
                return
            onward.sendall(edit(data)) if ready is caller else caller.sendall(data)


def six_times_seven(is_async, **options):
    async def main():
        async with AsyncCodeInterpreter(**options) as sandbox:
            return (await sandbox.notebook.exec_cell("6 * 7")).text

    if is_async:
        return asyncio.run(main())
    with CodeInterpreter(**options) as sandbox:
        return sandbox.notebook.exec_cell("6 * 7").text


both_clients = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@both_clients
def test_http_goes_through_the_proxy(bridge, serve, monkeypatch, is_async):
    seen = []

    def pass_on(data):
        seen.append(data)
        return data.replace(f" http://{HOST}:81/".encode(), b" /")

    port = serve(lambda caller: splice(caller, bridge.port, pass_on))
    monkeypatch.setenv("HTTP_PROXY", f"http://me:p%40ss@127.0.0.1:{port}")
    assert six_times_seven(is_async, url=f"http://{HOST}:81", api_key=bridge.api_key) == "42"
    (cell,) = (data for data in seen if data.startswith(f"POST http://{HOST}:81/execute".encode()))
    assert b"\r\nProxy-Authorization: Basic bWU6cEBzcw==\r\n" in cell


@pytest.fixture
def tls_port(bridge, serve, tmp_path, monkeypatch):
    """The bridge behind TLS, with a certificate for HOST that the client trusts."""
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    names = ["-subj", f"/CN={HOST}", "-addext", f"subjectAltName=DNS:{HOST}"]
    run("openssl", *request.split(), *names, "-keyout", key, "-out", certificate)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)

    def terminate(caller):
        with contextlib.suppress(OSError), context.wrap_socket(caller, server_side=True) as secure:
            splice(secure, bridge.port)

    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    tls_context.cache_clear()
    yield serve(terminate)
    tls_context.cache_clear()


@both_clients
def test_https_goes_through_a_tunnel(bridge, serve, tls_port, monkeypatch, is_async):
    seen = []

    def tunnel(caller):
        seen.append(caller.recv(65536))
        caller.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        splice(caller, tls_port, lambda data: seen.append(data) or data)

    monkeypatch.setenv("https_proxy", f"127.0.0.1:{serve(tunnel)}")
    assert six_times_seven(is_async, url=f"https://{HOST}", api_key=bridge.api_key) == "42"
    assert seen[0].startswith(f"CONNECT {HOST}:443 ".encode())
    assert bridge.api_key.encode() not in b"".join(seen)
    with pytest.raises(cellbridge.BridgeUnavailableError, match="certificate"):
        six_times_seven(is_async, url="https://other.invalid", api_key=bridge.api_key)


def answer_with(reply):
    return lambda caller: caller.recv(65536) and caller.sendall(reply)


def test_a_proxy_that_is_of_no_use_is_named(serve, monkeypatch):
    port = serve(answer_with(b"HTTP/1.1 407 Login\r\nContent-Length: 0\r\n\r\n"))
    monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{port}")
    with pytest.raises(cellbridge.BridgeUnavailableError, match=f"proxy 127.0.0.1:{port}.* 407"):
        Bridge(url=f"https://{HOST}", api_key="key").list_sandboxes()
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{port}")
    with pytest.raises(cellbridge.InvalidRequestError, match="NO_PROXY"):
        Bridge(url=f"https://{HOST}", api_key="key")


def test_the_proxy_sees_nothing_of_a_bridge_on_loopback_or_in_no_proxy(bridge, serve, monkeypatch):
    callers = []
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{serve(callers.append)}")
    Bridge(url=bridge.url, api_key=bridge.api_key).list_sandboxes()

    monkeypatch.setenv("NO_PROXY", "other.invalid, .invalid")
    resolve = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: resolve("127.0.0.1", *rest))
    Bridge(url=f"http://{HOST}:{bridge.port}", api_key=bridge.api_key).list_sandboxes()
    assert callers == []


@pytest.mark.parametrize(
    ("host", "no_proxy", "is_direct"),
    [
        ("192.0.2.7:81", "a.invalid, 192.0.2.0/24", True),
        ("192.0.2.7:81", "192.0.3.0/24", False),
        (HOST, "*", True),
        (HOST, "ridge.invalid", False),
        ("[::1]:81", "", True),
        ("LocalHost:81", "", True),
    ],
)
def test_which_addresses_are_reached_directly(monkeypatch, host, no_proxy, is_direct):
    monkeypatch.setenv("HTTP_PROXY", "http://127.0.0.1:1")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (find_address(f"http://{host}", "key").proxy is None) == is_direct


def snapshot_ids(is_async, port):
    options = {"url": f"http://127.0.0.1:{port}", "api_key": "key"}
    if is_async:
        return [row.id for row in asyncio.run(AsyncBridge(**options).list_snapshots())]
    return [row.id for row in Bridge(**options).list_snapshots()]


ROWS = b'[{"snapshotID": "a", "names": []}]'


@both_clients
@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.0 200 OK\r\n\r\n" + ROWS,
        b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + ROWS,
        b"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\n\r\n" + ROWS,
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: Chunked\r\n\r\n22\r\n%b\r\n0\r\n\r\n" % ROWS,
    ],
    ids=["1.0", "close", "early hints", "chunked"],
)
def test_a_body_is_read_whole_in_any_framing(serve, reply, is_async):
    assert snapshot_ids(is_async, serve(answer_with(reply))) == ["a"]


@both_clients
@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (b"SSH-2.0\r\n\r\n", "not HTTP"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: many\r\n\r\n", "not HTTP"),
        (b"", "closed the connection"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + ROWS, "closed the connection"),
    ],
    ids=["ssh", "bad length", "nothing", "cut short"],
)
def test_a_broken_reply_is_an_error(serve, reply, cause, is_async):
    with pytest.raises(cellbridge.BridgeUnavailableError, match=cause):
        snapshot_ids(is_async, serve(answer_with(reply)))
