"""The standard streams: real text files over the core's ordered output, and input()."""

import bdb
import builtins
import code
import codecs
import contextlib
import getpass
import io
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

import IPython.core.error

from . import _native, parents, subshells

_ERRORS = _native.ENCODING_ERRORS
_read_from_stdin = builtins.input
_PROMPT_LOOPS = ("cmdloop", "raw_input")

codecs.register_error(_ERRORS, lambda error: ("\ufffd".encode(), getattr(error, "end", 0)))


class StdinNotImplementedError(IPython.core.error.StdinNotImplementedError, EOFError):
    """Both what notebook code and what scripts expect when there is nobody to ask."""


class _Sink(io.BufferedIOBase):
    """Stays open whatever happens to its wrappers, since every later cell needs it."""

    closed = False
    mode = "wb"

    def __init__(self, name: str, fd: int, write: Callable[[bytes], int]) -> None:
        self.name = name
        self._fd = fd
        # Straight into C, without a Python frame for each write.
        vars(self).update(write=write, flush=_native.flush, close=_native.flush)

    def fileno(self) -> int:
        return self._fd

    def writable(self) -> bool:
        return True


class _Text(parents.HasParent, io.TextIOWrapper):
    """Hands text straight to C, until it is asked to encode in some other way."""

    mode = "w"

    def __init__(self, sink: Any, write_text: Callable[[str], int]) -> None:
        super().__init__(sink, "utf-8", _ERRORS, write_through=True)
        vars(self)["write"] = write_text

    def reconfigure(self, **options: Any) -> None:
        vars(self).pop("write", None)
        super().reconfigure(**options)


_STREAMS = {
    "stdout": (_Sink("<stdout>", 1, _native.write_stdout), _native.write_stdout_text),
    "stderr": (_Sink("<stderr>", 2, _native.write_stderr), _native.write_stderr_text),
}


def to_utf8(text: str) -> bytes:
    return text.encode("utf-8", _ERRORS)


def _open(name: str) -> None:
    stream = _Text(*_STREAMS[name])
    setattr(sys, name, stream)
    setattr(sys, f"__{name}__", stream)


def install() -> None:
    for name in _STREAMS:
        _open(name)
    builtins.print = _native.wrap_print(print)
    builtins.input = _input
    getpass.getpass = _getpass


def end_cell() -> None:
    """Flush the streams, which a cell may have wrapped, and replace one that it left unusable."""
    for name in _STREAMS:
        stream = getattr(sys, name, None)
        if stream is None:
            _open(name)
            continue
        try:
            stream.flush()
        except ValueError:
            _open(name)
        except Exception:
            # A stand-in that only has write() is the cell's own affair.
            continue


def is_redirected() -> bool:
    """Whether printed text goes somewhere other than descriptors 1 and 2 do."""
    is_child = subshells.running.subshell is not subshells.parent
    return is_child or sys.stdout is not sys.__stdout__ or sys.stderr is not sys.__stderr__


def _ask(prompt: object, password: bool) -> str:
    interrupt_fd = subshells.running.subshell.interrupt_fd
    while True:
        if interrupt_fd >= 0:
            # The interrupts that it has counted have been raised by now.
            with contextlib.suppress(BlockingIOError):
                os.eventfd_read(interrupt_fd)
        # A signal whose handler raised nothing leaves the question open.
        with contextlib.suppress(InterruptedError):
            try:
                line = _native.read_input(to_utf8(str(prompt)), password, interrupt_fd)
            except EOFError as error:
                raise StdinNotImplementedError(error) from None
            if line == b"\x04":
                raise EOFError
            return line.decode(errors="replace")


def _leave_prompt_loop(interrupt: KeyboardInterrupt) -> None:
    """pdb and code.interact answer an interrupt with a new prompt, so the cell would never end."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        asker = frame.f_locals.get("self") if frame.f_code.co_name in _PROMPT_LOOPS else None
        if isinstance(asker, bdb.Bdb):
            asker.set_quit()
            raise bdb.BdbQuit from interrupt
        if isinstance(asker, code.InteractiveConsole):
            raise EOFError from interrupt


def _input(prompt: object = "", /) -> str:
    """Ask the client that sent the cell for a line."""
    if sys.stdin is not sys.__stdin__:
        return _read_from_stdin(prompt)
    try:
        return _ask(prompt, password=False)
    except KeyboardInterrupt as interrupt:
        _leave_prompt_loop(interrupt)
        raise


def _getpass(prompt: str = "Password: ", stream: object = None) -> str:
    """Ask the client that sent the cell for a line, without showing it."""
    return _ask(prompt, password=True)
