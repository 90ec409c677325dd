"""debugpy, fitted to cells. It is started once, and clients attach to it and leave."""

import os
import sys
import sysconfig
import threading
from typing import Any

from .. import _native, subshells, wire
from . import cell_paths
from .cell_paths import CellPaths

# Importing debugpy's server takes over breakpoint(), and sets variables that cells would inherit.
_usual_hooks = sys.breakpointhook, sys.__breakpointhook__
_usual_variables = set(os.environ)
os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")

import debugpy  # noqa: E402

from .connection import Connection, Fields, spare  # noqa: E402

_KERNELS_PACKAGES = ("cellbridge_kernel", "IPython", "traitlets", "comm", "matplotlib_inline")
_RESUMING = ("continue", "next", "stepIn", "stepOut")

# How a value gets from a stopped frame to the control channel's thread.
fetched: list[object] = []


def _stepping_rules() -> list[Fields]:
    """Steps go into the user's code and packages, and pass over the kernel and Python's library."""
    ours = [sys.modules[name].__path__[0] for name in _KERNELS_PACKAGES if name in sys.modules]
    rules = [(f"{folder}/**", False) for folder in ours]
    rules += [("**/decorator.py", False), ("**/site-packages/**", True)]
    rules += [(f"{sysconfig.get_path('stdlib')}/**", False)]
    return [{"path": path, "include": include} for path, include in rules]


def _trace_this_thread(wanted: bool) -> None:
    if sys.modules["pydevd"].get_global_debugger():
        debugpy.trace_this_thread(wanted)


class _Depth(threading.local):
    count = 0


class Session:
    def __init__(self, paths: CellPaths) -> None:
        self.breakpoints: dict[str, list[Fields]] = {}
        self.stopped_threads: set[int] = set()
        self._paths = paths
        self.is_attached = False
        self._is_stepping = False
        self._last_noted = ""
        self._depth = _Depth()
        spare(threading.current_thread())
        self._connection = Connection(self._on_event)
        self._debugpys_hook = sys.breakpointhook
        sys.breakpointhook, sys.__breakpointhook__ = _usual_hooks
        for name in set(os.environ) - _usual_variables:
            if name.startswith("PYDEVD_"):
                del os.environ[name]
        os.register_at_fork(after_in_child=self._leave_fork)

    def _leave_fork(self) -> None:
        """A fork has no threads to answer with, and would wait at a breakpoint for ever."""
        _trace_this_thread(False)
        threading.settrace(None)
        sys.modules["pydevd"].settrace_forked(setup_tracing=False)
        self.breakpoints, self.is_attached, self._is_stepping = {}, False, False

    def ask(self, command: str, arguments: Fields) -> Fields:
        if command in _RESUMING:
            if not self.stopped_threads:
                raise RuntimeError("no thread is stopped")
            # The cell may end before the event that says so has come.
            self.stopped_threads.clear()
            self._is_stepping = command != "continue"
        return self._connection.ask(command, arguments)

    def _on_event(self, event: Fields) -> None:
        body = event.get("body") or {}
        if event["event"] == "stopped":
            self.stopped_threads.add(body["threadId"])
        elif event["event"] == "continued" and body.get("allThreadsContinued"):
            self.stopped_threads.clear()
        elif event["event"] == "continued":
            self.stopped_threads.discard(body["threadId"])
        _native.publish("debug_event", wire.dumps(event))

    def attach(self) -> Fields:
        if not self.is_attached:
            self.ask("attach", {"justMyCode": False, "rules": _stepping_rules()})
            self.ask("configurationDone", {})
            self._connection.starter.join()
            self.is_attached = True
            for subshell in (subshells.parent, *subshells.children):
                subshell.loop.call_soon_threadsafe(self.stop_tracing)
        return {}

    def detach(self) -> None:
        """Clears the breakpoints, and lets stopped threads go on."""
        self.breakpoints = {}
        self.is_attached = False
        self.ask("disconnect", {"terminateDebuggee": False})
        self.stopped_threads.clear()

    def set_breakpoints(self, arguments: Fields) -> Fields:
        path, wanted = arguments["source"]["path"], arguments.get("breakpoints") or []
        placed = [{"verified": True, "line": b["line"], "source": {"path": path}} for b in wanted]
        if path.startswith(cell_paths.PREFIX):
            self.breakpoints[path] = wanted
            for name in self._paths.names_at(path):
                self._place(name)
        else:
            placed = self.ask("setBreakpoints", arguments)["breakpoints"]
            self.breakpoints[path] = [
                given | {"line": found["line"]}
                for given, found in zip(wanted, placed, strict=False)
            ]
        if not wanted:
            del self.breakpoints[path]
        return {"breakpoints": placed}

    def note_cell(self, name: str) -> None:
        """Called before each of its statements."""
        if name != self._last_noted:
            self._last_noted = name
            self._place(name)

    def _place(self, name: str) -> None:
        """Gives one run of a cell the breakpoints of its text."""
        wanted = self.breakpoints.get(self._paths.path_of(name) or "")
        if wanted is not None:
            self.ask("setBreakpoints", {"source": {"path": name}, "breakpoints": wanted})

    def trace_stack(self, arguments: Fields) -> Fields:
        """Without the kernel's frames that lead to the cell."""
        frames = self.ask("stackTrace", {"threadId": arguments["threadId"]})["stackFrames"]
        depth = len(frames)
        for index, frame in enumerate(frames):
            if path := self._paths.path_of(frame["source"].get("path", "")):
                frame["source"] = {"path": path, "sourceReference": 0}
                depth = index + 1
        chosen = frames[arguments.get("startFrame", 0) : depth][: arguments.get("levels") or None]
        return {"stackFrames": chosen, "totalFrames": depth}

    def fetch(self, name: str, frame_id: int) -> object:
        expression = f"__import__('sys').modules[{__name__!r}].fetched.append({name})"
        self.ask("evaluate", {"expression": expression, "frameId": frame_id, "context": "watch"})
        return fetched.pop()

    # Only the user's own statements and callbacks are traced, so all else runs at full speed.

    def __enter__(self) -> None:
        self._depth.count += 1
        if self.is_attached:
            sys.breakpointhook = self._debugpys_hook
            _trace_this_thread(True)

    def __exit__(self, *details: Any) -> None:
        self._depth.count -= 1
        self.stop_tracing()

    def stop_tracing(self) -> None:
        if self._depth.count == 0:
            _trace_this_thread(False)
            if sys.breakpointhook is self._debugpys_hook:
                sys.breakpointhook = _usual_hooks[0]

    def end_cell(self) -> None:
        """A step off the last line would otherwise stop the next cell."""
        if self._is_stepping and not self.stopped_threads:
            self._is_stepping = False
            self._connection.send("continue", {"threadId": "*"})
            # That is answered only when a thread resumes. This shows that it has been taken.
            self.ask("threads", {})
