"""Shown tables as Arrow files, which wait in the sandbox until the caller asks for one.

A file is the table as it was when it was shown, needs no memory and no free kernel, and lasts
through a restart or hibernation. The oldest make way for new ones.
"""

import collections
import contextlib
import functools
import os
import shutil
import time
from typing import Any

import pyarrow as pa

from .table_limits import ArrowRoom, TooLargeError

FOLDER = "/var/tmp/.cellbridge-tables"
MAX_FILES = 1000
MAX_BYTES = 2**30
# Of the disk that the user's own files have left.
_DISK_SHARE = 4


class _Files:
    """The folder's files, oldest first. It is listed once, as that takes longer than a table."""

    def __init__(self) -> None:
        self._sizes = collections.OrderedDict[str, int]()
        self._total = 0
        for entry in sorted(os.scandir(FOLDER), key=lambda entry: entry.name):
            with contextlib.suppress(FileNotFoundError):
                self.add(entry.path, entry.stat().st_size)

    def add(self, path: str, size: int) -> None:
        self._sizes[path] = size
        self._total += size

    def make_room(self, size: int) -> None:
        most = min(MAX_BYTES, (shutil.disk_usage(FOLDER).free + self._total) // _DISK_SHARE)
        if size > most:
            raise TooLargeError("it would take over a quarter of the sandbox's free disk")
        while len(self._sizes) >= MAX_FILES or self._total + size > most:
            path, freed = self._sizes.popitem(last=False)
            self._total -= freed
            with contextlib.suppress(FileNotFoundError):
                os.unlink(path)


_files = functools.cache(_Files)


def write(table: Any) -> str:
    """Returns the new file's path."""
    size = table.nbytes
    ArrowRoom().take(size)
    os.makedirs(FOLDER, exist_ok=True)
    _files().make_room(size)
    # No name comes twice, so a result whose file has gone never gets another's.
    path = f"{FOLDER}/{time.time_ns()}-{os.urandom(4).hex()}.arrow"
    # A file has one dictionary for each column.
    table = table.unify_dictionaries()
    try:
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    except BaseException:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        raise
    _files().add(path, os.stat(path).st_size)
    return path
