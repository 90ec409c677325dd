"""The template `desktop`. A browser is heavy, so most tests share one."""

import base64
import concurrent.futures
import contextlib
import io
import re
import secrets
from types import SimpleNamespace

import psutil
import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosedError, InvalidStatus

import host
from cellbridge import (
    CodeInterpreter,
    ConflictError,
    DeadlineError,
    DesktopRestartedError,
    InvalidRequestError,
    NotFoundError,
    PersonHasControlsError,
)
from desktops import OFFLINE, SITE_URL, Viewer, await_title, open_screen, start_site, titles, visit
from harness import wait_until
from lifetime_helpers import fork as fork_of
from lifetime_helpers import post, seconds_left, state
from mcp_clients import Conversation

pytestmark = pytest.mark.timeout(400)

PAGE_COLOUR = (10, 200, 90)
TOOLS = {"screenshot", "open", "click", "type_text", "press_keys", "scroll", "move_pointer", "drag"}


def client_of(sandbox):
    bridge = sandbox.bridge
    return CodeInterpreter.reconnect(sandbox.id, url=bridge.url, api_key=bridge.api_key)


@contextlib.contextmanager
def logged_in(bridge, **fields):
    with bridge.create(**OFFLINE | fields) as sandbox, client_of(sandbox) as client:
        start_site(client)
        flags = 'CHROMIUM_FLAGS="$CHROMIUM_FLAGS --log-net-log=/tmp/requests.json"'
        client.filesystem.write("/etc/chromium.d/log", flags, user="root")
        visit(client, "/login?user=ada", "ada ready")
        yield SimpleNamespace(sandbox=sandbox, client=client, desktop=client.desktop)


def picture(png):
    return Image.open(io.BytesIO(png)).convert("RGB")


def offered_tools(bridge, query):
    conversation = Conversation(bridge)
    conversation.path = f"/mcp?{query}"
    return {tool["name"] for tool in conversation.ask("tools/list")["result"]["tools"]} & TOOLS


def test_other_sandboxes_have_no_desktop(bridge, sandbox):
    assert bridge.request("GET", sandbox.path).json["desktop"] is False
    refusal = sandbox.request("GET", "/desktop/screenshot").expect(400).json["message"]
    assert "has no desktop" in refusal
    assert offered_tools(bridge, f"sandbox={sandbox.id}") == offered_tools(bridge, "") == set()
    assert "has no desktop" in Conversation(bridge, sandbox.id).text("screenshot", fails=True)


@pytest.mark.full
class TestOneBrowser:
    @pytest.fixture(scope="class")
    @staticmethod
    def shared(bridge):
        with logged_in(bridge) as shared:
            yield shared

    @pytest.fixture
    def box(self, shared):
        """Its front tab has the site's empty form."""
        visit_id = secrets.token_hex(4)
        address = {"type": "type", "text": f"{SITE_URL}/?sent={visit_id}\n"}
        shared.desktop.act([{"type": "press", "keys": "ctrl+l"}, address])
        await_title(shared.client, f"ada sent {visit_id}")
        return shared

    def test_a_screenshot_has_the_pixels_that_scrot_sees(self, box):
        def by_scrot():
            box.client.commands.run("scrot --overwrite plain.png")
            return picture(box.client.filesystem.read_bytes("plain.png"))

        def of_a_still_screen():
            """The toolbar's icons go on changing after a load, on timers of their own."""
            before, shot, after = by_scrot(), box.desktop.screenshot(settle=10), by_scrot()
            return before.crop(toolbar) == after.crop(toolbar) and (shot, after)

        toolbar, pointer = (0, 0, 1280, 80), (690, 490, 730, 530)
        box.desktop.move(700, 500)
        shot, theirs = wait_until(of_a_still_screen, "the screen to stand still")
        ours = picture(shot.png)
        assert (shot.width, shot.height) == ours.size == (1280, 800)
        assert ours.getpixel((100, 600)) == PAGE_COLOUR and not shot.restarted
        assert ours.crop(toolbar) == theirs.crop(toolbar)
        assert len(theirs.crop(pointer).getcolors()) == 1 < len(ours.crop(pointer).getcolors())

    def test_text_in_any_script_arrives_whole(self, box):
        many = "".join(map(chr, range(0x4E00, 0x4E50)))
        text = f"Aa(<'\"&$>)~ Äßé Привет Ελλάς नमस्ते 한국어 😀 {many} שלום ."
        box.desktop.press("capslock")
        box.desktop.type(text)
        box.desktop.press("capslock")
        await_title(box.client, f"ada typed {text}")
        box.desktop.press("Ctrl+A")
        box.desktop.type("xyz")
        box.desktop.press("backspace", count=2)
        box.desktop.press("é")
        await_title(box.client, "ada typed xé")

    def test_the_mouse(self, box):
        box.desktop.click(300, 400, count=2, keys="shift")
        await_title(box.client, "ada button 0 x2 300,400>300,400 shift")
        box.desktop.click(0, 450, button="right")
        await_title(box.client, "ada button 2 x1 0,450>0,450")
        box.desktop.drag(200, 500, 900, 550)
        wait_until(lambda: titles(box.client)[0].endswith(" 200,500>900,550"), "the drag")
        box.desktop.scroll("down", 2)
        await_title(box.client, "ada wheel 1")

    def test_the_terminal_the_file_manager_and_their_windows(self, box):
        (browser,) = box.desktop.windows()
        box.desktop.launch("xfce4-terminal")
        terminal = box.desktop.windows()[0]
        assert terminal.active and terminal.application == "Xfce4-terminal"
        box.desktop.focus(browser)
        assert box.desktop.windows()[0].id == browser.id
        box.desktop.focus(terminal)
        box.desktop.type("echo Γειά 世界 > said; exit\n")
        wait_until(lambda: len(titles(box.client)) == 1, "the terminal to close")
        assert box.client.filesystem.read("said") == "Γειά 世界\n"
        box.client.filesystem.make_dir("a folder's $name")
        box.desktop.open("a folder's $name")
        assert box.desktop.windows()[0].title.startswith("a folder's $name")
        box.desktop.press("alt+f4")
        wait_until(lambda: len(titles(box.client)) == 1, "the file manager to close")

    def test_bad_input_is_refused_before_any_is_done(self, shared):
        shared.desktop.move(5, 600)
        for action, cause in [
            ({"type": "click", "x": 1280, "y": 0}, "action 2: the screen is 1280x800"),
            ({"type": "click", "x": 5}, "x and y go together"),
            ({"type": "click", "text": "a"}, "click takes no text"),
            ({"type": "press", "keys": "ctrl+nokey"}, "no key 'nokey'"),
            ({"type": "press", "keys": "ctrl+"}, "no key ''"),
            ({"type": "type", "text": "a\x1b"}, r"U\+001B"),
            ({"type": "scroll", "direction": "in"}, "direction must be"),
            ({"type": "fly"}, "type must be one of move, click"),
        ]:
            with pytest.raises(InvalidRequestError, match=cause):
                shared.desktop.act([{"type": "move", "x": 9, "y": 9}, action])
        assert shared.sandbox.request("GET", "/desktop").json["pointer"] == {"x": 5, "y": 600}
        with pytest.raises(InvalidRequestError, match="no such application"):
            shared.desktop.launch("nothing")
        with pytest.raises(InvalidRequestError, match="No such file"):
            shared.desktop.open("--help")
        with pytest.raises(NotFoundError, match="no window 7"):
            shared.desktop.focus(7)

    def test_a_cell_drives_the_visible_browser(self, box):
        (first,) = titles(box.client)
        visit(box.client, "/?sent=second", "ada sent second")
        box.desktop.press("ctrl+1")
        await_title(box.client, first)
        cell = box.sandbox.run(
            "import cellbridge_desktop\n"
            "page = await cellbridge_desktop.page()\n"
            "await page.fill('input', 'by a cell')\n"
            "cellbridge_desktop.screenshot()"
        )
        await_title(box.client, "ada typed by a cell")
        assert picture(base64.b64decode(cell.main["png"])).size == (1280, 800)

    def test_over_mcp(self, box, bridge):
        assert offered_tools(bridge, f"sandbox={box.sandbox.id}") == TOOLS
        assert offered_tools(bridge, "template=desktop") == TOOLS
        model = Conversation(bridge, box.sandbox.id)
        text, image = model.call("type_text", text="by a model")["content"]
        assert "1280x800" in text["text"]
        assert picture(base64.b64decode(image["data"])).getpixel((100, 600)) == PAGE_COLOUR
        await_title(box.client, "ada typed by a model")
        model.text("click", x=40, y=500, button="")
        await_title(box.client, "ada button 0 x1 40,500>40,500")
        assert "the screen is 1280x800" in model.text("click", x=5000, y=1, fails=True)

    def test_a_viewer_only_looks_until_it_takes_over(self, box, bridge):
        def pointer():
            return tuple(box.sandbox.request("GET", "/desktop").json["pointer"].values())

        box.desktop.move(50, 60)
        model = Conversation(bridge, box.sandbox.id)
        with Viewer(box.sandbox, "one") as one, Viewer(box.sandbox, "two") as two:
            assert one.size == [1280, 800] and one.pixel(100, 600) == PAGE_COLOUR
            assert "x11vnc" not in box.client.commands.run("ps -eo comm").stdout
            assert ":5900" not in box.client.commands.run("netstat -tln").stdout
            one.move(70, 80)
            one.type("no")
            one.pixel(100, 600)
            assert pointer() == (50, 60)

            controls = one.take_over().expect(200).json
            assert controls == {"holder": "person", "viewer": "one", "viewers": 2}
            two.type("nor")
            two.pixel(100, 600)
            one.type("yes")
            await_title(box.client, "ada typed yes")

            with pytest.raises(PersonHasControlsError):
                box.desktop.type("agent")
            with pytest.raises(DeadlineError):
                box.desktop.wait_for_controls(timeout=0)
            assert box.desktop.screenshot().person_has_controls
            assert "a person has the controls" in model.text("press_keys", keys="a", fails=True)
            assert "a person has the controls" in model.text("screenshot")
            assert "a person has the controls" in model.text("exec_cell", code="1")
            by_cell = box.sandbox.execute("import cellbridge_desktop as d; await d.page()")
            assert "a person has the controls" in by_cell.error["value"]

            assert two.take_over().json["viewer"] == "two"
            one.type("late")
            one.pixel(100, 600)
            two.type("2")
            await_title(box.client, "ada typed yes2")
            assert box.sandbox.request("DELETE", "/desktop/controls").json["holder"] == "agent"
            two.type("late")
            two.pixel(100, 600)
            box.desktop.type("!")
            await_title(box.client, "ada typed yes2!")
            one.take_over().expect(200)
        box.desktop.wait_for_controls(timeout=60)
        assert not box.desktop.screenshot().person_has_controls

    def test_taking_over_stops_the_agent_and_lets_go_of_its_button(self, box):
        actions = [
            {"type": "mouse_down", "x": 111, "y": 555},
            {"type": "wait", "ms": 60000},
            {"type": "type", "text": "late"},
        ]
        with Viewer(box.sandbox, "one") as one, concurrent.futures.ThreadPoolExecutor() as pool:
            acting = pool.submit(
                box.sandbox.request, "POST", "/desktop/actions", {"actions": actions}
            )
            wait_until(lambda: box.sandbox.request("GET", "/desktop").json["pointer"]["x"] == 111)
            one.take_over().expect(200)
            refusal = acting.result().expect(409).json
            assert (refusal["error_code"], refusal["done"]) == ("person_has_controls", 1)
            await_title(box.client, "ada button 0 x1 111,555>111,555")
        box.desktop.wait_for_controls(timeout=60)

    def test_the_screen_needs_a_credential(self, shared, bridge, sandbox):
        traffic = shared.sandbox.info["trafficAccessToken"]
        for token in ("", "wrong", traffic, sandbox.info["envdAccessToken"]):
            with pytest.raises(InvalidStatus, match="401"):
                Viewer(shared.sandbox, "stranger", token)
        only_traffic = {"X-Access-Token": None}
        shared.sandbox.request("GET", "/desktop/screenshot", None, only_traffic).expect(401)
        shared.sandbox.request("PUT", "/desktop/controls", {"viewer": "absent"}).expect(404)

        def get(port, path, **headers):
            host = f"{port}-{shared.sandbox.id}.sandbox.localhost"
            return bridge.request("GET", path, None, {"Host": host, "X-API-Key": None} | headers)

        get(8000, "/").expect(200)
        get(9222, "/json/version").expect(403)
        token = {"E2B-Traffic-Access-Token": traffic}
        assert "Browser" in get(9222, "/json/version", **token).expect(200).json

    def test_a_viewer_that_would_slip_past_the_filter_is_cut_off(self, shared):
        with open_screen(shared.sandbox, "old") as old, pytest.raises(ConnectionClosedError) as end:
            old.recv()
            old.send(b"RFB 003.003\n")
            old.recv()
        assert "RFB 3.8" in end.value.rcvd.reason

    def test_the_browser_asks_for_nothing_of_its_own_accord(self, shared):
        log = shared.client.filesystem.read("/tmp/requests.json")
        hosts = set(re.findall(r'"url":"(?:http|ws)s?://([^:/"]+)', log))
        assert {"localhost"} <= hosts <= {"localhost", "127.0.0.1"}

    def test_a_pause_keeps_the_tab_the_login_and_the_text(self, box):
        box.desktop.type("half")
        box.client.pause()
        with pytest.raises(InvalidStatus, match="409"):
            Viewer(box.sandbox, "early")
        box.client.resume()
        box.desktop.type(" and half\n")
        await_title(box.client, "ada sent half and half")

    @pytest.mark.namespaces
    def test_a_fork_and_a_hibernation_keep_the_profile_and_say_what_ended(self, shared):
        client = shared.client
        visit(client, "/login?user=bea", "bea ready")
        with client.fork() as fork:
            assert any("windows were not copied" in loss.reason for loss in fork.not_kept)
            visit(client, "/login?user=cai", "cai ready")
            assert any("windows were ended" in loss.reason for loss in client.hibernate())
            start_site(fork)
            assert fork.desktop.screenshot().restarted
            visit(fork, "/?sent=fork", "bea sent fork")

        client.resume()
        assert not shared.sandbox.request("GET", "/desktop").json["running"]
        shared.sandbox.shell("setsid python site.txt >/dev/null 2>&1")
        with pytest.raises(DesktopRestartedError):
            client.desktop.type("blind")
        await_title(client, "cai ready")
        assert not client.desktop.screenshot().restarted


@pytest.mark.full
def test_a_desktop_whose_screen_has_died_is_started_again(start_bridge, ordinary_user):
    bridge = start_bridge("--preload", "desktop", ordinary_user=ordinary_user)
    with bridge.create(**OFFLINE) as sandbox, client_of(sandbox) as client:
        assert not client.desktop.screenshot().restarted
        client.commands.run(
            'kill -KILL "$(pgrep -x Xvfb)"; '
            "while pgrep -x 'desktop|xfce4-session|xfce4-panel|xfdesktop'; do sleep 0.05; done"
        )
        assert client.desktop.screenshot().restarted
        client.desktop.launch("xfce4-terminal")
        assert client.desktop.windows()[0].application == "Xfce4-terminal"


@pytest.mark.full
def test_a_deadline_waits_for_a_person_who_has_the_controls(bridge):
    with bridge.create(**OFFLINE) as sandbox, Viewer(sandbox, "one") as one:
        one.take_over().expect(200)
        post(sandbox, "timeout", timeout=0).expect(204)
        wait_until(lambda: state(sandbox) != "running" or seconds_left(sandbox) > 60)
        assert state(sandbox) == "running"
        sandbox.request("DELETE", "/desktop/controls").expect(200)
        post(sandbox, "timeout", timeout=0).expect(204)
        wait_until(lambda: state(sandbox) != "running", "a sandbox that is only watched to sleep")


@pytest.mark.full
def test_a_size_that_makes_no_sense_is_named(bridge):
    with bridge.create(**OFFLINE, envVars={"DESKTOP_SIZE": "huge"}) as sandbox:
        assert bridge.request("GET", sandbox.path).json["desktop"] is True
        with client_of(sandbox) as client, pytest.raises(ConflictError, match="DESKTOP_SIZE"):
            client.desktop.screenshot()


@pytest.mark.full
def test_under_gvisor_the_desktop_is_there_when_you_come_back(start_bridge):
    bridge = start_bridge("--preload", "base")
    with logged_in(bridge, isolation="gvisor", envVars={"DESKTOP_SIZE": "900x700"}) as box:
        box.desktop.type("half é")
        await_title(box.client, "ada typed half é")
        processes = psutil.Process(host.shim_pid(box.sandbox)).children(recursive=True)
        with Viewer(box.sandbox, "one") as one:
            assert one.size == [900, 700] and one.pixel(100, 600) == PAGE_COLOUR
            one.take_over().expect(200)
            bridge.cli("stop", "--state-dir", bridge.state_dir)
        bridge.process.wait(60)
        assert processes and not psutil.wait_procs(processes, 60)[1]

        bridge.start()
        (fork,) = fork_of(box.sandbox)
        with fork, client_of(fork) as copy:
            copy.desktop.type(" forked\n")
            await_title(copy, "ada sent half é forked")

        box.client.resume()
        shot = box.desktop.screenshot()
        assert picture(shot.png).getpixel((100, 600)) == PAGE_COLOUR
        assert not shot.restarted and not shot.person_has_controls
        assert titles(box.client) == ["ada typed half é"]
        box.desktop.type(" and half\n")
        await_title(box.client, "ada sent half é and half")
