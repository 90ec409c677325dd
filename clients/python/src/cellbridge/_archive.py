"""Streams an exported sandbox between the bridge and a local file."""

import json
import os
import struct
import tempfile
from functools import partial
from pathlib import Path

from ._api import Api, Json, with_query
from ._http import Request
from .filesystem import LocalPath

_CHUNK_BYTES = 1024 * 1024
_CHECKSUM_BYTES = 4


async def fetch_archive(api: Api, target: str, local: LocalPath) -> Json:
    """Returns the manifest. The file is private, and appears once it is on disk."""
    handle, unfinished = tempfile.mkstemp(prefix=".cellbridge-", dir=Path(local).parent)
    try:
        with open(handle, "w+b") as file:
            with await api.send(Request("GET", target)) as response:
                while data := await response.read_some():
                    file.write(data)
            file.seek(0)
            os.fsync(handle)
            (length,) = struct.unpack("<4xI", file.read(8))
            manifest = json.loads(file.read(length - _CHECKSUM_BYTES))
        os.replace(unfinished, local)
        return manifest
    finally:
        Path(unfinished).unlink(missing_ok=True)


async def send_archive(api: Api, local: LocalPath, **query: object) -> Json:
    headers = {"Content-Type": "application/zstd"}
    with open(local, "rb") as file:
        body = iter(partial(file.read, _CHUNK_BYTES), b"")
        request = Request("POST", with_query("/imports", **query), body, headers, repeatable=False)
        return await api.fetch(request)
