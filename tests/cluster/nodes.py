"""Several bridges on loopback as one cluster, each behind relays that a test can cut."""

import contextlib
import glob
import os
import re
import secrets
import select
import signal
import socket
import threading

from harness import Bridge, Sandbox, wait_until
from services import reserve_port

LEASE_SECONDS = 8


class Relay:
    """Passes TCP to a port. While it is cut, bytes wait in it and neither end is told."""

    def __init__(self, port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.is_whole = threading.Event()
        self.is_whole.set()
        threading.Thread(target=self.accept, args=[port], daemon=True).start()

    def accept(self, port):
        with contextlib.suppress(OSError):
            while True:
                near, _ = self.listener.accept()
                threading.Thread(target=self.carry, args=[near, port], daemon=True).start()

    def carry(self, near, port):
        self.is_whole.wait()
        with (
            contextlib.suppress(OSError),
            near,
            socket.create_connection(("127.0.0.1", port)) as far,
        ):
            for end in (near, far):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 20)):
                    return
                self.is_whole.wait()
                (far if source is near else near).sendall(data)

    def close(self):
        self.is_whole.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


class Node(Bridge):
    def __init__(self, cluster, *arguments, templates=None, env=None):
        self.reserved = reserve_port(), reserve_port()
        port, self.node_port = (holder.getsockname()[1] for holder in self.reserved)
        self.to_database, self.to_bucket = Relay(cluster.database.port), Relay(cluster.bucket.port)
        self.from_nodes = Relay(self.node_port)
        self.relays = [self.to_database, self.to_bucket, self.from_nodes]
        own = cluster.bucket.env | {
            "CELLBRIDGE_CLUSTER_KEY": cluster.key,
            "CELLBRIDGE_DATABASE_URL": by_way_of(self.to_database, cluster.database),
            "CELLBRIDGE_BUCKET_URL": by_way_of(self.to_bucket, cluster.bucket),
        }
        options = {
            "--node-address": f"127.0.0.1:{self.from_nodes.port}",
            "--node-listen": f"127.0.0.1:{self.node_port}",
            "--lease-seconds": LEASE_SECONDS,
            "--domain": "ports.test",
            "--preload": "none",
        } | dict(zip(arguments[::2], arguments[1::2], strict=True))
        super().__init__(
            *(f"{name}={value}" for name, value in options.items()),
            env=own | (env or {}),
            templates=templates or cluster.templates,
        )
        self.port, self.api_key = port, cluster.api_key

    @property
    def id(self):
        return (self.state_dir / "node").read_text().split()[-1]

    def start(self):
        super().start()
        wait_until(lambda: self.request("GET", "/ready").status == 200, "the node")
        return self

    def create(self, **fields):
        return super().create(**{"templateID": "base"} | fields)

    def reach(self, sandbox):
        """The same sandbox, by way of this node."""
        return Sandbox(self, sandbox.info)

    def owner_of(self, sandbox):
        nodes = self.request("GET", f"/nodes?sandboxID={sandbox.id}").expect(200).json
        return nodes[0]["nodeID"] if nodes else None

    def metric(self, name):
        text = self.request("GET", "/metrics").expect(200).body.decode()
        return float(re.search(rf"^cellbridge_{re.escape(name)} (\S+)$", text, re.M)[1])

    def queries(self):
        return int(self.metric('database_queries_total{cause="request"}'))

    def drain(self):
        assert self.signal(signal.SIGTERM) == 0, self.log

    def cut_off(self):
        for relay in self.relays:
            relay.is_whole.clear()

    def reconnect(self):
        for relay in self.relays:
            relay.is_whole.set()

    def close(self):
        self.reconnect()
        super().close()
        for each in (*self.relays, *self.reserved):
            each.close()


def by_way_of(relay, service):
    return service.url.replace(f":{service.port}/", f":{relay.port}/")


class Cluster:
    """What all nodes share."""

    def __init__(self, database, bucket, templates):
        self.database, self.bucket, self.templates = database, bucket, templates
        self.key = secrets.token_hex(32)
        self.api_key = "e2b_" + secrets.token_hex(20)

    def home(self, sandbox, column):
        return self.database.query(
            f"SELECT {column} FROM cellbridge.homes WHERE id = '{sandbox.id}'"
        )

    def has_published(self):
        return self.database.query(
            "SELECT body::json->>'copy' FROM cellbridge.records WHERE kind = 'template'"
        )

    def stored_ms(self, sandbox):
        """When its copy in the bucket was taken; 0 if it has none."""
        return int(self.home(sandbox, "body::json->'stay'->>'stored_ms'") or 0)

    def empty_the_trash(self):
        """As if the hour had passed for which a snapshot's chunks are kept."""
        self.database.query("UPDATE cellbridge.trash SET due_at = now()")

    def objects(self, group, thing_id):
        return self.names(f"{group}/{thing_id}.*/*")

    def names(self, pattern):
        """Those in the bucket, from MinIO's disk. Path.glob fails if a folder goes meanwhile."""
        return set(map(os.path.basename, glob.glob(f"{self.bucket.home}/data/*/*/{pattern}")))
