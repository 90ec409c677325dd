"""Takes the blocks out of a page of the manual, and runs them as a reader would.

docs/internals/testing.md says how a page marks its blocks.
"""

import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import harness

FENCE = re.compile(r"^(?:<!-- (full|not run): .+ -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
DEFAULT_URL = "http://127.0.0.1:49980"
SEPARATOR = "--- the end of a block ---"


@dataclass
class Block:
    mark: str
    language: str
    code: str
    shown_output: str | None = None

    @property
    def file_name(self):
        named = re.match(r"# ([\w/-]+\.\w+)\n", self.code)
        return named and named[1]

    @property
    def script(self):
        """What a reader would do with it, for bash."""
        code = shlex.quote(self.code)
        if name := self.file_name:
            return f"mkdir -p $(dirname {name}); printf %s {code} > {name}"
        return {"sh": self.code, "python": f"python -c {code}"}.get(self.language, "")


def blocks_of(page):
    blocks = []
    for mark, language, code in FENCE.findall(page.read_text()):
        if language == "text":
            blocks[-1].shown_output = code
        else:
            blocks.append(Block(mark, language, code))
    return blocks


def is_as_shown(printed, shown):
    """Blank lines do not count, and `...` stands for any lines."""
    lines = (
        r"(?:.*\n)*" if line == "..." else re.escape(line) + "\n"
        for line in filter(None, shown.splitlines())
    )
    printed = "".join(line + "\n" for line in printed.splitlines() if line)
    return re.fullmatch("".join(lines), printed)


def readers_env(bridge):
    """A home with that bridge's key where a reader's is, and no variable that a guide must set."""
    state = bridge.home / ".local/state"
    state.mkdir(parents=True)
    (state / "cellbridge").symlink_to(bridge.state_dir)
    programs = [harness.BUILD, Path(sys.executable).parent, os.environ["PATH"]]
    env = {name: value for name, value in os.environ.items() if not re.match("XDG_|JUPYTER_", name)}
    return env | {
        **bridge.own_env,
        "HOME": str(bridge.home),
        "CELLBRIDGE_STATE_DIR": str(bridge.state_dir),
        "PATH": os.pathsep.join(map(str, programs)),
        "PYTHONPATH": str(harness.ROOT / "clients/python/src"),
    }


def follow(blocks, bridge, folder):
    """Runs the blocks in one shell, in a folder that has a checkout's examples."""
    (folder / "examples").symlink_to(harness.ROOT / "examples")
    script = "".join(f"{block.script}\necho '{SEPARATOR}'\n" for block in blocks)
    script = script.replace(DEFAULT_URL, bridge.url)
    env = readers_env(bridge)
    try:
        done = harness.run("bash", "-eu", "-o", "pipefail", "-c", script, cwd=folder, env=env)
    finally:
        # A guide that fails may leave a bridge of its own running.
        for store in folder.glob("*/state.db"):
            bridge.cli("stop", "--kill", "--state-dir", store.parent)
    for block, printed in zip(blocks, done.stdout.split(SEPARATOR)[:-1], strict=True):
        if block.shown_output:
            assert is_as_shown(printed, block.shown_output), f"{block.code}\nprinted:\n{printed}"
