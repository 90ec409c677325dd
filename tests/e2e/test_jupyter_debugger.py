"""The debugger, as JupyterLab drives it. test_jupyterlab.py has JupyterLab itself."""

from jupyter_routes import bridged, client, ours, with_control  # noqa: F401

# ruff: noqa: F811

DEFINES = "def double(n):\n    twice = n * 2\n    return twice  # é"
CALLS = "\nbefore = [1, {'k': 2}]\nafter = double(21)\nprint(after)"


class Debugging:
    def __init__(self, client):
        self.client = client

    def __call__(self, command, **arguments):
        request = {"type": "request", "seq": 1, "command": command, "arguments": arguments}
        response = self.client.control("debug_request", **request)
        assert response["success"], response
        return response.get("body")

    def __enter__(self):
        self("initialize", adapterID="python", linesStartAt1=True, pathFormat="path")
        self("attach")
        return self

    def __exit__(self, *_):
        self("disconnect", restart=False, terminateDebuggee=False)

    def break_at(self, code, *lines):
        path = self("dumpCell", code=code)["sourcePath"]
        self("setBreakpoints", source={"path": path}, breakpoints=[{"line": n} for n in lines])
        return path

    def stop(self):
        """Waits for the next, and says where it is."""
        event = self.client.take(lambda message: message["content"].get("event") == "stopped")
        self.thread = event["content"]["body"]["threadId"]
        self.frames = self("stackTrace", threadId=self.thread)["stackFrames"]
        return self.frames[0]["source"]["path"], self.frames[0]["line"]

    def go(self, command):
        self(command, threadId=self.thread)

    def variables(self):
        scope = self("scopes", frameId=self.frames[0]["id"])["scopes"][0]
        return by_name(self("variables", variablesReference=scope["variablesReference"]))


def by_name(body):
    return {variable["name"]: variable for variable in body["variables"]}


@with_control
def test_a_breakpoint_steps_and_variables(client):
    client.run(DEFINES)
    with Debugging(client) as debug:
        defines, calls = debug.break_at(DEFINES), debug.break_at(CALLS, 2)
        cell = client.start(CALLS)
        assert debug.stop() == (calls, 2)
        assert debug.thread in debug("debugInfo")["stoppedThreads"]
        debug.go("next")
        assert debug.stop() == (calls, 3)
        assert debug.variables()["before"]["value"] == "[1, {'k': 2}]"
        assert "In" not in debug.variables()
        debug.go("stepIn")
        assert debug.stop() == (defines, 2)
        assert debug("source", source={"path": defines})["content"] == DEFINES
        debug.go("next")
        assert debug.stop() == (defines, 3)
        assert debug.variables()["twice"]["value"] == "42"
        frame = debug.frames[0]["id"]
        shown = debug("richInspectVariables", variableName="twice", frameId=frame)
        assert shown["data"]["text/plain"] == "42"
        debug("copyToGlobals", srcVariableName="n", dstVariableName="kept", srcFrameId=frame)
        debug.go("continue")
        assert client.finish(cell).stream() == "42\n"

        at_rest = by_name(debug("inspectVariables"))
        assert at_rest["kept"]["value"] == "21"
    assert client.run(CALLS).stream() == "42\n"


@ours
def test_a_stopped_cell_can_be_stepped_to_its_end_interrupted_or_left(client):
    client.run(DEFINES)
    with Debugging(client) as debug:
        calls = debug.break_at(CALLS, 4)
        cell = client.start(CALLS)
        assert debug.stop() == (calls, 4)
        assert len(debug.frames) == 1
        debug.go("next")
        assert client.finish(cell).stream() == "42\n"
        assert client.run("1 + 1").text == "2"
        reference = by_name(debug("inspectVariables"))["before"]["variablesReference"]
        assert by_name(debug("variables", variablesReference=reference))["1"]["value"] == "{'k': 2}"

        defines = debug.break_at(DEFINES, 3)
        cell = client.start("double(1)")
        assert debug.stop() == (defines, 3)
        client.control("interrupt_request")
        assert client.finish(cell).content["ename"] == "KeyboardInterrupt"
        assert debug("debugInfo")["stoppedThreads"] == []

        subshell = client.control("create_subshell_request")["subshell_id"]
        cell = client.start("double(2)", subshell)
        assert debug.stop() == (defines, 3)
        debug.go("continue")
        assert client.finish(cell).text == "4"
        client.control("delete_subshell_request", subshell_id=subshell)

        forks = "import multiprocessing as m\nwith m.Pool(1) as pool: print(pool.map(double, [4]))"
        assert client.run(forks).stream() == "[8]\n"

        cell = client.start("breakpoint()\nprint('on')")
        debug.stop()
    assert client.finish(cell).stream() == "on\n"
    untouched = "import os, sys; print(sys.gettrace(), [n for n in os.environ if 'PYDEVD' in n])"
    assert client.run(untouched).stream() == "None []\n"


@bridged
def test_agents_and_checkpoints_pass_over_breakpoints(bridge, client):
    reduces = "class Saved:\n    def __reduce__(self):\n        return Saved, ()\nsaved = Saved()"
    exec_ = ("exec", "--context", client.context_id, "--sandbox")
    with Debugging(client) as debug:
        client.run("%reset -f")
        client.run(DEFINES)
        client.run(reduces)
        debug.break_at(DEFINES, 2)
        debug.break_at(reduces, 3)
        assert bridge.cli(*exec_, client.sandbox_id, "-c", "double(3)").stdout == "6\n"
        copy = bridge.cli("fork", client.sandbox_id)
        assert "threads" not in copy.stderr
        assert bridge.cli(*exec_, copy.stdout.strip(), "-c", "double(bool(saved))").stdout == "2\n"
        bridge.cli("kill", copy.stdout.strip())
