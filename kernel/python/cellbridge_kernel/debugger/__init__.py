"""Jupyter's debug_request: the Debug Adapter Protocol (DAP), with a few commands of Jupyter's own.

All requests come on the control channel's thread. JupyterLab asks for debugInfo whenever it
connects, so debugpy is loaded only by `initialize`.
"""

import sys
import tokenize
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ..shell import Shell
from . import cell_paths
from .cell_paths import CellPaths
from .variables import Variables, is_users

if TYPE_CHECKING:
    from .session import Session

Fields = dict[str, Any]

# debugpy leaves a request that it does not know unanswered.
_LEFT_TO_DEBUGPY = {
    *("continue", "goto", "gotoTargets", "next", "pause", "stepIn", "stepInTargets", "stepOut"),
    *("completions", "evaluate", "exceptionInfo", "scopes", "threads"),
    *("setExceptionBreakpoints", "setExpression", "setFunctionBreakpoints", "setVariable"),
}


class Debugger:
    def __init__(self, shell: Shell) -> None:
        self._shell = shell
        self._paths = CellPaths(shell.compile)
        self._variables = Variables()
        self._started: Session | None = None
        self._commands: dict[str, Callable[[Fields], Fields]] = {
            "initialize": self._initialize,
            "attach": lambda _: self._session.attach(),
            "configurationDone": lambda _: {},
            "disconnect": self._disconnect,
            "debugInfo": self._describe,
            "dumpCell": lambda given: {"sourcePath": self._paths.add(given["code"])},
            "source": self._read_source,
            "modules": _list_modules,
            "setBreakpoints": lambda given: self._session.set_breakpoints(given),
            "stackTrace": lambda given: self._session.trace_stack(given),
            "variables": self._list_children,
            "inspectVariables": lambda _: {"variables": self._variables.list_globals(shell)},
            "richInspectVariables": self._render,
            "copyToGlobals": self._copy_to_globals,
        }

    def answer(self, request: Fields) -> Fields:
        command, arguments = request.get("command"), request.get("arguments") or {}
        seq = request.get("seq", 0)
        response = {"type": "response", "seq": seq, "request_seq": seq, "command": command}
        try:
            if command in _LEFT_TO_DEBUGPY:
                body = self._session.ask(command, arguments)
            elif command in self._commands:
                body = self._commands[command](arguments)
            else:
                raise ValueError(f"the debugger has no command {command!r}")
        except Exception as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            return response | {"success": False, "message": cause, "body": {}}
        return response | {"success": True, "body": body}

    @property
    def _session(self) -> "Session":
        session: Session | None = self._shell.debug_session
        if not session:
            raise RuntimeError("the debugger has not been started in this kernel")
        return session

    def _initialize(self, arguments: Fields) -> Fields:
        if not self._started:
            try:
                from .session import Session
            except ModuleNotFoundError as error:
                raise RuntimeError(f"{error}: run `%pip install debugpy` in a cell") from None
            self._started = Session(self._paths)
        self._shell.debug_session = self._started
        return self._started.ask("initialize", {"adapterID": "python", **arguments})

    def _disconnect(self, arguments: Fields) -> Fields:
        session, self._shell.debug_session = self._shell.debug_session, None
        self._variables.forget()
        if session:
            session.detach()
        return {}

    def _describe(self, arguments: Fields) -> Fields:
        session = self._shell.debug_session
        breakpoints = session.breakpoints if session else {}
        return {
            "isStarted": session is not None,
            "hashMethod": "Murmur2",
            "hashSeed": cell_paths.HASH_SEED,
            "tmpFilePrefix": cell_paths.PREFIX,
            "tmpFileSuffix": cell_paths.SUFFIX,
            "breakpoints": [{"source": path, "breakpoints": b} for path, b in breakpoints.items()],
            "stoppedThreads": list(session.stopped_threads) if session else [],
            "richRendering": True,
            "exceptionPaths": ["Python Exceptions"],
            "copyToGlobals": True,
        }

    def _read_source(self, arguments: Fields) -> Fields:
        path = arguments["source"]["path"]
        if path.startswith(cell_paths.PREFIX):
            return {"content": self._paths.code_at(path)}
        with tokenize.open(path) as file:
            return {"content": file.read()}

    def _is_stopped(self) -> bool:
        return bool(self._shell.debug_session and self._session.stopped_threads)

    def _list_children(self, arguments: Fields) -> Fields:
        reference = arguments["variablesReference"]
        if not self._is_stopped() or self._variables.has(reference):
            return {"variables": self._variables.list_children(reference)}
        found = self._session.ask("variables", arguments)["variables"]
        if any(each["name"] == "_oh" for each in found):
            found = [each for each in found if is_users(self._shell, each["name"])]
        return {"variables": found}

    def _render(self, arguments: Fields) -> Fields:
        name = arguments["variableName"]
        # JupyterLab also asks about headings, such as "function variables".
        if not name.isidentifier():
            return {"data": {}, "metadata": {}}
        if self._is_stopped():
            value = self._session.fetch(name, arguments["frameId"])
        else:
            value = self._shell.user_ns[name]
        data, metadata = self._shell.display_formatter.format(value)
        return {"data": data, "metadata": metadata}

    def _copy_to_globals(self, arguments: Fields) -> Fields:
        source, target = arguments["srcVariableName"], arguments["dstVariableName"]
        if not (source.isidentifier() and target.isidentifier()):
            raise ValueError("srcVariableName and dstVariableName must be names of variables")
        value = self._shell.user_ns[target] = self._session.fetch(source, arguments["srcFrameId"])
        return self._variables.describe(target, value)


def _list_modules(arguments: Fields) -> Fields:
    # Asking a lazy module for an attribute would load it.
    files = {
        name: object.__getattribute__(module, "__dict__").get("__file__")
        for name, module in sorted(sys.modules.copy().items())
        if issubclass(type(module), type(sys))
    }
    found = [
        {"id": name, "name": name, "path": file}
        for name, file in files.items()
        if isinstance(file, str) and file.endswith(".py")
    ]
    chosen = found[arguments.get("startModule", 0) :][: arguments.get("moduleCount") or None]
    return {"modules": chosen, "totalModules": len(found)}
