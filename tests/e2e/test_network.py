"""The network policy, in a private world of two network namespaces: a host, and its outside.

No packet can leave the two, and each of their addresses has a listener of this test behind it.
"""

import contextlib
import ctypes
import os
import socket
import subprocess
import threading

import pytest

import harness
from lifetime_helpers import post

pytestmark = pytest.mark.full

PUBLIC = "203.0.113.10"
OTHER_PUBLIC = "203.0.113.20"
PRIVATE = "192.168.77.10"
HOST = "203.0.113.1"
HOST_LOOPBACK = "10.0.2.2"
IPV6 = "2001:db8::10"
PORT = 8080
CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def new_network():
    """Moves this thread into an empty network namespace for a while."""
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(CLONE_NEWNET) == 0, "these tests need root"
        try:
            ip("link set lo up")
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def greet(listener):
    with contextlib.suppress(OSError):
        while True:
            with listener.accept()[0] as connection:
                connection.sendall(b"hello")


def resolve(server):
    """Answers every question with PUBLIC."""
    while (received := server.recvfrom(512))[0]:
        query, asker = received
        question = query[12 : query.index(0, 12) + 5]
        answer = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(PUBLIC)
        server.sendto(query[:2] + b"\x81\x80\0\1\0\1\0\0\0\0" + question + answer, asker)


def listen(stack, target, server):
    stack.enter_context(server)
    threading.Thread(target=target, args=[server], daemon=True).start()
    stack.callback(wake, server)


def wake(server):
    with contextlib.suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)


def everywhere():
    return socket.create_server(("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """Gives the wrapper with which a bridge uses the outside's name server."""
    with new_network(), contextlib.ExitStack() as stack:
        host = stack.enter_context(open("/proc/thread-self/ns/net"))
        with new_network():
            host_path = f"/proc/{os.getpid()}/fd/{host.fileno()}"
            ip(
                f"link add outside type veth peer host netns {host_path}",
                *(f"address add {each}/24 dev outside" for each in (PUBLIC, OTHER_PUBLIC, PRIVATE)),
                f"address add {IPV6}/64 dev outside nodad",
                "link set outside up",
            )
            listen(stack, greet, everywhere())
            name_server = socket.socket(type=socket.SOCK_DGRAM)
            name_server.bind((PRIVATE, 53))
            listen(stack, resolve, name_server)
        ip(
            f"address add {HOST}/24 dev host",
            "address add 192.168.77.1/24 dev host",
            "address add 2001:db8::1/64 dev host nodad",
            "link set host up",
        )
        listen(stack, greet, everywhere())
        for address in (PUBLIC, OTHER_PUBLIC, PRIVATE, HOST, IPV6, "127.0.0.1"):
            with socket.create_connection((address, PORT), 20) as connection:
                assert connection.recv(5) == b"hello"
        resolver = tmp_path_factory.mktemp("world") / "resolv.conf"
        resolver.write_text(f"nameserver {PRIVATE}\n")
        script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        yield ["unshare", "--mount", "sh", "-c", script, str(resolver)]


@pytest.fixture(scope="module")
def bridge(world):
    with harness.Bridge(wrapper=world) as started:
        yield started


def reached(sandbox, *hosts):
    setup = f"""
import socket
def greets(host):
    try:
        with socket.create_connection((host, {PORT}), 20) as connection:
            return connection.recv(5) == b'hello'
    except (ConnectionError, socket.gaierror):
        return False
    except OSError as error:
        assert not isinstance(error, TimeoutError), 'a refusal should be prompt'
        return False
"""
    return sandbox.value(f"list(filter(greets, {hosts}))", setup)


def test_the_internet_is_open_from_the_first_cell(sandbox):
    assert reached(sandbox, "service.test", PUBLIC) == ["service.test", PUBLIC]


def test_the_host_and_private_ranges_are_closed(sandbox):
    closed = [HOST, HOST_LOOPBACK, "10.0.2.3", "10.0.2.7", "192.168.77.1", PRIVATE]
    closed += [f"::ffff:{PRIVATE}", IPV6, "2001:db8::1"]
    assert reached(sandbox, PUBLIC, *closed) == [PUBLIC]


def test_an_address_that_the_host_gains_later_is_closed_too(sandbox):
    assert reached(sandbox, PUBLIC) == [PUBLIC]
    ip("address add 203.0.113.2/24 dev host")
    harness.wait_until(lambda: not reached(sandbox, "203.0.113.2"), "new rules")
    assert reached(sandbox, PUBLIC) == [PUBLIC]


def test_sandboxes_cannot_reach_each_other(bridge, sandbox):
    with bridge.create() as other:
        other.run(f"import socket; server = socket.create_server(('', {PORT}))")
        assert reached(sandbox, "10.0.2.100", "127.0.0.1") == []


def test_internet_access_can_be_turned_off(bridge):
    with bridge.create(allow_internet_access=False) as sandbox:
        assert reached(sandbox, PUBLIC, "service.test") == []
        assert sandbox.execute("socket.gethostbyname('service.test')").error["name"] == "gaierror"


@pytest.mark.parametrize(
    ("network", "expected"),
    [
        ({"denyOut": [OTHER_PUBLIC]}, [PUBLIC]),
        ({"denyOut": ["0.0.0.0/0"], "allowOut": [OTHER_PUBLIC]}, [OTHER_PUBLIC]),
        ({"allowOut": ["0.0.0.0/0", PRIVATE, HOST, HOST_LOOPBACK]}, [PUBLIC, OTHER_PUBLIC]),
    ],
)
def test_a_caller_can_narrow_the_policy_but_not_widen_it(bridge, network, expected):
    with bridge.create(network=network) as sandbox:
        assert reached(sandbox, PUBLIC, OTHER_PUBLIC, PRIVATE, HOST, HOST_LOOPBACK) == expected


def test_a_new_policy_takes_effect_at_once_and_outlasts_hibernation(bridge, sandbox):
    assert reached(sandbox, PUBLIC) == [PUBLIC]
    bridge.request("PUT", f"{sandbox.path}/network", {"denyOut": [PUBLIC]}).expect(204)
    assert reached(sandbox, PUBLIC, OTHER_PUBLIC) == [OTHER_PUBLIC]
    post(sandbox, "hibernate").expect(200)
    post(sandbox, "connect").expect(201)
    sandbox.execute("pass")
    assert reached(sandbox, PUBLIC, OTHER_PUBLIC) == [OTHER_PUBLIC]


def test_the_sandboxes_root_cannot_change_the_rules(sandbox):
    assert reached(sandbox, PUBLIC) == [PUBLIC]
    assert sandbox.shell("sudo id -u") == (0, "0")
    assert sandbox.shell("sudo ip address add 10.0.2.101/24 dev eth0")[0] not in (0, 127)
    assert reached(sandbox, PRIVATE) == []


def test_the_operator_can_open_ranges(world, start_bridge):
    opened = ["--open-network", "192.168.77.10/32", "--open-network", "127.0.0.0/8"]
    with start_bridge(*opened, wrapper=world).create() as sandbox:
        assert reached(sandbox, PRIVATE, HOST_LOOPBACK, HOST) == [PRIVATE, HOST_LOOPBACK]


def test_an_ordinary_users_sandboxes_get_the_same_network(world, start_bridge):
    # Most hosts let everyone open the tun device. This does so in the bridge's mount namespace.
    script = 'mount -t tmpfs tmpfs /dev/net && mknod -m 666 /dev/net/tun c 10 200 && exec "$@"'
    bridge = start_bridge(wrapper=[*world, "sh", "-c", script, "sh"], ordinary_user=True)
    with bridge.create() as sandbox:
        assert reached(sandbox, "service.test", PRIVATE, HOST, HOST_LOOPBACK) == ["service.test"]
