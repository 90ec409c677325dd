"""The network policy, judged by what the listeners of a private world receive."""

import contextlib
import os
import shutil
import signal
import socket
import struct
from pathlib import Path

import psutil
import pytest

import harness
import host
from lifetime_helpers import LIGHT, connect, hibernate, new, post, set_network
from network_world import (
    HOST,
    HOST_IPV6,
    HOST_PRIVATE,
    IPV6,
    NEIGHBOUR_IPV6,
    OTHER_PUBLIC,
    PORT,
    PRIVATE,
    PUBLIC,
    World,
    allow_ping,
    ip,
    network,
    network_of,
    udp_socket,
)

pytestmark = pytest.mark.full

OWN = "10.0.2.100"
HOST_LOOPBACK = "10.0.2.2"
RESOLVER = "10.0.2.3"
PROTOCOLS = ["tcp", "udp", "ping"]
# gVisor does not tell a ping socket of a refusal, so there the probe could only time out.
PROMPT = ["tcp", "udp", pytest.param("ping", marks=pytest.mark.namespaces)]
NO_INTERNET = {"allow_internet_access": False}

# Each returns whether it was answered. Waiting for a timeout is an error: a refusal is prompt.
PROBES = f"""
import socket
def tcp(address):
    with socket.create_connection((address, {PORT}), 20) as connection:
        return connection.recv(5) == b'hello'
def udp(address, data=b'hello', protocol=0):
    family = socket.AF_INET6 if ':' in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM, protocol) as connection:
        connection.settimeout(20)
        connection.connect((address, {PORT}))
        connection.send(data)
        return len(connection.recv(65536)) == len(data)
def ping(address):
    return udp(address, bytes([8]) + bytes(15), socket.IPPROTO_ICMP)
def dns(name):
    return socket.gethostbyname(name) == {PUBLIC!r}
def answers(probe, target):
    try:
        return probe(target)
    except OSError as error:
        assert not isinstance(error, TimeoutError)
        return False
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield World(stack, tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="module")
def bridge(world, ordinary_user):
    with harness.Bridge(*LIGHT, wrapper=world.wrapper, ordinary_user=ordinary_user) as started:
        yield started


@pytest.fixture
def sandbox(bridge):
    with new(bridge) as created:
        yield created


@pytest.fixture
def reached(world):
    """Those targets that answer a sandbox. The listeners must have heard of no other."""

    def attempt(sandbox, *targets, by="tcp"):
        if by == "ping":
            with network_of(sandbox):
                allow_ping()
        world.heard.clear()
        answered = sandbox.value(f"[each for each in {targets} if answers({by}, each)]", PROBES)
        seen_as = {HOST_LOOPBACK: "127.0.0.1", "service.test": PRIVATE}
        expected = {(by, seen_as.get(each, each)) for each in answered}
        harness.wait_until(lambda: expected <= set(world.heard), "the listeners")
        assert set(world.heard) == expected
        return answered

    return attempt


def resolves(reached, sandbox):
    return bool(reached(sandbox, "service.test", by="dns"))


def wake_afresh(sandbox):
    hibernate(sandbox)
    connect(sandbox)
    sandbox.execute("pass")


def network_programs():
    """Those in this world, which are the ones that share this thread's namespace."""
    ours = os.readlink("/proc/thread-self/ns/net")
    found = []
    for process in psutil.process_iter(["name", "status"]):
        with contextlib.suppress(OSError):
            is_program = process.info["name"].startswith("cellbridge-net")
            if is_program and os.readlink(f"/proc/{process.pid}/ns/net") == ours:
                found.append(process.pid)
    return found


@pytest.mark.parametrize("by", PROTOCOLS)
def test_the_internet_is_open_from_the_first_packet(reached, sandbox, by):
    assert reached(sandbox, PUBLIC, by=by) == [PUBLIC]
    assert resolves(reached, sandbox)


@pytest.mark.parametrize("by", PROMPT)
def test_the_host_and_private_ranges_are_closed_from_the_first_packet(reached, sandbox, by):
    closed = [PRIVATE, HOST, HOST_PRIVATE, HOST_LOOPBACK, RESOLVER, "10.0.2.7"]
    assert reached(sandbox, *closed, PUBLIC, *closed, by=by) == [PUBLIC]
    wake_afresh(sandbox)
    assert reached(sandbox, HOST, *closed, PUBLIC, by=by) == [PUBLIC]


def test_a_ping_to_a_closed_address_does_not_leave(reached, world, sandbox):
    set_network(sandbox, denyOut=[OTHER_PUBLIC])
    assert reached(sandbox, PUBLIC, by="ping") == [PUBLIC]
    world.heard.clear()
    send = f"""
for to in {PRIVATE, HOST, HOST_LOOPBACK, OTHER_PUBLIC}:
    with socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP) as sender:
        sender.sendto(bytes([8]) + bytes(15), (to, 0))
"""
    assert sandbox.value(f"ping({PUBLIC!r})", send)
    harness.wait_until(lambda: ("ping", PUBLIC) in world.heard, "the listeners")
    assert world.heard == [("ping", PUBLIC)]


def test_a_refusal_is_an_answer_and_not_a_silence(sandbox):
    sandbox.run(PROBES)
    for call in (f"{by}({to!r})" for by in ("tcp", "udp") for to in (PRIVATE, "10.0.2.7")):
        assert sandbox.execute(call).error["name"] == "ConnectionRefusedError"


@pytest.mark.parametrize("by", ["tcp", "udp"])
def test_ipv6_leaves_under_the_same_rules(reached, sandbox, by):
    closed = [HOST_IPV6, NEIGHBOUR_IPV6, f"::ffff:{PRIVATE}", "fdcb:0:0:2::2"]
    assert reached(sandbox, *closed, IPV6, by=by) == [IPV6]
    set_network(sandbox, denyOut=["0.0.0.0/0"])
    assert reached(sandbox, IPV6, by=by) == []
    set_network(sandbox, denyOut=["0.0.0.0/0"], allowOut=["2001:db8::/32"])
    assert reached(sandbox, *closed, PUBLIC, IPV6, by=by) == [IPV6]


@pytest.mark.parametrize("by", [*PROMPT, "dns"])
def test_nothing_leaves_a_sandbox_with_no_internet(reached, bridge, by):
    target = "service.test" if by == "dns" else PUBLIC
    with new(bridge, **NO_INTERNET) as sandbox:
        assert reached(sandbox, target, target, by=by) == []
        wake_afresh(sandbox)
        assert reached(sandbox, target, target, by=by) == []
        set_network(sandbox)
        assert reached(sandbox, target, by=by) == [target]
        set_network(sandbox, **NO_INTERNET)
        assert reached(sandbox, target, by=by) == []
        wake_afresh(sandbox)
        assert reached(sandbox, target, by=by) == []


def test_a_first_burst_does_not_leave(reached, world, sandbox):
    world.heard.clear()
    burst = f"""
with socket.socket(type=socket.SOCK_DGRAM) as sender:
    for _ in range(100):
        answers(lambda to: sender.sendto(bytes(1000), to), ({PRIVATE!r}, {PORT}))
"""
    assert sandbox.value(f"udp({PUBLIC!r}, bytes(60000))", PROBES + burst)
    assert world.heard == [("udp", PUBLIC)]


@pytest.mark.parametrize("by", PROMPT)
def test_a_policy_given_before_the_first_packet_holds_for_it(reached, sandbox, by):
    set_network(sandbox, denyOut=[PUBLIC])
    assert reached(sandbox, PUBLIC, OTHER_PUBLIC, by=by) == [OTHER_PUBLIC]


def test_a_paused_sandbox_takes_a_new_policy(reached, sandbox):
    assert reached(sandbox, PUBLIC) == [PUBLIC]
    post(sandbox, "pause").expect(204)
    set_network(sandbox, denyOut=[PUBLIC])
    connect(sandbox)
    assert reached(sandbox, PUBLIC, OTHER_PUBLIC) == [OTHER_PUBLIC]


def test_a_new_policy_cuts_the_connections_that_it_closes_and_no_others(world, sandbox):
    with network(world.outside):
        listener = socket.create_server(("", PORT + 1))
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    sandbox.run(f"""
import socket
cut, kept = (socket.create_connection((to, {PORT + 1}), 20) for to in {PUBLIC, OTHER_PUBLIC})
cut.sendall(bytes(100_000))
""")
    with listener, listener.accept()[0] as cut, listener.accept()[0] as kept:
        cut.settimeout(20)
        kept.settimeout(20)
        assert cut.recv(1)
        set_network(sandbox, denyOut=[PUBLIC])
        # Only what had already arrived is left to read, though much more was on its way.
        received = 0
        with pytest.raises(ConnectionResetError):
            while received < 50_000:
                received += len(cut.recv(4096))
        assert sandbox.execute("cut.recv(1)").error["name"] == "ConnectionResetError"
        sandbox.run("kept.sendall(b'!')")
        assert kept.recv(1) == b"!"


def test_the_resolver_takes_long_exchanges_over_tcp_while_it_is_open(world, sandbox):
    with network(world.outside):
        listener = socket.create_server((PRIVATE, 53))
    dial = f"import socket; link = socket.create_connection(({RESOLVER!r}, 53), 20)"
    sandbox.run(dial)
    with listener, listener.accept()[0] as link, link.makefile("rb") as stream:
        link.settimeout(20)
        data = bytes(range(251)) * 20_000
        setup = "data = bytes(range(251)) * 20_000; link.sendall(data)"
        with sandbox.stream(f"{setup}; link.makefile('rb').read(len(data)) == data") as cell:
            assert stream.read(len(data)) == data
            link.sendall(data)
            assert cell.until("result")["text"] == "True"
        set_network(sandbox, **NO_INTERNET)
        with pytest.raises(ConnectionResetError):
            stream.read(1)
        assert sandbox.execute(dial).error["name"] == "ConnectionRefusedError"


def test_a_closed_address_cannot_send_datagrams_in(world, sandbox):
    with network(world.outside):
        peer, stranger = udp_socket(PUBLIC, PORT + 1), udp_socket(PRIVATE, PORT + 1)
    with peer, stranger:
        peer.settimeout(20)
        sandbox.run(f"""
import socket
own = socket.socket(type=socket.SOCK_DGRAM)
own.sendto(b'hello', ({PUBLIC!r}, {PORT + 1}))
""")
        way_in = peer.recvfrom(5)[1]
        stranger.sendto(b"stranger", way_in)
        peer.sendto(b"peer", way_in)
        assert sandbox.value("own.recv(9).decode()") == "peer"


@pytest.mark.parametrize(
    "gain", ["address {} 203.0.113.2/24 dev host", "route {} local 203.0.113.2 dev lo"]
)
def test_an_address_that_the_host_gains_is_closed_at_once(reached, sandbox, gain):
    assert reached(sandbox, PUBLIC) == [PUBLIC]
    ip(gain.format("add"))
    try:
        for by in PROTOCOLS if harness.ISOLATION == "namespaces" else ["tcp", "udp"]:
            assert reached(sandbox, "203.0.113.2", PUBLIC, by=by) == [PUBLIC]
    finally:
        ip(gain.format("delete"))


def test_a_connection_under_way_does_not_reach_an_address_that_the_host_gains(world, sandbox):
    gain = "address {} 203.0.113.3/24 dev host"
    # With a neighbour that never answers, the host goes on trying.
    ip("neighbour replace 203.0.113.3 lladdr 02:00:00:00:00:03 dev host")
    sandbox.run(f"""
import select, socket
early = socket.socket()
early.setblocking(False)
early.connect_ex(('203.0.113.3', {PORT}))
""")

    def is_trying():
        return "037100CB:" in Path("/proc/thread-self/net/tcp").read_text()

    harness.wait_until(is_trying, "the host to connect")
    world.heard.clear()
    ip(gain.format("add"))
    try:
        harness.wait_until(lambda: world.heard or not is_trying(), "the attempt to end")
        assert world.heard == []
        assert sandbox.execute("early.settimeout(20); early.recv(1)").error["name"] in (
            "ConnectionRefusedError",
            "ConnectionResetError",
        )
    finally:
        ip(gain.format("delete"))


def ip_frame(to, payload, source=OWN, options=b"", fragment=0):
    words, size = 5 + len(options) // 4, 20 + len(options) + len(payload)
    header = struct.pack("!BxHHHBBxx", 0x40 + words, size, 1, fragment, 64, socket.IPPROTO_UDP)
    header += socket.inet_aton(source) + socket.inet_aton(to) + options
    checksum = struct.pack("!H", -int.from_bytes(header, "big") % 0xFFFF)
    return b"\xff" * 6 + b"\2" * 6 + b"\x08\0" + header[:10] + checksum + header[12:] + payload


def test_frames_written_straight_to_the_device_obey_the_policy(world, start_bridge):
    """Even with all that the operator can open, short of the host's loopback."""
    bridge = start_bridge(*LIGHT, "--open-network", "0.0.0.0/0", wrapper=world.wrapper)
    datagram = struct.pack("!HHHxx", 4000, PORT, 24) + bytes(16)
    more_fragments = 0x2000
    aliases = ["127.0.0.1", "0.0.0.0", "255.255.255.255", HOST_LOOPBACK, "10.0.2.7"]
    frames = [
        *(ip_frame(to, datagram) for to in [PRIVATE, *aliases]),
        ip_frame(OTHER_PUBLIC, datagram, source="10.0.2.101"),
        # Read without their length, these options are a UDP header.
        ip_frame(OTHER_PUBLIC, datagram, options=struct.pack("!HHHxx", 0, 53, 32)),
        ip_frame(OTHER_PUBLIC, datagram[:16], fragment=more_fragments),
        ip_frame(OTHER_PUBLIC, datagram[16:], fragment=2),
        # Each listener hears in order, so these two come after any that leaked.
        ip_frame(HOST, datagram),
        ip_frame(PUBLIC, datagram),
    ]
    with new(bridge, network={"denyOut": [PRIVATE]}) as sandbox:
        with network_of(sandbox):
            device = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
            device.bind(("eth0", 0))
        world.heard.clear()
        with device:
            for frame in frames:
                device.send(frame)
        last = [("udp", HOST), ("udp", PUBLIC)]
        harness.wait_until(lambda: set(last) <= set(world.heard), "the last frames")
        assert sorted(world.heard) == last


def test_sandboxes_cannot_reach_each_other(reached, bridge, sandbox):
    with new(bridge) as other:
        other.run(f"import socket; server = socket.create_server(('', {PORT}))")
        assert reached(sandbox, OWN, "127.0.0.1") == []


MANY = [f"198.51.{n // 128}.{n % 128 * 2}" for n in range(4095)]


@pytest.mark.parametrize(
    ("policy", "expected", "has_names"),
    [
        ({"denyOut": [OTHER_PUBLIC]}, [PUBLIC], True),
        ({"denyOut": [*MANY, OTHER_PUBLIC]}, [PUBLIC], True),
        ({"denyOut": ["10.0.0.0/8"]}, [PUBLIC, OTHER_PUBLIC], True),
        ({"denyOut": [RESOLVER]}, [PUBLIC, OTHER_PUBLIC], False),
        ({"denyOut": ["0.0.0.0/0"], "allowOut": [OTHER_PUBLIC]}, [OTHER_PUBLIC], False),
        ({"denyOut": ["0.0.0.0/0"], "allowOut": [RESOLVER]}, [], True),
        ({"allowOut": ["0.0.0.0/0", PRIVATE, HOST, HOST_LOOPBACK]}, [PUBLIC, OTHER_PUBLIC], True),
    ],
)
def test_a_caller_can_narrow_the_policy_but_not_widen_it(
    reached, bridge, policy, expected, has_names
):
    with new(bridge, network=policy) as sandbox:
        assert reached(sandbox, PUBLIC, OTHER_PUBLIC, PRIVATE, HOST, HOST_LOOPBACK) == expected
        assert resolves(reached, sandbox) == has_names


def test_the_operator_can_open_ranges(reached, world, start_bridge):
    opened = ["--open-network", f"{PRIVATE}/32", "--open-network", "127.0.0.0/8"]
    with new(start_bridge(*LIGHT, *opened, wrapper=world.wrapper)) as sandbox:
        assert reached(sandbox, PRIVATE, HOST_LOOPBACK, HOST) == [PRIVATE, HOST_LOOPBACK]
        # libslirp has a TFTP server there, which would answer.
        tftp = PROBES.replace(str(PORT), "69")
        ask = f"udp({HOST_LOOPBACK!r}, b'\\0\\1name\\0octet\\0')"
        assert sandbox.execute(tftp + ask).error["name"] == "ConnectionRefusedError"


def restart(bridge, *arguments):
    bridge.signal(signal.SIGTERM)
    bridge.arguments = [*LIGHT, *arguments]
    bridge.start()


def test_an_update_follows_the_operators_no_network(reached, world, start_bridge, ordinary_user):
    bridge = start_bridge(*LIGHT, wrapper=world.wrapper, ordinary_user=ordinary_user)
    with new(bridge) as used, new(bridge) as unused:
        assert reached(used, PUBLIC) == [PUBLIC]
        restart(bridge, "--no-network")
        with new(bridge) as born_offline:
            for sandbox in (used, unused, born_offline):
                set_network(sandbox, allowOut=["0.0.0.0/0"])
                assert reached(sandbox, PUBLIC) == []
                assert not resolves(reached, sandbox)
            restart(bridge)
            for sandbox in (used, unused, born_offline):
                set_network(sandbox)
                assert reached(sandbox, PUBLIC) == [PUBLIC]


def test_a_restart_gives_running_sandboxes_the_operators_new_options(reached, world, start_bridge):
    bridge = start_bridge(*LIGHT, "--open-network", PRIVATE, wrapper=world.wrapper)
    with new(bridge) as sandbox:
        assert reached(sandbox, PRIVATE, PUBLIC) == [PRIVATE, PUBLIC]
        restart(bridge)
        assert reached(sandbox, PRIVATE, PUBLIC) == [PUBLIC]
        restart(bridge, "--no-network")
        assert reached(sandbox, PRIVATE, PUBLIC) == []


def test_the_program_starts_on_demand_confined_and_again_if_it_dies(reached, bridge):
    harness.wait_until(lambda: not network_programs(), "earlier sandboxes to end")
    with new(bridge) as sandbox:
        set_network(sandbox, denyOut=[OTHER_PUBLIC])
        sandbox.run("pass")
        assert network_programs() == []
        assert reached(sandbox, PUBLIC) == [PUBLIC]
        [program] = network_programs()
        fields = {name: host.process_status(program, name) for name in ("Uid", "Seccomp")}
        assert fields["Uid"] != 0
        assert fields["Seccomp"] == 2
        assert "CapPrm:\t0000000000000000" in Path(f"/proc/{program}/status").read_text()
        host.kill_and_wait(program)
        assert reached(sandbox, OTHER_PUBLIC, PUBLIC) == [PUBLIC]
    harness.wait_until(lambda: not network_programs(), "the program to end with its sandbox")


def bridge_with_program(world, start_bridge, stand_in):
    program = harness.BUILD / "lib/cellbridge/cellbridge-network"
    script = f'mount --bind {stand_in} "$0" && exec "$@"'
    return start_bridge(*LIGHT, wrapper=[*world.wrapper, "sh", "-c", script, str(program)])


def test_a_missing_program_fails_the_creation(world, start_bridge):
    bridge = bridge_with_program(world, start_bridge, "/dev/null")
    reply = bridge.request("POST", "/sandboxes", {"templateID": "base"}).expect(500)
    assert "cellbridge-network" in reply.json["message"]


def test_a_program_that_fails_is_reported(reached, world, start_bridge):
    bridge = bridge_with_program(world, start_bridge, shutil.which("false"))
    with new(bridge) as sandbox:
        assert reached(sandbox, PUBLIC) == []
        reply = bridge.request("PUT", f"{sandbox.path}/network", {}).expect(500)
        assert "cellbridge-network does not run" in reply.json["message"]
        logs = [bridge.log_path, *host.find(bridge.state_dir, "*.log")]
        assert any("network_failed" in log.read_text(errors="replace") for log in logs)
