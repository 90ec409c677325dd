"""Starts the kernel on the template's spare copy of its packages, if the installed ones fail it."""

import contextlib
import importlib.util
import os
import site
import sys
from collections.abc import Iterator

# Set in a template made from an image, whose Python may load the kernel only through a launcher.
_HOME = sys._xoptions.get("cellbridge_home")
INTERPRETER = f"{_HOME}/bin/python" if _HOME else sys.executable
_FOLDER = f"{_HOME}/packages" if _HOME else os.path.join(sys.prefix, "lib", "kernel-packages")
# An -X option of the interpreter, whose value says what failed.
_OPTION = "cellbridge_spare_packages"


@contextlib.contextmanager
def as_fallback() -> Iterator[None]:
    """Around the kernel's imports. If they fail, this process starts again with the spares."""
    if _OPTION not in sys._xoptions:
        try:
            yield
        except Exception as error:
            if not os.path.isdir(_FOLDER):
                raise
            option = f"-X{_OPTION}={type(error).__name__}: {error!s:.500}"
            os.execv(INTERPRETER, [sys.orig_argv[0], option, *sys.orig_argv[1:]])
        return
    installed = [*site.getsitepackages(), site.getusersitepackages()]
    sys.path.insert(min(sys.path.index(path) for path in installed if path in sys.path), _FOLDER)
    yield
    # For whatever a cell imports, the installed version comes first.
    sys.path.remove(_FOLDER)
    sys.path.append(_FOLDER)


def check_installed() -> None:
    """Raise for a package that would let the kernel start, and then fail a cell."""
    import IPython
    import orjson

    if IPython.version_info < (8,):
        raise ImportError(f"IPython {IPython.__version__} is older than 8.0")
    if not hasattr(orjson, "Fragment"):
        raise ImportError(f"orjson {orjson.__version__} is older than 3.9")
    for name in ("matplotlib_inline", "pygments", "stack_data"):
        if not importlib.util.find_spec(name):
            raise ModuleNotFoundError(f"No module named {name!r}")


def announce() -> None:
    if cause := sys._xoptions.get(_OPTION):
        print(
            f"[the kernel uses its own copy of IPython and the packages that it needs, "
            f"since the installed ones failed: {cause}]",
            file=sys.stderr,
        )
