"""Runs first in every Python process of a sandbox."""

import os
import stat
import sys


def _prints_to_a_cell() -> bool:
    """Whether stdout is the pipe of this process group's leader, as a kernel is."""
    try:
        own = os.fstat(1)
        leaders = f"/proc/{os.getpgrp()}/fd/1"
        return stat.S_ISFIFO(own.st_mode) and os.path.samestat(own, os.stat(leaders))
    except OSError:
        return False


def _is_pip() -> bool:
    program = sys.argv[0]
    if program == "-m":
        program = sys.orig_argv[-len(sys.argv)].removeprefix("-m")
    return os.path.basename(program).rstrip("0123456789.") == "pip"


# On a pipe, a worker or script would keep its lines until it ends, and lose them if it is killed.
# PYTHONUNBUFFERED would send each piece of a line by itself, and workers' lines would mix.
if _prints_to_a_cell():
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]

# pip refuses --user in a virtual environment. A sandbox's belongs to its user, so it is the place
# that was asked for, and there a package can also replace one that the template has.
if "install" in sys.argv and sys.prefix != sys.base_prefix and _is_pip():
    sys.argv[:] = [argument for argument in sys.argv if argument != "--user"]
    os.environ["PIP_USER"] = "0"
