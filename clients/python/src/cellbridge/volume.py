"""A folder that sandboxes share, and that outlives them."""

import builtins
from dataclasses import dataclass
from datetime import datetime

from ._api import Api, Json, with_query
from ._http import Request
from .filesystem import Content, RemotePath, set_content


@dataclass(slots=True)
class VolumeEntry:
    name: str
    path: str
    # Never true of a link.
    is_dir: bool
    size: int
    mode: int
    modified: datetime
    symlink_target: str | None

    @classmethod
    def from_row(cls, row: Json) -> "VolumeEntry":
        return cls(
            name=row["name"],
            path=row["path"],
            is_dir=row["type"] == "directory",
            size=row["size"],
            mode=row["mode"],
            modified=datetime.fromisoformat(row["mtime"]),
            symlink_target=row.get("target"),
        )


class AsyncVolume:
    """Its files can be reached with no sandbox running. A path starts at the volume's top."""

    def __init__(self, api: Api, row: Json) -> None:
        self._api = api
        self.id: str = row["volumeID"]
        self.name: str = row["name"]
        self.size_mb: int = row["sizeMB"]

    def __repr__(self) -> str:
        return f"AsyncVolume({self.name!r})"

    def _request(self, method: str, kind: str, path: RemotePath, **query: object) -> Request:
        target = with_query(f"/volumecontent/{self.id}/{kind}", path=str(path), **query)
        return Request(method, target)

    async def read(self, path: RemotePath) -> str:
        return (await self.read_bytes(path)).decode()

    async def read_bytes(self, path: RemotePath) -> bytes:
        with await self._api.send(self._request("GET", "file", path)) as response:
            return await response.read()

    async def write(self, path: RemotePath, content: Content) -> VolumeEntry:
        """Replaces the file atomically, making its folders. An open binary file is streamed."""
        request = self._request("PUT", "file", path, force="true")
        set_content(request, content)
        return VolumeEntry.from_row(await self._api.fetch(request))

    async def remove(self, path: RemotePath) -> None:
        """A folder goes with all that it holds."""
        request = self._request("DELETE", "path", path)
        request.repeatable = False
        await self._api.fetch(request)

    async def list(self, path: RemotePath = "/", *, depth: int = 1) -> builtins.list[VolumeEntry]:
        rows = await self._api.fetch(self._request("GET", "dir", path, depth=depth))
        return [VolumeEntry.from_row(row) for row in rows]
