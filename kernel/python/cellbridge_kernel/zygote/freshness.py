"""Whether a fork of the zygote is what a cold kernel in the same sandbox would be.

A sandbox's files are a layer over the template's. Writing anywhere beneath a folder copies that
folder up, which changes its ctime; so one stat clears a whole unchanged tree.
"""

import os
import sys
import threading
from collections.abc import Iterator, MutableMapping, Sequence
from typing import Any, Self

# Variables that C code reads as it starts, where we cannot watch.
_NATIVE_VARIABLES = (
    *("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC_", "GLIBC_", "OPENSSL_", "_RJEM_"),
    *("OMP_", "GOMP_", "KMP_", "OPENBLAS_", "GOTO_", "MKL_", "BLIS_"),
    *("NPY_", "NUMPY_", "ARROW_", "MIMALLOC_", "JE_ARROW_", "DUCKDB_JE_"),
)
# Read at every use as well, so that what the zygote saw does not matter.
_REREAD_VARIABLES = frozenset({"TMPDIR", "TEMP", "TMP", "COLUMNS", "LINES", "CELLBRIDGE_MEMORY_MB"})
_SETTINGS_FILES = (
    "matplotlibrc",
    "~/.config/matplotlib/matplotlibrc",
    "~/.config/matplotlib/stylelib",
)

Stamp = tuple[int, int, int] | None


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _names(folder: str) -> set[str]:
    try:
        return set(os.listdir(folder))
    except OSError:
        return set()


def _module_name(entry: str) -> str | None:
    """The module that a folder's entry could provide."""
    name, dot, _ = entry.partition(".")
    return name if not dot or entry.endswith((".py", ".pyc", ".so")) else None


def _lost_in_a_fork() -> set[str]:
    """The files that this process has open, its threads, and memory that forks would share."""
    links = (f"/proc/self/fd/{fd}" for fd in _names("/proc/self/fd"))
    files = {os.readlink(link) for link in links if os.path.lexists(link)}
    with open("/proc/self/maps", "rb") as maps:
        rows = [os.fsdecode(line).split() for line in maps]
    shared = {f"shared memory at {row[0]}" for row in rows if row[1] in ("rw-s", "rwxs")}
    return files | shared | {thread.name for thread in threading.enumerate()}


class _WatchedVariables(MutableMapping[bytes, bytes]):
    """Stands in for the dict inside os.environ, and notes which names are asked for."""

    def __init__(self, values: dict[bytes, bytes], asked: set[str]) -> None:
        self.values_by_name = values
        self._asked = asked

    def __getitem__(self, name: bytes) -> bytes:
        self._asked.add(os.fsdecode(name))
        return self.values_by_name[name]

    def __setitem__(self, name: bytes, value: bytes) -> None:
        self.values_by_name[name] = value

    def __delitem__(self, name: bytes) -> None:
        del self.values_by_name[name]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.values_by_name)

    def __len__(self) -> int:
        return len(self.values_by_name)


class _Folder:
    """One folder of the import path, and the loaded files beneath each of its entries."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._stamp = _stamp(path)
        self._names = _names(path)
        self._entries: dict[str, tuple[Stamp, dict[str, Stamp]]] = {}

    def add(self, file: str) -> None:
        entry = os.path.join(self.path, os.path.relpath(file, self.path).partition(os.sep)[0])
        self._entries.setdefault(entry, (_stamp(entry), {}))[1][file] = _stamp(file)

    def differences(self, sought: set[str], minds_any: bool) -> Iterator[str]:
        if _stamp(self.path) == self._stamp:
            return
        if minds_any:
            yield self.path
        for name in _names(self.path) ^ self._names:
            if name.endswith(".pth") or _module_name(name) in sought:
                yield os.path.join(self.path, name)
        for entry, (stamp, files) in self._entries.items():
            if _stamp(entry) != stamp:
                yield from (file for file, old in files.items() if _stamp(file) != old)


class Freshness:
    """Notes, during its `with` blocks, all that the modules being loaded depend on."""

    def __init__(self) -> None:
        self._environment = dict(os.environ)
        self._asked: set[str] = set()
        # Top-level modules that were looked for, found or not.
        self._sought = {"sitecustomize", "usercustomize"}
        self._folders: list[_Folder] = []
        self._settings: dict[str, Stamp] = {}
        self._held_before: set[str] = set()
        self.held_by_preloads: set[str] = set()
        # A library may read any package's data or metadata. Only a branch can afford to mind that.
        self.minds_any_install = False

    def __enter__(self) -> Self:
        self._held_before = _lost_in_a_fork()
        environ: Any = os.environ
        environ._data = _WatchedVariables(environ._data, self._asked)
        sys.meta_path.insert(0, self)
        return self

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        self._sought.add(name.partition(".")[0])

    def __exit__(self, *error: object) -> None:
        environ: Any = os.environ
        environ._data = environ._data.values_by_name
        sys.meta_path.remove(self)
        self._asked -= _REREAD_VARIABLES
        self._sought |= {name.partition(".")[0] for name in sys.modules}
        self._sought -= sys.stdlib_module_names
        self.held_by_preloads |= _lost_in_a_fork() - self._held_before
        self._note_files()
        paths = map(os.path.expanduser, _SETTINGS_FILES)
        self._settings = {path: _stamp(path) for path in paths if "matplotlib" in sys.modules}

    def _note_files(self) -> None:
        # The longest first, since site-packages may lie inside the standard library.
        folders = [_Folder(path) for path in sorted(sys.path, key=len, reverse=True) if path]
        self._folders += folders
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if not isinstance(file, str):
                continue
            for folder in folders:
                if file.startswith(folder.path + os.sep):
                    folder.add(file)
                    break

    def differences(self, environment: dict[str, str]) -> Iterator[str]:
        """The variables, paths and threads that would make a cold kernel differ.

        Ask in the child, once it is in its sandbox and working folder.
        """
        yield from self.held_by_preloads
        for name, _ in environment.items() ^ self._environment.items():
            if name in self._asked or name.startswith(_NATIVE_VARIABLES):
                yield name
        yield from (entry for entry in _names(".") if _module_name(entry) in self._sought)
        yield from (path for path, stamp in self._settings.items() if _stamp(path) != stamp)
        for folder in self._folders:
            yield from folder.differences(self._sought, self.minds_any_install)
