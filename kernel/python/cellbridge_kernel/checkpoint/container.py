"""The checkpoint file: a header, pickles, raw buffers, a JSON manifest and a checksum.

Buffers are aligned, so that arrays can be used where they lie in a private mapping of the file.
"""

from __future__ import annotations

import errno
import json
import mmap
import os
import pickle
import struct
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import xxhash

VERSION = 2

_MAGIC = b"cellbridge-ckpt\n"
_HEADER = struct.Struct(f"<{len(_MAGIC)}sI")
_NUMBER = struct.Struct("<Q")
_CHECK_EVERY_BYTES = 4 << 20
_MAX_RESERVE_BYTES = 256 << 20  # as in lib/base/disk_usage.c
_ALIGNMENT = 64
_ADDED_IN_2: dict[str, Any] = {"user_modules": {}, "fingerprints": {}}


class DamagedError(Exception):
    """The file is not a whole checkpoint that this kernel can read."""


class StorageError(BaseException):
    """The file could not be written. No object is to blame, so no `except Exception` hides it."""


class Mapping(mmap.mmap):
    """A private mapping of a checkpoint. Unlike a user's memory map, it is only memory."""


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._checksum = xxhash.xxh3_64()
        self._unchecked_bytes = 0
        self.restart()

    def restart(self) -> None:
        """Forget all that was written."""
        self._file.seek(0)
        self._file.truncate()
        self._checksum.reset()
        self.write(_HEADER.pack(_MAGIC, VERSION))

    def write(self, data: Any) -> None:
        self._checksum.update(data)
        try:
            self._keep_reserve(memoryview(data).nbytes)
            self._file.write(data)
        except OSError as error:
            raise StorageError(error.strerror) from error

    def _keep_reserve(self, size: int) -> None:
        """Without a disk of their own, checkpoints are on the host's, which keeps a reserve."""
        self._unchecked_bytes += size
        if self._unchecked_bytes < _CHECK_EVERY_BYTES:
            return
        self._unchecked_bytes = 0
        disk = os.fstatvfs(self._file.fileno())
        reserve = min(disk.f_blocks * disk.f_frsize // 20, _MAX_RESERVE_BYTES)
        is_shared = disk.f_blocks == os.statvfs("/").f_blocks
        if is_shared and disk.f_bavail * disk.f_frsize < size + reserve:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def finish(self, buffers: Iterable[pickle.PickleBuffer], manifest: dict[str, Any]) -> int:
        """Add what follows the pickles, make the file durable and return its size."""
        extents = []
        for buffer in buffers:
            self.write(bytes(-self._file.tell() % _ALIGNMENT))
            extents.append((self._file.tell(), buffer.raw().nbytes))
            self.write(buffer.raw())
        text = json.dumps({**manifest, "python": sys.implementation.cache_tag, "buffers": extents})
        self.write(text.encode() + _NUMBER.pack(len(text)))
        self.write(_NUMBER.pack(self._checksum.intdigest()))
        self._file.flush()
        os.fsync(self._file.fileno())
        return self._file.tell()


class Reader:
    """A checkpoint whose version and checksum have been verified."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size < _HEADER.size + 2 * _NUMBER.size:
                raise DamagedError("the file is cut short")
            self._mapping = Mapping(file.fileno(), 0, access=mmap.ACCESS_COPY)
        self._content = memoryview(self._mapping)
        self._verify()
        end = len(self._content) - 2 * _NUMBER.size
        (length,) = _NUMBER.unpack_from(self._content, end)
        self.manifest: dict[str, Any] = _ADDED_IN_2 | json.loads(self._mapping[end - length : end])
        if self.manifest["python"] != sys.implementation.cache_tag:
            raise DamagedError(f"it was written by another Python, {self.manifest['python']}")

    def pickles(self) -> Any:
        """A file positioned at the first pickle."""
        self._mapping.seek(_HEADER.size)
        return self._mapping

    def buffers(self) -> list[memoryview]:
        return [self._content[start : start + size] for start, size in self.manifest["buffers"]]

    def _verify(self) -> None:
        magic, version = _HEADER.unpack_from(self._content)
        if magic != _MAGIC:
            raise DamagedError("the file is not a checkpoint")
        if not 1 <= version <= VERSION:
            raise DamagedError(f"its format version {version} is newer than this kernel's")
        (checksum,) = _NUMBER.unpack(self._content[-_NUMBER.size :])
        if xxhash.xxh3_64_intdigest(self._content[: -_NUMBER.size]) != checksum:
            raise DamagedError("its checksum does not match")
