"""Runs the real binary, and talks to it over plain HTTP."""

import contextlib
import http.client
import itertools
import json
import os
import secrets
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CELLBRIDGE_BUILD", ROOT / "build"))
BINARY = BUILD / "cellbridge"
RUNTIME = BUILD / "lib/cellbridge/runtime"
JS = ROOT / "tests/e2e/js"
# Debian's npm installs this Node, but leaves no link to it in node_modules/.bin.
NODE_ARCH = "arm64" if os.uname().machine == "aarch64" else "x64"
NODE = JS / f"node_modules/node-linux-{NODE_ARCH}/bin/node"
TEMPLATES = Path(os.environ.get("CELLBRIDGE_TEMPLATE_DIR", BUILD / "templates"))
IS_ROOT = os.geteuid() == 0
# pytest's --isolation sets it.
ISOLATION = "namespaces"
# Belongs to no account, so it can read nothing that is not public.
ORDINARY_UID = 54321
PORTS_EACH = 1000


def wait_until(condition, what="the condition", timeout=60):
    """Polls for a state that sends no event, and returns the first true value."""
    deadline = time.monotonic() + timeout
    pause = 0.001
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def run(*command, check=True, **options):
    """Runs a program to its end. Unless `check` is off, a failure shows all that it printed."""
    options = {"capture_output": True, "text": True} | options
    done = subprocess.run(list(map(str, command)), **options)
    assert not check or done.returncode == 0, f"{done.stdout}\n{done.stderr}"
    return done


def claim_ports(claim):
    """A block below the ports that Linux hands out, which is ours while `claim` is open."""
    for first in range(11_000, 30_000, PORTS_EACH):
        with contextlib.suppress(OSError):
            claim.bind(f"\0cellbridge-test-ports-{first}")
            return range(first, first + PORTS_EACH)
    raise AssertionError("too many tests are running on this machine")


PORT_CLAIM = socket.socket(socket.AF_UNIX)
OWN_PORTS = itertools.cycle(claim_ports(PORT_CLAIM))


def free_port():
    """One that nothing else takes before its server binds it, or while that restarts."""
    for port in itertools.islice(OWN_PORTS, PORTS_EACH):
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError("every port of this process is in use")


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return strict_json(self.body)

    def expect(self, *statuses):
        assert self.status in statuses, f"{self.status}: {self.body[:2000]!r}"
        return self


class Execution:
    """All the events of one cell."""

    def __init__(self, events):
        self.events = list(events)
        self.stdout = "".join(event["text"] for event in self.of_type("stdout"))
        self.stderr = "".join(event["text"] for event in self.of_type("stderr"))
        self.results = self.of_type("result")
        self.error = next(iter(self.of_type("error")), None)
        self.main = next((result for result in self.results if result["is_main_result"]), None)
        self.text = self.main and self.main.get("text")

    def of_type(self, kind):
        return [event for event in self.events if event["type"] == kind]

    def __repr__(self):
        return f"Execution({self.events!r:.3000})"


class Stream:
    """Events as they arrive. Closing it early is a caller's disconnect."""

    def __init__(self, connection, response):
        assert response.status == 200, f"{response.status}: {response.read()!r}"
        self.connection = connection
        self.response = response

    def __iter__(self):
        return (strict_json(line.decode("ascii")) for line in self.response)

    def until(self, kind):
        """Reads up to the next event of that type, and returns it."""
        seen = []
        for event in self:
            if event["type"] == kind:
                return event
            seen.append(event)
        raise AssertionError(f"no {kind} event in {seen!r:.3000}")

    def close(self):
        self.response.close()
        self.connection.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


class Sandbox:
    def __init__(self, bridge, info):
        self.bridge = bridge
        self.info = info
        self.id = info["sandboxID"]
        self.path = f"/sandboxes/{self.id}"
        self.headers = {
            "E2b-Sandbox-Id": self.id,
            "X-Access-Token": info["envdAccessToken"],
            "E2B-Traffic-Access-Token": info["trafficAccessToken"],
            "X-API-Key": None,
        }

    def request(self, method, path, body=None, headers=None):
        """A request with this sandbox's tokens, and no API key."""
        return self.bridge.request(method, path, body, self.headers | (headers or {}))

    def follow(self, path):
        return Stream(*self.bridge.open("GET", path, None, self.headers))

    def stream(self, code, **fields):
        return Stream(*self.bridge.open("POST", "/execute", {"code": code, **fields}, self.headers))

    def execute(self, code, **fields):
        with self.stream(code, **fields) as stream:
            return Execution(stream)

    def run(self, code, **fields):
        """Like execute, for a cell that must succeed."""
        execution = self.execute(code, **fields)
        assert execution.error is None, execution
        return execution

    def value(self, expression, setup="", **fields):
        """The value of a Python expression in the sandbox, by way of JSON."""
        code = f"{setup}\nprint(__import__('json').dumps({expression}))"
        return json.loads(self.run(code, **fields).stdout.splitlines()[-1])

    def shell(self, command):
        """The exit code and output of a shell command that a cell starts."""
        setup = f"import subprocess as _s; _r = _s.getstatusoutput({command!r})"
        return tuple(self.value("_r", setup))

    def new_context(self, **fields):
        return self.request("POST", "/contexts", fields).expect(200, 201).json["id"]

    def kill(self):
        self.bridge.request("DELETE", self.path).expect(204, 404)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()


class Bridge:
    """`cellbridge serve` on a state folder of its own, at a port that it keeps over restarts.

    `wrapper` is a command that execs the rest of its arguments. With `ordinary_user`, a test run
    by root runs the bridge as another user.
    """

    def __init__(self, *arguments, env=None, wrapper=(), ordinary_user=False, templates=TEMPLATES):
        self.home = Path(tempfile.mkdtemp(prefix="cellbridge-test-", dir="/var/tmp"))
        self.state_dir = self.home / "state"
        self.log_path = self.home / "server.log"
        self.arguments = [str(argument) for argument in arguments]
        if ISOLATION == "gvisor":
            self.arguments += ["--isolation", ISOLATION]
        self.api_key = "e2b_" + secrets.token_hex(20)
        self.port = free_port()
        self.process = None
        self.command = [*wrapper, str(BINARY)]
        self.own_env = {"CELLBRIDGE_TEMPLATE_DIR": str(templates)} | (env or {})
        if ordinary_user and IS_ROOT:
            self.become_ordinary(wrapper, templates)

    def become_ordinary(self, wrapper, templates):
        # The checkout may lie in root's home, and a template is shut to all but its builder, so the
        # user gets its own view of each. A store with none is one for the user to build in.
        versions = [path.relative_to(templates) for path in templates.glob("*/current")] or ["."]
        views = {BINARY.parent: self.home / "build"}
        views |= {templates / version: self.home / "templates" / version for version in versions}
        for view in views.values():
            view.mkdir(parents=True)
        os.chown(self.home, ORDINARY_UID, ORDINARY_UID)
        steps = [["mount", "--bind", str(source), str(view)] for source, view in views.items()]
        # A host without udev leaves this device to root.
        steps += [["mount", "-t", "tmpfs", "tmpfs", "/dev/net"]]
        steps += [["mknod", "-m", "666", "/dev/net/tun", "c", "10", "200"]]
        script = " && ".join(map(shlex.join, [*steps, ["cd", str(self.home)]]))
        script += (
            f' && exec setpriv --reuid {ORDINARY_UID} --regid {ORDINARY_UID} --clear-groups "$@"'
        )
        self.command = [*wrapper, "unshare", "--mount", "sh", "-c", script, "sh"]
        self.command.append(str(self.home / "build" / "cellbridge"))
        self.own_env |= {"CELLBRIDGE_TEMPLATE_DIR": str(self.home / "templates")}
        self.own_env |= {"HOME": str(self.home)}

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def env(self):
        """An environment in which our clients and E2B's reach this bridge and no other."""
        return os.environ | {
            "CELLBRIDGE_URL": self.url,
            "CELLBRIDGE_API_KEY": self.api_key,
            "CELLBRIDGE_STATE_DIR": str(self.state_dir),
            "E2B_API_URL": self.url,
            "E2B_SANDBOX_URL": self.url,
            "E2B_VOLUME_API_URL": self.url,
            "E2B_API_KEY": self.api_key,
            **self.own_env,
        }

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def start(self):
        url_file = self.state_dir / "url"
        url_file.unlink(missing_ok=True)
        where = ["--listen", f"127.0.0.1:{self.port}", "--state-dir", str(self.state_dir)]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.command, "serve", *where, *self.arguments],
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: url_file.exists() or self.process.poll() is not None, "the bridge")
        assert self.process.poll() is None, self.log
        return self

    def signal(self, number):
        """Ends the server alone, and returns its exit status. Sandboxes go on."""
        self.process.send_signal(number)
        return self.process.wait(60)

    def cli(self, *arguments, **options):
        return run(*self.command, *arguments, **{"env": self.env, "timeout": 100} | options)

    def close(self):
        try:
            self.cli("stop", "--kill", "--state-dir", self.state_dir)
            if self.process:
                self.process.wait(60)
        finally:
            if self.process and self.process.poll() is None:
                self.process.kill()
            shutil.rmtree(self.home, ignore_errors=True)

    def open(self, method, path, body=None, headers=None):
        """Sends a request: bytes as they are, anything else as JSON. None drops a header."""
        headers = {"X-API-Key": self.api_key} | (headers or {})
        if isinstance(body, dict | list):
            body = json.dumps(body).encode()
            headers.setdefault("Content-Type", "application/json")
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=100)
        connection.request(method, path, body, {k: v for k, v in headers.items() if v is not None})
        return connection, connection.getresponse()

    def request(self, method, path, body=None, headers=None):
        connection, response = self.open(method, path, body, headers)
        try:
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def create(self, **fields):
        fields = {"templateID": "data-analysis", "timeout": 0} | fields
        return Sandbox(self, self.request("POST", "/sandboxes", fields).expect(201).json)

    def sandbox_ids(self):
        return {row["sandboxID"] for row in self.request("GET", "/v2/sandboxes").expect(200).json}

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()


class NoBridge:
    """An environment with no bridge running, in which a private one must live in `folder`."""

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="cellbridge-test-", dir="/var/tmp"))
        self.env = os.environ | {
            "CELLBRIDGE_URL": "",
            "CELLBRIDGE_STATE_DIR": str(self.folder / "absent"),
            "TMPDIR": str(self.folder),
        }

    def processes(self):
        """Those that were started in this environment, or work in its folder."""
        found = psutil.process_iter(["cmdline", "environ", "cwd"])
        return [process for process in found if str(self.folder) in str(process.info)]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.folder, ignore_errors=True)
