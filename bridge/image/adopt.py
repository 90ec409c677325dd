"""adopt.py ENV WORKDIR USER: set the kernels up in this root, on its own Python if that will do.

The arguments are the image's, with ENV a JSON object. Run it as root, after prepare.py and as often
as needed. The template's whole environment is left in /opt/cellbridge/template.json.
"""

import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import interpreters
import layout
from access import let_user_change, let_user_reach, let_user_write
from interpreters import Environment, Python
from prepare import glibc_version, read

OUR_VENV = layout.TOP / "venv"
USER_BASE = layout.TOP / "user"
LACKING_LIBRARIES = layout.TOP / "lib/lacking"
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DEFAULT_ENV = {
    "HOME": str(layout.HOME),
    "USER": "user",
    "LOGNAME": "user",
    "SHELL": "/bin/bash",
    "LANG": "C.UTF-8",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "MPLCONFIGDIR": "/var/cache/matplotlib",
    "NODE_PATH": "/opt/node/lib/node_modules",
    "NPM_CONFIG_PREFIX": "/opt/node",
}
# Ours come last, so that cells import the image's version of a package. The image may have a
# sitecustomize that hides ours.
PATH_FILE = f"""{layout.RUNTIME}/python
{layout.PACKAGES}
import sys; f = open("{layout.RUNTIME}/python/sitecustomize.py"); exec(f.read(), {{}}); f.close()
"""


def run(*command: str | Path, env: Environment, failure: str) -> None:
    if subprocess.run(command, env=env, cwd="/").returncode != 0:
        sys.exit(failure)


def home_of(user: str) -> str:
    name = user.partition(":")[0] or "root"
    rows = [line.split(":") for line in read(Path("/etc/passwd")).splitlines()]
    return next((row[5] for row in rows if len(row) > 5 and name in (row[0], row[2])), "/root")


def add_lacking_libraries(folders: list[Path]) -> None:
    """For an image whose glibc is new enough for the host's libraries. Its own stay in force."""
    env = {"PATH": DEFAULT_PATH}
    if not shutil.which("ldconfig", path=DEFAULT_PATH):
        sys.exit("The image has no ldconfig, by which the kernels' libraries would be found.")
    shutil.rmtree(LACKING_LIBRARIES, ignore_errors=True)
    LACKING_LIBRARIES.mkdir()
    layout.replace(Path("/etc/ld.so.conf.d/zzz-cellbridge.conf"), f"{LACKING_LIBRARIES}\n")
    run("ldconfig", "-X", env=env, failure="ldconfig failed.")
    known = subprocess.run(["ldconfig", "-p"], env=env, capture_output=True).stdout.split()
    ours = {library.name: library for folder in folders for library in folder.iterdir()}
    for name, library in ours.items():
        if name.encode() not in known:
            (LACKING_LIBRARIES / name).symlink_to(library)
    run("ldconfig", "-X", env=env, failure="ldconfig failed.")


def bring_python(env: Environment, has_old_glibc: bool) -> Python:
    libraries = [layout.KERNEL_LIBRARIES, layout.PYTHON_LIBRARIES]
    program = layout.OUR_PYTHON / f"bin/python3.{sys.version_info.minor}"
    if has_old_glibc:
        start = layout.on_our_glibc(layout.OUR_INTERPRETER, '"$0"', *libraries)
        layout.write_script(program, f'exec {start} "$@"')
    else:
        add_lacking_libraries(libraries)
        program.unlink(missing_ok=True)
        program.hardlink_to(layout.OUR_INTERPRETER)
    failure = "cellbridge's Python does not run in this image."
    run(program, "-m", "venv", "--without-pip", OUR_VENV, env=env, failure=failure)
    return interpreters.ask(OUR_VENV / "bin/python", env) or sys.exit(failure)


def write_launchers(python: Python, has_old_glibc: bool) -> None:
    start = name = shlex.quote(python.executable)
    driver = str(layout.RUNTIME / "bin/driver")
    if has_old_glibc:
        driver = layout.on_our_glibc(Path(driver), driver, layout.KERNEL_LIBRARIES)
    if has_old_glibc and python.venv != str(OUR_VENV):
        program = Path(python.executable).resolve()
        start = layout.on_our_glibc(program, name, layout.KERNEL_LIBRARIES)
    layout.write_script(layout.LAUNCHERS / "driver", f'exec {driver} "$@"')
    layout.write_script(
        layout.LAUNCHERS / "python",
        f"case $PATH in {layout.SHIMS}:*) ;; *) PATH={layout.SHIMS}:$PATH ;; esac\n"
        f'exec {start} -Xcellbridge_home={layout.TOP} "$@"',
    )
    for suffix in ("", "3"):
        layout.write_script(layout.SHIMS / f"python{suffix}", f'exec {name} "$@"')
        layout.write_script(layout.SHIMS / f"pip{suffix}", f'exec {name} -m pip "$@"')


def add_kernel_packages(python: Python, env: Environment) -> None:
    sites = [folder for folder in python.site_folders if os.path.isdir(folder)]
    layout.replace(Path((sites or python.site_folders)[-1], "zzz-cellbridge.pth"), PATH_FILE)
    tag = "cp" + python.version.replace(".", "")
    for_another_version = [
        wheel.parent.stem.replace("-", "==")
        for wheel in layout.PACKAGES.glob("*.dist-info/WHEEL")
        if re.search(rf"^Tag: cp\d+-(?!{tag}-)cp", read(wheel), re.MULTILINE)
    ]
    if for_another_version:
        pip = [python.executable, "-I", str(layout.PACKAGES / "pip"), "--disable-pip-version-check"]
        options = ["--no-deps", "--only-binary=:all:", "--upgrade", "--progress-bar=off"]
        run(
            *(*pip, "install", *options, f"--target={layout.PACKAGES}", *for_another_version),
            env=env | dict(os.environ),
            failure=f"The kernel's packages for Python {python.version} could not be fetched.",
        )
    # Images often come without bytecode, and `user` cannot write it.
    run(
        *(layout.LAUNCHERS / "python", "-P", "-c", "import cellbridge_kernel._native, pip"),
        env=env,
        failure=f"The kernel cannot be loaded by {python.executable}.",
    )
    subprocess.run(
        [layout.LAUNCHERS / "python", "-P", "-c", "import cellbridge_kernel.kernel"],
        env=env | {"PYTHONDONTWRITEBYTECODE": ""},
        capture_output=True,
    )


def let_user_install(python: Python, env: Environment) -> Environment:
    """Make `pip install` work for `user`, and return the variables that it takes."""
    if python.venv:
        let_user_change(Path(python.venv))
        return {"VIRTUAL_ENV": python.venv}
    # What the image installed with --user stays in sight, though HOME changes.
    is_used = "PYTHONUSERBASE" in env or os.path.isdir(python.user_site)
    base = Path(python.user_base) if is_used else USER_BASE
    (base / os.path.relpath(python.user_site, python.user_base)).mkdir(parents=True, exist_ok=True)
    let_user_change(base)
    return {"PYTHONUSERBASE": str(base)} | (
        {"PIP_BREAK_SYSTEM_PACKAGES": "1"} if python.is_managed else {}
    )


def make_environment(python: Python, given: Environment, pips: Environment) -> Environment:
    env = DEFAULT_ENV | given | pips
    scripts = [python.venv or env["PYTHONUSERBASE"], env["NPM_CONFIG_PREFIX"]]
    folders = [f"{layout.RUNTIME}/bin", *given["PATH"].split(":"), str(layout.SHIMS)]
    env["PATH"] = ":".join(dict.fromkeys([*folders, *(f"{prefix}/bin" for prefix in scripts)]))
    return env


def main(given: Environment, workdir: str, user: str) -> None:
    os.umask(0o022)
    # The environment may be one that an earlier run made.
    folders = (given.get("PATH") or DEFAULT_PATH).split(":")
    given["PATH"] = ":".join(path for path in folders if not path.startswith(f"{layout.TOP}/"))
    given = {name: value for name, value in given.items() if value != str(OUR_VENV)}
    as_in_image = {"HOME": home_of(user)} | given
    ours = tuple(map(int, platform.libc_ver()[1].split(".")[:2]))
    has_old_glibc = (glibc_version() or ours) < ours
    python = interpreters.find(as_in_image)
    if python and not has_old_glibc:
        add_lacking_libraries([layout.KERNEL_LIBRARIES])
    python = python or bring_python(as_in_image, has_old_glibc)
    print(f"Cells run on Python {python.version}, {python.executable}")
    write_launchers(python, has_old_glibc)
    add_kernel_packages(python, as_in_image)

    env = make_environment(python, given, let_user_install(python, as_in_image))
    if workdir.strip("/"):
        env["CELLBRIDGE_WORKDIR"] = os.path.normpath(os.path.join("/", workdir))
    for name in ("HOME", "MPLCONFIGDIR", "NPM_CONFIG_PREFIX", "CELLBRIDGE_WORKDIR"):
        if env.get(name, "").startswith("/"):
            let_user_write(Path(env[name]))
    for path in filter(os.path.isabs, [python.executable, *python.path, *env["PATH"].split(":")]):
        let_user_reach(Path(path))
    result = {"env": env, "python": python.executable}
    layout.replace(layout.TOP / "template.json", json.dumps(result))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]), sys.argv[2], sys.argv[3])
