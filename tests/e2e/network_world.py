"""A private world of two network namespaces: a host, and its outside.

No packet can leave the two, and each of their addresses has listeners that note what arrives.
"""

import contextlib
import ctypes
import ipaddress
import os
import socket
import struct
import subprocess
import threading
from pathlib import Path

import harness

PUBLIC = "203.0.113.10"
OTHER_PUBLIC = "203.0.113.20"
PRIVATE = "192.168.77.10"
HOST = "203.0.113.1"
HOST_PRIVATE = "192.168.77.1"
IPV6 = "2001:db8:1::10"
NEIGHBOUR_IPV6 = "2001:db8::10"
HOST_IPV6 = "2001:db8::1"
PORT = 8080
CLONE_NEWNET = 0x40000000
IP_PKTINFO = 8
ICMP_ECHO = 8
libc = ctypes.CDLL(None, use_errno=True)


@contextlib.contextmanager
def network(path=None):
    """Moves this thread into that network namespace for a while, or into an empty one."""
    with open("/proc/thread-self/ns/net") as before:
        if path:
            with open(path) as other:
                assert libc.setns(other.fileno(), CLONE_NEWNET) == 0
        else:
            assert libc.unshare(CLONE_NEWNET) == 0, "these tests need root"
        try:
            if not path:
                ip("link set lo up")
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0


def network_of(sandbox):
    """The namespace with its tap, which under gVisor the sandbox cannot name itself."""
    if harness.ISOLATION == "namespaces":
        name = sandbox.value("os.readlink('/proc/self/ns/net')", "import os")
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if harness.ISOLATION == "namespaces":
                is_inside = os.readlink(process / "ns/net") == name
            else:
                is_member = sandbox.id in (process / "cgroup").read_text()
                is_inside = is_member and "eth0:" in (process / "net/dev").read_text()
            if is_inside:
                return network(process / "ns/net")
    raise AssertionError(f"no process is in the network of {sandbox.id}")


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def allow_ping():
    Path("/proc/sys/net/ipv4/ping_group_range").write_text("0 2147483647")


class World:
    """The thread that makes it stays in the host's namespace until `stack` closes.

    `heard` gets (protocol, address) for each arrival, before that is answered, and `asked`
    each name that is looked up. `zone` has the addresses of names other than PUBLIC.
    `wrapper` runs a bridge with the outside's name server.
    """

    def __init__(self, stack, folder):
        self.stack = stack
        self.heard = []
        self.asked = []
        self.zone = {}
        stack.enter_context(network())
        host = self.hold_network()
        with network():
            self.outside = self.hold_network()
            ip(
                f"link add outside type veth peer host netns {host}",
                *(f"address add {each}/24 dev outside" for each in (PUBLIC, OTHER_PUBLIC, PRIVATE)),
                *(f"address add {each}/64 dev outside nodad" for each in (IPV6, NEIGHBOUR_IPV6)),
                "link set outside up",
            )
            self.listen()
            self.serve(self.resolve, udp_socket(PRIVATE, 53))
        ip(
            *(f"address add {each}/24 dev host" for each in (HOST, HOST_PRIVATE)),
            f"address add {HOST_IPV6}/64 dev host nodad",
            "link set host up",
            f"route add ::/0 via {NEIGHBOUR_IPV6}",
        )
        allow_ping()
        self.listen()
        for address in (PUBLIC, OTHER_PUBLIC, PRIVATE, HOST, IPV6, NEIGHBOUR_IPV6, "127.0.0.1"):
            with socket.create_connection((address, PORT), 20) as connection:
                assert connection.recv(5) == b"hello"
        resolver = folder / "resolv.conf"
        resolver.write_text(f"nameserver {PRIVATE}\n")
        script = 'mount --bind "$0" /etc/resolv.conf && exec "$@"'
        self.wrapper = ["unshare", "--mount", "sh", "-c", script, str(resolver)]

    def hold_network(self):
        """A lasting path to this thread's namespace."""
        fd = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.stack.callback(os.close, fd)
        return f"/proc/{os.getpid()}/fd/{fd}"

    def listen(self):
        both = socket.create_server(("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True)
        self.serve(self.greet, both)
        self.serve(self.echo, udp_socket("", PORT))
        ipv6 = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
        ipv6.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        ipv6.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_RECVPKTINFO, 1)
        ipv6.bind(("::", PORT))
        self.serve(self.echo, ipv6)
        self.serve(self.note_ping, socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP))

    def serve(self, step, server):
        def repeat():
            with contextlib.suppress(OSError):
                while step(server):
                    pass

        def wake():
            with contextlib.suppress(OSError):
                server.shutdown(socket.SHUT_RDWR)

        self.stack.enter_context(server)
        threading.Thread(target=repeat, daemon=True).start()
        self.stack.callback(wake)

    def greet(self, listener):
        with listener.accept()[0] as connection, contextlib.suppress(OSError):
            self.heard.append(("tcp", connection.getsockname()[0].removeprefix("::ffff:")))
            connection.sendall(b"hello")
        return True

    def echo(self, server):
        data, notes, _, sender = server.recvmsg(65536, 64)
        if data:
            address = notes[0][2][8:] if server.family == socket.AF_INET else notes[0][2][:16]
            self.heard.append(("udp", socket.inet_ntop(server.family, address)))
            server.sendmsg([data], notes, 0, sender)
        return data

    def note_ping(self, server):
        if (data := server.recv(512)) and data[20] == ICMP_ECHO:
            self.heard.append(("ping", socket.inet_ntoa(data[16:20])))
        return data

    def resolve(self, server):
        query, asker = server.recvfrom(512)
        if query:
            self.heard.append(("dns", PRIVATE))
            question = query[12 : query.index(0, 12) + 5]
            labels, rest = [], question
            while size := rest[0]:
                labels.append(rest[1 : size + 1].decode())
                rest = rest[size + 1 :]
            self.asked.append(name := ".".join(labels))
            kind = rest[1:3]
            known = [ipaddress.ip_address(each).packed for each in self.zone.get(name, [PUBLIC])]
            records = [
                b"\xc0\x0c" + kind + struct.pack("!HIH", 1, 0, len(each)) + each
                for each in known
                if len(each) == {1: 4, 28: 16}.get(kind[1])
            ]
            header = struct.pack("!5H", 0x8180 if known else 0x8183, 1, len(records), 0, 0)
            server.sendto(query[:2] + header + question + b"".join(records), asker)
        return query


def udp_socket(address, port):
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
    server.bind((address, port))
    return server
