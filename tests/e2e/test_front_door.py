"""What slow, large and foreign requests get from a running bridge. tests/unit/http_test.c has the
cases that need no clock."""

import contextlib
import socket

import pytest


def dial(bridge):
    return socket.create_connection(("127.0.0.1", bridge.port), timeout=60)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(65536), b""))


def test_a_foreign_page_is_refused_even_with_the_key(bridge, start_bridge):
    page = {"Origin": "https://page.example"}
    rebound = {
        "Origin": f"http://page.example:{bridge.port}",
        "Host": f"page.example:{bridge.port}",
    }
    for headers in (page, rebound):
        refusal = bridge.request("GET", "/v2/sandboxes", None, headers).expect(403)
        assert "--allow-origin" in refusal.json["message"]
    bridge.request("GET", "/v2/sandboxes", None, {"Origin": bridge.url}).expect(200)
    allowing = start_bridge("--allow-origin", page["Origin"])
    allowing.request("GET", "/v2/sandboxes", None, page).expect(200)


def test_a_huge_body_with_no_key_is_refused_before_it_is_sent(bridge):
    with dial(bridge) as connection:
        connection.sendall(b"POST /sandboxes HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n")
        assert read_to_end(connection).startswith(b"HTTP/1.1 401")


def test_a_crowd_of_silent_clients_makes_way_for_one_with_work(start_bridge):
    bridge = start_bridge(wrapper=("prlimit", "--nofile=400:400"))
    with contextlib.ExitStack() as stack:
        crowd = [stack.enter_context(dial(bridge)) for _ in range(500)]
        bridge.request("GET", "/v2/sandboxes").expect(200)
        assert crowd[0].recv(1) == b""
        crowd[-1].sendall(b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert read_to_end(crowd[-1]).startswith(b"HTTP/1.1 20")


@pytest.mark.full
def test_slow_headers_and_silent_connections_meet_their_deadline(bridge):
    with dial(bridge) as silent, dial(bridge) as slow:
        slow.sendall(b"GET /health HTTP/1.1\r\n")
        slow.settimeout(0.5)
        answer = b""
        for _ in range(120):
            slow.sendall(b"Still: here\r\n")
            with contextlib.suppress(TimeoutError):
                answer = read_to_end(slow)
                break
        assert answer.startswith(b"HTTP/1.1 408") and b"headers took too long" in answer
        assert read_to_end(silent) == b""
