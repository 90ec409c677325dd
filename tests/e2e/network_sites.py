"""Web sites and proxies on the outside of a private world, with an authority of their own."""

import base64
import contextlib
import functools
import gzip
import http.server
import json
import select
import shutil
import socket
import socketserver
import ssl
import struct
import threading
from pathlib import Path
from urllib.parse import urlsplit

from websockets.sync.server import serve

from harness import run
from lifetime_helpers import upload
from network_world import PUBLIC, network

NAMES = ["api.test", "other.test", "six.test", "*.files.test", "*.deep.files.test", "proxy.test"]
BUNDLE = "/etc/ssl/certs/ca-certificates.crt"
HTTP_PROXY_PORT = 3128
SOCKS_PORT = 1080
SOCKS_TLS_PORT = 1443
WEBSOCKET_PORT = 8443
LOGIN = ("ada", "pass:w@rd of the proxy")


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, sites, port, handler, has_tls):
        super().__init__(("::", port), handler)
        self.sites, self.has_tls = sites, has_tls

    def finish_request(self, connection, address):
        with contextlib.suppress(OSError):
            if self.has_tls:
                connection = self.sites.tls.wrap_socket(connection, server_side=True)
            with connection:
                super().finish_request(connection, address)


class Site(http.server.SimpleHTTPRequestHandler):
    """Serves files, and at /echo the request's headers."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.server.sites.requests.append((self.headers["Host"], self.path, dict(self.headers)))
        if self.path.startswith("/redirect"):
            self.send_response(307)
            self.send_header("Location", "https://other.test/echo")
            self.send_header("Content-Length", 0)
            return self.end_headers()
        if not self.path.startswith("/echo"):
            return super().do_GET()
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.dumps(dict(self.headers)).encode()
        self.send_response(200)
        if "gzip" in self.headers.get("Accept-Encoding", "") + self.path:
            body = gzip.compress(body)
            self.send_header("Content-Encoding", "gzip")
        self.send_header("X-Token", self.headers.get("Authorization", "").rpartition(" ")[2])
        self.send_header("X-Seen", self.headers.get("Authorization", ""))
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET

    def copyfile(self, source, _):
        if self.server.has_tls:
            shutil.copyfileobj(source, self.wfile, 2**20)
        else:
            self.connection.sendfile(source)

    def log_message(self, *_):
        pass


def repeat_authorization(link):
    """Answers a number with the header in fragments of that length, with pings between them."""
    seen = link.request.headers["Authorization"]

    def fragments(length):
        for start in range(0, len(seen), length):
            yield seen[start : start + length]
            link.ping()

    for message in link:
        link.send(fragments(int(message)) if message.isdigit() else message)


def splice(sites, near, kind, host, port, first=b""):
    """Every name leads to PUBLIC, whether or not the name server knows it."""
    sites.proxied.append((kind, host, port))
    with network(sites.world.outside):
        far = socket.socket()
    with far:
        far.connect((PUBLIC if host.endswith(".test") else host, port))
        far.sendall(first)
        while True:
            for end in select.select([near, far], [], [])[0]:
                if not (data := end.recv(65536)):
                    return
                (far if end is near else near).sendall(data)


class HttpProxy(http.server.BaseHTTPRequestHandler):
    def is_logged_in(self):
        token = base64.b64encode(":".join(LOGIN).encode()).decode()
        return self.headers["Proxy-Authorization"] == f"Basic {token}" or self.send_error(407)

    def do_CONNECT(self):
        if self.is_logged_in():
            host, port = self.path.rsplit(":", 1)
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            splice(self.server.sites, self.connection, "connect", host, int(port))

    def do_GET(self):
        if self.is_logged_in():
            url = urlsplit(self.path)
            head = f"GET {url.path} HTTP/1.1\r\nHost: {url.hostname}\r\nConnection: close\r\n\r\n"
            splice(self.server.sites, self.connection, "get", url.hostname, url.port, head.encode())

    def log_message(self, *_):
        pass


class SocksProxy(socketserver.StreamRequestHandler):
    def counted(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        read, write = self.rfile.read, self.wfile.write
        if read(1) != b"\5" or 2 not in self.counted():
            return write(b"\5\xff")
        write(b"\5\2")
        if (read(1), self.counted().decode(), self.counted().decode()) != (b"\1", *LOGIN):
            return write(b"\1\1")
        write(b"\1\0")
        host = self.counted().decode() if read(4)[3] == 3 else socket.inet_ntoa(read(4))
        (port,) = struct.unpack("!H", read(2))
        write(b"\5\0\0\1" + bytes(6))
        splice(self.server.sites, self.connection, "socks", host, port)


class Sites:
    """Each outside address serves the folder `files` at ports 80 and 443, and has the proxies.

    `requests` gets (host, path, headers) for each request, and `proxied` (kind, host, port) for
    each that a proxy passes on. `wrapper` is the world's, for a host that trusts `authority`.
    """

    def __init__(self, world, folder):
        self.world = world
        self.requests, self.proxied = [], []
        self.files = folder / "files"
        self.files.mkdir()
        self.make_certificates(folder)
        site = functools.partial(Site, directory=self.files)
        for port, handler, has_tls in [
            (80, site, False),
            (443, site, True),
            (HTTP_PROXY_PORT, HttpProxy, False),
            (SOCKS_PORT, SocksProxy, False),
            (SOCKS_TLS_PORT, SocksProxy, True),
        ]:
            with network(world.outside):
                server = world.stack.enter_context(Server(self, port, handler, has_tls))
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            world.stack.callback(server.shutdown)
        with network(world.outside):
            server = serve(repeat_authorization, "0.0.0.0", WEBSOCKET_PORT, ssl=self.tls)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        world.stack.callback(server.shutdown)
        script = f'mount --bind "$0" {BUNDLE} && exec "$@"'
        self.wrapper = [*world.wrapper, "sh", "-c", script, str(self.authority)]

    def make_certificates(self, folder):
        self.authority, own = Path(folder, "authority.pem"), Path(folder, "site.pem")
        new = ["openssl", "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt"]
        new.append("ec_paramgen_curve:P-256")
        signer = ["-CA", self.authority, "-CAkey", folder / "authority.key"]
        usage = ["-addext", "keyUsage=keyCertSign"]
        run(*new, *usage, "-subj", "/CN=authority", "-out", signer[1], "-keyout", signer[3])
        names = ["-addext", "subjectAltName=" + ",".join(f"DNS:{name}" for name in NAMES)]
        names += ["-addext", "basicConstraints=CA:FALSE"]
        run(*new, *signer, *names, "-subj", "/CN=site", "-out", own, "-keyout", folder / "site.key")
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(own, folder / "site.key")

    def introduce(self, sandbox):
        """Has the sandbox trust these sites, as it would public ones."""
        upload(sandbox, "/tmp/sites.pem", self.authority.read_bytes()).expect(200)
        assert sandbox.shell(f"sudo sh -c 'cat /tmp/sites.pem >> {BUNDLE}'") == (0, "")
        return sandbox

    def forget(self):
        for notes in (self.requests, self.proxied, self.world.asked, self.world.heard):
            notes.clear()

    def hosts(self):
        return [host for host, _, _ in self.requests]
