"""The system's Firefox, headless, driven by WebDriver BiDi. Playwright needs a newer one."""

import base64
import contextlib
import itertools
import json
import os
import shutil
import subprocess

from websockets.sync.client import connect

from harness import free_port, wait_until

PREFERENCES = {
    # Every name is this machine, and nothing asks for one in the background.
    "network.dns.forceResolve": "127.0.0.1",
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "services.settings.server": "data:,",
    "layout.css.prefers-color-scheme.content-override": 0,  # dark
}
ENTER, SHIFT, ESCAPE = "\ue007", "\ue008", "\ue00c"

FIND = """(selector, text) => [...document.querySelectorAll(selector)].find(
    (element) => element.checkVisibility() && element.textContent.includes(text))"""
# Keeps a press from every other element, until this one is clicked.
AIM = """(element) => {
    window.aim?.abort();
    const { signal } = (window.aim = new AbortController());
    for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"])
        addEventListener(type, (event) => {
            if (!element?.contains(event.target)) {
                event.preventDefault();
                event.stopImmediatePropagation();
            } else if (type === "click") aim.abort();
        }, { capture: true, signal });
}"""


def search_for(selector, text):
    return f"({FIND})({json.dumps(selector)}, {json.dumps(text)})"


class Document:
    """A tab, or a frame in one."""

    def __init__(self, send, context):
        self.send = send
        self.context = context

    def command(self, method, **parameters):
        return self.send(method, context=self.context, **parameters)

    def evaluate(self, expression):
        target = {"context": self.context}
        reply = self.send(
            "script.evaluate", expression=expression, target=target, awaitPromise=True
        )
        assert reply["type"] == "success", reply["exceptionDetails"]["text"]
        return reply["result"]

    def value(self, expression):
        return self.evaluate(expression).get("value")

    def find(self, selector, text=""):
        """Waits for a visible element that holds the text."""
        search = search_for(selector, text)
        found = wait_until(
            lambda: self.evaluate(search).get("sharedId"), f"{selector} with {text!r}"
        )
        self.evaluate(f"{search}?.scrollIntoView({{block: 'center'}})")
        return {"sharedId": found}

    def act(self, kind, *actions):
        self.command(
            "input.performActions", actions=[{"type": kind, "id": kind, "actions": actions}]
        )

    def click(self, selector, text=""):
        """A notebook that grows scrolls itself, so a press may miss. It is then made again."""
        enabled = f"{selector}:not([aria-disabled])"
        presses = [{"type": kind, "button": 0} for kind in ("pointerDown", "pointerUp")]

        def hits():
            origin = {"type": "element", "element": self.find(enabled, text)}
            self.evaluate(f"({AIM})({search_for(enabled, text)})")
            self.act("pointer", {"type": "pointerMove", "x": 0, "y": 0, "origin": origin}, *presses)
            return self.value("aim.signal.aborted")

        wait_until(hits, f"a click on {selector} with {text!r}")

    def press(self, *keys):
        downs = [{"type": "keyDown", "value": key} for key in keys]
        self.act("key", *downs, *({"type": "keyUp", "value": key} for key in reversed(keys)))

    def type(self, text):
        kinds = ("keyDown", "keyUp")
        self.act("key", *({"type": kind, "value": key} for key in text for kind in kinds))

    def frames(self):
        (tree,) = self.send("browsingContext.getTree", root=self.context)["contexts"]
        return [Document(self.send, child["context"]) for child in tree["children"]]

    def screenshot(self):
        return base64.b64decode(self.command("browsingContext.captureScreenshot")["data"])


@contextlib.contextmanager
def running_firefox(profile):
    """Gives the function that sends it a command."""
    program = shutil.which("firefox-esr")
    assert program, "Firefox is missing: run scripts/install-packages browser"
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(v)});" for name, v in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    port = free_port()
    command = [program, "--headless", "--no-remote", "--profile", profile]
    command += ["--remote-debugging-port", str(port)]
    env = os.environ | {"HOME": str(profile), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    numbers = itertools.count()

    def send(method, **parameters):
        socket.send(json.dumps({"id": next(numbers), "method": method, "params": parameters}))
        reply = json.loads(socket.recv(60))
        assert reply["type"] == "success", reply
        return reply["result"]

    with contextlib.ExitStack() as stack:
        log = stack.enter_context((profile / "output").open("w"))
        process = stack.enter_context(subprocess.Popen(command, env=env, stdout=log, stderr=log))
        stack.callback(process.terminate)
        wait_until(lambda: "BiDi listening" in (profile / "output").read_text(), "Firefox")
        url = f"ws://127.0.0.1:{port}/session"
        socket = stack.enter_context(connect(url, proxy=None, max_size=None, ping_interval=None))
        send("session.new", capabilities={})
        yield send
