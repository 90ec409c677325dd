"""Where cellbridge's own files lie in an image. bridge/templates/image_manifest.h agrees."""

import os
import shlex
from pathlib import Path

USER_ID = 1000
HOME = Path("/home/user")
RUNTIME = Path("/.cellbridge")

# Images have their own /opt/venv and /opt/python.
TOP = Path("/opt/cellbridge")
# What starts the kernels.
LAUNCHERS = TOP / "bin"
# `python` and `pip`, for the interpreter that runs the cells.
SHIMS = TOP / "shims"
PACKAGES = TOP / "packages"
SETTINGS = TOP / "etc"
OUR_PYTHON = TOP / "python"
OUR_INTERPRETER = OUR_PYTHON / "bin/interpreter"
# The host's libraries.
GLIBC = TOP / "lib/glibc"
KERNEL_LIBRARIES = TOP / "lib/kernel"
PYTHON_LIBRARIES = TOP / "lib/python"

CERTIFICATES = "ssl/certs/ca-certificates.crt"


def on_our_glibc(program: Path, name: str, *libraries: Path) -> str:
    """Shell code that runs a program on the host's glibc. `name` is shell code for its argv[0].

    The environment is left alone, so the programs that it starts get the image's glibc.
    """
    path = ":".join(map(str, [GLIBC, *libraries])) + "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
    return f'{GLIBC}/ld.so --library-path "{path}" --argv0 {name} {shlex.quote(str(program))}'


def replace(path: Path, text: str, mode: int = 0o644) -> None:
    """Write a new file, not through a link to another."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.write_bytes(os.fsencode(text))
    path.chmod(mode)


def write_script(path: Path, code: str) -> None:
    replace(path, f"#!/bin/sh\n{code}\n", 0o755)
