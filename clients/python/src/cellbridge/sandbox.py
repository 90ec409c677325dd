"""One sandbox: making it, finding it again, and its lifetime."""

import math
import uuid
from collections.abc import Generator, Mapping, Sequence
from functools import cached_property
from types import TracebackType
from typing import Any, NotRequired, Self, Unpack

from . import errors
from ._api import Api, ConnectionOptions, Json, asyncio_io, check_options, segment
from ._archive import fetch_archive
from ._io import Io
from ._mounts import Mounts, mount_fields, volume_fields
from ._session import Session
from .bridge import delete
from .commands import AsyncCommands
from .desktop import AsyncDesktop
from .execution import NotKept
from .filesystem import AsyncFilesystem, LocalPath
from .info import Isolation, Metrics, SandboxInfo, Snapshot, State
from .network import NetworkOptions, Refusal, network_fields
from .notebook import AsyncNotebook


class SandboxOptions(ConnectionOptions, NetworkOptions):
    # Seconds until it is put to sleep, from which `reconnect` wakes it. By default, never.
    timeout: NotRequired[float | None]
    # "gvisor" gives it a kernel of its own, and hibernation that keeps every process.
    isolation: NotRequired[Isolation | None]
    cpu_count: NotRequired[int | None]
    memory_mb: NotRequired[int | None]
    disk_mb: NotRequired[int | None]
    env_vars: NotRequired[Mapping[str, str] | None]
    metadata: NotRequired[Mapping[str, str] | None]
    # At the timeout, True pauses and False kills. By default it is parked.
    auto_pause: NotRequired[bool | None]
    # Whether any call wakes it.
    auto_resume: NotRequired[bool | None]
    auto_checkpoint: NotRequired[bool | None]
    # Folders to show live, each as HOST[:GUEST][:ro]. The bridge needs --allow-mount.
    mounts: NotRequired[Mounts | None]
    # Volumes to mount, each as NAME:GUEST[:ro].
    volumes: NotRequired[Sequence[str] | None]


def _seconds(timeout: float | None) -> int:
    return math.ceil(timeout or 0)


def _create_fields(template: str | None, options: SandboxOptions) -> dict[str, object]:
    mounts, volumes = options.get("mounts"), options.get("volumes")
    return {
        "templateID": template,
        "timeout": _seconds(options.get("timeout")),
        "isolation": options.get("isolation"),
        "cpuCount": options.get("cpu_count"),
        "memoryMB": options.get("memory_mb"),
        "diskSizeMB": options.get("disk_mb"),
        "envVars": dict(options.get("env_vars") or {}),
        "metadata": dict(options.get("metadata") or {}),
        "allow_internet_access": options.get("allow_internet_access"),
        "network": network_fields(options) or None,
        "autoPause": options.get("auto_pause"),
        "autoResume": {"enabled": True} if options.get("auto_resume") else None,
        "autoCheckpoint": options.get("auto_checkpoint"),
        "mounts": None if mounts is None else mount_fields(mounts),
        "volumeMounts": None if volumes is None else volume_fields(volumes),
    }


async def create_session(io: Io, template: str | None, options: SandboxOptions) -> Session:
    check_options(options, SandboxOptions)
    api = Api(io, options)
    fields = _create_fields(template, options)
    once = {"Idempotency-Key": str(uuid.uuid4())}
    return Session(api, await api.call("POST", "/sandboxes", fields, headers=once), is_ours=True)


async def _wake(api: Api, sandbox_id: str) -> Json:
    target = f"/sandboxes/{segment(sandbox_id)}/connect"
    return await api.call("POST", target, {"keepDeadline": True})


async def connect_session(io: Io, sandbox_id: str, options: ConnectionOptions) -> Session:
    check_options(options, ConnectionOptions)
    api = Api(io, options)
    return Session(api, await _wake(api, sandbox_id), is_ours=False)


class AsyncCodeInterpreter:
    """A sandbox, made by `await AsyncCodeInterpreter()` or `async with AsyncCodeInterpreter()`.

    Leaving the block kills the sandbox only if this object made it and the block ended normally.
    An exception parks it, so that `reconnect` finds its files and variables.
    """

    def __init__(self, template: str | None = None, **options: Unpack[SandboxOptions]) -> None:
        self._order = template, options
        self._opened: Session | None = None
        # What a fork lacks of its parent, or why a wake could not go on with its processes.
        self.not_kept: list[NotKept] = []

    @classmethod
    def _from_session(cls, session: Session, not_kept: Sequence[Json] = ()) -> Self:
        sandbox = cls()
        sandbox.not_kept = NotKept.from_rows(not_kept or session.lost_at_start)
        sandbox._opened = session
        return sandbox

    @classmethod
    async def reconnect(cls, sandbox_id: str, **options: Unpack[ConnectionOptions]) -> Self:
        """Finds a sandbox by its id, and wakes it if it sleeps."""
        return cls._from_session(await connect_session(asyncio_io(), sandbox_id, options))

    async def __aenter__(self) -> Self:
        if not self._opened:
            self._opened = await create_session(asyncio_io(), *self._order)
            self.not_kept = NotKept.from_rows(self._opened.lost_at_start)
        return self

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        try:
            if error is not None:
                await self._park_after(error)
            elif self._session.is_ours:
                await self.kill()
        finally:
            self.close()

    async def _park_after(self, error: BaseException) -> None:
        try:
            # A bridge that has just been waited for in vain is not waited for again. One that
            # answered 503 may lack only its bucket, and can park without that.
            if not isinstance(error, errors.BridgeUnavailableError) or error.status == 503:
                await self.park()
            error.add_note(f"The sandbox was kept: CodeInterpreter.reconnect({self.id!r})")
        except errors.CellbridgeError as failure:
            error.add_note(f"The sandbox {self.id} could not be parked: {failure}")

    @property
    def _session(self) -> Session:
        if self._opened is None:
            raise RuntimeError("an AsyncCodeInterpreter must be awaited, or used in `async with`")
        return self._opened

    async def _call(
        self, method: str, action: str, repeatable: bool = True, **fields: object
    ) -> Json:
        target = f"/sandboxes/{self.id}{action}"
        return await self._session.api.call(method, target, fields or None, repeatable=repeatable)

    @property
    def id(self) -> str:
        return self._session.id

    @cached_property
    def notebook(self) -> AsyncNotebook:
        return AsyncNotebook(self._session)

    @cached_property
    def filesystem(self) -> AsyncFilesystem:
        return AsyncFilesystem(self._session)

    @cached_property
    def commands(self) -> AsyncCommands:
        return AsyncCommands(self._session)

    @cached_property
    def desktop(self) -> AsyncDesktop:
        return AsyncDesktop(self._session)

    @property
    def traffic_token(self) -> str:
        """For the E2B-Traffic-Access-Token header, where a port asks for it."""
        return self._session.traffic_token

    def get_host(self, port: int) -> str:
        """The host, for a URL, at which a server in the sandbox is reached."""
        return f"{port}-{self.id}.{self._session.domain}"

    async def get_info(self) -> SandboxInfo:
        return SandboxInfo.from_row(await self._call("GET", ""))

    async def is_running(self) -> bool:
        try:
            return (await self.get_info()).state == "running"
        except errors.NotFoundError:
            return False

    async def get_metrics(self) -> list[Metrics]:
        """Recent samples, oldest first."""
        return [Metrics.from_row(row) for row in await self._call("GET", "/metrics")]

    async def set_network(self, **options: Unpack[NetworkOptions]) -> None:
        """Replaces all of its lists, header rules and proxy, for open connections too."""
        check_options(options, NetworkOptions)
        internet = {"allow_internet_access": options.get("allow_internet_access")}
        target = f"/sandboxes/{self.id}/network"
        await self._session.api.call("PUT", target, {**network_fields(options), **internet})

    async def get_refusals(self) -> list[Refusal]:
        """The latest names and connections that it was refused, oldest first."""
        return [Refusal.from_row(row) for row in await self._call("GET", "/network/refusals")]

    async def set_timeout(self, timeout: float | None) -> None:
        """Sets the deadline that many seconds from now. None or 0 removes it."""
        if timeout:
            await self._call("POST", "/timeout", timeout=_seconds(timeout))
        else:
            await self._call("DELETE", "/timeout")

    async def pause(self) -> bool:
        """Freezes it, keeping everything. False if it was asleep already."""
        try:
            await self._call("POST", "/pause")
        except errors.ConflictError:
            return False
        return True

    async def hibernate(self) -> list[NotKept]:
        """Saves files and Python variables, frees all memory, and returns what was not kept.

        Under gVisor everything is kept, processes included. That goes for its copies too.
        """
        report = await self._call("POST", "/hibernate", repeatable=False)
        return NotKept.from_rows(report["notKept"])

    async def park(self) -> State:
        """Pauses it, and lets the bridge hibernate it if the host runs short.

        Under gVisor it is hibernated at once, which loses nothing.
        """
        state: State = (await self._call("POST", "/park"))["state"]
        return state

    async def resume(self) -> None:
        """Wakes it. If saved memory could not be loaded, `not_kept` then says why."""
        reply = await _wake(self._session.api, self.id)
        # In place, since a blocking twin shares the list.
        self.not_kept[:] = NotKept.from_rows(reply.get("notKept", ()))

    async def fork(self, *, timeout: float | None = None, fresh_seeds: bool = False) -> Self:
        """A new sandbox with a copy of this one's files and Python variables."""
        (copy,) = await self.fork_many(1, timeout=timeout, fresh_seeds=fresh_seeds)
        return copy

    async def fork_many(
        self, count: int, *, timeout: float | None = None, fresh_seeds: bool = False
    ) -> list[Self]:
        """That many copies of one moment. If any cannot be made, none is kept."""
        rows = await self._call(
            "POST", "/fork", False, count=count, timeout=_seconds(timeout), freshSeeds=fresh_seeds
        )
        copies = [
            self._from_session(
                Session(self._session.api, row["sandbox"], is_ours=True), row["notKept"]
            )
            for row in rows
            if "sandbox" in row
        ]
        if failure := next((row["error"] for row in rows if "error" in row), None):
            for copy in copies:
                await copy.kill()
            raise errors.from_status(failure["code"], failure["message"])
        return copies

    async def snapshot(self, name: str | None = None) -> Snapshot:
        """Stores its files and Python variables, to make sandboxes from later."""
        return Snapshot.from_row(await self._call("POST", "/snapshots", False, name=name))

    async def export(self, path: LocalPath, *, files_only: bool = False) -> list[NotKept]:
        """Writes it to an archive for `Bridge.import_sandbox`, and returns what that lacks."""
        target = f"/sandboxes/{self.id}/export?memory={'false' if files_only else 'true'}"
        return NotKept.from_rows((await fetch_archive(self._session.api, target, path))["notKept"])

    async def kill(self) -> bool:
        """Ends it and deletes its files. False if it was gone already."""
        return await delete(self._session.api, f"/sandboxes/{self.id}")

    def close(self) -> None:
        """Closes idle connections, and leaves the sandbox as it is."""
        self._session.api.close()
