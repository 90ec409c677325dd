"""Runs C++ cells in Cling, speaking drivers/protocol.h. Cling comes as a Python package."""

import contextlib
import ctypes
import enum
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pieces
from cppyy_backend import loader

CELLS_FD, EVENTS_FD, INTERRUPTS_FD, LINES_FD = 3, 4, 5, 6
CRASH_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGABRT)
LINE_BUFFERED = 1
DEFINES_MAIN = re.compile(r"int\s+main\s*\((\s*|\s*void\s*|(?P<parameters>[^)]+))\)\s*\{")


class Outcome(enum.IntEnum):
    SUCCEEDED = 0
    HAS_VALUE = 1
    NOT_COMPILED = 2
    THREW = 3
    INTERRUPTED = 4


Runner = Callable[[bytes | None, bool, object], int]


def start_cling() -> Runner:
    backend = loader.load_cpp_backend()
    address = ctypes.c_void_p()
    prelude = Path(__file__).with_name("prelude.cpp").read_text()
    slot = f"*(void **){ctypes.addressof(address)}"
    backend.cppyy_compile(
        f"{prelude}void *cellbridge_run = {slot} = (void *)cellbridge::run;".encode()
    )
    if address.value is None:
        sys.exit("Cling cannot compile against this system's C++ headers")
    # Cling's own handlers would hide from the caller how a cell crashed.
    for number in CRASH_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    libc = ctypes.CDLL(None)
    libc.setvbuf(ctypes.c_void_p.in_dll(libc, "stdout"), None, LINE_BUFFERED, 0)
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_int, ctypes.c_void_p)
    return prototype(address.value)


def read_fields() -> Iterator[str]:
    unfinished = bytearray()
    while chunk := os.read(CELLS_FD, 1 << 16):
        *ended, rest = chunk.split(b"\0")
        for field in ended:
            yield (unfinished + field).decode(errors="replace")
            unfinished.clear()
        unfinished += rest


def send(*fields: str) -> None:
    with open(EVENTS_FD, "wb", closefd=False) as events:
        events.write("".join(f"{field}\0" for field in fields).encode())


@contextlib.contextmanager
def variables_set(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    yield
    for name, value in before.items():
        if value is None:
            del os.environ[name]
        else:
            os.environ[name] = value


def statements_of(code: str) -> list[str]:
    """A whole program is run, as its author expects."""
    statements = list(pieces.split(code))
    if statements and (program := DEFINES_MAIN.match(statements[-1])):
        arguments = '1, new char *[2]{new char[5]{"cell"}}' if program["parameters"] else ""
        statements.append(f"main({arguments});")
    return statements


def run_cell(run: Runner, code: str) -> tuple[str, ...]:
    """Returns the event that ends the cell."""
    try:
        statements = statements_of(code)
    except pieces.UnbalancedError:
        return "error", "CompileError", "the cell's brackets are not balanced", ""
    for statement in statements:
        is_expression = statement[-1] not in ";}" and not statement.lstrip().startswith("#")
        pointer = ctypes.c_char_p()
        outcome = run(statement.encode(), is_expression, ctypes.byref(pointer))
        detail = (pointer.value or b"").decode(errors="replace")
        match outcome:
            case Outcome.HAS_VALUE:
                send("result", json.dumps({"text/plain": detail.rstrip("\n")}))
            case Outcome.NOT_COMPILED:
                where = statement.strip().splitlines()[0]
                return "error", "CompileError", f"see standard error for the cause, in: {where}", ""
            case Outcome.THREW:
                return "error", *detail.split("\n", 1), ""
            case Outcome.INTERRUPTED:
                return ("interrupted",)
    return ("done",)


def main() -> None:
    for fd in (CELLS_FD, EVENTS_FD, INTERRUPTS_FD, LINES_FD):
        os.set_inheritable(fd, False)
    run = start_cling()
    fields = read_fields()
    for _number in fields:
        variables = {next(fields): next(fields) for _ in range(int(next(fields)))}
        code = next(fields)
        run(None, False, None)
        send("running")
        with variables_set(variables):
            ending = run_cell(run, code)
        send(*ending)


if __name__ == "__main__":
    main()
