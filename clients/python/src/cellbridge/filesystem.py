"""A sandbox's files. A relative path starts at the user's home folder."""

import base64
import builtins
import hashlib
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal

from ._api import Json, with_query
from ._form import Form
from ._http import Request
from ._session import Session
from .errors import ConflictError, NotFoundError

RemotePath = str | PurePosixPath
LocalPath = str | os.PathLike[str]
Content = str | bytes | IO[bytes]

_CHUNK_BYTES = 1024 * 1024


@dataclass(slots=True)
class FileInfo:
    name: str
    path: str
    # Of a link's target.
    is_dir: bool
    size: int
    mode: int
    owner: str
    modified: datetime
    symlink_target: str | None
    metadata: dict[str, str]

    @classmethod
    def from_entry(cls, entry: Json) -> "FileInfo":
        return cls(
            name=entry["name"],
            path=entry["path"],
            is_dir=entry.get("type") == "FILE_TYPE_DIRECTORY",
            size=int(entry.get("size", 0)),
            mode=entry.get("mode", 0),
            owner=entry["owner"],
            modified=datetime.fromisoformat(entry["modifiedTime"]),
            symlink_target=entry.get("symlinkTarget"),
            metadata=entry.get("metadata", {}),
        )


@dataclass(slots=True)
class FileEvent:
    # Relative to the watched folder.
    name: str
    type: Literal["create", "write", "remove", "rename", "chmod"]


async def _call(
    session: Session,
    method: str,
    user: str | None = None,
    repeatable: bool = True,
    **fields: object,
) -> Json:
    target = f"/filesystem.Filesystem/{method}"
    return await session.call("POST", target, fields, user=user, repeatable=repeatable)


class AsyncWatcher:
    def __init__(self, session: Session, watcher_id: str) -> None:
        self._call = partial(_call, session, watcherId=watcher_id)

    async def events(self) -> list[FileEvent]:
        """The changes since the last call."""
        reply = await self._call("GetWatcherEvents", repeatable=False)
        return [
            FileEvent(event["name"], event["type"].removeprefix("EVENT_TYPE_").lower())
            for event in reply.get("events", ())
        ]

    async def stop(self) -> None:
        await self._call("RemoveWatcher")


class AsyncFilesystem:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._call = partial(_call, session)

    def _request(self, method: str, path: RemotePath, user: str | None) -> Request:
        target = with_query("/files", path=path, username=user)
        return Request(
            method, target, headers=self._session.headers(content_type="application/octet-stream")
        )

    async def read(self, path: RemotePath, *, user: str | None = None) -> str:
        """A UTF-8 file's text."""
        return (await self.read_bytes(path, user=user)).decode()

    async def read_bytes(self, path: RemotePath, *, user: str | None = None) -> bytes:
        with await self._session.api.send(self._request("GET", path, user)) as response:
            return await response.read()

    async def write(
        self,
        path: RemotePath,
        content: Content,
        *,
        user: str | None = None,
        metadata: Mapping[str, str] | None = None,
    ) -> str:
        """Replaces the file atomically, making its folders, and returns its absolute path.

        Once this returns, the file is on disk. An open binary file is streamed.
        """
        request = self._request("POST", path, user)
        labels = {f"X-Metadata-{name}": value for name, value in (metadata or {}).items()}
        request.headers = {**request.headers, **labels}
        set_content(request, content)
        (written,) = await self._session.api.fetch(request)
        return str(written["path"])

    async def write_files(
        self, files: Mapping[str, Content], *, user: str | None = None
    ) -> list[str]:
        """Writes them in order. Small ones travel together, and share their waits for the disk."""
        written: builtins.list[str] = []
        form = Form()
        for path, content in files.items():
            is_in_form = form.add(path, content)
            if form.is_full or not is_in_form:
                written += await self._send_form(form, user)
                form = Form()
            if not is_in_form:
                written.append(await self.write(path, content, user=user))
        return written + await self._send_form(form, user)

    async def _send_form(self, form: Form, user: str | None) -> builtins.list[str]:
        if form.is_empty:
            return []
        headers = self._session.headers(content_type=form.content_type)
        request = Request("POST", with_query("/files", username=user), form.body(), headers)
        return [entry["path"] for entry in await self._session.api.fetch(request)]

    async def upload(
        self, local: LocalPath, remote: RemotePath | None = None, *, user: str | None = None
    ) -> str:
        """Streams a local file in. It keeps its name if `remote` is absent or ends with "/"."""
        target = str(remote or "./")
        if target.endswith("/"):
            target += Path(local).name
        with open(local, "rb") as file:
            return await self.write(target, file, user=user)

    async def download(
        self, remote: RemotePath, local: LocalPath | None = None, *, user: str | None = None
    ) -> Path:
        """Streams a file out, by default under its own name. It appears only once it is whole."""
        target = Path(local or ".")
        if target.is_dir() or str(local).endswith(("/", os.sep)):
            target /= PurePosixPath(remote).name
        target.parent.mkdir(parents=True, exist_ok=True)
        unfinished = target.with_name(f".cellbridge-{secrets.token_hex(6)}")
        try:
            with (
                await self._session.api.send(self._request("GET", remote, user)) as response,
                unfinished.open("xb") as file,
            ):
                if target.exists():
                    shutil.copymode(target, unfinished)
                while data := await response.read_some():
                    file.write(data)
            return unfinished.replace(target)
        finally:
            unfinished.unlink(missing_ok=True)

    async def stat(self, path: RemotePath, *, user: str | None = None) -> FileInfo:
        return FileInfo.from_entry((await self._call("Stat", user, path=str(path)))["entry"])

    async def exists(self, path: RemotePath, *, user: str | None = None) -> bool:
        try:
            await self.stat(path, user=user)
        except NotFoundError:
            return False
        return True

    async def make_dir(self, path: RemotePath, *, user: str | None = None) -> bool:
        """Makes a folder and its parents. False if it was there already."""
        try:
            await self._call("MakeDir", user, path=str(path))
        except ConflictError:
            return False
        return True

    async def move(
        self, source: RemotePath, destination: RemotePath, *, user: str | None = None
    ) -> FileInfo:
        paths = {"source": str(source), "destination": str(destination)}
        return FileInfo.from_entry((await self._call("Move", user, False, **paths))["entry"])

    async def remove(self, path: RemotePath, *, user: str | None = None) -> None:
        """Removes a file, or a folder with all that is in it. A missing one is fine."""
        await self._call("Remove", user, path=str(path))

    async def watch(
        self, path: RemotePath = ".", *, recursive: bool = False, user: str | None = None
    ) -> AsyncWatcher:
        reply = await self._call("CreateWatcher", user, path=str(path), recursive=recursive)
        return AsyncWatcher(self._session, reply["watcherId"])

    def signed_url(
        self, path: RemotePath, operation: Literal["read", "write"] = "read", expires_in: int = 3600
    ) -> str:
        """A URL that lets anyone GET, or POST to, this one file for that many seconds."""
        expiry = int(time.time()) + expires_in
        signed = f"{path}:{operation}::{self._session.access_token}:{expiry}"
        digest = base64.b64encode(hashlib.sha256(signed.encode()).digest()).decode().rstrip("=")
        files = f"{self._session.api.address.url}/files"
        return with_query(files, path=path, signature=f"v1_{digest}", signature_expiration=expiry)

    async def list(
        self, path: RemotePath = ".", *, depth: int = 1, user: str | None = None
    ) -> builtins.list[FileInfo]:
        reply = await self._call("ListDir", user, path=str(path), depth=depth)
        return [FileInfo.from_entry(entry) for entry in reply.get("entries", ())]


def set_content(request: Request, content: Content) -> None:
    if isinstance(content, str | bytes | bytearray | memoryview):
        request.body = content.encode() if isinstance(content, str) else bytes(content)
    elif hasattr(content, "read"):
        request.body = _chunks(content)
        request.repeatable = False
    else:
        raise TypeError("write takes text, bytes or an open file; upload takes a local path")


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk.encode() if isinstance(chunk, str) else chunk
