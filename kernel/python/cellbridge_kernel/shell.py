"""IPython's InteractiveShell, fitted to a kernel that is long-lived and often read by a program."""

import bdb
import contextlib
import functools
import itertools
import os
import re
import subprocess
import sys
from types import CodeType
from typing import Any

from IPython.core.autocall import IPyAutocall, ZMQExitAutocall
from IPython.core.error import UsageError
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell
from IPython.core.macro import Macro
from IPython.core.profiledir import ProfileDir

from . import commands, parents, source, subshells, tracebacks
from .display import Publisher, ResultHook
from .history import MAX_RESULTS, History
from .results import audience

_FIRST_NAME = re.compile(r"\s*([\w.]*)")
_NOTHING = contextlib.nullcontext()
_CALLED_BY_NAME = (Macro, IPyAutocall)


class _Exit(ZMQExitAutocall):
    # This is how dill knows to leave it, and the shell behind it, out of a saved session.
    __module__ = ZMQExitAutocall.__module__

    def __call__(self, code: object = None, keep_kernel: bool = True) -> None:  # type: ignore[override]
        """End the cell, as in a script. A console leaves too, but the context stays."""
        self._ip.payload_manager.write_payload({"source": "ask_exit", "keepkernel": True})  # type: ignore[union-attr]
        raise SystemExit(code)


def _describe_subshell(line: str) -> None:
    """Say which subshell runs this cell. The parent's id is None."""
    print("subshell id:", subshells.running.subshell.id)
    print("subshell list:", sorted(child.id for child in list(subshells.children) if child.id))


def is_clean_exit(error: BaseException | None) -> bool:
    return isinstance(error, SystemExit) and error.code in (None, 0)


class Shell(parents.HasParent, InteractiveShell):
    # Every cell uses these many times over. As traits they would be a third of a short cell.
    user_ns: Any = None
    history_manager: Any = None
    prefilter_manager: Any = None
    magics_manager: Any = None
    display_formatter: Any = None
    builtin_trap: Any = None
    display_trap: Any = None
    last_execution_succeeded: Any = True
    last_execution_result: Any = None
    input_transformer_manager: Any = None
    input_transformers_post: Any = None

    execution_count: Any = subshells.own("execution_count")
    payload_manager: Any = subshells.own("payload_manager")
    loop = subshells.own("loop")
    reported = subshells.own("reported")

    configurables: list[Any]
    compile: source.Compiler
    SyntaxTB: Any
    debug_session: Any = None  # a debugger.session.Session, while a client is attached

    def __init__(self) -> None:
        self.input_transformer_manager = source.Transformer()
        self.input_transformers_post = []
        super().__init__(
            cache_size=MAX_RESULTS,
            compiler_class=source.Compiler,
            displayhook_class=ResultHook,
            display_pub_class=Publisher,
            exiter=_Exit(self),
        )
        self._standard_transformers = self._list_transformers()
        # Held for good: IPython would change the builtins before and after every cell.
        self.builtin_trap.__enter__()
        self.set_hook("show_in_pager", Shell._page)
        self.loop_runner = lambda cell: self.loop.run_cell(cell)
        self.register_magic_function(_describe_subshell, magic_name="subshell")

    def get_parent(self) -> parents.Message:
        return parents.get()

    @property
    def parent_header(self) -> parents.Message:
        """On ipykernel's shell this is the whole message, whatever the name says."""
        return parents.get()

    @parent_header.setter
    def parent_header(self, parent: parents.Message) -> None:
        self.set_parent(parent)

    # No folder is made until a magic stores something: a zygote has no home to make it in.

    @property
    def ipython_dir(self) -> str:  # type: ignore[override]
        return os.environ.get("IPYTHONDIR") or os.path.expanduser("~/.ipython")

    @functools.cached_property
    def profile_dir(self) -> Any:  # type: ignore[override]
        os.makedirs(self.ipython_dir, exist_ok=True)
        return ProfileDir.create_profile_dir_by_name(self.ipython_dir, "default")

    def init_ipython_dir(self, ipython_dir: object) -> None:
        pass

    def init_profile_dir(self, profile_dir: object) -> None:
        pass

    def init_virtualenv(self) -> None:
        """The interpreter's own packages are the context's, whatever VIRTUAL_ENV says."""

    def enable_gui(self, gui: str | None = None) -> None:
        """There is no screen, and so no window system's loop to run."""

    def init_history(self) -> None:
        self.history_manager = History(self)
        self.configurables.append(self.history_manager)

    def init_user_ns(self) -> None:
        # A reset removes these, and multiprocessing reads them.
        for name in ("__doc__", "__package__", "__loader__", "__spec__"):
            self.user_ns.setdefault(name, None)
        super().init_user_ns()
        # IPython's stand-in refuses descriptors 0 to 2, which a terminal needs and we do not.
        self.forget_hidden("open")

    def forget_hidden(self, name: str) -> None:
        """Drop one of IPython's numbered names, unless the user has taken it over."""
        if name in self.user_ns_hidden and self.user_ns.get(name) is self.user_ns_hidden.pop(name):
            self.user_ns.pop(name, None)

    def _list_transformers(self) -> list[object]:
        cells, lines = self.input_transformer_manager, self.prefilter_manager
        stages = (cells.cleanup_transforms, cells.line_transforms, cells.token_transformers)
        extras = (self.input_transformers_post, lines.transformers, lines.checkers)
        return [cells, *itertools.chain(*stages, *extras)]

    def _may_be_called_implicitly(self, cell: str) -> bool:
        """Whether the cell could be a magic without its %, a macro, or a call without brackets."""
        if "\n" in cell.strip():
            return False
        name = _FIRST_NAME.match(cell)[1]  # type: ignore[index]
        special = isinstance(self.user_ns.get(name), _CALLED_BY_NAME)
        return bool(special or self.autocall or (name and self.find_magic(name)))

    def transform_cell(self, raw_cell: str) -> str:
        cell = source.normalize(raw_cell)
        if (
            source.may_be_ipython(cell)
            or self._may_be_called_implicitly(cell)
            or self._list_transformers() != self._standard_transformers
        ):
            cell = super().transform_cell(cell)
        return cell

    def should_run_async(self, raw_cell: str, **options: Any) -> bool:
        cell = options.get("transformed_cell") or raw_cell
        may_await = "await" in cell or "async" in cell
        return may_await and super().should_run_async(raw_cell, **options)

    def _tee(self, channel: str) -> contextlib.nullcontext[None]:  # type: ignore[override]
        """IPython 9 would keep a copy of all that is printed, for ever."""
        return _NOTHING

    def _tracing(self, code: CodeType) -> Any:
        """Nobody would continue an agent's cell from a breakpoint."""
        session = self.debug_session
        if session and audience.is_agent():
            session.stop_tracing()
        elif session:
            session.note_cell(code.co_filename)
            return session
        return _NOTHING

    async def run_code(
        self, code_obj: CodeType, result: ExecutionResult | None = None, *, async_: bool = False
    ) -> bool:
        """As IPython's, but sys.exit and an interrupted await end the cell as what they are."""
        __tracebackhide__ = "__ipython_bottom__"  # noqa: F841
        try:
            with self._tracing(code_obj) if self.debug_session else _NOTHING:
                running = eval(code_obj, self.user_global_ns, self.user_ns)
                if async_:
                    await running
        except BaseException as raised:
            error = self.loop.true_cause(raised)
            if isinstance(error, bdb.BdbQuit) and isinstance(error.__cause__, KeyboardInterrupt):
                error = KeyboardInterrupt()
            if result is not None:
                result.error_in_exec = error
            details = (type(error), error, error.__traceback__)
            if isinstance(error, self.custom_exceptions):
                self.CustomTB(*details)
            elif not is_clean_exit(error) and not isinstance(error, bdb.BdbQuit):
                self.showtraceback(details, running_compiled_code=True)
            return True
        return False

    def safe_execfile(self, fname: str, *where: Any, **options: Any) -> None:
        """%run only prints a script's error, and an agent would take the cell for a success."""
        options.setdefault("raise_exceptions", audience.is_agent())
        super().safe_execfile(fname, *where, **options)

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **options: Any) -> None:
        try:
            kind, error, frames = self._get_exc_info(exc_tuple)
        except ValueError:
            print("No traceback available to show.", file=sys.stderr)
            return
        frames = sys.last_traceback = tracebacks.user_frames(frames)
        if isinstance(error, UsageError | SystemExit):
            self._showtraceback(kind, error, [tracebacks.plain(error, None)])
        elif audience.is_agent() or tracebacks.is_group(error):
            self._showtraceback(kind, error, [tracebacks.plain(error, frames)])
        else:
            super().showtraceback((kind, error, frames), *args, **{**options, "tb_offset": 0})

    def showsyntaxerror(self, filename: Any = None, running_compiled_code: bool = False) -> None:
        if audience.is_agent():
            self.showtraceback()
        else:
            kind, error, frames = self._get_exc_info()
            stack = tracebacks.stack(frames) if running_compiled_code else []
            self._showtraceback(kind, error, self.SyntaxTB.structured_traceback(kind, error, stack))

    def _showtraceback(self, etype: object, evalue: BaseException, stb: list[str]) -> None:
        self.reported = evalue
        tracebacks.report(evalue, stb)

    def _format_exception_for_storage(self, *args: object, **options: object) -> dict[str, Any]:
        """IPython would format each error a second time, for a history that we do not keep."""
        return {}

    def system(self, cmd: str) -> None:
        status = self.user_ns["_exit_code"] = commands.run(self.var_expand(cmd, depth=1))
        if status and self.system_raise_on_error:
            raise subprocess.CalledProcessError(status, cmd)

    def set_next_input(self, s: str, replace: bool = False) -> None:
        payload = {"source": "set_next_input", "text": s, "replace": replace}
        self.payload_manager.write_payload(payload)

    def _page(self, data: str | dict[str, str], start: int = 0, screen_lines: int = 0) -> None:
        bundle = data if isinstance(data, dict) else {"text/plain": data}
        if audience.is_agent():
            text = tracebacks.without_colour(bundle.get("text/plain", ""))
            self.display_pub.publish({"text/plain": text})
        else:
            self.payload_manager.write_payload({"source": "page", "data": bundle, "start": start})
