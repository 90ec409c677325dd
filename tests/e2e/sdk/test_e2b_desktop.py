"""E2B's desktop SDKs, with their stream behind the shipped nginx configuration."""

import io
import json
import socket
import ssl
import urllib.parse

import pytest
from e2b_desktop import Sandbox
from PIL import Image
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import harness
from browser import browser  # noqa: F401
from desktops import Rfb
from harness import JS, NODE, free_port, run, wait_until
from tls_front import nginx

pytestmark = [pytest.mark.full, pytest.mark.timeout(400)]

VNC_PASSWORD = 2
PAGE = "<meta charset=utf-8><title>page</title><input autofocus oninput='document.title = value'>"


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    port = free_port()
    with (
        harness.Bridge("--preload", "desktop", "--domain", f"sandbox.localhost:{port}") as bridge,
        nginx(tmp_path_factory.mktemp("nginx"), port, bridge),
        pytest.MonkeyPatch.context() as patch,
    ):
        for name, value in bridge.env.items():
            patch.setenv(name, value)
        yield bridge


@pytest.fixture(scope="module")
def desktop(front):
    with Sandbox.create(resolution=(1100, 700), allow_internet_access=False, timeout=900) as box:
        yield box


def open_stream(host, **headers):
    """Through nginx, whose certificate is for another name."""
    unverified = ssl.create_default_context()
    unverified.check_hostname, unverified.verify_mode = False, ssl.CERT_NONE
    link = socket.create_connection(("127.0.0.1", int(host.rsplit(":", 1)[1])))
    url = f"wss://{host}/websockify"
    options = {"subprotocols": ["binary"], "additional_headers": headers, "open_timeout": 90}
    return Rfb(connect(url, sock=link, ssl=unverified, **options))


def viewer_state(browser, url):  # noqa: F811
    """What noVNC's page comes to, in a real browser."""
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.set_default_timeout(90_000)
        page.goto(url)
        outcomes = "html.noVNC_connected, #noVNC_credentials_dlg.noVNC_open, .noVNC_status_error"
        reached = page.wait_for_selector(outcomes, state="attached")
        if reached.evaluate("element => element.tagName") == "HTML":
            return f"shows {page.locator('#noVNC_container canvas').get_attribute('width')}"
        return "refused" if reached.get_attribute("id") == "noVNC_status" else "asks"


def stop_stream(desktop):
    """The SDK does not wait for x11vnc to end, and then refuses to start another."""
    desktop.stream.stop()
    desktop.commands.run("while pgrep -x x11vnc; do sleep 0.05; done")


def test_the_screen_and_the_mouse(desktop):
    assert desktop.get_screen_size() == Image.open(io.BytesIO(desktop.screenshot())).size
    assert desktop.get_screen_size() == (1100, 700)
    desktop.left_click(300, 200)
    desktop.scroll("down", 2)
    desktop.drag((310, 210), (400, 300))
    assert desktop.get_cursor_position() == (400, 300)


def test_the_stream_always_asks_for_a_password(desktop, browser):  # noqa: F811
    with pytest.raises(InvalidStatus, match="403"):
        open_stream(desktop.get_host(6080))
    desktop.stream.start()
    with open_stream(desktop.get_host(6080)) as stranger:
        assert stranger.security_types == [VNC_PASSWORD]
    # x11vnc speaks WebSocket itself.
    with pytest.raises(InvalidStatus, match="403"):
        open_stream(desktop.get_host(5900))
    assert viewer_state(browser, desktop.stream.get_url()) == "asks"
    own = desktop.files.read(".vnc/password")
    assert viewer_state(browser, desktop.stream.get_url(auth_key=own)) == "shows 1100"
    stop_stream(desktop)

    desktop.stream.start(require_auth=True, port=6090, vnc_port=5910)
    url = desktop.stream.get_url(auth_key=desktop.stream.get_auth_key())
    assert url.startswith("https://6090-") and viewer_state(browser, url) == "shows 1100"
    assert viewer_state(browser, desktop.stream.get_url(auth_key=own)) == "refused"
    stop_stream(desktop)

    # The SDK now stores the word "None" as the password.
    desktop.stream.start()
    assert viewer_state(browser, desktop.stream.get_url(auth_key="None")) == "refused"
    stop_stream(desktop)


def test_only_a_stream_is_let_through_without_the_token(front, desktop):
    def status(box, port):
        headers = {"Host": box.get_host(port), "X-API-Key": None}
        return front.request("GET", "/", None, headers).status

    def serve(box, command, port):
        box.commands.run(command, background=True)
        box.commands.run(f"until netstat -tln | grep -q ':{port} '; do sleep 0.05; done")

    serve(desktop, "python -m http.server 6080", 6080)
    assert status(desktop, 6080) == 403
    options = {"allow_internet_access": False, "network": {"allow_public_traffic": False}}
    with Sandbox.__base__.create("desktop", **options) as private:
        for box, expected in ((desktop, 200), (private, 403)):
            serve(box, "/opt/noVNC/utils/novnc_proxy --listen 7000", 7000)
            assert status(box, 7000) == expected


def test_the_keyboard_windows_and_launching(desktop):
    def title():
        listed = desktop.commands.run("xdotool getactivewindow getwindowname; true")
        return listed.stdout.strip()

    desktop.files.write("page.html", PAGE)
    desktop.launch("google-chrome", "page.html")
    wait_until(lambda: title() == "page - Chromium", "the browser", timeout=120)
    (window,) = desktop.get_application_windows("chromium")
    assert desktop.get_current_window_id() == window
    wait_until(lambda: desktop.press("x") or title().startswith("x"), "the field to take keys")
    desktop.press(["ctrl", "a"])
    desktop.write("Hi Ünï Привет 世界")
    wait_until(lambda: desktop.get_window_title(window) == "Hi Ünï Привет 世界 - Chromium")
    desktop.open("data:text/html," + urllib.parse.quote("<title>opened</title>"))
    wait_until(lambda: title() == "opened - Chromium", "a new tab")


@pytest.mark.namespaces
def test_the_sdk_finds_a_desktop_after_a_hibernation(front, desktop):
    front.request("POST", f"/sandboxes/{desktop.sandbox_id}/hibernate").expect(200)
    desktop.connect()
    assert Image.open(io.BytesIO(desktop.screenshot())).size == (1100, 700)
    desktop.kill()


def test_the_javascript_sdk(front):
    seen = json.loads(run(NODE, JS / "desktop.mjs", env=front.env).stdout)
    try:
        assert seen["size"] == {"width": 1024, "height": 768} and seen["signature"] == "PNG"
        assert seen["cursor"] == {"x": 200, "y": 150} and seen["typed"] == "Ünï 世界\n"
        with open_stream(urllib.parse.urlsplit(seen["url"]).netloc) as stranger:
            assert stranger.security_types == [VNC_PASSWORD]
    finally:
        front.request("DELETE", f"/sandboxes/{seen['id']}")
