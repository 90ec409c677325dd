"""Lets a live context import what was installed or written a moment ago."""

import importlib
import os
import site
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType


def _path_files() -> set[tuple[str, str]]:
    folders = filter(os.path.isdir, site.getsitepackages())
    return {(f, name) for f in folders for name in os.listdir(f) if name.endswith(".pth")}


class SecondLook:
    """The last finder. Before an import fails, it drops the others' caches and asks them again.

    Listing the folders again takes a millisecond, so it does that once per name and cell.
    """

    def __init__(self) -> None:
        self.missed: set[str] = set()
        self._path_files = _path_files()

    def begin_cell(self) -> None:
        self.missed.clear()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self.missed:
            return None
        self.missed.add(name)
        # An editable install arrives as a .pth file, which Python reads only at start-up.
        known, self._path_files = self._path_files, _path_files()
        for folder, file in sorted(self._path_files - known):
            site.addpackage(folder, file, None)  # type: ignore[arg-type]
        importlib.invalidate_caches()
        specs = (finder.find_spec(name, path, target) for finder in list(sys.meta_path))
        return next(filter(None, specs), None)


def add_working_folder() -> None:
    """After the standard library and before installed packages, as in any notebook."""
    installed = site.getsitepackages()
    positions = (index for index, folder in enumerate(sys.path) if folder in installed)
    sys.path.insert(next(positions, len(sys.path)), "")
