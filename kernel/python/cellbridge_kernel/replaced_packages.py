"""Says when pip has replaced a package that this context has loaded.

A cell that never imported pandas would not know that the preloaded version is the one it gets.
"""

import glob
import os
import site
import sys
from pathlib import Path


class ReplacedPackages:
    def __init__(self) -> None:
        self._folder = site.getsitepackages()[0]
        self._modified_ns = self._read_modified_ns()
        self._installed = self._list_installed()
        self._module_count = 0

    def begin_cell(self) -> None:
        # What the cell imports may well be the new version.
        self._module_count = len(sys.modules)

    def end_cell(self) -> None:
        modified_ns = self._read_modified_ns()
        if modified_ns == self._modified_ns:
            return
        known, self._installed = self._installed, self._list_installed()
        earlier = list(sys.modules.items())[: self._module_count] if known - self._installed else []
        written = self._list_files(self._installed - known) if earlier else set()
        names = [
            name for name, each in earlier if "." not in name and self._is_stale(each, written)
        ]
        self._modified_ns = modified_ns
        if names:
            print(
                f"[this context still has the old {', '.join(sorted(names))} loaded; "
                "restart it to use what is installed now]",
                file=sys.stderr,
            )

    def _read_modified_ns(self) -> int | None:
        try:
            return os.stat(self._folder).st_mtime_ns
        except OSError:
            return None

    def _list_installed(self) -> set[str]:
        """Each package's record, whose name has its version."""
        return set(glob.glob("*.dist-info", root_dir=self._folder))

    def _list_files(self, packages: set[str]) -> set[str]:
        """A file's times would not do: they change when another template links to it."""
        records = (Path(self._folder, package, "RECORD") for package in packages)
        return {
            os.path.join(self._folder, row.partition(",")[0])
            for record in records
            if os.access(record, os.R_OK)
            for row in record.read_text(errors="replace").splitlines()
        }

    def _is_stale(self, module: object, written: set[str]) -> bool:
        file = getattr(module, "__dict__", {}).get("__file__")
        if not (isinstance(file, str) and file.startswith(self._folder + os.sep)):
            return False
        return file in written or not os.path.exists(file)
