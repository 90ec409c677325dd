"""Contexts, executions and their endings, and gates that hold a cell until a test lets it go."""

import json

from harness import Execution, wait_until
from host import folder
from lifetime_helpers import upload

CRASH = "import os; os.kill(os.getpid(), 9)"


def contexts(sandbox):
    return sandbox.request("GET", "/contexts").expect(200).json


def default_context(sandbox):
    return contexts(sandbox)[0]["id"]


def interrupt(sandbox, context_id):
    sandbox.request("POST", f"/contexts/{context_id}/interrupt").expect(204)


def restart(sandbox, context_id):
    sandbox.request("POST", f"/contexts/{context_id}/restart").expect(200)


def executions(sandbox, query=""):
    return sandbox.request("GET", "/executions" + query).expect(200).json


def replay(sandbox, execution_id, after=0):
    with sandbox.follow(f"/executions/{execution_id}?after={after}") as stream:
        return finish(stream)


def finish(stream):
    """The events that are left, less keepalives."""
    return Execution(event for event in stream if event["type"] != "keepalive")


def ending(execution):
    """The last event, checked to be the one ending, and to agree with the error before it."""
    last = execution.events[-1]
    errors = execution.of_type("error")
    assert execution.of_type("end_of_execution") == [last], execution
    assert errors == (execution.events[-2:-1] if last["status"] == "error" else []), execution
    assert all(error["variables"] == last["variables"] for error in errors)
    return last


def wait_for_checkpoint(sandbox):
    """Until the default Python context is saved as it now is."""
    context_id = default_context(sandbox)

    def is_saved():
        lines = (folder(sandbox) / "contexts.jsonl").read_text().split("\n")[:-1]
        entries = [entry for entry in map(json.loads, lines) if entry.get("id") == context_id]
        return entries[-1]["variables"] == "saved"

    wait_until(is_saved, "a checkpoint")


def wait_for(path):
    """Code that waits until open_gate makes that file."""
    return f"import os, time\nwhile not os.path.exists({path!r}): time.sleep(0.005)\n"


def open_gate(sandbox, path):
    upload(sandbox, path, b"open").expect(200)
