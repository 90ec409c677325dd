"""Lets a live context import what was installed or written a moment ago."""

import importlib
import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


class _SiteFolder:
    """An editable install arrives as a .pth file, which Python itself reads only at start-up."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._modified_ns = os.stat(path).st_mtime_ns
        self._path_files = self._list_path_files()

    def _list_path_files(self) -> set[str]:
        return {name for name in os.listdir(self._path) if name.endswith(".pth")}

    def read_new_path_files(self) -> bool:
        try:
            modified_ns = os.stat(self._path).st_mtime_ns
        except OSError:
            return False
        if modified_ns == self._modified_ns:
            return False
        self._modified_ns = modified_ns
        known, self._path_files = self._path_files, self._list_path_files()
        for name in sorted(self._path_files - known):
            site.addpackage(self._path, name, None)
        return True


class SecondLook:
    """The last finder. Before an import fails, it drops the others' caches and asks them again.

    Libraries probe for many optional modules, and listing the folders again takes a millisecond.
    So it looks once in each cell, and again only after an install.
    """

    def __init__(self) -> None:
        self._has_looked = False
        self._folders = [_SiteFolder(p) for p in site.getsitepackages() if os.path.isdir(p)]

    def begin_cell(self) -> None:
        self._has_looked = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        changes = [folder.read_new_path_files() for folder in self._folders]
        if self._has_looked and not any(changes):
            return None
        self._has_looked = True
        importlib.invalidate_caches()
        others = [f for f in sys.meta_path if f is not self and hasattr(f, "find_spec")]
        return next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)


def add_working_folder() -> None:
    """After the standard library and before installed packages, as in any notebook."""
    installed = site.getsitepackages()
    positions = (index for index, folder in enumerate(sys.path) if folder in installed)
    sys.path.insert(next(positions, len(sys.path)), "")
