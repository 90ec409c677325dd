"""Teams, their keys, what they have used and what they did."""

import builtins
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal, TypedDict, Unpack

from ._api import JSON_HEADERS, Api, Json, check_options, encode_with_nulls, segment, with_query
from ._http import Request
from .info import Isolation

_QUOTAS = {
    "max_sandboxes": "maxSandboxes",
    "max_stored_sandboxes": "maxStoredSandboxes",
    "max_memory_mb": "maxMemoryMB",
    "max_cpu_count": "maxCpuCount",
    "max_disk_mb": "maxDiskMB",
    "max_requests_per_second": "maxRequestsPerSecond",
}
_NETWORK = {"allow_out": "allowOut", "deny_out": "denyOut", "inspect_tls": "inspectTLS"}


class TeamRules(TypedDict, total=False):
    """None is no limit."""

    max_sandboxes: int | None
    max_stored_sandboxes: int | None
    max_memory_mb: int | None
    max_cpu_count: int | None
    max_disk_mb: int | None
    max_requests_per_second: int | None
    isolation: Isolation | None
    # Together these three replace the team's network policy.
    allow_out: list[str] | None
    deny_out: list[str] | None
    inspect_tls: bool | None


def _rules_body(rules: TeamRules) -> dict[str, object]:
    check_options(rules, TeamRules)
    body = {_QUOTAS.get(name, name): value for name, value in rules.items()}
    if "inspect_tls" in body and not body.get("allow_out"):
        raise ValueError("inspect_tls needs the allow_out that it applies to")
    if body.keys() & _NETWORK.keys():
        given = {key: body.pop(name, None) for name, key in _NETWORK.items()}
        body["network"] = {key: each for key, each in given.items() if each is not None} or None
    return body


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None


def _seconds(moment: datetime | None) -> int | None:
    return int(moment.timestamp()) if moment else None


@dataclass(slots=True)
class Team:
    name: str
    # Both by the names in TeamRules. A quota that is not set is left out.
    quotas: dict[str, int]
    in_use: dict[str, int]
    isolation: Isolation | None
    allow_out: list[str] | None
    deny_out: list[str] | None
    inspect_tls: bool

    @classmethod
    def from_row(cls, row: Json) -> "Team":
        def renamed(figures: Json) -> dict[str, int]:
            found = {name: figures.get(key) for name, key in _QUOTAS.items()}
            return {name: value for name, value in found.items() if value is not None}

        network = row["network"] or {}
        lists = network.get("allowOut"), network.get("denyOut"), network.get("inspectTLS", False)
        return cls(row["name"], renamed(row), renamed(row["inUse"]), row["isolation"], *lists)


@dataclass(slots=True)
class ApiKey:
    id: str
    team: str
    name: str | None
    state: Literal["active", "expired", "revoked"]
    expires_at: datetime | None
    # The key itself. Only the call that makes it is told.
    key: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def from_row(cls, row: Json) -> "ApiKey":
        expiry = _time(row["expiresAt"])
        return cls(row["keyID"], row["team"], row["name"], row["state"], expiry, row.get("key"))


@dataclass(slots=True)
class Usage:
    team: str
    start: datetime
    end: datetime
    sandbox_seconds: float
    cpu_seconds: float
    memory_mb_seconds: float
    disk_bytes: int
    bytes_out: int
    cells: int

    @classmethod
    def from_row(cls, row: Json) -> "Usage":
        return cls(
            team=row["team"],
            start=datetime.fromisoformat(row["start"]),
            end=datetime.fromisoformat(row["end"]),
            sandbox_seconds=row["sandboxSeconds"],
            cpu_seconds=row["cpuSeconds"],
            memory_mb_seconds=row["memoryMBSeconds"],
            disk_bytes=row["diskBytes"],
            bytes_out=row["bytesOut"],
            cells=row["cells"],
        )


@dataclass(slots=True)
class AuditEntry:
    time: datetime
    team: str
    action: str
    key_id: str | None
    sandbox_id: str | None
    status: int | None
    detail: str | None

    @classmethod
    def from_row(cls, row: Json) -> "AuditEntry":
        optional = map(row.get, ("keyID", "sandboxID", "status", "detail"))
        return cls(datetime.fromisoformat(row["timestamp"]), row["team"], row["action"], *optional)


class AsyncTeams:
    """With a team's key, only `get`, `list`, `usage` and `audit` work, and show only that team."""

    def __init__(self, api: Api) -> None:
        self._api = api

    async def create(self, name: str, **rules: Unpack[TeamRules]) -> Team:
        body = _rules_body(rules) | {"name": name}
        return Team.from_row(await self._api.call("POST", "/teams", body, repeatable=False))

    async def get(self, name: str) -> Team:
        return Team.from_row(await self._api.call("GET", f"/teams/{segment(name)}"))

    async def update(self, name: str, **rules: Unpack[TeamRules]) -> Team:
        """What is left out stays as it is."""
        body = encode_with_nulls(_rules_body(rules))
        request = Request("PATCH", f"/teams/{segment(name)}", body, dict(JSON_HEADERS))
        return Team.from_row(await self._api.fetch(request))

    async def delete(self, name: str, *, force: bool = False) -> None:
        """ConflictError if it still owns things, unless `force` has them deleted too."""
        target = with_query(f"/teams/{segment(name)}", force="true" if force else None)
        await self._api.call("DELETE", target)

    async def list(self) -> builtins.list[Team]:
        return [Team.from_row(row) for row in await self._api.call("GET", "/teams")]

    async def create_key(
        self, team: str, *, name: str | None = None, expires_in: timedelta | None = None
    ) -> ApiKey:
        life = None if expires_in is None else int(expires_in.total_seconds())
        fields = {"team": team, "name": name, "expiresInSeconds": life}
        return ApiKey.from_row(await self._api.call("POST", "/keys", fields, repeatable=False))

    async def list_keys(self, team: str | None = None) -> builtins.list[ApiKey]:
        rows = await self._api.call("GET", with_query("/keys", team=team))
        return [ApiKey.from_row(row) for row in rows]

    async def revoke_key(self, key_id: str) -> None:
        await self._api.call("DELETE", f"/keys/{segment(key_id)}")

    async def usage(
        self,
        team: str | None = None,
        *,
        start: datetime | None = None,
        end: datetime | None = None,
        period: Literal["hour", "day", "month"] | None = None,
    ) -> builtins.list[Usage]:
        """A row for each team and period in which anything was used."""
        target = with_query(
            "/usage", team=team, start=_seconds(start), end=_seconds(end), period=period
        )
        return [Usage.from_row(row) for row in await self._api.call("GET", target)]

    async def audit(
        self,
        team: str | None = None,
        *,
        sandbox_id: str | None = None,
        key_id: str | None = None,
        start: datetime | None = None,
        end: datetime | None = None,
        limit: int = 100,
    ) -> builtins.list[AuditEntry]:
        """The newest entries, newest first."""
        wanted = {"team": team, "sandboxID": sandbox_id, "keyID": key_id, "limit": limit}
        target = with_query("/audit", **wanted, start=_seconds(start), end=_seconds(end))
        return [AuditEntry.from_row(row) for row in await self._api.call("GET", target)]
