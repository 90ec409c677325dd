"""A site to log in to, and a VNC viewer, for the tests of the desktop."""

import re
import struct
import urllib.parse

from websockets.sync.client import connect

from harness import wait_until

# The browser must reach nothing but the site.
OFFLINE = {"templateID": "desktop", "allow_internet_access": False}
SITE_URL = "http://localhost:8000"
CLIPBOARD_MESSAGE = 3

# /login sets a cookie that ends with the browser's session. A page's title says who is logged in,
# then what the field holds or what the mouse last did.
SITE = r'''
import http.server, urllib.parse

PAGE = """<!doctype html><meta charset=utf-8><title>loading</title>
<body style="margin: 0; height: 5000px; background: rgb(10, 200, 90)">
<form><input name=sent autofocus style="width: 100%; height: 200px"></form>
<script>
const tell = (text) => (document.title = `{user} ${{text}}`);
oninput = (event) => tell(`typed ${{event.target.value}}`);
let from;
onmousedown = (event) => (from = `${{event.screenX}},${{event.screenY}}`);
onmouseup = ({{button, detail, screenX, screenY, shiftKey}}) => tell(
  `button ${{button}} x${{detail}} ${{from}}>${{screenX}},${{screenY}}` + (shiftKey ? " shift" : "")
);
onwheel = (event) => tell(`wheel ${{Math.sign(event.deltaY)}}`);
oncontextmenu = () => false;
// Chromium drops input until it has shown the page, which can be well after the first frame.
onload = () => new PerformanceObserver((_, observer) => {{
  observer.disconnect();
  tell({loaded!r});
}}).observe({{type: "paint", buffered: true}});
</script>"""

class Site(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        self.send_response(302 if url.path == "/login" else 200)
        if url.path == "/login":
            self.send_header("Set-Cookie", f"user={query['user']}; HttpOnly")
            self.send_header("Location", "/")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        user = (self.headers["Cookie"] or "nobody").removeprefix("user=")
        loaded = f"sent {query['sent']}" if "sent" in query else "ready"
        self.wfile.write(PAGE.format(user=user, loaded=loaded).encode())

server = http.server.ThreadingHTTPServer(("127.0.0.1", 8000), Site)
if __import__("os").fork() == 0:
    server.serve_forever()
'''


def start_site(client):
    client.filesystem.write("site.txt", SITE)
    client.commands.run("setsid python site.txt >/dev/null 2>&1")


def titles(client):
    """Less the marks of direction that Chromium adds to text from right to left."""
    return [
        re.sub("[\u200e\u202a-\u202c]| - Chromium", "", window.title)
        for window in client.desktop.windows()
    ]


def await_title(client, wanted):
    try:
        wait_until(lambda: wanted in titles(client), timeout=90)
    except AssertionError:
        raise AssertionError(f"no window is titled {wanted!r}: {titles(client)}") from None


def visit(client, path, title):
    client.desktop.open(SITE_URL + path)
    await_title(client, title)


class Rfb:
    """The start of RFB 3.8 on a WebSocket."""

    def __init__(self, socket):
        self.socket = socket = socket.__enter__()
        self.unread = b""
        assert self.read(12) == b"RFB 003.008\n"
        socket.send(b"RFB 003.008\n")
        self.security_types = list(self.read(self.read(1)[0]))

    def read(self, length):
        while len(self.unread) < length:
            self.unread += self.socket.recv(timeout=90)
        taken, self.unread = self.unread[:length], self.unread[length:]
        return taken

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


def open_screen(sandbox, name, token=None):
    """As a browser does it."""
    query = urllib.parse.urlencode({"viewer": name})
    url = f"ws://127.0.0.1:{sandbox.bridge.port}{sandbox.path}/desktop/screen?{query}"
    token = sandbox.info["envdAccessToken"] if token is None else token
    protocols = ["binary", f"token.{token}"] if token else ["binary"]
    return connect(url, subprotocols=protocols, proxy=None, open_timeout=90, max_size=None)


class Viewer(Rfb):
    def __init__(self, sandbox, name, token=None):
        super().__init__(open_screen(sandbox, name, token))
        self.sandbox, self.name = sandbox, name
        self.socket.send(b"\x01")
        assert self.read(4) == bytes(4)
        self.socket.send(b"\x01")
        *self.size, name_length = struct.unpack(">HH16xI", self.read(24))
        self.read(name_length)

    def pixel(self, x, y):
        """Its answer also shows that the server has read all that came before."""
        self.socket.send(struct.pack(">BBHHHH", 3, 0, x, y, 1, 1))
        found = None
        while not found:
            if self.read(1)[0] == CLIPBOARD_MESSAGE:
                self.read(struct.unpack(">3xI", self.read(7))[0])
                continue
            for _ in range(struct.unpack(">xH", self.read(3))[0]):
                left, top, width, height = struct.unpack(">HHHH4x", self.read(12))
                pixels = self.read(4 * width * height)
                if left <= x < left + width and top <= y < top + height:
                    found = pixels[4 * ((y - top) * width + x - left) :]
        return tuple(found[2::-1])

    def move(self, x, y):
        self.socket.send(struct.pack(">BBHH", 5, 0, x, y))

    def type(self, text):
        for character in text:
            for is_down in (1, 0):
                self.socket.send(struct.pack(">BB2xI", 4, is_down, ord(character)))

    def take_over(self):
        return self.sandbox.request("PUT", "/desktop/controls", {"viewer": self.name})
