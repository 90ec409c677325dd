"""The bridge as a whole: every sandbox, the snapshots and volumes, and the disk that they hold."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Self, Unpack
from urllib.parse import quote

from ._api import Api, ConnectionOptions, Json, asyncio_io, check_options, segment
from ._archive import send_archive
from ._io import Io
from .errors import NotFoundError
from .execution import NotKept
from .filesystem import LocalPath
from .info import DiskUsage, ImportedSandbox, SandboxInfo, Snapshot, State
from .network import Secret
from .teams import AsyncTeams
from .volume import AsyncVolume


def _sizes(rows: list[Json], key: str) -> dict[str, int]:
    return {row[key]: row["bytes"] for row in rows}


def _metadata_filter(metadata: Mapping[str, str]) -> str:
    """E2B's form: a query within the query, whose parts are escaped twice."""
    return "&".join(
        "=".join(quote(quote(part, safe=""), safe="") for part in pair) for pair in metadata.items()
    )


async def delete(api: Api, path: str) -> bool:
    try:
        await api.call("DELETE", path)
    except NotFoundError:
        return False
    return True


class AsyncBridge:
    def __init__(self, _io: Io | None = None, /, **options: Unpack[ConnectionOptions]) -> None:
        check_options(options, ConnectionOptions)
        self._api = Api(_io or asyncio_io(), options)
        self.teams = AsyncTeams(self._api)

    async def list_sandboxes(
        self, *, state: State | None = None, metadata: Mapping[str, str] | None = None
    ) -> list[SandboxInfo]:
        """Newest first."""
        wanted = _metadata_filter(metadata) if metadata else None
        rows = await self._api.get_pages("/v2/sandboxes", limit=1000, state=state, metadata=wanted)
        # To E2B's route, a hibernated sandbox is a paused one too.
        found = map(SandboxInfo.from_row, rows)
        return [info for info in found if state in (None, info.state)]

    async def kill(self, sandbox_id: str) -> bool:
        """Deletes a sandbox without waking it. False if there was none."""
        return await delete(self._api, f"/sandboxes/{segment(sandbox_id)}")

    async def import_sandbox(
        self, path: LocalPath, *, template: str | None = None, disk_mb: int | None = None
    ) -> ImportedSandbox:
        """Makes a hibernated sandbox from an export. The options replace the archive's own."""
        reply = await send_archive(self._api, path, templateID=template, diskSizeMB=disk_mb)
        made = reply.get("sandboxID") or reply.get("snapshotID") or reply["volumeID"]
        return ImportedSandbox(made, NotKept.from_rows(reply["notKept"]))

    async def list_snapshots(self) -> list[Snapshot]:
        return [Snapshot.from_row(row) for row in await self._api.get_pages("/snapshots")]

    async def delete_snapshot(self, snapshot_id: str) -> bool:
        return await delete(self._api, f"/templates/{segment(snapshot_id)}")

    async def create_volume(self, name: str, *, size_mb: int | None = None) -> AsyncVolume:
        fields = {"name": name, "sizeMB": size_mb}
        row = await self._api.call("POST", "/volumes", fields, repeatable=False)
        return AsyncVolume(self._api, row)

    async def get_volume(self, name: str) -> AsyncVolume:
        return AsyncVolume(self._api, await self._api.call("GET", f"/volumes/{segment(name)}"))

    async def list_volumes(self) -> list[AsyncVolume]:
        return [AsyncVolume(self._api, row) for row in await self._api.call("GET", "/volumes")]

    async def delete_volume(self, name: str) -> bool:
        """Deletes its files too. False if there was none; ConflictError if a sandbox mounts it."""
        return await delete(self._api, f"/volumes/{segment(name)}")

    async def create_secret(self, name: str, value: str) -> Secret:
        fields = {"name": name, "value": value}
        return Secret.from_row(await self._api.call("POST", "/secrets", fields, repeatable=False))

    async def update_secret(self, name: str, value: str) -> None:
        """Running sandboxes send the new value from their next request on."""
        await self._api.call("POST", f"/secrets/{segment(name)}", {"value": value})

    async def list_secrets(self) -> list[Secret]:
        return [Secret.from_row(row) for row in await self._api.get_pages("/secrets")]

    async def delete_secret(self, name: str) -> bool:
        """False if there was none."""
        return await delete(self._api, f"/secrets/{segment(name)}")

    async def disk_usage(self) -> DiskUsage:
        report = await self._api.call("GET", "/disk")
        return DiskUsage(
            sandboxes=_sizes(report["sandboxes"], "sandboxID"),
            snapshots=_sizes(report["snapshots"], "snapshotID"),
            free_bytes=report["freeBytes"],
            volumes=_sizes(report.get("volumes", []), "name"),
        )

    async def prune(self, older_than: timedelta, *, dry_run: bool = False) -> dict[str, int]:
        """Kills the sandboxes that have slept that long, and returns the bytes that each held."""
        fields = {"olderThanSeconds": int(older_than.total_seconds()), "dryRun": dry_run}
        report = await self._api.call("POST", "/disk/prune", fields, repeatable=False)
        return _sizes(report["sandboxes"], "sandboxID")

    def close(self) -> None:
        """Closes idle connections."""
        self._api.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
