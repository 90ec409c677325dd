"""Loads a checkpoint as the next kernel will, to learn beforehand what would not come back."""

from __future__ import annotations

import errno
import os
import resource
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from .. import spare_packages
from . import restore, worker
from .container import Reader
from .settings import Origin

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

_CHANGES = {
    *("os.chmod", "os.chown", "os.link", "os.remove", "os.rename", "os.rmdir", "os.symlink"),
    *("os.truncate", "os.utime", "os.setxattr", "os.removexattr", "shutil.rmtree"),
    *("os.exec", "os.posix_spawn", "os.system", "subprocess.Popen", "os.kill", "os.killpg"),
    *("socket.connect", "socket.sendto", "socket.sendmsg"),
}


def can_use_fork(origin: Origin, modules: set[str]) -> bool:
    """Whether a fresh kernel would have these modules just as this one has them."""
    preloaded = set(list(sys.modules)[: origin.module_count])
    for package in {name.partition(".")[0] for name in modules} - sys.stdlib_module_names:
        file = getattr(sys.modules.get(package), "__file__", None)
        if file and not (package in preloaded and _is_older(file, origin.time)):
            return False
    return True


def _is_older(file: str, time: float) -> bool:
    return os.path.exists(file) and os.stat(file).st_ctime < time


def run_in_fork(shell: InteractiveShell, names: list[str], path: Path, line: worker.Line) -> None:
    """`names` are the variables to forget first."""
    for name in names:
        shell.user_ns.pop(name, None)
    _run(shell, path, line)


def run_afresh(origin: Origin, path: Path, line: worker.Line) -> NoReturn:
    os.set_inheritable(line.descriptor, True)
    home = str(Path(__file__).parents[2])
    code = (
        f"import sys; sys.path.insert(0, {home!r}); from cellbridge_kernel import spare_packages\n"
        "with spare_packages.as_fallback():\n"
        "    spare_packages.check_installed()\n"
        f"    import cellbridge_kernel.shell, {__name__} as trial\n"
        "trial.main()"
    )
    arguments = [spare_packages.INTERPRETER, "-P", "-c", code, str(path), str(line.descriptor)]
    os.execve(arguments[0], arguments, origin.environment)


def main() -> NoReturn:
    from ..shell import Shell

    try:
        _run(Shell.instance(), Path(sys.argv[1]), worker.Line(int(sys.argv[2])))
    finally:
        os._exit(0)


def _run(shell: InteractiveShell, path: Path, line: worker.Line) -> None:
    """Report the losses, less those that may only be due to its not being allowed to write."""
    current: str | None = None
    refused = set()

    def progress(name: str | None) -> None:
        nonlocal current
        current = name
        line.progress(name)

    def guard(event: str, arguments: tuple[Any, ...]) -> None:
        if _changes_something(event, arguments):
            refused.add(current)
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))

    reader = Reader(path)
    sys.dont_write_bytecode = True
    # This also stops what C code writes, of which the hook is not told.
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    sys.addaudithook(guard)
    losses = restore.load(shell, reader, progress=progress)
    excused = {why for name, why in losses.items() if name in refused or _was_refused(why)}
    line.report({name: why for name, why in losses.items() if why not in excused})


def _was_refused(reason: str) -> bool:
    return os.strerror(errno.EROFS) in reason or os.strerror(errno.EFBIG) in reason


def _changes_something(event: str, arguments: tuple[Any, ...]) -> bool:
    if event == "open":
        path, _, flags = arguments
        if isinstance(path, int) or path == os.devnull:
            return False
        return bool(flags & os.O_TRUNC or (flags & os.O_CREAT and not os.path.exists(path)))
    if event == "os.mkdir":
        return not os.path.isdir(arguments[0])
    if event == "sqlite3.connect":
        return arguments[0] not in (":memory:", "")
    return event in _CHANGES
