"""Kernels that run alone and share a checkpoint file, for the tests of what it keeps."""

import contextlib
import textwrap

import pytest

from lone_kernel import TIMEOUT, Frontend, LoneKernel


class Kernel(LoneKernel):
    def __init__(self, folder):
        # With TCP, another test could take a port between its choice and the kernel's start.
        super().__init__(folder, transport="ipc", ip=str(folder / "k"))

    @property
    def path(self):
        return self.work / "checkpoints" / "variables"

    def run(self, code):
        return super().run(textwrap.dedent(code), agent=True).content

    def request(self, msg_type, **fields):
        self.send(msg_type, {"path": str(self.path), **fields})

    def reply(self):
        return self.client.get_shell_msg(timeout=TIMEOUT)["content"]

    def ask(self, msg_type, **fields):
        self.request(msg_type, **fields)
        return self.reply()


@pytest.fixture
def start(tmp_path):
    """Starts kernels that have the same working folder and checkpoint file."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(Kernel(tmp_path))


def reasons(reply):
    assert reply["status"] == "ok", reply
    return {row["name"]: row["reason"] for row in reply["not_kept"]}


def carry_over(old, start, **fields):
    """Save `old` and load that in a new kernel. Returns the new kernel and what it lacks."""
    lost_in_saving = reasons(old.ask("checkpoint_request", **fields))
    new = start()
    lost = reasons(new.ask("restore_request"))
    assert lost.items() >= lost_in_saving.items()
    assert lost == lost_in_saving or not fields.get("verify")
    return new, lost


def compare_with_control(start, states, prelude="", **fields):
    """Each state is (code, probe). Returns the losses, and the probes that gave another answer.

    The control is the kernel that was saved, and that never slept. A probe's last line is its
    answer. One that stops at the name of a lost variable has not misled anybody.
    """
    control = start()
    control.run(prelude)
    for code, _ in states:
        control.run(code)
    new, lost = carry_over(control, start, **fields)
    differences = {}
    for _, probe in states:
        probe = textwrap.dedent(probe)
        expected = Frontend.run(control, probe, agent=True).text
        outcome = new.execute(probe, agent=True)
        error = outcome.content.get("evalue", "")
        is_named = any(error == f"name '{name}' is not defined" for name in lost)
        actual = outcome.text if outcome.content["status"] == "ok" else outcome.content
        if actual != expected and not is_named:
            differences[probe] = (expected, actual)
    return lost, differences
