"""Finds the Python of an image that can run the kernel."""

import glob
import json
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Environment = dict[str, str]

# The kernel's native module is built for the stable interface of CPython, which has a lock.
QUESTION = """
import sys, sysconfig
if sys.version_info < (3, 11):
    sys.exit("it is older than 3.11")
if sys.implementation.name != "cpython" or sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit("it is not the standard build of CPython")
import asyncio, json, os, site
print()
print(json.dumps(dict(
    executable=sys.executable,
    version="%d.%d" % sys.version_info[:2],
    venv=sys.prefix if sys.prefix != sys.base_prefix else None,
    path=sys.path,
    site_folders=site.getsitepackages(),
    user_base=site.getuserbase(),
    user_site=site.getusersitepackages(),
    is_managed=os.path.exists(sysconfig.get_path("stdlib") + "/EXTERNALLY-MANAGED"),
)))
"""
# Where images keep an environment that only their entry point would activate.
USUAL_PREFIXES = ["/opt/conda", "/opt/venv"]


@dataclass
class Python:
    executable: str
    version: str
    venv: str | None
    path: list[str]
    site_folders: list[str]
    user_base: str
    user_site: str
    is_managed: bool  # by the distribution, so that pip refuses to install


def ask(program: str | Path, env: Environment) -> Python | None:
    try:
        done = subprocess.run([program, "-c", QUESTION], env=env, cwd="/", capture_output=True)
    except OSError as error:
        print(f"Not using {program}: {error.strerror}")
        return None
    if done.returncode == 0:
        return Python(**json.loads(done.stdout.splitlines()[-1]))
    print(f"Not using {program}:", *done.stderr.decode(errors="replace").splitlines()[-1:])
    return None


def _candidates(env: Environment) -> Iterator[str]:
    named = [f"{env[name]}/bin" for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if env.get(name)]
    usual = [f"{prefix}/bin" for prefix in USUAL_PREFIXES]
    folders = [folder for folder in [*named, *env["PATH"].split(":"), *usual] if folder[:1] == "/"]
    for folder in folders:
        yield from (f"{folder}/python3", f"{folder}/python")
    for folder in folders:
        yield from sorted(glob.glob(glob.escape(folder) + "/python3.[1-9][0-9]"), reverse=True)


def find(env: Environment) -> Python | None:
    """The first that will do, as the image's own programs would find it."""
    tried = set()
    for program in filter(os.path.isfile, _candidates(env)):
        # Two virtual environments may be links to one interpreter.
        identity = os.path.realpath(os.path.dirname(program)), os.path.realpath(program)
        if identity not in tried and (python := ask(program, env)):
            return python
        tried.add(identity)
    return None
